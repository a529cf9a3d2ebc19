//! Files that release 0.2.0 wrote, which must never be regenerated.
//!
//! Two devices shared 100 kills on days 20,000 and 20,001, with a reset of "again" after the 60th.
//! The laptop added 30 and an unlock on the next day. The desktop was hurt and added 40 on the day
//! after. Its next launch added 10, unlocked "desktop", paid that one's gold, and crashed.

use std::fs;

use laurels::{Value, json};

use super::device::*;
use crate::support::EngineExt;
use crate::support::dates::DAY;

const LAPTOP: &str = include_str!("../../../fixtures/format-2-devices/laptop.json");
const DESKTOP: &str = include_str!("../../../fixtures/format-2-devices/desktop.json");
const SHARED: &str = include_str!("../../../fixtures/format-2-devices/shared.json");
const DESKTOP_LOG: &str = include_str!("../../../fixtures/format-2-devices/desktop.recent");

fn launch(device: &Device) -> Launch {
    let list: Value =
        serde_json::from_str(include_str!("../../../fixtures/format-2-devices/definitions.json"))
            .unwrap();
    device.launch_at(&list, 20_003 * DAY + 2000)
}

/// A directory as 0.2.0 left it, with `backup` as the device's last save.
fn create_device(save: &str, backup: &str, log: Option<&str>) -> Device {
    let device = Device::new();
    device.write_save(save);
    fs::write(device.get_save_path().with_extension("json.bak"), backup).unwrap();
    if let Some(log) = log {
        fs::write(device.get_save_path().with_extension("json.recent"), log).unwrap();
    }
    device
}

#[test]
fn devices_that_diverged_under_format_2_add_up() {
    for (save, backup) in [(LAPTOP, DESKTOP), (DESKTOP, LAPTOP)] {
        let device = create_device(save, backup, None);
        for _ in 0..2 {
            let launch = launch(&device);
            assert_eq!(
                ["slayer", "again", "unhurt", "bounty"].map(|id| launch.get_current(id)),
                [170.0, 110.0, 40.0, 20.0]
            );
            assert_eq!(
                launch.export().stat_keys("kills"),
                [(json!("bat"), 40.0), (json!("rat"), 130.0)]
            );
            assert_eq!(
                (launch.stat("days"), launch.progress("bounty").unwrap().times),
                (Some(4.0), 3)
            );
            assert!(launch.is_unlocked("laptop"));
            drop(launch);
            device.write_save(SHARED);
        }
    }
}

#[test]
fn a_recovery_log_of_format_2_opens_whole_with_its_payment_keys_also_after_a_sync() {
    for (save, surplus) in [(DESKTOP, 0.0), (LAPTOP, 30.0)] {
        let device = create_device(save, DESKTOP, Some(DESKTOP_LOG));
        let launch = launch(&device);
        assert_eq!(
            (launch.progress("bounty").unwrap().times, launch.get_current("bounty")),
            (3, surplus)
        );
        let mut keys = pay_all(&launch);
        keys.retain(|key| key != "laptop/0/1/0");
        keys.sort();
        assert_eq!(
            keys,
            [
                "bounty/0/b059e0718aba.1728000000000101/0",
                "bounty/0/cff2294074bd.1728259201000021/0",
                "bounty/0/e07eed8c59f5.1728086400000081/0",
                "desktop/0/1/1"
            ]
        );
    }
}
