//! A node's membership of the cluster: as a member of the ring, or as the guest of a member.

use std::time::Duration;

use rootcast_base::{Contact, NodeId, Time};

use crate::{
    Handover, Key, KeyLookup, LinkLoss, NextHop, RingMessage, RootDoubts, StartMode,
    guest::Guest,
    ring::{Ring, RingContext, Unknowns},
};

/// A member or a guest.
#[derive(Debug)]
pub struct Membership(MembershipRole);

#[derive(Debug)]
enum MembershipRole {
    Member(Box<Ring>),
    Guest(Guest),
}

impl Membership {
    /// A member if `me` has an address, and a guest if not.
    pub fn new(now: Time, me: Contact, start: StartMode) -> Self {
        Self(match me.addr {
            Some(_) => MembershipRole::Member(Ring::new(now, me.id, start).into()),
            None => MembershipRole::Guest(Guest::new(now)),
        })
    }

    fn ring(&self) -> Option<&Ring> {
        match &self.0 {
            MembershipRole::Member(ring) => Some(ring),
            MembershipRole::Guest(_) => None,
        }
    }

    /// Takes a peer's message.
    pub fn handle_message(
        &mut self,
        from: Contact,
        message: RingMessage,
        cx: &mut RingContext<'_>,
    ) {
        match &mut self.0 {
            MembershipRole::Member(ring) => ring.handle_message(from, message, cx),
            MembershipRole::Guest(guest) => guest.handle_message(from, message, cx),
        }
    }

    /// Starts a lookup, which only a member can.
    pub fn look_up(&mut self, lookup: KeyLookup, cx: &mut RingContext<'_>) {
        if let MembershipRole::Member(ring) = &mut self.0 {
            ring.handle_lookup(lookup, cx);
        }
    }

    /// A join address has answered.
    pub fn handle_seed(&mut self, seed: Contact, cx: &mut RingContext<'_>) {
        match &mut self.0 {
            MembershipRole::Member(ring) => ring.handle_seed(seed, cx),
            MembershipRole::Guest(guest) => guest.request_host(seed, cx),
        }
    }

    /// The link to a peer has broken, and these messages to it were cancelled.
    pub fn handle_break(
        &mut self,
        peer: Contact,
        loss: LinkLoss,
        cancelled: impl Iterator<Item = RingMessage>,
        cx: &mut RingContext<'_>,
    ) {
        match &mut self.0 {
            MembershipRole::Member(ring) => ring.handle_break(peer, loss, cancelled, cx),
            MembershipRole::Guest(guest) => guest.handle_break(peer, loss, cx),
        }
    }

    /// A member that this node publishes to does not answer. A guest may have no link but the one to
    /// its host, which may not reach that member either, so it opens some for a detour.
    pub fn seek_detour(&self, silent: Contact, cx: &mut RingContext<'_>) {
        if let MembershipRole::Guest(guest) = &self.0 {
            guest.connect_intermediaries(silent, cx);
        }
    }

    /// The link to a peer has been dropped. An unwatched link can end this way without a break.
    pub fn handle_drop(&mut self, id: NodeId, cx: &mut RingContext<'_>) {
        if let MembershipRole::Member(ring) = &mut self.0 {
            ring.forget_guest(id, cx);
        }
    }

    /// A doomed or killed peer answers again.
    pub fn handle_recovery(&mut self, peer: Contact, cx: &mut RingContext<'_>) {
        match &mut self.0 {
            MembershipRole::Member(ring) => ring.handle_recovery(peer, cx),
            MembershipRole::Guest(guest) => guest.request_host(peer, cx),
        }
    }

    /// A peer that was passing payload is slow to answer, and may be doomed soon.
    pub fn handle_overdue(&mut self, peer: Contact, cx: &mut RingContext<'_>) {
        if let (MembershipRole::Member(ring), true) = (&mut self.0, peer.is_member()) {
            ring.handle_overdue(peer.id, false, cx);
        }
    }

    /// A peer has missed a ping, and may soon be suspected.
    pub fn handle_missed_ping(&self, peer: Contact, cx: &mut RingContext<'_>) {
        if let MembershipRole::Guest(guest) = &self.0 {
            guest.handle_missed_ping(peer, cx);
        }
    }

    /// A peer has stopped answering (`true`), or answers again. Trees are routed around it meanwhile.
    pub fn set_suspected(&mut self, peer: Contact, is_suspected: bool, cx: &mut RingContext<'_>) {
        match &mut self.0 {
            MembershipRole::Member(ring) => ring.set_suspected(peer.id, is_suspected, cx),
            MembershipRole::Guest(guest) => guest.set_suspected(peer, is_suspected, cx),
        }
    }

    /// A packet has come that was meant for an earlier member at this address.
    pub fn handle_stray_packet(&mut self, cx: &mut RingContext<'_>) {
        if let MembershipRole::Member(ring) = &mut self.0 {
            ring.handle_stray_packet(cx);
        }
    }

    /// This node has taken over a whole standby copy of a failed neighbour's trees.
    pub fn note_inherited(&mut self, id: NodeId, cx: &mut RingContext<'_>) {
        if let MembershipRole::Member(ring) = &mut self.0 {
            ring.note_inherited(id, cx);
        }
    }

    /// This node has dropped records of departed publishers before their time.
    pub fn note_departures_lost(&mut self, cx: &mut RingContext<'_>) {
        if let MembershipRole::Member(ring) = &mut self.0 {
            ring.note_departures_lost(cx);
        }
    }

    /// The round trip to a peer has been measured for the first time.
    pub fn handle_measurement(&mut self, peer: Contact, cx: &mut RingContext<'_>) {
        if let MembershipRole::Member(ring) = &mut self.0 {
            ring.handle_measurement(peer, cx);
        }
    }

    /// This node did not run for `lost`.
    pub fn handle_pause(&mut self, lost: Duration, cx: &mut RingContext<'_>) {
        if let MembershipRole::Member(ring) = &mut self.0 {
            ring.handle_pause(lost, cx);
        }
    }

    /// Does what is due.
    pub fn handle_timeout(&mut self, cx: &mut RingContext<'_>) {
        match &mut self.0 {
            MembershipRole::Member(ring) => ring.handle_timeout(cx),
            MembershipRole::Guest(guest) => guest.handle_timeout(cx),
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_deadline(&self) -> Option<Time> {
        match &self.0 {
            MembershipRole::Member(ring) => ring.poll_deadline(),
            MembershipRole::Guest(guest) => guest.poll_deadline(),
        }
    }

    /// Stops routing and looking for peers. The caller tells them.
    pub fn leave(&mut self, cx: &mut RingContext<'_>) {
        match &mut self.0 {
            MembershipRole::Member(ring) => ring.leave(cx),
            MembershipRole::Guest(guest) => guest.leave(),
        }
    }

    /// The next step towards a key.
    pub fn route(&self, key: Key) -> NextHop {
        match &self.0 {
            MembershipRole::Member(ring) => ring.route(key),
            MembershipRole::Guest(guest) => guest.host().map_or(NextHop::Nowhere, NextHop::Via),
        }
    }

    /// The closest member to a key, if this member is leaving and so has no route.
    pub fn successor_on_leave(&self, key: Key) -> Option<Contact> {
        self.ring()?.successor_on_leave(key)
    }

    /// What this node must allow for, if it is the key's root.
    pub fn doubts(&self, key: Key, cx: &RingContext<'_>) -> RootDoubts {
        self.ring().map(|ring| ring.doubts(key, cx)).unwrap_or_default()
    }

    /// Whether a key that this node is the root of may have another root in another ring.
    pub fn may_have_other_root(&self, key: Key, cx: &RingContext<'_>) -> bool {
        self.ring().is_some_and(|ring| ring.may_have_other_root(key, cx))
    }

    /// Until when a standby copy of this member's trees would not show all their subscribers.
    pub fn standby_incomplete_until(&self, cx: &RingContext<'_>) -> Option<Time> {
        self.ring()?.standby_incomplete_until(cx)
    }

    /// The last message of this node's leave.
    pub fn goodbye(&self, handover: Handover, cx: &RingContext<'_>) -> RingMessage {
        let of_guest = RingMessage::Left { handover, unknowns: Unknowns::default() };
        self.ring().map_or(of_guest, |ring| ring.goodbye(handover, cx))
    }

    /// The member that takes over a key if this one fails, provided that this one is the closest.
    pub fn heir(&self, key: Key) -> Option<Contact> {
        self.ring()?.heir(key)
    }

    /// The members that are the heirs of this one's keys. A joiner has none.
    pub fn heirs(&self) -> impl Iterator<Item = Contact> {
        self.ring().filter(|ring| ring.has_joined()).into_iter().flat_map(Ring::adjacent).flatten()
    }

    /// Whether this member is in the leaf set.
    pub fn has_leaf(&self, id: NodeId) -> bool {
        self.ring().is_some_and(|ring| ring.leaves().iter().any(|leaf| leaf.id == id))
    }

    /// Since when this member has had no peer, if it lost the last one without an orderly leave.
    pub fn isolated_since(&self) -> Option<Time> {
        self.ring()?.isolated_since()
    }

    /// Whether it knows no member that it could route by or use as its host. Leaving members do not
    /// count.
    pub fn is_alone(&self) -> bool {
        match &self.0 {
            MembershipRole::Member(ring) => ring.is_alone(),
            MembershipRole::Guest(guest) => guest.host().is_none(),
        }
    }

    /// The peers whose failure must show at once: the two adjacent members, or the host.
    pub fn watched(&self) -> [Option<Contact>; 2] {
        match &self.0 {
            MembershipRole::Member(ring) => ring.adjacent(),
            MembershipRole::Guest(guest) => [guest.host(), None],
        }
    }

    /// Whether the peer is in the leaf set or the routing table.
    pub fn routes_by(&self, id: NodeId) -> bool {
        self.ring().is_some_and(|ring| ring.routes_by(id))
    }

    /// A member's leaves and guests, or a guest's host.
    pub fn neighbours(&self) -> impl Iterator<Item = Contact> {
        let host = match &self.0 {
            MembershipRole::Member(_) => None,
            MembershipRole::Guest(guest) => guest.host(),
        };
        let guests = self.ring().into_iter().flat_map(Ring::guests);
        self.leaves().iter().copied().chain(guests).chain(host)
    }

    /// The leaf set, clockwise from this node.
    pub fn leaves(&self) -> &[Contact] {
        self.ring().map_or(&[], Ring::leaves)
    }

    /// Checks the order and the bounds of its tables, and that pending work has a deadline.
    pub fn check_invariants(&self) -> Result<(), String> {
        match &self.0 {
            MembershipRole::Member(ring) => ring.check_invariants(),
            MembershipRole::Guest(guest) => guest.check_invariants(),
        }
    }
}
