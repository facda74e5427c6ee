//! A node's edge to its parent or, at a root, to its heir: the barriers on it, and what the other
//! end has been told of this node's dependents.

use rootcast_base::{Contact, invariant};

use super::message::{Edge, OwnNeed, TreeMessage};

#[derive(Debug)]
pub(super) struct Uplink {
    pub contact: Contact,
    pub edge: Edge,
    /// The last barrier sent. One is pending at a time, and those of the children share the next.
    sent: u64,
    acked: u64,
    wants_barrier: bool,
    /// What the other end knows of this node's own subscriptions. `None` until it has been told of
    /// the children.
    own: Option<OwnNeed>,
    /// The barrier after the last rise of `own`.
    own_barrier: u64,
}

impl Uplink {
    /// An edge whose `Attach`, the first barrier, is being sent.
    pub fn new(contact: Contact, edge: Edge) -> Self {
        Self { contact, edge, sent: 1, acked: 0, wants_barrier: false, own: None, own_barrier: 1 }
    }

    pub fn acked(&self) -> u64 {
        self.acked
    }

    /// The last barrier that has been sent or requested.
    pub fn last_barrier(&self) -> u64 {
        self.sent + u64::from(self.wants_barrier)
    }

    /// Requests a barrier, and returns the number that it will be sent with.
    pub fn request_barrier(&mut self) -> u64 {
        self.wants_barrier = true;
        self.sent + 1
    }

    pub fn handle_ack(&mut self, barrier: u64) {
        self.acked = barrier.min(self.sent);
    }

    /// Whether the other end has yet to be told of this node's children.
    pub fn is_new(&self) -> bool {
        self.own.is_none()
    }

    /// Whether the other end would wait for this node's own subscriptions if it failed now.
    pub fn knows_own(&self) -> bool {
        self.own_barrier <= self.acked
    }

    /// The message that tells the other end of this node's own subscriptions, if it needs one.
    pub fn set_own(&mut self, own: OwnNeed) -> Option<TreeMessage> {
        let known = self.own.replace(own).unwrap_or_default();
        if known < own {
            self.own_barrier = self.request_barrier();
        }
        (known != own).then_some(TreeMessage::Own(own))
    }

    pub fn poll_barrier(&mut self) -> Option<TreeMessage> {
        (self.wants_barrier && self.sent == self.acked).then(|| {
            (self.sent, self.wants_barrier) = (self.sent + 1, false);
            TreeMessage::Barrier(self.sent)
        })
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let is_pending = self.sent == self.acked + 1;
        invariant!(is_pending || (self.sent == self.acked && !self.wants_barrier), self);
        invariant!(self.own_barrier <= self.last_barrier(), self);
        Ok(())
    }
}
