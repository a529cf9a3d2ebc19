//! Game code in a dynamic library. It has its own copy of the code and statics of `laurels`.

use std::sync::mpsc::Sender;

use laurels::{Achievements, Builder, Definitions, Effects, Event, Subscription, Value};

/// An operation that the host has the library run.
pub enum Command<'a> {
    /// Sends a typed event named `bat:killed`.
    SendKill,
    /// Emits an event with a name and a payload.
    Emit(&'a str, Value),
    /// Emits the event in a batch, and reads the progress of the same id before the batch ends.
    ReadInBatch(&'a str, &'a mut Option<f64>),
    /// Reads the stat of this id, at this key.
    ReadStatKey(&'a str, &'a str, &'a mut Option<f64>),
    /// Calls `unlock`.
    Unlock(&'a str),
    /// Calls `reset_all`.
    ResetAll,
    /// Calls `advance` with 1.
    Advance(&'a str),
    /// Calls `grant_rewards` with a handler that counts the rewards of type `gold`.
    GrantRewards(&'a mut u32),
    /// Calls `pump` and `flush`, and ignores a failure to write.
    Flush,
    /// Calls `replace_achievements` with this JSON.
    Replace(&'a str),
    /// Registers a condition, which replaces the engine's event handler.
    RegisterCondition,
    /// Adds a listener of all events to the bus.
    Listen(&'a mut Option<Subscription>),
    /// Sends the id of each unlock.
    OnUnlock(Sender<String>, &'a mut Option<Subscription>),
    /// Passes an error to the error hook.
    Report,
}

#[derive(serde::Serialize)]
struct Killed;

impl Event for Killed {
    const NAME: &str = "bat:killed";
}

/// Runs `command` on the host's engine.
#[unsafe(no_mangle)]
pub fn run_command(engine: &Achievements, command: Command<'_>) {
    match command {
        Command::SendKill => engine.events().send(&Killed),
        Command::Emit(name, payload) => engine.events().emit(name, &payload),
        Command::ReadInBatch(name, current) => engine.events().batch(|batch| {
            batch.emit(name, &());
            *current = engine.progress(name).map(|progress| progress.current);
        }),
        Command::ReadStatKey(id, key, value) => {
            *value = engine.stat(id).and_then(|_| engine.snapshot().stat(id)?.key(key));
        }
        Command::Unlock(id) => _ = engine.unlock(id),
        Command::ResetAll => engine.reset_all(),
        Command::Advance(id) => _ = engine.advance(id, 1),
        Command::GrantRewards(count) => {
            let mut effects = Effects::new();
            effects.register("gold", |(): (), count: &mut u32| *count += 1);
            engine.grant_rewards(&effects, count);
        }
        Command::Flush => {
            engine.pump();
            _ = engine.flush();
        }
        Command::Replace(json) => {
            engine.replace_achievements(Definitions::from_json(json).unwrap()).unwrap();
        }
        Command::RegisterCondition => engine.register_condition("always", |(): (), _: &Value| true),
        Command::Listen(subscription) => *subscription = Some(engine.events().on_any(|_, _| {})),
        Command::OnUnlock(sender, subscription) => {
            *subscription = Some(engine.on_unlock(move |unlocked| {
                sender.send(unlocked.achievement_id.clone()).unwrap();
            }));
        }
        Command::Report => engine.report("from the library"),
    }
}

/// Builds an engine with the library's code.
#[unsafe(no_mangle)]
pub fn build_engine(builder: Builder) -> Achievements {
    builder.build().unwrap()
}
