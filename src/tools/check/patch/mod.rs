//! Warns about changes between releases that affect players, using the engine's own migration.

mod fields;
mod platinums;
mod triggers;

use std::sync::Arc;

use serde_json::Value;

use crate::catalog::{Catalog, Index};
use crate::definition::{
    Definition, DiagnosticSubject, Documents, Fault, FieldLocation, OwnedLocation, RawDiagnostic,
    RawDiagnostics, Rule, Scope, Stat, find_closest_match, quote_truncated,
};
use crate::payload::Scalar;
use crate::rules::{RuleNode, RuleRecord, RuleState};
use crate::tools::types::MAX_SUGGESTIONS;
use crate::util::{HashMap, json};
use crate::{Achievements, SaveData, Snapshot, limits};
use fields::{compare_constraints, compare_rewards, compare_scopes};
use triggers::{
    can_have_partial_progress, compare_event_rules, compare_guards, describe_carryover,
    describe_events, describe_lowered_target, get_lifetime_counter, resolve_event_rule,
};

/// Adds a warning for each change from `old` that affects players. Returns the warnings about
/// removed entries, which have no position in `documents`.
pub(super) fn compare_releases(
    old: &Catalog,
    documents: &Documents,
    diagnostics: &mut RawDiagnostics,
) -> Vec<Fault> {
    let Ok(new) = &Catalog::new(documents.to_definitions()) else { return Vec::new() };
    platinums::find_omissions(old, new, diagnostics);
    let Some(migration) = SampleMigration::new(old, new) else { return Vec::new() };
    let mut diff = ReleaseDiff { old, new, migration, diagnostics, removed: Vec::new() };
    diff.compare_stats();
    diff.compare_achievements();
    diff.removed.truncate(limits::FAULTS);
    diff.removed
}

/// A path within a definition, and a message about it.
type Warning = (OwnedLocation, String);

struct ReleaseDiff<'a> {
    old: &'a Catalog,
    new: &'a Catalog,
    migration: SampleMigration,
    diagnostics: &'a mut RawDiagnostics,
    removed: Vec<Fault>,
}

const REMOVED_MESSAGE: &str = "this is gone: saves keep it, but players no longer see it; if it \
    was renamed, list this id in the new one's \"formerIds\"";
const PROGRESS_LOST_MESSAGE: &str = "this starts over: players lose what it has counted";

impl ReleaseDiff<'_> {
    fn compare_stats(&mut self) {
        let mut added = AddedEntries::default();
        for (index, stat) in self.new.stats().enumerate() {
            if self.is_added_stat(stat) {
                added.insert(index, EntrySignature::from_stat(stat));
            }
        }
        for old in self.old.stats().filter(|stat| stat.scope != Scope::Session) {
            let Some(index) = self.new.resolve_stat_id(&old.id) else {
                let inherits_value = |successor: usize| {
                    let successor = &self.new.stat(successor as Index).definition.id;
                    self.migration.after.stat(successor).is_some_and(|stat| stat.value > Some(0.0))
                };
                match added.find_successor(&EntrySignature::from_stat(old)) {
                    Some(successor) if inherits_value(successor) => {}
                    Some(successor) => {
                        self.add_rename_warning(DiagnosticSubject::Stat(successor), &old.id)
                    }
                    None => self.removed.push(create_removal_fault().with_stat_id(&old.id)),
                }
                continue;
            };
            let (new, subject) =
                (&self.new.stat(index).definition, DiagnosticSubject::Stat(index as usize));
            let Some(after) = self.migration.after.stat(&new.id) else { continue };
            let is_preserved = after.value.is_some_and(|value| value != 0.0);
            let loses_keys = old.rule.by.is_some() && after.keys().is_empty();
            if let Some(message) = compare_scopes(old.scope, new.scope) {
                self.add_warning(subject, "scope", message);
            }
            if !is_preserved {
                let field = new.rule.measured().map_or("event", |(name, _)| name);
                self.add_warning(subject, field, PROGRESS_LOST_MESSAGE);
                continue;
            }
            if loses_keys {
                self.add_warning(
                    subject,
                    "by",
                    "players keep this stat's value, but lose its keys",
                );
            } else if let Some(message) = describe_carryover(&old.rule, &new.rule) {
                self.add_warning(subject, "event", &message);
            }
            let warnings =
                compare_guards(&old.rule, &new.rule, &OwnedLocation::default(), true, self.new);
            self.add_warnings(subject, warnings);
        }
    }

    fn compare_achievements(&mut self) {
        let (old, new) = (self.old, self.new);
        let is_added =
            |definition: &Definition| definition.iter_ids().all(|id| old.get_index(id).is_none());
        let iter_added =
            || new.definitions().iter().enumerate().filter(|(_, definition)| is_added(definition));
        let mut added = AddedEntries::default();
        for (index, definition) in iter_added() {
            added.insert(index, EntrySignature::from_achievement(definition));
        }
        let mut old_counters = HashMap::default();
        for (old_index, definition) in (0..).zip(old.definitions()) {
            if let Some(index) = new.resolve_id(&definition.id) {
                let (patched, subject) =
                    (new.definition(index), DiagnosticSubject::Achievement(index as usize));
                self.compare_triggers(old_index, index);
                self.add_warnings(subject, compare_constraints(definition, patched, new));
                self.add_warnings(subject, compare_rewards(&definition.rewards, &patched.rewards));
                if let Some(counter) = get_lifetime_counter(old, definition) {
                    old_counters.entry(json::to_string(&counter)).or_insert(&definition.id);
                }
            } else if let Some(successor) =
                added.find_successor(&EntrySignature::from_achievement(definition))
            {
                self.add_rename_warning(DiagnosticSubject::Achievement(successor), &definition.id);
            } else {
                self.removed.push(create_removal_fault().with_achievement_id(&definition.id));
            }
        }
        for (index, definition) in iter_added() {
            let sibling = get_lifetime_counter(new, definition)
                .and_then(|counter| old_counters.get(&json::to_string(&counter)));
            if let Some(sibling) = sibling
                && !has_progress(&self.migration.after, &definition.id)
            {
                let message = format!(
                    "this starts from 0, though {} has counted the same events; to credit past \
                     play, write them as \"tiers\", or have them read one stat",
                    quote_truncated(sibling)
                );
                self.add_warning(DiagnosticSubject::Achievement(index), "trigger", &message);
            }
        }
    }

    fn compare_triggers(&mut self, old_index: Index, index: Index) {
        let definitions = [self.old.definition(old_index), self.new.definition(index)];
        let [Some(old), Some(new)] = definitions.map(|d| d.trigger.as_ref()) else { return };
        if definitions[0].scope == Scope::Session {
            return;
        }
        let subject = DiagnosticSubject::Achievement(index as usize);
        let has_progress = can_have_partial_progress(old);
        let is_preserved;
        if old.is_state_rule() || new.is_state_rule() {
            let message;
            (is_preserved, message) =
                self.compare_state_rules(old, new, definitions.map(|d| &*d.id));
            let mut messages = Vec::from_iter(message);
            // When a count moves to or from a stat, the guards to compare are the stat's.
            if is_preserved
                && old.is_state_rule() != new.is_state_rule()
                && let Some((from, to)) = self.resolve_event_rules(old, new)
            {
                let guards =
                    compare_guards(&from, &to, &OwnedLocation::default(), has_progress, self.new);
                messages.extend(guards.into_iter().map(|(_, message)| message));
            }
            for message in messages {
                self.add_warning(subject, "trigger", &message);
            }
        } else {
            let record = create_sample_record(old, &self.old.trigger(old_index).node);
            is_preserved =
                record.is_some_and(|r| r.is_compatible_with(&self.new.trigger(index).node));
            if is_preserved {
                self.add_warnings(subject, compare_event_rules(old, new, self.new));
            } else if has_progress {
                self.add_warning(subject, "trigger", PROGRESS_LOST_MESSAGE);
            }
        }
        if is_preserved && let Some(message) = describe_lowered_target(old, new) {
            self.add_warning(subject, "trigger", &message);
        }
    }

    fn resolve_event_rules(&self, old: &Rule, new: &Rule) -> Option<(Rule, Rule)> {
        resolve_event_rule(self.old, old).zip(resolve_event_rule(self.new, new))
    }

    fn add_warning(&mut self, subject: DiagnosticSubject, field: &str, message: &str) {
        self.diagnostics.add(subject, &FieldLocation::ROOT.key(field), message);
    }

    fn add_rename_warning(&mut self, subject: DiagnosticSubject, old_id: &str) {
        let old_id = quote_truncated(old_id);
        let message = format!(
            "this looks like {old_id} renamed, and players would start it over; add \
             \"formerIds\": [{old_id}]"
        );
        self.add_warning(subject, "id", &message);
    }

    fn add_warnings(
        &mut self,
        subject: DiagnosticSubject,
        warnings: impl IntoIterator<Item = Warning>,
    ) {
        for (steps, message) in warnings {
            self.diagnostics.add_with(|| RawDiagnostic { subject, steps, message, offset: None });
        }
    }

    /// Compares two triggers, at least one of which is a state rule. The ids are their
    /// achievements'. Returns whether progress is preserved, and the warning, if any.
    fn compare_state_rules(
        &self,
        old: &Rule,
        new: &Rule,
        [old_id, new_id]: [&str; 2],
    ) -> (bool, Option<String>) {
        let [old_stat, new_stat] = [old, new].map(|rule| self.new.resolve_stat_id(rule.stat_id()?));
        let has_same_source = match (old.stat_id(), new.stat_id()) {
            (None, None) => {
                old.is_state_rule() && new.is_state_rule() && old.kind_name() == new.kind_name()
            }
            _ => old_stat == new_stat && old.key == new.key,
        };
        if has_same_source {
            return (true, None);
        }
        if new.at_most.is_some() || old.at_most.is_some() || !can_have_partial_progress(old) {
            return (false, None);
        }
        let reads_existing_stat =
            new_stat.is_some_and(|index| !self.is_added_stat(&self.new.stat(index).definition));
        // The sample save lacks the keys that no old trigger read, but a real one may have them.
        let reads_existing_key = new.key.is_some() && reads_existing_stat;
        if !has_progress(&self.migration.after, new_id) && !reads_existing_key {
            let is_lost = has_progress(&self.migration.before, old_id) || !old.is_state_rule();
            return (false, is_lost.then(|| PROGRESS_LOST_MESSAGE.to_owned()));
        }
        let Some((from, to)) = self.resolve_event_rules(old, new) else {
            return (old.manual.is_some() || new.manual.is_some(), None);
        };
        match describe_carryover(&from, &to) {
            Some(_) if reads_existing_stat => {
                let events = describe_events(&to);
                let message =
                    format!("players' progress is replaced by what they have of {events}");
                (false, Some(message))
            }
            message => (true, message),
        }
    }

    fn is_added_stat(&self, stat: &Stat) -> bool {
        stat.iter_ids().all(|id| self.old.get_stat_index(id).is_none())
    }
}

fn has_progress(snapshot: &Snapshot, id: &str) -> bool {
    snapshot.progress(id).is_some_and(|progress| progress.current > 0.0)
}

fn create_removal_fault() -> Fault {
    Fault { message: REMOVED_MESSAGE.into(), ..Fault::default() }
}

/// Snapshots of a synthetic save, loaded under the old and the new catalog. The save has progress
/// in every counter, set and stat key.
struct SampleMigration {
    before: Arc<Snapshot>,
    after: Arc<Snapshot>,
}

impl SampleMigration {
    fn new(old: &Catalog, new: &Catalog) -> Option<Self> {
        let load = |catalog, save| {
            let builder = Achievements::builder().catalog(catalog).restore(save);
            builder.clock(|| 0).on_error(|_| {}).build().ok()
        };
        // Exporting adds the metadata of a real save, such as the source that each trigger reads.
        let save = load(old, create_sample_save(old))?.export();
        let before = load(old, save.clone())?.snapshot();
        Some(Self { before, after: load(new, save)?.snapshot() })
    }
}

fn create_sample_save(catalog: &Catalog) -> SaveData {
    let mut save = SaveData::default();
    for (index, stat) in catalog.stats().enumerate() {
        let saved = save.stats.entry(stat.id.as_str().into()).or_default();
        saved.record = create_sample_record(stat.rule(), &catalog.stat(index as Index).node);
        saved.value = Some(1.0);
        save.set_stat_key(&stat.id, "", 1.0);
    }
    for (index, definition) in (0..).zip(catalog.definitions()) {
        let Some(trigger) = &definition.trigger else { continue };
        if let Some((stat, key)) = trigger.stat_id().zip(trigger.stat_key()) {
            save.set_stat_key(stat, key.clone(), 1.0);
        } else if !trigger.is_state_rule() {
            let record = create_sample_record(trigger, &catalog.trigger(index).node);
            save.entries.entry(definition.id.as_str().into()).or_default().record = record;
        }
    }
    save
}

/// Returns a record with partial progress under `rule`.
fn create_sample_record(rule: &Rule, node: &Arc<RuleNode>) -> Option<RuleRecord> {
    let is_plain_set = rule.distinct.is_some() && rule.within.is_none() && rule.by.is_none();
    let state = if is_plain_set {
        // A set retains only listed members. Insert the most that stay below the target.
        let default_members = [Value::Bool(true)];
        let members = rule
            .get_listed_members()
            .unwrap_or(&default_members)
            .iter()
            .filter_map(Scalar::from_json);
        RuleRecord::from_members(members.take((node.target - 1.0).max(1.0) as usize)).migrate(node)
    } else {
        RuleState::number(1.0)
    };
    RuleRecord::new(node, state)
}

/// The attributes that identify an entry for rename detection.
struct EntrySignature<'a> {
    id: &'a str,
    /// The rule as JSON and the title, where present.
    keys: Vec<String>,
}

impl<'a> EntrySignature<'a> {
    fn from_stat(stat: &'a Stat) -> Self {
        let rule = json::to_string(stat.rule());
        Self { id: &stat.id, keys: [rule].into_iter().chain(stat.title.clone()).collect() }
    }

    fn from_achievement(definition: &'a Definition) -> Self {
        let rule = definition.trigger.iter().map(json::to_string);
        Self { id: &definition.id, keys: rule.chain(definition.title.clone()).collect() }
    }
}

/// The indices in the new catalog of either the added stats or the added achievements.
#[derive(Default)]
struct AddedEntries<'a> {
    by_id: HashMap<&'a str, usize>,
    by_key: HashMap<String, usize>,
    /// The number of similar-id searches requested so far.
    search_count: usize,
}

impl<'a> AddedEntries<'a> {
    fn insert(&mut self, index: usize, entry: EntrySignature<'a>) {
        self.by_id.insert(entry.id, index);
        self.by_key.extend(entry.keys.into_iter().map(|key| (key, index)));
    }

    /// Returns the index of the entry with the rule or title of `removed`, or else a similar id.
    fn find_successor(&mut self, removed: &EntrySignature<'_>) -> Option<usize> {
        if let Some(index) = removed.keys.iter().find_map(|key| self.by_key.get(key)) {
            return Some(*index);
        }
        self.search_count += 1;
        if self.search_count > MAX_SUGGESTIONS {
            return None;
        }
        self.by_id.get(find_closest_match(removed.id, self.by_id.keys().copied())?).copied()
    }
}
