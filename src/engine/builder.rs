//! Configures and builds an engine.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use serde::de::DeserializeOwned;
use serde_json::Value;
use smol_str::SmolStr;

use super::EngineState;
use super::handle::Achievements;
use super::runner::{AutomaticPayer, BusAttachment, Engine, VTABLE};
use super::triggers::Settings;
use crate::catalog::Catalog;
use crate::definition::{DefinitionError, Definitions, IntoDefinitions};
use crate::effects::{Conditions, Effects};
use crate::events::Events;
use crate::persist::{LoadedSave, Persist, Versions};
use crate::reducer::{Action, Command, Effect, Guest, Reducer, SavePriority};
use crate::save::{SaveData, format_owner};
use crate::state::ReplicaIdentity;
use crate::store::{Callbacks, SharedStore};
use crate::time::{Clocks, PlayClock, Weekday, ZoneChoice, ZoneSource};
use crate::util::{BoxError, Problem, Reporter, SaveError, opaque_debug};

/// Why an engine could not be built. A refused save is left as it was.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// A definition is invalid.
    #[error(transparent)]
    Definitions(#[from] DefinitionError),
    /// The save could not be opened.
    #[error(transparent)]
    Save(#[from] SaveError),
    /// The target is `wasm32-unknown-unknown` without the feature `js`, and no clock was given.
    #[error("this build has no clock; call `Builder::clock`, or turn on the feature `js`")]
    NoClock,
    /// The time zone, or the hour at which a day begins, does not exist.
    #[error("{0}")]
    TimeZone(String),
}

/// Prints as `Display` does, so that `unwrap` and `?` in `main` say what to do.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Sets up an [`Achievements`] engine. Everything is optional.
#[derive(Default)]
#[must_use]
pub struct Builder {
    catalog: Catalog,
    definitions: Definitions,
    events: Option<Events>,
    persist: Option<Persist>,
    restore: Option<SaveData>,
    versions: Option<Versions>,
    clocks: Clocks,
    has_custom_clock: bool,
    zone: Option<ZoneChoice>,
    day_begins: u8,
    week_begins: Weekday,
    pool_seed: u64,
    conditions: Conditions,
    payer: Option<Arc<dyn AutomaticPayer>>,
    reporter: Reporter,
}

impl Achievements {
    /// Starts setting up an engine.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Adds definitions: loaded [`Definitions`], or any built in Rust.
    pub fn definitions<Via>(self, definitions: impl IntoDefinitions<Via>) -> Self {
        Self { definitions: self.definitions.join(definitions), ..self }
    }

    /// Starts from definitions that were compiled once, which makes `build` take microseconds.
    pub fn catalog(self, catalog: &Catalog) -> Self {
        Self { catalog: catalog.clone(), ..self }
    }

    /// Listens and announces on this bus, instead of one of its own.
    pub fn events(self, events: &Events) -> Self {
        Self { events: Some(events.clone()), ..self }
    }

    /// Loads progress in `build`, and saves it in the background from then on.
    pub fn persist(self, persist: Persist) -> Self {
        Self { persist: Some(persist), ..self }
    }

    /// Starts from the player's own [exported](Achievements::export) state. If there is a
    /// [persisted](Self::persist) save too, the two are merged.
    pub fn restore(self, data: SaveData) -> Self {
        Self { restore: Some(data), ..self }
    }

    /// Sets the game's version of its save, 0 by default. Every save and
    /// [export](Achievements::export) carries it. An older one is [migrated](Self::migrate)
    /// wherever it comes in, and a newer one is refused.
    ///
    /// If it is set more than once, here or on [`Persist`], the highest counts.
    pub fn version(mut self, version: u32) -> Self {
        self.versions.get_or_insert_default().raise_version(version);
        self
    }

    /// Adds the step that brings an older save up to `version`, and raises the game's version to at
    /// least that. Steps run in order of version, and a version needs none.
    ///
    /// ```
    /// let builder = laurels::Achievements::builder().migrate(2, |save| {
    ///     save.set_progress("marathon", save.progress("marathon") * 1000.0); // km became m
    ///     Ok(())
    /// });
    /// assert_eq!(builder.build()?.export().version(), 2);
    /// # Ok::<(), laurels::BuildError>(())
    /// ```
    pub fn migrate(
        mut self,
        version: u32,
        step: impl Fn(&mut SaveData) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.versions.get_or_insert_default().add_step(version, Box::new(step));
        self
    }

    /// Sets the clock that dates unlocks, in milliseconds. By default it is wall time since 1970.
    ///
    /// It runs under the engine's lock, so it must be quick and must not use the engine.
    pub fn clock(mut self, clock: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.clocks.wall = Box::new(clock);
        self.has_custom_clock = true;
        self.clocks.entropy = 0;
        if let PlayClock::System(_) = self.clocks.play {
            self.clocks.play = PlayClock::Wall;
        }
        self
    }

    /// Sets the clock that times `within`, in milliseconds. By default it is the game's
    /// [clock](Self::clock), or else wall time that keeps running when the system clock is set
    /// back.
    ///
    /// Only its forward steps count, so it may restart at 0 with each launch. It too runs under the
    /// engine's lock.
    pub fn play_clock(mut self, clock: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.clocks.play = PlayClock::Custom(Box::new(clock));
        self
    }

    /// Sets the player's time zone by its IANA name, such as `"Europe/Berlin"`.
    ///
    /// By default it is the system's, or UTC if the game gives its own [clock](Self::clock). A name
    /// that the system's database lacks is looked up in a bundled one.
    pub fn time_zone(self, name: impl Into<String>) -> Self {
        Self { zone: Some(ZoneChoice::Named(name.into())), ..self }
    }

    /// Uses the system's [time zone](Self::time_zone), even with the game's own
    /// [clock](Self::clock). If the system has none, as on wasm without the feature `js`, it is
    /// UTC.
    pub fn system_time_zone(self) -> Self {
        Self { zone: Some(ZoneChoice::System), ..self }
    }

    /// Sets the player's [time zone](Self::time_zone) as a fixed number of minutes east of UTC.
    pub fn utc_offset(self, minutes: i32) -> Self {
        Self { zone: Some(ZoneChoice::Offset(minutes)), ..self }
    }

    /// Sets the hour, from 0 to 23, at which a day begins. It is 0 by default.
    pub fn day_begins_at(self, hour: u8) -> Self {
        Self { day_begins: hour, ..self }
    }

    /// Sets the first day of weeklies and of `calendar:week`. It is Monday by default.
    ///
    /// If a release changes it, a weekly that is completed stays so until the new week ends.
    pub fn week_begins_on(self, weekday: Weekday) -> Self {
        Self { week_begins: weekday, ..self }
    }

    /// Sets the seed of every [`Pool`](crate::Pool)'s selection. By default it is 0, so all players
    /// get the same members. For each to get their own, pass a number that is the same on all of a
    /// player's devices, such as their account id.
    pub fn pool_seed(self, seed: u64) -> Self {
        Self { pool_seed: seed, ..self }
    }

    /// Calls `source` for the zone at each reading of the clock, as a replay requires.
    #[cfg(feature = "tools")]
    pub(crate) fn zone_source(self, source: ZoneSource) -> Self {
        Self { zone: Some(ZoneChoice::Source(Arc::new(source))), ..self }
    }

    /// Returns a builder with the same definitions, calendar, conditions, effects and bus, as the
    /// game's next launch would have.
    #[cfg(feature = "tools")]
    pub(crate) fn clone_settings(&self) -> Self {
        Self {
            catalog: self.catalog.clone(),
            definitions: self.definitions.clone(),
            events: self.events.clone(),
            zone: self.zone.clone(),
            conditions: self.conditions.merge(Conditions::default()),
            payer: self.payer.clone(),
            persist: None,
            restore: None,
            versions: None,
            clocks: Clocks::default(),
            has_custom_clock: false,
            reporter: Reporter::default(),
            ..*self
        }
    }

    /// Adds the predicate behind a condition type. It gets the condition's `params` as a `P` (`()`
    /// for none) and the event's payload, on the emitting thread, and must have no side effects.
    pub fn condition<P: DeserializeOwned>(
        mut self,
        kind: impl Into<String>,
        predicate: impl Fn(P, &Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.conditions.register(kind.into(), predicate);
        self
    }

    /// Pays rewards at each unlock, into a context that the engine keeps: a channel's sender, say,
    /// or an `Arc`. To pay into state that the game owns, use [`Achievements::grant_rewards`].
    pub fn effects<C: Send + 'static>(self, effects: Effects<C>, context: C) -> Self {
        Self { payer: Some(Arc::new((effects, Mutex::new(context)))), ..self }
    }

    /// Sets the hook for problems that have no caller to return to. By default they go to `log`,
    /// or with no logger installed, to standard error or the browser's console.
    ///
    /// It may run on any thread, the background saver's too.
    pub fn on_error(self, hook: impl Fn(&Problem) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(hook), ..self }
    }

    /// Checks the definitions and opens the save.
    ///
    /// It runs no callback. What it finds, such as a target that a patch has lowered, is announced
    /// at the first call or [`pump`](Achievements::pump), so earlier listeners receive it.
    ///
    /// # Errors
    ///
    /// Returns a [`BuildError`] if a definition or the time zone is invalid, if the target has no
    /// clock, or if the save cannot be opened or migrated.
    pub fn build(mut self) -> Result<Achievements, BuildError> {
        let has_system_clock =
            !cfg!(all(target_family = "wasm", target_os = "unknown", not(feature = "js")));
        if !has_system_clock && !self.has_custom_clock {
            return Err(BuildError::NoClock);
        }
        let catalog = self.catalog.with_definitions(self.definitions)?;
        let default_zone =
            if self.has_custom_clock { ZoneChoice::Offset(0) } else { ZoneChoice::System };
        self.clocks.is_zone_volatile = matches!(self.zone, Some(ZoneChoice::Source(_)));
        let zone = self.zone.unwrap_or(default_zone).resolve(self.day_begins, self.week_begins);
        self.clocks.zone = zone.map_err(BuildError::TimeZone)?;
        let mut reducer = Reducer::new(catalog, self.clocks, self.payer.is_some());
        reducer.set_pool_seed(self.pool_seed);
        let account = self.persist.as_ref().and_then(|persist| persist.account.clone());
        let (versions, mut loaded) = match self.persist {
            Some(persist) => {
                let loaded = persist.open(self.versions)?;
                (Some(Arc::clone(&loaded.saver.versions)), Some(loaded))
            }
            None => (self.versions.map(Arc::new), None),
        };
        let restored = match (self.restore, &versions) {
            (Some(data), Some(versions)) => Some(versions.migrate_export(data)?),
            (None, Some(versions)) if loaded.is_none() => Some(versions.create_empty_save()),
            (data, _) => data,
        };
        let priority = load_initial_state(&mut reducer, loaded.as_mut(), restored);

        let clocks = Arc::clone(reducer.clocks());
        let state = EngineState {
            reducer,
            autosave: None,
            #[cfg(feature = "tools")]
            recorder: None,
        };
        let settings = Settings { conditions: Arc::new(self.conditions), ..Settings::default() };
        let engine = Arc::new_cyclic(|engine: &Weak<Engine>| {
            let engine = engine.clone();
            let run_effects = move |effects| {
                if let Some(engine) = engine.upgrade() {
                    engine.run_effects(effects);
                }
            };
            let store = SharedStore::new(state, self.reporter, run_effects);
            Engine {
                view: store.create_view(),
                store,
                clocks,
                versions,
                events: self.events.unwrap_or_default(),
                unlock_listeners: OnceLock::new(),
                automatic_payer: self.payer,
                is_suspended: Arc::clone(&settings.is_suspended),
                attachment: Mutex::new(BusAttachment { key: None, settings }),
                vtable: &VTABLE,
            }
        });
        if let Some(LoadedSave { saver, revision, .. }) = loaded {
            engine.store.start_saving(saver, revision, priority);
        }
        if let Some((platform, account)) = account {
            sign_in(&engine, platform, account);
        }
        engine.attach_to_bus();
        Ok(Achievements::new(engine))
    }
}

/// Gives the save to `account`, or makes that a guest if another one owns it.
fn sign_in(engine: &Engine, platform: SmolStr, account: SmolStr) {
    let dispatch = |command| engine.store.dispatch(Action::Called(command), Callbacks::Later);
    match engine.view.snapshot().account(&platform) {
        Some(owner) if owner == account => {}
        Some(_) => {
            let guest = Guest { owner: format_owner(&platform, &account), ..Guest::default() };
            _ = dispatch(Command::BeginGuestPlay(Box::new(guest)));
        }
        None => {
            _ = dispatch(Command::SetAccount(platform, account));
            // The next launch selects its key by the save alone. Autosave retries and reports a failure.
            _ = engine.store.save();
        }
    }
}

/// Loads the stored save, the restored one or their merge into a new `reducer`. Returns the
/// priority with which the result must be saved.
fn load_initial_state(
    reducer: &mut Reducer,
    loaded: Option<&mut LoadedSave>,
    restored: Option<SaveData>,
) -> SavePriority {
    let Some(LoadedSave { saver, inputs, identity, revision, is_recovered, problems }) = loaded
    else {
        let inputs = vec![restored.unwrap_or_default().into()];
        reducer.reduce(Action::Started(inputs, ReplicaIdentity::Launch));
        reducer.reduce(Action::RetryDue);
        return SavePriority::None;
    };
    let differs_from_storage = *is_recovered || restored.is_some();
    inputs.extend(restored.map(Into::into));
    let priority = reducer.reduce(Action::Started(std::mem::take(inputs), *identity)).priority;
    reducer.reduce(Action::RetryDue);
    if let Err(error) = saver.log_initial_unlocks(*revision, reducer.effects(), reducer.player()) {
        problems.push(Problem::Save(error));
    }
    reducer.effects_mut().splice(..0, problems.drain(..).map(Effect::Report));
    if differs_from_storage { SavePriority::Immediate } else { priority }
}

opaque_debug!(Builder);
