//! Explains why an achievement is locked in a running engine, with no recording.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::probe::RuleProbe;
use super::{collect_stat_ids, describe_state_rule};
use crate::payload::Fields;
use crate::tools::types::{Vocabulary, format_suggestion};
use crate::util::{HashMap, json, lock, opaque_debug};
use crate::{
    Achievements, Definition, Detail, DetailedSnapshot, Subscription, WeakAchievements, limits,
    rules,
};

/// How many of each name's latest payloads an [`Inspector`] retains.
const PAYLOADS_PER_NAME: usize = 16;

impl Achievements {
    /// Says in English what keeps an achievement locked, for a debug menu. `None` if it is unlocked.
    ///
    /// It reads only the present state. An [`Inspector`] also says why events did not count.
    pub fn why_locked(&self, id: &str) -> Option<String> {
        let snapshot = self.detailed_snapshot();
        let Some((definition, progress)) = snapshot.definition(id).zip(snapshot.progress(id))
        else {
            let hint = format_suggestion(snapshot.catalog.similar_id(id));
            return Some(format!("no achievement has that id{hint}"));
        };
        if progress.unlocked {
            return None;
        }
        let mut causes = Vec::new();
        if snapshot.is_suspended() {
            causes.push("the engine is suspended".to_owned());
        }
        let reasons = snapshot.disqualifications();
        causes.extend(reasons.map(|reason| format!("the player is disqualified ({reason:?})")));
        if !progress.active {
            causes
                .push(format!("it is not active: {}", describe_inactivity(definition, &snapshot)));
        }
        causes.push(match &definition.trigger {
            None => "it has no trigger, so only a call of `unlock` unlocks it".to_owned(),
            Some(rule) if rule.is_state_rule() => {
                let index = snapshot.catalog.resolve_id(id)?;
                let reset = snapshot.baselines.get(index).map(|_| ", counted from its last reset");
                format!(
                    "it needs {}{}",
                    describe_state_rule(rule, definition, &snapshot),
                    reset.unwrap_or("")
                )
            }
            Some(_) => format!("it is at {}", describe_detail(&snapshot.detail(id)?)),
        });
        Some(causes.join("; "))
    }
}

fn describe_inactivity(definition: &Definition, snapshot: &DetailedSnapshot) -> String {
    let index = snapshot.catalog.resolve_id(&definition.id).unwrap_or_default();
    match (&definition.available, &definition.requires) {
        (Some(season), _) if !snapshot.is_in_season(index) => {
            let today = crate::time::to_date(snapshot.get_day().unwrap_or_default());
            format!("it is available {}, and today is {today}", json::to_string(season))
        }
        (_, Some(rule)) if !snapshot.get_status(index).meets_requires => {
            format!("it requires {}", describe_state_rule(rule, definition, snapshot))
        }
        _ => "its pool has not selected it".to_owned(),
    }
}

/// Formats the progress of a rule and of its unmet parts, as in `1 of 2 [39 of 40 "line"]`.
fn describe_detail(detail: &Detail) -> String {
    let mut text = format!("{} of {}", detail.current, detail.target);
    text.extend(detail.event.iter().map(|event| format!(" {event:?}")));
    text.extend(detail.key.iter().map(|key| format!(" for {key}")));
    if !detail.missing.is_empty() {
        text += &format!(", and lacks {}", json::to_string(&detail.missing));
    }
    if let Some(guard) = detail.fail_on.as_ref().filter(|guard| guard.met) {
        text += &format!(", and has failed on {}", describe_detail(guard));
    }
    let unmet = Vec::from_iter(detail.parts.iter().filter(|part| !part.met).map(describe_detail));
    if !unmet.is_empty() {
        text += &format!(", waiting for [{}]", unmet.join("; "));
    }
    text
}

/// Retains an engine's latest events, to tell a debug menu why they did not count.
///
/// It converts every payload to JSON, so create one only in a debug build.
///
/// ```
/// use laurels::{Achievements, Definition, Rule, json, tools::Inspector};
///
/// let bats = Definition::new("bats").trigger(Rule::event("killed").filter("kind", "bat"));
/// let achievements = Achievements::builder().definitions([bats]).build()?;
/// let inspector = Inspector::new(&achievements);
/// achievements.events().emit("killed", &json!({ "kind": "Bat" }));
/// assert!(inspector.why_locked("bats").is_some_and(|cause| cause.contains("\"Bat\"")));
/// # Ok::<(), laurels::BuildError>(())
/// ```
pub struct Inspector {
    engine: WeakAchievements,
    payloads: Arc<Mutex<HashMap<String, VecDeque<Value>>>>,
    _subscription: Subscription,
}

impl Inspector {
    /// Starts retaining the last 16 payloads of each event name.
    pub fn new(achievements: &Achievements) -> Self {
        let payloads = Arc::<Mutex<HashMap<String, VecDeque<Value>>>>::default();
        let shared = Arc::clone(&payloads);
        let subscription = achievements.events().on_any(move |name, payload| {
            let mut payloads = lock(&shared);
            if payloads.len() < limits::KEYS || payloads.contains_key(name) {
                let latest = payloads.entry_ref(name).or_default();
                latest.truncate(PAYLOADS_PER_NAME - 1);
                latest.push_front(payload.clone());
            }
        });
        Self { engine: achievements.downgrade(), payloads, _subscription: subscription }
    }

    /// As [`Achievements::why_locked`], and adds each of the achievement's rules that none of the
    /// retained events matches. Stats and conditions in a rule are evaluated as they are now.
    pub fn why_locked(&self, id: &str) -> Option<String> {
        let engine = self.engine.upgrade()?;
        let (mut causes, player) = (vec![engine.why_locked(id)?], engine.player());
        let (snapshot, mut probes) = (&player.snapshot, Vec::new());
        let trigger = snapshot.definition(id).and_then(|definition| definition.trigger.as_ref());
        if let Some(trigger) = trigger {
            rules::compile(trigger, &mut |leaf| probes.push(RuleProbe::new(&leaf, None)));
        }
        for id in collect_stat_ids(trigger, snapshot) {
            let rule = snapshot.stat(&id)?.definition.rule();
            rules::compile_stat(rule, &mut |leaf| probes.push(RuleProbe::new(&leaf, Some(&id))));
        }
        let (mut names, mut fields) = (Vocabulary::default(), Fields::default());
        lock(&self.payloads).keys().for_each(|name| names.add(name));
        for mut probe in probes.into_iter().filter(|probe| !probe.tally.is_guard) {
            // A condition is the game's code, so the lock must not be held while it runs.
            let payloads = lock(&self.payloads).get(&probe.tally.event).cloned();
            for payload in &payloads.unwrap_or_default() {
                let evaluate = |condition: &_| engine.evaluate_condition(condition, payload);
                probe.evaluate_event(payload, &evaluate, &player, &mut fields);
            }
            let tally = probe.into_tally(&names);
            if tally.seen == 0 {
                let (event, hint) =
                    (&tally.event, format_suggestion(tally.similar_event.as_deref()));
                causes.push(format!(
                    "no {event:?} event has been sent since the inspector began{hint}"
                ));
            } else if tally.matched == 0 {
                causes.push(tally.describe_no_match());
            }
        }
        Some(causes.join("; "))
    }
}

opaque_debug!(Inspector);
