//! A node that only dials out. It attaches to one member, its host, and keeps a list of fallback
//! peers to fail over to. It is not part of the ring.

use std::collections::{BTreeSet, VecDeque};

use rootcast_base::{Contact, Rare, Time, invariant};

use crate::{
    LinkLoss, RingMessage, RingOutput,
    ring::{CALL_PACES, HostLoss, RingContext},
};

const MAX_FALLBACK_PEERS: usize = 32;

/// How many fallback peers are asked at once. The first to answer becomes the host.
const HOST_REQUESTS_PER_ROUND: usize = 6;

/// The same, in the first round after a suspicion. Each request costs a handshake, and all the guests
/// of one host ask the same members at the same moment.
const HOST_REQUESTS_ON_SUSPICION: usize = 2;

/// How many fallback peers are connected to, so that they can forward frames to a member that does
/// not answer.
const INTERMEDIARIES: usize = 3;

#[derive(Debug)]
pub(crate) struct Guest {
    state: GuestState,
    fallback_peers: VecDeque<Contact>,
    /// Whether it lost its host without an orderly leave, so that its trees are orphans.
    is_orphan: bool,
    /// Whether its last host had leaves.
    has_other_members: bool,
}

#[derive(Debug)]
enum GuestState {
    Seeking { next_round: Time, rounds: u32 },
    Hosted(Contact),
    Leaving(Option<Contact>),
}

impl Guest {
    pub fn new(now: Time) -> Self {
        let state = GuestState::Seeking { next_round: now, rounds: 0 };
        Self { state, fallback_peers: VecDeque::new(), is_orphan: false, has_other_members: false }
    }

    pub fn host(&self) -> Option<Contact> {
        match self.state {
            GuestState::Seeking { .. } => None,
            GuestState::Hosted(host) => Some(host),
            GuestState::Leaving(host) => host,
        }
    }

    fn is_host(&self, peer: Contact) -> bool {
        self.host().is_some_and(|host| host.id == peer.id)
    }

    /// Asks a member to be the host, if there is none.
    pub fn request_host(&mut self, member: Contact, cx: &mut RingContext<'_>) {
        if matches!(self.state, GuestState::Seeking { .. }) && member.is_member() {
            let loss = match (self.is_orphan, self.has_other_members) {
                (false, _) => HostLoss::None,
                (true, false) => HostLoss::OnlyMember,
                (true, true) => HostLoss::OneOfSeveral,
            };
            cx.send(member, RingMessage::HostRequest(loss));
        }
    }

    pub fn handle_message(
        &mut self,
        from: Contact,
        message: RingMessage,
        cx: &mut RingContext<'_>,
    ) {
        match message {
            RingMessage::FallbackPeers(fallback_peers) if from.is_member() => {
                self.handle_fallback_peers(from, fallback_peers, cx)
            }
            RingMessage::HostFull(others) if self.host().is_none() => {
                cx.output.push(RingOutput::RefusedBy(from));
                let is_new =
                    |other: &Contact| self.fallback_peers.iter().all(|it| it.id != other.id);
                self.remember(Vec::from_iter(
                    others.into_iter().take(MAX_FALLBACK_PEERS).filter(is_new),
                ));
            }
            RingMessage::Leaving | RingMessage::Left { .. } => {
                self.fallback_peers.retain(|fallback| fallback.id != from.id);
                if self.is_host(from) {
                    self.seek(cx);
                }
            }
            RingMessage::Moved(_) => self.remember([from]),
            // The sender takes this node for a member, as an earlier incarnation may have been.
            // `Leaving` removes it from the sender's routes.
            RingMessage::Greet(_) | RingMessage::TableProbe(_) | RingMessage::Find(_) => {
                cx.send(from, RingMessage::Leaving);
            }
            _ => {}
        }
    }

    fn handle_fallback_peers(
        &mut self,
        from: Contact,
        fallback_peers: Vec<Contact>,
        cx: &mut RingContext<'_>,
    ) {
        if matches!(self.state, GuestState::Seeking { .. }) {
            (self.state, self.is_orphan) = (GuestState::Hosted(from), false);
            cx.output.push(RingOutput::Changed);
        }
        if !self.is_host(from) {
            return cx.send(from, RingMessage::ReleaseHost);
        }
        self.has_other_members = !fallback_peers.is_empty();
        self.remember(fallback_peers.into_iter().take(MAX_FALLBACK_PEERS).chain([from]));
    }

    fn remember(&mut self, fallback_peers: impl IntoIterator<Item = Contact>) {
        for fallback in fallback_peers.into_iter().filter(Contact::is_member) {
            self.fallback_peers.retain(|known| known.id != fallback.id);
            self.fallback_peers.push_front(fallback);
        }
        self.fallback_peers.truncate(MAX_FALLBACK_PEERS);
    }

    pub fn handle_break(&mut self, peer: Contact, loss: LinkLoss, cx: &mut RingContext<'_>) {
        if self.is_host(peer) {
            self.is_orphan = loss == LinkLoss::Doomed;
            cx.rare.note_if(self.is_orphan, Rare::HostLost);
            self.seek(cx);
        }
    }

    /// Connects to the members that would replace the host, so that their handshakes are over by the
    /// time that the host is suspected.
    pub fn handle_missed_ping(&self, peer: Contact, cx: &mut RingContext<'_>) {
        if self.is_host(peer) {
            let others = self.candidates(cx).filter(|fallback| fallback.id != peer.id);
            let next_hosts = Vec::from_iter(others.take(HOST_REQUESTS_ON_SUSPICION));
            cx.output.extend(next_hosts.into_iter().map(RingOutput::Check));
        }
    }

    /// A member has stopped answering (`true`), or answers again. The guest leaves a host that it
    /// suspects, if it knows another member to try.
    pub fn set_suspected(&mut self, peer: Contact, is_suspected: bool, cx: &mut RingContext<'_>) {
        let is_hosted = matches!(self.state, GuestState::Hosted(host) if host.id == peer.id);
        if !is_suspected {
            self.request_host(peer, cx);
        } else if is_hosted && self.has_other_members && self.candidates(cx).next().is_some() {
            cx.send(peer, RingMessage::ReleaseHost);
            self.is_orphan = true;
            self.seek_among(HOST_REQUESTS_ON_SUSPICION, cx);
        }
    }

    /// The fallback peers that may answer.
    fn candidates(&self, cx: &RingContext<'_>) -> impl Iterator<Item = Contact> {
        let may_answer = |id| cx.peers.is_usable(id) && !cx.peers.is_suspected(id);
        self.fallback_peers.iter().copied().filter(move |fallback| may_answer(fallback.id))
    }

    pub fn connect_intermediaries(&self, silent: Contact, cx: &mut RingContext<'_>) {
        let Some(host) = self.host().filter(|host| host.id != silent.id) else { return };
        let is_eligible =
            |fallback: &&Contact| fallback.id != host.id && cx.peers.is_usable(fallback.id);
        let fallback_peers = self.fallback_peers.iter().filter(is_eligible).take(INTERMEDIARIES);
        cx.output.extend(fallback_peers.copied().map(RingOutput::Check));
    }

    fn seek(&mut self, cx: &mut RingContext<'_>) {
        self.seek_among(HOST_REQUESTS_PER_ROUND, cx);
    }

    fn seek_among(&mut self, requests: usize, cx: &mut RingContext<'_>) {
        self.state = match self.state {
            GuestState::Leaving(_) => GuestState::Leaving(None),
            _ => GuestState::Seeking { next_round: cx.now, rounds: 0 },
        };
        cx.output.push(RingOutput::Changed);
        self.run_round_if_due(requests, cx);
    }

    pub fn handle_timeout(&mut self, cx: &mut RingContext<'_>) {
        self.run_round_if_due(HOST_REQUESTS_PER_ROUND, cx);
    }

    fn run_round_if_due(&mut self, requests: usize, cx: &mut RingContext<'_>) {
        let GuestState::Seeking { next_round, rounds } = &mut self.state else { return };
        if cx.now < *next_round {
            return;
        }
        if *rounds > 0 || self.fallback_peers.is_empty() {
            cx.output.push(RingOutput::DialSeeds);
        }
        *rounds = rounds.saturating_add(1);
        // A member that restarts alone must hear from its guests while it still waits for calls.
        *next_round = cx.now + cx.settings.repair_pace * (*rounds / 16).clamp(1, CALL_PACES - 1);

        for fallback in Vec::from_iter(self.candidates(cx).take(requests)) {
            self.request_host(fallback, cx);
        }
        self.fallback_peers.rotate_left(requests.min(self.fallback_peers.len()));
    }

    pub fn poll_deadline(&self) -> Option<Time> {
        match self.state {
            GuestState::Seeking { next_round, .. } => Some(next_round),
            GuestState::Hosted(_) | GuestState::Leaving(_) => None,
        }
    }

    pub fn leave(&mut self) {
        self.state = GuestState::Leaving(self.host());
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let peers = &self.fallback_peers;
        invariant!(peers.iter().chain(&self.host()).all(Contact::is_member), peers, self.state);
        let distinct = BTreeSet::from_iter(peers.iter().map(|peer| peer.id)).len();
        invariant!(distinct == peers.len() && distinct <= MAX_FALLBACK_PEERS, peers);
        invariant!(!(self.is_orphan && self.host().is_some()), self.state);
        Ok(())
    }
}
