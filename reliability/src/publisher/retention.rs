//! The account of what a publisher keeps, across all its streams, and the order of eviction.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    time::Duration,
};

use rootcast_base::{Time, free_spare_room};

use super::{
    Audience, Outlet, RetentionSettings, Settled, Ticket, receipt::BatchVerdict,
    unsettled::Unsettled,
};
use crate::{Epoch, Seq, stream::Batch};

type Outlets = BTreeMap<Epoch, Outlet>;

/// Bundles past their age are evicted together, rather than with a wake-up each.
const EXPIRY_SLACK: Duration = Duration::from_millis(500);

/// Open batches are copied out of a bundle that is this many times their size.
const STRAGGLER_SHARE: usize = 8;

#[derive(Debug)]
pub(super) struct Retention {
    settings: RetentionSettings,
    bytes: usize,
    next_bundle: u64,
    unsettled: BTreeMap<u64, (Kept, Unsettled)>,
    /// How many sections of those have no receipt.
    backlog: usize,
    unsettled_bytes: usize,
    /// Those of which little is still open, and the batches that were copied out of such.
    straggling: Vec<u64>,
    detached: Vec<(Epoch, Seq)>,
    /// In the order in which they settled, so that one held stream does not hold the others.
    settled: VecDeque<Kept>,
    /// Settled bundles that a reader is catching up on, by the stream that it reads.
    pinned: BTreeMap<Epoch, VecDeque<Kept>>,
    /// Settled direct messages, which must not arrive after their sender was told otherwise.
    spent: Vec<Kept>,
}

/// One bundle, whose bytes its streams share.
#[derive(Debug)]
struct Kept {
    published: Time,
    cost: usize,
    /// Where it starts in each stream.
    places: Box<[(Epoch, Seq)]>,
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
        Self {
            settings,
            bytes: 0,
            next_bundle: 0,
            unsettled,
            backlog: 0,
            unsettled_bytes: 0,
            straggling: Vec::new(),
            detached: Vec::new(),
            settled,
            pinned,
            spent,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// The number that the next bundle gets.
    pub fn next_bundle(&self) -> u64 {
        self.next_bundle
    }

    pub fn is_pressed(&self) -> bool {
        self.unsettled_bytes >= self.settings.bytes / 4
    }

    /// Takes a bundle, given where it starts in each of its streams.
    pub fn insert(&mut self, now: Time, places: Vec<(Epoch, Seq)>, bundle: Unsettled, cost: usize) {
        let cost = cost + Batch::OVERHEAD * places.len();
        let kept = Kept { published: now, cost, places: places.into() };
        self.bytes += cost;
        self.unsettled_bytes += cost;
        self.backlog += bundle.open();
        self.unsettled.insert(self.next_bundle, (kept, bundle));
        self.next_bundle += 1;
    }

    /// Takes one stream's verdict on a batch, and adds the receipts that it completes.
    pub fn judge(
        &mut self,
        now: Time,
        (ticket, verdict): (Ticket, BatchVerdict),
        audience: Audience,
        receipts: &mut Vec<Settled>,
    ) {
        let Entry::Occupied(mut entry) = self.unsettled.entry(ticket.bundle) else { return };
        let (kept, unsettled) = entry.get_mut();
        let open = unsettled.open();
        unsettled.judge((ticket, verdict), (audience, now), receipts);
        self.backlog -= open - unsettled.open();
        if unsettled.open() == 0 {
            self.unsettled_bytes -= kept.cost;
            match (audience, entry.remove()) {
                (Audience::Subscribers, (kept, _)) => self.settled.push_back(kept),
                (Audience::OneNode, (kept, _)) => self.spent.push(kept),
            }
        } else if unsettled.open_cost * STRAGGLER_SHARE < kept.cost {
            self.straggling.push(*entry.key());
        }
    }

    /// Parts the batches that hold a bundle up from the rest of it, so that one held stream does not
    /// fill the budget with what the others have had acknowledged.
    pub fn set_stragglers_apart(&mut self, outlets: &mut Outlets) {
        while let Some(bundle) = self.straggling.pop() {
            let Some((kept, unsettled)) = self.unsettled.get_mut(&bundle) else { continue };
            let (open, judged): (Vec<_>, Vec<_>) =
                kept.places.iter().partition(|(epoch, start)| {
                    outlets.get_mut(epoch).is_some_and(|outlet| outlet.detach_if_unjudged(*start))
                });
            self.detached.extend(&open);
            let (published, cost) = (kept.published, unsettled.open_cost);
            let whole = std::mem::replace(kept, Kept { published, cost, places: open.into() });
            self.bytes += cost;
            self.unsettled_bytes -= whole.cost - cost;
            self.settled.push_back(Kept { places: judged.into(), ..whole });
            self.make_room(0, outlets);
        }
    }

    pub fn pop_detached(&mut self) -> Option<(Epoch, Seq)> {
        self.detached.pop()
    }

    /// Evicts the bundle that settled first or, if a stream's floor has fallen to it, sets it aside.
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

    pub fn tidy(&mut self) {
        free_spare_room!(self.settled, self.spent, self.straggling, self.detached);
    }

    pub fn deadline(&self) -> Option<Time> {
        Some(self.settled.front()?.published + self.settings.age + EXPIRY_SLACK)
    }
}
