//! What one tree's interest is handed.

use rootcast_base::Contact;
use rootcast_overlay::{Key, TreeNode};

use crate::{
    context::Context,
    interest::{local::LocalInterest, remote::RemoteInterest},
    transport::Transport,
    wire::Control,
};

pub(crate) struct InterestContext<'a> {
    pub context: &'a mut Context,
    pub transport: &'a mut Transport,
    pub local: &'a mut LocalInterest,
    pub remote: &'a mut RemoteInterest,
    /// The tree's key, and this node's edges on its two sides.
    pub key: Key,
    pub subscribers: &'a TreeNode,
    pub advertisers: &'a TreeNode,
}

impl InterestContext<'_> {
    pub(super) fn send(&mut self, to: Contact, message: Control) {
        self.transport.send(to, message, self.context);
    }
}
