//! The engine holds the four layers, and passes each one's output to the layer above.
//!
//! `network` takes input from the network. `publishing`, `subscribing`, `requesting` and
//! `operating` take it from the application. `storing` takes it from stores. `lifecycle` has the
//! join and the orderly leave, and `views` the read-only accessors.

mod event;
mod lifecycle;
mod network;
mod operating;
mod publishing;
mod requesting;
mod storing;
mod subscribing;
mod views;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use rootcast_base::{Contact, Incarnation, NodeId, Rare, Time, earliest, shrink_excess_capacity};
use rootcast_overlay::StartMode;
use rootcast_reliability::link::PathReport;

use crate::{
    context::Context,
    interest::{Interest, LocalInterest, RemoteInterest, SubscribeOptions},
    multicast::{Multicast, MulticastState},
    services::{OutgoingServiceMessage, SendKind, ServiceContext, Services},
    settings::Settings,
    topic::Scope,
    transport::Transport,
    wire::Transmit,
};
pub use event::Event;
use lifecycle::LifecyclePhase;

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
    transport: Transport,
    interest: Interest,
    multicast: MulticastState,
    services: Services,
    phase: LifecyclePhase,
    events: VecDeque<Event>,
    service_outbox: Vec<OutgoingServiceMessage>,
    /// For each kind of message, the size of the smallest that was refused for lack of room.
    room_wanted: BTreeMap<SendKind, usize>,
    /// Whether there has been input since the last [`advance`](Self::advance).
    has_input: bool,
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
        let cx = Context::new(now, me, incarnation, settings);
        let (local, remote) = (LocalInterest::new(incarnation), RemoteInterest::default());
        let mut engine = Self {
            transport: Transport::new(start, &cx),
            interest: Interest { local, remote },
            multicast: MulticastState::new(&cx),
            services: Services::default(),
            phase: LifecyclePhase::Joining,
            events: VecDeque::new(),
            service_outbox: Vec::new(),
            room_wanted: BTreeMap::new(),
            has_input: true,
            tidy_at: now,
            cx,
        };
        // The inbox has one subscription for direct messages, and one for service messages.
        for _ in 0..2 {
            let inbox = Scope::Inbox(me.id).into();
            let added = engine.subscribe_with(now, inbox, SubscribeOptions::default());
            added.expect("the engine's own subscriptions are within every limit");
        }
        engine
    }

    /// The multicast layer on top of those below it, for the calls that may send. The field of the
    /// same name is its state alone, which is enough for the others.
    fn multicast(&mut self) -> Multicast<'_> {
        self.multicast.on(&mut self.interest, &mut self.transport, &mut self.cx, &mut self.events)
    }

    fn with_services<T>(
        &mut self,
        act: impl FnOnce(&mut Services, &mut ServiceContext<'_>) -> T,
    ) -> T {
        let mut cx = ServiceContext {
            context: &mut self.cx,
            transport: &mut self.transport,
            interest: &self.interest,
            multicast: &mut self.multicast,
            is_leaving: self.phase.is_leaving(),
            events: &mut self.events,
            outbox: &mut self.service_outbox,
        };
        act(&mut self.services, &mut cx)
    }

    /// Records the time of an input. If it is well past a deadline, this node has not been running,
    /// and must not blame its peers for the silence.
    fn observe(&mut self, now: Time) {
        self.has_input = true;
        let (before, threshold) = (self.cx.now, self.cx.settings.heartbeat);
        self.cx.now = now.max(before);
        if now - before < threshold {
            return;
        }
        let lost = self.poll_deadline().map(|deadline| now - deadline.max(before));
        if let Some(lost) = lost.filter(|lost| *lost >= threshold) {
            self.cx.rare.note(Rare::OwnPause);
            self.cx.allow_for_pause(lost);
            let doom_time = self.transport.handle_pause(lost, &mut self.cx);
            // To be back in its trees, it must find its dead neighbours and then attach elsewhere.
            let away = lost + doom_time + self.cx.settings.grace;
            self.multicast().handle_pause(before, lost, away);
        }
    }

    /// Runs the timers that are due. Calling it early does no harm.
    pub fn handle_timeout(&mut self, now: Time) {
        self.handle_timeout_with_paths(now, &|_| PathReport::default());
    }

    /// The same, for a driver whose frames may wait behind payload. For a limited time, a peer whose
    /// packets arrive is neither suspected nor doomed for a late answer, and one behind a queue is
    /// given longer.
    pub fn handle_timeout_with_paths(&mut self, now: Time, path_to: &dyn Fn(NodeId) -> PathReport) {
        self.observe(now);
        self.transport.handle_link_timeout(path_to, &self.cx);
        self.handle_link_events();
        self.transport.with_ring(&mut self.cx, |ring, cx| ring.handle_timeout(cx));
        self.multicast().handle_timeout();
        if self.tidy_at <= self.cx.now {
            self.tidy_at = self.cx.now + TIDY_INTERVAL;
            shrink_excess_capacity!(self.events, self.service_outbox);
            self.transport.tidy(&self.cx);
            self.multicast.tidy(&self.cx);
            self.multicast().expire_departures();
        }
    }

    /// Acts on all input since the last call, from the lowest layer to the highest. A layer may
    /// give those below it more to do, as when a service sends a message, so this repeats until
    /// none has.
    fn advance(&mut self, now: Time) {
        if !self.has_input {
            return;
        }
        self.observe(now);
        self.multicast().seal_if_due();
        loop {
            self.handle_link_events();
            self.advance_trees();
            let has_looped = self.handle_loopback();
            self.advance_services();
            self.send_service_messages();
            let is_idle = !has_looped && self.multicast.is_idle();
            if is_idle && !self.advance_phase() && !self.transport.has_ring_output() {
                break;
            }
        }
        self.multicast().trim_retention();
        self.announce_room();
        self.has_input = false;
    }

    /// The trees go before the ring's messages, so that a joiner's welcome follows the trees that
    /// are handed over to it.
    fn advance_trees(&mut self) {
        if let Some(change) = self.transport.follow_ring(&self.cx) {
            self.multicast().handle_route_change(change);
        }
        self.multicast().advance();
        for event in self.transport.send_ring_output(&self.cx) {
            self.handle_transport_event(event);
        }
    }

    /// Issues the plain receipts, and gives the rest of the multicast layer's output to the
    /// services.
    fn advance_services(&mut self) {
        let mut output = self.multicast.take_output(&self.interest.remote, self.cx.now);
        for group in std::mem::take(&mut output.receipts) {
            if self.services.intercepts(&group, &self.interest) {
                output.receipts.push_back(group);
            } else {
                self.events.extend(group.receipts.into_iter().map(|it| Event::Settled(it, None)));
            }
        }
        self.with_services(|services, cx| services.advance(output, cx));
    }

    /// The next thing for the driver or the application.
    pub fn poll_event(&mut self, now: Time) -> Option<Event> {
        let event = self.next_event(now)?;
        match &event {
            Event::Delivered(_, delivery) => self.cx.counters.delivered += delivery.len() as u64,
            Event::Gap(..) => self.cx.counters.gaps += 1,
            Event::Settled(receipt, _) | Event::SettledByStreams(receipt, ..) => {
                receipt.count_in(&mut self.cx.counters);
                self.interest.remote.forget_verdicts(receipt);
                // The last receipt may shorten a leave.
                self.has_input |= self.phase.is_leaving();
            }
            _ => {}
        }
        Some(event)
    }

    /// The next frame to send.
    pub fn poll_transmit(&mut self, now: Time) -> Option<Transmit> {
        self.advance(now);
        self.transport.poll_transmit(&self.cx)
    }

    /// When to call [`handle_timeout`](Self::handle_timeout), once both polls are drained.
    pub fn poll_deadline(&self) -> Option<Time> {
        earliest([
            self.transport.deadline(),
            self.multicast.deadline(&self.cx),
            self.services.deadline(&self.cx),
            self.phase.deadline(),
        ])
    }

    /// Checks every layer, once both polls are drained. It takes time in proportion to the node's
    /// state, and is meant for the simulator.
    pub fn check_invariants(&self) -> Result<(), String> {
        self.transport.check_invariants(self.multicast.watched(), &self.cx)?;
        self.interest.check_invariants(&self.multicast.tree_interests())?;
        self.multicast.check_invariants(&self.interest, &self.cx)?;
        self.services.check_invariants(&self.interest)
    }
}

#[cfg(test)]
mod tests {
    use rootcast_base::NodeId;

    use super::*;

    #[test]
    fn layers_that_disagree_break_an_invariant() {
        let check_after = |change: fn(&mut Engine)| {
            let (now, me) = (Time::ZERO, Contact { id: NodeId::new(1), addr: None });
            let mut engine = Engine::new(now, me, Incarnation(1), Settings::lan(), StartMode::Join);
            change(&mut engine);
            while engine.poll_transmit(now).is_some() || engine.poll_event(now).is_some() {}
            engine.check_invariants().err().unwrap_or_default()
        };
        assert_eq!(check_after(|_| {}), "");
        let watch = |it: &mut Engine| {
            it.transport.watch(Contact { id: NodeId::new(2), addr: None }, &it.cx)
        };
        assert!(check_after(watch).contains("watched"));
        let unsubscribe =
            |it: &mut Engine| _ = it.interest.local.unsubscribe(crate::SubscriptionId::INBOX);
        assert!(check_after(unsubscribe).contains("stray"));
        assert!(check_after(|it| it.cx.counters.cached_bytes += 1).contains("cached_bytes"));
    }
}
