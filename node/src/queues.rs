//! The queues that carry the engine's output to each subscription and responder.
//!
//! The engine bounds each queue by credit, which is returned when a delivery has been read through.
//! A task for a queue group stays in the engine until it is taken, so that it can still go to
//! another worker.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use rootcast_engine::{Delivery, Pattern, Revision, SubscriptionId, Task};

use crate::{Error, Event, state::NodeState};

pub(crate) enum QueueItem {
    Delivery(Delivery),
    Task(Task),
    Notice(Event),
    /// Its session has dropped this pattern.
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
    /// Its patterns with the id of its session, if it belongs to one.
    session_patterns: Vec<(u64, Pattern)>,
    waker: Option<Waker>,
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
    /// The subscriptions in the middle of a delivery, each with the flag that it sets on taking a
    /// message.
    pub(crate) reading: HashMap<SubscriptionId, Arc<AtomicBool>>,
    /// The patterns of each session.
    pub(crate) sessions: HashMap<u64, BTreeMap<Pattern, SubscriptionId>>,
    ended: bool,
}

impl SubscriptionQueues {
    pub(crate) fn insert(&mut self, id: SubscriptionId, session: u64, patterns: &[Pattern]) {
        let mut queue = SubscriptionQueue::default();
        if let Some(held) = self.sessions.get_mut(&session) {
            held.extend(patterns.iter().map(|pattern| (pattern.clone(), id)));
            queue
                .session_patterns
                .extend(patterns.iter().map(|pattern| (session, pattern.clone())));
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
            // Notices take no credit, so a flapping link must not pile them up unread.
            (Some(QueueItem::Notice(Event::Attached)), QueueItem::Notice(Event::Detached)) => {
                queue.items.pop_back();
            }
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

    /// The subscriptions that have read part of a delivery since the last call.
    pub(crate) fn take_progress(&self) -> impl Iterator<Item = SubscriptionId> {
        self.reading.iter().filter(|(_, flag)| flag.swap(false, Relaxed)).map(|(id, _)| *id)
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
}

impl NodeState {
    pub(crate) fn poll_item(
        &mut self,
        id: SubscriptionId,
        waker: Option<&Waker>,
    ) -> Poll<Option<QueueItem>> {
        loop {
            let SubscriptionQueues { queues, ended, .. } = &mut self.subscriptions;
            let Some(queue) = queues.get_mut(&id) else { return Poll::Ready(None) };
            let item = queue.items.pop_front();
            if item.is_some() || *ended || queue.status == SubscriptionStatus::Closed {
                return Poll::Ready(item);
            }
            if !std::mem::take(&mut queue.has_tasks) {
                if let Some(waker) = waker {
                    queue.waker = Some(waker.clone());
                }
                return Poll::Pending;
            }
            if let Some(task) = self.input(|engine, now| engine.take_task(now, id)).flatten() {
                self.subscriptions.announce_tasks(id);
                return Poll::Ready(Some(QueueItem::Task(task)));
            }
        }
    }

    /// Forgets a subscription whose handle is gone.
    pub(crate) fn unsubscribe(&mut self, id: SubscriptionId) {
        let Some(queue) = self.subscriptions.queues.remove(&id) else { return };
        self.subscriptions.reading.remove(&id);
        for (session, pattern) in queue.session_patterns {
            self.subscriptions.sessions.get_mut(&session).map(|held| held.remove(&pattern));
        }
        if queue.status != SubscriptionStatus::Closed {
            self.input(|engine, now| engine.unsubscribe(now, id));
        }
    }

    /// Takes patterns from the subscriptions that have them in a session, and ends each
    /// subscription that has none left. Returns how many patterns were removed. Each subscription
    /// is changed only once, because a change costs time in proportion to all its patterns.
    pub(crate) fn drop_patterns(&mut self, session: u64, patterns: Vec<Pattern>) -> usize {
        let Some(held) = self.subscriptions.sessions.get_mut(&session) else { return 0 };
        let mut dropped = BTreeMap::<_, BTreeSet<_>>::new();
        for (pattern, id) in patterns.iter().filter_map(|pattern| held.remove_entry(pattern)) {
            dropped.entry(id).or_default().insert(pattern);
        }
        let count = dropped.values().map(BTreeSet::len).sum();
        for (id, patterns) in dropped {
            let Some(queue) = self.subscriptions.queues.get_mut(&id) else { continue };
            queue.session_patterns.retain(|(_, held)| !patterns.contains(held));
            queue.wake();
            if queue.session_patterns.is_empty() {
                queue.status = SubscriptionStatus::Closed;
                self.input(|engine, now| engine.unsubscribe(now, id));
            } else {
                queue.items.push_front(QueueItem::PatternsDropped(patterns.clone()));
                self.input(|engine, now| engine.drop_patterns(now, id, &patterns));
            }
        }
        count
    }
}
