//! The queues that carry the engine's output to each subscription and responder.
//!
//! The engine bounds each queue by credit, which is returned when a delivery has been read through.
//! A task for a queue group stays in the engine until it is taken, so that it can still go to
//! another worker.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use rootcast_engine::{Backlog, Delivery, Gap, Pattern, Revision, SubscriptionId, Time};

use super::usage::SubscriptionDetails;
use crate::Error;

pub(crate) enum QueueItem {
    Delivery(Delivery),
    /// The engine may have a task for the subscription.
    TasksWaiting,
    Gap(Gap),
    Detached,
    Attached,
    /// The subscription's session has dropped these patterns.
    PatternsDropped(BTreeSet<Pattern>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum SubscriptionStatus {
    #[default]
    Joining,
    InForce,
    /// It was rejected, because its tree has this many triggers, workers and responders
    /// (`max_named`).
    OverLimit(usize),
    /// Its session has dropped it.
    Closed,
}

#[derive(Default)]
struct SubscriptionQueue {
    items: VecDeque<QueueItem>,
    status: SubscriptionStatus,
    has_tasks: bool,
    /// The last edit that is in force.
    revision: Option<Revision>,
    /// Its session and its patterns, if it belongs to a session.
    session: u64,
    session_patterns: Vec<Pattern>,
    details: SubscriptionDetails,
    /// When it last took a message or a task.
    read_at: Time,
    waker: Option<Waker>,
}

/// A delivery that a subscription has taken from its queue, and reads without the node's lock.
struct OpenDelivery {
    /// The subscription counts this down.
    unread: Arc<AtomicUsize>,
    /// What that was when it was last looked at.
    last_unread: usize,
    published: Time,
}

impl SubscriptionQueue {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// What waits for each of a node's subscriptions.
#[derive(Default)]
pub(crate) struct SubscriptionQueues {
    queues: HashMap<SubscriptionId, SubscriptionQueue>,
    /// The subscriptions that are in the middle of a delivery.
    reading: HashMap<SubscriptionId, OpenDelivery>,
    /// Counts the changes to the subscriptions and their patterns.
    version: u64,
    /// The patterns of each session.
    pub(crate) sessions: HashMap<u64, BTreeMap<Pattern, SubscriptionId>>,
    ended: bool,
}

impl SubscriptionQueues {
    pub(crate) fn insert(
        &mut self,
        id: SubscriptionId,
        session: u64,
        patterns: &[Pattern],
        details: SubscriptionDetails,
    ) {
        let mut queue = SubscriptionQueue { session, details, ..SubscriptionQueue::default() };
        self.version += 1;
        if let Some(held) = self.sessions.get_mut(&session) {
            held.extend(patterns.iter().map(|pattern| (pattern.clone(), id)));
            queue.session_patterns = patterns.into();
        }
        self.queues.insert(id, queue);
    }

    pub(crate) fn confirm(&mut self, id: SubscriptionId) {
        self.finish_joining(id, SubscriptionStatus::InForce);
    }

    pub(crate) fn reject(&mut self, id: SubscriptionId, limit: usize) {
        self.finish_joining(id, SubscriptionStatus::OverLimit(limit));
    }

    fn finish_joining(&mut self, id: SubscriptionId, status: SubscriptionStatus) {
        if let Some(queue) =
            self.queues.get_mut(&id).filter(|it| it.status == SubscriptionStatus::Joining)
        {
            queue.status = status;
            queue.wake();
        }
    }

    pub(crate) fn push(&mut self, id: SubscriptionId, item: QueueItem) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        match (queue.items.back(), item) {
            // These two take no credit, so a flapping link must not pile them up unread.
            (Some(QueueItem::Attached), QueueItem::Detached) => _ = queue.items.pop_back(),
            (_, item) => queue.items.push_back(item),
        }
        queue.wake();
    }

    pub(crate) fn announce_tasks(&mut self, id: SubscriptionId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.has_tasks = true;
            queue.wake();
        }
    }

    pub(crate) fn set_revision(&mut self, id: SubscriptionId, revision: Revision) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.revision = Some(revision);
        }
    }

    /// `None` while the edit is not in force, and may yet be.
    pub(crate) fn has_reached(
        &self,
        id: SubscriptionId,
        revision: Option<Revision>,
    ) -> Option<Result<(), Error>> {
        let number = |revision: Option<Revision>| revision.map(|revision| revision.0);
        match self.queues.get(&id) {
            Some(queue) if number(queue.revision) >= number(revision) => Some(Ok(())),
            _ => self.check_live(id).err().map(Err),
        }
    }

    pub(crate) fn check_live(&self, id: SubscriptionId) -> Result<(), Error> {
        match self.queues.get(&id) {
            _ if self.ended => Err(Error::ShutDown),
            Some(queue) if queue.status != SubscriptionStatus::Closed => Ok(()),
            _ => Err(Error::Unsubscribed),
        }
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn details(&self, id: SubscriptionId) -> Option<&SubscriptionDetails> {
        self.queues.get(&id).map(|queue| &queue.details)
    }

    pub(crate) fn set_unattended(&mut self, id: SubscriptionId, is_unattended: bool) {
        self.queues.entry(id).and_modify(|queue| queue.details.is_unattended = is_unattended);
    }

    pub(crate) fn note_read(&mut self, id: SubscriptionId, now: Time) {
        self.queues.entry(id).and_modify(|queue| queue.read_at = now);
    }

    pub(crate) fn read_at(&self, id: SubscriptionId) -> Time {
        self.queues.get(&id).map_or(Time::ZERO, |queue| queue.read_at)
    }

    /// A subscription begins to read a delivery, and counts `unread` down as it goes.
    pub(crate) fn open_delivery(
        &mut self,
        id: SubscriptionId,
        delivery: &Delivery,
        unread: Arc<AtomicUsize>,
    ) {
        unread.store(delivery.len(), Relaxed);
        let open =
            OpenDelivery { unread, last_unread: delivery.len(), published: delivery.published() };
        self.reading.insert(id, open);
    }

    pub(crate) fn close_delivery(&mut self, id: SubscriptionId, now: Time) {
        self.reading.remove(&id);
        self.note_read(id, now);
    }

    /// The subscriptions that have read part of a delivery since the last call.
    pub(crate) fn take_progress(&mut self, now: Time) -> Vec<SubscriptionId> {
        let has_read = |(id, open): (&SubscriptionId, &mut OpenDelivery)| {
            let unread = open.unread.load(Relaxed);
            (std::mem::replace(&mut open.last_unread, unread) != unread).then_some(*id)
        };
        let ids = Vec::from_iter(self.reading.iter_mut().filter_map(has_read));
        ids.iter().for_each(|id| self.note_read(*id, now));
        ids
    }

    /// The messages that a subscription has been given, and has not read.
    pub(crate) fn backlog(&self, id: SubscriptionId) -> Backlog {
        let open = self.reading.get(&id).map(|open| (open.unread.load(Relaxed), open.published));
        let items = self.queues.get(&id).into_iter().flat_map(|queue| &queue.items);
        let queued = items.filter_map(|item| match item {
            QueueItem::Delivery(delivery) => Some((delivery.len(), delivery.published())),
            _ => None,
        });
        let backlog =
            |(count, published)| Backlog { messages: count as u64, since: Some(published) };
        open.into_iter().chain(queued).map(backlog).fold(Backlog::default(), Backlog::and)
    }

    /// Ends every subscription after what it has queued.
    pub(crate) fn end(&mut self) {
        self.ended = true;
        self.queues.values_mut().for_each(SubscriptionQueue::wake);
    }

    pub(crate) fn poll_in_force(
        &mut self,
        id: SubscriptionId,
        cx: &Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let Some(queue) = self.queues.get_mut(&id) else {
            return Poll::Ready(Err(Error::ShutDown));
        };
        Poll::Ready(match queue.status {
            SubscriptionStatus::InForce => Ok(()),
            SubscriptionStatus::OverLimit(limit) => Err(Error::TooManyNamed { limit }),
            SubscriptionStatus::Closed => Err(Error::Unsubscribed),
            SubscriptionStatus::Joining if self.ended => Err(Error::ShutDown),
            SubscriptionStatus::Joining => {
                queue.waker = Some(cx.waker().clone());
                return Poll::Pending;
            }
        })
    }

    /// `None` means that the subscription has ended, and all of its items have been taken.
    pub(crate) fn poll_item(
        &mut self,
        id: SubscriptionId,
        waker: Option<&Waker>,
    ) -> Poll<Option<QueueItem>> {
        let Some(queue) = self.queues.get_mut(&id) else { return Poll::Ready(None) };
        let item = queue.items.pop_front();
        if item.is_some() || self.ended || queue.status == SubscriptionStatus::Closed {
            return Poll::Ready(item);
        }
        if std::mem::take(&mut queue.has_tasks) {
            return Poll::Ready(Some(QueueItem::TasksWaiting));
        }
        if let Some(waker) = waker {
            queue.waker = Some(waker.clone());
        }
        Poll::Pending
    }

    /// Forgets a subscription whose handle is gone, and returns whether the engine still has it.
    pub(crate) fn remove(&mut self, id: SubscriptionId) -> bool {
        let Some(queue) = self.queues.remove(&id) else { return false };
        self.reading.remove(&id);
        self.version += 1;
        if let Some(held) = self.sessions.get_mut(&queue.session) {
            queue.session_patterns.iter().for_each(|pattern| _ = held.remove(pattern));
        }
        queue.status != SubscriptionStatus::Closed
    }

    /// The first of `new` that a session would then have twice.
    pub(crate) fn repeated<'a>(&self, session: u64, new: &'a [Pattern]) -> Option<&'a Pattern> {
        let (held, mut seen) = (self.sessions.get(&session)?, BTreeSet::new());
        new.iter().find(|pattern| held.contains_key(pattern) || !seen.insert(*pattern))
    }

    /// Takes patterns from the subscriptions that have them in a session, and closes each that has
    /// none left. Returns what each subscription lost, since the engine must be told once for each:
    /// a change there costs time in proportion to all of the subscription's patterns.
    pub(crate) fn drop_patterns(
        &mut self,
        session: u64,
        patterns: &[Pattern],
    ) -> BTreeMap<SubscriptionId, BTreeSet<Pattern>> {
        let mut dropped = BTreeMap::<_, BTreeSet<_>>::new();
        let Some(held) = self.sessions.get_mut(&session) else { return dropped };
        for (pattern, id) in patterns.iter().filter_map(|pattern| held.remove_entry(pattern)) {
            dropped.entry(id).or_default().insert(pattern);
        }
        self.version += 1;
        for (id, patterns) in &dropped {
            let Some(queue) = self.queues.get_mut(id) else { continue };
            queue.session_patterns.retain(|held| !patterns.contains(held));
            match queue.session_patterns.is_empty() {
                true => queue.status = SubscriptionStatus::Closed,
                false => queue.items.push_front(QueueItem::PatternsDropped(patterns.clone())),
            }
            queue.wake();
        }
        dropped
    }
}
