//! A completion has one identity on every device: one payment key, and one count.

use laurels::{Achievements, Value, json};

use super::device::*;
use crate::support::EngineExt;
use crate::support::dates::DAY;

fn create_bounty(id: &str, former_ids: &[&str]) -> Value {
    json!([{ "id": id, "formerIds": former_ids, "repeat": "always", "trigger": { "event": "kill", "count": 10 },
        "rewards": [{ "type": "gold" }] }])
}

#[test]
fn a_round_that_a_merge_completes_has_one_key_on_every_device() {
    let (list, renamed) = (create_bounty("a", &[]), create_bounty("b", &["a"]));
    let (here, there) = (Device::new(), Device::new());
    for device in [&here, &there] {
        device.launch(&list).play(&["kill"; 6]);
    }
    let (own, other) = (here.read_save(), there.read_save());
    here.write_save(other);
    there.write_save(own);
    let keys =
        [(&here, &list), (&there, &renamed)].map(|(device, list)| pay_all(&device.launch(list)));
    assert_eq!((keys[0].len(), &keys[0]), (1, &keys[1]));

    here.sync_save_from(&there);
    let launch = here.launch(&renamed);
    assert_eq!((launch.progress("b").unwrap().times, launch.get_current("b")), (1, 2.0));
    assert_eq!(pay_all(&launch), [""; 0]);
}

#[test]
fn a_rename_changes_no_key_whether_it_comes_before_or_after_the_unlock() {
    let create_list = |id, former_ids: &[&str]| json!([{ "id": id, "formerIds": former_ids, "rewards": [{ "type": "gold" }] }]);
    let lists = [create_list("a", &[]), create_list("b", &["a"]), create_list("c", &["a", "b"])];
    for (unlocked_in, paid_in) in [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)] {
        let device = Device::new();
        device.launch(&lists[unlocked_in]).unlock("a");
        assert_eq!(pay_all(&device.launch(&lists[paid_in])), ["a/0/1/0"]);
    }
}

#[test]
fn a_completion_that_two_devices_share_is_counted_once() {
    let unlocked = "achievement:unlocked";
    let list = json!({
        "stats": [{ "id": "completions", "event": unlocked, "by": "achievementId" }],
        "achievements": [
            { "id": "once" },
            { "id": "daily", "repeat": "daily" },
            { "id": "errand", "repeat": "always" },
            { "id": "collector", "trigger": { "event": unlocked, "count": 99 } },
        ],
    });
    let (here, there) = (Device::new(), Device::new());
    let complete_all =
        |engine: &Achievements| ["once", "daily", "errand"].map(|id| engine.unlock(id));
    for (device, days) in [(&here, [1, 2]), (&there, [2, 3])] {
        for day in days {
            complete_all(&device.launch_at(&list, day * DAY));
        }
    }
    here.sync_save_from(&there);
    let launch = here.launch_at(&list, 3 * DAY);
    let expected = [(json!("daily"), 3.0), (json!("errand"), 4.0), (json!("once"), 1.0)];
    assert_eq!(launch.export().stat_keys("completions"), expected);
    assert_eq!((launch.get_current("collector"), launch.stat("completions")), (8.0, Some(8.0)));
}

#[test]
fn a_payment_is_not_undone_by_the_log_of_an_earlier_crash() {
    let list = create_bounty("a", &[]);
    // The names of the two logs are random, and so is their order in the directory.
    for _ in 0..10 {
        let device = Device::new();
        let first = device.launch(&list);
        first.play(&["kill"; 10]);
        first.kill();
        let second = device.launch(&list);
        assert_eq!(pay_all(&second).len(), 1);
        second.kill();
        assert_eq!(pay_all(&device.launch(&list)), [""; 0]);
    }
}
