//! A node's way into the cluster: a place on the ring, or a member to hang off.

use std::time::Duration;

use rootcast_base::{Contact, NodeId, Time};

use crate::{Key, Lookup, RingMessage, guest::Guest, ring::Ring, turn::RingTurn};

/// How a member begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// As a cluster of its own.
    Alone,
    /// By way of its join addresses.
    Join,
}

/// The next step towards a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// This node is the closest that it knows of.
    Here,
    /// This member is closer.
    Via(Contact),
    /// This node is not in the cluster just now.
    Nowhere,
}

/// How the link to a peer has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    /// The peer does not answer, or has restarted.
    Doomed,
    /// The peer had doomed us, and is there still.
    Reset,
}

/// A member or a guest.
#[derive(Debug)]
pub struct Membership(Role);

#[derive(Debug)]
enum Role {
    Member(Box<Ring>),
    Guest(Guest),
}

impl Membership {
    /// A member if `me` has an address, and a guest if not.
    pub fn new(now: Time, me: Contact, start: Start) -> Self {
        Self(match me.addr {
            Some(_) => Role::Member(Ring::new(now, me.id, start).into()),
            None => Role::Guest(Guest::new(now)),
        })
    }

    fn ring(&self) -> Option<&Ring> {
        match &self.0 {
            Role::Member(ring) => Some(ring),
            Role::Guest(_) => None,
        }
    }

    /// Takes a peer's message.
    pub fn handle_message(&mut self, from: Contact, message: RingMessage, turn: &mut RingTurn<'_>) {
        match &mut self.0 {
            Role::Member(ring) => ring.handle_message(from, message, turn),
            Role::Guest(guest) => guest.handle_message(from, message, turn),
        }
    }

    /// Starts a lookup, which only a member can.
    pub fn look_up(&mut self, lookup: Lookup, turn: &mut RingTurn<'_>) {
        if let Role::Member(ring) = &mut self.0 {
            ring.handle_lookup(lookup, turn);
        }
    }

    /// A join address has answered.
    pub fn handle_seed(&mut self, seed: Contact, turn: &mut RingTurn<'_>) {
        match &mut self.0 {
            Role::Member(ring) => ring.handle_seed(seed, turn),
            Role::Guest(guest) => guest.visit(seed, turn),
        }
    }

    /// The link to a peer has broken, and these messages to it were cancelled.
    pub fn handle_break(
        &mut self,
        peer: Contact,
        parting: Parting,
        cancelled: impl Iterator<Item = RingMessage>,
        turn: &mut RingTurn<'_>,
    ) {
        match &mut self.0 {
            Role::Member(ring) => ring.handle_break(peer, parting, cancelled, turn),
            Role::Guest(guest) => guest.handle_break(peer, parting, turn),
        }
    }

    /// A member that this node publishes to does not answer. A guest may have no link but the one to
    /// its host, which may not reach that member either, so it opens some for a detour.
    pub fn seek_detour(&self, silent: Contact, turn: &mut RingTurn<'_>) {
        if let Role::Guest(guest) = &self.0 {
            guest.wake_spares(silent, turn);
        }
    }

    /// The link to a peer is forgotten. One that nothing watched has ended without a break.
    pub fn handle_drop(&mut self, id: NodeId, turn: &mut RingTurn<'_>) {
        if let Role::Member(ring) = &mut self.0 {
            ring.forget_guest(id, turn);
        }
    }

    /// A doomed or killed peer answers again.
    pub fn handle_recovery(&mut self, peer: Contact, turn: &mut RingTurn<'_>) {
        match &mut self.0 {
            Role::Member(ring) => ring.handle_recovery(peer, turn),
            Role::Guest(guest) => guest.visit(peer, turn),
        }
    }

    /// A peer that was passing payload is slow to answer, and may be doomed soon.
    pub fn handle_suspicion(&mut self, peer: Contact, turn: &mut RingTurn<'_>) {
        if let (Role::Member(ring), true) = (&mut self.0, peer.is_member()) {
            ring.handle_suspicion(peer.id, false, turn);
        }
    }

    /// The round trip to a peer has been measured for the first time.
    pub fn handle_measurement(&mut self, peer: Contact, turn: &mut RingTurn<'_>) {
        if let Role::Member(ring) = &mut self.0 {
            ring.handle_measurement(peer, turn);
        }
    }

    /// This node did not run for `lost`.
    pub fn handle_pause(&mut self, lost: Duration, turn: &mut RingTurn<'_>) {
        if let Role::Member(ring) = &mut self.0 {
            ring.handle_pause(lost, turn);
        }
    }

    /// Does what is due.
    pub fn handle_timeout(&mut self, turn: &mut RingTurn<'_>) {
        match &mut self.0 {
            Role::Member(ring) => ring.handle_timeout(turn),
            Role::Guest(guest) => guest.handle_timeout(turn),
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_deadline(&self) -> Option<Time> {
        match &self.0 {
            Role::Member(ring) => ring.poll_deadline(),
            Role::Guest(guest) => guest.poll_deadline(),
        }
    }

    /// Stops routing and looking for peers. The caller tells them.
    pub fn leave(&mut self, turn: &mut RingTurn<'_>) {
        match &mut self.0 {
            Role::Member(ring) => ring.leave(turn),
            Role::Guest(guest) => guest.leave(),
        }
    }

    /// The next step towards a key.
    pub fn route(&self, key: Key) -> Route {
        match &self.0 {
            Role::Member(ring) => ring.route(key),
            Role::Guest(guest) => guest.host().map_or(Route::Nowhere, Route::Via),
        }
    }

    /// Until when this node, as the key's root, may not yet know all that the last root knew.
    pub fn grace_until(&self, key: Key, turn: &RingTurn<'_>) -> Option<Time> {
        self.ring()?.grace_until(key, turn)
    }

    /// Whether this member is in grace for any key.
    pub fn is_in_grace(&self, turn: &RingTurn<'_>) -> bool {
        self.ring().is_some_and(|ring| ring.grace_began(turn).is_some())
    }

    /// Since when this member has been without a peer, if it lost the last one without a goodbye.
    pub fn isolated_since(&self) -> Option<Time> {
        self.ring()?.isolated_since()
    }

    /// Whether it knows of no member that is staying, to route by or to hang off.
    pub fn is_alone(&self) -> bool {
        match &self.0 {
            Role::Member(ring) => ring.is_alone(),
            Role::Guest(guest) => guest.host().is_none(),
        }
    }

    /// The peers whose failure must show at once: the two adjacent members, or the host.
    pub fn watched(&self) -> [Option<Contact>; 2] {
        match &self.0 {
            Role::Member(ring) => ring.adjacent(),
            Role::Guest(guest) => [guest.host(), None],
        }
    }

    /// Whether the peer is in the leaf set or the routing table.
    pub fn routes_by(&self, id: NodeId) -> bool {
        self.ring().is_some_and(|ring| ring.routes_by(id))
    }

    /// A member's leaves and guests, or a guest's host.
    pub fn neighbours(&self) -> impl Iterator<Item = Contact> {
        let host = match &self.0 {
            Role::Member(_) => None,
            Role::Guest(guest) => guest.host(),
        };
        let guests = self.ring().into_iter().flat_map(Ring::guests);
        self.leaves().iter().copied().chain(guests).chain(host)
    }

    /// The leaf set, clockwise from this node.
    pub fn leaves(&self) -> &[Contact] {
        self.ring().map_or(&[], Ring::leaves)
    }
}
