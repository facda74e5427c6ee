//! The queues that carry the engine's output to each subscription and responder.
//!
//! The engine bounds each queue by credit, which is returned when a delivery has been read through.
//! What is for one of a group stays in the engine until it is taken, so that it can still go to another.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};

use rootcast_engine::{Delivery, Pattern, Revision, SubscriptionId, Task};

use crate::{Error, Event, state::State};

pub(crate) enum Item {
    Delivery(Delivery),
    Task(Task),
    Notice(Event),
    /// Its session has dropped this pattern.
    Narrowed(BTreeSet<Pattern>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Standing {
    #[default]
    Joining,
    InForce,
    /// It was turned away, since its tree has this many that must be known by name.
    Crowded(usize),
    /// Its session has dropped it.
    Closed,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<Item>,
    standing: Standing,
    has_tasks: bool,
    /// The last edit that is in force.
    revision: Option<Revision>,
    /// What it holds in its session, if it has one.
    held: Vec<(u64, Pattern)>,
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
    pub(crate) reading: HashMap<SubscriptionId, Arc<AtomicBool>>,
    /// The patterns of each session.
    pub(crate) sessions: HashMap<u64, BTreeMap<Pattern, SubscriptionId>>,
    ended: bool,
}

impl Subscriptions {
    pub(crate) fn insert(&mut self, id: SubscriptionId, session: u64, patterns: &[Pattern]) {
        let mut queue = Queue::default();
        if let Some(held) = self.sessions.get_mut(&session) {
            held.extend(patterns.iter().map(|pattern| (pattern.clone(), id)));
            queue.held.extend(patterns.iter().map(|pattern| (session, pattern.clone())));
        }
        self.queues.insert(id, queue);
    }

    pub(crate) fn confirm(&mut self, id: SubscriptionId) {
        self.decide(id, Standing::InForce);
    }

    pub(crate) fn turn_away(&mut self, id: SubscriptionId, limit: usize) {
        self.decide(id, Standing::Crowded(limit));
    }

    fn decide(&mut self, id: SubscriptionId, standing: Standing) {
        if let Some(queue) = self.queues.get_mut(&id).filter(|it| it.standing == Standing::Joining)
        {
            queue.standing = standing;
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

    pub(crate) fn announce_tasks(&mut self, id: SubscriptionId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.has_tasks = true;
            queue.wake();
        }
    }

    pub(crate) fn reach(&mut self, id: SubscriptionId, revision: Revision) {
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
            Some(queue) if queue.standing != Standing::Closed => Ok(()),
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
        self.queues.values_mut().for_each(Queue::wake);
    }

    pub(crate) fn poll_in_force(
        &mut self,
        id: SubscriptionId,
        cx: &Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let Some(queue) = self.queues.get_mut(&id) else {
            return Poll::Ready(Err(Error::ShutDown));
        };
        Poll::Ready(match queue.standing {
            Standing::InForce => Ok(()),
            Standing::Crowded(limit) => Err(Error::TooManyNamed { limit }),
            Standing::Closed => Err(Error::Unsubscribed),
            Standing::Joining if self.ended => Err(Error::ShutDown),
            Standing::Joining => {
                queue.waker = Some(cx.waker().clone());
                return Poll::Pending;
            }
        })
    }
}

impl State {
    pub(crate) fn poll_item(
        &mut self,
        id: SubscriptionId,
        waker: Option<&Waker>,
    ) -> Poll<Option<Item>> {
        loop {
            let Subscriptions { queues, ended, .. } = &mut self.subscriptions;
            let Some(queue) = queues.get_mut(&id) else { return Poll::Ready(None) };
            let item = queue.items.pop_front();
            if item.is_some() || *ended || queue.standing == Standing::Closed {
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
                return Poll::Ready(Some(Item::Task(task)));
            }
        }
    }

    /// Forgets a subscription whose handle is gone.
    pub(crate) fn unsubscribe(&mut self, id: SubscriptionId) {
        let Some(queue) = self.subscriptions.queues.remove(&id) else { return };
        self.subscriptions.reading.remove(&id);
        for (session, pattern) in queue.held {
            self.subscriptions.sessions.get_mut(&session).map(|held| held.remove(&pattern));
        }
        if queue.standing != Standing::Closed {
            self.input(|engine, now| engine.unsubscribe(now, id));
        }
    }

    /// Takes patterns from the subscriptions that have them in a session, and ends each with its last.
    /// Returns how many were held. A subscription is changed once, as that costs as much as all its patterns.
    pub(crate) fn drop_patterns(&mut self, session: u64, patterns: Vec<Pattern>) -> usize {
        let Some(held) = self.subscriptions.sessions.get_mut(&session) else { return 0 };
        let mut dropped = BTreeMap::<_, BTreeSet<_>>::new();
        for (pattern, id) in patterns.iter().filter_map(|pattern| held.remove_entry(pattern)) {
            dropped.entry(id).or_default().insert(pattern);
        }
        let count = dropped.values().map(BTreeSet::len).sum();
        for (id, patterns) in dropped {
            let Some(queue) = self.subscriptions.queues.get_mut(&id) else { continue };
            queue.held.retain(|(_, held)| !patterns.contains(held));
            queue.wake();
            if queue.held.is_empty() {
                queue.standing = Standing::Closed;
                self.input(|engine, now| engine.unsubscribe(now, id));
            } else {
                queue.items.push_front(Item::Narrowed(patterns.clone()));
                self.input(|engine, now| engine.drop_patterns(now, id, &patterns));
            }
        }
        count
    }
}
