//! Joining the ring.
//!
//! A joiner has a `Find` routed to its own id, and greets the leaves that this turns up. Each of
//! them hands over the trees whose root the joiner becomes, and then welcomes it. Until all have,
//! the joiner routes no tree. It then passes on the trees that are not its own, and is the root of
//! nothing until its neighbours that are joining at the same time have done so too.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rootcast_base::{Contact, NodeId, Rare, Time, earliest};

use super::{
    Ring, RingContext, RingMessage, RingOutput, RingPhase,
    message::{Find, JoinStage, KeyLookup, MAX_CONTACTS},
    unknowns::Unknowns,
};
use crate::Key;

/// How long a member that is in its own join list waits for the others.
const FOUNDING_DELAY: Duration = Duration::from_secs(1);

/// How many lookups wait for a joiner to be able to route them.
const MAX_LOOKUPS_HELD: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Joiner {
    next_dial: Time,
    /// Whether this node is in its own join list. If so, it may start a cluster alone at
    /// `found_at`.
    may_found: bool,
    found_at: Time,
    is_all_welcomed: bool,
    welcomed_by: BTreeSet<NodeId>,
    /// The neighbours that are joining too, and whose `AllWelcomed` this node waits for.
    awaited: BTreeSet<NodeId>,
    /// The joiners that may be waiting for this node's `AllWelcomed`.
    waiting: BTreeMap<NodeId, Contact>,
    /// What each leaf does not know of its trees.
    unknowns: BTreeMap<NodeId, Unknowns<Time>>,
    /// The leaves that were joining too, and so may not have learnt that yet.
    fellow_joiners: BTreeSet<NodeId>,
    rows: Vec<Contact>,
    lookups: Vec<KeyLookup>,
}

impl Joiner {
    pub fn new(now: Time) -> Self {
        Self { next_dial: now, found_at: now + FOUNDING_DELAY, ..Self::default() }
    }

    /// What the former roots on one side did not know. They are the leaves up to the first that was
    /// not joining.
    fn inherited<'a>(&self, nearest_first: impl Iterator<Item = &'a Contact>) -> Unknowns<Time> {
        let mut all = Unknowns::default();
        for leaf in nearest_first {
            all = all.and(self.unknowns.get(&leaf.id).copied().unwrap_or_default());
            if !self.fellow_joiners.contains(&leaf.id) {
                break;
            }
        }
        all
    }

    pub fn hold(&mut self, lookup: KeyLookup) {
        self.lookups.push(lookup);
        self.lookups.truncate(MAX_LOOKUPS_HELD);
    }
}

impl Find {
    pub(super) fn new(seeker: Contact, wants_rows: bool) -> Self {
        Self { seeker, rows: wants_rows.then(Vec::new), next_row: 0 }
    }

    /// Replaces the sender's own entries by its contact as the link knows it. A node that listens
    /// on a wildcard address does not know its IP.
    pub(super) fn sent_by(mut self, from: Contact) -> Self {
        let named = self.rows.iter_mut().flatten().chain([&mut self.seeker]);
        named.filter(|contact| contact.id == from.id).for_each(|contact| *contact = from);
        self
    }
}

impl Ring {
    fn join(&mut self) -> Option<&mut Joiner> {
        match &mut self.phase {
            RingPhase::Joining(join) => Some(join),
            RingPhase::Active | RingPhase::Leaving => None,
        }
    }

    /// Whether a joiner has had all its welcomes.
    pub(super) fn is_all_welcomed(&self) -> bool {
        matches!(&self.phase, RingPhase::Joining(join) if join.is_all_welcomed)
    }

    /// Whether a joiner has not found a member to join yet.
    fn is_seeking(&self) -> bool {
        !self.is_active() && self.leaves.all().is_empty() && self.greeted.is_empty()
    }

    pub fn handle_seed(&mut self, seed: Contact, cx: &mut RingContext<'_>) {
        if seed.id == self.me {
            self.join().into_iter().for_each(|join| join.may_found = true);
        } else if self.is_active() {
            self.search.note_seed(seed.id);
            self.merge_with(seed, cx);
        } else if self.is_seeking() && !self.is_leaving() {
            self.search.note_seed(seed.id);
            cx.send(seed, RingMessage::Find(Find::new(cx.me, true)));
        }
    }

    pub(super) fn seek(&mut self, cx: &mut RingContext<'_>) {
        let is_seeking = self.is_seeking();
        let Some(join) = self.join().filter(|_| is_seeking) else { return };
        if join.may_found && join.found_at <= cx.now {
            cx.rare.note(Rare::FoundedAlone);
            // An earlier cluster at these addresses has taken its records with it.
            self.note_departures_lost(cx);
            self.activate(cx);
            self.search.dial_seeds_often(cx);
        } else if join.next_dial <= cx.now {
            join.next_dial = cx.now + cx.settings.repair_pace;
            cx.output.push(RingOutput::DialSeeds);
        }
    }

    pub(super) fn join_deadline(&self, join: &Joiner) -> Option<Time> {
        let deadline = earliest([Some(join.next_dial), join.may_found.then_some(join.found_at)]);
        deadline.filter(|_| self.is_seeking())
    }

    pub(super) fn handle_find(&mut self, mut find: Find, cx: &mut RingContext<'_>) {
        let seeker = find.seeker;
        if seeker.id == self.me || !seeker.is_member() {
            return;
        }
        if self.is_seeking() {
            let may_found = self.join().is_some_and(|join| join.may_found);
            return cx.send(seeker, RingMessage::NotYet { may_found });
        }
        let key = Key::from(seeker.id);
        let hop = self.next_hop(key, |id| id == seeker.id);
        if let Some(rows) = &mut find.rows {
            // The seeker can use the rows for the digits that its id shares with ours. The last of
            // those rows could come from this node or from the next hop. Either may have the
            // fresher one, as a join address or as an entry of many tables, so half of the seekers
            // get it from each.
            let gives_last = hop.is_none() || seeker.id.bits().is_multiple_of(2);
            let end = key.shared_digits(self.me) + usize::from(gives_last);
            rows.extend((find.next_row.into()..end).flat_map(|row| self.table.row(row)));
            rows.push(cx.me);
            rows.truncate(MAX_CONTACTS);
            find.next_row = find.next_row.max(end as u8);
        }
        match hop {
            Some(hop) => cx.send(hop, RingMessage::Find(find)),
            // A member that only checks whether this is another ring needs no answer if it is the
            // same ring.
            None if find.rows.is_none() && self.leaves.get(seeker.id).is_some() => {}
            None => {
                let (leaves, rows) = (self.leaves.all().to_vec(), find.rows.unwrap_or_default());
                cx.send(seeker, RingMessage::Found { leaves, rows });
            }
        }
    }

    pub(super) fn handle_found(
        &mut self,
        from: Contact,
        leaves: Vec<Contact>,
        mut rows: Vec<Contact>,
        cx: &mut RingContext<'_>,
    ) {
        if let Some(join) = self.join() {
            rows.retain(|member| member.id != from.id);
            join.rows = rows;
        }
        self.consider(leaves.into_iter().chain([from]), cx);
    }

    /// Of members that start together with one join list, the lowest id starts the cluster.
    pub(super) fn handle_not_yet(&mut self, from: Contact, may_found: bool, cx: &RingContext<'_>) {
        let goes_first = may_found && from.id < self.me;
        if let Some(join) = self.join().filter(|_| goes_first) {
            join.found_at = cx.now + FOUNDING_DELAY + cx.settings.repair_pace;
        }
    }

    /// The join stage to report to a peer. A peer that is told `AwaitingWelcomes` is later sent
    /// `AllWelcomed`.
    pub(super) fn tell_stage(&mut self, to: Contact) -> JoinStage {
        match self.join() {
            None => JoinStage::Active,
            Some(join) if join.is_all_welcomed => JoinStage::AllWelcomed,
            Some(join) => {
                join.waiting.insert(to.id, to);
                JoinStage::AwaitingWelcomes
            }
        }
    }

    pub(super) fn note_stage(&mut self, id: NodeId, stage: JoinStage) {
        if let Some(join) = self.join().filter(|_| stage == JoinStage::Active) {
            join.waiting.remove(&id);
        }
        match self.join() {
            Some(join) if stage == JoinStage::AwaitingWelcomes => drop(join.awaited.insert(id)),
            _ => self.stop_waiting_for(id),
        }
    }

    pub(super) fn stop_waiting_for(&mut self, id: NodeId) {
        if let Some(join) = self.join() {
            join.awaited.remove(&id);
        }
    }

    pub(super) fn note_unknowns(&mut self, id: NodeId, stage: JoinStage, unknowns: Unknowns<Time>) {
        if let Some(join) = self.join() {
            join.fellow_joiners.extend((stage != JoinStage::Active).then_some(id));
            let known = join.unknowns.entry(id).or_default();
            *known = known.and(unknowns);
        }
    }

    pub(super) fn note_welcome(&mut self, id: NodeId) {
        if let Some(join) = self.join() {
            join.welcomed_by.insert(id);
        }
    }

    /// Whether a leaf has handed over all that it must.
    pub(super) fn has_welcome(&self, id: NodeId) -> bool {
        match &self.phase {
            RingPhase::Joining(join) => join.welcomed_by.contains(&id),
            RingPhase::Active | RingPhase::Leaving => true,
        }
    }

    pub(super) fn advance_join(&mut self, cx: &mut RingContext<'_>) {
        let RingPhase::Joining(join) = &mut self.phase else { return };
        if self.leaves.all().is_empty() || !self.greeted.is_empty() {
            return;
        }
        if !std::mem::replace(&mut join.is_all_welcomed, true) {
            cx.output.push(RingOutput::Changed);
        }
        for (_, joiner) in std::mem::take(&mut join.waiting) {
            cx.send(joiner, RingMessage::AllWelcomed);
        }
        if join.awaited.iter().all(|id| self.leaves.get(*id).is_none()) {
            self.activate(cx);
        } else {
            cx.rare.note(Rare::JoinerAwaitedJoiner);
            // Not all awaited joiners are watched, and one may crash before it sends `AllWelcomed`.
            self.repair.want_sweep(cx);
        }
    }

    fn activate(&mut self, cx: &mut RingContext<'_>) {
        if let RingPhase::Joining(join) = std::mem::replace(&mut self.phase, RingPhase::Active) {
            // The handover is not complete if a former root was in grace itself, or never answered.
            let leaves = self.leaves.all().iter();
            let unknowns = self.unknowns(cx).and(join.inherited(leaves.clone()));
            let unknowns = unknowns.and(join.inherited(leaves.rev()));
            cx.rare.note_if(unknowns.publishers.is_some(), Rare::GraceInherited);
            self.doubt_all_keys(unknowns, cx);
            self.repair.postpone_upkeep(cx);
            self.introduce(join.rows, cx);
            join.lookups.into_iter().for_each(|lookup| self.handle_lookup(lookup, cx));
        }
        self.search.begin(cx);
        cx.output.push(RingOutput::Changed);
    }
}
