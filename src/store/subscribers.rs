//! The subscribers of a store, and the two copies of the snapshot that they are called with.

use std::collections::BTreeSet;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::shared::Writer;
use crate::util::{HashMap, Key, Registry, Reporter};

type Callback<S> = Box<dyn FnMut(&S, &S) + Send>;
type ForEachChanged<S> = fn(&S, &S, &mut dyn FnMut(&str));

/// A snapshot, with the writer's version at the time of the copy.
pub(super) struct Versioned<P> {
    pub state: P,
    pub version: u64,
}

pub(super) struct Subscriber<S> {
    callback: Callback<S>,
    pub link: Arc<Link>,
    /// The snapshot at which it subscribed, which is its first `previous`.
    pub since: Option<Versioned<Arc<S>>>,
    /// If set, it is called only for changes in which the function visits this id.
    pub watched_id: Option<(Box<str>, ForEachChanged<S>)>,
}

/// What a subscriber shares with its [`Subscription`](crate::Subscription).
#[derive(Default)]
pub(super) struct Link {
    /// Set on unsubscribing, which a round in progress must see.
    pub is_cancelled: AtomicBool,
    /// Its key in the notifier, once it is there.
    key: OnceLock<Key>,
}

impl<S> Subscriber<S> {
    pub fn new(callback: impl FnMut(&S, &S) + Send + 'static, since: Option<Arc<S>>) -> Self {
        // It keeps this version only if the store has changed since, so no snapshot may have it.
        let since = since.map(|state| Versioned { state, version: u64::MAX });
        Self { callback: Box::new(callback), link: Arc::default(), since, watched_id: None }
    }

    fn is_cancelled(&self) -> bool {
        self.link.is_cancelled.load(Ordering::Acquire)
    }
}

/// The part that stays under the store's lock. It queues changes while the notifier is in use.
pub(super) struct Subscribers<S> {
    count: usize,
    added: Vec<Subscriber<S>>,
    removed: Vec<Arc<Link>>,
    /// `None` before the first subscriber, and during a round.
    notifier: Option<Box<Notifier<S>>>,
    is_notifying: bool,
}

impl<S> Default for Subscribers<S> {
    fn default() -> Self {
        let (added, removed) = Default::default();
        Self { count: 0, added, removed, notifier: None, is_notifying: false }
    }
}

impl<S> Subscribers<S> {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn add(&mut self, subscriber: Subscriber<S>) {
        self.count += 1;
        self.added.push(subscriber);
    }

    pub fn remove(&mut self, link: Arc<Link>) {
        self.count -= 1;
        self.removed.push(link);
    }

    pub fn needs_update(&self) -> bool {
        self.added.len() + self.removed.len() > 0 && !self.is_notifying
    }

    /// Applies the queued changes to the notifier. Drop the result with no lock held.
    #[must_use]
    pub fn update(&mut self) -> Vec<Subscriber<S>> {
        if !self.needs_update() {
            return Vec::new();
        }
        let notifier = self.notifier.get_or_insert_with(|| Box::new(Notifier::new()));
        let mut removed =
            Vec::from_iter(self.removed.drain(..).filter_map(|link| notifier.remove(&link)));
        removed.extend(self.added.extract_if(.., |subscriber| subscriber.is_cancelled()));
        self.added.drain(..).for_each(|subscriber| notifier.insert(subscriber));
        removed
    }

    pub fn take_notifier(&mut self) -> Option<Box<Notifier<S>>> {
        self.is_notifying = self.notifier.is_some();
        self.notifier.take()
    }

    pub fn return_notifier(&mut self, notifier: Box<Notifier<S>>) {
        (self.notifier, self.is_notifying) = (Some(notifier), false);
    }
}

/// The part that leaves the lock to call the subscribers.
pub(super) struct Notifier<S> {
    subscribers: Registry<Subscriber<S>>,
    /// The subscribers to every change, in order. It may have keys that were removed.
    unfiltered: Vec<Key>,
    by_watched_id: HashMap<Box<str>, BTreeSet<Key>>,
    for_each_changed: Option<ForEachChanged<S>>,
    /// The subscribers to call in the next round, if any subscriber watches an id.
    recipients: Vec<Key>,
    next: Option<Versioned<Box<S>>>,
    previous: Option<Versioned<Box<S>>>,
}

impl<S> Notifier<S> {
    fn new() -> Self {
        Self {
            subscribers: Registry::default(),
            unfiltered: Vec::new(),
            by_watched_id: HashMap::default(),
            for_each_changed: None,
            recipients: Vec::new(),
            next: None,
            previous: None,
        }
    }

    fn insert(&mut self, subscriber: Subscriber<S>) {
        let (link, watched_id) = (Arc::clone(&subscriber.link), subscriber.watched_id.clone());
        let key = *link.key.get_or_init(|| self.subscribers.insert(subscriber));
        let Some((id, for_each_changed)) = watched_id else { return self.unfiltered.push(key) };
        self.by_watched_id.entry(id).or_default().insert(key);
        self.for_each_changed = Some(for_each_changed);
        // It subscribed at a snapshot of its own, which the next round's diff does not cover.
        self.recipients.push(key);
    }

    fn remove(&mut self, link: &Link) -> Option<Subscriber<S>> {
        let key = *link.key.get()?;
        let subscriber = self.subscribers.remove(key)?;
        if let Some((id, _)) = &subscriber.watched_id
            && let Some(keys) = self.by_watched_id.get_mut(id)
        {
            keys.remove(&key);
            if keys.is_empty() {
                self.by_watched_id.remove(id);
            }
        }
        for keys in [&mut self.unfiltered, &mut self.recipients] {
            if keys.len() > 2 * self.subscribers.len() {
                keys.retain(|key| self.subscribers.contains(*key));
            }
        }
        if self.subscribers.len() == 0 {
            (self.next, self.previous) = (None, None);
        }
        Some(subscriber)
    }

    /// Makes `next` the `previous`, and refreshes the other copy. Call it under the lock.
    #[inline]
    pub fn prepare(&mut self, writer: &impl Writer<Snapshot = S>)
    where
        S: Clone,
    {
        mem::swap(&mut self.next, &mut self.previous);
        let version = writer.get_version();
        match &mut self.next {
            Some(copy) => {
                S::clone_from(&mut copy.state, writer.get_snapshot());
                copy.version = version;
            }
            None => {
                let state = Box::new(writer.get_snapshot().clone());
                self.next = Some(Versioned { state, version });
            }
        }
    }

    /// Calls the subscribers that the change concerns, in subscription order, with no lock held.
    #[inline]
    pub fn notify(&mut self, reporter: &Reporter) {
        let keys = if self.by_watched_id.is_empty() {
            &self.unfiltered
        } else {
            self.collect_recipients();
            &self.recipients
        };
        let Some(next) = &self.next else { return };
        for key in keys {
            let Some(subscriber) = self.subscribers.get_mut(*key) else { continue };
            let since = subscriber.since.take();
            let (previous, version) = match (&since, &self.previous) {
                (Some(since), _) => (&*since.state, since.version),
                (None, Some(shared)) => (&*shared.state, shared.version),
                (None, None) => continue,
            };
            if version != next.version && !subscriber.is_cancelled() {
                reporter
                    .run_guarded("a subscriber", || (subscriber.callback)(&next.state, previous));
            }
        }
        self.recipients.clear();
    }

    #[inline(never)]
    fn collect_recipients(&mut self) {
        if let (Some(for_each_changed), Some(next), Some(previous)) =
            (self.for_each_changed, &self.next, &self.previous)
        {
            for_each_changed(&next.state, &previous.state, &mut |id| {
                self.recipients.extend(self.by_watched_id.get(id).into_iter().flatten());
            });
        }
        self.recipients.extend(&self.unfiltered);
        self.recipients.sort_unstable();
        self.recipients.dedup();
    }
}
