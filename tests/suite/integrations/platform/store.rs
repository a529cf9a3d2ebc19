//! A platform with accounts and stats, and the games that sync with it.

use std::sync::{Arc, Mutex, MutexGuard};

use laurels::platform::{Account, Keep, StatUpdate};

use laurels::{Builder, SaveData, Value};

use super::*;

/// What a platform has for one account.
#[derive(Default)]
pub struct Record {
    pub unlocks: BTreeMap<String, bool>,
    pub stats: BTreeMap<String, f64>,
    pub is_offline: bool,
    /// Whether it accepts requests but never confirms them.
    pub is_silent: bool,
    /// Whether every name that is looked up exists.
    has_every_name: bool,
}

/// An account on a platform, which outlives the syncs that use it. Its stats are integers.
#[derive(Clone)]
pub struct Store(&'static str, Arc<Mutex<Record>>);

impl Store {
    pub fn new(account: &'static str) -> Self {
        let names = ["first", "slayer-100", "slayer-2000", "WALK", "old-name"];
        let unlocks = names.map(|name| (name.to_owned(), false)).into();
        Self(account, Arc::new(Mutex::new(Record { unlocks, ..Record::default() })))
    }

    pub fn with_every_name(account: &'static str) -> Self {
        Self(account, Arc::new(Mutex::new(Record { has_every_name: true, ..Record::default() })))
    }

    pub fn is_unlocked(&self, name: &str) -> bool {
        self.lock().unlocks.get(name) == Some(&true)
    }

    pub fn lock(&self) -> MutexGuard<'_, Record> {
        self.1.lock().unwrap()
    }

    /// Returns the unlocks and the stats, as in `first slayer=3`.
    pub fn describe(&self) -> String {
        let Record { unlocks, stats, .. } = &*self.lock();
        let unlocks =
            unlocks.iter().filter(|(_, unlocked)| **unlocked).map(|(name, _)| name.clone());
        let stats = stats.iter().filter(|(_, n)| **n != 0.0).map(|(name, n)| format!("{name}={n}"));
        Vec::from_iter(unlocks.chain(stats)).join(" ")
    }

    pub fn connect(&self, engine: &Achievements) -> PlatformSync<Self> {
        let mut sync = PlatformSync::new(engine, self.clone());
        sync.update_at(Duration::ZERO);
        sync
    }
}

impl Platform for Store {
    fn fetch(&mut self) -> Poll<Result<Vec<(String, bool)>, PlatformError>> {
        let record = self.lock();
        if record.is_offline {
            Poll::Pending
        } else {
            Poll::Ready(Ok(record.unlocks.clone().into_iter().collect()))
        }
    }

    fn look_up(&mut self, _: &str) -> Option<bool> {
        self.lock().has_every_name.then_some(false)
    }

    fn send(&mut self, updates: &[Update]) -> Result<(), PlatformError> {
        let mut record = self.lock();
        for Update { name, unlocked, current, stat, .. } in updates {
            *record.unlocks.entry(name.clone()).or_default() |= unlocked;
            record.stats.extend(stat.clone().map(|stat| (stat, *current)));
        }
        Ok(())
    }

    fn confirm(&mut self) -> Poll<Result<(), PlatformError>> {
        if self.lock().is_silent { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    fn account(&mut self) -> Option<Account> {
        Some(Account::new("store", self.0))
    }

    fn set_stat(&mut self, update: &StatUpdate) {
        let (mut record, value) = (self.lock(), update.value.trunc());
        let stored = record.stats.entry(update.name.clone()).or_insert(value);
        *stored = if update.keep == Keep::Highest { value.max(*stored) } else { value };
    }

    fn get_stat(&mut self, name: &str) -> Option<f64> {
        self.lock().stats.get(name).copied()
    }

    fn get_unlock_share(&mut self, name: &str) -> Option<f32> {
        (name == "old-name").then_some(0.25)
    }
}

/// Each engine gets its own replica id from the system's clock.
pub fn prepare_builder(definitions: &Value) -> Builder {
    let builder = Achievements::builder().definitions(parse_definitions(definitions.clone()));
    builder.on_error(allow_problems(&["belongs to the account"]))
}

pub fn launch_game(definitions: &Value, save: &SaveData) -> Achievements {
    let save = SaveData::from_json(save.to_json()).unwrap();
    prepare_builder(definitions).restore(save).build().unwrap()
}

pub fn launch_new_game(definitions: &Value) -> Achievements {
    prepare_builder(definitions).build().unwrap()
}

/// Returns a save without progress that belongs to `account`.
pub fn create_owned_save(definitions: &Value, account: &str) -> SaveData {
    let engine = launch_new_game(definitions);
    engine.set_account("store", account);
    engine.export()
}

pub fn emit_events(engine: &Achievements, name: &str, count: usize) {
    (0..count).for_each(|_| engine.events().emit(name, &()));
}

pub fn define_slayers() -> Value {
    json!([{ "id": "slayer-{n}", "trigger": { "event": "kill", "count": "{n}" }, "tiers": [{ "n": 100 }, { "n": 2000 }] }])
}

pub fn get_kills(engine: &Achievements) -> f64 {
    engine.stat("slayer-{n}").unwrap()
}

pub fn create_platform_with_90_kills() -> Store {
    let platform = Store::with_every_name("me");
    platform.lock().stats.insert("slayer".into(), 90.0);
    platform
}
