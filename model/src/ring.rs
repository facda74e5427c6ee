//! A model of what one node's links and ring tell its tree: who is usable, the route, the heir, and a
//! root's doubts. It follows `overlay/src/ring/{doubts,failed_neighbours,unknowns}.rs`.
//!
//! Every member knows every other, and all lie on one side of the key.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rootcast_base::{Contact, NodeId, Time};
use rootcast_overlay::{NextHop, Peers, RootDoubts};

use crate::{
    scenario::{Role, Scenario},
    wire::{DOOM_TO_KILL, GRACE, Rank, Unknowns, id, member, rank},
};

#[derive(Debug)]
pub struct Ring {
    me: Rank,
    role: Role,
    pub phase: Phase,
    /// The other members that it routes by.
    members: BTreeSet<Rank>,
    /// The peers that are doomed, or have left.
    pub unusable: BTreeSet<Rank>,
    pub suspected: BTreeSet<Rank>,
    /// What is unknown because of each lost member. Its own rank stands for all other reasons.
    failed: BTreeMap<Rank, Unknowns<Time>>,
    is_lone: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Phase {
    NotStarted,
    /// It awaits the welcomes of these members.
    Joining(BTreeSet<Rank>),
    Active,
    /// It hands its tree over, until this time at most.
    Leaving(Time),
    Stopped,
}

impl Unknowns<Time> {
    fn all(since: Time) -> Self {
        Self { absent: Some(since), ..Self::of_live_nodes(since) }
    }

    fn of_live_nodes(since: Time) -> Self {
        Self { publishers: Some(since), subscribers: Some(since), absent: None }
    }

    fn and(self, other: Self) -> Self {
        Self {
            publishers: self.publishers.max(other.publishers),
            subscribers: self.subscribers.max(other.subscribers),
            absent: self.absent.max(other.absent),
        }
    }

    fn doubts(self, now: Time) -> RootDoubts {
        let until = |since: Option<Time>, span| since.map(|it| it + span).filter(|it| now < *it);
        RootDoubts {
            publishers_until: until(self.publishers, GRACE),
            subscribers_until: until(self.subscribers, GRACE),
            absent_until: until(self.absent, DOOM_TO_KILL),
            ..RootDoubts::default()
        }
    }
}

impl Ring {
    pub fn new(me: Rank, scenario: &Scenario) -> Self {
        let is_member =
            |it: &Rank| matches!(scenario.nodes[*it], Role::Member | Role::MemberVia(_));
        let role = scenario.nodes[me];
        Self {
            me,
            role,
            phase: if role == Role::Joiner { Phase::NotStarted } else { Phase::Active },
            members: (0..scenario.nodes.len()).filter(is_member).filter(|it| *it != me).collect(),
            unusable: BTreeSet::new(),
            suspected: BTreeSet::new(),
            failed: BTreeMap::new(),
            is_lone: false,
        }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.role, Role::GuestOf(_))
    }

    pub fn routes_by(&self, peer: Rank) -> bool {
        self.members.contains(&peer)
    }

    pub fn route(&self) -> NextHop {
        let is_hop = |it: &Rank| (self.is_guest() || *it < self.me) && !self.suspected.contains(it);
        let preferred = match self.role {
            Role::MemberVia(hop) | Role::GuestOf(hop) => self.members.get(&hop),
            Role::Member | Role::Joiner => None,
        };
        match preferred.into_iter().chain(&self.members).copied().find(is_hop) {
            _ if self.phase != Phase::Active => NextHop::Nowhere,
            Some(hop) => NextHop::Via(member(hop)),
            None if self.is_guest() => NextHop::Nowhere,
            None => NextHop::Here,
        }
    }

    /// The adjacent members: the one that is closer to the key, and the one that is farther.
    pub fn adjacent(&self) -> [Option<Rank>; 2] {
        [self.members.range(..self.me).next_back(), self.members.range(self.me..).next()]
            .map(|it| it.copied().filter(|_| !self.is_guest() && self.phase != Phase::NotStarted))
    }

    pub fn heir(&self) -> Option<Contact> {
        let [closer, farther] = self.adjacent();
        farther.filter(|_| closer.is_none()).map(member)
    }

    /// What is unknown of the key, because of the members that would be its root.
    pub fn unknowns(&self) -> Unknowns<Time> {
        self.failed.range(..=self.me).fold(Unknowns::default(), |all, (_, one)| all.and(*one))
    }

    pub fn own_unknowns(&self) -> Unknowns<Time> {
        self.failed.get(&self.me).copied().unwrap_or_default()
    }

    pub fn doubts(&self, now: Time) -> RootDoubts {
        let stands_in = self.suspected.iter().any(|it| *it < self.me && self.members.contains(it));
        let of_suspect = if stands_in { Unknowns::of_live_nodes(now) } else { Unknowns::default() };
        let lone_until = self.is_lone.then_some(Time::MAX);
        RootDoubts { lone_until, ..self.unknowns().and(of_suspect).doubts(now) }
    }

    /// Until when it may not know all its subscribers, for a reason that its heir does not know.
    pub fn standby_incomplete_until(&self, now: Time) -> Option<Time> {
        let doubts = self.own_unknowns().doubts(now);
        doubts.subscribers_until.max(doubts.absent_until)
    }

    pub fn doubt(&mut self, unknowns: Unknowns<Time>) {
        self.add_unknowns(self.me, unknowns);
    }

    fn add_unknowns(&mut self, about: Rank, unknowns: Unknowns<Time>) {
        // Only the loss of a closer member can make this one the root.
        if about <= self.me && unknowns.publishers.or(unknowns.absent).is_some() && !self.is_guest()
        {
            let known = self.failed.entry(about).or_default();
            *known = known.and(unknowns);
        }
    }

    /// Returns the members to greet.
    pub fn join(&mut self) -> BTreeSet<Rank> {
        self.phase = Phase::Joining(self.members.clone());
        self.members.clone()
    }

    pub fn stop_waiting_for(&mut self, peer: Rank) {
        if let Phase::Joining(awaited) = &mut self.phase
            && awaited.remove(&peer)
            && awaited.is_empty()
        {
            self.phase = Phase::Active;
        }
    }

    pub fn add(&mut self, peer: Rank) {
        self.members.insert(peer);
        self.is_lone = false;
    }

    /// Routes around a peer that is doomed or leaving.
    pub fn remove(&mut self, peer: Rank, now: Time) {
        if self.members.remove(&peer) {
            self.add_unknowns(peer, Unknowns::all(now));
            if matches!(self.phase, Phase::NotStarted | Phase::Joining(_)) {
                self.doubt(Unknowns::all(now));
            }
        }
        self.stop_waiting_for(peer);
    }

    pub fn doom(&mut self, peer: Rank, now: Time) {
        self.unusable.insert(peer);
        self.is_lone |= self.members.iter().eq([&peer]);
        self.remove(peer, now);
    }

    /// A member that was doomed is back.
    pub fn readmit(&mut self, peer: Rank, lost_at: Time, now: Time) {
        self.add(peer);
        self.failed.remove(&peer);
        if lost_at + GRACE <= now && self.adjacent().contains(&Some(peer)) {
            self.doubt(Unknowns::of_live_nodes(now));
        }
    }

    pub fn note_handed_over(&mut self, peer: Rank) {
        self.failed.remove(&peer);
    }

    pub fn note_inherited(&mut self, peer: Rank) {
        self.failed.entry(peer).and_modify(|it| (it.subscribers, it.absent) = (None, None));
    }

    pub fn handle_pause(&mut self, lost: Duration, now: Time) {
        self.failed.values_mut().for_each(|it| *it = it.map(|since| since + lost.min(GRACE)));
        if lost >= GRACE / 2 {
            self.doubt(Unknowns::of_live_nodes(now));
        }
    }
}

impl Peers for Ring {
    fn is_usable(&self, id: NodeId) -> bool {
        !self.unusable.contains(&rank(id))
    }

    fn is_suspected(&self, peer: NodeId) -> bool {
        self.suspected.iter().any(|it| id(*it) == peer)
    }

    fn round_trip(&self, _: NodeId) -> Option<Duration> {
        None
    }

    fn usable_contacts(&self) -> Vec<Contact> {
        self.members.iter().copied().map(member).collect()
    }
}
