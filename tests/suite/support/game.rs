//! A game on a fake clock, which a test can relaunch, patch and merge.

use std::ops::Deref;

use laurels::{Achievements, Builder, Effects, SaveData, Value, Weekday};

use super::dates::{DAY, parse_utc};
use super::{Clock, create_builder, parse_definitions};

/// What stays the same from one launch to the next, unless a test changes it.
#[derive(Clone)]
pub struct GameSettings {
    pub file: Value,
    pub pool_seed: u64,
    pub week_begins: Weekday,
    pub now: u64,
}

pub struct Game {
    pub settings: GameSettings,
    engine: Achievements,
    clock: Clock,
}

impl GameSettings {
    /// `date` is as in `2027-10-18`. The game starts at noon.
    pub fn new(file: Value, date: &str) -> Self {
        let now = parse_utc(&format!("{date} 12:00"));
        Self { file, pool_seed: 0, week_begins: Weekday::Monday, now }
    }

    pub fn launch(self) -> Game {
        self.launch_with(|builder| builder)
    }

    pub fn launch_with(self, configure: impl FnOnce(Builder) -> Builder) -> Game {
        let clock = Clock::default();
        clock.set(self.now);
        let builder = create_builder(self.file.clone()).clock(clock.reader());
        let builder = builder.pool_seed(self.pool_seed).week_begins_on(self.week_begins);
        Game { settings: self, engine: configure(builder).build().unwrap(), clock }
    }
}

impl Game {
    pub fn new(file: Value, date: &str) -> Self {
        GameSettings::new(file, date).launch()
    }

    /// Returns the save, after a round trip through its text.
    pub fn export_save(&self) -> SaveData {
        SaveData::from_json(self.engine.export().to_json()).unwrap()
    }

    /// Closes the game, and opens its save under the current `settings`.
    pub fn relaunch(&mut self) {
        let save = self.export_save();
        *self = self.settings.clone().launch_with(|builder| builder.restore(save));
    }

    /// Replaces the definitions while the game runs.
    pub fn patch(&mut self, file: Value) {
        self.engine.replace_achievements(parse_definitions(file.clone())).unwrap();
        self.settings.file = file;
    }

    pub fn merge_from(&self, other: &Self) {
        self.engine.merge(other.export_save()).unwrap();
    }

    /// Sets the clock, with no `pump`.
    pub fn set_clock(&mut self, now: u64) {
        self.settings.now = now;
        self.clock.set(now);
    }

    pub fn wait_days(&mut self, day_count: u64) {
        self.set_clock(self.settings.now + day_count * DAY);
        self.engine.pump();
    }

    /// Sets the clock to noon on `date`.
    pub fn wait_until(&mut self, date: &str) {
        self.set_clock(parse_utc(&format!("{date} 12:00")));
        self.engine.pump();
    }

    /// Pays the owed rewards, and returns the id of the achievement of each.
    pub fn pay_rewards(&self) -> Vec<String> {
        let (mut effects, mut paid) = (Effects::<Vec<String>>::new(), Vec::new());
        effects.fallback(|owed, paid| {
            paid.push(owed.achievement_id.clone());
            Ok(())
        });
        self.engine.grant_rewards(&effects, &mut paid);
        paid
    }

    /// Returns the members that `pool` has selected.
    pub fn list_selected(&self, pool: &str) -> Vec<String> {
        self.engine.snapshot().pool(pool).unwrap().member_ids().map(str::to_owned).collect()
    }
}

impl Deref for Game {
    type Target = Achievements;

    fn deref(&self) -> &Achievements {
        &self.engine
    }
}
