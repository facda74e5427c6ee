//! The queue groups that count in one tree. A stream is treated as a group whose workers are its
//! replicas.
//!
//! When a worker goes, each of its entries that no other worker of the group has *lingers* for the
//! retention age, without an address. A lingering entry is interest of the node that keeps it, so
//! the tree stays and its publishers learn of it. It ends early when a worker has that entry again.
//!
//! The root keeps the lingering entries. Any other node notes departures only while the root may
//! not have seen its workers, and hands what it keeps to its parent or, if it is leaving the ring,
//! to its successor. So the entries follow the root role with their deadlines.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hasher},
    sync::{Arc, OnceLock},
};

use rootcast_base::{NodeId, Rare, Time, earliest, invariant, invariant_eq};
use rootcast_filter::Pattern;
use rootcast_overlay::Edge;
use rootcast_reliability::Revision;

use super::{
    context::InterestContext,
    group_snapshot::{GroupSnapshot, MAX_BYTES, Overflow, cost, is_listable},
    subtree::SubtreeInterest,
};
use crate::{
    context::Context,
    interest::{
        counts::count,
        entry::{InterestEntry, InterestSpec, Predicate, Role},
    },
    wire::{Control, encode},
};

#[derive(Debug, Default)]
pub(super) struct TreeGroups {
    live: LiveEntries,
    /// None of these is among the live entries.
    lingering: BTreeMap<Arc<InterestSpec>, Time>,
    lingering_size: usize,
    overflow: Option<Overflow<Time>>,
    /// Whether a live entry was added during the overflow. The digest does not cover such an entry.
    has_grown: bool,
    /// Whether the subtree's interest has yet to follow a change of what lingers.
    needs_listing: bool,
    /// The edge on which the root has been sent this subtree's workers.
    covered_by: Option<Edge>,
    handover: Option<Handover>,
    snapshot: OnceLock<GroupSnapshot>,
}

/// The entries of the workers at and below this node, without their addresses.
#[derive(Debug, Default, PartialEq)]
struct LiveEntries {
    /// How many workers have each.
    workers: BTreeMap<Arc<InterestSpec>, usize>,
    size: usize,
    /// The XOR of their hashes.
    digest: u64,
}

#[derive(Debug)]
struct Handover {
    /// The parent and the edge to it, or the successor.
    to: (NodeId, Option<Edge>),
    id: Revision,
    unacked_parts: usize,
    /// Whether more has begun to linger since the parts were sent.
    is_outdated: bool,
}

/// The entry that tells publishers of an overflow: an unknown group may want any message.
fn overflow_entry() -> Arc<InterestSpec> {
    let pattern = Pattern::new("**").expect("that is a pattern");
    let role = Role::Worker { group: Role::UNKNOWN_GROUP.into() };
    Arc::new(InterestSpec { pattern, predicate: Predicate::ALL, role, address: None })
}

impl LiveEntries {
    /// Returns whether that added the entry, or removed it.
    fn set(&mut self, spec: &Arc<InterestSpec>, is_in: bool) -> bool {
        let has_changed = count(&mut self.workers, spec, is_in);
        if has_changed {
            self.size = if is_in { self.size + cost(spec) } else { self.size - cost(spec) };
            let mut hasher = DefaultHasher::new();
            hasher.write(&encode(spec, Vec::new()));
            self.digest ^= hasher.finish();
        }
        has_changed
    }
}

impl TreeGroups {
    pub fn is_empty(&self) -> bool {
        self.live.workers.is_empty() && !self.lingers() && !self.needs_listing
    }

    fn lingers(&self) -> bool {
        !self.lingering.is_empty() || self.overflow.is_some()
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.lingering.values().copied().min(), self.overflow.map(|it| it.until)])
    }

    pub fn snapshot(&self) -> &GroupSnapshot {
        self.snapshot.get_or_init(|| {
            let lingering = self.lingering.iter().map(|(spec, at)| (spec.clone(), Some(*at)));
            let live = self.live.workers.keys();
            let is_listed = self.live.size + self.lingering_size <= MAX_BYTES
                && live.clone().all(|spec| is_listable(spec));
            let live = is_listed.then_some(live).into_iter().flatten();
            GroupSnapshot {
                entries: lingering.chain(live.map(|spec| (spec.clone(), None))).collect(),
                unlisted: (!is_listed).then_some(self.live.digest),
                overflow: self.overflow,
            }
        })
    }

    /// Lets another node's groups linger here, unless their workers are here.
    pub fn take_over(&mut self, snapshot: &GroupSnapshot, cx: &Context) {
        let latest = cx.now + cx.settings.retention_age;
        let entries = snapshot.entries.iter();
        for (spec, until) in entries.filter(|(it, _)| it.may_linger() && it.address.is_none()) {
            let until = until.unwrap_or(latest).min(latest);
            if !self.linger(spec, until) {
                self.add_overflow(Overflow { until, digest: None });
            }
        }
        let unlisted = snapshot.unlisted.map(|it| Overflow { until: latest, digest: Some(it) });
        for Overflow { until, digest } in snapshot.overflow.into_iter().chain(unlisted) {
            self.add_overflow(Overflow { until: until.min(latest), digest });
        }
    }

    /// Returns false if the entry is past the limit.
    fn linger(&mut self, spec: &Arc<InterestSpec>, until: Time) -> bool {
        if self.live.workers.contains_key(spec) {
            return true;
        }
        if let Some(deadline) = self.lingering.get_mut(spec) {
            *deadline = until.max(*deadline);
        } else if is_listable(spec) && self.lingering_size + cost(spec) <= MAX_BYTES {
            self.lingering.insert(spec.clone(), until);
            self.lingering_size += cost(spec);
        } else {
            return false;
        }
        self.note_growth();
        true
    }

    fn add_overflow(&mut self, new: Overflow<Time>) {
        self.has_grown &= self.overflow.is_some();
        let old = self.overflow.unwrap_or(new);
        let digest = new.digest.filter(|_| old.digest == new.digest);
        self.overflow = Some(Overflow { until: old.until.max(new.until), digest });
        self.note_growth();
    }

    fn note_growth(&mut self) {
        self.needs_listing = true;
        self.snapshot.take();
        self.handover.iter_mut().for_each(|handover| handover.is_outdated = true);
    }

    /// Follows the workers that have come and gone, ends what has expired, and lists the rest in
    /// the subtree's interest.
    pub fn advance(&mut self, subtree: &mut SubtreeInterest, cx: &mut InterestContext<'_>) {
        let edge = cx.subscribers.parent().map(|(_, edge)| edge);
        let is_covered = edge.is_some() && edge == self.covered_by;
        self.follow_workers(subtree, is_covered, cx.context);
        let is_connected = cx.subscribers.path_state().disconnected_since().is_none();
        self.covered_by = edge.filter(|_| is_connected);

        let (now, live) = (cx.context.now, &self.live);
        let ended = self.lingering.extract_if(.., |spec, until| {
            *until <= now || (self.needs_listing && live.workers.contains_key(spec))
        });
        let ended_size: usize = ended.map(|(spec, _)| cost(&spec)).sum();
        self.lingering_size -= ended_size;
        let overflow =
            self.overflow.take_if(|it| it.until <= now || it.digest == Some(live.digest));
        if std::mem::take(&mut self.needs_listing) || ended_size > 0 || overflow.is_some() {
            self.snapshot.take();
            subtree.set_lingering(self.lingering_entries());
        }
    }

    fn lingering_entries(&self) -> BTreeSet<InterestEntry> {
        let specs = self.lingering.keys().cloned().chain(self.overflow.map(|_| overflow_entry()));
        specs.map(InterestEntry::Matching).collect()
    }

    /// Departures are left to the root if this subtree `is_covered`.
    fn follow_workers(
        &mut self,
        subtree: &mut SubtreeInterest,
        is_covered: bool,
        cx: &mut Context,
    ) {
        let (digest_before, mut has_grown) = (self.live.digest, false);
        let mut departed = Vec::new();
        for (entry, is_in) in subtree.take_worker_changes() {
            let spec = entry.without_address();
            if self.live.set(&spec, is_in) {
                self.snapshot.take();
                has_grown |= is_in;
                self.needs_listing |= is_in && self.lingering.contains_key(&spec);
            }
            // A worker that is still listed has only edited its filter.
            if !is_in && !is_covered && !entry.address.is_some_and(|it| subtree.has_address(it)) {
                departed.push(spec);
            }
        }
        self.has_grown = has_grown || (self.has_grown && self.overflow.is_some());
        let until = cx.now + cx.settings.retention_age;
        let digest = self.overflow.map_or(Some(digest_before), |it| it.digest);
        let digest = digest.filter(|_| !self.has_grown);
        for spec in departed {
            if !self.linger(&spec, until) {
                self.add_overflow(Overflow { until, digest });
            }
        }
    }

    /// Sends what lingers here to the parent, which has been sent the subtree's workers already. A
    /// leaving member with no parent sends its successor the workers' entries too.
    pub fn hand_over(&mut self, cx: &mut InterestContext<'_>) {
        let parent = cx.subscribers.parent().map(|(parent, edge)| (parent, Some(edge)));
        let successor = || Some((cx.transport.ring().successor_on_leave(cx.key)?, None));
        let recipient = parent.or_else(successor);
        self.handover.take_if(|it| Some(it.to) != recipient.map(|(to, edge)| (to.id, edge)));
        let Some((to, edge)) = recipient else { return };
        let is_due = match &self.handover {
            Some(handover) => handover.unacked_parts == 0 && self.lingers(),
            None => self.lingers() || edge.is_none(),
        };
        if !is_due {
            return;
        }
        cx.context.rare.note(Rare::GroupsHandedOver);
        let parts = match edge {
            Some(_) => self.snapshot().lingering().to_wire(cx.context.now),
            None => self.snapshot().to_wire(cx.context.now),
        };
        let (id, unacked_parts) = (cx.local.next_revision(), parts.len());
        self.handover = Some(Handover { to: (to.id, edge), id, unacked_parts, is_outdated: false });
        parts.into_iter().for_each(|part| cx.send(to, Control::Groups(cx.key, id, part)));
    }

    /// A peer has taken over one part.
    pub fn handle_ack(&mut self, from: NodeId, id: Revision) {
        let is_awaited =
            |it: &&mut Handover| (it.to.0, it.id) == (from, id) && it.unacked_parts > 0;
        let Some(handover) = self.handover.as_mut().filter(is_awaited) else { return };
        handover.unacked_parts -= 1;
        if handover.unacked_parts == 0 && !handover.is_outdated {
            self.lingering.clear();
            (self.lingering_size, self.overflow, self.needs_listing) = (0, None, true);
            self.snapshot.take();
        }
    }

    /// Compares the groups with the workers' `entries` in the subtree's interest.
    pub fn check_invariants<'a>(
        &self,
        entries: impl Iterator<Item = &'a Arc<InterestSpec>>,
    ) -> Result<(), String> {
        let (mut live, mut lingering) = (LiveEntries::default(), BTreeSet::new());
        for spec in entries {
            match spec.address {
                Some(_) => _ = live.set(&spec.without_address(), true),
                None => _ = lingering.insert(InterestEntry::Matching(spec.clone())),
            }
        }
        invariant_eq!(self.live, live);
        invariant!(!self.needs_listing && self.lingering_entries().is_subset(&lingering));
        invariant!(self.lingering.keys().all(|spec| !live.workers.contains_key(spec)));
        invariant_eq!(self.lingering_size, self.lingering.keys().map(|it| cost(it)).sum::<usize>());
        invariant!(self.lingering_size <= MAX_BYTES);
        Ok(())
    }
}
