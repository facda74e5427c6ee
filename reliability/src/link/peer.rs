//! One link: its packets, and the timers that doom and kill.

mod handshake;

use std::{collections::VecDeque, time::Duration};

use rootcast_base::{Alarm, Contact, Incarnation, Rare, RarePaths, Time, earliest, invariant};

use super::{
    BreakCause, LinkBreak, LinkEvent, LinkSettings, PathReport, PeerChange,
    detour::{Detour, indirect_probes},
    inbox::LinkInbox,
    keepalive::Keepalive,
    liveness::Liveness,
    outbox::LinkOutbox,
    packet::{LinkHello, LinkSession, Packet, SegmentAck},
    round_trip::{RecentRoundTrips, RoundTrip, first_timeout, retry_timeout},
    suspicion::{Suspicion, SuspicionBackoff, SuspicionStep},
};

/// How many tries go unanswered before a peer is overdue.
const OVERDUE_TRIES: u32 = 2;

/// What all of a node's links share.
#[derive(Debug)]
pub(super) struct SharedLinkState<M> {
    pub me: Contact,
    pub incarnation: Incarnation,
    pub settings: LinkSettings,
    pub last_session: LinkSession,
    pub resends: u64,
    /// Until when silence dooms nobody.
    pub dooms_suspended_until: Time,
    /// When this node's last pause ended. A round trip that spans it says nothing of the path.
    pub resumed_at: Time,
    pub backoff: SuspicionBackoff,
    pub recent_round_trips: RecentRoundTrips,
    pub rare: RarePaths,
    pub events: VecDeque<LinkEvent<M>>,
}

impl<M> SharedLinkState<M> {
    fn new_session(&mut self) -> LinkSession {
        self.last_session.0 += 1;
        self.last_session
    }
}

#[derive(Debug)]
pub(super) struct Link<M> {
    pub contact: Contact,
    pub liveness: Liveness,
    /// Whether the application has been told of this peer.
    pub is_announced: bool,
    pub watchers: u32,
    pub is_queued: bool,
    pub alarm: Alarm,
    pub outbox: LinkOutbox<M>,
    pub round_trip: Option<RoundTrip>,
    /// What the round trip is taken to be until the link has measured it.
    pub presumed_round_trip: Duration,
    /// Whether the driver has measured that to this peer, and not to others.
    pub is_driver_measured: bool,
    pub detour: Option<Box<Detour>>,
    /// How many copies of the last probe have yet to go through other members.
    pub indirect_probes: usize,
    suspicion: Suspicion,
    keepalive: Keepalive,
    inbox: LinkInbox<M>,
    incarnation: Option<Incarnation>,
    /// This end's session. It changes whenever this end dooms the peer.
    local: LinkSession,
    remote: Option<LinkSession>,
    /// Whether the peer has shown that it knows `local`.
    is_echoed: bool,
    /// Whether the peer has acknowledged no segment since its pardon.
    is_unproven: bool,
    /// Whether the peer may have discarded the segments in flight because it did not know the
    /// session. Their resends are then needed even if the originals arrived.
    may_be_discarded: bool,
    /// Whether a packet must be sent even if it has no ack and no segment.
    owes_packet: bool,
    /// Until when a stale packet that carries nothing gets no answer.
    ignore_stale_until: Time,
    heard_at: Time,
    /// When payload last passed, and whether that was since the last heartbeat.
    payload_at: Option<Time>,
    is_busy: bool,
}

/// Why a link's timers have ended it.
pub(super) enum LinkExpiry {
    Killed,
    Left,
    Idle,
}

impl<M: Clone> Link<M> {
    pub fn new(now: Time, contact: Contact, shared: &mut SharedLinkState<M>) -> Self {
        Self {
            contact,
            liveness: Liveness::Alive,
            is_announced: false,
            watchers: 0,
            is_queued: false,
            alarm: Alarm::default(),
            outbox: LinkOutbox::default(),
            round_trip: None,
            presumed_round_trip: shared.recent_round_trips.median(),
            is_driver_measured: false,
            detour: None,
            indirect_probes: 0,
            suspicion: Suspicion::new(now, &shared.settings),
            keepalive: Keepalive::default(),
            inbox: LinkInbox::default(),
            incarnation: None,
            local: shared.new_session(),
            remote: None,
            is_echoed: false,
            is_unproven: false,
            may_be_discarded: false,
            owes_packet: false,
            ignore_stale_until: Time::ZERO,
            heard_at: now,
            payload_at: None,
            is_busy: false,
        }
    }

    pub fn is_alive(&self) -> bool {
        self.liveness == Liveness::Alive
    }

    pub fn is_suspected(&self) -> bool {
        self.suspicion.is_suspected()
    }

    /// Something has arrived from the peer, so it is not suspected.
    pub fn note_answer(&mut self, now: Time, shared: &mut SharedLinkState<M>) {
        self.keepalive.cancel();
        if self.suspicion.hear(now, &mut shared.backoff, &shared.settings) {
            shared.rare.note(Rare::SuspicionCleared);
            shared.events.push_back(LinkEvent::Suspected(self.contact, false));
        }
    }

    /// Another node suspects the peer.
    pub fn share_suspicion(&mut self, now: Time, shared: &mut SharedLinkState<M>) {
        if self.may_ping() && self.suspicion.share(now, &shared.backoff, &shared.settings) {
            self.suspect(shared);
        }
    }

    /// The heartbeat leads to a doom, unless the peer answers.
    fn suspect(&mut self, shared: &mut SharedLinkState<M>) {
        self.outbox.heartbeat();
        shared.events.push_back(LinkEvent::Suspected(self.contact, true));
    }

    fn may_ping(&self) -> bool {
        self.is_alive() && self.detour.is_none()
    }

    /// Takes the content of a packet that was admitted.
    pub fn receive(&mut self, now: Time, packet: Packet<M>, shared: &mut SharedLinkState<M>) {
        self.heard_at = now;
        self.note_answer(now, shared);
        let path_probe =
            self.detour.as_mut().and_then(|it| it.poll(now, self.contact, &shared.settings));
        shared.events.extend(path_probe.map(LinkEvent::Detoured));
        if let Some(ack) = packet.ack {
            self.acknowledge(now, ack, shared);
        }
        if let Some(segment) = packet.segment {
            let (contact, is_alive) = (self.contact, self.is_alive());
            self.inbox.receive(now, segment, shared.settings.ack_delay(), |message| {
                if is_alive {
                    shared.events.push_back(LinkEvent::Message(contact, message));
                }
            });
        }
    }

    fn acknowledge(&mut self, now: Time, ack: SegmentAck, shared: &mut SharedLinkState<M>) {
        let overtaken_at = self.outbox.overtaken_at(ack);
        if self.outbox.acks_new_segment(ack) {
            self.is_unproven = false;
            // The network works again, so the other peers have the usual time to answer.
            let usual = now + shared.settings.loss_time();
            shared.dooms_suspended_until = shared.dooms_suspended_until.min(usual);
        }
        let sample = self.outbox.acknowledge(now, ack);
        if let Some(sample) = sample.filter(|sample| *sample <= now - shared.resumed_at) {
            if self.round_trip.is_none_or(|trip| trip.is_upper_bound) {
                self.round_trip = None;
                shared.events.push_back(LinkEvent::Measured(self.contact));
            }
            self.round_trip.get_or_insert(RoundTrip::new(sample)).record(sample);
        } else if let (Some(trip), Some(sent_at)) = (&mut self.round_trip, overtaken_at)
            && trip.is_upper_bound
        {
            // The bound may be the length of an outage, which is too long to wait with a resend.
            *trip = RoundTrip::at_most(trip.lowest().min(now - sent_at));
        }
    }

    /// The member that frames go through.
    pub fn via(&self) -> Option<Contact> {
        self.detour.as_ref().map(|detour| detour.via)
    }

    /// Returns whether there was a detour to end.
    pub fn go_direct(&mut self) -> bool {
        let had_detour = self.detour.take().is_some();
        self.may_be_discarded |= had_detour;
        had_detour
    }

    pub fn is_working(&self) -> bool {
        self.is_alive() && self.is_echoed
    }

    /// An ack that is waiting goes along, and so needs no packet or timer of its own.
    pub fn stamp_payload(&mut self, now: Time) -> LinkSession {
        (self.payload_at, self.is_busy) = (Some(now), true);
        self.suspicion.note_payload(now);
        self.owes_packet |= self.inbox.ack_due().is_some();
        self.local
    }

    pub fn admit_payload(
        &mut self,
        now: Time,
        session: LinkSession,
        shared: &mut SharedLinkState<M>,
    ) -> bool {
        let is_current = self.is_alive() && self.remote == Some(session);
        if is_current {
            (self.heard_at, self.payload_at, self.is_busy) = (now, Some(now), true);
            self.note_answer(now, shared);
            self.suspicion.note_payload(now);
        }
        is_current
    }

    /// The next packet to send. For a resend that is needless if the original arrives, also when the
    /// original went.
    pub fn poll(
        &mut self,
        now: Time,
        shared: &mut SharedLinkState<M>,
    ) -> Option<(Packet<M>, Option<Time>)> {
        self.may_be_discarded =
            !self.is_echoed || (self.may_be_discarded && self.outbox.tries().is_some());
        let is_ack_due = self.inbox.ack_due().is_some_and(|due| due <= now);
        // Sending a little early, while the node is awake, is cheaper than a timer.
        let soon = now + shared.settings.coalesce_delay() / 4;
        if is_ack_due || self.outbox.held_until().is_some_and(|until| until <= soon) {
            self.outbox.release();
        }
        let (segment, copy_of) = self.outbox.poll(now).unzip();
        shared.resends += u64::from(copy_of.flatten().is_some());
        if !std::mem::take(&mut self.owes_packet) && !is_ack_due && segment.is_none() {
            return None;
        }
        let packet = Packet { ack: self.inbox.take_ack(now), segment, ..self.bare_packet(shared) };
        Some((packet, copy_of.flatten().filter(|_| !self.may_be_discarded)))
    }

    pub fn bare_packet(&self, shared: &SharedLinkState<M>) -> Packet<M> {
        let hello = LinkHello { incarnation: shared.incarnation, addr: shared.me.addr };
        let hello = (!self.is_echoed).then_some(hello);
        Packet { from: self.local, to: self.remote, hello, ack: None, segment: None }
    }

    pub fn doom(&mut self, now: Time, cause: BreakCause, shared: &mut SharedLinkState<M>) {
        // The trees that have moved away on suspicion watch the peer no longer, but need its pardon.
        let was_suspected = self.is_suspected();
        match self.liveness {
            Liveness::Alive => self.announce(PeerChange::Doomed, shared),
            Liveness::Left { .. } => self.is_announced = false,
            Liveness::Doomed { .. } | Liveness::Barred => {}
        }
        if !matches!(self.liveness, Liveness::Left { .. }) {
            self.break_off(cause, shared);
        }
        self.local = shared.new_session();
        self.forget_remote();
        self.probe(now, 1, &shared.settings);
        if let Liveness::Doomed { is_watched, .. } = &mut self.liveness {
            *is_watched |= was_suspected;
        }
    }

    /// Probes a doomed peer, to which `lost` frames in a row have been lost.
    pub fn probe(&mut self, now: Time, lost: u32, settings: &LinkSettings) {
        let (was_watched, since) = match self.liveness {
            Liveness::Doomed { is_watched, since, .. } => {
                (is_watched, if lost == 1 { now } else { since })
            }
            Liveness::Alive | Liveness::Left { .. } | Liveness::Barred => (false, now),
        };
        let is_watched = was_watched || self.watchers > 0;
        self.liveness =
            Liveness::Doomed { is_watched, since, lost, until: now + settings.loss_time() };
        if is_watched || since == now || lost.is_power_of_two() {
            (self.owes_packet, self.detour) = (true, None);
            // A guest gets no indirect probe, because only it knows which members have a connection
            // with it.
            self.indirect_probes =
                if self.contact.is_member() { indirect_probes(lost, is_watched) } else { 0 };
        }
    }

    pub fn bar(&mut self, shared: &mut SharedLinkState<M>) {
        match std::mem::replace(&mut self.liveness, Liveness::Barred) {
            Liveness::Barred => return,
            Liveness::Left { .. } => self.is_announced = false,
            Liveness::Doomed { .. } => {}
            Liveness::Alive => self.break_off(BreakCause::Doomed, shared),
        }
        self.announce(PeerChange::Killed, shared);
        self.forget_remote();
        (self.owes_packet, self.indirect_probes, self.detour) = (false, 0, None);
        shared.events.push_back(LinkEvent::Dropped(self.contact.id));
    }

    pub fn mark_left(&mut self, now: Time, shared: &mut SharedLinkState<M>) {
        self.announce(PeerChange::Left, shared);
        self.outbox.cancel();
        self.suspicion.stop();
        self.liveness = Liveness::Left { until: now + shared.settings.loss_time() * 2 };
        self.owes_packet = true;
    }

    fn break_off(&mut self, cause: BreakCause, shared: &mut SharedLinkState<M>) {
        let since =
            self.outbox.unanswered_since().map_or(self.heard_at, |at| at.min(self.heard_at));
        let cancelled = self.outbox.cancel();
        self.suspicion.stop();
        let broken = LinkBreak { peer: self.contact, cause, since, cancelled };
        shared.events.push_back(LinkEvent::Broken(broken));
    }

    fn forget_remote(&mut self) {
        self.keepalive.cancel();
        (self.remote, self.is_echoed, self.inbox) = (None, false, LinkInbox::default());
    }

    /// Keeps an idle link, but not the peer's session, which the peer may have dropped by now. The
    /// next packet is then good either way.
    pub fn hibernate(&mut self, now: Time) {
        self.forget_remote();
        self.heard_at = now;
    }

    pub fn announce(&self, change: PeerChange, shared: &mut SharedLinkState<M>) {
        if self.is_announced {
            shared.events.push_back(LinkEvent::Changed(self.contact.id, change));
        }
    }

    pub fn timeout(&self, tries: u32, settings: &LinkSettings) -> Duration {
        match self.round_trip {
            Some(trip) => trip.timeout(tries, settings),
            None if tries > 1 => retry_timeout(self.presumed_round_trip, settings),
            None => first_timeout(self.presumed_round_trip, settings),
        }
    }

    pub fn deadline(&self, shared: &SharedLinkState<M>) -> Option<Time> {
        earliest([
            self.inbox.ack_due(),
            self.outbox.held_until(),
            self.silence_deadline(shared),
            self.ping_deadline(shared),
        ])
    }

    fn ping_deadline(&self, shared: &SharedLinkState<M>) -> Option<Time> {
        self.suspicion.deadline(self.watchers > 0, &shared.settings).filter(|_| self.may_ping())
    }

    fn ping_if_due(
        &mut self,
        now: Time,
        packets: impl Fn() -> u64,
        shared: &mut SharedLinkState<M>,
    ) {
        if self.ping_deadline(shared).is_some_and(|at| at <= now) {
            if self.suspicion.have_packets_arrived(packets()) {
                self.suspicion.note_idle();
                return self.note_answer(now, shared);
            }
            let SharedLinkState { settings, backoff, .. } = &*shared;
            let round_trip =
                self.round_trip.map_or(settings.max_resend_timeout, |it| it.expected());
            match self.suspicion.step(now, round_trip, backoff, settings) {
                Some(SuspicionStep::Ping(unanswered)) => {
                    shared.events.push_back(LinkEvent::Ping { peer: self.contact, unanswered });
                }
                Some(SuspicionStep::Suspect) => self.suspect(shared),
                None => {}
            }
        }
    }

    /// When to act if nothing more is heard.
    fn silence_deadline(&self, shared: &SharedLinkState<M>) -> Option<Time> {
        let settings = &shared.settings;
        Some(match (self.liveness, self.outbox.tries()) {
            (Liveness::Barred, _) => return None,
            (Liveness::Doomed { until, .. } | Liveness::Left { until }, _) => until,
            (_, Some((tries, at))) => at + self.timeout(tries, settings),
            _ if self.watchers == 0 => self.heard_at + settings.idle_timeout,
            // Under traffic, a shorter silence calls for a heartbeat.
            _ if self.is_busy => self.heard_at + settings.busy_heartbeat(),
            // One end goes first, so that one exchange serves both.
            _ if shared.me.id < self.contact.id && !self.keepalive.is_out() => {
                self.heard_at + settings.heartbeat * 9 / 10
            }
            _ => self.heard_at + settings.heartbeat,
        })
    }

    /// Whether the oldest segment's ack may only be waiting behind payload. That excuse ends, so a
    /// peer whose transport works, but which never answers, is still doomed.
    fn may_be_queued(&self, now: Time, settings: &LinkSettings) -> bool {
        let is_recent = |since| now - since < settings.longest_round_trip();
        self.is_working()
            && self.detour.is_none()
            && self.outbox.unanswered_since().is_some_and(is_recent)
    }

    /// Acts on silence. Each call costs the peer at most one try, however late it comes, so a node
    /// that was paused does not blame its peers for the time that it lost.
    pub fn handle_timeout(
        &mut self,
        now: Time,
        path: impl Fn() -> PathReport,
        shared: &mut SharedLinkState<M>,
    ) -> Option<LinkExpiry> {
        let packets = || path().packets;
        self.ping_if_due(now, packets, shared);
        if now < self.silence_deadline(shared)? {
            return None;
        }
        let settings = shared.settings;
        if self.may_be_queued(now, &settings) && self.outbox.restart_tries(now, packets()) {
            self.note_answer(now, shared);
            return None;
        }
        match (self.liveness, self.outbox.tries()) {
            (Liveness::Left { .. }, _) => return Some(LinkExpiry::Left),
            (Liveness::Doomed { lost, .. }, _) if lost + 1 >= settings.fatal_lost_messages => {
                return Some(LinkExpiry::Killed);
            }
            (Liveness::Doomed { lost, .. }, _) => self.probe(now, lost + 1, &settings),
            (_, Some((tries, _)))
                if tries >= settings.max_tries
                    && now >= shared.dooms_suspended_until
                    && tries >= settings.tries_behind_queue(path().queue_delay) =>
            {
                self.doom(now, BreakCause::Doomed, shared);
            }
            (_, Some((tries, _))) => {
                self.outbox.resend(now);
                let is_mid_flow =
                    self.payload_at.is_some_and(|at| now - at < settings.heartbeat / 2);
                if tries == OVERDUE_TRIES && is_mid_flow {
                    self.suspicion.start(now);
                    shared.events.push_back(LinkEvent::Overdue(self.contact));
                }
            }
            _ if !self.outbox.is_empty() => self.outbox.release(),
            _ if self.watchers == 0 => return Some(LinkExpiry::Idle),
            _ => self.check_on_peer(now, packets(), shared),
        }
        if !self.is_alive() && self.owes_packet {
            shared.events.push_back(LinkEvent::Silent(self.contact));
        }
        None
    }

    /// Acts on the silence of a watched peer that owes no ack.
    fn check_on_peer(&mut self, now: Time, packets: u64, shared: &SharedLinkState<M>) {
        let was_busy = std::mem::take(&mut self.is_busy);
        let heartbeat_at = self.heard_at + shared.settings.heartbeat;
        let has_time = now + self.timeout(1, &shared.settings) <= heartbeat_at;
        let may_keep_alive = !was_busy && has_time && self.is_working() && self.detour.is_none();
        if let Some(sent_at) = self.keepalive.end(packets).filter(|_| !was_busy) {
            self.heard_at = sent_at;
        } else if may_keep_alive && self.keepalive.begin(now, packets) {
            self.owes_packet = true;
        } else {
            self.outbox.heartbeat();
        }
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.is_alive() || self.outbox.is_empty(), self.liveness);
        let may_be_echoed = matches!(self.liveness, Liveness::Alive | Liveness::Left { .. });
        invariant!(!self.is_echoed || (may_be_echoed && self.remote.is_some()), self.liveness);
        invariant!(!self.is_queued && !self.owes_packet);
        self.inbox.check_invariants()?;
        self.outbox.check_invariants()
    }
}
