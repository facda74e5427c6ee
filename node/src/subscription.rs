//! A subscription, and the queues that carry the engine's deliveries to it.
//!
//! A subscription takes a whole delivery under the node's lock and yields its messages without it.
//! The engine bounds each queue by credit, which is returned when a delivery has been read through.

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
};

use futures_core::Stream;
use rootcast_engine::{Delivery, Pattern, Scope, Selection, SubscriptionId};
use tokio::task::coop;

use crate::{Error, Event, Message, MessageId, state::Shared};

/// The messages that match some patterns, each once and in its publisher's order. Dropping it unsubscribes.
///
/// Reading slowly slows its publishers. Not reading at all for the stall timeout lets them
/// go on, and what they no longer retain by the time reading resumes is reported as a
/// [`Gap`](crate::Gap).
pub struct Subscription {
    shared: Arc<Shared>,
    id: SubscriptionId,
    selection: Selection,
    /// The delivery being read.
    in_hand: Option<Delivery>,
    progressed: Arc<AtomicBool>,
}

impl Subscription {
    /// `id` is new to the engine, and has its queue.
    pub(crate) fn new(shared: Arc<Shared>, id: SubscriptionId, selection: Selection) -> Self {
        Self { shared, id, selection, in_hand: None, progressed: Arc::default() }
    }

    /// Waits until the subscription is in force. Cancelling drops it, which unsubscribes.
    pub(crate) async fn in_force(self) -> Result<Self, Error> {
        poll_fn(|cx| self.shared.lock().subscriptions.poll_in_force(self.id, cx)).await?;
        Ok(self)
    }

    /// What was subscribed to, in the order given.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        let topic = match self.selection.scope() {
            Scope::Topic(topic) => Some(topic.as_str()),
            Scope::Under(_) | Scope::Inbox(_) => None,
        };
        topic.into_iter().chain(self.selection.patterns().iter().map(Pattern::as_str))
    }

    /// Waits for the next event. `None` means that the node has stopped and all that it had
    /// received has been read.
    ///
    /// Cancel-safe: a cancelled call takes no event.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next event, if one has already arrived.
    pub fn try_next(&mut self) -> Option<Event> {
        match self.poll_event(None) {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        }
    }

    fn poll_event(&mut self, waker: Option<&Waker>) -> Poll<Option<Event>> {
        loop {
            if let Some(message) = self.next_in_hand() {
                return Poll::Ready(Some(Event::Message(message)));
            }
            let mut state = self.shared.lock();
            match ready!(state.subscriptions.poll_item(self.id, waker)) {
                Some(Item::Delivery(delivery)) => {
                    state.subscriptions.reading.insert(self.id, self.progressed.clone());
                    self.in_hand = Some(delivery);
                }
                Some(Item::Notice(event)) => return Poll::Ready(Some(event)),
                None => return Poll::Ready(None),
            }
        }
    }

    fn next_in_hand(&mut self) -> Option<Message> {
        let delivery = self.in_hand.as_mut()?;
        let topic = delivery.topic()?.clone();
        let pattern = delivery.pattern().cloned();
        let message = delivery.next().map(|rootcast_engine::Record { id, payload, .. }| Message {
            topic,
            pattern,
            id: MessageId(id),
            payload,
        });
        if delivery.len() > 0 {
            self.progressed.store(true, Relaxed);
        } else {
            let mut state = self.shared.lock();
            state.subscriptions.reading.remove(&self.id);
            state.input(|engine, now| engine.consumed(now, self.id, delivery.cost()));
            self.in_hand = None;
        }
        message
    }
}

impl Stream for Subscription {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        // A reader with a long queue must let the I/O tasks on its thread run.
        let budget = ready!(coop::poll_proceed(cx));
        let event = ready!(self.get_mut().poll_event(Some(cx.waker())));
        budget.made_progress();
        Poll::Ready(event)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.subscriptions.queues.remove(&self.id);
        state.subscriptions.reading.remove(&self.id);
        state.input(|engine, now| engine.unsubscribe(now, self.id));
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("patterns", &Vec::from_iter(self.patterns()))
            .finish_non_exhaustive()
    }
}

pub(crate) enum Item {
    Delivery(Delivery),
    Notice(Event),
}

#[derive(Default)]
struct Queue {
    items: VecDeque<Item>,
    in_force: bool,
    waker: Option<Waker>,
}

impl Queue {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// What waits for each of a node's subscriptions.
#[derive(Default)]
pub(crate) struct Subscriptions {
    queues: HashMap<SubscriptionId, Queue>,
    /// Those in the middle of a delivery, each with the flag that it raises on taking a message.
    reading: HashMap<SubscriptionId, Arc<AtomicBool>>,
    ended: bool,
}

impl Subscriptions {
    pub(crate) fn insert(&mut self, id: SubscriptionId) {
        self.queues.insert(id, Queue::default());
    }

    pub(crate) fn confirm(&mut self, id: SubscriptionId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.in_force = true;
            queue.wake();
        }
    }

    pub(crate) fn push(&mut self, id: SubscriptionId, item: Item) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        match (queue.items.back(), item) {
            // Notices take no credit, so a flapping link must not pile them up unread.
            (Some(Item::Notice(Event::Attached)), Item::Notice(Event::Detached)) => {
                queue.items.pop_back();
            }
            (_, item) => queue.items.push_back(item),
        }
        queue.wake();
    }

    /// The subscriptions that have read part of a delivery since the last call.
    pub(crate) fn take_progress(&self) -> impl Iterator<Item = SubscriptionId> {
        self.reading.iter().filter(|(_, flag)| flag.swap(false, Relaxed)).map(|(id, _)| *id)
    }

    /// Ends every subscription after what it has queued.
    pub(crate) fn end(&mut self) {
        self.ended = true;
        self.queues.values_mut().for_each(Queue::wake);
    }

    fn poll_in_force(&mut self, id: SubscriptionId, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        match self.queues.get_mut(&id) {
            Some(queue) if queue.in_force => Poll::Ready(Ok(())),
            Some(queue) if !self.ended => {
                queue.waker = Some(cx.waker().clone());
                Poll::Pending
            }
            _ => Poll::Ready(Err(Error::ShutDown)),
        }
    }

    fn poll_item(&mut self, id: SubscriptionId, waker: Option<&Waker>) -> Poll<Option<Item>> {
        let Some(queue) = self.queues.get_mut(&id) else { return Poll::Ready(None) };
        let item = queue.items.pop_front();
        if item.is_some() || self.ended {
            return Poll::Ready(item);
        }
        if let Some(waker) = waker {
            queue.waker = Some(waker.clone());
        }
        Poll::Pending
    }
}
