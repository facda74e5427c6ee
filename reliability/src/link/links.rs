//! All of a node's links, their timers, and its memory of killed peers.

mod peer_info;

use std::{
    collections::{HashMap, VecDeque},
    net::SocketAddr,
    num::NonZeroUsize,
    time::Duration,
};

use foldhash::fast::FixedState;
use lru::LruCache;
use rootcast_base::{
    Alarms, Contact, Incarnation, NodeId, Rare, RarePaths, Time, invariant, shrink_excess_capacity,
};

use super::{
    BreakCause, LinkEvent, LinkSession, LinkSettings, Packet, PathReport, PeerChange,
    liveness::Liveness,
    peer::{Link, LinkExpiry, SharedLinkState},
    round_trip::RecentRoundTrips,
    suspicion::SuspicionBackoff,
};
pub use peer_info::PeerInfo;

/// How many killed peers are remembered as such.
const KILLED_PEERS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// A peer that lets this many messages pile up is doomed, whatever it acknowledges.
const MAX_BACKLOG: usize = 1 << 20;

/// Links that carry messages of type `M`.
#[derive(Debug)]
pub struct Links<M> {
    shared: SharedLinkState<M>,
    /// Looked up for every frame. Its iteration order must not affect any output.
    links: HashMap<NodeId, Box<Link<M>>, FixedState>,
    killed: LruCache<NodeId, (Contact, Time)>,
    /// The links that may have something to send, or a deadline that has moved.
    queue: VecDeque<NodeId>,
    alarms: Alarms<NodeId>,
    /// Counts the indirect probes, to rotate among the members that forward them.
    indirect_probe_count: usize,
}

/// A packet to send.
#[derive(Debug)]
pub struct OutgoingPacket<M> {
    /// To whom.
    pub to: Contact,
    /// The member that is to pass it on, if any.
    pub via: Option<Contact>,
    /// The packet.
    pub packet: Packet<M>,
    /// For a resend that is needless if the original arrives, when the original went.
    pub copy_of: Option<Time>,
}

impl<M: Clone> Links<M> {
    /// The links of one incarnation of a node.
    pub fn new(me: Contact, incarnation: Incarnation, settings: LinkSettings) -> Self {
        // Incarnations count sessions from different starts, so that a packet for an earlier
        // incarnation is not taken for one to this. 27 bits encode in four bytes.
        let last_session = LinkSession(incarnation.0 % (1 << 27));
        Self {
            shared: SharedLinkState {
                me,
                incarnation,
                settings,
                last_session,
                resends: 0,
                dooms_suspended_until: Time::ZERO,
                resumed_at: Time::ZERO,
                backoff: SuspicionBackoff::default(),
                recent_round_trips: RecentRoundTrips::default(),
                rare: RarePaths::default(),
                events: VecDeque::new(),
            },
            links: HashMap::with_hasher(FixedState::with_seed(incarnation.0)),
            killed: LruCache::sparse(KILLED_PEERS),
            queue: VecDeque::new(),
            alarms: Alarms::default(),
            indirect_probe_count: 0,
        }
    }

    /// Sets the contact that later hellos announce.
    pub fn set_contact(&mut self, me: Contact) {
        self.shared.me = me;
    }

    /// A peer has announced a new address.
    pub fn set_peer_contact(&mut self, peer: Contact) {
        self.links.get_mut(&peer.id).into_iter().for_each(|link| link.contact = peer);
    }

    /// The link to a peer, made if need be, and queued to be polled.
    fn open(&mut self, now: Time, peer: Contact) -> (&mut Link<M>, &mut SharedLinkState<M>) {
        let shared = &mut self.shared;
        let link = self.links.entry(peer.id).or_insert_with(|| Link::new(now, peer, shared).into());
        enqueue(link, &mut self.queue);
        (link, shared)
    }

    fn get_and_enqueue(&mut self, id: NodeId) -> Option<(&mut Link<M>, &mut SharedLinkState<M>)> {
        let link = self.links.get_mut(&id)?;
        enqueue(link, &mut self.queue);
        Some((link, &mut self.shared))
    }

    /// Sends a message, unless the peer is doomed or has left.
    pub fn send(&mut self, now: Time, to: Contact, message: M) {
        self.push(now, to, message, None);
    }

    /// As [`send`](Self::send), but the message may wait [a moment](LinkSettings::coalesce_delay) for
    /// others to share its packet. No later message overtakes it.
    pub fn send_soon(&mut self, now: Time, to: Contact, message: M) {
        self.push(now, to, message, Some(now + self.shared.settings.coalesce_delay()));
    }

    fn push(&mut self, now: Time, to: Contact, message: M, may_wait_until: Option<Time>) {
        let (link, shared) = self.open(now, to);
        if link.is_alive() {
            link.outbox.push(message, may_wait_until);
            if link.outbox.backlog() > MAX_BACKLOG {
                link.doom(now, BreakCause::Doomed, shared);
            }
        }
    }

    /// Checks that a peer is there. If it is not, it is doomed in due course.
    pub fn check(&mut self, now: Time, peer: Contact) {
        let (link, _) = self.open(now, peer);
        if link.is_alive() {
            link.outbox.heartbeat();
        }
    }

    /// Sends one probe to a killed peer, in case it is back.
    pub fn probe_killed(&mut self, now: Time, peer: Contact) {
        if !self.links.contains_key(&peer.id) {
            let (link, shared) = self.open(now, peer);
            link.probe(now, shared.settings.fatal_lost_messages, &shared.settings);
        }
    }

    /// Keeps heartbeats going to a peer until [`unwatch`](Self::unwatch) is called as often. After
    /// a break, the caller must unwatch before the peer is killed, since that drops the link with
    /// its count.
    pub fn watch(&mut self, now: Time, peer: Contact) {
        self.open(now, peer).0.watchers += 1;
    }

    /// Sends a doomed peer every probe from now on, as if it had been watched.
    pub fn probe_as_watched(&mut self, id: NodeId) {
        let liveness = self.links.get_mut(&id).map(|link| &mut link.liveness);
        if let Some(Liveness::Doomed { is_watched, .. }) = liveness {
            *is_watched = true;
        }
    }

    /// Undoes one [`watch`](Self::watch).
    pub fn unwatch(&mut self, id: NodeId) {
        if let Some((link, _)) = self.get_and_enqueue(id) {
            link.watchers = link.watchers.saturating_sub(1);
        }
    }

    /// The peer has announced that it has left.
    pub fn mark_left(&mut self, now: Time, id: NodeId) {
        if let Some((link, shared)) = self.get_and_enqueue(id).filter(|(link, _)| link.is_alive()) {
            link.mark_left(now, shared);
        }
    }

    /// Kills a peer, and takes nothing from it until it is [pardoned](Self::pardon).
    pub fn bar(&mut self, now: Time, id: NodeId) {
        let addr = self.killed.peek(&id).and_then(|(contact, _)| contact.addr);
        let (link, shared) = self.open(now, Contact { id, addr });
        link.bar(shared);
    }

    /// Lets a barred peer come back, and asks it to.
    pub fn pardon(&mut self, now: Time, id: NodeId) {
        if self.is_barred(id)
            && let Some(barred) = self.links.remove(&id)
        {
            if barred.is_announced {
                self.killed.put(id, (barred.contact, Time::ZERO));
            }
            let (link, shared) = self.open(now, barred.contact);
            link.probe(now, 1, &shared.settings);
        }
    }

    /// Whether the application has killed this peer.
    pub fn is_barred(&self, id: NodeId) -> bool {
        self.links.get(&id).is_some_and(|link| link.liveness == Liveness::Barred)
    }

    /// The peer has answered a ping, or a probe of the direct path.
    pub fn handle_probe_answer(&mut self, now: Time, id: NodeId) {
        if let Some((link, shared)) = self.get_and_enqueue(id) {
            shared.rare.note_if(link.go_direct(), Rare::DetourEnded);
            link.note_answer(now, shared);
        }
    }

    /// The driver has measured the round trip to a peer. Links go by that until they have their own.
    pub fn note_round_trip(&mut self, id: NodeId, is_member: bool, round_trip: Duration) {
        if is_member {
            self.shared.recent_round_trips.record(id, round_trip);
        }
        if let Some((link, _)) = self.get_and_enqueue(id) {
            (link.presumed_round_trip, link.is_driver_measured) = (round_trip, true);
        }
    }

    /// Another node suspects this peer. So does this one, unless it has just heard from it.
    pub fn share_suspicion(&mut self, now: Time, id: NodeId) {
        if let Some((link, shared)) = self.get_and_enqueue(id) {
            link.share_suspicion(now, shared);
        }
    }

    /// Whether a peer has stopped answering, though it is not doomed yet.
    pub fn is_suspected(&self, id: NodeId) -> bool {
        self.links.get(&id).is_some_and(|link| link.is_suspected())
    }

    /// Whether the direct path to this peer may work: the link is alive and has no detour, or there
    /// is no link.
    pub fn may_reach_directly(&self, id: NodeId) -> bool {
        self.links.get(&id).is_none_or(|link| link.is_alive() && link.detour.is_none())
    }

    /// Takes a packet from a peer whose id the transport has proved, to this node or to the member
    /// that it came `via`.
    pub fn handle_packet(
        &mut self,
        now: Time,
        from: NodeId,
        seen_at: SocketAddr,
        via: Option<Contact>,
        mut packet: Packet<M>,
    ) {
        let claimed = packet.hello.as_mut().and_then(|hello| hello.addr.as_mut());
        if let Some(addr) = claimed.filter(|addr| addr.ip().is_unspecified()) {
            addr.set_ip(seen_at.ip());
        }
        let (link, shared) = self.open(now, Contact { id: from, addr: None });
        if link.liveness == Liveness::Barred || !link.admit(now, &packet, via, shared) {
            return;
        }
        if link.is_working() && !std::mem::replace(&mut link.is_announced, true) {
            let was_killed = self.killed.pop(&from).is_some();
            self.shared.rare.note_if(was_killed, Rare::KilledPeerReturned);
            let change = if was_killed { PeerChange::Pardoned } else { PeerChange::Joined };
            self.shared.events.push_back(LinkEvent::Changed(from, change));
        }
        if let Some(link) = self.links.get_mut(&from) {
            link.receive(now, packet, &mut self.shared);
        }
    }

    /// The destination of a payload frame, the member that is to forward it if any, and the session
    /// to stamp it with. Links neither number nor resend payload, because flows do.
    pub fn stamp_payload(
        &mut self,
        now: Time,
        id: NodeId,
    ) -> Option<(Contact, Option<Contact>, LinkSession)> {
        let (link, _) = self.get_and_enqueue(id).filter(|(link, _)| link.is_alive())?;
        Some((link.contact, link.via(), link.stamp_payload(now)))
    }

    /// Whether a payload frame with this stamp belongs to the link as it is now.
    pub fn admit_payload(&mut self, now: Time, from: NodeId, session: LinkSession) -> bool {
        let link = self.get_and_enqueue(from);
        link.is_some_and(|(link, shared)| link.admit_payload(now, session, shared))
    }

    /// Runs the timers that are due. An idle link stays if `is_wanted`. `path_to` is asked only when a
    /// peer has been silent.
    pub fn handle_timeout(
        &mut self,
        now: Time,
        is_wanted: impl Fn(NodeId) -> bool,
        path_to: impl Fn(NodeId) -> PathReport,
    ) {
        while let Some((at, id)) = self.alarms.pop_due(now) {
            let Some(link) = self.links.get_mut(&id) else { continue };
            if !link.alarm.fires(at) {
                continue;
            }
            enqueue(link, &mut self.queue);
            match link.handle_timeout(now, || path_to(id), &mut self.shared) {
                None => continue,
                Some(LinkExpiry::Idle) if is_wanted(id) => {
                    link.hibernate(now);
                    continue;
                }
                Some(LinkExpiry::Killed) if link.is_announced => {
                    link.announce(PeerChange::Killed, &mut self.shared);
                    self.killed.put(id, (link.contact, now));
                }
                Some(_) => {}
            }
            self.links.remove(&id);
            self.shared.events.push_back(LinkEvent::Dropped(id));
        }
    }

    /// This node runs again after a pause.
    pub fn note_resumed(&mut self, now: Time) {
        self.shared.resumed_at = now;
    }

    /// Dooms nobody for silence before `until`, or until shortly after the first ack. Unanswered
    /// frames are resent meanwhile.
    pub fn suspend_dooms_until(&mut self, until: Time) {
        self.shared.dooms_suspended_until = until;
    }

    /// Frees the excess capacity that a burst has left behind.
    pub fn shrink(&mut self) {
        shrink_excess_capacity!(self.links, self.queue, self.shared.events);
        self.alarms.shrink();
    }

    /// The next thing that has happened.
    pub fn poll_event(&mut self) -> Option<LinkEvent<M>> {
        self.shared.events.pop_front()
    }

    /// The next packet to send.
    pub fn poll_packet(&mut self, now: Time) -> Option<OutgoingPacket<M>> {
        while let Some(&id) = self.queue.front() {
            if let Some(link) = self.links.get_mut(&id) {
                if let Some((packet, copy_of)) = link.poll(now, &mut self.shared) {
                    return Some(OutgoingPacket {
                        to: link.contact,
                        via: link.via(),
                        packet,
                        copy_of,
                    });
                }
                if link.indirect_probes > 0 && !link.is_alive() {
                    link.indirect_probes -= 1;
                    let (to, packet) = (link.contact, link.bare_packet(&self.shared));
                    match self.next_intermediary() {
                        None => continue,
                        via => return Some(OutgoingPacket { to, via, packet, copy_of: None }),
                    }
                }
                link.is_queued = false;
                let deadline = link.deadline(&self.shared);
                self.alarms.reset(id, &mut link.alarm, deadline);
            }
            self.queue.pop_front();
        }
        None
    }

    fn next_intermediary(&mut self) -> Option<Contact> {
        let is_eligible = |link: &&Link<M>| {
            link.is_alive()
                && link.is_announced
                && link.detour.is_none()
                && link.contact.is_member()
        };
        let eligible = self.links.values().map(|link| &**link).filter(is_eligible);
        let mut members = Vec::from_iter(eligible.map(|link| link.contact));
        self.indirect_probe_count += 1;
        let index = self.indirect_probe_count.checked_rem(members.len())?;
        Some(*members.select_nth_unstable_by_key(index, |member| member.id).1)
    }

    /// When to call [`handle_timeout`](Self::handle_timeout), once all packets are polled.
    pub fn poll_deadline(&self) -> Option<Time> {
        self.alarms.next()
    }

    /// Whether a message to this peer would be sent. That is so for an unknown peer too.
    pub fn is_usable(&self, id: NodeId) -> bool {
        self.links.get(&id).is_none_or(|link| link.is_alive())
    }

    /// How many frames have been sent again.
    pub fn resends(&self) -> u64 {
        self.shared.resends
    }

    /// The rare paths that links have taken.
    pub fn rare_paths(&self) -> RarePaths {
        self.shared.rare
    }

    /// Whether every message has been acknowledged or given up.
    pub fn is_flushed(&self) -> bool {
        self.links.values().all(|link| link.outbox.is_empty())
    }

    /// The round trip to a peer, once measured.
    pub fn round_trip(&self, id: NodeId) -> Option<Duration> {
        Some(self.links.get(&id)?.round_trip?.lowest())
    }

    /// The shortest round trip to a peer that the link or the driver has measured. The link's first
    /// ones may include a handshake.
    pub fn least_round_trip(&self, id: NodeId) -> Option<Duration> {
        let link = self.links.get(&id)?;
        let by_driver = link.is_driver_measured.then_some(link.presumed_round_trip);
        link.round_trip.map(|it| it.lowest()).into_iter().chain(by_driver).min()
    }

    /// How long an answer from this peer should take at most.
    pub fn timeout(&self, id: NodeId) -> Duration {
        let settings = &self.shared.settings;
        self.links.get(&id).map_or(settings.max_resend_timeout, |link| link.timeout(1, settings))
    }

    /// Checks every link and its alarm. All packets must have been polled.
    pub fn check_invariants(&self) -> Result<(), String> {
        for (id, link) in &self.links {
            invariant!(*id == link.contact.id && link.outbox.backlog() <= MAX_BACKLOG, id);
            invariant!(!(link.is_announced && self.killed.contains(id)), id);
            link.check_invariants().map_err(|error| format!("link to {id:?}: {error}"))?;
        }
        let alarms = self.links.iter().map(|(id, it)| (*id, &it.alarm, it.deadline(&self.shared)));
        self.alarms.check_invariants(alarms)
    }
}

fn enqueue<M>(link: &mut Link<M>, queue: &mut VecDeque<NodeId>) {
    if !std::mem::replace(&mut link.is_queued, true) {
        queue.push_back(link.contact.id);
    }
}
