//! A member's state on the Pastry ring.
//!
//! The leaf set and the routing table hold only members that this node has heard from itself. A
//! member that another has only named is greeted, but never routed by.

mod describe;
mod doubts;
mod failed_neighbours;
mod greeting;
mod join;
mod leaf_set;
mod leaf_summary;
mod lookup;
mod merge;
mod message;
mod output;
mod repair;
mod table;
mod tuning;
mod unknowns;

use std::collections::{BTreeMap, BTreeSet};

use rootcast_base::{Contact, NodeId, Rare, Time, earliest, invariant};

use crate::{Key, LinkLoss, NextHop};
pub(crate) use doubts::CALL_PACES;
use doubts::Solitude;
use failed_neighbours::FailedNeighbours;
use join::Joiner;
use leaf_set::{LeafSet, SIDE};
use merge::MergeSearch;
pub(crate) use message::HostLoss;
pub use message::{Handover, KeyLookup, RingMessage};
pub(crate) use output::RingContext;
pub use output::RingOutput;
use repair::Repair;
use table::RoutingTable;
use tuning::Tuning;
pub use unknowns::RootDoubts;
pub(crate) use unknowns::Unknowns;

/// How a member begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartMode {
    /// As a cluster of its own.
    Alone,
    /// The same, at an address where the peers of an earlier member may still call.
    AloneAtKnownAddress,
    /// By way of its join addresses.
    Join,
}

#[derive(Debug)]
pub(crate) struct Ring {
    me: NodeId,
    start: StartMode,
    started: Time,
    /// When it last ran again after a pause in which its heirs may have stood in for it.
    resumed: Option<Time>,
    phase: RingPhase,
    leaves: LeafSet,
    table: RoutingTable,
    failed_neighbours: FailedNeighbours,
    /// The members that have stopped answering, but are not doomed yet. Trees are routed around them.
    suspects: BTreeSet<NodeId>,
    solitude: Solitude,
    has_had_leaves: bool,
    /// The guests that it has hosted just after its start. One that returns tells of no restart.
    early_guests: BTreeSet<NodeId>,
    /// Members that were greeted, and have not answered yet.
    greeted: BTreeMap<NodeId, Contact>,
    greet_again_at: Option<Time>,
    guests: BTreeMap<NodeId, Contact>,
    /// When the last leaf was doomed, if no leaf has been added since.
    last_leaf_lost_at: Option<Time>,
    /// When a guest that was the only peer was doomed, if no peer has come since.
    last_guest_lost_at: Option<Time>,
    repair: Repair,
    tuning: Tuning,
    search: MergeSearch,
}

#[derive(Debug)]
enum RingPhase {
    Joining(Box<Joiner>),
    Active,
    Leaving,
}

impl Ring {
    pub fn new(now: Time, me: NodeId, start: StartMode) -> Self {
        let mut failed_neighbours = FailedNeighbours::default();
        if start == StartMode::AloneAtKnownAddress {
            // An earlier cluster at this address has taken its records with it.
            failed_neighbours.add(me, Unknowns::of_departures(now));
        }
        Self {
            me,
            start,
            started: now,
            resumed: None,
            phase: match start {
                StartMode::Alone | StartMode::AloneAtKnownAddress => RingPhase::Active,
                StartMode::Join => RingPhase::Joining(Joiner::new(now).into()),
            },
            leaves: LeafSet::new(me),
            table: RoutingTable::new(me),
            failed_neighbours,
            suspects: BTreeSet::new(),
            solitude: match start {
                StartMode::Alone => Solitude::Undoubted,
                StartMode::AloneAtKnownAddress | StartMode::Join => Solitude::AwaitingCalls,
            },
            has_had_leaves: false,
            early_guests: BTreeSet::new(),
            greeted: BTreeMap::new(),
            greet_again_at: None,
            guests: BTreeMap::new(),
            last_leaf_lost_at: None,
            last_guest_lost_at: None,
            repair: Repair::new(now),
            tuning: Tuning::default(),
            search: MergeSearch::new(start),
        }
    }

    pub fn route(&self, key: Key) -> NextHop {
        let next_hop = || self.next_hop(key, |id| self.suspects.contains(&id));
        match self.phase {
            RingPhase::Active => next_hop().map_or(NextHop::Here, NextHop::Via),
            RingPhase::Joining(_) if self.is_all_welcomed() => {
                next_hop().map_or(NextHop::Nowhere, NextHop::Via)
            }
            RingPhase::Joining(_) | RingPhase::Leaving => NextHop::Nowhere,
        }
    }

    /// The member that takes over a key from this one, if this one is leaving.
    pub fn successor_on_leave(&self, key: Key) -> Option<Contact> {
        let is_leaving = matches!(self.phase, RingPhase::Leaving);
        is_leaving.then(|| self.known().min_by_key(|member| key.rank(member.id)))?
    }

    /// A member has stopped answering (`true`), or answers again.
    pub fn set_suspected(&mut self, id: NodeId, is_suspected: bool, cx: &mut RingContext<'_>) {
        let has_changed = match is_suspected {
            true => self.routes_by(id) && self.suspects.insert(id),
            false => self.suspects.remove(&id),
        };
        cx.output.extend(has_changed.then_some(RingOutput::Changed));
    }

    /// The members that this node routes by: its leaves, and its routing table's entries.
    fn known(&self) -> impl Iterator<Item = Contact> {
        self.leaves.all().iter().copied().chain(self.table.all())
    }

    /// A member that is closer to the key than this node, and that is not excluded.
    fn next_hop(&self, key: Key, is_excluded: impl Fn(NodeId) -> bool) -> Option<Contact> {
        let is_closer =
            |hop: &Contact| key.rank(hop.id) < key.rank(self.me) && !is_excluded(hop.id);
        let closest = self.known().filter(is_closer).min_by_key(|hop| key.rank(hop.id))?;
        // A member this close to the key is its root, or has the root as a leaf. So it beats the
        // routing table's entry, however many digits that shares with the key.
        if self.leaves.spans(key) || key.rank(closest.id).0 <= self.leaves.reach() {
            return Some(closest);
        }
        self.table.towards(key).filter(is_closer).or(Some(closest))
    }

    pub fn handle_message(
        &mut self,
        from: Contact,
        message: RingMessage,
        cx: &mut RingContext<'_>,
    ) {
        use RingMessage::*;
        match message {
            Leaving => {
                self.handle_leaving(from, cx);
                self.failed_neighbours.set_leaving(from.id, true);
            }
            Left { handover, unknowns } => {
                self.handle_leaving(from, cx);
                self.failed_neighbours.set_leaving(from.id, false);
                if self.leaves.is_adjacent(from.id) {
                    self.doubt_all_keys(unknowns.map(|age| cx.now - age), cx);
                }
                let was_neighbour = self.failed_neighbours.lost_at(from.id).is_some();
                match handover {
                    Handover::Unfinished => {}
                    Handover::AbsentRemain => {
                        self.failed_neighbours.note_records_passed_on(from.id)
                    }
                    Handover::Finished => _ = self.failed_neighbours.remove(from.id),
                }
                cx.output.extend(was_neighbour.then_some(RingOutput::Changed));
            }
            Find(_) | Greet(_) | TableProbe(_) | HostRequest(_) if self.is_leaving() => {
                cx.send(from, Leaving);
            }
            HostRequest(loss) => self.host(from, loss, cx),
            ReleaseHost => self.forget_guest(from.id, cx),
            Lookup(lookup) => self.handle_lookup(lookup, cx),
            _ if self.is_leaving() || !from.is_member() => {}
            Find(find) => self.handle_find(find.sent_by(from), cx),
            Found { leaves, rows } => self.handle_found(from, leaves, rows, cx),
            NotYet { may_found } => self.handle_not_yet(from, may_found, cx),
            Greet(greeting) => self.handle_greet(from, greeting, cx),
            Welcome(greeting) => self.handle_welcome(from, greeting, cx),
            Leaves(leaves) => self.consider(leaves.into_iter().take(2 * SIDE), cx),
            AllWelcomed => self.stop_waiting_for(from.id),
            Lost(id) => self.handle_lost(id, cx),
            Overdue(id) => self.handle_overdue(id, true, cx),
            TableProbe(query) => self.handle_table_probe(from, query, cx),
            TableReply(entries) => self.handle_table_reply(from, entries, cx),
            Moved(_) => self.update_contact(from, cx),
            FallbackPeers(_) | HostFull(_) => {}
        }
        self.advance_join(cx);
    }

    fn update_contact(&mut self, member: Contact, cx: &mut RingContext<'_>) {
        if self.table.contains(member.id) {
            self.table.offer(member, cx.peers);
        }
        if self.leaves.get(member.id).is_some() {
            self.leaves.insert(member);
            self.repair.want_fallback_update(cx);
        }
    }

    fn is_leaving(&self) -> bool {
        matches!(self.phase, RingPhase::Leaving)
    }

    pub fn has_joined(&self) -> bool {
        !matches!(self.phase, RingPhase::Joining(_))
    }

    fn is_active(&self) -> bool {
        matches!(self.phase, RingPhase::Active)
    }

    /// Whether a neighbour may still be in grace for an earlier incarnation of this node.
    fn is_recently_started(&self, cx: &RingContext<'_>) -> bool {
        cx.now < self.started + cx.settings.doom_to_kill
    }

    /// Such a founder joins its cluster by greetings. Any other active member was running all along,
    /// and knows its own trees.
    fn may_have_restarted_alone(&self, cx: &RingContext<'_>) -> bool {
        self.start == StartMode::AloneAtKnownAddress && self.is_recently_started(cx)
    }

    fn host(&mut self, guest: Contact, loss: HostLoss, cx: &mut RingContext<'_>) {
        if !self.is_active() {
            return;
        }
        if self.guests.len() >= cx.settings.max_guests && !self.guests.contains_key(&guest.id) {
            cx.rare.note(Rare::GuestRefused);
            return cx.send(guest, RingMessage::HostFull(self.leaves.all().to_vec()));
        }
        self.learn_from_guest(guest.id, loss, cx);
        self.guests.insert(guest.id, guest);
        cx.send(guest, RingMessage::FallbackPeers(self.leaves.all().to_vec()));
        if self.last_guest_lost_at.take().or(self.last_leaf_lost_at).is_some() {
            cx.output.push(RingOutput::Changed);
        }
    }

    pub fn forget_guest(&mut self, id: NodeId, cx: &mut RingContext<'_>) {
        if self.guests.remove(&id).is_some() && self.last_leaf_lost_at.is_some() {
            self.last_leaf_lost_at = Some(cx.now);
            cx.output.push(RingOutput::Changed);
        }
    }

    fn handle_leaving(&mut self, peer: Contact, cx: &mut RingContext<'_>) {
        self.forget_guest(peer.id, cx);
        self.search.forget(peer.id);
        self.remove(peer.id, cx);
    }

    /// Takes a member out of every route, and returns whether it was in any.
    fn remove(&mut self, id: NodeId, cx: &mut RingContext<'_>) -> bool {
        self.set_suspected(id, false, cx);
        let was_greeted = self.greeted.remove(&id).is_some();
        let was_leaf = self.leaves.remove(id);
        let hole = self.table.remove(id);
        // A newcomer cannot tell what a neighbour that never answered was the root of.
        if was_leaf || (was_greeted && (!self.is_active() || self.may_have_restarted_alone(cx))) {
            self.failed_neighbours.add(id, Unknowns::all(cx.now));
        }
        // That neighbour had the standby copies of the trees of this founder's earlier incarnation.
        let has_restarted =
            self.may_have_restarted_alone(cx) && self.failed_neighbours.lost_at(self.me).is_some();
        if has_restarted && was_greeted && !was_leaf && self.leaves.is_adjacent(id) {
            self.doubt_all_keys(Unknowns::all(cx.now), cx);
        }
        if was_leaf || was_greeted {
            self.repair.want_leaves(self.leaves.is_adjacent(id), cx);
        }
        if let Some(row) = hole {
            self.repair.want_row(row, cx);
        }
        self.stop_waiting_for(id);
        self.forget_unmeasured(id);
        self.search.note_absence(id, cx);
        let was_routed_by = was_leaf || hole.is_some();
        if was_routed_by {
            cx.output.push(RingOutput::Changed);
        }
        was_routed_by
    }

    pub fn handle_break(
        &mut self,
        peer: Contact,
        loss: LinkLoss,
        cancelled: impl Iterator<Item = RingMessage>,
        cx: &mut RingContext<'_>,
    ) {
        self.set_suspected(peer.id, false, cx);
        self.failed_neighbours.set_leaving(peer.id, false);
        let was_only_peer = self.is_alone() && self.guests.keys().eq([&peer.id]);
        if was_only_peer && loss == LinkLoss::Doomed {
            self.last_guest_lost_at = Some(cx.now);
            cx.output.push(RingOutput::Changed);
        }
        if self.is_leaving() {
            return self.handle_leaving(peer, cx);
        }
        self.forget_guest(peer.id, cx);
        if loss == LinkLoss::Doomed {
            self.handle_doom(peer, cx);
        } else if self.leaves.get(peer.id).is_some() || self.greeted.contains_key(&peer.id) {
            // The link was reset. The peer has dropped this node from its leaf set, or the greeting
            // was cancelled.
            self.greet(peer, cx);
        }
        for message in cancelled {
            match message {
                RingMessage::Find(find) => self.handle_find(find, cx),
                RingMessage::Lookup(lookup) => self.reroute_lookup(lookup, cx),
                _ => continue,
            }
            cx.rare.note(Rare::HopRerouted);
        }
        self.advance_join(cx);
    }

    fn handle_doom(&mut self, peer: Contact, cx: &mut RingContext<'_>) {
        let (was_leaf, was_adjacent) = (self.leaves.get(peer.id), self.leaves.is_adjacent(peer.id));
        if self.remove(peer.id, cx) {
            self.search.note_missing(peer, cx);
        }
        if was_leaf.is_some() && was_adjacent {
            for leaf in self.leaves.all() {
                cx.send(*leaf, RingMessage::Lost(peer.id));
            }
        }
        // Any leaf may have stood in during a pause, and taken its records with it.
        let has_resumed = self.resumed.is_some_and(|at| cx.now < at + cx.settings.doom_to_kill);
        if was_leaf.is_some() && has_resumed {
            self.note_departures_lost(cx);
        }
        if was_leaf.is_some() && self.leaves.all().is_empty() && self.is_active() {
            cx.rare.note(Rare::LastLeafLost);
            self.last_leaf_lost_at = Some(cx.now);
            self.solitude = Solitude::Doubtful(cx.now);
            self.search.dial_seeds_often(cx);
        }
        if peer.is_member() {
            self.suspect_others(cx);
        }
    }

    /// Another member's doom of a leaf is only a reason to check that leaf, but it makes our own doom
    /// come sooner.
    fn handle_lost(&mut self, id: NodeId, cx: &mut RingContext<'_>) {
        if let Some(leaf) = self.leaves.get(id) {
            cx.output.push(RingOutput::Check(leaf));
            self.suspect_others(cx);
        }
    }

    pub fn handle_timeout(&mut self, cx: &mut RingContext<'_>) {
        if !self.is_leaving() {
            self.seek(cx);
            self.greet_again(cx);
            self.run_repairs(cx);
            self.tune(cx);
            self.search.handle_timeout(cx);
            self.advance_join(cx);
        }
    }

    pub fn poll_deadline(&self) -> Option<Time> {
        let own = match &self.phase {
            RingPhase::Joining(join) => [self.join_deadline(join), self.repair.next_round()],
            RingPhase::Active => [self.repair.deadline(), self.search.deadline()],
            RingPhase::Leaving => return None,
        };
        let greet_again_at = self.greet_again_at.filter(|_| !self.greeted.is_empty());
        earliest(own.into_iter().chain([greet_again_at, self.tuning.deadline()]))
    }

    pub fn leave(&mut self, cx: &mut RingContext<'_>) {
        self.phase = RingPhase::Leaving;
        cx.output.push(RingOutput::Changed);
    }

    pub fn isolated_since(&self) -> Option<Time> {
        self.last_leaf_lost_at.or(self.last_guest_lost_at).filter(|_| self.guests.is_empty())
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
        self.known().next().is_none()
    }

    pub fn routes_by(&self, id: NodeId) -> bool {
        self.leaves.get(id).is_some() || self.table.contains(id)
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.greeted.is_empty() || self.greet_again_at.is_some(), self.greeted);
        invariant!(self.greeted.iter().chain(&self.guests).all(|(id, peer)| *id == peer.id));
        invariant!(self.last_leaf_lost_at.is_none() || self.leaves().is_empty(), self.leaves());
        invariant!(self.solitude == Solitude::Undoubted || self.leaves().is_empty(), self.solitude);
        self.leaves.check_invariants()?;
        self.table.check_invariants()?;
        self.failed_neighbours.check_invariants()?;
        self.repair.check_invariants()?;
        self.tuning.check_invariants()?;
        self.search.check_invariants()
    }
}
