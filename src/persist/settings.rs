//! [`Persist`], the game's save settings, and the versions and migrations of its save.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;

use super::loader::{LoadedSave, SaveLoader};
use super::storage::Storage;
use crate::save::SaveData;
use crate::util::{BoxError, SaveError, catch_panic};

/// Where and how an engine saves. See `docs/saves.md`.
///
/// ```
/// use laurels::{MemoryStorage, Persist};
///
/// let persist = Persist::new(MemoryStorage::new()).name("player-1").version(2).migrate(2, |save| {
///     save.set_progress("marathon", save.progress("marathon") * 1000.0); // km became m
///     Ok(())
/// });
/// ```
#[must_use]
pub struct Persist {
    storage: Box<dyn Storage>,
    prefix: String,
    name: String,
    /// A platform, and the account on it.
    pub(crate) account: Option<(SmolStr, SmolStr)>,
    versions: Versions,
    interval: Duration,
    start_fresh: bool,
}

impl Persist {
    /// Saves to `storage` under the key `overworld:achievements`, as the TypeScript original does.
    pub fn new(storage: impl Storage) -> Self {
        Self {
            storage: Box::new(storage),
            prefix: "overworld".to_owned(),
            name: "achievements".to_owned(),
            account: None,
            versions: Versions::default(),
            interval: Duration::from_secs(3),
            start_fresh: false,
        }
    }

    /// Sets `name` in the key `prefix:name`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets `prefix` in the key `prefix:name`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Gives each account that plays on this device a save of its own.
    ///
    /// The save under `prefix:name` stays with the [account](crate::Achievements::set_account) that
    /// it has, and goes to this one if it has none. Any other account gets the key
    /// `prefix:name.platform-account`. In a storage with one file for all keys, it is a guest.
    pub fn account(self, platform: &str, account: &str) -> Self {
        Self { account: Some((platform.into(), account.into())), ..self }
    }

    /// Sets the game's version of its save, 0 by default. An older save is kept and
    /// [migrated](Self::migrate), and a newer one is refused. It is the same setting as
    /// [`Builder::version`](crate::Builder::version).
    pub fn version(mut self, version: u32) -> Self {
        self.versions.raise_version(version);
        self
    }

    /// Adds a `step` that migrates an older save to `version`, and raises the game's version to at
    /// least `version`. Steps run in order of version, and a version need not have one.
    pub fn migrate(
        mut self,
        version: u32,
        step: impl Fn(&mut SaveData) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.versions.add_step(version, Box::new(step));
        self
    }

    /// Sets the maximum delay before progress is written, 3 seconds by default. It does not delay
    /// unlocks.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// If the save is damaged and has no valid copy, archives it and starts a new one, instead of
    /// failing with [`SaveError::Damaged`]. Ask the player first.
    pub fn start_fresh_if_damaged(self) -> Self {
        Self { start_fresh: true, ..self }
    }

    /// Opens the save. `versions` are those set on the builder.
    pub(crate) fn open(self, versions: Option<Versions>) -> Result<LoadedSave, SaveError> {
        let Self { storage, prefix, name, account, versions: own_versions, interval, start_fresh } =
            self;
        let versions = Arc::new(own_versions.merge(versions.unwrap_or_default()));
        let mut loader = SaveLoader {
            storage,
            key: format!("{prefix}:{name}"),
            versions,
            interval,
            start_fresh,
        };
        let shared =
            account.map_or(Ok(None), |(platform, id)| loader.select_key(&platform, &id))?;
        let mut loaded = loader.open()?;
        loaded.is_recovered |= shared.is_some();
        loaded.inputs.extend(shared.map(Into::into));
        Ok(loaded)
    }
}

impl fmt::Debug for Persist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persist")
            .field("prefix", &self.prefix)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

type MigrationStep = Box<dyn Fn(&mut SaveData) -> Result<(), BoxError> + Send + Sync>;

/// The game's current save version, and its migration steps.
#[derive(Default)]
pub(crate) struct Versions {
    current: u32,
    /// The migration steps, by target version.
    steps: BTreeMap<u32, Vec<MigrationStep>>,
}

impl Versions {
    pub fn raise_version(&mut self, version: u32) {
        self.current = self.current.max(version);
    }

    pub fn add_step(&mut self, version: u32, step: MigrationStep) {
        self.steps.entry(version).or_default().push(step);
        self.raise_version(version);
    }

    /// Returns the higher version of the two, with the steps of both.
    fn merge(mut self, other: Self) -> Self {
        self.raise_version(other.current);
        for (version, steps) in other.steps {
            self.steps.entry(version).or_default().extend(steps);
        }
        self
    }

    pub fn is_current(&self, version: u32) -> bool {
        version == self.current
    }

    pub fn is_too_new(&self, version: u32) -> bool {
        version > self.current
    }

    /// Returns a new player's save.
    pub fn create_empty_save(&self) -> SaveData {
        SaveData { version: self.current, ..SaveData::default() }
    }

    /// Migrates a save that the game passes in. A new player's save runs no steps.
    pub fn migrate_export(&self, data: SaveData) -> Result<SaveData, SaveError> {
        if data.is_new_player() {
            Ok(SaveData { version: self.current, ..data })
        } else {
            self.upgrade(data)
        }
    }

    pub fn upgrade(&self, data: SaveData) -> Result<SaveData, SaveError> {
        self.upgrade_to(data, self.current)
    }

    /// Runs the steps up to `target`, which may be below the game's version.
    pub fn upgrade_to(&self, mut data: SaveData, target: u32) -> Result<SaveData, SaveError> {
        let (found, newest) = (data.version, data.version.max(target));
        if newest > self.current {
            return Err(SaveError::NewerVersion { found: newest, current: self.current });
        }
        let unmigrated = std::mem::take(&mut data.unmigrated);
        for (&version, steps) in self.steps.range(..=target).filter(|(to, _)| **to > found) {
            for step in steps {
                let result = catch_panic("the step", || step(&mut data))
                    .unwrap_or_else(|panic| Err(panic.into()));
                result.map_err(|cause| SaveError::Migration { version, cause })?;
            }
        }
        data.version = newest;
        for earlier in unmigrated {
            data.merge(&self.upgrade_to(earlier, newest)?);
        }
        Ok(data)
    }
}
