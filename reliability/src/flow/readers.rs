//! A *reader* is a subscription as flows see it: a bounded queue, and what it is owed.

use std::{collections::BTreeMap, time::Duration};

use rootcast_base::{Time, invariant};

use super::overflow::{OverflowBuffer, OverflowShare};
use crate::SubscriptionId;

/// A queue that is full for less time than this has only met a burst.
const SLOW_AFTER: Duration = Duration::from_millis(100);

/// The subscriptions that a node has on one tree. A later one has a higher id.
#[derive(Debug, Default)]
pub struct FlowReaders {
    pub(super) all: BTreeMap<SubscriptionId, FlowReader>,
    /// The readers whose queues are full and that hold their publishers back, with when they last read.
    behind: BTreeMap<SubscriptionId, Time>,
}

/// What a subscription is owed, and how much more it can take.
#[derive(Debug)]
pub(crate) struct FlowReader {
    /// When the subscription was requested.
    began: Time,
    wants_from: Time,
    in_force_since: Option<Time>,
    queued: usize,
    /// Since when its queue has been full or nearly so, and what it held then.
    backed_up: Option<(Time, usize)>,
    /// It has stalled, and holds nobody back until it reads again.
    is_stalled: bool,
    /// Set for a `never_slow` subscription. When its queue and this share are both full, it lags,
    /// and later catches up by replay as far as retention allows.
    overflow_share: Option<OverflowShare>,
    /// Whether a flow has moved on without it, so that flows must be woken when it reads.
    is_lagging: bool,
    /// Whether no application is reading it, so that its queued messages do not count as delivered.
    is_unattended: bool,
}

impl FlowReaders {
    /// Adds a reader that is requested at `now`, and also wants what is retained from `since` before
    /// that. A reader that is given the overflow buffer never slows anyone.
    pub fn insert(
        &mut self,
        id: SubscriptionId,
        now: Time,
        since: Duration,
        overflow: Option<OverflowBuffer>,
    ) {
        let new = FlowReader {
            began: now,
            wants_from: now - since,
            in_force_since: None,
            queued: 0,
            backed_up: None,
            is_stalled: false,
            overflow_share: overflow.map(OverflowShare::new),
            is_lagging: false,
            is_unattended: false,
        };
        self.all.insert(id, new);
    }

    /// Forgets a reader.
    pub fn remove(&mut self, id: SubscriptionId) {
        self.all.remove(&id);
        self.behind.remove(&id);
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Which there are.
    pub fn ids(&self) -> impl Iterator<Item = SubscriptionId> {
        self.all.keys().copied()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn get(&self, id: SubscriptionId) -> Option<&FlowReader> {
        self.all.get(&id)
    }

    /// From now on the reader is owed every message. Returns whether it was not in force before.
    pub fn put_in_force(&mut self, id: SubscriptionId, now: Time) -> bool {
        let pending = self.all.get_mut(&id).filter(|it| it.in_force_since.is_none());
        pending.map(|it| it.in_force_since = Some(now)).is_some()
    }

    /// The readers that are owed every message.
    pub fn in_force(&self) -> impl Iterator<Item = SubscriptionId> {
        self.all.iter().filter(|(_, it)| it.in_force_since.is_some()).map(|(id, _)| *id)
    }

    /// The readers that are owed a message which was published at this time.
    pub fn in_force_before(&self, time: Time) -> Vec<SubscriptionId> {
        let owed = self.all.iter().filter(|(_, it)| it.in_force_since.is_some_and(|at| at < time));
        owed.map(|(id, _)| *id).collect()
    }

    /// The application is reading, and has taken this much. Returns whether flows were waiting.
    pub fn consumed(&mut self, id: SubscriptionId, cost: usize) -> bool {
        let Some(reader) = self.all.get_mut(&id) else { return false };
        reader.set_queued(reader.queued.saturating_sub(cost));
        std::mem::take(&mut reader.is_stalled)
            | std::mem::take(&mut reader.is_lagging)
            | self.behind.remove(&id).is_some()
    }

    /// While a reader is unattended, the messages that are queued for it get incomplete receipts.
    pub fn set_unattended(&mut self, id: SubscriptionId, is_unattended: bool) {
        if let Some(reader) = self.all.get_mut(&id) {
            reader.is_unattended = is_unattended;
        }
    }

    /// Notes that a reader has no room. Returns whether it holds its publishers back.
    pub(super) fn fall_behind(&mut self, id: SubscriptionId, now: Time) -> bool {
        let Some(reader) = self.all.get_mut(&id).filter(|it| !it.is_stalled) else { return false };
        reader.backed_up.get_or_insert((now, reader.queued));
        self.behind.entry(id).or_insert(now);
        true
    }

    /// The earliest time at which a reader that holds its publishers back last read.
    pub fn stuck_since(&self) -> Option<Time> {
        self.behind.values().min().copied()
    }

    /// The latest such time.
    pub(super) fn last_read(&self) -> Option<Time> {
        self.behind.values().max().copied()
    }

    /// Lets the publishers go on without the readers that have stalled, and returns whether any has.
    pub fn mark_stalled(&mut self, has_stalled: impl Fn(Time) -> bool) -> bool {
        let stalled = self.behind.extract_if(.., |_, since| has_stalled(*since));
        stalled.map(|(id, _)| self.all.get_mut(&id).map(|it| it.is_stalled = true)).count() > 0
    }

    /// What these readers take of the node's overflow buffer.
    pub fn overflow_bytes(&self) -> usize {
        self.all.values().flat_map(|it| &it.overflow_share).map(OverflowShare::bytes).sum()
    }

    /// Checks the overflow shares, and that only readers that may hold publishers back do so.
    pub fn check_invariants(&self) -> Result<(), String> {
        for id in self.behind.keys() {
            invariant!(self.get(*id).is_some_and(|it| !it.is_stalled && !it.never_slows()), id);
        }
        for (id, reader) in &self.all {
            let Some(share) = &reader.overflow_share else { continue };
            share.check_invariants(reader.queued).map_err(|error| format!("{id:?}: {error}"))?;
        }
        Ok(())
    }
}

impl FlowReader {
    pub(super) fn wants_from(&self) -> Time {
        self.wants_from
    }

    /// The time from which the reader is owed the messages of a flow that is new to it. `None`
    /// while it is not in force, unless it asked for past messages.
    pub(super) fn owed_since(&self) -> Option<Time> {
        if self.wants_from < self.began { Some(self.wants_from) } else { self.in_force_since }
    }

    pub(super) fn in_force_since(&self) -> Option<Time> {
        self.in_force_since
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    /// From when it counts as slow, unless it empties half of its queue first.
    pub(super) fn slow_at(&self) -> Option<Time> {
        self.backed_up.map(|(since, _)| since + SLOW_AFTER)
    }

    pub(super) fn is_unattended(&self) -> bool {
        self.is_unattended
    }

    pub(super) fn never_slows(&self) -> bool {
        self.overflow_share.is_some()
    }

    pub(super) fn note_lagging(&mut self) {
        self.is_lagging = true;
    }

    /// Whether most of a replay would fit its queue.
    pub(super) fn is_ready_for_replay(&self, queue_bytes: usize) -> bool {
        self.queued <= queue_bytes / 4
    }

    pub(super) fn has_room(&self, queue_bytes: usize) -> bool {
        self.queued < queue_bytes
            || self.overflow_share.as_ref().is_some_and(OverflowShare::has_room)
    }

    pub(super) fn charge(&mut self, cost: usize) {
        self.set_queued(self.queued + cost);
    }

    fn set_queued(&mut self, queued: usize) {
        self.queued = queued;
        self.backed_up.take_if(|(_, full)| queued < *full / 2);
        self.overflow_share.iter_mut().for_each(|overflow_share| overflow_share.cover(queued));
    }
}
