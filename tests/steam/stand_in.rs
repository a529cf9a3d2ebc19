//! A stand-in for `libsteam_api.so` on Linux, which behaves as Valve's documentation says.
//!
//! It has one player and a fixed list of achievements and stats. Each thing that its server stores,
//! and each pop-up, is a line appended to the file that `STEAM_STAND_IN_LOG` names. If the file
//! that `STEAM_STAND_IN_USER` names holds a number, that is the player's Steam ID.
//!
//! # Safety
//!
//! Only `steamworks` calls these functions. It passes names that end in a NUL, and pointers that
//! are valid for writing.

#![allow(non_snake_case, clippy::missing_safety_doc)]

use std::collections::{BTreeSet, VecDeque};
use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::ptr::NonNull;
use std::sync::{LazyLock, Mutex, MutexGuard};

const ACHIEVEMENTS: [&CStr; 3] =
    [c"ACH_WIN_ONE_GAME", c"ACH_WIN_100_GAMES", c"ACH_TRAVEL_FAR_ACCUM"];
const UNLOCK_TIME: u32 = 1_600_000_000;
const USER_STATS_STORED: i32 = 1102;
const RESULT_OK: i32 = 1;
const RESULT_INVALID_PARAM: i32 = 8;

#[derive(Clone, Copy)]
enum Limit {
    None,
    /// Setting the stat fails if it changes by more than this.
    ChangePerSet(f64),
    /// The server puts the stat back if it changed by more than this.
    ChangePerStore(f64),
    /// The server puts the stat back if it is above this.
    Value(f64),
}

struct Stat {
    name: &'static CStr,
    is_float: bool,
    limit: Limit,
    local: f64,
    stored: f64,
}

#[repr(C, packed(4))]
struct UserStatsStored {
    game_id: u64,
    result: i32,
}

#[repr(C, packed(4))]
pub struct CallbackMessage {
    user: i32,
    callback: i32,
    param: *mut u8,
    param_size: i32,
}

struct State {
    stats: Vec<Stat>,
    unlocked: BTreeSet<&'static CStr>,
    stored: BTreeSet<&'static CStr>,
    callbacks: VecDeque<UserStatsStored>,
    /// `None` until the global percentages are requested, and `true` from the next frame on.
    has_percentages: Option<bool>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        let stat = |name, is_float, limit| Stat { name, is_float, limit, local: 0.0, stored: 0.0 };
        let stats = vec![
            stat(c"NumWins", false, Limit::None),
            stat(c"FeetTraveled", true, Limit::None),
            stat(c"IntPerSet", false, Limit::ChangePerSet(7.0)),
            stat(c"FloatPerSet", true, Limit::ChangePerSet(0.5)),
            stat(c"PerStore", false, Limit::ChangePerStore(30.0)),
            stat(c"Capped", false, Limit::Value(50.0)),
        ];
        let (unlocked, stored, callbacks) = Default::default();
        Mutex::new(State { stats, unlocked, stored, callbacks, has_percentages: None })
    });
    STATE.lock().unwrap()
}

fn log(line: &str) {
    let path = std::env::var_os("STEAM_STAND_IN_LOG").unwrap();
    let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
    writeln!(file, "{line}").unwrap();
}

fn app_id() -> u64 {
    std::env::var("SteamAppId").unwrap().parse().unwrap()
}

unsafe fn achievement(name: *const c_char) -> Option<&'static CStr> {
    ACHIEVEMENTS.into_iter().find(|known| *known == unsafe { CStr::from_ptr(name) })
}

impl State {
    unsafe fn stat(&mut self, name: *const c_char, is_float: bool) -> Option<&mut Stat> {
        let name = unsafe { CStr::from_ptr(name) };
        self.stats.iter_mut().find(|stat| stat.name == name && stat.is_float == is_float)
    }

    fn answer(&mut self, result: i32) {
        self.callbacks.push_back(UserStatsStored { game_id: app_id(), result });
    }
}

impl Stat {
    fn set(&mut self, value: f64) -> bool {
        if matches!(self.limit, Limit::ChangePerSet(most) if (value - self.local).abs() > most) {
            return false;
        }
        self.local = value;
        true
    }

    /// Returns false if the server puts the stat back.
    fn store(&mut self) -> bool {
        let is_allowed = match self.limit {
            Limit::None | Limit::ChangePerSet(_) => true,
            Limit::ChangePerStore(most) => (self.local - self.stored).abs() <= most,
            Limit::Value(most) => self.local <= most,
        };
        if !is_allowed {
            self.local = self.stored;
        } else if self.local != self.stored {
            self.stored = self.local;
            log(&format!("{}={}", self.name.to_string_lossy(), self.stored));
        }
        is_allowed
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_InitFlat(_message: *mut c_void) -> i32 {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_Shutdown() {}

#[unsafe(no_mangle)]
pub extern "C" fn SteamGameServer_Shutdown() {}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_GetHSteamPipe() -> i32 {
    1
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamGameServer_GetHSteamPipe() -> i32 {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ManualDispatch_Init() {}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ManualDispatch_RunFrame(_pipe: i32) {
    state().has_percentages.iter_mut().for_each(|has_percentages| *has_percentages = true);
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ISteamUserStats_RequestGlobalAchievementPercentages(
    _: *mut c_void,
) -> u64 {
    log("percentages requested");
    state().has_percentages.get_or_insert(false);
    1
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_GetAchievementAchievedPercent(
    _: *mut c_void,
    name: *const c_char,
    percent: *mut f32,
) -> bool {
    unsafe { percent.write(12.5) };
    unsafe { achievement(name) }.is_some() && state().has_percentages == Some(true)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ManualDispatch_GetNextCallback(
    _pipe: i32,
    message: *mut CallbackMessage,
) -> bool {
    let mut state = state();
    let Some(next) = state.callbacks.front_mut() else { return false };
    let (param, param_size) =
        (std::ptr::from_mut(next).cast(), size_of::<UserStatsStored>() as i32);
    unsafe {
        message.write(CallbackMessage { user: 1, callback: USER_STATS_STORED, param, param_size })
    };
    true
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ManualDispatch_FreeLastCallback(_pipe: i32) {
    state().callbacks.pop_front();
}

/// The adapter reads no asynchronous result.
#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ManualDispatch_GetAPICallResult(
    _pipe: i32,
    _call: u64,
    _result: *mut c_void,
    _size: i32,
    _expected: i32,
    _failed: *mut bool,
) -> bool {
    false
}

/// The destructor of `Client` links to this and the next. There are no connections to close.
#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ISteamNetworkingSockets_CloseConnection(
    _: *mut c_void,
    _connection: u32,
    _reason: i32,
    _debug: *const c_char,
    _linger: bool,
) -> bool {
    false
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ISteamNetworkingSockets_CloseListenSocket(
    _: *mut c_void,
    _socket: u32,
) -> bool {
    false
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_SteamUserStats_v013() -> *mut c_void {
    NonNull::dangling().as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_SteamUser_v023() -> *mut c_void {
    NonNull::dangling().as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ISteamUser_GetSteamID(_: *mut c_void) -> u64 {
    let Some(path) = std::env::var_os("STEAM_STAND_IN_USER") else { return 1 };
    std::fs::read_to_string(path).unwrap().parse().unwrap_or(1)
}

/// `steamworks` documents that this fails for app 480.
#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ISteamUserStats_GetNumAchievements(_: *mut c_void) -> u32 {
    if app_id() == 480 { 0 } else { ACHIEVEMENTS.len() as u32 }
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ISteamUserStats_GetAchievementName(
    _: *mut c_void,
    index: u32,
) -> *const c_char {
    ACHIEVEMENTS[index as usize].as_ptr()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_GetAchievement(
    _: *mut c_void,
    name: *const c_char,
    unlocked: *mut bool,
) -> bool {
    let Some(name) = (unsafe { achievement(name) }) else { return false };
    unsafe { unlocked.write(state().unlocked.contains(name)) };
    true
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_GetAchievementAndUnlockTime(
    _: *mut c_void,
    name: *const c_char,
    unlocked: *mut bool,
    time: *mut u32,
) -> bool {
    let Some(name) = (unsafe { achievement(name) }) else { return false };
    let is_unlocked = state().unlocked.contains(name);
    unsafe { unlocked.write(is_unlocked) };
    unsafe { time.write(if is_unlocked { UNLOCK_TIME } else { 0 }) };
    true
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_SetAchievement(
    _: *mut c_void,
    name: *const c_char,
) -> bool {
    let Some(name) = (unsafe { achievement(name) }) else { return false };
    state().unlocked.insert(name);
    true
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_IndicateAchievementProgress(
    _: *mut c_void,
    name: *const c_char,
    current: u32,
    target: u32,
) -> bool {
    let Some(name) = (unsafe { achievement(name) }) else { return false };
    let mut state = state();
    if state.unlocked.contains(name) || current >= target {
        return false;
    }
    log(&format!("pop-up {} {current}/{target}", name.to_string_lossy()));
    state.answer(RESULT_OK);
    true
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_GetStatInt32(
    _: *mut c_void,
    name: *const c_char,
    value: *mut i32,
) -> bool {
    let mut state = state();
    let Some(stat) = (unsafe { state.stat(name, false) }) else { return false };
    unsafe { value.write(stat.local as i32) };
    true
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_GetStatFloat(
    _: *mut c_void,
    name: *const c_char,
    value: *mut f32,
) -> bool {
    let mut state = state();
    let Some(stat) = (unsafe { state.stat(name, true) }) else { return false };
    unsafe { value.write(stat.local as f32) };
    true
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_SetStatInt32(
    _: *mut c_void,
    name: *const c_char,
    value: i32,
) -> bool {
    let mut state = state();
    unsafe { state.stat(name, false) }.is_some_and(|stat| stat.set(value.into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn SteamAPI_ISteamUserStats_SetStatFloat(
    _: *mut c_void,
    name: *const c_char,
    value: f32,
) -> bool {
    let mut state = state();
    unsafe { state.stat(name, true) }.is_some_and(|stat| stat.set(value.into()))
}

#[unsafe(no_mangle)]
pub extern "C" fn SteamAPI_ISteamUserStats_StoreStats(_: *mut c_void) -> bool {
    let mut state = state();
    let mut result = RESULT_OK;
    for stat in &mut state.stats {
        if !stat.store() {
            result = RESULT_INVALID_PARAM;
        }
    }
    for name in state.unlocked.difference(&state.stored) {
        log(&name.to_string_lossy());
    }
    state.stored = state.unlocked.clone();
    state.answer(result);
    true
}
