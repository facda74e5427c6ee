//! The account of what a publisher keeps, across all its flows, and the order of eviction.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    time::Duration,
};

use rootcast_base::{Time, invariant, invariant_eq, shrink_excess_capacity};

use super::{
    BatchRef, FlowAudience, FlowSource, RetentionSettings, SettledReceipt, receipt::BatchResult,
    unsettled::UnsettledBundle,
};
use crate::{Epoch, Seq, flow::Batch};

type FlowSources = BTreeMap<Epoch, FlowSource>;

/// Bundles past their age are evicted together, rather than with a wake-up each.
const EXPIRY_SLACK: Duration = Duration::from_millis(500);

/// Batches with no result yet are copied out of a bundle that is this many times their size.
const COPY_OUT_RATIO: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Retention {
    settings: RetentionSettings,
    bytes: usize,
    next_bundle: u64,
    unsettled: BTreeMap<u64, (RetainedBundle, UnsettledBundle)>,
    /// How many sections of the unsettled bundles have no receipt.
    backlog: usize,
    unsettled_bytes: usize,
    /// The bundles whose unsettled batches are a small part of them, and are due to be copied out.
    straggling: Vec<u64>,
    /// The batches that were copied out, until `Publisher::poll_copied` reports them.
    copied: Vec<(Epoch, Seq)>,
    /// The bundles that may be evicted, in the order in which they settled. So one stalled flow
    /// does not hold up the eviction of the others.
    settled: VecDeque<RetainedBundle>,
    /// Settled bundles that a reader is catching up on, by the flow that it reads.
    pinned: BTreeMap<Epoch, VecDeque<RetainedBundle>>,
    /// Settled direct messages, which must not arrive after their sender was told otherwise.
    settled_direct: Vec<RetainedBundle>,
}

/// One bundle, whose bytes its flows share.
#[derive(Debug)]
struct RetainedBundle {
    published: Time,
    cost: usize,
    /// Where it starts in each flow.
    starts: Box<[(Epoch, Seq)]>,
}

impl RetainedBundle {
    /// A flow that still needs the bundle, because its floor has not passed it.
    fn pinned_by(&self, sources: &FlowSources) -> Option<Epoch> {
        let pins = |(epoch, start): &&(Epoch, Seq)| {
            sources.get(epoch).is_some_and(|source| source.floor() <= *start)
        };
        self.starts.iter().find(pins).map(|(epoch, _)| *epoch)
    }

    /// Takes it out of its flows, and returns the bytes that this frees.
    fn evict(self, sources: &mut FlowSources) -> usize {
        for (epoch, start) in &self.starts {
            if let Some(source) = sources.get_mut(epoch) {
                source.evict(*start);
            }
        }
        self.cost
    }
}

impl Retention {
    pub fn new(settings: RetentionSettings) -> Self {
        Self { settings, ..Self::default() }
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

    pub fn is_under_pressure(&self) -> bool {
        self.unsettled_bytes >= self.settings.bytes / 4
    }

    /// Takes a bundle, given where it starts in each of its flows.
    pub fn insert(
        &mut self,
        now: Time,
        starts: Vec<(Epoch, Seq)>,
        bundle: UnsettledBundle,
        cost: usize,
    ) {
        let cost = cost + Batch::OVERHEAD * starts.len();
        let retained = RetainedBundle { published: now, cost, starts: starts.into() };
        self.bytes += cost;
        self.unsettled_bytes += cost;
        self.backlog += bundle.open();
        self.unsettled.insert(self.next_bundle, (retained, bundle));
        self.next_bundle += 1;
    }

    /// Takes one flow's delivery result for a batch, and adds the receipts that it completes.
    pub fn apply_result(
        &mut self,
        now: Time,
        (batch_ref, result): (BatchRef, BatchResult),
        audience: FlowAudience,
        receipts: &mut Vec<SettledReceipt>,
    ) {
        let Entry::Occupied(mut entry) = self.unsettled.entry(batch_ref.bundle) else { return };
        let (retained, unsettled) = entry.get_mut();
        let open = unsettled.open();
        unsettled.apply_result((batch_ref, result), (audience, now), receipts);
        self.backlog -= open - unsettled.open();
        if unsettled.open() == 0 {
            self.unsettled_bytes -= retained.cost;
            match (audience, entry.remove()) {
                (FlowAudience::Subscribers, (retained, _)) => self.settled.push_back(retained),
                (FlowAudience::OneNode, (retained, _)) => self.settled_direct.push(retained),
            }
        } else if unsettled.open_cost * COPY_OUT_RATIO < retained.cost {
            self.straggling.push(*entry.key());
        }
    }

    /// Copies the batches that hold a bundle up out of it, so that one stalled flow does not fill the
    /// budget with what is acknowledged on the others.
    pub fn copy_out_stragglers(&mut self, sources: &mut FlowSources) {
        while let Some(bundle) = self.straggling.pop() {
            let Some((retained, unsettled)) = self.unsettled.get_mut(&bundle) else { continue };
            let (open, settled): (Vec<_>, Vec<_>) =
                retained.starts.iter().partition(|(epoch, start)| {
                    sources.get_mut(epoch).is_some_and(|source| source.copy_if_pending(*start))
                });
            self.copied.extend(&open);
            let (published, cost) = (retained.published, unsettled.open_cost);
            let whole = std::mem::replace(
                retained,
                RetainedBundle { published, cost, starts: open.into() },
            );
            self.bytes += cost;
            self.unsettled_bytes -= whole.cost - cost;
            self.settled.push_back(RetainedBundle { starts: settled.into(), ..whole });
            self.make_room(0, sources);
        }
    }

    pub fn pop_copied(&mut self) -> Option<(Epoch, Seq)> {
        self.copied.pop()
    }

    /// Evicts the bundle that settled first or, if a flow's floor has fallen to it, sets it aside.
    fn evict_first(&mut self, sources: &mut FlowSources) -> Option<()> {
        let retained = self.settled.pop_front()?;
        match retained.pinned_by(sources) {
            Some(epoch) => self.pinned.entry(epoch).or_default().push_back(retained),
            None => self.bytes -= retained.evict(sources),
        }
        Some(())
    }

    /// Makes the bundles that a flow had pinned evictable again, if its floor has passed them or it
    /// has closed.
    pub fn unpin(&mut self, epoch: Epoch, sources: &FlowSources) {
        let Entry::Occupied(mut entry) = self.pinned.entry(epoch) else { return };
        let pinned = entry.get_mut();
        let free =
            pinned.iter().take_while(|retained| retained.pinned_by(sources) != Some(epoch)).count();
        pinned.drain(..free).rev().for_each(|retained| self.settled.push_front(retained));
        if pinned.is_empty() {
            entry.remove();
        }
    }

    pub fn make_room(&mut self, bytes: usize, sources: &mut FlowSources) -> bool {
        while self.bytes > 0 && self.bytes + bytes > self.settings.bytes {
            if self.evict_first(sources).is_none() {
                return false;
            }
        }
        true
    }

    pub fn expire(&mut self, now: Time, sources: &mut FlowSources) {
        self.bytes -=
            self.settled_direct.drain(..).map(|retained| retained.evict(sources)).sum::<usize>();
        while self
            .settled
            .front()
            .is_some_and(|retained| retained.published + self.settings.age <= now)
        {
            self.evict_first(sources);
        }
    }

    pub fn shrink(&mut self) {
        shrink_excess_capacity!(self.settled, self.settled_direct, self.straggling, self.copied);
    }

    pub fn deadline(&self) -> Option<Time> {
        Some(self.settled.front()?.published + self.settings.age + EXPIRY_SLACK)
    }

    pub fn check_invariants(&self, sources: &FlowSources) -> Result<(), String> {
        invariant!(self.straggling.is_empty() && self.settled_direct.is_empty());
        let unsettled = || self.unsettled.values().map(|(retained, _)| retained);
        let all = || unsettled().chain(&self.settled).chain(self.pinned.values().flatten());
        invariant_eq!(self.bytes, all().map(|it| it.cost).sum::<usize>());
        invariant_eq!(self.unsettled_bytes, unsettled().map(|it| it.cost).sum::<usize>());
        invariant_eq!(self.backlog, self.unsettled.values().map(|it| it.1.open()).sum::<usize>());

        // Each batch that a flow retains is charged to one bundle, which will evict it.
        let charged = all().flat_map(|bundle| bundle.starts.iter().copied());
        let mut charged = Vec::from_iter(charged.filter(|(epoch, _)| sources.contains_key(epoch)));
        charged.sort();
        let retained = sources.iter().flat_map(|(epoch, it)| it.retained().map(|at| (*epoch, at)));
        invariant!(retained.eq(charged));

        for (epoch, bundles) in &self.pinned {
            let floor = sources.get(epoch).map(FlowSource::floor);
            let first = bundles.front().and_then(|it| it.starts.iter().find(|it| it.0 == *epoch));
            invariant!(floor.zip(first).is_some_and(|(floor, first)| floor <= first.1), epoch);
        }

        let mut pending = BTreeMap::<u64, Vec<&BatchRef>>::new();
        for batch_ref in sources.values().flat_map(FlowSource::pending) {
            pending.entry(batch_ref.bundle).or_default().push(batch_ref);
        }
        invariant!(self.unsettled.keys().eq(pending.keys()));
        self.unsettled.iter().try_for_each(|(number, (_, bundle))| {
            bundle.check_invariants(&pending[number]).map_err(|it| format!("bundle {number}: {it}"))
        })
    }
}
