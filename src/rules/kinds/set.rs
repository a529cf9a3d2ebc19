//! `distinct`: the number of distinct values, in total or in a sliding window.

use hashlink::linked_hash_map::RawEntryMut;
use smol_str::{SmolStr, format_smolstr};

use super::{
    KindData, KindOps, MergeScope, MigrationState, OldRule, SavedKind, SavedKindState, StepInput,
};
use crate::limits;
use crate::payload::Scalar;
use crate::rules::step::is_expired;
use crate::rules::{Detail, Expiry, RuleState, Step, StepChange};
use crate::time::PlayTime;
use crate::util::json::Amount;
use crate::util::{HashSet, LinkedHashMap};

pub(crate) struct Set {
    pub path: SmolStr,
    /// The `in` list on the same path, if there is one.
    pub allowlist: Option<Vec<Scalar>>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct SetMembers(HashSet<Scalar>);

impl KindData for SetMembers {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn save(&self) -> SavedKindState {
        let mut members = Vec::from_iter(self.0.iter().cloned());
        members.sort_unstable();
        SavedKindState::Set(members)
    }
}

fn list_members(state: &RuleState) -> impl Iterator<Item = &Scalar> {
    state.get_data::<SetMembers>().into_iter().flat_map(|members| &members.0)
}

pub(crate) fn build_set_state(members: impl IntoIterator<Item = Scalar>) -> RuleState {
    let members = HashSet::from_iter(members);
    RuleState::with_data(members.len() as f64, SetMembers(members))
}

impl RuleState {
    pub fn has_member(&self, member: &Scalar) -> bool {
        self.get_data().is_some_and(|SetMembers(members)| members.contains(member))
    }
}

impl Set {
    /// Returns a predicate that tests a value against `allowlist`. `None` allows every value.
    fn build_filter(&self) -> impl Fn(&Scalar) -> bool {
        let allowlist = self.allowlist.as_ref().map(HashSet::<_>::from_iter);
        move |member| allowlist.as_ref().is_none_or(|allowlist| allowlist.contains(&member))
    }

    /// Returns the [`Detail`] of a set that contains `members`.
    fn describe_members<'a>(&self, members: impl Iterator<Item = &'a Scalar>) -> Detail {
        let mut members = Vec::from_iter(members);
        members.sort_unstable();
        let mut visited: HashSet<&Scalar> = members.iter().copied().collect();
        let missing = self.allowlist.iter().flatten().filter(|value| visited.insert(value));
        Detail {
            missing: missing.map(Scalar::to_json).collect(),
            members: members.into_iter().map(Scalar::to_json).collect(),
            ..Detail::default()
        }
    }
}

impl KindOps for Set {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let (current, SetMembers(members)) = state.ensure_data();
        let before = members.len();
        for member in input.matches[0].list_members(ctx.values) {
            if !members.contains(&member) {
                members.insert(member.into_owned());
            }
        }
        *current = members.len() as f64;
        StepChange::visible_if(members.len() != before)
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, _: &mut MigrationState) -> RuleState {
        let is_allowed = self.build_filter();
        build_set_state(list_members(old.state).filter(|member| is_allowed(member)).cloned())
    }

    /// The members are the first of the allowlist, or else placeholders.
    fn create_state(&self, value: f64) -> Option<RuleState> {
        let count = (0.0..=limits::KEYS as f64).contains(&value).then_some(value as usize)?;
        Some(match &self.allowlist {
            Some(allowlist) => build_set_state(allowlist.iter().take(count).cloned()),
            None => {
                build_set_state((0..count).map(|n| Scalar::String(format_smolstr!("debug-{n}"))))
            }
        })
    }

    fn merge(&self, _: f64, [a, b]: [&RuleState; 2], _: MergeScope<'_>) -> RuleState {
        build_set_state(list_members(a).chain(list_members(b)).cloned())
    }

    fn subtract(&self, state: &RuleState, observed: &RuleState, _: bool) -> RuleState {
        build_set_state(list_members(state).filter(|member| !observed.has_member(member)).cloned())
    }

    fn get_detail(&self, state: &RuleState, _: PlayTime) -> Detail {
        self.describe_members(list_members(state))
    }

    fn save(&self) -> SavedKind {
        SavedKind::Distinct(self.path.clone())
    }

    fn restore(&self, _: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Set(members) = saved else { return RuleState::EMPTY };
        build_set_state(members)
    }
}

/// A set of the values that occurred in the last `within` milliseconds.
pub(crate) struct TimedSet {
    pub set: Set,
    pub within: f64,
}

/// Each member with the play time of its last occurrence, oldest first.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct TimedMembers(LinkedHashMap<Scalar, PlayTime>);

impl TimedMembers {
    fn remove_expired(&mut self, now: PlayTime, within: f64) {
        while self.0.front().is_some_and(|(_, time)| is_expired(*time, now, within)) {
            self.0.pop_front();
        }
    }

    fn into_state(self) -> RuleState {
        RuleState::with_data(self.0.len() as f64, self)
    }
}

impl KindData for TimedMembers {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn save(&self) -> SavedKindState {
        SavedKindState::Seen(self.0.iter().map(|(member, time)| (member.clone(), *time)).collect())
    }

    fn shift_times(&mut self, offset: PlayTime) {
        for time in self.0.values_mut() {
            *time = time.saturating_add(offset);
        }
    }
}

impl KindOps for TimedSet {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let ((current, members), now) = (state.ensure_data::<TimedMembers>(), ctx.now.play_time());
        let (before, mut has_new_member) = (*current, false);
        for member in input.matches[0].list_members(ctx.values) {
            if let RawEntryMut::Occupied(mut entry) = member.find_entry(&mut members.0) {
                *entry.get_mut() = now;
                entry.to_back();
            } else {
                has_new_member = members.0.insert(member.into_owned(), now).is_none();
            }
        }
        members.remove_expired(now, self.within);
        *current = members.0.len() as f64;
        StepChange::visible_if(has_new_member || *current != before).max(StepChange::Hidden)
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, _: &mut MigrationState) -> RuleState {
        let mut members = old.state.get_data::<TimedMembers>().cloned().unwrap_or_default();
        let is_allowed = self.set.build_filter();
        members.0.retain_with_order(|member, _| is_allowed(member));
        // If `within` has decreased, remove the members that were expired at the last event.
        if let Some((_, &last)) = members.0.back()
            && !old.node.is_met(old.state)
        {
            members.remove_expired(last, self.within);
        }
        members.into_state()
    }

    fn get_detail(&self, state: &RuleState, _: PlayTime) -> Detail {
        let members = state.get_data::<TimedMembers>();
        self.set.describe_members(members.into_iter().flat_map(|members| members.0.keys()))
    }

    fn expire(&self, state: &mut RuleState, now: PlayTime) -> Expiry {
        let (current, members) = state.ensure_data::<TimedMembers>();
        members.remove_expired(now, self.within);
        let before = std::mem::replace(current, members.0.len() as f64);
        Expiry::new(*current < before, members.0.front().map(|(_, time)| *time), self.within)
    }

    fn save(&self) -> SavedKind {
        SavedKind::TimedDistinct(self.set.path.clone(), Amount(self.within))
    }

    fn restore(&self, _: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Seen(members) = saved else { return RuleState::EMPTY };
        TimedMembers(members.into_iter().collect()).into_state()
    }
}
