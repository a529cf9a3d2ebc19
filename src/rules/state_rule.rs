//! State rules: predicates on the player's current stats, points and unlocks. They store no state.

use std::borrow::Cow;

use super::kinds::{add, combine_fractions};
use super::state::Detail;
use crate::definition::{Rule, RuleVariant, Selector};
use crate::payload::Scalar;

/// The player's state, as a state rule reads it.
pub(crate) trait StateView {
    /// Returns the value of the stat at the catalog index `stat`, or of its `key`.
    fn get_stat_value(&self, stat: u32, key: Option<&Scalar>) -> Option<f64>;
    /// As [`get_stat_value`](Self::get_stat_value), including the amounts from disqualified play.
    fn get_stat_with_disqualified(&self, stat: u32, key: Option<&Scalar>) -> Option<f64>;
    /// Returns `true` if `stat` is a sum, which rounding error may leave just below a target.
    fn is_sum(&self, stat: u32) -> bool;
    fn points(&self) -> f64;
    fn is_unlocked(&self, id: &str) -> bool;
    /// As [`is_unlocked`](Self::is_unlocked), for the achievement at the catalog index `index`.
    fn is_unlocked_at(&self, index: u32) -> bool;
    /// Returns the catalog indices of the achievements that `selector` selects now.
    fn list_selected(&self, selector: &SelectorUse) -> Cow<'_, [u32]>;
    fn get_id(&self, index: u32) -> &str;
}

/// A selector in one achievement's rule.
pub(crate) struct SelectorUse {
    pub selector: Selector,
    /// The catalog index of that achievement.
    pub owner: u32,
    /// Whether the rule is its `revealWhen`.
    pub is_reveal: bool,
}

pub(crate) struct StateRule {
    pub subject: StateSubject,
    /// For a selector without a `count`, use [`get_target`](Self::get_target).
    pub target: f64,
    label: Option<String>,
}

/// The value that a state rule tests.
pub(crate) enum StateSubject {
    /// A stat that must reach the target or, if `at_most` is set, must not exceed `at_most`.
    Stat {
        id: String,
        stat: u32,
        key: Option<Scalar>,
        at_most: Option<f64>,
    },
    Points,
    Unlocked(Vec<String>),
    /// Without `has_count`, every selected achievement must be unlocked.
    Selected {
        selector: SelectorUse,
        has_count: bool,
    },
    Parts(Vec<StateRule>),
}

impl StateRule {
    /// Returns `None` if `rule` is not a state rule. `stat_index` maps an id to a catalog index.
    /// `owner` and `is_reveal` are as in [`SelectorUse`].
    pub fn compile(
        rule: &Rule,
        owner: u32,
        is_reveal: bool,
        stat_index: &dyn Fn(&str) -> Option<u32>,
    ) -> Option<Self> {
        let subject = match rule.kind() {
            RuleVariant::Stat { id, key, at_most } => {
                let key = key.and_then(Scalar::from_json);
                StateSubject::Stat { id: id.to_owned(), stat: stat_index(id)?, key, at_most }
            }
            RuleVariant::Points => StateSubject::Points,
            RuleVariant::Unlocked if let Some(selector) = rule.selector().cloned() => {
                let selector = SelectorUse { selector, owner, is_reveal };
                StateSubject::Selected { selector, has_count: rule.count.is_some() }
            }
            RuleVariant::Unlocked => StateSubject::Unlocked(rule.unlocked_ids().to_vec()),
            RuleVariant::Parts(parts) => StateSubject::Parts(
                parts
                    .iter()
                    .map(|part| Self::compile(part, owner, is_reveal, stat_index))
                    .collect::<Option<_>>()?,
            ),
            RuleVariant::Event(_) | RuleVariant::Sequence(_) | RuleVariant::Manual => return None,
        };
        Some(Self { subject, target: rule.target(), label: rule.label.clone() })
    }

    /// Returns `true` if the rule is one `unlocked` rule with a selector.
    pub fn is_selector(&self) -> bool {
        matches!(self.subject, StateSubject::Selected { .. })
    }

    /// Returns the value that `current` must reach. It is above 0 even if nothing is selected.
    pub fn get_target(&self, view: &impl StateView) -> f64 {
        match &self.subject {
            StateSubject::Selected { selector, has_count: false } => {
                view.list_selected(selector).len().max(1) as f64
            }
            _ => self.target,
        }
    }

    pub fn current(&self, view: &impl StateView) -> f64 {
        match &self.subject {
            StateSubject::Stat { stat, key, at_most, .. } => {
                let get_current = |value| match (value, at_most) {
                    (None, _) => 0.0,
                    (Some(value), Some(limit)) => f64::from(value <= *limit),
                    (Some(value), None) => f64::max(value, 0.0),
                };
                let (stat, key) = (*stat, key.as_ref());
                get_current(view.get_stat_value(stat, key))
                    .min(get_current(view.get_stat_with_disqualified(stat, key)))
            }
            StateSubject::Points => view.points(),
            StateSubject::Unlocked(ids) => {
                ids.iter().filter(|id| view.is_unlocked(id)).count() as f64
            }
            StateSubject::Selected { selector, .. } => {
                view.list_selected(selector).iter().filter(|i| view.is_unlocked_at(**i)).count()
                    as f64
            }
            StateSubject::Parts(parts) => {
                parts.iter().filter(|part| part.is_met(view)).count() as f64
            }
        }
    }

    pub fn is_met(&self, view: &impl StateView) -> bool {
        match &self.subject {
            StateSubject::Stat { stat, at_most: None, .. } if view.is_sum(*stat) => {
                add(self.current(view), 0.0, self.target) >= self.target
            }
            StateSubject::Unlocked(ids) => has_enough(ids, self.target, |id| view.is_unlocked(id)),
            StateSubject::Selected { selector, .. } => {
                let selected = view.list_selected(selector);
                has_enough(&selected, self.get_target(view), |index| view.is_unlocked_at(*index))
            }
            _ => self.current(view) >= self.target,
        }
    }

    /// Returns how much of an `all` or `any` is done, from 0 to 1. `None` for any other rule.
    pub fn get_parts_fraction(&self, view: &impl StateView) -> Option<f64> {
        let StateSubject::Parts(parts) = &self.subject else { return None };
        let (mut unmet_count, mut sum, mut max) = (0.0, 0.0, 0.0);
        for part in parts.iter().filter(|part| !part.is_met(view)) {
            let fraction = part
                .get_parts_fraction(view)
                .unwrap_or_else(|| part.current(view) / part.get_target(view));
            (unmet_count, sum, max) = (unmet_count + 1.0, sum + fraction, fraction.max(max));
        }
        let met_count = parts.len() as f64 - unmet_count;
        let partial = combine_fractions(sum, max, self.target - met_count, unmet_count);
        Some((met_count + partial) / self.target)
    }

    /// Returns `true` if a stat or points leaf has a different `current` in `a` and `b`.
    pub fn differs_between<F: StateView>(&self, a: &F, b: &F) -> bool {
        match &self.subject {
            StateSubject::Parts(parts) => parts.iter().any(|part| part.differs_between(a, b)),
            StateSubject::Unlocked(_) | StateSubject::Selected { .. } => false,
            StateSubject::Stat { .. } | StateSubject::Points => self.current(a) != self.current(b),
        }
    }

    /// Calls `visit` for each rule in the tree that has no parts.
    pub fn for_each_leaf<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        let StateSubject::Parts(parts) = &self.subject else { return visit(self) };
        for part in parts {
            part.for_each_leaf(visit);
        }
    }

    pub fn detail(&self, view: &impl StateView) -> Detail {
        let mut detail = Detail {
            current: self.current(view),
            target: self.get_target(view),
            met: self.is_met(view),
            label: self.label.clone(),
            ..Detail::default()
        };
        match &self.subject {
            StateSubject::Stat { id, key, .. } => {
                (detail.stat, detail.key) = (Some(id.clone()), key.as_ref().map(Scalar::to_json));
            }
            StateSubject::Points => {}
            StateSubject::Unlocked(ids) => {
                ids.iter().for_each(|id| detail.add_achievement(id, view.is_unlocked(id)));
            }
            StateSubject::Selected { selector, .. } => {
                for &index in view.list_selected(selector).iter() {
                    detail.add_achievement(view.get_id(index), view.is_unlocked_at(index));
                }
            }
            StateSubject::Parts(parts) => {
                detail.parts = parts.iter().map(|p| p.detail(view)).collect()
            }
        }
        detail
    }
}

impl Detail {
    fn add_achievement(&mut self, id: &str, is_unlocked: bool) {
        if is_unlocked { &mut self.members } else { &mut self.missing }.push(id.into());
    }
}

/// Returns `true` if at least `target` of `achievements` are unlocked.
fn has_enough<T>(achievements: &[T], target: f64, is_unlocked: impl Fn(&T) -> bool) -> bool {
    // A long list is usually unlocked in order, so a reverse search exits early.
    let mut locked = achievements.iter().rev().filter(|achievement| !is_unlocked(achievement));
    let max_locked_count = achievements.len().checked_sub(target.ceil() as usize);
    max_locked_count.is_some_and(|count| locked.nth(count).is_none())
}
