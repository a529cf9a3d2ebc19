//! The two clocks: the wall clock dates unlocks, and the play clock times `within`.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use super::calendar::LocalTime;
use super::{Zone, ZoneSource};
use crate::util::{Problem, catch_panic, lock};

#[cfg(not(all(feature = "js", target_family = "wasm", target_os = "unknown")))]
use std::time::{Instant, SystemTime, UNIX_EPOCH};

#[cfg(all(feature = "js", target_family = "wasm", target_os = "unknown"))]
use web_time::{Instant, SystemTime, UNIX_EPOCH};

/// A time on the play clock, in milliseconds.
pub(crate) type PlayTime = i64;

/// Converts a wall clock reading to a hybrid logical timestamp, which has room for 1,000 changes in
/// each millisecond and stays exact in JavaScript.
pub(crate) fn to_timestamp(milliseconds: u64) -> u64 {
    const LAST_MILLISECOND: u64 = 1 << 42;
    milliseconds.min(LAST_MILLISECOND) * 1000
}

type Clock = Box<dyn Fn() -> u64 + Send + Sync>;

/// The source of play time.
pub(crate) enum PlayClock {
    /// The system clock plus the sum of its backward steps in this launch.
    System(RollbackDetector),
    /// The game's wall clock.
    Wall,
    /// The game's play clock.
    Custom(Clock),
}

pub(crate) struct Clocks {
    pub wall: Clock,
    pub play: PlayClock,
    pub zone: ZoneSource,
    /// Whether `zone` may change between any two actions, as in a replay.
    pub is_zone_volatile: bool,
    /// Distinguishes two launches in the same millisecond. It is 0 with a custom clock, which must
    /// produce a deterministic save.
    pub entropy: u64,
}

impl Default for Clocks {
    fn default() -> Self {
        Self {
            wall: Box::new(read_system_clock),
            play: PlayClock::System(RollbackDetector::default()),
            zone: Box::new(|| Zone::UTC),
            is_zone_volatile: false,
            entropy: RandomState::new().hash_one(()),
        }
    }
}

impl Clocks {
    /// Returns `true` if the game gave either clock, so that the play clock may restart at the next
    /// launch.
    pub fn may_restart(&self) -> bool {
        !matches!(self.play, PlayClock::System(_))
    }
}

/// Returns the milliseconds since 1970, or 0 if the system clock is earlier.
fn read_system_clock() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |time| time.as_secs() * 1000 + u64::from(time.subsec_millis()))
}

/// The clock readings that are part of a player's state.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ClockState {
    /// The play clock's last reading, if a rule has ever needed one.
    pub last_reading: Option<PlayTime>,
    /// The sum of the play clock's backward jumps. Play time is a reading plus this, so it never
    /// falls.
    pub rewound: PlayTime,
    /// The wall clock at the last unlock.
    last_unlock: u64,
}

impl ClockState {
    /// Converts the last reading from this launch's play clock to the system clock, which the next
    /// launch starts from. Call it only on a copy that is about to be saved.
    pub fn rebase_on_system_clock(&mut self, clocks: &Clocks) {
        let (PlayClock::System(detector), Some(last_reading)) =
            (&clocks.play, &mut self.last_reading)
        else {
            return;
        };
        let (wall, rollback) = detector.read();
        if rollback > 0 {
            *last_reading = wall as PlayTime;
            self.rewound = self.rewound.saturating_add_unsigned(rollback);
        }
    }
}

/// The clock readings of one action. Each clock is read lazily, at most once.
#[derive(Default)]
pub(crate) struct Reading {
    wall: Option<u64>,
    play: Option<u64>,
    /// Whether the calendar has been updated.
    pub is_calendar_synced: bool,
    /// Whether the [`ClockState`] has changed, and so must be saved.
    pub has_moved: bool,
    /// The panic of a clock, whose previous reading is then reused.
    pub panic: Option<Box<Problem>>,
}

impl Reading {
    /// Returns `true` if either clock has been read.
    pub fn has_read_clock(&self) -> bool {
        self.wall.is_some() || self.play.is_some()
    }
}

/// The time of one action.
pub(crate) struct Now<'a> {
    pub clocks: &'a Clocks,
    pub state: &'a mut ClockState,
    pub reading: &'a mut Reading,
}

impl Now<'_> {
    /// Returns the wall clock, in milliseconds.
    #[inline]
    pub fn wall(&mut self) -> u64 {
        let fallback = self.state.last_unlock;
        let wall =
            self.reading.wall.unwrap_or_else(|| self.read_guarded(&self.clocks.wall, fallback));
        self.reading.wall = Some(wall);
        wall
    }

    /// Returns the wall clock in seconds, which is as often as the calendar needs to be read.
    /// `None` if every action must read it.
    #[inline]
    pub fn get_calendar_second(&mut self) -> Option<u64> {
        (!self.clocks.is_zone_volatile).then(|| self.wall() / 1000)
    }

    /// Returns the player's zone, and the wall clock in that zone.
    pub fn read_local_time(&mut self) -> (Zone, LocalTime) {
        let zone = (self.clocks.zone)();
        let local = zone.to_local_time(self.wall());
        (zone, local)
    }

    /// Returns the play clock's reading, including backward jumps.
    pub fn read_raw_play_time(&mut self) -> PlayTime {
        let play = self.reading.play.unwrap_or_else(|| match &self.clocks.play {
            PlayClock::System(detector) => {
                let (wall, rollback) = detector.read();
                self.reading.wall.get_or_insert(wall).saturating_add(rollback)
            }
            PlayClock::Wall => self.wall(),
            PlayClock::Custom(clock) => {
                self.read_guarded(clock, self.state.last_reading.unwrap_or(0) as u64)
            }
        });
        self.reading.play = Some(play);
        play.try_into().unwrap_or(PlayTime::MAX)
    }

    /// Returns the sum of the play clock's forward steps, from an arbitrary origin.
    pub fn play_time(&mut self) -> PlayTime {
        let now = self.read_raw_play_time();
        let previous = self.state.last_reading.replace(now);
        self.reading.has_moved |= previous != Some(now);
        let backward_step = previous.map_or(0, |previous| (previous - now).max(0));
        self.state.rewound = self.state.rewound.saturating_add(backward_step);
        now.saturating_add(self.state.rewound)
    }

    /// Returns the play time at the last reading, if there has been one.
    pub fn get_last_play_time(&self) -> Option<PlayTime> {
        self.state.last_reading.map(|reading| reading.saturating_add(self.state.rewound))
    }

    /// Sets both readings for this action, so that neither clock is read.
    pub fn pin(&mut self, wall: u64, play: u64) {
        (self.reading.wall, self.reading.play) = (Some(wall), Some(play));
    }

    /// Returns the play time without updating the [`ClockState`].
    pub fn peek_play_time(&mut self) -> PlayTime {
        let reading = self.read_raw_play_time().max(self.state.last_reading.unwrap_or(0));
        reading.saturating_add(self.state.rewound)
    }

    /// Records a restart of the play clock immediately. If the next timed event detected it, the
    /// time until then would count as part of the jump.
    pub fn detect_restart(&mut self) {
        if self.state.last_reading.is_some_and(|previous| self.read_raw_play_time() < previous) {
            self.play_time();
        }
    }

    /// Records and returns the wall time of an unlock that happens now.
    pub fn record_unlock_time(&mut self, has_timed_rule: bool) -> u64 {
        if has_timed_rule {
            self.play_time();
        }
        self.state.last_unlock = self.wall();
        self.state.last_unlock
    }

    /// Sets the readings to those of the last unlock, which is the time of its announcement.
    /// Results then do not depend on how long callbacks take, and a replay matches the game.
    pub fn rewind_to_last_unlock(&mut self) {
        self.reading.wall = Some(self.state.last_unlock);
        self.reading.play = self.state.last_reading.map(|reading| reading as u64);
    }

    fn read_guarded(&mut self, clock: &Clock, fallback: u64) -> u64 {
        catch_panic("the clock", clock).unwrap_or_else(|panic| {
            self.reading.panic = Some(Box::new(panic));
            fallback
        })
    }
}

/// The largest drop of the offset between the clocks, in milliseconds, that is taken for rounding.
/// A browser may round both clocks to 100 ms. Smaller steps are counted once their sum exceeds it.
const TOLERANCE_MILLIS: i64 = 200;

/// Measures how far the system clock has been set back, by comparing it with the monotonic clock.
///
/// The monotonic clock cannot be the play clock itself: it has no meaning in the next process, and
/// on Linux, macOS and in some browsers it stops while the machine is suspended.
///
/// It reads no clock until [`read`](Self::read) is called, since a target may have none.
#[derive(Default)]
pub(crate) struct RollbackDetector(Mutex<Option<DetectorState>>);

struct DetectorState {
    origin: Instant,
    /// The highest offset of the system clock from the time since `origin`, since the last
    /// rollback.
    max_offset: i64,
    total_rollback: u64,
}

impl RollbackDetector {
    /// Returns the system clock, and the sum of its backward steps since the first call, both in
    /// milliseconds.
    pub fn read(&self) -> (u64, u64) {
        let mut state = lock(&self.0);
        let DetectorState { origin, max_offset, total_rollback } = state.get_or_insert_with(|| {
            DetectorState { origin: Instant::now(), max_offset: i64::MIN, total_rollback: 0 }
        });
        // The monotonic clock is read between the two readings of the system clock. The first then
        // gives a lower bound of the offset and the second an upper bound, so that a thread which
        // is preempted here sees no rollback.
        let mut wall = read_system_clock();
        let elapsed = origin.elapsed().as_millis() as i64;
        *max_offset = (wall as i64 - elapsed).max(*max_offset);
        let measure_drop = |wall: u64| *max_offset - (wall as i64 - elapsed);
        if measure_drop(wall) > TOLERANCE_MILLIS {
            wall = read_system_clock();
            let rollback = measure_drop(wall);
            if rollback > TOLERANCE_MILLIS {
                *max_offset -= rollback;
                *total_rollback = total_rollback.saturating_add(rollback as u64);
            }
        }
        (wall, *total_rollback)
    }
}
