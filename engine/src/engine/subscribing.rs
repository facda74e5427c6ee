//! Subscriptions: making, changing, reading and ending them.

use std::collections::BTreeSet;

use rootcast_base::Time;
use rootcast_filter::Pattern;
use rootcast_reliability::{Revision, SubscriptionId};

use super::Engine;
use crate::{
    interest::{Predicate, Selection, SubscribeOptions, SubscriptionAddress},
    refusal::Refusal,
};

impl Engine {
    /// Subscribes. It is in force at [`Event::Subscribed`](crate::Event::Subscribed).
    pub fn subscribe(
        &mut self,
        now: Time,
        selection: Selection,
    ) -> Result<SubscriptionId, Refusal> {
        self.subscribe_with(now, selection, SubscribeOptions::default())
    }

    /// As [`subscribe`](Self::subscribe), with a filter, a role or retained messages.
    pub fn subscribe_with(
        &mut self,
        now: Time,
        selection: Selection,
        options: SubscribeOptions,
    ) -> Result<SubscriptionId, Refusal> {
        self.observe(now);
        self.check_not_leaving()?;
        let SubscribeOptions { since, never_slows, .. } = options;
        let edit = self.interest.local.subscribe(selection, options, &self.cx)?;
        self.multicast().subscribe(&edit, since, never_slows);
        Ok(edit.id)
    }

    /// Adds predicates to a subscription's filter and removes others, all or none. A message passes
    /// if it passes any. [`Event::Edited`](crate::Event::Edited) tells when that is in force.
    pub fn edit(
        &mut self,
        now: Time,
        id: SubscriptionId,
        added: Vec<Predicate>,
        removed: Vec<Predicate>,
    ) -> Result<Revision, Refusal> {
        self.observe(now);
        let edit = self.interest.local.edit(id, added, removed, &self.cx)?;
        self.multicast().edit(&edit);
        Ok(edit.revision)
    }

    /// Removes some of a subscription's patterns, but not all.
    pub fn drop_patterns(&mut self, now: Time, id: SubscriptionId, patterns: &BTreeSet<Pattern>) {
        self.observe(now);
        if let Some(edit) = self.interest.local.drop_patterns(id, patterns) {
            self.multicast().edit(&edit);
        }
    }

    /// The cluster-wide address of one of this node's subscriptions.
    pub fn subscription_address(&self, id: SubscriptionId) -> SubscriptionAddress {
        SubscriptionAddress::of(id, &self.cx)
    }

    /// How often a constraint of the subscription was not evaluable for a message, here or
    /// upstream.
    pub fn not_evaluable(&self, id: SubscriptionId) -> u64 {
        self.interest.local.not_evaluable(id)
    }

    /// Ends a subscription. Events for it that were queued before may still be polled.
    pub fn unsubscribe(&mut self, now: Time, id: SubscriptionId) {
        self.observe(now);
        if let Some(edit) = self.interest.local.unsubscribe(id) {
            self.multicast().unsubscribe(&edit);
            self.with_services(|services, cx| services.unsubscribe(id, cx));
        }
    }

    /// While a subscription is unattended, what is delivered to it gets an incomplete receipt.
    pub fn set_unattended(&mut self, now: Time, id: SubscriptionId, is_unattended: bool) {
        self.observe(now);
        self.multicast().set_unattended(id, is_unattended);
    }

    /// The application has taken deliveries of this summed cost, which makes room for more. A cost
    /// of 0 says that it is reading, and so has not stalled.
    pub fn consumed(&mut self, now: Time, id: SubscriptionId, cost: usize) {
        self.observe(now);
        self.multicast().consumed(id, cost);
    }
}
