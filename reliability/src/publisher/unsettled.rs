//! A bundle that waits for delivery results. Each section gets its receipt when all its flows have
//! reported.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{Time, invariant, invariant_eq};

use super::{
    FlowAudience, MessageRange, SettledReceipt,
    receipt::{BatchResult, DeliveryResult},
};

/// The bundle and the sections that one batch of a flow carries.
#[derive(Clone, Debug)]
pub(super) struct BatchRef {
    pub bundle: u64,
    pub sections: Range<usize>,
    /// What the batch would take by itself.
    pub cost: usize,
}

#[derive(Debug)]
pub(super) struct UnsettledBundle {
    opened: Time,
    sections: Vec<UnsettledSection>,
    open: usize,
    /// The cost of the batches that have no delivery result yet.
    pub open_cost: usize,
}

#[derive(Debug)]
struct UnsettledSection {
    ranges: Vec<MessageRange>,
    results_due: usize,
    /// The result that holds for all its messages. Where they differ, `pieces` has the result of each
    /// stretch.
    result: DeliveryResult,
    pieces: Vec<(u32, DeliveryResult)>,
}

impl UnsettledBundle {
    pub fn new(opened: Time, sections: Vec<Vec<MessageRange>>, batch_refs: &[BatchRef]) -> Self {
        let section = |ranges| UnsettledSection {
            ranges,
            results_due: 0,
            result: DeliveryResult::default(),
            pieces: Vec::new(),
        };
        let mut sections = Vec::from_iter(sections.into_iter().map(section));
        let shares = batch_refs.iter().flat_map(|batch_ref| batch_ref.sections.clone());
        shares.for_each(|index| sections[index].results_due += 1);
        let open_cost = batch_refs.iter().map(|batch_ref| batch_ref.cost).sum();
        Self { opened, open: sections.len(), open_cost, sections }
    }

    /// How many sections have no receipt yet.
    pub fn open(&self) -> usize {
        self.open
    }

    /// Takes one flow's delivery result for its share.
    pub fn apply_result(
        &mut self,
        (batch_ref, mut result): (BatchRef, BatchResult),
        (audience, now): (FlowAudience, Time),
        receipts: &mut Vec<SettledReceipt>,
    ) {
        self.open_cost -= batch_ref.cost;
        for section in &mut self.sections[batch_ref.sections] {
            section.apply_result(&mut result);
            section.results_due -= 1;
            if section.results_due > 0 {
                continue;
            }
            self.open -= 1;
            section.close(|ranges, result| {
                let (subscribers, latency) = (result.subscribers, now - self.opened);
                let (outcome, cause) = (result.outcome(audience), result.incomplete);
                receipts.push(SettledReceipt { ranges, outcome, cause, subscribers, latency });
            });
        }
    }

    /// Checks the counts against the bundle's batches that have no delivery result yet.
    pub fn check_invariants(&self, pending: &[&BatchRef]) -> Result<(), String> {
        invariant_eq!(self.open_cost, pending.iter().map(|it| it.cost).sum::<usize>());
        let mut due = vec![0; self.sections.len()];
        pending.iter().flat_map(|it| it.sections.clone()).for_each(|index| due[index] += 1);
        invariant_eq!(Vec::from_iter(self.sections.iter().map(|it| it.results_due)), due);
        invariant_eq!(self.open, due.iter().filter(|due| **due > 0).count());
        invariant!(self.open > 0);
        Ok(())
    }
}

impl UnsettledSection {
    fn apply_result(&mut self, batch: &mut BatchResult) {
        let mut pieces = std::mem::take(&mut self.pieces);
        if pieces.is_empty() {
            let count = self.ranges.iter().map(|range| range.count).sum();
            let (length, result) = batch.take(count);
            if length == count {
                return self.result = self.result.and(result);
            }
            self.pieces.push((length, result));
            pieces.push((count - length, DeliveryResult::default()));
        }
        for (mut left, earlier) in pieces {
            while left > 0 {
                let (length, result) = batch.take(left);
                self.pieces.push((length, earlier.and(result)));
                left -= length;
            }
        }
    }

    /// Reports each distinct result, with the messages that have it.
    fn close(&mut self, mut report: impl FnMut(Vec<MessageRange>, DeliveryResult)) {
        let mut ranges = std::mem::take(&mut self.ranges);
        if self.pieces.is_empty() {
            return report(ranges, self.result);
        }
        let mut groups = BTreeMap::<DeliveryResult, Vec<MessageRange>>::new();
        ranges.reverse();
        for (mut left, result) in std::mem::take(&mut self.pieces) {
            let group = groups.entry(result.and(self.result)).or_default();
            while left > 0
                && let Some(range) = ranges.last_mut()
            {
                let count = left.min(range.count);
                group.push(MessageRange { first: range.first, count });
                (range.first.0, range.count) =
                    (range.first.0 + u64::from(count), range.count - count);
                left -= count;
                ranges.pop_if(|range| range.count == 0);
            }
        }
        groups.into_iter().for_each(|(result, ranges)| report(ranges, result));
    }
}
