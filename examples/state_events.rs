//! Amethyst's custom state event demo, on this crate: a system emits an event each frame, and a
//! stack of states reads it through one merged reader, along with unlocks.

use std::time::Duration;

use laurels::{Achievements, BoxError, Definition, Event, Events, Reader, Rule, Unlocked};
use serde::{Deserialize, Serialize};

const FRAME: Duration = Duration::from_micros(1_000_000 / 60);
const MAX_FRAMES: u32 = 600;

#[derive(Clone, Serialize, Deserialize)]
struct IncreaseDifficulty;

impl Event for IncreaseDifficulty {
    const NAME: &str = "difficulty:increased";
}

/// Everything that a state can be told.
enum StateEvent {
    Game(IncreaseDifficulty),
    Unlocked(Unlocked),
}

enum Transition {
    None,
    Push(Box<dyn State>),
    Pop,
    Quit,
}

trait State {
    /// Every state on the stack is told, so the game goes on behind a toast.
    fn handle_event(&mut self, _: &StateEvent) -> Transition {
        Transition::None
    }

    /// Only the top state is updated.
    fn update(&mut self) -> Transition;
}

struct Gameplay {
    difficulty: u32,
}

impl State for Gameplay {
    fn handle_event(&mut self, event: &StateEvent) -> Transition {
        match event {
            StateEvent::Game(IncreaseDifficulty) => {
                self.difficulty += 1;
                println!("Event received, game difficulty is now {}", self.difficulty);
                Transition::None
            }
            StateEvent::Unlocked(unlocked) => {
                println!("Toast shown: {}", unlocked.title());
                Transition::Push(Box::new(Toast { frames_left: 3 }))
            }
        }
    }

    fn update(&mut self) -> Transition {
        if self.difficulty < 8 { Transition::None } else { Transition::Quit }
    }
}

struct Toast {
    frames_left: u32,
}

impl State for Toast {
    fn update(&mut self) -> Transition {
        self.frames_left -= 1;
        if self.frames_left > 0 {
            return Transition::None;
        }
        println!("Toast closed");
        Transition::Pop
    }
}

struct Stack(Vec<Box<dyn State>>);

impl Stack {
    fn apply(&mut self, transition: Transition) {
        match transition {
            Transition::None => {}
            Transition::Push(state) => self.0.push(state),
            Transition::Pop => drop(self.0.pop()),
            Transition::Quit => self.0.clear(),
        }
    }
}

fn difficulty_system(events: &Events) {
    events.send(&IncreaseDifficulty);
}

fn main() -> Result<(), BoxError> {
    let rule = Rule::event(IncreaseDifficulty::NAME).count(3);
    let warming_up = Definition::new("warming-up").title("Warming Up").trigger(rule);
    let achievements = Achievements::builder().definitions([warming_up]).build()?;
    let events = achievements.events();
    let mut reader = Reader::new(events).with(StateEvent::Game).with(StateEvent::Unlocked);
    let mut stack = Stack(vec![Box::new(Gameplay { difficulty: 0 })]);

    for _ in 0..MAX_FRAMES {
        difficulty_system(events);
        for event in reader.read() {
            let transitions =
                Vec::from_iter(stack.0.iter_mut().map(|state| state.handle_event(&event)));
            for transition in transitions {
                stack.apply(transition);
            }
        }
        let transition = stack.0.last_mut().map_or(Transition::Quit, |top| top.update());
        stack.apply(transition);
        if stack.0.is_empty() {
            break;
        }
        std::thread::sleep(FRAME);
    }
    println!("Game over");
    Ok(())
}
