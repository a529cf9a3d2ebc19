//! Registries of the game's callbacks that definitions refer to: reward handlers and condition
//! predicates.

use std::fmt;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::definition::{Condition, Reward};
use crate::util::{BoxError, HashMap, HashSet, Problem, Reporter, catch_panic, json, lock};

/// A reward that is earned and not yet paid.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OwedReward {
    /// The id of the achievement that earned the reward.
    pub achievement_id: String,
    /// The reward as it was defined at the unlock. If that version has no handler, or its `params`
    /// do not deserialise, this is the version from a later patch.
    pub reward: Reward,
    /// An idempotency key, unique among one player's payments. It is stable across attempts,
    /// restarts and devices, so a handler that stores it with the payment pays exactly once.
    pub key: String,
}

/// The error from a failed payment.
pub(crate) struct PaymentError {
    pub problem: Problem,
    /// `true` if the handler ran and failed. `false` if there is no handler, or `params` did not
    /// deserialise.
    pub is_payable: bool,
}

/// The outer error means that the `params` did not deserialise. The inner result is the handler's.
type HandlerResult = Result<Result<(), BoxError>, BoxError>;
type Handler<C> = Arc<dyn Fn(&OwedReward, &mut C) -> HandlerResult + Send + Sync>;

/// The handlers that pay rewards into a context `C`, by reward type.
///
/// Pay from the frame loop with [`grant_rewards`](crate::Achievements::grant_rewards), or at each
/// unlock with [`Builder::effects`](crate::Builder::effects).
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct AddGold {
///     amount: u32,
/// }
///
/// struct Game {
///     gold: u32,
/// }
///
/// let mut effects = laurels::Effects::new();
/// effects.register("wallet.addGold", |add: AddGold, game: &mut Game| game.gold += add.amount);
/// ```
pub struct Effects<C: ?Sized> {
    handlers: HashMap<String, Handler<C>>,
    fallback: Option<Handler<C>>,
}

impl<C: ?Sized> Effects<C> {
    /// Creates an empty registry.
    pub fn new() -> Self {
        Self { handlers: HashMap::default(), fallback: None }
    }

    /// Sets the handler for the reward type `kind`. `P` is deserialised from `params`; use `()` if
    /// there are none.
    pub fn register<P: DeserializeOwned>(
        &mut self,
        kind: impl Into<String>,
        handler: impl Fn(P, &mut C) + Send + Sync + 'static,
    ) -> &mut Self {
        self.try_register(kind, move |params, context| {
            handler(params, context);
            Ok(())
        })
    }

    /// As [`register`](Self::register), for a fallible handler. After an error, the reward stays
    /// owed.
    pub fn try_register<P: DeserializeOwned>(
        &mut self,
        kind: impl Into<String>,
        handler: impl Fn(P, &mut C) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.try_register_with_owed(kind, move |params, _, context| handler(params, context))
    }

    /// As [`try_register`](Self::try_register), for a handler that also receives the
    /// [`OwedReward`], for example to store its [`key`](OwedReward::key) with the payment.
    pub fn try_register_with_owed<P: DeserializeOwned>(
        &mut self,
        kind: impl Into<String>,
        handler: impl Fn(P, &OwedReward, &mut C) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> &mut Self {
        let parse_and_pay = move |owed: &OwedReward, context: &mut C| {
            Ok(handler(parse_params(&owed.reward.params)?, owed, context))
        };
        self.handlers.insert(kind.into(), Arc::new(parse_and_pay));
        self
    }

    /// Sets the handler for every reward type that has no registered handler.
    pub fn fallback(
        &mut self,
        handler: impl Fn(&OwedReward, &mut C) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.fallback = Some(Arc::new(move |owed, context| Ok(handler(owed, context))));
        self
    }

    /// Returns the reward types that have a handler, or `None` if a fallback handles every type.
    pub(crate) fn list_handled_kinds(&self) -> Option<impl Iterator<Item = &str>> {
        self.fallback.is_none().then(|| self.handlers.keys().map(String::as_str))
    }

    /// Returns `true` if the reward type `kind` has a handler or there is a fallback.
    pub(crate) fn has_handler(&self, kind: &str) -> bool {
        self.fallback.is_some() || self.handlers.contains_key(kind)
    }

    pub(crate) fn pay(&self, owed: &OwedReward, context: &mut C) -> Result<(), PaymentError> {
        let clone_ids = || (owed.achievement_id.clone(), owed.reward.kind.clone());
        let Some(handler) = self.handlers.get(&owed.reward.kind).or(self.fallback.as_ref()) else {
            let (achievement, kind) = clone_ids();
            let problem = Problem::UnknownReward { achievement, kind };
            return Err(PaymentError { problem, is_payable: false });
        };
        let create_error = |cause, is_payable| {
            let (achievement, kind) = clone_ids();
            PaymentError { problem: Problem::RewardFailed { achievement, kind, cause }, is_payable }
        };
        catch_panic("a reward handler", || handler(owed, context))
            .map_err(|problem| PaymentError { problem, is_payable: true })?
            .map_err(|cause| create_error(cause, false))?
            .map_err(|cause| create_error(cause, true))
    }
}

impl<C: ?Sized> Default for Effects<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C: ?Sized> Clone for Effects<C> {
    fn clone(&self) -> Self {
        Self { handlers: self.handlers.clone(), fallback: self.fallback.clone() }
    }
}

impl<C: ?Sized> fmt::Debug for Effects<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(std::collections::BTreeSet::from_iter(self.handlers.keys())).finish()
    }
}

fn parse_params<P: DeserializeOwned>(params: &Value) -> Result<P, String> {
    json::from_value(params).map_err(|error| format!("its params do not fit: {error}"))
}

type Predicate = Arc<dyn Fn(&Value, &Value) -> Result<bool, String> + Send + Sync>;

/// The game's predicates, by condition type.
#[derive(Default)]
pub(crate) struct Conditions {
    predicates: HashMap<String, Predicate>,
    /// The types whose evaluation has failed. Each is reported once, not once per event.
    reported: Mutex<HashSet<String>>,
}

impl Conditions {
    pub fn register<P: DeserializeOwned>(
        &mut self,
        kind: String,
        predicate: impl Fn(P, &Value) -> bool + Send + Sync + 'static,
    ) {
        // Failed deserialisation is slow, so test once whether `P` accepts `null` but not `{}`.
        let accepts_only_null =
            P::deserialize(json::empty_object()).is_err() && P::deserialize(Value::Null).is_ok();
        self.try_register(kind, move |params, payload| {
            let is_empty = params.as_object().is_some_and(|params| params.is_empty());
            let params = if is_empty && accepts_only_null { &Value::Null } else { params };
            Ok(predicate(parse_params(params)?, payload))
        });
    }

    /// Registers a fallible predicate. Its error is the reason to report.
    pub fn try_register(
        &mut self,
        kind: String,
        predicate: impl Fn(&Value, &Value) -> Result<bool, String> + Send + Sync + 'static,
    ) {
        self.predicates.insert(kind, Arc::new(predicate));
    }

    /// Returns the union of `self` and `newer`. For a type in both, `newer` takes precedence.
    pub fn merge(&self, newer: Self) -> Self {
        let mut predicates = self.predicates.clone();
        predicates.extend(newer.predicates);
        Self { predicates, reported: Mutex::default() }
    }

    /// Returns the predicate's result, before negation. Returns `None` if the predicate is
    /// unregistered, fails or panics, or if `payload` returns `None`.
    pub fn evaluate<'a>(
        &self,
        condition: &Condition,
        payload: impl FnOnce() -> Option<&'a Value>,
        reporter: &Reporter,
    ) -> Option<bool> {
        let Some(predicate) = self.predicates.get(&condition.kind) else {
            self.report_once(condition, "it is not registered", reporter);
            return None;
        };
        let payload = payload()?;
        let result =
            reporter.run_guarded("a condition", || predicate(&condition.params, payload))?;
        result.map_err(|reason| self.report_once(condition, &reason, reporter)).ok()
    }

    fn report_once(&self, Condition { kind, .. }: &Condition, reason: &str, reporter: &Reporter) {
        let mut reported = lock(&self.reported);
        if !reported.contains(kind) {
            reported.insert(kind.clone());
            drop(reported);
            reporter.report(Problem::Condition { kind: kind.clone(), reason: reason.to_owned() });
        }
    }
}

/// Returns the reward at `position` in `rewards`, if it corrects `owed`.
///
/// A correction has the same `type`, or else the same `params` keys. `owed` counts as moved, not
/// corrected, if `rewards` still contains it, or contains its `type` with other `params`.
/// `was_listed` returns whether the list contained a type when `owed` was earned.
pub(crate) fn find_replacement<'a>(
    owed: &Reward,
    position: usize,
    rewards: &'a [Reward],
    was_listed: impl Fn(&str) -> bool,
) -> Option<&'a Reward> {
    let candidate = rewards.get(position).filter(|_| !rewards.contains(owed))?;
    let is_type_renamed = || {
        rewards.iter().all(|new| new.kind != owed.kind)
            && !was_listed(&candidate.kind)
            && have_same_param_names(owed, candidate)
    };
    (candidate.kind == owed.kind || is_type_renamed()).then_some(candidate)
}

/// Returns `true` if both `params` are objects with the same keys, or other values of one JSON type.
fn have_same_param_names(old: &Reward, new: &Reward) -> bool {
    match old.params.as_object().zip(new.params.as_object()) {
        Some((old, new)) => old.len() == new.len() && old.keys().all(|key| new.contains_key(key)),
        None => std::mem::discriminant(&old.params) == std::mem::discriminant(&new.params),
    }
}
