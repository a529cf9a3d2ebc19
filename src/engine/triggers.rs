//! The trigger handler: it runs an event's plan with no lock held, and dispatches the matches.

use std::cell::{Cell, RefCell};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::EngineStore;
use crate::catalog::{Catalog, EventPlan, Index, MatchContext, Matches, PrunedSet, RecordedInput};
use crate::definition::{Condition, find_closest_match};
use crate::effects::Conditions;
use crate::events::{Announcement, EventEnvelope, Sink};
use crate::payload::{Fields, Mismatch};
use crate::reducer::Origin;
use crate::rules::EntryIndex;
use crate::util::{Problem, Reporter};

/// What an engine passes to its handler, beside the definitions.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub conditions: Arc<Conditions>,
    /// The snapshot's flag, for reading with no lock.
    pub is_suspended: Arc<AtomicBool>,
    /// Whether a recording runs, which needs each payload and each condition's result.
    pub is_recording: bool,
}

/// It is immutable: the engine gives the bus a new one when the definitions or settings change.
pub(super) struct TriggerHandler {
    store: Arc<EngineStore>,
    catalog: Catalog,
    unlocked: PrunedSet,
    /// `unlocked`, or in a recording nothing. A replay must count an event that raced with a reset.
    pruned: PrunedSet,
    settings: Settings,
}

/// What matching one event fills.
#[derive(Default)]
struct EventBuffers {
    fields: Fields,
    matches: Matches,
}

/// A batch that this thread has open in one engine.
struct OpenBatch {
    store_id: usize,
    /// What `matches` were found in.
    catalog: Catalog,
    matches: Matches,
    /// Whether it defers the store's callbacks until its end.
    is_deferring: bool,
}

#[derive(Default)]
struct Batches {
    /// The innermost is last.
    open: Vec<OpenBatch>,
    /// An empty buffer for the next batch.
    free_matches: Matches,
}

// Each thread reuses its buffers, so that a steady game allocates nothing.
thread_local! {
    static FREE_BUFFERS: Cell<Option<Box<EventBuffers>>> = const { Cell::new(None) };
    static BATCHES: RefCell<Batches> = RefCell::default();
    /// Whether `BATCHES` has an open one. Every event checks, and this is the cheapest to read.
    static HAS_OPEN_BATCH: Cell<bool> = const { Cell::new(false) };
}

impl TriggerHandler {
    pub fn new(store: &Arc<EngineStore>, settings: Settings) -> Self {
        let (catalog, unlocked) = store.inspect(|state| {
            let reducer = &state.reducer;
            (reducer.player().snapshot().catalog.clone(), reducer.get_pruned_set().clone())
        });
        let pruned = if settings.is_recording { PrunedSet::default() } else { unlocked.clone() };
        Self { store: Arc::clone(store), catalog, unlocked, pruned, settings }
    }

    /// Matches `event`, and calls `consume` with the result unless that is empty.
    #[inline(always)]
    fn match_event(&self, event: &EventEnvelope<'_>, consume: impl FnOnce(&mut Matches)) {
        let Some(plan) = self.get_plan(event) else { return };
        // The game's code may emit while it runs below, so the buffers leave the thread-local.
        let mut buffers = FREE_BUFFERS.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let EventBuffers { fields, matches } = &mut *buffers;
        if let Err(problem) = event.capture(&plan.paths, fields) {
            return self.store.reporter.report(*problem);
        }
        matches.run_plan(plan, fields, &self.pruned, &EventContext { handler: self, event });
        if self.settings.is_recording {
            matches.inputs.push(self.to_recorded_input(event));
        }
        if !matches.is_empty() {
            consume(matches);
        }
        matches.clear();
        // This fails only while the thread is exiting.
        _ = FREE_BUFFERS.try_with(|free| free.set(Some(buffers)));
    }

    #[inline(always)]
    fn get_plan(&self, event: &EventEnvelope<'_>) -> Option<&EventPlan> {
        // An engine counts only its own announcements, and those even while it is suspended.
        let is_counted = match event.announcement {
            Some(announcement) => announcement.store == self.store.get_id(),
            None => !self.settings.is_suspended.load(Ordering::Relaxed),
        };
        let get_empty_plan = || self.settings.is_recording.then(EventPlan::empty);
        if is_counted { self.catalog.get_plan(event).or_else(get_empty_plan) } else { None }
    }

    /// Returns the origin of an announcement. An achievement that repeats `"always"` could feed
    /// itself, so its matches are removed if the announced one repeats so too.
    #[cold]
    fn filter_announcement(&self, announcement: Announcement, matches: &mut Matches) -> Origin {
        let Announcement { repeats_always, is_imported, timestamp, .. } = announcement;
        matches.list.retain(|found| match found.entry {
            EntryIndex::Achievement(index) if repeats_always => {
                !self.catalog.trigger(index).repeats_always()
            }
            _ => true,
        });
        Origin::Unlock { is_imported, timestamp }
    }

    #[cold]
    fn to_recorded_input(&self, event: &EventEnvelope<'_>) -> RecordedInput {
        match event.to_json_cached() {
            Ok(payload) => {
                RecordedInput::Event { name: event.name.into(), payload: payload.clone() }
            }
            Err(problem) => {
                let input = RecordedInput::Unrecordable(problem.to_string());
                self.store.reporter.report(problem);
                input
            }
        }
    }
}

impl Sink for TriggerHandler {
    fn handle(&self, event: &EventEnvelope<'_>, should_defer: bool) -> bool {
        let (store, mut is_deferring) = (&*self.store, false);
        store.flush_batch();
        self.match_event(event, |matches| {
            let origin =
                event.announcement.map_or(Origin::Game, |a| self.filter_announcement(a, matches));
            is_deferring = should_defer && store.defer_callbacks();
            store.dispatch_matches(matches, &self.catalog, origin);
        });
        if store.has_pending_callbacks() && !is_deferring {
            is_deferring = should_defer && store.defer_callbacks();
            store.run_callbacks();
        }
        is_deferring
    }

    fn resume_callbacks(&self) {
        self.store.resume_callbacks();
    }

    fn open_batch(&self) {
        self.store.flush_batch();
        with_batches(|Batches { open, free_matches }| {
            let (store_id, catalog) = (self.store.get_id(), self.catalog.clone());
            let matches = mem::take(free_matches);
            open.push(OpenBatch { store_id, catalog, matches, is_deferring: false });
            HAS_OPEN_BATCH.set(true);
            Some(())
        });
    }

    fn add_to_batch(&self, event: &EventEnvelope<'_>) {
        self.match_event(event, |matches| {
            let appended = self.store.with_batch(|batch| {
                if !batch.catalog.is_same(&self.catalog) {
                    batch.matches.migrate(&batch.catalog, &self.catalog);
                    batch.catalog = self.catalog.clone();
                }
                batch.matches.append(matches);
            });
            // A thread that is exiting can keep no batch.
            if appended.is_none() {
                self.store.dispatch_matches(matches, &self.catalog, Origin::Game);
            }
        });
    }

    fn close_batch(&self, is_complete: bool) {
        let store = &self.store;
        let closed = with_batches(|Batches { open, .. }| {
            let batch = open.remove(open.iter().rposition(|b| b.store_id == store.get_id())?);
            HAS_OPEN_BATCH.set(!open.is_empty());
            Some(batch)
        });
        let Some(OpenBatch { catalog, mut matches, is_deferring, .. }) = closed else { return };
        if is_complete {
            store.dispatch_matches(&matches, &catalog, Origin::Game);
        }
        matches.clear();
        with_batches(|batches| Some(mem::replace(&mut batches.free_matches, matches)));
        if is_deferring {
            store.resume_callbacks();
        }
    }

    fn get_reporter(&self) -> &Reporter {
        &self.store.reporter
    }
}

/// `None` while the thread is exiting.
#[inline]
fn with_batches<T>(update: impl FnOnce(&mut Batches) -> Option<T>) -> Option<T> {
    BATCHES.try_with(|batches| update(&mut batches.borrow_mut())).ok()?
}

impl EngineStore {
    /// Has the reducer count `matches`, which were found in `catalog`.
    fn dispatch_matches(&self, matches: &Matches, catalog: &Catalog, origin: Origin) {
        if !matches.is_empty() {
            self.dispatch_events(matches, catalog, origin);
        } else if self.has_pending_callbacks() {
            self.run_callbacks();
        }
    }

    /// Runs `update` on this thread's innermost batch, if any. It must not run the game's code.
    #[inline]
    fn with_batch<T>(&self, update: impl FnOnce(&mut OpenBatch) -> T) -> Option<T> {
        with_batches(|batches| {
            batches.open.iter_mut().rfind(|batch| batch.store_id == self.get_id()).map(update)
        })
    }

    /// Counts the events of this thread's open batch, so that the call or read that follows comes
    /// after them. Their callbacks wait for the end of the batch.
    #[inline]
    pub(super) fn flush_batch(&self) {
        if HAS_OPEN_BATCH.get() {
            self.dispatch_batch();
        }
    }

    #[inline(never)]
    fn dispatch_batch(&self) {
        let gathered = self.with_batch(|batch| {
            batch.is_deferring = batch.is_deferring || self.defer_callbacks();
            (mem::take(&mut batch.matches), batch.catalog.clone())
        });
        if let Some((mut matches, catalog)) = gathered {
            self.dispatch_matches(&matches, &catalog, Origin::Game);
            matches.clear();
            self.with_batch(|batch| batch.matches = matches);
        }
    }
}

struct EventContext<'a> {
    handler: &'a TriggerHandler,
    event: &'a EventEnvelope<'a>,
}

impl MatchContext for EventContext<'_> {
    fn is_open(&self, entry: EntryIndex) -> bool {
        !matches!(entry, EntryIndex::Achievement(index) if self.handler.unlocked.contains(index))
    }

    fn evaluate_condition(
        &self,
        condition: &Condition,
        inputs: &mut Vec<RecordedInput>,
    ) -> Option<bool> {
        let TriggerHandler { store, settings, .. } = self.handler;
        let get_payload =
            || self.event.to_json_cached().map_err(|problem| store.reporter.report(problem)).ok();
        let holds = settings.conditions.evaluate(condition, get_payload, &store.reporter)?;
        if settings.is_recording {
            inputs.push(RecordedInput::Answer { condition: condition.clone(), holds });
        }
        Some(holds)
    }

    fn get_selected_members(&self) -> Option<Arc<[Index]>> {
        let TriggerHandler { store, catalog, settings, .. } = self.handler;
        // A replay may select others, and needs the results of their conditions.
        if settings.is_recording {
            return None;
        }
        store.inspect(|state| state.reducer.get_selected_members(catalog, HAS_OPEN_BATCH.get()))
    }

    fn report_mismatch(&self, path: &str, mismatch: Mismatch) {
        let TriggerHandler { store, catalog, .. } = self.handler;
        if let Some(entry) = catalog.find_path_reader(self.event.name, path) {
            store.reporter.report(Problem::Field {
                id: catalog.get_id(entry).to_owned(),
                event: self.event.name.to_owned(),
                reason: format!("{path:?} {}", mismatch.describe()),
            });
        }
    }

    fn report_unusable_field(&self, entry: EntryIndex, path: &str, fault: &str) {
        let payload = self.event.to_json_cached().ok().and_then(|payload| payload.as_object());
        let keys = payload.into_iter().flat_map(|payload| payload.keys().map(String::as_str));
        let closest = find_closest_match(path, keys).filter(|key| *key != path);
        let advice = closest.map(|key| format!("; did you mean {key:?}?")).unwrap_or_default();
        self.handler.store.reporter.report(Problem::Field {
            id: self.handler.catalog.get_id(entry).to_owned(),
            event: self.event.name.to_owned(),
            reason: format!("{path:?} {fault}{advice}"),
        });
    }
}
