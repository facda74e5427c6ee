//! The engine: its state, and the loop that turns input into output.
//!
//! Input from the application is handled in `publishing`, `subscribing`, `requesting` and
//! `operating`, and input from the network in `input`. `leave` has the orderly shutdown,
//! `inquiries` the questions that nodes ask each other about themselves, and `views` the read-only
//! accessors.

mod detours;
mod early;
mod input;
mod inquiries;
mod leave;
mod operating;
mod publishing;
mod requesting;
mod subscribing;
mod views;

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use rootcast_base::{Contact, Incarnation, Rare, Time, earliest};
use rootcast_overlay::{RingOutput, StartMode};
use rootcast_reliability::{
    MessageNumber, SubscriptionId, flow::OutboundBatch, link::OutgoingPacket,
};

use crate::{
    Event, Scope, Settings, SubscribeOptions, TrafficClass, Transmit,
    bundle::OpenBundle,
    context::Context,
    frame::{Control, Header, encode},
    services::{SendKind, Services},
    tree::Tree,
    trees::Trees,
};
use early::EarlyPayloads;
pub(crate) use inquiries::Inquiry;
pub use inquiries::{InquiryReply, InquiryRequest};
use leave::LifecyclePhase;
pub use views::TreePosition;

/// The shortest interval at which excess capacity is freed. The node is not woken for that.
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

/// One node.
///
/// Every call takes the time, which must never go backwards. Input is only noted; the work is done
/// by the next poll, so that whatever was waiting shares frames and acks. After any input, drain
/// [`poll_event`](Self::poll_event) and [`poll_transmit`](Self::poll_transmit), and then sleep
/// until [`poll_deadline`](Self::poll_deadline).
///
/// The driver may lose, repeat or reorder any frame.
#[derive(Debug)]
pub struct Engine {
    cx: Context,
    trees: Trees,
    services: Services,
    early: EarlyPayloads,
    phase: LifecyclePhase,
    has_input: bool,
    /// The peers that are watched on behalf of the ring.
    watched: [Option<Contact>; 2],
    is_isolated: bool,
    bundle: Option<OpenBundle>,
    next_message: MessageNumber,
    /// A bundle sealed before `busy_until` follows the last one closely. One sealed before
    /// `expedited_until` is expected to have its receipts awaited.
    busy_until: Time,
    expedited_until: Time,
    last_subscription: SubscriptionId,
    /// For each kind of message, the size of the smallest that was refused for lack of room.
    room_wanted: BTreeMap<SendKind, usize>,
    tidy_at: Time,
}

impl Engine {
    /// A member if `me` has an address, and a guest if not. The address may have an unspecified IP,
    /// for which peers then put the one that they see.
    pub fn new(
        now: Time,
        me: Contact,
        incarnation: Incarnation,
        settings: Settings,
        start: StartMode,
    ) -> Self {
        let mut engine = Self {
            cx: Context::new(now, me, incarnation, settings, start),
            trees: Trees::default(),
            services: Services::default(),
            early: EarlyPayloads::default(),
            phase: LifecyclePhase::Joining,
            has_input: true,
            watched: [None; 2],
            is_isolated: false,
            bundle: None,
            next_message: MessageNumber(0),
            busy_until: now,
            expedited_until: now,
            last_subscription: SubscriptionId::SERVICES,
            room_wanted: BTreeMap::new(),
            tidy_at: now,
        };
        for id in [SubscriptionId::INBOX, SubscriptionId::SERVICES] {
            let added = engine.add_subscription(
                id,
                Scope::Inbox(me.id).into(),
                SubscribeOptions::default(),
            );
            added.expect("only a filter is refused");
        }
        engine
    }

    /// Records the time of an input. If it is well past a deadline, this node has not been running,
    /// and must not blame its peers for the silence.
    fn observe(&mut self, now: Time) {
        self.has_input = true;
        let before = self.cx.now;
        self.cx.now = now.max(before);
        let threshold = self.cx.settings.heartbeat;
        if now - before < threshold {
            return;
        }
        let lost = self.poll_deadline().map(|deadline| now - deadline.max(before));
        if let Some(lost) = lost.filter(|lost| *lost >= threshold) {
            self.cx.rare.note(Rare::OwnPause);
            self.cx.no_give_up_until = now + lost.min(self.cx.settings.grace);
            self.cx.ring(|ring, inner_cx| ring.handle_pause(lost, inner_cx));
            let Settings { grace, idle_timeout, .. } = self.cx.settings;
            let mut doom_time = self.cx.settings.doom_time();
            if lost >= idle_timeout {
                // Every connection has timed out, and the delay of reconnecting is not the peers'
                // fault.
                self.cx.links.suspend_dooms_until(now + grace);
                doom_time = doom_time.max(grace);
            }
            // Rejoining the trees takes further time.
            let away = lost + doom_time + grace;
            if away >= self.cx.settings.retention_age && !self.cx.links.peers().is_empty() {
                self.trees.update_where(|_| true, |tree| tree.report_unknown_gap(&mut self.cx));
            }
        }
    }

    /// Runs the timers that are due. Calling it early does no harm.
    pub fn handle_timeout(&mut self, now: Time) {
        self.observe(now);
        let Context { links, membership, now, .. } = &mut self.cx;
        links.handle_timeout(*now, |id| membership.routes_by(id));
        self.drain_links();
        self.cx.ring(|ring, inner_cx| ring.handle_timeout(inner_cx));
        self.trees.handle_timeout(self.cx.now);
        self.early.expire(self.cx.now);
        if self.tidy_at <= self.cx.now {
            self.tidy_at = self.cx.now + TIDY_INTERVAL;
            self.cx.tidy();
            self.trees.tidy();
        }
    }

    fn work(&mut self, now: Time) {
        if !self.has_input {
            return;
        }
        self.observe(now);
        match self.seal_at() {
            Some(at) if self.cx.now < at => self.cx.rare.note(Rare::BundleLingered),
            _ => self.seal(),
        }
        loop {
            self.drain_links();
            let ring_output = std::mem::take(&mut self.cx.ring_output);
            if ring_output.iter().any(|output| matches!(output, RingOutput::Changed)) {
                self.follow_ring();
            }
            // Trees first, so that a welcome follows the trees that are handed over.
            self.trees.advance(&mut self.cx);
            ring_output.into_iter().for_each(|output| self.serve_ring(output));
            let has_looped = self.drain_loopback();
            self.services.advance(&mut self.trees, &mut self.cx);
            self.send_service_messages();
            let is_idle = !has_looped && self.trees.is_idle();
            if is_idle && !self.advance_phase() && self.cx.ring_output.is_empty() {
                break;
            }
        }
        self.replace_bundle_slices();
        self.cx.publisher.expire(self.cx.now);
        self.announce_room();
        self.has_input = false;
    }

    fn follow_ring(&mut self) {
        let watched = self.cx.membership.watched();
        watched.iter().flatten().for_each(|peer| self.cx.watch(*peer));
        let unwatched = std::mem::replace(&mut self.watched, watched);
        unwatched.iter().flatten().for_each(|peer| self.cx.links.unwatch(peer.id));
        let is_isolated = self.cx.membership.isolated_since().is_some();
        let concerns_all = std::mem::replace(&mut self.is_isolated, is_isolated) != is_isolated;
        self.trees.update_where(|tree| concerns_all || tree.follows_ring(), Tree::refresh);
    }

    fn serve_ring(&mut self, output: RingOutput) {
        match output {
            RingOutput::Send(to, message) => self.cx.send(to, Control::Ring(message)),
            RingOutput::Check(peer) => self.cx.links.check(self.cx.now, peer),
            RingOutput::ProbeKilled(peer) => self.cx.links.probe_killed(self.cx.now, peer),
            RingOutput::RefusedBy(host) => self.cx.events.push_back(Event::GuestRefused(host)),
            RingOutput::DialSeeds => self.cx.events.push_back(Event::DialSeeds),
            RingOutput::LookupArrived { tag, hops } => {
                self.cx.events.push_back(Event::Arrived { tag, hops });
            }
            RingOutput::Changed => {}
        }
    }

    /// The next thing for the driver or the application.
    pub fn poll_event(&mut self, now: Time) -> Option<Event> {
        self.work(now);
        let event = self.cx.events.pop_front()?;
        match &event {
            Event::Delivered(_, delivery) => self.cx.counters.delivered += delivery.len() as u64,
            Event::Gap(..) => self.cx.counters.gaps += 1,
            _ => {}
        }
        Some(event)
    }

    /// The next frame to send.
    pub fn poll_transmit(&mut self, now: Time) -> Option<Transmit> {
        self.work(now);
        let cx = &mut self.cx;
        loop {
            // Control first: payload must not overtake the offer of its feed.
            if let Some(OutgoingPacket { to, via, packet, copy_of }) = cx.links.poll_packet(cx.now)
            {
                let head = encode(&Header::Control(packet), Vec::with_capacity(64));
                let (class, body) = (TrafficClass::Control, Bytes::new());
                return Some(detours::wrap(
                    Transmit { to, class, head, body, copy_of, is_replay: false },
                    via,
                ));
            }
            let Some(OutboundBatch { to, header, payload, is_replay }) =
                cx.outbound_batches.pop_front()
            else {
                return cx.unlinked.pop_front();
            };
            if let Some((to, via, session)) = cx.links.stamp_payload(cx.now, to) {
                let aliases = cx.aliases.abbreviate((to.id, session), &payload.topics, is_replay);
                let head =
                    encode(&Header::Payload(session, header, aliases), Vec::with_capacity(48));
                let frame = Transmit {
                    to,
                    class: TrafficClass::Bulk,
                    head,
                    body: payload.body,
                    copy_of: None,
                    is_replay,
                };
                return Some(detours::wrap(frame, via));
            }
        }
    }

    /// When to call [`handle_timeout`](Self::handle_timeout), once both polls are drained.
    pub fn poll_deadline(&self) -> Option<Time> {
        let Context { links, membership, publisher, .. } = &self.cx;
        earliest([
            links.poll_deadline(),
            membership.poll_deadline(),
            publisher.deadline(),
            self.trees.deadline(),
            self.services.deadline(),
            self.early.deadline(),
            self.phase.deadline(),
            self.seal_at(),
        ])
    }
}
