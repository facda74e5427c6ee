//! This node's own subscriptions, in all their trees. Each change returns a [`SubscriptionEdit`],
//! which the caller applies to the subscription's tree.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_base::{Incarnation, Time, invariant};
use rootcast_filter::Pattern;
use rootcast_overlay::Key;
use rootcast_reliability::{Revision, SubscriptionId};

use super::{
    entry::{InterestEntry, Predicate, SubscribeOptions, SubscriptionAddress},
    misses::MissCounts,
    selection::Selection,
    subscription::{EntryChanges, Subscription},
};
use crate::{context::Context, refusal::Refusal, wire::batch::Misses};

#[derive(Debug)]
pub(crate) struct LocalInterest {
    subscriptions: BTreeMap<SubscriptionId, Subscription>,
    next_id: SubscriptionId,
    misses: MissCounts,
    last_revision: Revision,
}

/// A change to one subscription's interest entries.
#[derive(Debug)]
pub(crate) struct SubscriptionEdit {
    pub id: SubscriptionId,
    pub key: Key,
    /// The subscription's own revision, with this change.
    pub revision: Revision,
    pub(super) changes: EntryChanges,
}

impl LocalInterest {
    pub fn new(incarnation: Incarnation) -> Self {
        let (subscriptions, misses) = Default::default();
        // A publisher may filter by another root's revision, which must not equal any of this
        // node's. So revisions start at 42 random bits, which leaves room to count and encodes short.
        let last_revision = Revision(incarnation.0 >> 22);
        Self { subscriptions, next_id: SubscriptionId(0), misses, last_revision }
    }

    pub fn get(&self, id: SubscriptionId) -> Option<&Subscription> {
        self.subscriptions.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SubscriptionId, &Subscription)> {
        self.subscriptions.iter().map(|(id, subscription)| (*id, subscription))
    }

    /// Whether the application reads this subscription's messages from the tree's flows.
    pub fn is_reader(&self, id: SubscriptionId) -> bool {
        id.is_public() && self.get(id).is_some_and(|it| it.role.reads())
    }

    /// Adds a subscription. The first two are the engine's own, [`SubscriptionId::INBOX`] and
    /// [`SubscriptionId::SERVICES`].
    pub fn subscribe(
        &mut self,
        selection: Selection,
        options: SubscribeOptions,
        cx: &Context,
    ) -> Result<SubscriptionEdit, Refusal> {
        let (id, limit) = (self.next_id, cx.settings.max_topics);
        // The engine's own two do not count.
        if self.subscriptions.len() >= limit + 2 || selection.patterns().len() > limit {
            return Err(Refusal::TooManyTopics { limit });
        }
        let SubscribeOptions { predicates, role, since, session, .. } = options;
        let address = SubscriptionAddress::of(id, cx);
        let mut subscription = Subscription::new(selection, role, session, address);
        if predicates != [Predicate::ALL] {
            subscription.check_size(&predicates, &[Predicate::ALL], &cx.settings)?;
            subscription.edit(predicates, vec![Predicate::ALL]);
        }
        // A subscription with `since` refuses batches that were filtered without it, and an inbox
        // is never filtered.
        subscription.granted_at = (!since.is_zero() || !id.is_public()).then_some(Time::ZERO);
        let changes = subscription.entries(true);
        self.next_id.0 += 1;
        self.subscriptions.insert(id, subscription);
        self.record(id, changes).ok_or(Refusal::Leaving)
    }

    /// Adds predicates to a subscription's filter and removes others, all or none. It is refused as
    /// `Leaving` if the subscription has ended, since only a leave ends one that its caller still has.
    pub fn edit(
        &mut self,
        id: SubscriptionId,
        added: Vec<Predicate>,
        removed: Vec<Predicate>,
        cx: &Context,
    ) -> Result<SubscriptionEdit, Refusal> {
        let subscription = self.subscriptions.get_mut(&id).filter(|_| id.is_public());
        let subscription = subscription.ok_or(Refusal::Leaving)?;
        subscription.check_size(&added, &removed, &cx.settings)?;
        subscription.revision.0 += 1;
        let changes = subscription.edit(added, removed);
        self.record(id, changes).ok_or(Refusal::Leaving)
    }

    pub fn drop_patterns(
        &mut self,
        id: SubscriptionId,
        patterns: &BTreeSet<Pattern>,
    ) -> Option<SubscriptionEdit> {
        let changes = self.subscriptions.get_mut(&id)?.drop_patterns(patterns);
        self.record(id, changes)
    }

    pub fn unsubscribe(&mut self, id: SubscriptionId) -> Option<SubscriptionEdit> {
        let edit = self.record(id, self.get(id)?.entries(false));
        self.subscriptions.remove(&id);
        self.misses.forget(id);
        edit
    }

    fn record(&mut self, id: SubscriptionId, changes: EntryChanges) -> Option<SubscriptionEdit> {
        let &Subscription { key, revision, .. } = self.get(id)?;
        for (entry, is_in) in &changes {
            if let InterestEntry::Matching(spec) = entry {
                self.misses.set((id, key), spec, *is_in);
            }
        }
        Some(SubscriptionEdit { id, key, revision, changes })
    }

    /// Every publisher has received the subscription's interest.
    pub(super) fn grant(&mut self, id: SubscriptionId, now: Time) -> Option<&Subscription> {
        let subscription = self.subscriptions.get_mut(&id)?;
        subscription.granted_at.get_or_insert(now);
        Some(subscription)
    }

    /// A new revision for the interest that this node sends up a tree.
    pub(super) fn next_revision(&mut self) -> Revision {
        self.last_revision.0 += 1;
        self.last_revision
    }

    pub(super) fn note_misses(&mut self, key: Key, misses: Misses) {
        self.misses.note(key, misses);
    }

    /// How often a constraint of the subscription was not evaluable for a message.
    pub fn not_evaluable(&self, id: SubscriptionId) -> u64 {
        self.get(id).map_or(0, |it| self.misses.of(id, it.key))
    }

    /// `in_trees` has the entries that the trees hold for this node's subscriptions.
    pub(super) fn check_invariants(
        &self,
        in_trees: BTreeSet<(Key, SubscriptionId, InterestEntry)>,
    ) -> Result<(), String> {
        let (mut entries, mut misses) = (BTreeSet::new(), MissCounts::default());
        for (id, subscription) in self.iter() {
            invariant!(subscription.has_true_size());
            for (entry, _) in subscription.entries(true) {
                if let InterestEntry::Matching(spec) = &entry {
                    misses.set((id, subscription.key), spec, true);
                }
                entries.insert((subscription.key, id, entry));
            }
        }
        let stray = entries.symmetric_difference(&in_trees).next();
        invariant!(stray.is_none(), stray);
        invariant!(self.misses.has_same_holders(&misses));
        Ok(())
    }
}
