//! A [`Storage`] backed by the browser's `localStorage`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use web_sys::wasm_bindgen::prelude::{Closure, JsCast, JsValue};
use web_sys::{DomException, StorageEvent, Window};

use crate::util::lock;
use crate::{Flusher, SaveData, Storage, StorageError};

/// The value that this tab last read or wrote, by `localStorage` key.
type ItemCache = Mutex<BTreeMap<String, Option<String>>>;

/// Stores saves in `localStorage`.
///
/// Unsaved changes are flushed when the page is hidden. Tabs merge their saves instead of
/// overwriting each other's. If the browser blocks `localStorage`, the game runs with an empty
/// save, and each failed write is reported to the error hook.
///
/// It works only in a browser window, on `wasm32-unknown-unknown`. See `docs/browser.md`.
#[derive(Debug)]
pub struct LocalStorage {
    /// The prefix of each item's key.
    prefix: String,
    migrate_shared_save: bool,
    /// Whether the last read could not access the save because `localStorage` was blocked.
    was_blocked: bool,
    cache: Arc<ItemCache>,
}

impl LocalStorage {
    /// Stores each save in the item `{game}/{key}`.
    ///
    /// All games on a site such as itch.io share one `localStorage`, so `game` must be a name that
    /// no other game uses, such as the address of its page. It must never change.
    pub fn for_game(game: &str) -> Self {
        let prefix = format!("{game}/");
        Self { prefix, migrate_shared_save: false, was_blocked: false, cache: Arc::default() }
    }

    /// If `{game}/{key}` does not exist yet, reads the item `{key}`, which the TypeScript original
    /// and version 0.1.0 write. That item is not modified.
    ///
    /// Use it only in a game that was released that way, since the save may be another game's.
    #[must_use]
    pub fn migrate_shared_save(self) -> Self {
        Self { migrate_shared_save: true, ..self }
    }

    fn format_item_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}

impl Storage for LocalStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let storage = get_local_storage(&get_window()?);
        self.was_blocked = storage.is_err();
        let Ok(storage) = storage else { return Ok(None) };
        let mut save = storage.get_item(&self.format_item_key(key)).map_err(to_io_error)?;
        lock(&self.cache).insert(self.format_item_key(key), save.clone());
        if save.is_none() && self.migrate_shared_save {
            save = storage.get_item(key).map_err(to_io_error)?;
        }
        Ok(save.map(String::into_bytes))
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        let (storage, item_key) = (get_local_storage(&get_window()?)?, self.format_item_key(key));
        let stored = storage.get_item(&item_key).map_err(to_io_error)?;
        // A save that was inaccessible must be read and merged before it is overwritten.
        if self.was_blocked || stored != *lock(&self.cache).entry(item_key.clone()).or_default() {
            return Err(StorageError::Conflict);
        }
        let save = String::from_utf8_lossy(save);
        storage.set_item(&item_key, &save).map_err(to_io_error)?;
        lock(&self.cache).insert(item_key, Some(save.into_owned()));
        Ok(())
    }

    fn describe(&self, key: &str) -> String {
        self.format_item_key(key)
    }

    fn attach(&mut self, flusher: Flusher) {
        let Ok(window) = get_window() else { return };
        let report = |error| flusher.report(error);
        // Schedule a write. If storage is blocked, its failure reaches the error hook. Otherwise it
        // copies a migrated save to this game's key before another game modifies the shared item.
        let has_no_own_save = lock(&self.cache).values().all(Option::is_none);
        if self.was_blocked || (self.migrate_shared_save && has_no_own_save) {
            let flusher = flusher.clone();
            schedule_task(&window, move || flusher.rewrite()).unwrap_or_else(report);
        }
        // Mobile browsers may terminate a hidden page without a further event.
        for event in ["visibilitychange", "pagehide"] {
            let flusher = flusher.clone();
            add_listener(&window, event, move |_| flusher.flush()).unwrap_or_else(report);
        }
        let (cache, flusher) = (Arc::downgrade(&self.cache), flusher.clone());
        add_listener(&window, "storage", move |event| {
            if let (Some(cache), Some(event)) = (cache.upgrade(), event.dyn_ref())
                && is_urgent_remote_write(&cache, event)
            {
                // The rewrite detects a conflict, which triggers a merge.
                flusher.rewrite();
            }
        })
        .unwrap_or_else(report);
    }
}

/// Returns `true` if `event` is another tab's write of this save that needs an immediate merge.
fn is_urgent_remote_write(cache: &ItemCache, event: &StorageEvent) -> bool {
    let (Some(item_key), Some(remote)) = (event.key(), event.new_value()) else { return false };
    lock(cache).get(&item_key).is_some_and(|local| should_merge_now(local.as_deref(), &remote))
}

/// Returns `true` if `remote` must be merged before this tab's next write. `local` is the value
/// that this tab last read or wrote.
fn should_merge_now(local: Option<&str>, remote: &str) -> bool {
    let (Ok(local), Ok(remote)) =
        (local.map(SaveData::from_json).transpose(), SaveData::from_json(remote))
    else {
        return false;
    };
    let local = local.unwrap_or_default();
    // `localStorage` has no lock, so two tabs can both pass the check for a conflict.
    let overwritten = list_exclusive_unlocks(&local, &remote);
    // Merging an unlock that the other tab has paid prevents this tab from paying it again.
    let added = list_exclusive_unlocks(&remote, &local);
    let is_added_and_paid = !added.is_empty() && !added.iter().any(|id| remote.owes(id));
    !overwritten.is_empty() || is_added_and_paid
}

fn list_exclusive_unlocks<'a>(save: &'a SaveData, other: &SaveData) -> Vec<&'a str> {
    save.ids()
        .filter(|id| save.unlocked_at(id).is_some() && other.unlocked_at(id).is_none())
        .collect()
}

fn get_window() -> io::Result<Window> {
    // On any other target, calling into JavaScript panics.
    let window =
        cfg!(all(target_family = "wasm", target_os = "unknown")).then(web_sys::window).flatten();
    window.ok_or_else(|| io::Error::new(ErrorKind::Unsupported, "there is no localStorage here"))
}

/// Returns the `localStorage` of `window`. Fails if the browser blocks it, as it may in an iframe.
fn get_local_storage(window: &Window) -> io::Result<web_sys::Storage> {
    window.local_storage().ok().flatten().ok_or_else(|| {
        let reason = "the browser blocks localStorage on this page, so progress is not saved";
        io::Error::new(ErrorKind::PermissionDenied, reason)
    })
}

fn add_listener(
    window: &Window,
    event: &str,
    listener: impl Fn(JsValue) + 'static,
) -> Result<(), String> {
    let listener = Closure::<dyn Fn(JsValue)>::new(listener).into_js_value();
    window
        .add_event_listener_with_callback(event, listener.unchecked_ref())
        .map_err(|error| format!("cannot add a listener for {event:?}: {}", to_io_error(error)))
}

/// Runs `task` in a later turn of the browser's event loop.
fn schedule_task(window: &Window, task: impl FnOnce() + 'static) -> Result<(), String> {
    window
        .set_timeout_with_callback(Closure::once_into_js(task).unchecked_ref())
        .map(drop)
        .map_err(|error| format!("cannot set a timer: {}", to_io_error(error)))
}

fn to_io_error(error: JsValue) -> io::Error {
    match error.dyn_ref::<DomException>() {
        Some(exception) if exception.name() == "QuotaExceededError" => {
            io::Error::new(ErrorKind::QuotaExceeded, "the site's localStorage quota is full")
        }
        Some(exception) => {
            io::Error::other(format!("{}: {}", exception.name(), exception.message()))
        }
        None => io::Error::other(format!("{error:?}")),
    }
}
