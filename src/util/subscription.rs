//! The handle that keeps a callback subscribed, and the ordered registry of callbacks.

use slotmap::{DefaultKey, SlotMap};

/// Keeps a callback subscribed. Dropping it unsubscribes.
///
/// A call that is already running on another thread may still finish.
#[must_use = "dropping this unsubscribes at once: bind it to a name, or call `.detach()` to keep it"]
pub struct Subscription(Option<Box<dyn FnOnce() + Send + Sync>>);

impl Subscription {
    pub(crate) fn new(unsubscribe: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(unsubscribe)))
    }

    /// Keeps the callback for as long as the store or bus lives.
    pub fn detach(mut self) {
        self.0 = None;
    }

    /// Ends the subscription, as dropping it does.
    pub fn unsubscribe(self) {}
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Some(unsubscribe) = self.0.take() {
            unsubscribe();
        }
    }
}

crate::util::opaque_debug!(Subscription);

/// Identifies an entry of a [`Registry`]. Keys sort in insertion order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    /// Slot order is not insertion order once slots are reused, so this number goes first.
    sequence_number: u64,
    slot: DefaultKey,
}

pub(crate) struct Registry<T> {
    slots: SlotMap<DefaultKey, (u64, T)>,
    last_sequence_number: u64,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { slots: SlotMap::new(), last_sequence_number: 0 }
    }
}

impl<T> Registry<T> {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.slots.contains_key(key.slot)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.slots.get_mut(key.slot).map(|(_, entry)| entry)
    }

    pub fn insert(&mut self, entry: T) -> Key {
        self.last_sequence_number += 1;
        Key {
            sequence_number: self.last_sequence_number,
            slot: self.slots.insert((self.last_sequence_number, entry)),
        }
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.slots.remove(key.slot).map(|(_, entry)| entry)
    }

    /// Returns the entries in insertion order.
    pub fn list_in_order(&self) -> Vec<(Key, &T)> {
        let mut entries =
            Vec::from_iter(self.slots.iter().map(|(slot, (sequence_number, entry))| {
                (Key { sequence_number: *sequence_number, slot }, entry)
            }));
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }
}
