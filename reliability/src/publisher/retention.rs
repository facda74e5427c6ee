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
    /// Settled batches that a reader is catching up on, by the stream that it reads.
    pinned: BTreeMap<Epoch, VecDeque<Kept>>,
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
    /// The stream whose floor is not above it, if there is one.
    fn pinned_by(&self, outlets: &Outlets) -> Option<Epoch> {
        let pins = |(epoch, start): &&(Epoch, Seq)| {
            outlets.get(epoch).is_some_and(|outlet| outlet.floor() <= *start)
        };
        self.places.iter().find(pins).map(|(epoch, _)| *epoch)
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
        let (unsettled, settled, pinned, spent) = Default::default();
        Self { settings, bytes: 0, unsettled, settled, pinned, spent }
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

    /// Evicts the batch that settled first or, if a stream's floor has fallen to it, sets it aside.
    fn evict_first(&mut self, outlets: &mut Outlets) -> Option<()> {
        let kept = self.settled.pop_front()?;
        match kept.pinned_by(outlets) {
            Some(epoch) => self.pinned.entry(epoch).or_default().push_back(kept),
            None => self.bytes -= kept.evict(outlets),
        }
        Some(())
    }

    /// A stream's floor may have risen, or the stream has closed.
    pub fn unpin(&mut self, epoch: Epoch, outlets: &Outlets) {
        let Entry::Occupied(mut entry) = self.pinned.entry(epoch) else { return };
        let pinned = entry.get_mut();
        let free = pinned.iter().take_while(|kept| kept.pinned_by(outlets) != Some(epoch)).count();
        pinned.drain(..free).rev().for_each(|kept| self.settled.push_front(kept));
        if pinned.is_empty() {
            entry.remove();
        }
    }

    pub fn make_room(&mut self, bytes: usize, outlets: &mut Outlets) -> bool {
        while self.bytes > 0 && self.bytes + bytes > self.settings.bytes {
            if self.evict_first(outlets).is_none() {
                return false;
            }
        }
        true
    }

    pub fn expire(&mut self, now: Time, outlets: &mut Outlets) {
        self.bytes -= self.spent.drain(..).map(|kept| kept.evict(outlets)).sum::<usize>();
        while self.settled.front().is_some_and(|kept| kept.published + self.settings.age <= now) {
            self.evict_first(outlets);
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        Some(self.settled.front()?.published + self.settings.age + EXPIRY_SLACK)
    }
}
