//! The multicast layer: Scribe trees, the flows that go down them, and the receipts that come back.
//!
//! Input changes a tree's state and schedules the tree. [`Multicast::advance`] then acts on all the
//! input at once, so that it shares frames and acks, and so that a tree is repaired only once the
//! ring has routed around every peer that has failed.

mod bundle;
mod context;
mod deliver;
mod delivery;
mod departures;
mod early;
mod history;
mod index;
mod input;
mod output;
mod publishing;
mod receipts;
mod standby;
mod state;
mod tree;
mod trees;

use std::{collections::BTreeSet, time::Duration};

use rootcast_base::{NodeId, Time};
use rootcast_overlay::Key;
use rootcast_reliability::SubscriptionId;

use crate::interest::SubscriptionEdit;
#[cfg(test)]
pub(crate) use bundle::OpenBundle;
use context::TreeContext;
pub use delivery::Delivery;
use early::EarlyPayloads;
pub use output::Gap;
pub(crate) use output::{MulticastEvent, MulticastOutput};
use publishing::Bundler;
pub(crate) use publishing::Pacing;
pub(crate) use receipts::{ReceiptMessages, is_for_service_messages};
use standby::Standby;
pub(crate) use state::MulticastState;
pub use tree::TreePosition;
use tree::{Tree, Work};
use trees::Trees;

/// The layer's [state](MulticastState), together with the layers below it. Input from the network
/// is in `input`, and the application's messages are in `publishing`.
pub(crate) struct Multicast<'a> {
    trees: &'a mut Trees,
    bundler: &'a mut Bundler,
    early: &'a mut EarlyPayloads,
    standby: &'a mut Standby,
    stale_links: &'a mut BTreeSet<NodeId>,
    cx: TreeContext<'a>,
}

impl Multicast<'_> {
    /// Adds a new subscription to its tree. It also gets retained messages up to the age `since`.
    pub fn subscribe(&mut self, edit: &SubscriptionEdit, since: Duration, never_slows: bool) {
        self.update(edit.key, |tree, cx| tree.subscribe(edit, since, never_slows, cx));
    }

    pub fn edit(&mut self, edit: &SubscriptionEdit) {
        self.update(edit.key, |tree, _| tree.edit(edit));
    }

    pub fn unsubscribe(&mut self, edit: &SubscriptionEdit) {
        self.update(edit.key, |tree, cx| tree.unsubscribe(edit, cx));
    }

    pub fn set_unattended(&mut self, id: SubscriptionId, is_unattended: bool) {
        if let Some(subscription) = self.cx.interest.local.get(id) {
            self.update(subscription.key, |tree, _| tree.set_unattended(id, is_unattended));
        }
    }

    /// The application has taken deliveries of this cost from a subscription's queue.
    pub fn consumed(&mut self, id: SubscriptionId, cost: usize) {
        if let Some(subscription) = self.cx.interest.local.get(id) {
            self.update(subscription.key, |tree, _| tree.consumed(id, cost));
        }
    }

    /// This node last ran at `since`, is `lost` past a deadline, and needs until `away` after the
    /// pause began to be back in its trees.
    pub fn handle_pause(&mut self, since: Time, lost: Duration, away: Duration) {
        let peers = self.cx.transport.links().peers();
        if lost >= self.cx.settings.kill_time() {
            *self.stale_links = peers.iter().map(|peer| peer.contact.id).collect();
        }
        if lost >= self.cx.settings.grace / 2 && !peers.is_empty() {
            self.update_where(|_| true, |tree, cx| tree.handle_pause(since, away, cx));
        }
    }

    /// Drops the records of departed publishers that are past the retention age.
    pub fn expire_departures(&mut self) {
        let TreeContext { departures, transport, context, .. } = &mut self.cx;
        departures.expire(context.now - context.settings.retention_age, |key| {
            transport.with_ring(context, |ring, cx| ring.may_have_other_root(key, cx))
        });
    }

    pub fn handle_timeout(&mut self) {
        self.trees.handle_timeout(self.cx.now);
        self.early.expire(self.cx.now);
    }

    /// Repairs the scheduled trees, and advances their flows.
    pub fn advance(&mut self) {
        self.trees.advance(&mut self.cx);
        self.standby.advance(&mut self.cx);
    }

    /// Gives input to a key's tree.
    fn update(&mut self, key: Key, input: impl FnOnce(&mut Tree, &mut TreeContext<'_>) -> Work) {
        self.trees.update(key, self.cx.now, |tree| input(tree, &mut self.cx));
    }

    fn update_where(
        &mut self,
        is_selected: impl Fn(&Tree) -> bool,
        mut input: impl FnMut(&mut Tree, &mut TreeContext<'_>) -> Work,
    ) {
        self.trees.update_where(is_selected, |tree| input(tree, &mut self.cx));
    }
}
