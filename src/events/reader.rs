//! A queue of events that the game polls once per frame or awaits, as an alternative to listeners.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use serde::de::DeserializeOwned;

use super::Event;
use super::bus::Events;
use super::envelope::EventEnvelope;
use super::routes::EventFilter;
use crate::limits;
use crate::util::{Problem, Subscription, lock, opaque_debug};

/// Receives each event emitted after its creation, once and in order of emission.
///
/// Readers are independent of each other. One can merge several event types into the game's own
/// enum, and an event always comes before the unlock that it caused:
///
/// ```
/// use laurels::{Event, Events, Reader, Unlocked};
/// # use serde::{Deserialize, Serialize};
///
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Jumped;
/// impl Event for Jumped {
///     const NAME: &str = "player:jumped";
/// }
///
/// enum StateEvent {
///     Jumped(Jumped),
///     Unlocked(Unlocked),
/// }
///
/// let events = Events::new();
/// let mut reader = Reader::new(&events).with(StateEvent::Jumped).with(StateEvent::Unlocked);
/// events.send(&Jumped);
/// assert!(matches!(reader.read().next(), Some(StateEvent::Jumped(_))));
/// assert!(reader.read().next().is_none());
/// ```
///
/// A reader holds at most [`limits::READER_EVENTS`] unread events. Past that it drops the oldest,
/// counts them in [`missed`](Self::missed), and reports it to the error hook once.
pub struct Reader<T> {
    events: Events,
    queue: Arc<Mutex<Queue<T>>>,
    /// Swapped with the queue, so that the game's loop runs with no lock held.
    read_buffer: VecDeque<T>,
    subscriptions: Vec<Subscription>,
    /// Wakes a waiting task when the bus's last engine ends. It is made at the first wait.
    end_subscription: Option<Subscription>,
}

struct Queue<T> {
    unread: VecDeque<T>,
    capacity: usize,
    missed: u64,
    /// The task that last found the queue empty.
    waker: Option<Waker>,
}

impl Events {
    /// A reader of one event type. For several, see [`Reader`].
    pub fn reader<E: Event + DeserializeOwned + Clone + Send>(&self) -> Reader<E> {
        Reader::new(self).with(|event: E| event)
    }
}

impl<T: Send + 'static> Reader<T> {
    /// Creates a reader with no event types. Add them with [`with`](Self::with).
    pub fn new(events: &Events) -> Self {
        let queue = Queue {
            unread: VecDeque::new(),
            capacity: limits::READER_EVENTS,
            missed: 0,
            waker: None,
        };
        Self {
            events: events.clone(),
            queue: Arc::new(Mutex::new(queue)),
            read_buffer: VecDeque::new(),
            subscriptions: Vec::new(),
            end_subscription: None,
        }
    }

    /// Also reads events of type `E`, each passed through `wrap`, usually an enum variant.
    #[must_use]
    pub fn with<E: Event + DeserializeOwned + Clone>(
        mut self,
        wrap: impl Fn(E) -> T + Send + Sync + 'static,
    ) -> Self {
        let queue = Arc::clone(&self.queue);
        let push = move |event: &EventEnvelope<'_>| {
            let mut is_first_overflow = false;
            event.with_typed(|event: &E| {
                let item = wrap(event.clone());
                let mut queue = lock(&queue);
                let evicted = queue.push(item);
                // A game that has set the capacity itself expects to lose events.
                is_first_overflow = evicted.is_some()
                    && (queue.missed, queue.capacity) == (1, limits::READER_EVENTS);
                let waker = queue.waker.take();
                // `evicted` must be dropped after the lock is released.
                drop(queue);
                waker.into_iter().for_each(Waker::wake);
            })?;
            if is_first_overflow {
                Err(Problem::ReaderFull { event: event.name.to_owned() })
            } else {
                Ok(())
            }
        };
        let filter = EventFilter::Reader(self.events.list_names::<E>());
        self.subscriptions.push(self.events.listen(filter, push));
        self
    }

    /// Sets the maximum number of unread events.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        lock(&self.queue).capacity = capacity;
        self
    }

    /// The unread events. Those emitted meanwhile, and those not taken, wait for the next read.
    pub fn read(&mut self) -> impl Iterator<Item = T> {
        let mut queue = lock(&self.queue);
        if self.read_buffer.is_empty() {
            std::mem::swap(&mut self.read_buffer, &mut queue.unread);
        } else {
            self.read_buffer.append(&mut queue.unread);
        }
        let excess = self.read_buffer.len().saturating_sub(queue.capacity);
        queue.missed += excess as u64;
        drop(queue);
        self.read_buffer.drain(..excess);
        std::iter::from_fn(|| self.read_buffer.pop_front())
    }

    /// Waits for the next unread event, on any runtime. Returns `None` if there is none and the
    /// bus's last engine has been disposed. On a bus that never had one, it only waits.
    ///
    /// It is cancel-safe: an event is consumed only by the poll that returns it.
    pub async fn recv(&mut self) -> Option<T> {
        poll_fn(|context| self.poll_recv(context)).await
    }

    /// As [`recv`](Self::recv), for a `Stream` or a manual future.
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Option<T>> {
        if let Some(event) = self.read_buffer.pop_front().or_else(|| self.read().next()) {
            return Poll::Ready(Some(event));
        }
        self.end_subscription.get_or_insert_with(|| {
            let queue = Arc::clone(&self.queue);
            self.events.on_end(move || {
                let waker = lock(&queue).waker.take();
                waker.into_iter().for_each(Waker::wake);
            })
        });
        let waker = context.waker().clone();
        let _replaced = lock(&self.queue).waker.replace(waker);
        // The end and the queue are checked in this order, and after the waker is stored.
        let has_ended = self.events.has_ended();
        match self.read().next() {
            None if !has_ended => Poll::Pending,
            event => Poll::Ready(event),
        }
    }

    /// The total number of events that were dropped because the reader was full.
    pub fn missed(&self) -> u64 {
        lock(&self.queue).missed
    }
}

impl<T> Queue<T> {
    /// Appends `item`. Returns the oldest event if that exceeds `capacity`.
    fn push(&mut self, item: T) -> Option<T> {
        self.unread.push_back(item);
        let is_full = self.unread.len() > self.capacity;
        self.missed += u64::from(is_full);
        if is_full { self.unread.pop_front() } else { None }
    }
}

opaque_debug!(Reader<T>, T);
