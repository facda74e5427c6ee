//! Counts the *misses* of each subscription: how often its constraints were not evaluable.
//!
//! The index and the nodes upstream report a [`ConstraintShape`] once, however many subscriptions
//! have it. So there is one total for each shape, and a subscription counts the increase of the
//! totals of its own shapes.

use std::collections::{BTreeMap, btree_map::Entry};

use rootcast_filter::ConstraintShape;
use rootcast_overlay::Key;
use rootcast_reliability::SubscriptionId;

use super::entry::InterestSpec;
use crate::wire::batch::Misses;

#[derive(Debug, Default)]
pub(super) struct MissCounts {
    totals: BTreeMap<(Key, ConstraintShape), MissTotal>,
    /// For each subscription and shape, the shape's total when the subscription acquired it.
    held: BTreeMap<(SubscriptionId, ConstraintShape), MissTotal>,
    /// The misses of the shapes that a subscription no longer has.
    earlier: BTreeMap<SubscriptionId, u64>,
}

#[derive(Debug, Default)]
struct MissTotal {
    holders: usize,
    total: u64,
}

/// Returns the total, and whether that was the last holder.
fn release<K: Ord>(counts: &mut BTreeMap<K, MissTotal>, key: K) -> Option<(u64, bool)> {
    let Entry::Occupied(mut entry) = counts.entry(key) else { return None };
    entry.get_mut().holders -= 1;
    Some(if entry.get().holders == 0 {
        (entry.remove().total, true)
    } else {
        (entry.get().total, false)
    })
}

impl MissCounts {
    /// Adds (`true`) or removes one of a subscription's specs.
    pub fn set(&mut self, (id, key): (SubscriptionId, Key), spec: &InterestSpec, is_in: bool) {
        let Some(shape) = spec.constraint().map(|it| ConstraintShape::of(&spec.pattern, it)) else {
            return;
        };
        if is_in {
            let all = self.totals.entry((key, shape)).or_default();
            all.holders += 1;
            self.held
                .entry((id, shape))
                .or_insert(MissTotal { holders: 0, total: all.total })
                .holders += 1;
        } else if let (Some((total, _)), Some((from, true))) =
            (release(&mut self.totals, (key, shape)), release(&mut self.held, (id, shape)))
        {
            *self.earlier.entry(id).or_default() += total - from;
        }
    }

    pub fn forget(&mut self, id: SubscriptionId) {
        self.earlier.remove(&id);
    }

    pub fn note(&mut self, key: Key, misses: Misses) {
        for (shape, count) in misses {
            if let Some(all) = self.totals.get_mut(&(key, shape)) {
                all.total += u64::from(count);
            }
        }
    }

    pub fn of(&self, id: SubscriptionId, key: Key) -> u64 {
        let held = self.held.range((id, ConstraintShape(0))..=(id, ConstraintShape(u64::MAX)));
        let rises = held.filter_map(|((_, shape), from)| {
            Some(self.totals.get(&(key, *shape))?.total - from.total)
        });
        rises.chain(self.earlier.get(&id).copied()).sum()
    }

    /// Whether both count for the same specs, whatever their totals are.
    pub fn has_same_holders(&self, other: &Self) -> bool {
        fn holders<K>(counts: &BTreeMap<K, MissTotal>) -> impl Iterator<Item = (&K, usize)> {
            counts.iter().map(|(key, count)| (key, count.holders))
        }
        holders(&self.totals).eq(holders(&other.totals))
            && holders(&self.held).eq(holders(&other.held))
    }
}
