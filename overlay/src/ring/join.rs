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
    Phase, Ring, RingMessage,
    message::{Find, Lookup, MAX_CONTACTS, Stage},
};
use crate::{Key, RingOutput, turn::RingTurn};

/// How long a member that is in its own join list waits for the others.
const FOUNDING_DELAY: Duration = Duration::from_secs(1);

/// How many lookups wait for a joiner to be able to route them.
const MAX_LOOKUPS_HELD: usize = 256;

#[derive(Debug)]
pub(super) struct Join {
    next_knock: Time,
    /// Whether this node is in its own join list, and the earliest that it may start alone.
    may_found: bool,
    found_at: Time,
    is_gathered: bool,
    welcomed_by: BTreeSet<NodeId>,
    /// The joiners that this one waits for, and those that may wait for it.
    awaited: BTreeSet<NodeId>,
    waiting: BTreeMap<NodeId, Contact>,
    /// The leaves that are in grace, and since when.
    graces: BTreeMap<NodeId, Time>,
    rows: Vec<Contact>,
    lookups: Vec<Lookup>,
}

impl Join {
    pub fn new(now: Time) -> Self {
        Self {
            next_knock: now,
            may_found: false,
            found_at: now + FOUNDING_DELAY,
            is_gathered: false,
            welcomed_by: BTreeSet::new(),
            awaited: BTreeSet::new(),
            waiting: BTreeMap::new(),
            graces: BTreeMap::new(),
            rows: Vec::new(),
            lookups: Vec::new(),
        }
    }

    pub fn hold(&mut self, lookup: Lookup) {
        self.lookups.push(lookup);
        self.lookups.truncate(MAX_LOOKUPS_HELD);
    }
}

impl Find {
    pub(super) fn new(seeker: Contact, wants_rows: bool) -> Self {
        Self { seeker, rows: wants_rows.then(Vec::new), next_row: 0 }
    }

    /// A node on a wildcard address does not know its own; the link to it does.
    pub(super) fn sent_by(mut self, from: Contact) -> Self {
        let named = self.rows.iter_mut().flatten().chain([&mut self.seeker]);
        named.filter(|contact| contact.id == from.id).for_each(|contact| *contact = from);
        self
    }
}

impl Ring {
    fn join(&mut self) -> Option<&mut Join> {
        match &mut self.phase {
            Phase::Joining(join) => Some(join),
            Phase::Active | Phase::Leaving => None,
        }
    }

    /// Whether a joiner has had all its welcomes.
    pub(super) fn is_gathered(&self) -> bool {
        matches!(&self.phase, Phase::Joining(join) if join.is_gathered)
    }

    /// Whether a joiner has nobody to join yet.
    fn is_seeking(&self) -> bool {
        !self.is_active() && self.leaves.all().is_empty() && self.greeted.is_empty()
    }

    pub fn handle_seed(&mut self, seed: Contact, turn: &mut RingTurn<'_>) {
        if seed.id == self.me {
            self.join().into_iter().for_each(|join| join.may_found = true);
        } else if self.is_active() {
            self.search.note_seed(seed.id);
            self.merge_with(seed, turn);
        } else if self.is_seeking() && !self.is_leaving() {
            self.search.note_seed(seed.id);
            turn.send(seed, RingMessage::Find(Find::new(turn.me, true)));
        }
    }

    pub(super) fn seek(&mut self, turn: &mut RingTurn<'_>) {
        let is_seeking = self.is_seeking();
        let Some(join) = self.join().filter(|_| is_seeking) else { return };
        if join.may_found && join.found_at <= turn.now {
            turn.rare.note(Rare::FoundedAlone);
            self.activate(turn);
            self.search.hurry(turn);
        } else if join.next_knock <= turn.now {
            join.next_knock = turn.now + turn.settings.repair_pace;
            turn.output.push(RingOutput::Knock);
        }
    }

    pub(super) fn join_deadline(&self, join: &Join) -> Option<Time> {
        let deadline = earliest([Some(join.next_knock), join.may_found.then_some(join.found_at)]);
        deadline.filter(|_| self.is_seeking())
    }

    pub(super) fn handle_find(&mut self, mut find: Find, turn: &mut RingTurn<'_>) {
        let seeker = find.seeker;
        if seeker.id == self.me || !seeker.is_member() {
            return;
        }
        if self.is_seeking() {
            let may_found = self.join().is_some_and(|join| join.may_found);
            return turn.send(seeker, RingMessage::NotYet { may_found });
        }
        let key = Key::from(seeker.id);
        let hop = self.next_hop(key, Some(seeker.id));
        if let Some(rows) = &mut find.rows {
            // Our rows are good for the seeker as far as our ids agree. The rows that change most are
            // those of members that joiners meet. That may be this one, as a join address, or the next
            // hop, as an entry of many tables, so half of the seekers get the last row from each.
            let gives_last = hop.is_none() || seeker.id.bits().is_multiple_of(2);
            let end = key.shared_digits(self.me) + usize::from(gives_last);
            rows.extend((find.next_row.into()..end).flat_map(|row| self.table.row(row)));
            rows.push(turn.me);
            rows.truncate(MAX_CONTACTS);
            find.next_row = find.next_row.max(end as u8);
        }
        match hop {
            Some(hop) => turn.send(hop, RingMessage::Find(find)),
            // A member that only wondered whether this is another ring needs no answer if it is not.
            None if find.rows.is_none() && self.leaves.get(seeker.id).is_some() => {}
            None => {
                let (leaves, rows) = (self.leaves.all().to_vec(), find.rows.unwrap_or_default());
                turn.send(seeker, RingMessage::Found { leaves, rows });
            }
        }
    }

    pub(super) fn handle_found(
        &mut self,
        from: Contact,
        leaves: Vec<Contact>,
        mut rows: Vec<Contact>,
        turn: &mut RingTurn<'_>,
    ) {
        if let Some(join) = self.join() {
            rows.retain(|member| member.id != from.id);
            join.rows = rows;
        }
        self.consider(leaves.into_iter().chain([from]), turn);
    }

    /// Of members that start together with one join list, the lowest id starts the cluster.
    pub(super) fn handle_not_yet(&mut self, from: Contact, may_found: bool, turn: &RingTurn<'_>) {
        let goes_first = may_found && from.id < self.me;
        if let Some(join) = self.join().filter(|_| goes_first) {
            join.found_at = turn.now + FOUNDING_DELAY + turn.settings.repair_pace;
        }
    }

    /// The stage to tell a peer. One that is told of gathering is later told of its end.
    pub(super) fn tell_stage(&mut self, to: Contact) -> Stage {
        match self.join() {
            None => Stage::Active,
            Some(join) if join.is_gathered => Stage::Gathered,
            Some(join) => {
                join.waiting.insert(to.id, to);
                Stage::Gathering
            }
        }
    }

    pub(super) fn note_stage(&mut self, id: NodeId, stage: Stage) {
        if let Some(join) = self.join().filter(|_| stage == Stage::Active) {
            join.waiting.remove(&id);
        }
        match self.join() {
            Some(join) if stage == Stage::Gathering => drop(join.awaited.insert(id)),
            _ => self.stop_waiting_for(id),
        }
    }

    pub(super) fn stop_waiting_for(&mut self, id: NodeId) {
        if let Some(join) = self.join() {
            join.awaited.remove(&id);
        }
    }

    pub(super) fn note_grace(&mut self, id: NodeId, since: Time) {
        if let Some(join) = self.join() {
            join.graces.insert(id, since);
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
            Phase::Joining(join) => join.welcomed_by.contains(&id),
            Phase::Active | Phase::Leaving => true,
        }
    }

    pub(super) fn advance_join(&mut self, turn: &mut RingTurn<'_>) {
        let Phase::Joining(join) = &mut self.phase else { return };
        if self.leaves.all().is_empty() || !self.greeted.is_empty() {
            return;
        }
        if !std::mem::replace(&mut join.is_gathered, true) {
            turn.output.push(RingOutput::Changed);
        }
        for (_, joiner) in std::mem::take(&mut join.waiting) {
            turn.send(joiner, RingMessage::Gathered);
        }
        let awaited = Vec::from_iter(join.awaited.iter().filter_map(|id| self.leaves.get(*id)));
        if awaited.is_empty() {
            self.activate(turn);
        } else {
            turn.rare.note(Rare::JoinerAwaitedJoiner);
            // Not all of them are watched, and one may crash before its word.
            self.repair.want_sweep(turn);
        }
    }

    fn activate(&mut self, turn: &mut RingTurn<'_>) {
        if let Phase::Joining(join) = std::mem::replace(&mut self.phase, Phase::Active) {
            // The handover is not complete if a former root was in grace itself, or never answered.
            let inherited = join.graces.iter().filter(|(id, _)| self.leaves.is_adjacent(**id));
            if let Some(since) =
                inherited.map(|(_, since)| *since).chain(self.grace_began(turn)).max()
            {
                turn.rare.note(Rare::GraceInherited);
                self.ghosts.add(self.me, since);
            }
            self.repair.postpone_upkeep(turn);
            self.introduce(join.rows, turn);
            join.lookups.into_iter().for_each(|lookup| self.handle_lookup(lookup, turn));
        }
        self.search.begin(turn);
        turn.output.push(RingOutput::Changed);
    }
}
