//! How often each subscription's constraints were not evaluable.
//!
//! The index and the nodes upstream tell of a [`Shape`] once, however many subscriptions have it. So
//! there is one total for each, and a subscription takes the rise of those that it has.

use std::collections::{BTreeMap, btree_map::Entry};

use rootcast_filter::Shape;
use rootcast_overlay::Key;
use rootcast_reliability::SubscriptionId;

use crate::{contents::Misses, wish::Want};

#[derive(Debug, Default)]
pub(crate) struct MissCounts {
    totals: BTreeMap<(Key, Shape), Count>,
    /// Each with the total at which the subscription came to have it.
    held: BTreeMap<(SubscriptionId, Shape), Count>,
    /// Of the shapes that it had.
    earlier: BTreeMap<SubscriptionId, u64>,
}

#[derive(Debug, Default)]
struct Count {
    holders: usize,
    total: u64,
}

/// Returns the total, and whether that was the last holder.
fn release<K: Ord>(counts: &mut BTreeMap<K, Count>, key: K) -> Option<(u64, bool)> {
    let Entry::Occupied(mut entry) = counts.entry(key) else { return None };
    entry.get_mut().holders -= 1;
    Some(if entry.get().holders == 0 {
        (entry.remove().total, true)
    } else {
        (entry.get().total, false)
    })
}

impl MissCounts {
    /// A subscription's wish comes (`true`) or goes.
    pub fn set(&mut self, (id, key): (SubscriptionId, Key), want: &Want, is_in: bool) {
        let Some(shape) = want.constraint().map(|it| Shape::of(&want.pattern, it)) else { return };
        if is_in {
            let all = self.totals.entry((key, shape)).or_default();
            all.holders += 1;
            self.held
                .entry((id, shape))
                .or_insert(Count { holders: 0, total: all.total })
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
        let held = self.held.range((id, Shape(0))..=(id, Shape(u64::MAX)));
        let rises = held.filter_map(|((_, shape), from)| {
            Some(self.totals.get(&(key, *shape))?.total - from.total)
        });
        rises.chain(self.earlier.get(&id).copied()).sum()
    }
}
