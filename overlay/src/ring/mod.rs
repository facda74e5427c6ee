//! A member's place on the Pastry ring.
//!
//! The leaf set and the routing table hold only members that this node has heard from itself.
//! Hearsay is a reason to greet someone, never to route by them.

mod describe;
mod ghosts;
mod greeting;
mod join;
mod leaf_set;
mod lookup;
mod merge;
mod message;
mod repair;
mod sketch;
mod table;
mod tuning;

use std::{collections::BTreeMap, time::Duration};

use rootcast_base::{Contact, NodeId, Rare, Time, earliest};

use crate::{Key, Parting, RingOutput, Route, Start, turn::RingTurn};
use ghosts::Ghosts;
use join::Join;
use leaf_set::{LeafSet, SIDE};
use merge::Search;
pub use message::{Lookup, RingMessage};
use repair::Repair;
use table::Table;
use tuning::Tuning;

#[derive(Debug)]
pub(crate) struct Ring {
    me: NodeId,
    started: Time,
    phase: Phase,
    leaves: LeafSet,
    table: Table,
    ghosts: Ghosts,
    /// Members that were greeted, and have not answered yet.
    greeted: BTreeMap<NodeId, Contact>,
    greet_again_at: Option<Time>,
    guests: BTreeMap<NodeId, Contact>,
    /// When the last leaf was doomed, if none has come since.
    bereft_since: Option<Time>,
    /// When a guest was doomed that was the only peer, if none has come since.
    deserted_since: Option<Time>,
    repair: Repair,
    tuning: Tuning,
    search: Search,
}

#[derive(Debug)]
enum Phase {
    Joining(Box<Join>),
    Active,
    Leaving,
}

impl Ring {
    pub fn new(now: Time, me: NodeId, start: Start) -> Self {
        Self {
            me,
            started: now,
            phase: match start {
                Start::Alone => Phase::Active,
                Start::Join => Phase::Joining(Join::new(now).into()),
            },
            leaves: LeafSet::new(me),
            table: Table::new(me),
            ghosts: Ghosts::default(),
            greeted: BTreeMap::new(),
            greet_again_at: None,
            guests: BTreeMap::new(),
            bereft_since: None,
            deserted_since: None,
            repair: Repair::new(now),
            tuning: Tuning::default(),
            search: Search::new(start),
        }
    }

    pub fn route(&self, key: Key) -> Route {
        match self.phase {
            Phase::Active => self.next_hop(key, None).map_or(Route::Here, Route::Via),
            Phase::Joining(_) if self.is_gathered() => {
                self.next_hop(key, None).map_or(Route::Nowhere, Route::Via)
            }
            Phase::Joining(_) | Phase::Leaving => Route::Nowhere,
        }
    }

    /// A member that is closer to the key than this node, other than `except`.
    fn next_hop(&self, key: Key, except: Option<NodeId>) -> Option<Contact> {
        let is_closer =
            |hop: &Contact| key.rank(hop.id) < key.rank(self.me) && Some(hop.id) != except;
        let known = self.leaves.all().iter().copied().chain(self.table.all());
        let closest = known.filter(is_closer).min_by_key(|hop| key.rank(hop.id))?;
        // A member that close is the root or has it for a leaf, whatever digits the two share.
        if self.leaves.spans(key) || key.rank(closest.id).0 <= self.leaves.reach() {
            return Some(closest);
        }
        self.table.towards(key).filter(is_closer).or(Some(closest))
    }

    pub fn handle_message(&mut self, from: Contact, message: RingMessage, turn: &mut RingTurn<'_>) {
        use RingMessage::*;
        match message {
            Leaving => self.handle_leaving(from, turn),
            Left { has_handed_over } => {
                self.handle_leaving(from, turn);
                if has_handed_over && self.ghosts.remove(from.id).is_some() {
                    turn.output.push(RingOutput::Changed);
                }
            }
            Find(_) | Greet(_) | Meet(_) | Visit { .. } if self.is_leaving() => {
                turn.send(from, Leaving);
            }
            Visit { is_orphan } => self.host(from, is_orphan, turn),
            Part => self.forget_guest(from.id, turn),
            Lookup(lookup) => self.handle_lookup(lookup, turn),
            _ if self.is_leaving() || !from.is_member() => {}
            Find(find) => self.handle_find(find.sent_by(from), turn),
            Found { leaves, rows } => self.handle_found(from, leaves, rows, turn),
            NotYet { may_found } => self.handle_not_yet(from, may_found, turn),
            Greet(greeting) => self.handle_greet(from, greeting, turn),
            Welcome(greeting) => self.handle_welcome(from, greeting, turn),
            Leaves(leaves) => self.consider(leaves.into_iter().take(2 * SIDE), turn),
            Gathered => self.stop_waiting_for(from.id),
            Lost(id) => self.handle_lost(id, turn),
            Suspect(id) => self.handle_suspicion(id, true, turn),
            Meet(query) => self.handle_meet(from, query, turn),
            Met(granted) => self.handle_met(from, granted, turn),
            Spares(_) | NoRoom(_) => {}
        }
        self.advance_join(turn);
    }

    fn is_leaving(&self) -> bool {
        matches!(self.phase, Phase::Leaving)
    }

    fn is_active(&self) -> bool {
        matches!(self.phase, Phase::Active)
    }

    /// Whether an earlier run of this node may still be missed by somebody.
    fn is_young(&self, turn: &RingTurn<'_>) -> bool {
        turn.now < self.started + turn.settings.inbox_grace
    }

    fn host(&mut self, guest: Contact, is_orphan: bool, turn: &mut RingTurn<'_>) {
        if !self.is_active() {
            return;
        }
        if self.guests.len() >= turn.settings.max_guests && !self.guests.contains_key(&guest.id) {
            turn.rare.note(Rare::GuestTurnedAway);
            return turn.send(guest, RingMessage::NoRoom(self.leaves.all().to_vec()));
        }
        // A lone member that has restarted learns of its past only from its guests.
        let has_past = is_orphan && self.leaves.all().is_empty() && self.is_young(turn);
        if has_past {
            turn.rare.note(Rare::PastLearntFromGuest);
            self.ghosts.add(self.me, turn.now);
        }
        self.guests.insert(guest.id, guest);
        turn.send(guest, RingMessage::Spares(self.leaves.all().to_vec()));
        if self.deserted_since.take().or(self.bereft_since).is_some() || has_past {
            turn.output.push(RingOutput::Changed);
        }
    }

    pub fn forget_guest(&mut self, id: NodeId, turn: &mut RingTurn<'_>) {
        if self.guests.remove(&id).is_some() && self.bereft_since.is_some() {
            self.bereft_since = Some(turn.now);
            turn.output.push(RingOutput::Changed);
        }
    }

    fn handle_leaving(&mut self, peer: Contact, turn: &mut RingTurn<'_>) {
        self.forget_guest(peer.id, turn);
        self.search.forget(peer.id);
        self.remove(peer.id, turn);
    }

    /// Takes a member out of every route, and returns whether it was in any.
    fn remove(&mut self, id: NodeId, turn: &mut RingTurn<'_>) -> bool {
        let was_greeted = self.greeted.remove(&id).is_some();
        let was_leaf = self.leaves.remove(id);
        let hole = self.table.remove(id);
        // A joiner cannot tell what a neighbour that never answered was the root of.
        if was_leaf || (was_greeted && !self.is_active()) {
            self.ghosts.add(id, turn.now);
        }
        if was_leaf || was_greeted {
            self.repair.want_leaves(self.leaves.is_adjacent(id), turn);
        }
        if let Some(row) = hole {
            self.repair.want_row(row, turn);
        }
        self.stop_waiting_for(id);
        self.forget_visitor(id);
        self.search.note_absence(id, turn);
        let was_routed_by = was_leaf || hole.is_some();
        if was_routed_by {
            turn.output.push(RingOutput::Changed);
        }
        was_routed_by
    }

    pub fn handle_break(
        &mut self,
        peer: Contact,
        parting: Parting,
        cancelled: impl Iterator<Item = RingMessage>,
        turn: &mut RingTurn<'_>,
    ) {
        let was_only_peer = self.is_alone() && self.guests.keys().eq([&peer.id]);
        if was_only_peer && parting == Parting::Doomed {
            self.deserted_since = Some(turn.now);
            turn.output.push(RingOutput::Changed);
        }
        if self.is_leaving() {
            return self.handle_leaving(peer, turn);
        }
        self.forget_guest(peer.id, turn);
        if parting == Parting::Doomed {
            self.handle_doom(peer, turn);
        } else if self.leaves.get(peer.id).is_some() || self.greeted.contains_key(&peer.id) {
            // It has dropped us from its leaf set, or our greeting was cancelled.
            self.greet(peer, turn);
        }
        for message in cancelled {
            match message {
                RingMessage::Find(find) => self.handle_find(find, turn),
                RingMessage::Lookup(lookup) => self.reroute_lookup(lookup, turn),
                _ => continue,
            }
            turn.rare.note(Rare::HopRerouted);
        }
        self.advance_join(turn);
    }

    fn handle_doom(&mut self, peer: Contact, turn: &mut RingTurn<'_>) {
        let (was_leaf, was_adjacent) = (self.leaves.get(peer.id), self.leaves.is_adjacent(peer.id));
        if self.remove(peer.id, turn) {
            self.search.miss(peer, turn);
        }
        if was_leaf.is_some() && was_adjacent {
            for leaf in self.leaves.all() {
                turn.send(*leaf, RingMessage::Lost(peer.id));
            }
        }
        if was_leaf.is_some() && self.leaves.all().is_empty() && self.is_active() {
            turn.rare.note(Rare::LastLeafLost);
            self.bereft_since = Some(turn.now);
            self.search.hurry(turn);
        }
        if peer.is_member() {
            self.suspect_others(turn);
        }
    }

    /// Another's doom is only a reason to look, but it saves waiting for one of our own.
    fn handle_lost(&mut self, id: NodeId, turn: &mut RingTurn<'_>) {
        if let Some(leaf) = self.leaves.get(id) {
            turn.output.push(RingOutput::Check(leaf));
            self.suspect_others(turn);
        }
    }

    pub fn handle_pause(&mut self, lost: Duration, turn: &mut RingTurn<'_>) {
        self.ghosts.extend(lost.min(turn.settings.grace));
        // The others may have doomed this node, waited out their grace, and gone on without it.
        if lost >= turn.settings.grace / 2 && !self.leaves.all().is_empty() {
            self.ghosts.add(self.me, turn.now);
        }
        turn.output.push(RingOutput::Changed);
    }

    pub fn handle_timeout(&mut self, turn: &mut RingTurn<'_>) {
        if !self.is_leaving() {
            self.seek(turn);
            self.greet_again(turn);
            self.mend(turn);
            self.tune(turn);
            self.search.handle_timeout(turn);
            self.advance_join(turn);
        }
    }

    pub fn poll_deadline(&self) -> Option<Time> {
        let own = match &self.phase {
            Phase::Joining(join) => [self.join_deadline(join), self.repair.next_round()],
            Phase::Active => [self.repair.deadline(), self.search.deadline()],
            Phase::Leaving => return None,
        };
        let greet_again_at = self.greet_again_at.filter(|_| !self.greeted.is_empty());
        earliest(own.into_iter().chain([greet_again_at, self.tuning.deadline()]))
    }

    pub fn leave(&mut self, turn: &mut RingTurn<'_>) {
        self.phase = Phase::Leaving;
        turn.output.push(RingOutput::Changed);
    }

    pub fn grace_until(&self, key: Key, turn: &RingTurn<'_>) -> Option<Time> {
        self.ghosts.grace_until(key, turn)
    }

    /// When the latest grace began that this node is in for any key.
    pub fn grace_began(&self, turn: &RingTurn<'_>) -> Option<Time> {
        let former_roots = self.ghosts.recent(turn).filter(|(id, _)| self.leaves.is_adjacent(*id));
        former_roots.map(|(_, since)| since).max()
    }

    pub fn isolated_since(&self) -> Option<Time> {
        self.bereft_since.or(self.deserted_since).filter(|_| self.guests.is_empty())
    }

    pub fn adjacent(&self) -> [Option<Contact>; 2] {
        self.leaves.adjacent()
    }

    pub fn guests(&self) -> impl Iterator<Item = Contact> {
        self.guests.values().copied()
    }

    pub fn leaves(&self) -> &[Contact] {
        self.leaves.all()
    }

    pub fn is_alone(&self) -> bool {
        self.leaves.all().is_empty() && self.table.all().next().is_none()
    }

    pub fn routes_by(&self, id: NodeId) -> bool {
        self.leaves.get(id).is_some() || self.table.contains(id)
    }
}
