//! A node's lifecycle, from its join to its orderly leave. Each step of the leave has a deadline,
//! so a dead peer can delay it but not prevent it.

use std::time::Duration;

use rootcast_base::{Rare, Time};
use rootcast_overlay::RingMessage;

use super::Engine;
use crate::{Event, frame::Control, tree::Tree};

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
            self.seal();
            self.services.inbound.close(&mut self.cx);
            self.trees.update_where(Tree::is_publishing, |tree| {
                // Workers are chosen from the tree's interest, possibly after the flows have ended.
                tree.lease(1, false, &mut self.cx);
                tree.stop_publishing(false);
            });
            self.phase = LifecyclePhase::Leaving(LeaveStep::Receipts, self.cx.now + timeout);
        }
    }

    /// Returns whether the phase has changed.
    pub(super) fn advance_phase(&mut self) -> bool {
        let next = match self.phase {
            LifecyclePhase::Joining
                if self.trees.get(self.cx.me.id.into()).is_some_and(Tree::is_connected) =>
            {
                self.cx.events.push_back(Event::Joined);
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

    fn is_done(&self, step: LeaveStep) -> bool {
        match step {
            LeaveStep::Receipts => self.cx.own_trees.is_empty() && self.services.is_idle(),
            LeaveStep::Counts => !self.trees.any(Tree::owes_counts),
            // With no other member, guests have nowhere to go.
            LeaveStep::Handover => self.trees.len() == 0 || self.cx.membership.is_alone(),
            LeaveStep::Goodbyes => self.cx.links.is_flushed(),
        }
    }

    fn finish(&mut self, step: LeaveStep) -> LifecyclePhase {
        let now = self.cx.now;
        let (grace, loss_time) = (self.cx.settings.grace, self.cx.settings.link().loss_time());
        match step {
            LeaveStep::Receipts => {
                self.trees.update_where(Tree::is_publishing, |tree| tree.stop_publishing(true));
                self.trees.advance(&mut self.cx);
                self.services.advance(&mut self.trees, &mut self.cx);
                self.services.give_up(&self.trees, &mut self.cx);
                self.trees.update_where(Tree::has_lease, |tree| tree.end_lease(&mut self.cx));
                LifecyclePhase::Leaving(LeaveStep::Counts, now + loss_time)
            }
            LeaveStep::Counts => {
                for id in Vec::from_iter(self.cx.local.subscriptions.keys().copied()) {
                    self.unsubscribe(now, id);
                }
                self.cx.ring(|ring, inner_cx| ring.leave(inner_cx));
                if self.cx.me.is_member() {
                    self.tell_everyone(&RingMessage::Leaving);
                }
                LifecyclePhase::Leaving(LeaveStep::Handover, now + grace)
            }
            LeaveStep::Handover => {
                let is_in_grace = self.cx.ring(|ring, inner_cx| ring.is_in_grace(inner_cx));
                let has_handed_over = self.trees.len() == 0 && !is_in_grace;
                self.tell_everyone(&RingMessage::Left { has_handed_over });
                LifecyclePhase::Leaving(LeaveStep::Goodbyes, now + loss_time)
            }
            LeaveStep::Goodbyes => {
                self.cx.events.push_back(Event::Stopped);
                LifecyclePhase::Stopped
            }
        }
    }

    fn tell_everyone(&mut self, message: &RingMessage) {
        for peer in self.cx.links.contacts() {
            self.cx.send(peer, Control::Ring(message.clone()));
        }
    }
}
