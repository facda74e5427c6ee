//! Subscriptions: making, changing, reading and ending them.

use std::collections::BTreeSet;

use rootcast_base::Time;
use rootcast_filter::Pattern;
use rootcast_reliability::{Revision, SubscriptionId};

use super::Engine;
use crate::{
    Order, Refusal, Rule, Seat, Selection, Test,
    subscription::{Edits, Subscription},
    wish::Wish,
};

impl Engine {
    /// Subscribes. It is in force at [`Event::Subscribed`](crate::Event::Subscribed).
    pub fn subscribe(
        &mut self,
        now: Time,
        selection: Selection,
    ) -> Result<SubscriptionId, Refusal> {
        self.subscribe_with(now, selection, Order::default())
    }

    /// As [`subscribe`](Self::subscribe), with a filter, a role or a past.
    pub fn subscribe_with(
        &mut self,
        now: Time,
        selection: Selection,
        order: Order,
    ) -> Result<SubscriptionId, Refusal> {
        self.observe(now);
        let limit = self.cx.settings.max_topics;
        if self.phase.is_leaving() {
            return Err(Refusal::Leaving);
        }
        // The engine's own two do not count.
        if self.cx.recipients.subscriptions.len() > limit + 1 || selection.patterns().len() > limit
        {
            return Err(Refusal::TooManyTopics { limit });
        }
        let id = SubscriptionId(self.last_subscription.0 + 1);
        self.add_subscription(id, selection, order)?;
        self.last_subscription = id;
        Ok(id)
    }

    pub(super) fn add_subscription(
        &mut self,
        id: SubscriptionId,
        selection: Selection,
        order: Order,
    ) -> Result<(), Refusal> {
        let Order { tests, role, since, session, never_slows } = order;
        let mut subscription = Subscription::new(selection, role, session, self.seat(id));
        if tests != [Test::ALL] {
            self.check_size(&subscription, &tests, &[Test::ALL])?;
            subscription.edit(tests, vec![Test::ALL]);
        }
        // One that wants the past refuses what was thinned without it, and nothing thins an inbox.
        subscription.heard_at = (!since.is_zero() || !id.is_public()).then_some(Time::ZERO);
        let (key, edits) = (subscription.key, subscription.wishes(true));
        self.cx.recipients.subscriptions.insert(id, subscription);
        self.trees.plant(key, self.cx.now).subscribe(id, since, never_slows, &mut self.cx);
        self.change_wishes(id, &edits);
        Ok(())
    }

    /// Refuses an edit that could leave a filter too large.
    fn check_size(
        &self,
        subscription: &Subscription,
        added: &[Test],
        removed: &[Test],
    ) -> Result<(), Refusal> {
        let is_long =
            |test: &Test| matches!(&test.rule, Rule::Opaque(rule) if rule.len() > Rule::MAX_OPAQUE);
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

    fn change_wishes(&mut self, id: SubscriptionId, edits: &Edits) {
        let recipients = &mut self.cx.recipients;
        let Some(Subscription { key, revision, .. }) = recipients.subscriptions.get(&id) else {
            return;
        };
        for (wish, is_in) in edits {
            if let Wish::Some(want) = wish {
                recipients.misses.set((id, *key), want, *is_in);
            }
        }
        self.trees.plant(*key, self.cx.now).edit(id, edits, *revision);
    }

    /// Adds tests to a subscription's filter and removes others, all or none. A message passes if it
    /// passes any. [`Event::Edited`](crate::Event::Edited) tells when that is in force.
    pub fn edit(
        &mut self,
        now: Time,
        id: SubscriptionId,
        added: Vec<Test>,
        removed: Vec<Test>,
    ) -> Result<Revision, Refusal> {
        self.observe(now);
        let subscription = self.cx.recipients.subscriptions.get(&id).filter(|_| id.is_public());
        self.check_size(subscription.ok_or(Refusal::Leaving)?, &added, &removed)?;
        let subscription = self.cx.recipients.subscriptions.get_mut(&id).ok_or(Refusal::Leaving)?;
        subscription.revision.0 += 1;
        let (revision, edits) = (subscription.revision, subscription.edit(added, removed));
        self.change_wishes(id, &edits);
        Ok(revision)
    }

    /// Takes some of its patterns, but not all, from a subscription.
    pub fn drop_patterns(&mut self, now: Time, id: SubscriptionId, patterns: &BTreeSet<Pattern>) {
        self.observe(now);
        if let Some(subscription) = self.cx.recipients.subscriptions.get_mut(&id) {
            let edits = subscription.drop_patterns(patterns);
            self.change_wishes(id, &edits);
        }
    }

    /// The name of one of this node's subscriptions in the whole cluster.
    pub fn seat(&self, id: SubscriptionId) -> Seat {
        self.cx.seat(id)
    }

    /// How often a constraint of the subscription was not evaluable for a message, here or upstream.
    pub fn not_evaluable(&self, id: SubscriptionId) -> u64 {
        let recipients = &self.cx.recipients;
        recipients.subscriptions.get(&id).map_or(0, |it| recipients.misses.of(id, it.key))
    }

    /// Ends a subscription. Events for it that were queued before may still be polled.
    pub fn unsubscribe(&mut self, now: Time, id: SubscriptionId) {
        self.observe(now);
        let Some(subscription) = self.cx.recipients.subscriptions.get(&id) else { return };
        let key = subscription.key;
        self.change_wishes(id, &subscription.wishes(false));
        self.cx.recipients.subscriptions.remove(&id);
        self.cx.recipients.misses.forget(id);
        self.calls.desk.remove(id, &mut self.cx);
        self.trees.plant(key, self.cx.now).unsubscribe(id, &mut self.cx);
    }

    /// While a subscription is unattended, what is delivered to it gets an incomplete receipt.
    pub fn set_unattended(&mut self, now: Time, id: SubscriptionId, is_unattended: bool) {
        self.observe(now);
        if let Some(subscription) = self.cx.recipients.subscriptions.get(&id) {
            self.trees.plant(subscription.key, self.cx.now).set_unattended(id, is_unattended);
        }
    }

    /// The application has taken deliveries of this summed cost, which makes room for more. A cost
    /// of 0 says that it is reading, and so has not stalled.
    pub fn consumed(&mut self, now: Time, id: SubscriptionId, cost: usize) {
        self.observe(now);
        if let Some(subscription) = self.cx.recipients.subscriptions.get(&id) {
            self.trees.touch_if(subscription.key, |tree| tree.consumed(id, cost));
        }
    }
}
