//! What the application asks of the engine, besides [publishing](super::publishing).

use std::net::SocketAddr;

use rootcast_base::{NodeId, Time};
use rootcast_overlay::{Key, Lookup};
use rootcast_reliability::SubscriptionId;

use super::Engine;
use crate::{Refusal, Selection, Settings};

impl Engine {
    /// Changes the address that a member gives its peers. Call it before the first
    /// [`handle_seed`](Self::handle_seed) with another's id: those who have the old one keep it.
    pub fn set_address(&mut self, addr: SocketAddr) {
        self.cx.me.addr = self.cx.me.addr.and(Some(addr));
        self.cx.links.set_contact(self.cx.me);
    }

    /// What it was started with.
    pub fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    /// Routes a key from this member to its root, which reports
    /// [`Event::Arrived`](crate::Event::Arrived) with the tag. Nobody does if a member crashes while
    /// it has the lookup, and two may if only the ack of a hop is lost.
    pub fn look_up(&mut self, now: Time, key: Key, tag: u64) {
        self.observe(now);
        self.cx.ring(|ring, turn| ring.look_up(Lookup::new(key, tag), turn));
    }

    /// Kills a peer, and takes no frame from it until [`pardon`](Self::pardon).
    pub fn kill(&mut self, now: Time, peer: NodeId) {
        self.observe(now);
        if peer != self.cx.me.id {
            self.cx.links.bar(self.cx.now, peer);
            self.drain_links();
        }
    }

    /// Lets a peer come back that was given to [`kill`](Self::kill).
    pub fn pardon(&mut self, now: Time, peer: NodeId) {
        self.observe(now);
        self.cx.links.pardon(self.cx.now, peer);
    }

    /// Whether the application has killed this peer, and not pardoned it.
    pub fn is_barred(&self, peer: NodeId) -> bool {
        self.cx.links.is_barred(peer)
    }

    /// Subscribes. It is in force at [`Event::Subscribed`](crate::Event::Subscribed).
    pub fn subscribe(
        &mut self,
        now: Time,
        selection: Selection,
    ) -> Result<SubscriptionId, Refusal> {
        self.observe(now);
        let limit = self.cx.settings.max_topics;
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        // The inbox does not count.
        if self.cx.recipients.selections.len() > limit || selection.patterns().len() > limit {
            return Err(Refusal::TooManyTopics { limit });
        }
        self.last_subscription.0 += 1;
        self.add_subscription(self.last_subscription, selection);
        Ok(self.last_subscription)
    }

    pub(super) fn add_subscription(&mut self, id: SubscriptionId, selection: Selection) {
        let key = selection.scope().key();
        self.trees.plant(key, self.cx.now).subscribe(id, &mut self.cx);
        self.cx.recipients.selections.insert(id, (selection, key));
    }

    /// Ends a subscription. Events for it that were queued before may still be polled.
    pub fn unsubscribe(&mut self, now: Time, id: SubscriptionId) {
        self.observe(now);
        if let Some(tree) =
            self.cx.recipients.selections.remove(&id).and_then(|(_, key)| self.trees.touch(key))
        {
            tree.unsubscribe(id);
        }
    }

    /// The application has taken deliveries of this summed cost, which makes room for more. A cost
    /// of 0 says that it is reading, and so has not stalled.
    pub fn consumed(&mut self, now: Time, id: SubscriptionId, cost: usize) {
        self.observe(now);
        if let Some((_, key)) = self.cx.recipients.selections.get(&id) {
            self.trees.touch_if(*key, |tree| tree.consumed(id, cost));
        }
    }
}
