//! A node's life from its join to its orderly end. Each step of the leave has a deadline, so a dead
//! peer can delay it but not prevent it.

use std::time::Duration;

use rootcast_base::{Rare, Time};
use rootcast_overlay::RingMessage;

use super::Engine;
use crate::{Event, frame::Control, tree::Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Joining,
    Running,
    Leaving(Step, Time),
    Stopped,
}

/// What a leaving node is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// The receipts of what it has published, and the responses to the tasks that it has taken.
    Receipts,
    /// Its own deliveries to be counted in others' receipts.
    Counts,
    /// Its children to find other places.
    Handover,
    /// Its goodbyes to be acknowledged.
    Goodbyes,
}

impl Phase {
    pub fn is_leaving(self) -> bool {
        !matches!(self, Self::Joining | Self::Running)
    }

    pub fn may_send(self) -> bool {
        matches!(self, Self::Joining | Self::Running | Self::Leaving(Step::Receipts, _))
    }

    pub fn has_left_ring(self) -> bool {
        matches!(self, Self::Leaving(Step::Handover | Step::Goodbyes, _) | Self::Stopped)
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
    /// `patience` get an incomplete one.
    pub fn leave(&mut self, now: Time, patience: Duration) {
        self.observe(now);
        if !self.phase.is_leaving() {
            self.seal();
            self.calls.desk.close(&mut self.cx);
            self.trees.update_where(Tree::is_publishing, |tree| {
                // Workers are chosen by what is heard there, when the streams may have ended.
                tree.lease(1, false, &mut self.cx);
                tree.stop_publishing(false);
            });
            self.phase = Phase::Leaving(Step::Receipts, self.cx.now + patience);
        }
    }

    /// Returns whether the phase has changed.
    pub(super) fn advance_phase(&mut self) -> bool {
        let next = match self.phase {
            Phase::Joining if self.trees.get(self.cx.me.id.into()).is_some_and(Tree::is_placed) => {
                self.cx.events.push_back(Event::Joined);
                Phase::Running
            }
            Phase::Leaving(step, deadline) if self.is_done(step) || deadline <= self.cx.now => {
                self.cx.rare.note_if(!self.is_done(step), Rare::LeaveTimedOut);
                self.finish(step)
            }
            _ => return false,
        };
        self.phase = next;
        true
    }

    fn is_done(&self, step: Step) -> bool {
        match step {
            Step::Receipts => self.cx.own_trees.is_empty() && self.calls.is_idle(),
            Step::Counts => !self.trees.any(Tree::owes_counts),
            // With no other member, guests have nowhere to go.
            Step::Handover => self.trees.len() == 0 || self.cx.membership.is_alone(),
            Step::Goodbyes => self.cx.links.is_flushed(),
        }
    }

    fn finish(&mut self, step: Step) -> Phase {
        let now = self.cx.now;
        let (grace, loss_time) = (self.cx.settings.grace, self.cx.settings.link().loss_time());
        match step {
            Step::Receipts => {
                self.trees.update_where(Tree::is_publishing, |tree| tree.stop_publishing(true));
                self.trees.advance(&mut self.cx);
                self.calls.advance(&mut self.trees, &mut self.cx);
                self.calls.give_up(&self.trees, &mut self.cx);
                self.trees.update_where(Tree::has_lease, |tree| tree.end_lease(&mut self.cx));
                Phase::Leaving(Step::Counts, now + loss_time)
            }
            Step::Counts => {
                for id in Vec::from_iter(self.cx.recipients.subscriptions.keys().copied()) {
                    self.unsubscribe(now, id);
                }
                self.cx.ring(|ring, turn| ring.leave(turn));
                if self.cx.me.is_member() {
                    self.tell_everyone(&RingMessage::Leaving);
                }
                Phase::Leaving(Step::Handover, now + grace)
            }
            Step::Handover => {
                let is_in_grace = self.cx.ring(|ring, turn| ring.is_in_grace(turn));
                let has_handed_over = self.trees.len() == 0 && !is_in_grace;
                self.tell_everyone(&RingMessage::Left { has_handed_over });
                Phase::Leaving(Step::Goodbyes, now + loss_time)
            }
            Step::Goodbyes => {
                self.cx.events.push_back(Event::Stopped);
                Phase::Stopped
            }
        }
    }

    fn tell_everyone(&mut self, message: &RingMessage) {
        for peer in self.cx.links.contacts() {
            self.cx.send(peer, Control::Ring(message.clone()));
        }
    }
}
