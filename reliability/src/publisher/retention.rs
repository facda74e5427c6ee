//! The account of what a publisher keeps, across all its streams, and the order of eviction.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    time::Duration,
};

use rootcast_base::Time;

use super::{Audience, Outlet, RetentionSettings, Settled, receipt::Verdict};
use crate::{Epoch, MessageNumber, Seq, stream::Batch};

type Outlets = BTreeMap<Epoch, Outlet>;

/// Batches past their age are evicted together, rather than with a wake-up each.
const EXPIRY_SLACK: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Retention {
    settings: RetentionSettings,
    bytes: usize,
    unsettled: BTreeMap<MessageNumber, Unsettled>,
    /// In the order in which they settled, so that one held stream does not hold the others.
    settled: VecDeque<Kept>,
    /// Settled direct messages, which must not arrive after their sender was told otherwise.
    spent: Vec<Kept>,
}

/// One batch, whose bytes its streams share.
#[derive(Debug)]
struct Kept {
    published: Time,
    cost: usize,
    /// Where it starts in each stream.
    places: Box<[(Epoch, Seq)]>,
}

#[derive(Debug)]
struct Unsettled {
    kept: Kept,
    count: u32,
    verdicts_due: usize,
    verdict: Verdict,
}

impl Kept {
    fn is_evictable(&self, outlets: &Outlets) -> bool {
        let is_below_floor = |(epoch, start): &(Epoch, Seq)| {
            outlets.get(epoch).is_none_or(|outlet| *start < outlet.floor())
        };
        self.places.iter().all(is_below_floor)
    }

    /// Takes it out of its streams, and returns the bytes that this frees.
    fn evict(self, outlets: &mut Outlets) -> usize {
        for (epoch, start) in &self.places {
            if let Some(outlet) = outlets.get_mut(epoch) {
                outlet.evict(*start);
            }
        }
        self.cost
    }
}

impl Retention {
    pub fn new(settings: RetentionSettings) -> Self {
        let (unsettled, settled, spent) = Default::default();
        Self { settings, bytes: 0, unsettled, settled, spent }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn insert(
        &mut self,
        now: Time,
        (first, count): (MessageNumber, u32),
        length: usize,
        places: Box<[(Epoch, Seq)]>,
    ) {
        let verdicts_due = places.len();
        let kept = Kept { published: now, cost: length + Batch::OVERHEAD * verdicts_due, places };
        self.bytes += kept.cost;
        let verdict = Verdict::default();
        self.unsettled.insert(first, Unsettled { kept, count, verdicts_due, verdict });
    }

    /// Takes one stream's verdict on a batch. The last one makes the receipt.
    pub fn judge(
        &mut self,
        now: Time,
        first: MessageNumber,
        verdict: Verdict,
        audience: Audience,
    ) -> Option<Settled> {
        let Entry::Occupied(mut entry) = self.unsettled.entry(first) else { return None };
        let unsettled = entry.get_mut();
        unsettled.verdict.merge(verdict);
        unsettled.verdicts_due -= 1;
        if unsettled.verdicts_due > 0 {
            return None;
        }
        let Unsettled { kept, count, verdict, .. } = entry.remove();
        let latency = now - kept.published;
        let outcome = match audience {
            Audience::Subscribers => {
                self.settled.push_back(kept);
                verdict.for_subscribers()
            }
            Audience::OneNode => {
                self.spent.push(kept);
                verdict.for_one_node()
            }
        };
        Some(Settled { first, count, outcome, subscribers: verdict.subscribers, latency })
    }

    pub fn make_room(&mut self, bytes: usize, outlets: &mut Outlets) -> bool {
        while self.bytes > 0 && self.bytes + bytes > self.settings.bytes {
            let Some(kept) = self.settled.pop_front_if(|kept| kept.is_evictable(outlets)) else {
                return false;
            };
            self.bytes -= kept.evict(outlets);
        }
        true
    }

    pub fn expire(&mut self, now: Time, outlets: &mut Outlets) {
        let age = self.settings.age;
        let is_due = |kept: &Kept, outlets: &Outlets| {
            kept.published + age <= now && kept.is_evictable(outlets)
        };
        while let Some(kept) =
            self.spent.pop().or_else(|| self.settled.pop_front_if(|kept| is_due(kept, outlets)))
        {
            self.bytes -= kept.evict(outlets);
        }
    }

    pub fn deadline(&self, outlets: &Outlets) -> Option<Time> {
        let first = self.settled.front().filter(|kept| kept.is_evictable(outlets))?;
        Some(first.published + self.settings.age + EXPIRY_SLACK)
    }
}
