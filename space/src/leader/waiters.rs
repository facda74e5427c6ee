//! The calls that wait for a tuple, in the order that they came, and the watches.
//!
//! A new tuple is offered to every reader that waits for it, and is reserved for the first taker.
//! It is taken only when that taker polls again, so none is ever lost to a client that has died
//! while waiting.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use super::leases::{LeaseHolder, Leases};
use crate::{
    ChangeKind, Error,
    limits::{MAX_WAITERS, MAX_WAITING_BYTES, RENEWAL_INTERVAL, check_count, limit_exceeded},
    rows::{keys::VersionId, tuples::TupleRow},
    template::WireTemplate,
    wire::{LeaseId, TupleChange},
};

/// How long a tuple stays reserved for a taker that does not come for it.
const RESERVATION: Duration = RENEWAL_INTERVAL.saturating_mul(2);

/// A space version, and a sequence number in its wait queue.
type QueueKey = (VersionId, u64);
pub(super) type WatchFilter = (WireTemplate, Vec<ChangeKind>);

pub(super) struct Waiters {
    waits: Leases<QueueKey>,
    /// The waiters that have been offered nothing.
    queue: BTreeMap<QueueKey, Waiter>,
    offered: BTreeMap<QueueKey, (Waiter, TupleRow, Instant)>,
    reserved: HashMap<(VersionId, i64), LeaseId>,
    last_sequence: u64,
    /// The watches that have read the whole log, and are to be woken by the next matching change.
    watches: Leases<(VersionId, WatchFilter)>,
    bytes: usize,
    wakeups: Vec<LeaseId>,
}

struct Waiter {
    lease_id: LeaseId,
    template: WireTemplate,
    takes: bool,
    /// Whether there may be a match that it was not offered.
    must_search: bool,
}

/// The status of a waiting call when it polls.
pub(super) enum WaitStatus {
    /// There may be a match that it was not offered.
    MustSearch,
    /// No match has come since its last poll.
    Queued,
    /// This tuple was offered to it. It is back at its position in the queue, in case the tuple is
    /// gone.
    Offered(TupleRow),
}

pub(super) fn is_watched(
    (template, kinds): &WatchFilter,
    TupleChange { id, before, after, .. }: &TupleChange,
) -> bool {
    kinds.contains(&ChangeKind::of(before, after))
        && before.iter().chain(after).any(|fields| template.matches(*id, fields))
}

impl Waiters {
    pub fn new(lease: Duration, now: Instant) -> Self {
        let (waits, watches) = (Leases::new(lease, now), Leases::new(lease, now));
        let (queue, offered, reserved, last_sequence, bytes, wakeups) = Default::default();
        Self { waits, queue, offered, reserved, last_sequence, watches, bytes, wakeups }
    }

    pub fn set_time(&mut self, now: Instant) {
        self.waits.set_time(now);
        self.watches.set_time(now);
    }

    pub fn is_empty(&self) -> bool {
        self.waits.len() + self.watches.len() == 0
    }

    /// The version of each wait, and of each watch.
    pub fn versions(&self) -> [Vec<VersionId>; 2] {
        let (waits, watches) = (self.waits.iter(), self.watches.iter());
        [waits.map(|(_, it)| it.0).collect(), watches.map(|(_, it)| it.0).collect()]
    }

    /// Whether a wait or a watch has nothing to look at, and will be woken when it has.
    pub fn is_idle(&self, lease_id: LeaseId) -> bool {
        let waiter = self.waits.get(lease_id).and_then(|key| self.queue.get(key));
        waiter.is_some_and(|it| !it.must_search) || self.watches.get(lease_id).is_some()
    }

    pub fn renew(&mut self, lease_id: LeaseId, version_id: VersionId) -> WaitStatus {
        let Some(key) = self.waits.renew(lease_id).copied().filter(|key| key.0 == version_id)
        else {
            return WaitStatus::MustSearch;
        };
        let Some((waiter, row)) = self.withdraw_offer(key) else {
            return if self.is_idle(lease_id) {
                WaitStatus::Queued
            } else {
                WaitStatus::MustSearch
            };
        };
        self.queue.insert(key, Waiter { must_search: true, ..waiter });
        WaitStatus::Offered(row)
    }

    fn withdraw_offer(&mut self, key: QueueKey) -> Option<(Waiter, TupleRow)> {
        let (waiter, row, _) = self.offered.remove(&key)?;
        if self.reserved.get(&(key.0, row.id)) == Some(&waiter.lease_id) {
            self.reserved.remove(&(key.0, row.id));
        }
        Some((waiter, row))
    }

    /// Adds a waiter that has found nothing to the queue. One that is queued already keeps its position.
    pub fn enqueue(
        &mut self,
        lease_id: LeaseId,
        holder: LeaseHolder,
        version_id: VersionId,
        template: &WireTemplate,
        takes: bool,
    ) -> Result<(), Error> {
        if let Some(key) = self.waits.get(lease_id) {
            self.queue.entry(*key).and_modify(|waiter| waiter.must_search = false);
        } else {
            self.charge(self.waits.len(), template)?;
            self.last_sequence += 1;
            self.waits.insert(lease_id, holder, (version_id, self.last_sequence));
            let waiter = Waiter { lease_id, template: template.clone(), takes, must_search: false };
            self.queue.insert((version_id, self.last_sequence), waiter);
        }
        Ok(())
    }

    fn charge(&mut self, count: usize, template: &WireTemplate) -> Result<(), Error> {
        check_count("the host's waiting calls, or its watches, would be", count, MAX_WAITERS)?;
        if self.bytes + template.size() > MAX_WAITING_BYTES {
            return Err(limit_exceeded("the templates that wait at the host would be", "64 MiB"));
        }
        self.bytes += template.size();
        Ok(())
    }

    /// Ends a wait or a watch, and returns the tuple that was reserved for it.
    pub fn remove(&mut self, lease_id: LeaseId) -> Option<(VersionId, i64)> {
        self.bytes -= self.watches.remove(lease_id).map_or(0, |(_, (template, _))| template.size());
        let key = self.waits.remove(lease_id)?;
        let (waiter, row) = match self.withdraw_offer(key) {
            Some((waiter, row)) => (waiter, Some(row)),
            None => (self.queue.remove(&key)?, None),
        };
        self.bytes -= waiter.template.size();
        row.filter(|_| waiter.takes).map(|row| (key.0, row.id))
    }

    /// Whether any wait on a version has been offered nothing.
    pub fn has_queue(&self, version_id: VersionId) -> bool {
        self.queue.range((version_id, 0)..=(version_id, u64::MAX)).next().is_some()
    }

    pub fn is_reserved(&self, version_id: VersionId, id: i64) -> bool {
        self.reserved.contains_key(&(version_id, id))
    }

    /// Offers waiters a tuple that is new, has changed, or is free again.
    pub fn offer(&mut self, version_id: VersionId, row: &TupleRow) {
        // An updated tuple stays reserved for its waiter as long as it still matches.
        let holder =
            self.reserved.get(&(version_id, row.id)).and_then(|lease_id| self.waits.get(*lease_id));
        let holder = holder.and_then(|key| self.offered.get(key));
        let mut is_free = holder.is_none_or(|(it, ..)| !it.template.matches(row.id, &row.fields));
        if is_free {
            self.reserved.remove(&(version_id, row.id));
        }
        let is_offered = |_: &QueueKey, waiter: &mut Waiter| {
            let is_offered =
                (is_free || !waiter.takes) && waiter.template.matches(row.id, &row.fields);
            is_free &= !(is_offered && waiter.takes);
            is_offered
        };
        for (key, waiter) in
            self.queue.extract_if((version_id, 0)..=(version_id, u64::MAX), is_offered)
        {
            self.wakeups.push(waiter.lease_id);
            self.reserved.extend(waiter.takes.then_some(((version_id, row.id), waiter.lease_id)));
            self.offered.insert(key, (waiter, row.clone(), self.waits.now() + RESERVATION));
        }
    }

    pub fn watch(
        &mut self,
        lease_id: LeaseId,
        holder: LeaseHolder,
        version_id: VersionId,
        filter: WatchFilter,
    ) -> Result<(), Error> {
        if self.watches.renew(lease_id).is_none() {
            self.charge(self.watches.len(), &filter.0)?;
            self.watches.insert(lease_id, holder, (version_id, filter));
        }
        Ok(())
    }

    pub fn wake_watches(&mut self, version_id: VersionId, changed: &TupleChange) {
        let affected =
            self.watches.iter().filter(|(_, it)| it.0 == version_id && is_watched(&it.1, changed));
        for lease_id in Vec::from_iter(affected.map(|(lease_id, _)| lease_id)) {
            self.remove(lease_id);
            self.wakeups.push(lease_id);
        }
    }

    /// Wakes all waits and watches on a version, after more changes than are worth matching.
    pub fn wake_all(&mut self, version_id: VersionId) {
        for (_, waiter) in self.queue.range_mut((version_id, 0)..=(version_id, u64::MAX)) {
            waiter.must_search = true;
            self.wakeups.push(waiter.lease_id);
        }
        let watches = self.watches.iter().filter(|(_, it)| it.0 == version_id);
        for lease_id in Vec::from_iter(watches.map(|(lease_id, _)| lease_id)) {
            self.remove(lease_id);
            self.wakeups.push(lease_id);
        }
    }

    /// The waits and watches on a space version that follow the latest version.
    pub fn following(&mut self, version_id: VersionId) -> Vec<LeaseId> {
        let waits = self.waits.following().filter(|(_, it)| it.0 == version_id).map(|it| it.0);
        let watches = self.watches.following().filter(|(_, it)| it.0 == version_id).map(|it| it.0);
        waits.chain(watches).collect()
    }

    /// Moves the waits and watches that follow the latest version to its copy. A wait keeps its
    /// position in the queue, and its reserved tuple.
    pub fn move_to_copy(&mut self, from: VersionId, to: VersionId) {
        for (lease_id, key) in self.waits.following().filter(|(_, key)| key.0 == from) {
            let old = std::mem::replace(key, (to, key.1));
            if let Some(waiter) = self.queue.remove(&old) {
                self.queue.insert(*key, waiter);
            } else if let Some(offer) = self.offered.remove(&old) {
                if self.reserved.get(&(from, offer.1.id)) == Some(&lease_id) {
                    self.reserved.remove(&(from, offer.1.id));
                    self.reserved.insert((to, offer.1.id), lease_id);
                }
                self.offered.insert(*key, offer);
            }
        }
        self.watches.following().filter(|(_, it)| it.0 == from).for_each(|(_, it)| it.0 = to);
    }

    pub fn reserved_ids(&self, version_id: VersionId) -> impl Iterator<Item = i64> {
        self.reserved.keys().filter(move |key| key.0 == version_id).map(|key| key.1)
    }

    pub fn held_by(&self, user: &str) -> impl Iterator<Item = LeaseId> {
        self.waits.held_by(user).chain(self.watches.held_by(user))
    }

    /// Tells the lease's client to poll again at once.
    pub fn wake(&mut self, lease_id: LeaseId) {
        self.wakeups.push(lease_id);
    }

    /// The waits and watches whose lease has expired, and the takers whose reservation has.
    pub fn expired(&self) -> impl Iterator<Item = LeaseId> {
        let now = self.waits.now();
        let unclaimed =
            self.offered.values().filter(move |(waiter, _, until)| waiter.takes && *until < now);
        unclaimed
            .map(|(waiter, ..)| waiter.lease_id)
            .chain(self.waits.expired())
            .chain(self.watches.expired())
    }

    pub fn take_wakeups(&mut self) -> Vec<LeaseId> {
        std::mem::take(&mut self.wakeups)
    }
}
