//! Owed rewards and their payment.
//!
//! [`RewardOutbox`] holds the rewards that are earned and unpaid, and is saved. [`Payments`] is not
//! saved: it leases each reward to one payer at a time, and keeps rewards with no handler out of
//! each frame's payment pass.

use std::collections::BTreeSet;
use std::mem::{Discriminant, discriminant};
use std::ops::RangeBounds;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::definition::Reward;
use crate::effects::{Effects, OwedReward, PaymentError, find_replacement};
use crate::save::{Completion, RewardKey, RewardsByKey};
use crate::util::{HashMap, LinkedHashMap, Problem};

/// An achievement's id, and one of its owed rewards.
pub(crate) type RewardId = (SmolStr, RewardKey);

/// The owed rewards by achievement, in unlock order. Clones are copy-on-write.
#[derive(Clone, Default)]
pub(crate) struct RewardOutbox(Option<Arc<LinkedHashMap<SmolStr, RewardsByKey>>>);

impl RewardOutbox {
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SmolStr, &RewardsByKey)> {
        self.0.iter().flat_map(|entries| entries.iter())
    }

    pub fn get_rewards(&self, id: &str) -> Option<&RewardsByKey> {
        self.0.as_ref()?.get(id)
    }

    /// Adds the `rewards` of `completion`, each keyed by its position in the definition.
    pub fn insert(&mut self, id: &str, completion: Completion, rewards: Vec<(u32, &Reward)>) {
        if rewards.is_empty() {
            return;
        }
        let owed = self.get_map_mut().entry(id.into()).or_insert_with(RewardsByKey::new);
        for (position, reward) in rewards {
            owed.insert(RewardKey { completion, position }, reward.clone());
        }
    }

    /// Replaces the owed rewards of `id`. An `id` that had none is appended.
    pub fn set(&mut self, id: &str, rewards: RewardsByKey) {
        if !rewards.is_empty() {
            self.get_map_mut().replace(id.into(), rewards);
        } else if self.get_rewards(id).is_some() {
            self.get_map_mut().remove(id);
        }
    }

    pub fn remove(&mut self, id: &str, reward_key: RewardKey) {
        let Some(rewards) = self.get_map_mut().get_mut(id) else { return };
        rewards.remove(&reward_key);
        if rewards.is_empty() {
            self.get_map_mut().remove(id);
        }
    }

    fn get_map_mut(&mut self) -> &mut LinkedHashMap<SmolStr, RewardsByKey> {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

impl FromIterator<(SmolStr, RewardsByKey)> for RewardOutbox {
    fn from_iter<I: IntoIterator<Item = (SmolStr, RewardsByKey)>>(entries: I) -> Self {
        let mut outbox = Self::default();
        for (id, rewards) in entries {
            outbox.set(&id, rewards);
        }
        outbox
    }
}

/// The leases and the payment attempts of this process.
#[derive(Default)]
pub(crate) struct Payments {
    attempts: HashMap<RewardId, PaymentAttempts>,
    /// Built on demand, and `None` while nothing is owed.
    queue: Option<Box<PaymentQueue>>,
    acquired_count: u64,
    released_count: u64,
}

/// The payment attempts for one reward since it was earned or loaded.
#[derive(Default)]
struct PaymentAttempts {
    /// The lease whose handler is running, or panicked and may have paid in part.
    lease_id: Option<u64>,
    /// The kinds of problem that have been reported. One payer may lack a handler while that of
    /// another fails.
    reported: Vec<Discriminant<Problem>>,
    /// Whether any payer's handler has accepted it, in which case no other payer replaces it.
    is_payable: bool,
}

/// An exclusive lease on one reward. [`Payments::record_failure`] or the action `RewardPaid`
/// releases it.
pub(crate) struct RewardLease {
    pub owed: OwedReward,
    /// The patched reward to pay if `owed` is not [payable](PaymentError::is_payable).
    pub replacement: Option<OwedReward>,
    pub reward_key: RewardKey,
    lease_id: u64,
}

impl RewardLease {
    /// Returns the types of the reward and of its replacement.
    pub fn list_kinds(&self) -> impl Iterator<Item = &str> {
        [&self.owed].into_iter().chain(&self.replacement).map(|owed| owed.reward.kind.as_str())
    }
}

impl Payments {
    /// Returns the owed rewards that are not [blocked](Self::block), in the order of `outbox`.
    pub fn list_ready(&mut self, outbox: &RewardOutbox) -> Vec<RewardId> {
        if outbox.is_empty() {
            self.queue = None;
            return Vec::new();
        }
        let build_queue = || Box::new(PaymentQueue::from_outbox(outbox));
        self.queue.get_or_insert_with(build_queue).list_ready(outbox)
    }

    /// Blocks the reward of `lease` until [`unblock`](Self::unblock) finds a handler for it.
    pub fn block(&mut self, lease: &RewardLease) {
        if let Some(queue) = &mut self.queue {
            queue.block(&get_reward_id(lease), lease.list_kinds());
        }
    }

    /// Makes the blocked rewards ready that `effects` has a handler for.
    pub fn unblock<C: ?Sized>(&mut self, effects: &Effects<C>) {
        if let Some(queue) = &mut self.queue {
            queue.unblock(effects);
        }
    }

    /// Makes every reward ready. Call it when the definitions change, and when rewards enter the
    /// outbox without a call to [`reset_attempts`](Self::reset_attempts).
    pub fn invalidate_queue(&mut self) {
        self.queue = None;
    }

    /// Returns `true` if a handler is running.
    pub fn is_paying(&self) -> bool {
        self.acquired_count > self.released_count
    }

    /// Leases the first reward of the achievement `id` in the range `rewards` that has no lease.
    pub fn acquire_lease(
        &mut self,
        outbox: &RewardOutbox,
        id: &SmolStr,
        key_id: &str,
        rewards: impl RangeBounds<RewardKey>,
        defined_rewards: &[Reward],
        was_listed: impl Fn(&str) -> bool,
    ) -> Option<RewardLease> {
        for (&reward_key, reward) in outbox.get_rewards(id)?.range(rewards) {
            let attempts = self.attempts.entry((id.clone(), reward_key)).or_default();
            if attempts.lease_id.is_none() {
                self.acquired_count += 1;
                let lease_id = *attempts.lease_id.insert(self.acquired_count);
                let position = reward_key.position as usize;
                let replacement = find_replacement(reward, position, defined_rewards, &was_listed)
                    .filter(|_| !attempts.is_payable)
                    .map(|new| reward_key.to_owed_reward(id, key_id, new));
                let owed = reward_key.to_owed_reward(id, key_id, reward);
                return Some(RewardLease { owed, replacement, reward_key, lease_id });
            }
        }
        None
    }

    /// Releases `lease` after a failed payment. Returns `true` if `error` has not been reported
    /// yet.
    pub fn record_failure(&mut self, lease: &RewardLease, error: &PaymentError) -> bool {
        let PaymentError { problem, is_payable } = error;
        let Some(attempts) = self.release_lease(lease) else { return true };
        attempts.is_payable |= is_payable;
        if !matches!(problem, Problem::Panic { .. }) {
            attempts.lease_id = None;
        }
        let is_new = !attempts.reported.contains(&discriminant(problem));
        if is_new {
            attempts.reported.push(discriminant(problem));
        }
        is_new
    }

    /// Releases `lease` after a payment. Returns `false` if the reward was earned again meanwhile.
    pub fn record_success(&mut self, lease: &RewardLease) -> bool {
        let is_current = self.release_lease(lease).is_some()
            && self.attempts.remove(&get_reward_id(lease)).is_some();
        if let Some(queue) = self.queue.as_mut().filter(|_| is_current) {
            queue.ready.remove(&get_reward_id(lease));
        }
        is_current
    }

    /// Clears the attempts for the rewards of a new `completion`, and makes them ready.
    pub fn reset_attempts(&mut self, id: &str, completion: Completion, reward_count: usize) {
        for position in 0..reward_count as u32 {
            let reward_id = (SmolStr::new(id), RewardKey { completion, position });
            self.attempts.remove(&reward_id);
            if let Some(queue) = &mut self.queue {
                queue.push(reward_id);
            }
        }
    }

    /// Releases `lease`. Returns its attempts, or `None` if the reward was earned again meanwhile.
    fn release_lease(&mut self, lease: &RewardLease) -> Option<&mut PaymentAttempts> {
        self.released_count += 1;
        self.attempts
            .get_mut(&get_reward_id(lease))
            .filter(|attempts| attempts.lease_id == Some(lease.lease_id))
    }
}

fn get_reward_id(lease: &RewardLease) -> RewardId {
    (SmolStr::new(&lease.owed.achievement_id), lease.reward_key)
}

/// Partitions the owed rewards into ready and blocked. Both may have stale entries, which are no
/// longer in the outbox.
#[derive(Default)]
struct PaymentQueue {
    /// The rewards to offer in each pass.
    ready: BTreeSet<RewardId>,
    /// The rewards with no handler, under each type whose handler could pay them.
    blocked: HashMap<String, BTreeSet<RewardId>>,
    /// A sort key for each achievement that matches the outbox's order.
    sequence_numbers: HashMap<SmolStr, u64>,
    last_sequence_number: u64,
}

impl PaymentQueue {
    /// Returns a queue in which every reward of `outbox` is ready.
    fn from_outbox(outbox: &RewardOutbox) -> Self {
        let mut queue = Self::default();
        for (id, rewards) in outbox.iter() {
            rewards.keys().for_each(|reward_key| queue.push((id.clone(), *reward_key)));
        }
        queue
    }

    /// Adds a ready reward, and moves its achievement to the back, as the outbox does.
    fn push(&mut self, reward_id: RewardId) {
        self.last_sequence_number += 1;
        self.sequence_numbers.insert(reward_id.0.clone(), self.last_sequence_number);
        self.ready.insert(reward_id);
    }

    /// Keeps a reward out of the ready set until there is a handler for one of `kinds`.
    fn block<'a>(&mut self, reward_id: &RewardId, kinds: impl Iterator<Item = &'a str>) {
        self.ready.remove(reward_id);
        for kind in kinds {
            self.blocked.entry_ref(kind).or_default().insert(reward_id.clone());
        }
    }

    /// Makes the rewards ready that `effects` has a handler for, with one lookup per handler.
    fn unblock<C: ?Sized>(&mut self, effects: &Effects<C>) {
        if self.blocked.is_empty() {
            return;
        }
        match effects.list_handled_kinds() {
            Some(kinds) => {
                self.ready.extend(kinds.filter_map(|k| self.blocked.remove(k)).flatten())
            }
            None => self.ready.extend(self.blocked.drain().flat_map(|(_, rewards)| rewards)),
        }
    }

    /// Returns the ready rewards that `outbox` still has, in its order.
    fn list_ready(&mut self, outbox: &RewardOutbox) -> Vec<RewardId> {
        self.ready.retain(|(id, reward_key)| {
            outbox.get_rewards(id).is_some_and(|rewards| rewards.contains_key(reward_key))
        });
        let mut ready = Vec::from_iter(self.ready.iter().cloned());
        // The sort is stable, so the rewards of one achievement stay in order.
        ready.sort_by_cached_key(|(id, _)| self.sequence_numbers.get(id).copied());
        ready
    }
}
