//! The platform sync, against a scripted platform that fails, delays and rate-limits.

mod accounts;
mod imports;
mod read_back;
mod store;
mod withholding;

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;
use std::time::Duration;

use laurels::platform::{Platform, PlatformError, PlatformSync, Update};
use laurels::{Achievements, MemoryStorage, Persist, json};

use crate::support::*;

#[derive(Clone, Copy)]
enum Reply {
    Refuse,
    FailLater,
    RateLimit(u64),
    /// Confirms after this number of polls.
    Delay(u32),
}

#[derive(Default)]
struct ScriptedPlatform {
    offline: bool,
    /// Whether `fetch` lists nothing, so that each name must be looked up.
    unlisted: bool,
    unlocked: BTreeMap<String, bool>,
    replies: VecDeque<Reply>,
    pending: Option<(Reply, Vec<Update>)>,
    now: u64,
    /// The time in seconds and the content of each send.
    sends: Vec<(u64, String)>,
}

fn create_platform(names: &[(&str, bool)], replies: &[Reply]) -> ScriptedPlatform {
    let unlocked = names.iter().map(|(name, unlocked)| (name.to_string(), *unlocked)).collect();
    ScriptedPlatform {
        unlocked,
        replies: replies.iter().copied().collect(),
        ..ScriptedPlatform::default()
    }
}

impl Platform for ScriptedPlatform {
    fn fetch(&mut self) -> Poll<Result<Vec<(String, bool)>, PlatformError>> {
        Poll::Ready(if self.offline {
            Err(PlatformError::Failed("offline".into()))
        } else if self.unlisted {
            Ok(Vec::new())
        } else {
            Ok(self.unlocked.clone().into_iter().collect())
        })
    }

    fn look_up(&mut self, name: &str) -> Option<bool> {
        self.unlocked.get(name).copied()
    }

    fn send(&mut self, updates: &[Update]) -> Result<(), PlatformError> {
        let describe = |update: &Update| {
            if update.unlocked {
                update.name.clone()
            } else {
                format!("{}={}", update.name, update.current)
            }
        };
        self.sends.push((self.now, Vec::from_iter(updates.iter().map(describe)).join(" ")));
        match self.replies.pop_front().unwrap_or(Reply::Delay(0)) {
            Reply::Refuse => return Err(PlatformError::Failed("refused".into())),
            reply => self.pending = Some((reply, updates.to_vec())),
        }
        Ok(())
    }

    fn confirm(&mut self) -> Poll<Result<(), PlatformError>> {
        match self.pending.take().expect("nothing was sent") {
            (Reply::Delay(0), updates) => self
                .unlocked
                .extend(updates.into_iter().map(|update| (update.name, update.unlocked))),
            (Reply::Delay(polls), updates) => {
                self.pending = Some((Reply::Delay(polls - 1), updates));
                return Poll::Pending;
            }
            (Reply::RateLimit(seconds), _) => {
                return Poll::Ready(Err(PlatformError::RateLimited {
                    retry_after: Duration::from_secs(seconds),
                }));
            }
            _ => return Poll::Ready(Err(PlatformError::Failed("lost".into()))),
        }
        Poll::Ready(Ok(()))
    }
}

/// Updates once a second, and returns what was sent.
fn run_updates(
    sync: &mut PlatformSync<ScriptedPlatform>,
    seconds: std::ops::Range<u64>,
    mut each: impl FnMut(u64),
) -> Vec<String> {
    for now in seconds {
        each(now);
        sync.platform().now = now;
        sync.update_at(Duration::from_secs(now));
    }
    sync.platform().sends.drain(..).map(|(at, what)| format!("{at}: {what}")).collect()
}

const LOCKED: [(&str, bool); 2] = [("a", false), ("b", false)];

fn create_game() -> (Achievements, Problems) {
    build_with_problem_log(create_builder(define_counters(&["a", "b"], 10_000)))
}

#[test]
fn an_unlock_is_sent_until_it_is_confirmed_with_longer_and_longer_pauses() {
    let (engine, problems) = create_game();
    let replies = [
        Reply::Refuse,
        Reply::FailLater,
        Reply::RateLimit(100),
        Reply::Delay(999),
        Reply::Delay(3),
    ];
    let mut sync = PlatformSync::new(&engine, create_platform(&LOCKED, &replies));
    engine.unlock("a");
    assert_eq!(
        run_updates(&mut sync, 0..184, |_| {}),
        ["0: a", "2: a", "6: a", "106: a", "183: a"]
    );
    assert!(!sync.is_settled());
    assert_eq!(run_updates(&mut sync, 184..1000, |_| {}), [""; 0]);
    assert!(sync.is_settled() && sync.platform().unlocked["a"]);
    assert_problems(&problems, &["refused", "lost", "pause of 100 s", "did not answer"]);
}

#[test]
fn an_unlock_earned_offline_is_sent_after_a_restart() {
    let storage = MemoryStorage::new();
    let launch = || {
        create_builder(define_counters(&["a", "b"], 1))
            .persist(Persist::new(storage.clone()))
            .on_error(allow_problems(&["offline"]))
            .build()
            .unwrap()
    };
    let engine = launch();
    let mut sync = PlatformSync::new(
        &engine,
        ScriptedPlatform { offline: true, ..create_platform(&LOCKED, &[]) },
    );
    assert_eq!(run_updates(&mut sync, 0..50, |_| engine.play(&["a", "b"])), [""; 0]);
    drop(engine);
    let engine = launch();
    assert_eq!(
        run_updates(
            &mut PlatformSync::new(&engine, create_platform(&[("a", true), ("b", false)], &[])),
            0..50,
            |_| {}
        ),
        ["0: b"]
    );
}

#[test]
fn progress_is_coalesced_and_minutes_apart_while_unlocks_are_prompt() {
    let (engine, _) = create_game();
    let mut sync = PlatformSync::new(&engine, create_platform(&LOCKED, &[]));
    let sent = run_updates(&mut sync, 0..700, |now| {
        engine.play(&["a"]);
        if now == 350 {
            engine.unlock("b");
        }
    });
    assert_eq!(sent, ["0: a=1", "300: a=301", "350: a=351 b", "650: a=651"]);
    sync.send_progress_soon();
    assert_eq!(run_updates(&mut sync, 700..2000, |_| {}), ["700: a=700"]);
}

#[test]
fn unlocks_that_only_the_platform_has_can_be_pulled_in_quietly() {
    let platinum =
        json!({ "id": "all", "trigger": { "unlocked": ["a"] }, "rewards": [{ "type": "gold" }] });
    let engine = create_engine(json!([{ "id": "a", "rewards": [{ "type": "gold" }] }, platinum]));
    let (announced, _subscription_guard) = record_announcements(&engine);
    run_updates(
        &mut PlatformSync::new(&engine, create_platform(&[("a", true), ("all", true)], &[])),
        0..3,
        |_| {},
    );
    assert!(!engine.is_unlocked("a"));
    let sent = run_updates(
        &mut PlatformSync::new(&engine, create_platform(&[("a", true), ("all", true)], &[]))
            .pull_unlocks(),
        0..3,
        |_| {},
    );
    assert_eq!(
        (engine.is_unlocked("a"), sent.len(), announced.len(), engine.owed_rewards().len()),
        (true, 0, 0, 0)
    );
}

#[test]
fn imported_unlocks_are_sent_only_if_the_game_asks_even_after_a_restart() {
    let ((friend, _), (engine, _)) = (create_game(), create_game());
    friend.unlock("a");
    friend.unlock("b");
    engine.unlock("a");
    engine.import(friend.export()).unwrap();
    let engine = create_builder(define_counters(&["a", "b"], 1))
        .restore(laurels::SaveData::from_json(engine.export().to_json()).unwrap())
        .build()
        .unwrap();
    let create_sync = || PlatformSync::new(&engine, create_platform(&LOCKED, &[]));
    assert_eq!(
        [create_sync(), create_sync().send_imported()].map(|mut sync| run_updates(
            &mut sync,
            0..9,
            |_| {}
        )),
        [["0: a"], ["0: a b"]]
    );
}

#[test]
fn ids_map_to_the_platforms_names_and_an_unknown_one_holds_up_no_other() {
    let (engine, problems) =
        build_with_problem_log(create_builder(define_counters(&["a", "b", "local"], 2)));
    let names = |definition: &laurels::Definition| {
        (definition.id != "local").then(|| definition.id.to_uppercase())
    };
    let mut sync = PlatformSync::new(&engine, create_platform(&[("B", false)], &[])).names(names);
    assert_eq!(
        run_updates(&mut sync, 0..9, |_| engine.play(&["a", "b", "local"])),
        ["0: B=1", "1: B"]
    );
    assert_eq!(
        problems.take(),
        ["the platform has no achievement named \"A\", so \"a\" is not sent"]
    );
}

#[test]
fn a_new_unlock_cuts_a_backoff_short_but_not_a_pause_that_the_platform_asked_for() {
    let cases =
        [(Reply::Refuse, "1: a b", "refused"), (Reply::RateLimit(50), "50: a b", "pause of 50 s")];
    for (reply, expected, problem) in cases {
        let (engine, problems) = create_game();
        let mut sync = PlatformSync::new(&engine, create_platform(&LOCKED, &[reply]));
        engine.unlock("a");
        let sent = run_updates(&mut sync, 0..99, |now| {
            if now == 1 {
                engine.unlock("b");
            }
        });
        assert_eq!(sent, ["0: a", expected]);
        assert_problems(&problems, &[problem]);
    }
}

#[test]
fn a_name_that_the_platform_learns_of_late_is_sent_then() {
    let (engine, problems) = create_game();
    engine.unlock("a");
    let scripted = ScriptedPlatform { unlisted: true, ..create_platform(&[("b", false)], &[]) };
    let mut sync = PlatformSync::new(&engine, scripted);
    assert_eq!(run_updates(&mut sync, 0..100, |_| {}), [""; 0]);
    sync.platform().unlocked.insert("a".to_owned(), false);
    assert_eq!(run_updates(&mut sync, 100..200, |_| {}), ["121: a"]);
    assert_problems(&problems, &["no achievement named \"a\""]);
}

#[test]
fn each_milestone_is_shown_once_and_never_for_a_hidden_or_unlocked_achievement() {
    let trigger = json!({ "event": "step", "count": 20 });
    let engine = create_engine(json!([
        { "id": "a", "trigger": trigger },
        { "id": "hidden", "hidden": true, "trigger": trigger },
        { "id": "done", "trigger": trigger },
    ]));
    let shown = SharedLog::new();
    let scripted = create_platform(&[("a", false), ("hidden", false), ("done", true)], &[]);
    let mut sync = PlatformSync::new(&engine, scripted)
        .on_milestone(4, with!(shown => move |update: &Update| shown.push(update.clone())));
    run_updates(&mut sync, 0..30, |_| engine.play(&["step"]));
    assert_eq!(shown.take(), [5.0, 10.0, 15.0].map(|current| Update::progress("a", current, 20.0)));
}

#[test]
fn a_daily_is_neither_sent_nor_pulled_nor_reported_as_missing() {
    let (engine, problems) = build_with_problem_log(create_builder(json!([
        { "id": "locked-there", "repeat": "daily", "trigger": { "event": "played" } },
        { "id": "unlocked-there", "repeat": "weekly", "trigger": { "event": "won" } },
        { "id": "missing-there", "repeat": "monthly", "trigger": { "event": "played" } },
        { "id": "bounty", "repeat": "always", "trigger": { "event": "played" } },
    ])));
    let names = [("locked-there", false), ("unlocked-there", true), ("bounty", false)];
    let mut sync = PlatformSync::new(&engine, create_platform(&names, &[])).pull_unlocks();
    engine.play(&["played"]);
    assert_eq!(run_updates(&mut sync, 0..10, |_| {}), ["0: bounty"]);
    assert!(sync.is_settled() && !engine.is_unlocked("unlocked-there"));
    assert_eq!(problems.take(), [""; 0]);
}
