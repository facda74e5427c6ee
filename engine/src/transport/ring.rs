//! Runs the ring membership on the links. The two come from crates that do not know each other.
//!
//! The ring's output is held back until the trees have followed the ring. So when a joiner gets its
//! welcome, it already has the trees that were handed over to it.

use std::time::Duration;

use rootcast_base::{Contact, NodeId, invariant, invariant_eq};
use rootcast_overlay::{
    LinkLoss, Membership, OverlayContext, OverlaySettings, Peers, RingOutput, StartMode,
};
use rootcast_reliability::link::{BreakCause, LinkBreak, Links};

use super::{Transport, TransportEvent};
use crate::{context::Context, wire::Control};

#[derive(Debug)]
pub(super) struct RingState {
    membership: Membership,
    settings: OverlaySettings,
    output: Vec<RingOutput>,
    /// As of the last [`RouteChange`]: the peers that are watched for the ring, and whether this
    /// node had lost all its peers.
    watched: [Option<Contact>; 2],
    is_isolated: bool,
}

/// The ring's routes or grace periods have changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RouteChange {
    /// Whether this node has lost its last peer, or has found one again.
    pub has_isolation_changed: bool,
}

impl RingState {
    pub fn new(start: StartMode, cx: &Context) -> Self {
        let (membership, settings) = (Membership::new(cx.now, cx.me, start), cx.settings.overlay());
        Self { membership, settings, output: Vec::new(), watched: [None; 2], is_isolated: false }
    }

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.output.is_empty());
        let is_isolated = self.membership.isolated_since().is_some();
        invariant_eq!(self.is_isolated, is_isolated);
        self.membership.check_invariants()
    }
}

impl Transport {
    /// Runs `act` on the ring membership.
    pub fn with_ring<T>(
        &mut self,
        cx: &mut Context,
        act: impl FnOnce(&mut Membership, &mut OverlayContext<'_, RingOutput>) -> T,
    ) -> T {
        let RingState { membership, settings, output, .. } = &mut self.ring;
        let (now, me, peers, rare) = (cx.now, cx.me, &LinkedPeers(&self.links), &mut cx.rare);
        act(membership, &mut OverlayContext { now, me, settings, peers, rare, output })
    }

    /// Runs `act`, which drives another part of the overlay, and returns its outputs.
    pub fn with_overlay<O>(
        &self,
        cx: &mut Context,
        act: impl FnOnce(&mut OverlayContext<'_, O>),
    ) -> Vec<O> {
        let (settings, mut output) = (&self.ring.settings, Vec::new());
        let (now, me, peers, rare) = (cx.now, cx.me, &LinkedPeers(&self.links), &mut cx.rare);
        act(&mut OverlayContext { now, me, settings, peers, rare, output: &mut output });
        output
    }

    /// A doomed member is needed, though nothing may have watched it at its doom. So a detour to it
    /// is sought.
    pub fn seek_detour(&mut self, peer: Contact, cx: &mut Context) {
        self.links.probe_as_watched(peer.id);
        self.with_ring(cx, |ring, cx| ring.seek_detour(peer, cx));
    }

    /// Routes around a peer whose link has broken. If it `was_in_tree`, a guest also prepares a
    /// detour to it.
    pub fn route_around(
        &mut self,
        broken: LinkBreak<Control>,
        was_in_tree: bool,
        cx: &mut Context,
    ) {
        let LinkBreak { peer, cause, cancelled, .. } = broken;
        if was_in_tree && cause == BreakCause::Doomed {
            self.with_ring(cx, |ring, cx| ring.seek_detour(peer, cx));
        }
        let loss = match cause {
            BreakCause::Doomed | BreakCause::Restarted => LinkLoss::Doomed,
            BreakCause::Reset => LinkLoss::Reset,
        };
        let cancelled = cancelled.into_iter().filter_map(|message| match message {
            Control::Ring(message) => Some(message),
            _ => None,
        });
        self.with_ring(cx, |ring, cx| ring.handle_break(peer, loss, cancelled, cx));
    }

    /// If the ring has changed since its output was last sent, watches its new neighbours.
    pub fn follow_ring(&mut self, cx: &Context) -> Option<RouteChange> {
        self.ring.output.iter().find(|output| matches!(output, RingOutput::Changed))?;
        let watched = self.ring().watched();
        watched.into_iter().flatten().for_each(|peer| self.watch(peer, cx));
        let unwatched = std::mem::replace(&mut self.ring.watched, watched);
        unwatched.into_iter().flatten().for_each(|peer| self.unwatch(peer.id));
        let is_isolated = self.ring().isolated_since().is_some();
        let was_isolated = std::mem::replace(&mut self.ring.is_isolated, is_isolated);
        Some(RouteChange { has_isolation_changed: was_isolated != is_isolated })
    }

    pub fn has_ring_output(&self) -> bool {
        !self.ring.output.is_empty()
    }

    /// Sends the ring's messages, and returns what it has to tell the driver.
    pub fn send_ring_output(&mut self, cx: &Context) -> Vec<TransportEvent> {
        let mut events = Vec::new();
        for output in std::mem::take(&mut self.ring.output) {
            match output {
                RingOutput::Send(to, message) => self.send(to, Control::Ring(message), cx),
                RingOutput::Check(peer) => self.links.check(cx.now, peer),
                RingOutput::ProbeKilled(peer) => self.links.probe_killed(cx.now, peer),
                RingOutput::RefusedBy(host) => events.push(TransportEvent::GuestRefused(host)),
                RingOutput::DialSeeds => events.push(TransportEvent::DialSeeds),
                RingOutput::LookupArrived { tag, hops } => {
                    events.push(TransportEvent::Arrived { tag, hops });
                }
                RingOutput::Changed => {}
            }
        }
        events
    }
}

/// The links, as the overlay sees them.
struct LinkedPeers<'a>(&'a Links<Control>);

impl Peers for LinkedPeers<'_> {
    fn is_usable(&self, id: NodeId) -> bool {
        self.0.is_usable(id)
    }

    fn is_suspected(&self, id: NodeId) -> bool {
        self.0.is_suspected(id)
    }

    fn round_trip(&self, id: NodeId) -> Option<Duration> {
        self.0.least_round_trip(id)
    }

    fn usable_contacts(&self) -> Vec<Contact> {
        self.0.contacts()
    }
}
