//! Validation across entries: duplicate ids, dependency cycles and references to stats.

use crate::definition::{
    Definition, DiagnosticSubject, FieldLocation, Formula, Measure, PathRole, RawDiagnostics, Rule,
    RuleVariant, RuleVisit, Stat, find_closest_match, quote_truncated,
};
use crate::limits::FORMULA_TERMS;
use crate::util::{HashMap, HashSet};

/// Lookup of the definitions and stats that are already registered.
pub(crate) trait DefinitionLookup {
    /// Returns the achievement whose id or former id is `id`.
    fn owner(&self, id: &str) -> Option<&Definition>;

    /// Returns `true` if an `unlocked` rule at any depth of a trigger or a `requires` lists `id`.
    fn is_prerequisite(&self, id: &str) -> bool;

    /// Returns the stat whose id or former id is `id`.
    fn stat_owner(&self, id: &str) -> Option<&Stat>;

    /// Returns the achievements with a rule that reads a key of the given stat.
    fn find_key_dependents(&self, _stat: &str) -> Vec<&Definition> {
        Vec::new()
    }

    /// Returns the candidates to suggest for a misspelt stat id.
    fn stat_ids(&self) -> Vec<&str> {
        Vec::new()
    }

    fn list_pool_ids(&self) -> Vec<&str> {
        Vec::new()
    }

    fn list_pool_members(&self, _pool: &str) -> Vec<&Definition> {
        Vec::new()
    }
}

/// An empty registry, for validating a list in isolation.
impl DefinitionLookup for () {
    fn owner(&self, _: &str) -> Option<&Definition> {
        None
    }

    fn is_prerequisite(&self, _: &str) -> bool {
        false
    }

    fn stat_owner(&self, _: &str) -> Option<&Stat> {
        None
    }
}

/// An achievement or a stat. The two have separate id namespaces.
pub(super) trait Identified {
    const SUBJECT: fn(usize) -> DiagnosticSubject;

    fn id(&self) -> &str;
    fn former_ids(&self) -> &[String];
}

macro_rules! impl_identified {
    ($($entry:ty => $subject:ident),+) => {$(
        impl Identified for $entry {
            const SUBJECT: fn(usize) -> DiagnosticSubject = DiagnosticSubject::$subject;

            fn id(&self) -> &str {
                &self.id
            }

            fn former_ids(&self) -> &[String] {
                &self.former_ids
            }
        }
    )+};
}

impl_identified!(Definition => Achievement, Stat => Stat);

/// An id index over `list` and the registered entries, as it will be once `list` is registered.
pub(super) struct IdIndex<'a, T> {
    pub list: &'a [T],
    /// Maps each id and former id to an index in `list`.
    indices: HashMap<&'a str, usize>,
    find_registered: &'a dyn Fn(&str) -> Option<&'a T>,
}

impl<'a, T: Identified> IdIndex<'a, T> {
    /// Builds the index, and reports each duplicate id.
    pub fn new(
        list: &'a [T],
        find_registered: &'a dyn Fn(&str) -> Option<&'a T>,
        diagnostics: &mut RawDiagnostics,
    ) -> Self {
        let root = &FieldLocation::ROOT;
        let mut id_index = Self {
            list,
            indices: HashMap::with_capacity_and_hasher(list.len(), Default::default()),
            find_registered,
        };
        for (index, id) in list.iter().map(T::id).enumerate() {
            if !id.is_empty() && *id_index.indices.entry(id).or_insert(index) != index {
                let message = "this id is used twice; give each its own";
                diagnostics.add(T::SUBJECT(index), &root.key("id"), message);
            }
        }
        for (index, entry) in list.iter().enumerate() {
            if let Some(owner) = id_index.resolve_registered(entry.id()) {
                let message = format!(
                    "this is a former id of {}; choose another",
                    quote_truncated(owner.id())
                );
                diagnostics.add(T::SUBJECT(index), &root.key("id"), &message);
            }
            for (position, former) in entry.former_ids().iter().enumerate() {
                let Some(owner) = id_index.resolve(former).map(T::id) else {
                    id_index.indices.insert(former, index);
                    continue;
                };
                let (is_live, former, owner) =
                    (owner == former, quote_truncated(former), quote_truncated(owner));
                let message = if is_live {
                    format!("{former} is a live id; remove one of them")
                } else {
                    format!("{former} is already a former id of {owner}; keep one")
                };
                let former_ids = root.key("formerIds");
                diagnostics.add(T::SUBJECT(index), &former_ids.index(position), &message);
            }
        }
        id_index
    }

    /// Returns the entry whose id or former id is `id`.
    pub fn resolve(&self, id: &str) -> Option<&'a T> {
        self.indices.get(id).map(|&index| &self.list[index]).or_else(|| self.resolve_registered(id))
    }

    /// Returns the index in `list` of the entry with the same id as `entry`.
    pub fn find_index(&self, entry: &T) -> Option<usize> {
        self.indices.get(entry.id()).copied().filter(|&index| self.list[index].id() == entry.id())
    }

    /// Returns the registered entry for `id`, unless `list` replaces that entry.
    fn resolve_registered(&self, id: &str) -> Option<&'a T> {
        (self.find_registered)(id).filter(|owner| self.find_index(owner).is_none())
    }
}

impl IdIndex<'_, Definition> {
    /// Reports each achievement that an `unlocked` rule lists twice, under any of its ids.
    pub fn check_unlocked_lists(&self, diagnostics: &mut RawDiagnostics) {
        for (index, definition) in self.list.iter().enumerate() {
            definition.walk(&mut |visit| {
                let (mut owners, mut unknown_ids) = (HashSet::default(), HashSet::default());
                for id in visit.rule.unlocked_ids() {
                    let (id, is_new) = match self.resolve(id) {
                        Some(owner) => (&owner.id, owners.insert(std::ptr::from_ref(owner))),
                        None => (id, unknown_ids.insert(id)),
                    };
                    if !is_new {
                        let message = format!("{} is listed twice; keep one", quote_truncated(id));
                        let location = visit.location.key("unlocked");
                        diagnostics.add(DiagnosticSubject::Achievement(index), &location, &message);
                    }
                }
            });
        }
    }
}

/// The maximum number of ids in a cycle's error message.
const MAX_CYCLE_IDS: usize = 9;

static TRIGGER: FieldLocation<'static> = FieldLocation::ROOT.key("trigger");
static UNLOCKED: FieldLocation<'static> = TRIGGER.key("unlocked");
static REQUIRES: FieldLocation<'static> = FieldLocation::ROOT.key("requires");

/// A dependency on the achievement `id`, declared in `field`.
#[derive(Clone, Copy)]
struct Dependency<'a> {
    id: &'a str,
    field: &'static FieldLocation<'static>,
}

/// A stack frame of the depth-first search.
struct SearchFrame<'a> {
    definition: &'a Definition,
    dependencies: Vec<Dependency<'a>>,
    /// The number of `dependencies` already visited. The last of those leads to the next frame.
    next_index: usize,
}

pub(super) fn check_cycles(
    id_index: &IdIndex<'_, Definition>,
    registry: &impl DefinitionLookup,
    diagnostics: &mut RawDiagnostics,
) {
    let initial_count = diagnostics.len();
    find_cycles(id_index, registry, get_listed_dependencies, diagnostics);
    if diagnostics.len() == initial_count {
        find_cycles(id_index, registry, get_required_dependencies, diagnostics);
    }
}

/// Returns the ids in a top-level `unlocked` trigger. A cycle of these is rejected even if the
/// triggers' counts make it satisfiable.
fn get_listed_dependencies(definition: &Definition) -> Vec<Dependency<'_>> {
    definition.prerequisites().iter().map(|id| Dependency { id, field: &UNLOCKED }).collect()
}

/// Returns the ids that must be unlocked before the trigger of `definition` can be met.
fn get_required_dependencies(definition: &Definition) -> Vec<Dependency<'_>> {
    fn collect<'a>(
        rule: &'a Rule,
        field: &'static FieldLocation<'static>,
        dependencies: &mut Vec<Dependency<'a>>,
    ) {
        let requires_all = |length: usize| rule.target().ceil() >= length as f64;
        match rule.kind() {
            RuleVariant::Unlocked if requires_all(rule.unlocked_ids().len()) => {
                dependencies.extend(rule.unlocked_ids().iter().map(|id| Dependency { id, field }));
            }
            RuleVariant::Parts(parts) if requires_all(parts.len()) => {
                for part in parts {
                    collect(part, field, dependencies);
                }
            }
            _ => {}
        }
    }
    let mut dependencies = Vec::new();
    // Without a trigger, only `unlock(id)` unlocks the achievement, and that ignores `requires`.
    if let Some(trigger) = &definition.trigger {
        collect(trigger, &TRIGGER, &mut dependencies);
        if let Some(requires) = &definition.requires {
            collect(requires, &REQUIRES, &mut dependencies);
        }
    }
    dependencies
}

/// Reports cycles by depth-first search. Uses an explicit stack, since a chain can have 100,000
/// nodes.
fn find_cycles(
    id_index: &IdIndex<'_, Definition>,
    registry: &impl DefinitionLookup,
    get_dependencies: fn(&Definition) -> Vec<Dependency<'_>>,
    diagnostics: &mut RawDiagnostics,
) {
    let dependency_ids: HashSet<&str> =
        id_index.list.iter().flat_map(get_dependencies).map(|dependency| dependency.id).collect();
    // A new cycle contains a new definition that has a dependent. Starting only from those keeps
    // the total cost linear when a chain is registered one definition at a time.
    let has_dependent = |definition: &&Definition| {
        definition.iter_ids().any(|id| dependency_ids.contains(id) || registry.is_prerequisite(id))
    };
    let create_frame = |definition| SearchFrame {
        definition,
        dependencies: get_dependencies(definition),
        next_index: 0,
    };
    // Maps each visited definition to its depth, or to `None` once it has left the stack.
    let mut visited: HashMap<*const Definition, Option<usize>> = HashMap::default();
    for start in id_index.list.iter().filter(has_dependent) {
        if visited.try_insert(start, Some(0)).is_err() {
            continue;
        }
        let mut stack = vec![create_frame(start)];
        while let Some(frame) = stack.last_mut() {
            let Some(dependency) = frame.dependencies.get(frame.next_index) else {
                visited.insert(frame.definition, None);
                stack.pop();
                continue;
            };
            frame.next_index += 1;
            let Some(next) = id_index.resolve(dependency.id) else { continue };
            match visited.get(&std::ptr::from_ref(next)) {
                None => {
                    visited.insert(next, Some(stack.len()));
                    stack.push(create_frame(next));
                }
                Some(&Some(depth)) if !diagnostics.is_full() => {
                    report_cycle(id_index, &stack[depth..], diagnostics)
                }
                Some(_) => {}
            }
        }
    }
}

/// Reports `cycle` at its first member that is in the list being validated.
fn report_cycle(
    id_index: &IdIndex<'_, Definition>,
    cycle: &[SearchFrame<'_>],
    diagnostics: &mut RawDiagnostics,
) {
    let first_new =
        cycle.iter().find_map(|frame| Some((id_index.find_index(frame.definition)?, frame)));
    let Some((index, frame)) = first_new else { return };
    let mut ids = Vec::from_iter(
        cycle.iter().take(MAX_CYCLE_IDS).map(|frame| quote_truncated(&frame.definition.id)),
    );
    ids.push(if ids.len() < MAX_CYCLE_IDS { ids[0].clone() } else { "…".to_owned() });
    let message = format!("these wait for each other: {}; remove a link", ids.join(" → "));
    let location = frame.dependencies[frame.next_index - 1].field;
    diagnostics.add(DiagnosticSubject::Achievement(index), location, &message);
}

/// The maximum number of faults that get a suggestion, since each suggestion scans every id.
pub(super) const MAX_SUGGESTIONS: usize = 30;

/// Validates references to stats.
pub(super) struct StatReferenceValidator<'a, 'j, K> {
    pub stats: &'a IdIndex<'j, Stat>,
    pub registry: &'a K,
    pub diagnostics: &'a mut RawDiagnostics,
    /// The diagnostics that registering a stat would resolve.
    pub unknown_stats: &'a mut RawDiagnostics,
}

impl<K: DefinitionLookup> StatReferenceValidator<'_, '_, K> {
    pub fn check(&mut self, definitions: &[Definition]) {
        // If the list neither defines nor reads a stat, `stat:hp` can only be a payload key.
        let mut uses_stats = !self.stats.list.is_empty();
        for definition in definitions {
            definition.walk(&mut |visit| uses_stats |= visit.rule.stat.is_some());
        }
        let (stats, mut term_count) = (self.stats.list, 0);
        let mut check = |subject, visit: RuleVisit<'_, '_>| {
            self.check_stat_rule(subject, &visit);
            self.check_formulas(subject, &visit, uses_stats, &mut term_count);
        };
        for (index, stat) in stats.iter().enumerate() {
            stat.walk(&mut |visit| check(DiagnosticSubject::Stat(index), visit));
        }
        for (index, definition) in definitions.iter().enumerate() {
            definition.walk(&mut |visit| check(DiagnosticSubject::Achievement(index), visit));
        }
        for (index, definition) in definitions.iter().enumerate() {
            if definition.trigger.as_ref().is_some_and(|rule| self.is_initially_true(rule)) {
                let message = "this already holds for a new player; join it in \"all\" with a rule \
                    that needs progress, or move it to \"requires\"";
                let location = FieldLocation::ROOT.key("trigger");
                self.diagnostics.add(DiagnosticSubject::Achievement(index), &location, message);
            }
        }
    }

    /// Reports each stat that is replaced by one without `by` while a registered rule reads its
    /// keys.
    pub fn check_removed_keys(&mut self, achievements: &IdIndex<'_, Definition>) {
        let stats = self.stats.list.iter().enumerate();
        for (index, stat) in stats.filter(|(_, stat)| stat.rule.by.is_none()) {
            let readers = self.registry.find_key_dependents(&stat.id).into_iter();
            let remaining = readers.filter(|reader| achievements.find_index(reader).is_none());
            if let Some(id) = remaining.map(|reader| &reader.id).min() {
                let message = format!(
                    "{} reads a key of this stat; keep its \"by\", or register both again",
                    quote_truncated(id)
                );
                self.diagnostics.add(
                    DiagnosticSubject::Stat(index),
                    &FieldLocation::ROOT,
                    &message,
                );
            }
        }
    }

    fn check_stat_rule(&mut self, subject: DiagnosticSubject, visit: &RuleVisit<'_, '_>) {
        let RuleVisit { rule, location, .. } = visit;
        let RuleVariant::Stat { id, key, .. } = rule.kind() else { return };
        match self.stats.resolve(id) {
            None if id.is_empty() => {}
            None => self.report_unknown_stat(subject, &location.key("stat"), id),
            Some(stat) if key.is_some() && stat.rule.by.is_none() => {
                let message = format!(
                    "the stat {} has no keys; give it a \"by\", or remove this",
                    quote_truncated(id)
                );
                self.diagnostics.add(subject, &location.key("key"), &message);
            }
            Some(_) => {}
        }
    }

    /// Validates the `stat:` terms of a rule's formulas, and adds their terms to `term_count`.
    fn check_formulas(
        &mut self,
        subject: DiagnosticSubject,
        visit: &RuleVisit<'_, '_>,
        uses_stats: bool,
        term_count: &mut usize,
    ) {
        visit.rule.for_each_path(visit.location, &mut |path| {
            if *term_count > FORMULA_TERMS {
                return;
            }
            let is_stat = |id: &str| self.stats.resolve(id).is_some();
            let Some(formula) = Formula::parse_with_stats(path.text, is_stat) else { return };
            let requires_stat = uses_stats || matches!(path.purpose, PathRole::Bound);
            formula.for_each_term(&mut |term, _| {
                *term_count += 1;
                if let Formula::Stat(id) = term
                    && requires_stat
                    && self.stats.resolve(id).is_none()
                {
                    self.report_unknown_stat(subject, path.location, id);
                }
            });
            if *term_count > FORMULA_TERMS {
                let message = format!(
                    "the formulas up to here have more than the limit of {FORMULA_TERMS} terms; \
                     use fewer"
                );
                self.diagnostics.add(subject, path.location, &message);
            }
        });
    }

    fn report_unknown_stat(
        &mut self,
        subject: DiagnosticSubject,
        location: &FieldLocation<'_>,
        id: &str,
    ) {
        let mut fix = "define it in \"stats\"".to_owned();
        if self.unknown_stats.len() < MAX_SUGGESTIONS {
            let new_ids = self.stats.list.iter().map(|stat| stat.id.as_str());
            if let Some(suggestion) =
                find_closest_match(id, new_ids.chain(self.registry.stat_ids()))
            {
                fix = format!("did you mean {suggestion:?}?");
            }
        }
        let message = format!("no stat has the id {}; {fix}", quote_truncated(id));
        self.unknown_stats.add(subject, location, &message);
    }

    fn is_initially_true(&self, rule: &Rule) -> bool {
        match rule.kind() {
            RuleVariant::Stat { id, at_most: Some(limit), .. } => {
                let starts_at_zero = |stat: &Stat| {
                    !matches!(
                        stat.rule.measure(),
                        Measure::Max(_) | Measure::Min(_) | Measure::Latest(_)
                    )
                };
                limit >= 0.0 && self.stats.resolve(id).is_some_and(starts_at_zero)
            }
            RuleVariant::Parts(parts) => {
                let true_count = parts.iter().filter(|part| self.is_initially_true(part)).count();
                true_count > 0 && true_count as f64 >= rule.target()
            }
            _ => false,
        }
    }
}
