//! A subscription: how one is opened, and how it is read.
//!
//! It takes a whole delivery under the node's lock and yields its messages without it.

use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use futures_core::Stream;
use rootcast_engine::{
    DeliveredMessage, Delivery, Pattern, Role, Scope, Selection, SubscriptionId, Task, TaskResponse,
};
use tokio::task::coop;

use super::{
    filter::Filter,
    handler::Handler,
    interest::{CheckedInterest, Interest, InterestPurpose},
    message::{Event, Gap, Message},
    node::Node,
    read_budget::ReadBudget,
};
use crate::{
    Content, Error, MessageId,
    runtime::{
        queues::QueueItem, response_handle::ResponseHandle, state::SharedNode,
        usage::SubscriptionDetails,
    },
    support::panics::{catch_panic, catch_panic_async},
};

/// How many messages a subscription's own filter may reject before other tasks get their turn.
const REJECTIONS_IN_A_ROW: usize = 64;

impl Node {
    /// Subscribes to a topic, a pattern or an [`Interest`], and returns once that is in force: every
    /// matching message published from then on is yielded, and perhaps a few from just before. While
    /// the root of its tree cannot be reached, it waits.
    ///
    /// In a pattern, a level `*` is any one level, and a final `**` is one or more. An [`Interest`]
    /// can hold several patterns, a filter and options.
    ///
    /// Cancel-safe: a cancelled call leaves no subscription.
    pub async fn subscribe(&self, interest: impl Into<Interest>) -> Result<Subscription, Error> {
        Subscription::open(self, interest.into(), InterestPurpose::Subscribe { session: 0 }).await
    }
}

/// The messages that match some patterns, each once and in its publisher's order. Dropping it unsubscribes.
///
/// Reading slowly slows its publishers. Not reading at all for the stall timeout lets them
/// go on, and what they no longer retain by the time reading resumes is reported as a
/// [`Gap`]. With [`Interest::never_slow`] they do not wait at all.
#[must_use = "dropping a subscription unsubscribes"]
pub struct Subscription {
    pub(crate) shared: Arc<SharedNode>,
    pub(super) id: SubscriptionId,
    selection: Selection,
    filter: Filter,
    /// Whether the filter is custom or has a trigger, so that each message must be checked here.
    is_opaque: bool,
    is_responder: bool,
    /// The delivery being read.
    current_delivery: Option<Delivery>,
    read_budget: ReadBudget,
    /// How many of its messages are left, so that the driver can tell slow reading from a stall.
    unread: Arc<AtomicUsize>,
}

impl Subscription {
    /// Returns once the subscription is in force. A cancelled call drops it, which unsubscribes.
    pub(crate) async fn open(
        node: &Node,
        interest: Interest,
        purpose: InterestPurpose,
    ) -> Result<Self, Error> {
        let (shared, registry) = (&node.inner.shared, Some(&node.inner.registry));
        let interest = interest.validate(purpose, node.namespace, &shared.settings, registry)?;
        Self::open_checked(shared, interest).await
    }

    pub(super) async fn open_checked(
        shared: &Arc<SharedNode>,
        CheckedInterest { patterns, definition, options, client }: CheckedInterest,
    ) -> Result<Self, Error> {
        let is_responder = matches!(options.role, Role::Responder { .. });
        let (session, never_slows) = (options.session, options.never_slows);
        let selection = Selection::from_iter(patterns.iter().cloned());
        let address = shared.until(|state| {
            if let Some(pattern) = state.subscriptions.repeated(session, &patterns) {
                return Some(Err(Error::AlreadySubscribed { pattern: pattern.as_str().into() }));
            }
            let (selection, options) = (selection.clone(), options.clone());
            let answer =
                state.try_input(|engine, now| engine.subscribe_with(now, selection, options));
            Error::unless_full(answer.map(|id| {
                let details = SubscriptionDetails {
                    client: client.clone(),
                    never_slows,
                    is_unattended: false,
                };
                state.subscriptions.insert(id, session, &patterns, details);
                state.engine.subscription_address(id)
            }))
        });
        let address = address.await?;
        let subscription = Self {
            shared: shared.clone(),
            id: address.subscription,
            selection,
            is_opaque: definition.is_opaque(),
            filter: Filter::new(shared.clone(), address, definition),
            is_responder,
            current_delivery: None,
            read_budget: ReadBudget::new(),
            unread: Arc::default(),
        };
        poll_fn(|cx| shared.lock().subscriptions.poll_in_force(address.subscription, cx)).await?;
        Ok(subscription)
    }

    /// What was subscribed to, in the order given. A pattern that its [`Session`](crate::Session) has
    /// dropped is listed until the next read.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        let topic = match self.selection.scope() {
            Scope::Topic(topic) => Some(topic.as_str()),
            Scope::Under(_) | Scope::Inbox(_) => None,
        };
        topic.into_iter().chain(self.selection.patterns().iter().map(Pattern::as_str))
    }

    /// Its filter, which can be changed while it runs, and from other tasks.
    pub fn live_filter(&self) -> Filter {
        self.filter.clone()
    }

    /// Says whether nobody is there to read it, as when it serves a client that has disconnected and
    /// may come back. Messages still arrive and can be read later, but their receipts are incomplete.
    ///
    /// It has no effect on a worker of a queue group, whose receipts wait for [`Message::confirm`].
    pub fn set_unattended(&self, is_unattended: bool) {
        let mut state = self.shared.lock();
        state.subscriptions.set_unattended(self.id, is_unattended);
        state.input(|engine, now| engine.set_unattended(now, self.id, is_unattended));
    }

    /// Waits for the next event. `None` means that the node has stopped or the session has dropped
    /// the subscription, and all that it had received has been read.
    ///
    /// Cancel-safe: a cancelled call takes no event.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next event, if one has already arrived. It can be called from any thread.
    pub fn try_next(&mut self) -> Option<Event> {
        match self.poll_event(None) {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        }
    }

    /// Calls `handler` with each event, at most `concurrency` at a time, in tasks of their own on
    /// the node's runtime. With a concurrency of 1 (or 0) events are handled in order.
    ///
    /// A message of a queue group is confirmed when its call returns. If that panics it goes to
    /// another worker; either way the handler goes on.
    ///
    /// ```
    /// use rootcast::{Event, Node};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rootcast::Error> {
    /// # let node = Node::builder().listen("127.0.0.1:0").start().await?;
    /// let printing = node.subscribe("news/*").await?.handle(4, |event| async move {
    ///     if let Event::Message(message) = event {
    ///         println!("{}: {:?}", message.topic(), message.payload());
    ///     }
    /// });
    /// # node.publish("news/today", "nothing").await?.await?;
    /// printing.stop().await;
    /// # node.shutdown().await
    /// # }
    /// ```
    pub fn handle<F, H>(self, concurrency: usize, mut handler: H) -> Handler
    where
        H: FnMut(Event) -> F + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        Handler::spawn(self.shared.runtime.clone(), self, concurrency, move |event| {
            let response_handle = match &event {
                Event::Message(message) => message.response_handle.clone(),
                _ => None,
            };
            let call = catch_panic("a handler", || handler(event));
            async move {
                match (response_handle, catch_panic_async("a handler", call).await) {
                    (Some(response_handle), Some(())) => response_handle.confirm(),
                    (Some(response_handle), None) => response_handle.hand_back(),
                    (None, _) => {}
                }
            }
        })
    }

    /// The fast path is for a message in the middle of a delivery, as most are. On that path, each
    /// move of a `Message` shows in a profile.
    #[inline]
    fn poll_event(&mut self, waker: Option<&Waker>) -> Poll<Option<Event>> {
        match &mut self.current_delivery {
            Some(delivery) if delivery.len() > 1 && !self.is_opaque => {
                self.unread.store(delivery.len() - 1, Relaxed);
                Poll::Ready(read(delivery).map(|(message, _)| Event::Message(message)))
            }
            _ => self.poll_slow_path(waker),
        }
    }

    #[inline(never)]
    fn poll_slow_path(&mut self, waker: Option<&Waker>) -> Poll<Option<Event>> {
        let mut rejections = 0;
        loop {
            let message = match self.current_delivery.is_some() {
                true => self.next_from_delivery(),
                false => {
                    let mut state = self.shared.lock();
                    match ready!(state.subscriptions.poll_item(self.id, waker)) {
                        Some(QueueItem::Delivery(delivery)) => {
                            state.subscriptions.open_delivery(
                                self.id,
                                &delivery,
                                self.unread.clone(),
                            );
                            self.current_delivery = Some(delivery);
                            continue;
                        }
                        Some(QueueItem::TasksWaiting) => {
                            let task =
                                state.input(|engine, now| (engine.take_task(now, self.id), now));
                            let Some((Some(task), now)) = task else { continue };
                            state.subscriptions.note_read(self.id, now);
                            // There may be more.
                            state.subscriptions.announce_tasks(self.id);
                            drop(state);
                            self.message_from_task(task)
                        }
                        Some(QueueItem::PatternsDropped(patterns)) => {
                            self.selection = self.selection.without(&patterns);
                            continue;
                        }
                        Some(QueueItem::Gap(gap)) => {
                            return Poll::Ready(Some(Event::Gap(Gap::new(gap))));
                        }
                        Some(QueueItem::Detached) => return Poll::Ready(Some(Event::Detached)),
                        Some(QueueItem::Attached) => return Poll::Ready(Some(Event::Attached)),
                        None => return Poll::Ready(None),
                    }
                }
            };
            if let Some(message) = message {
                return Poll::Ready(Some(Event::Message(message)));
            }
            rejections += 1;
            if let Some(waker) = waker.filter(|_| rejections == REJECTIONS_IN_A_ROW) {
                waker.wake_by_ref();
                return Poll::Pending;
            }
        }
    }

    /// `None` if the filter rejects the next message.
    fn next_from_delivery(&mut self) -> Option<Message> {
        let delivery = self.current_delivery.as_mut()?;
        let read = read(delivery);
        if delivery.len() > 0 {
            self.unread.store(delivery.len(), Relaxed);
        } else {
            let mut state = self.shared.lock();
            let now = state.input(|engine, now| {
                engine.consumed(now, self.id, delivery.cost());
                now
            });
            state.subscriptions.close_delivery(self.id, now.unwrap_or_default());
            self.current_delivery = None;
        }
        let (message, envelope) = read?;
        (!self.is_opaque || self.filter.admits(&message, &envelope)).then_some(message)
    }

    /// `None` if the filter rejects the task.
    fn message_from_task(&self, task: Task) -> Option<Message> {
        let Task { token, id, topic, pattern, envelope, payload, is_redelivered } = task;
        let response_handle =
            ResponseHandle::new(self.shared.clone(), token, is_redelivered, self.is_responder);
        let content = Content::decode(&envelope, payload);
        let mut message =
            Message { topic, pattern, id: MessageId(id), content, response_handle: None };
        if self.is_opaque && !self.filter.admits(&message, &envelope) {
            response_handle.respond_or_ignore(TaskResponse::Declined);
            return None;
        }
        message.response_handle = Some(response_handle);
        Some(message)
    }
}

/// The next message, and its envelope as it came.
#[inline(always)]
fn read(delivery: &mut Delivery) -> Option<(Message, Bytes)> {
    let (topic, pattern) = (delivery.topic().cloned(), delivery.pattern().cloned());
    let DeliveredMessage { id, envelope, payload } = delivery.next()?;
    let content = Content::decode(&envelope, payload);
    Some((
        Message { topic: topic?, pattern, id: MessageId(id), content, response_handle: None },
        envelope,
    ))
}

impl Stream for Subscription {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if self.read_budget.take_free() {
            return self.poll_event(Some(cx.waker()));
        }
        let budget = ready!(coop::poll_proceed(cx));
        let event = ready!(self.poll_event(Some(cx.waker())));
        self.read_budget.note_charged();
        budget.made_progress();
        Poll::Ready(event)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        if state.subscriptions.remove(self.id) {
            state.input(|engine, now| engine.unsubscribe(now, self.id));
        }
        // Wakes any `Filter::edit` that waits on this subscription.
        self.shared.changed.notify_waiters();
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("patterns", &Vec::from_iter(self.patterns()))
            .finish_non_exhaustive()
    }
}
