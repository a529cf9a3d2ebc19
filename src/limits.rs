//! The limits above which input is rejected or old state is evicted.

/// The maximum size of a definitions file. This and the other per-file limits include the entries
/// that families generate. Within them, loading a file takes less than 1 GiB.
pub const DEFINITIONS_BYTES: usize = 64 << 20;
/// The maximum number of values and path segments in a definitions file, counted by its commas,
/// dots and opening brackets. Each takes far more memory than its source text.
pub const DEFINITIONS_VALUES: usize = 2_000_000;
/// The maximum number of objects in a definitions file, counted by its opening braces. An object
/// takes far more memory than any other value.
pub const DEFINITIONS_OBJECTS: usize = 500_000;
/// The maximum number of achievements and stats in a definitions file.
pub const DEFINITIONS_ENTRIES: usize = 100_000;
/// The maximum depth of a formula. Each operation in a chain adds one level.
pub const FORMULA_DEPTH: usize = 64;
/// The maximum total of numbers, paths and other terms in the formulas of one list of definitions.
pub const FORMULA_TERMS: usize = 500_000;
/// The maximum number of faults, or of warnings, reported for one list of definitions.
pub const FAULTS: usize = 1000;
/// The maximum number of characters of an id, a key or another string that a
/// [`Fault`](crate::Fault) quotes.
pub const QUOTED_CHARACTERS: usize = 200;
/// The maximum size of a file that describes a game's types.
pub const GAME_TYPES_BYTES: usize = 8 << 20;
/// The maximum size of a save.
pub const SAVE_BYTES: usize = 256 << 20;
/// The maximum memory for opening a save, as estimated from its size and its number of ids, members
/// and keys. Within it, opening takes less than 1 GiB.
pub const SAVE_MEMORY: usize = 960 << 20;
/// The maximum size of a line of a replay log.
pub const LOG_LINE_BYTES: usize = 64 << 20;
/// The maximum number of values in a replay log line, counted by its commas and opening brackets.
pub const LOG_LINE_VALUES: usize = 1_000_000;
/// The maximum number of objects in a replay log line. An object takes far more memory than any
/// other value.
pub const LOG_LINE_OBJECTS: usize = 200_000;
/// The maximum nesting depth of a definitions file. For saves and log lines, it is 127.
pub const DEFINITIONS_DEPTH: usize = 100;
/// The maximum nesting depth of rules.
pub const RULE_DEPTH: usize = 16;
/// The maximum number of keys of a `by`. A rule then evicts its lowest-priority keys, and a stat
/// adds no new ones.
pub const KEYS: usize = 10_000;
/// The maximum number of attempts that a timed sequence tracks. The most advanced is always
/// retained, and the others are sampled evenly over the time limit.
pub const ATTEMPTS: usize = 64;
/// The number of entries above which a `within` window merges adjacent entries.
pub const WINDOW_ENTRIES: usize = 1024;
/// The number of completed periods that a periodic achievement stores, so that none is paid twice.
pub const PERIODS: usize = 128;
/// The number of periods whose selection and rerolls a pool stores, in case the date moves back.
pub const POOL_PERIODS: usize = 8;
/// The maximum number of completions of a repeatable achievement per event.
pub const COMPLETIONS_PER_EVENT: usize = 1000;
/// The maximum number of distinct problems that an engine reports, of those reported only once.
pub const PROBLEMS: usize = 1000;
/// The default capacity of a [`Reader`](crate::Reader), in unread events.
pub const READER_EVENTS: usize = 65_536;
/// The maximum recursion depth of listeners that emit events.
pub const LISTENER_DEPTH: usize = 200;
/// The maximum length of a chain of subscribers, reward handlers and unlock listeners that trigger
/// one another. Each achievement raises it by four.
pub const CALLBACK_CHAIN: usize = 10_000;
/// The maximum number of replicas in a save. A replica is a device, or one launch if the storage
/// has no device id. A merge with a save that is older than all of them may lose counts.
pub const LAUNCHES: usize = 240;
/// The maximum number of launches without a device id that have separate totals in a save. A merge
/// adds counts exactly if one side has had at most this many since the two diverged.
pub const EXACT_LAUNCHES: usize = 16;
/// The maximum number of devices that have separate totals in a save.
pub const DEVICES: usize = 16;
/// The maximum number of separate streaks that a calendar `streakOf` stores for merging.
pub const STREAK_RUNS: usize = 32;
/// The maximum number of tombstones of a `by`. They stop a merge with an older save from restoring
/// cleared keys.
pub const KEY_TOMBSTONES: usize = 256;
