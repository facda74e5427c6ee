//! A node's lifecycle, from its join to its orderly leave. Each step of the leave has a deadline,
//! so a dead peer can delay it but not prevent it.

use std::time::Duration;

use rootcast_base::{Rare, Time};
use rootcast_overlay::{Handover, RingMessage};
use rootcast_reliability::Counters;

use super::{Engine, Event};
use crate::{refusal::Refusal, services::Services, wire::Control};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LifecyclePhase {
    Joining,
    Running,
    Leaving(LeaveStep, Time),
    Stopped,
}

/// What a leaving node is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LeaveStep {
    /// The receipts of what it has published, and the responses to the tasks that it has taken.
    Receipts,
    /// The records of the flows that it has given up on to be passed on. If this node has slept, its
    /// links may turn out to be broken first.
    Records,
    /// Its own deliveries to be counted in others' receipts.
    Counts,
    /// Its children to find other parents.
    Handover,
    /// Its goodbyes to be acknowledged.
    Goodbyes,
}

impl LifecyclePhase {
    pub fn is_leaving(self) -> bool {
        !matches!(self, Self::Joining | Self::Running)
    }

    pub fn may_send(self) -> bool {
        matches!(self, Self::Joining | Self::Running | Self::Leaving(LeaveStep::Receipts, _))
    }

    pub fn has_left_ring(self) -> bool {
        matches!(self, Self::Leaving(LeaveStep::Handover | LeaveStep::Goodbyes, _) | Self::Stopped)
    }

    pub fn deadline(self) -> Option<Time> {
        match self {
            Self::Leaving(_, deadline) => Some(deadline),
            _ => None,
        }
    }
}

impl Engine {
    /// Leaves in good order, and ends with [`Event::Stopped`]. Messages that have no receipt after
    /// `timeout` get an incomplete one.
    pub fn leave(&mut self, now: Time, timeout: Duration) {
        self.observe(now);
        if !self.phase.is_leaving() {
            self.multicast().close_flows();
            self.with_services(Services::leave);
            self.phase = LifecyclePhase::Leaving(LeaveStep::Receipts, self.cx.now + timeout);
        }
    }

    pub(super) fn check_not_leaving(&self) -> Result<(), Refusal> {
        if self.phase.is_leaving() { Err(Refusal::Leaving) } else { Ok(()) }
    }

    /// Returns whether the phase has changed.
    pub(super) fn advance_phase(&mut self) -> bool {
        self.shorten_leave();
        let next = match self.phase {
            LifecyclePhase::Joining if self.multicast.is_connected(self.cx.me.id.into()) => {
                self.events.push_back(Event::Joined);
                LifecyclePhase::Running
            }
            LifecyclePhase::Leaving(step, deadline)
                if self.is_done(step) || deadline <= self.cx.now =>
            {
                self.cx.rare.note_if(!self.is_done(step), Rare::LeaveTimedOut);
                self.finish(step)
            }
            _ => return false,
        };
        self.phase = next;
        true
    }

    /// Flows to inboxes that carry nothing of use are not waited for long. One to a node that has
    /// crashed would last until that is killed.
    fn shorten_leave(&mut self) {
        let LifecyclePhase::Leaving(LeaveStep::Receipts, deadline) = &mut self.phase else {
            return;
        };
        let soon = self.cx.now + self.cx.settings.link().loss_time() / 2;
        let Counters { published, complete, incomplete, no_subscribers, .. } = self.cx.counters;
        if soon < *deadline
            && published == complete + incomplete + no_subscribers
            && self.services.is_idle()
            && self.services.has_only_obsolete_messages()
            && !self.multicast.is_publishing_on_topics()
        {
            *deadline = soon;
        }
    }

    fn is_done(&self, step: LeaveStep) -> bool {
        match step {
            LeaveStep::Receipts => !self.multicast.is_publishing() && self.services.is_idle(),
            LeaveStep::Records => {
                !self.multicast.has_departure_reports() && self.transport.links().is_flushed()
            }
            LeaveStep::Counts => !self.multicast.owes_counts(),
            // With no other member, guests have nowhere to go.
            LeaveStep::Handover => {
                self.multicast.handover() != Handover::Unfinished
                    || self.transport.ring().is_alone()
            }
            LeaveStep::Goodbyes => self.transport.links().is_flushed(),
        }
    }

    fn finish(&mut self, step: LeaveStep) -> LifecyclePhase {
        let now = self.cx.now;
        let (grace, loss_time) = (self.cx.settings.grace, self.cx.settings.link().loss_time());
        match step {
            LeaveStep::Receipts => {
                let gives_up = self.multicast.is_publishing();
                self.multicast().abort_flows();
                self.advance_services();
                self.with_services(Services::give_up);
                self.multicast().end_leases();
                let next = if gives_up { LeaveStep::Records } else { LeaveStep::Counts };
                LifecyclePhase::Leaving(next, now + loss_time)
            }
            LeaveStep::Records => LifecyclePhase::Leaving(LeaveStep::Counts, now + loss_time),
            LeaveStep::Counts => {
                for id in Vec::from_iter(self.interest.local.iter().map(|(id, _)| id)) {
                    self.unsubscribe(now, id);
                }
                self.transport.with_ring(&mut self.cx, |ring, cx| ring.leave(cx));
                if self.cx.me.is_member() {
                    self.tell_everyone(&RingMessage::Leaving);
                }
                LifecyclePhase::Leaving(LeaveStep::Handover, now + grace)
            }
            LeaveStep::Handover => {
                let handover = self.multicast.handover();
                let goodbye =
                    self.transport.with_ring(&mut self.cx, |it, cx| it.goodbye(handover, cx));
                self.tell_everyone(&goodbye);
                self.transport.note_left();
                LifecyclePhase::Leaving(LeaveStep::Goodbyes, now + loss_time)
            }
            LeaveStep::Goodbyes => {
                self.events.push_back(Event::Stopped);
                LifecyclePhase::Stopped
            }
        }
    }

    pub(super) fn tell_everyone(&mut self, message: &RingMessage) {
        for peer in self.transport.links().contacts() {
            self.transport.send(peer, Control::Ring(message.clone()), &self.cx);
        }
    }
}
