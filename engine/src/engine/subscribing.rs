//! Subscriptions: making, changing, reading and ending them.

use std::collections::BTreeSet;

use rootcast_base::Time;
use rootcast_filter::Pattern;
use rootcast_reliability::{Revision, SubscriptionId};

use super::Engine;
use crate::{
    Predicate, Refusal, Rule, Selection, SubscribeOptions, SubscriptionAddress,
    interest::InterestEntry,
    subscription::{InterestEdits, Subscription},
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
        let limit = self.cx.settings.max_topics;
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        // The engine's own two subscriptions do not count.
        if self.cx.local.subscriptions.len() > limit + 1 || selection.patterns().len() > limit {
            return Err(Refusal::TooManyTopics { limit });
        }
        let id = SubscriptionId(self.last_subscription.0 + 1);
        self.add_subscription(id, selection, options)?;
        self.last_subscription = id;
        Ok(id)
    }

    pub(super) fn add_subscription(
        &mut self,
        id: SubscriptionId,
        selection: Selection,
        options: SubscribeOptions,
    ) -> Result<(), Refusal> {
        let SubscribeOptions { predicates, role, since, session, never_slows } = options;
        let mut subscription =
            Subscription::new(selection, role, session, self.subscription_address(id));
        if predicates != [Predicate::ALL] {
            self.check_size(&subscription, &predicates, &[Predicate::ALL])?;
            subscription.edit(predicates, vec![Predicate::ALL]);
        }
        // A subscription with `since` refuses batches that were filtered without it, and an inbox
        // is never filtered.
        subscription.granted_at = (!since.is_zero() || !id.is_public()).then_some(Time::ZERO);
        let (key, edits) = (subscription.key, subscription.entries(true));
        self.cx.local.subscriptions.insert(id, subscription);
        self.trees.get_or_create(key, self.cx.now).subscribe(id, since, never_slows, &mut self.cx);
        self.change_interest(id, &edits);
        Ok(())
    }

    /// Refuses an edit that could leave a filter too large.
    fn check_size(
        &self,
        subscription: &Subscription,
        added: &[Predicate],
        removed: &[Predicate],
    ) -> Result<(), Refusal> {
        let is_long = |predicate: &Predicate| matches!(&predicate.rule, Rule::Opaque(rule) if rule.len() > Rule::MAX_OPAQUE);
        let limit = self.cx.settings.max_filter_bytes;
        if added.iter().any(is_long) {
            Err(Refusal::FilterTooLarge { limit: Rule::MAX_OPAQUE })
        } else if !added.is_empty()
            && subscription.size.saturating_add(subscription.size_of_all(added))
                > limit.saturating_add(subscription.size_of_all(removed))
        {
            Err(Refusal::FilterTooLarge { limit })
        } else {
            Ok(())
        }
    }

    fn change_interest(&mut self, id: SubscriptionId, edits: &InterestEdits) {
        let local = &mut self.cx.local;
        let Some(Subscription { key, revision, .. }) = local.subscriptions.get(&id) else {
            return;
        };
        for (entry, is_in) in edits {
            if let InterestEntry::Matching(spec) = entry {
                local.misses.set((id, *key), spec, *is_in);
            }
        }
        self.trees.get_or_create(*key, self.cx.now).edit(id, edits, *revision);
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
        let subscription = self.cx.local.subscriptions.get(&id).filter(|_| id.is_public());
        self.check_size(subscription.ok_or(Refusal::Leaving)?, &added, &removed)?;
        let subscription = self.cx.local.subscriptions.get_mut(&id).ok_or(Refusal::Leaving)?;
        subscription.revision.0 += 1;
        let (revision, edits) = (subscription.revision, subscription.edit(added, removed));
        self.change_interest(id, &edits);
        Ok(revision)
    }

    /// Removes some of a subscription's patterns, but not all.
    pub fn drop_patterns(&mut self, now: Time, id: SubscriptionId, patterns: &BTreeSet<Pattern>) {
        self.observe(now);
        if let Some(subscription) = self.cx.local.subscriptions.get_mut(&id) {
            let edits = subscription.drop_patterns(patterns);
            self.change_interest(id, &edits);
        }
    }

    /// The cluster-wide address of one of this node's subscriptions.
    pub fn subscription_address(&self, id: SubscriptionId) -> SubscriptionAddress {
        self.cx.subscription_address(id)
    }

    /// How often a constraint of the subscription was not evaluable for a message, here or
    /// upstream.
    pub fn not_evaluable(&self, id: SubscriptionId) -> u64 {
        let local = &self.cx.local;
        local.subscriptions.get(&id).map_or(0, |it| local.misses.of(id, it.key))
    }

    /// Ends a subscription. Events for it that were queued before may still be polled.
    pub fn unsubscribe(&mut self, now: Time, id: SubscriptionId) {
        self.observe(now);
        let Some(subscription) = self.cx.local.subscriptions.get(&id) else { return };
        let key = subscription.key;
        self.change_interest(id, &subscription.entries(false));
        self.cx.local.subscriptions.remove(&id);
        self.cx.local.misses.forget(id);
        self.services.inbound.remove(id, &mut self.cx);
        self.trees.get_or_create(key, self.cx.now).unsubscribe(id, &mut self.cx);
    }

    /// While a subscription is unattended, what is delivered to it gets an incomplete receipt.
    pub fn set_unattended(&mut self, now: Time, id: SubscriptionId, is_unattended: bool) {
        self.observe(now);
        if let Some(subscription) = self.cx.local.subscriptions.get(&id) {
            self.trees
                .get_or_create(subscription.key, self.cx.now)
                .set_unattended(id, is_unattended);
        }
    }

    /// The application has taken deliveries of this summed cost, which makes room for more. A cost
    /// of 0 says that it is reading, and so has not stalled.
    pub fn consumed(&mut self, now: Time, id: SubscriptionId, cost: usize) {
        self.observe(now);
        if let Some(subscription) = self.cx.local.subscriptions.get(&id) {
            self.trees.schedule_if(subscription.key, |tree| tree.consumed(id, cost));
        }
    }
}
