//! A *reader* is a subscription as streams see it: a bounded queue, and what it is owed.

use std::{collections::BTreeMap, time::Duration};

use rootcast_base::Time;

use super::spare::{Loan, Spare};
use crate::SubscriptionId;

/// The subscriptions that a node has on one tree. A later one has a higher id.
#[derive(Debug, Default)]
pub struct Readers {
    pub(super) all: BTreeMap<SubscriptionId, Reader>,
    /// Those whose queues are full and that hold their publishers back, with when they last read.
    behind: BTreeMap<SubscriptionId, Time>,
}

/// What a subscription is owed, and how much more it can take.
#[derive(Debug)]
pub(crate) struct Reader {
    began: Time,
    wants_from: Time,
    in_force_since: Option<Time>,
    queued: usize,
    /// It has stalled, and holds nobody back until it reads again.
    is_cut_loose: bool,
    /// If it never slows anyone. With no more room it is left behind, and catches up as best it can.
    loan: Option<Loan>,
    /// Some stream has left it behind, and has more for it when it has read.
    is_trailing: bool,
    /// Nobody is there to read it, so what is queued for it does not count as delivered.
    is_unattended: bool,
}

impl Readers {
    /// Adds one that is asked for at `now`, and also wants what is retained from so long before.
    /// One that is given spare room never slows anyone.
    pub fn insert(&mut self, id: SubscriptionId, now: Time, since: Duration, spare: Option<Spare>) {
        let new = Reader {
            began: now,
            wants_from: now - since,
            in_force_since: None,
            queued: 0,
            is_cut_loose: false,
            loan: spare.map(Loan::new),
            is_trailing: false,
            is_unattended: false,
        };
        self.all.insert(id, new);
    }

    /// Forgets one.
    pub fn remove(&mut self, id: SubscriptionId) {
        self.all.remove(&id);
        self.behind.remove(&id);
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn get(&self, id: SubscriptionId) -> Option<&Reader> {
        self.all.get(&id)
    }

    /// From now on one is owed every message. Returns whether that is news.
    pub fn put_in_force(&mut self, id: SubscriptionId, now: Time) -> bool {
        let pending = self.all.get_mut(&id).filter(|it| it.in_force_since.is_none());
        pending.map(|it| it.in_force_since = Some(now)).is_some()
    }

    /// Those that are owed every message.
    pub fn in_force(&self) -> impl Iterator<Item = SubscriptionId> {
        self.all.iter().filter(|(_, it)| it.in_force_since.is_some()).map(|(id, _)| *id)
    }

    /// The application is reading, and has taken this much. Returns whether streams were waiting.
    pub fn consumed(&mut self, id: SubscriptionId, cost: usize) -> bool {
        let Some(reader) = self.all.get_mut(&id) else { return false };
        reader.set_queued(reader.queued.saturating_sub(cost));
        std::mem::take(&mut reader.is_cut_loose)
            | std::mem::take(&mut reader.is_trailing)
            | self.behind.remove(&id).is_some()
    }

    /// While one is unattended, the messages that are queued for it get incomplete receipts.
    pub fn set_unattended(&mut self, id: SubscriptionId, is_unattended: bool) {
        if let Some(reader) = self.all.get_mut(&id) {
            reader.is_unattended = is_unattended;
        }
    }

    /// One has no room. Returns whether it holds its publishers back.
    pub(super) fn fall_behind(&mut self, id: SubscriptionId, now: Time) -> bool {
        let is_waited_for = self.get(id).is_some_and(|it| !it.is_cut_loose);
        if is_waited_for {
            self.behind.entry(id).or_insert(now);
        }
        is_waited_for
    }

    /// Since when the one that is longest behind has not read.
    pub fn stuck_since(&self) -> Option<Time> {
        self.behind.values().min().copied()
    }

    /// Lets the publishers go on without those that have stalled, and returns whether any has.
    pub fn cut_loose(&mut self, has_stalled: impl Fn(Time) -> bool) -> bool {
        let stalled = self.behind.extract_if(.., |_, since| has_stalled(*since));
        stalled.map(|(id, _)| self.all.get_mut(&id).map(|it| it.is_cut_loose = true)).count() > 0
    }
}

impl Reader {
    pub(super) fn began(&self) -> Time {
        self.began
    }

    pub(super) fn wants_from(&self) -> Time {
        self.wants_from
    }

    /// From when on it is to get the messages of a stream that it has not seen yet.
    pub(super) fn owed_since(&self) -> Option<Time> {
        if self.wants_from < self.began { Some(self.wants_from) } else { self.in_force_since }
    }

    pub(super) fn is_cut_loose(&self) -> bool {
        self.is_cut_loose
    }

    pub(super) fn is_unattended(&self) -> bool {
        self.is_unattended
    }

    pub(super) fn never_slows(&self) -> bool {
        self.loan.is_some()
    }

    pub(super) fn note_trailing(&mut self) {
        self.is_trailing = true;
    }

    /// Whether most of a replay would fit its queue.
    pub(super) fn is_hungry(&self, queue_bytes: usize) -> bool {
        self.queued <= queue_bytes / 4
    }

    pub(super) fn has_room(&self, queue_bytes: usize) -> bool {
        self.queued < queue_bytes || self.loan.as_ref().is_some_and(Loan::has_room)
    }

    pub(super) fn charge(&mut self, cost: usize) {
        self.set_queued(self.queued + cost);
    }

    fn set_queued(&mut self, queued: usize) {
        self.queued = queued;
        self.loan.iter_mut().for_each(|loan| loan.cover(queued));
    }
}
