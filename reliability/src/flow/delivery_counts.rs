//! How many nodes of a subtree have delivered each position of a flow. The counts travel up in
//! acks, and end in the publisher's receipts.
//!
//! Counts that are on their way are lost with a relay or a root. The publisher then begins a new
//! *round*, in which every node counts itself again. No node is counted twice in one round.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use rootcast_base::{invariant, invariant_eq};

use super::{Ack, DeliveryKind};
use crate::{IncompleteCause, Seq};

/// How many earlier causes are kept. A message whose cause is dropped gets the next one.
const MAX_CAUSES: usize = 8;

/// How many ranges of its own deliveries a relay remembers for a new round, whatever their age. It
/// has more than one only if a filter or a pattern leaves messages out.
const MIN_OWN_RANGES: usize = 16;

/// How many of those it remembers at most.
const MAX_OWN_RANGES: usize = 4096;

/// Sums a node's own deliveries and its children's counts, and passes each sum upstream once.
#[derive(Debug, Default)]
pub(crate) struct DeliveryCounts {
    /// The counts in difference form: the positions at which the count changes, and by how much.
    steps: BTreeMap<Seq, i64>,
    /// The end of the last non-zero count that was passed upstream.
    counted: Seq,
    /// Messages before this position get incomplete receipts, because some ack was given up on.
    pub incomplete_before: Seq,
    /// Why `incomplete_before` was last raised.
    pub cause: IncompleteCause,
    /// The causes before that one, oldest first, each with the position that it was raised to.
    earlier_causes: VecDeque<(Seq, IncompleteCause)>,
    /// The counts of the messages before this position are only lower bounds.
    pub uncounted: Seq,
    /// The ranges that this node has counted itself for. Those before `forgotten` may be missing.
    own: VecDeque<Range<Seq>>,
    forgotten: Seq,
    /// The counts before this position are from an earlier round, and final.
    round_start: Seq,
}

impl DeliveryCounts {
    /// Counts this node for what it has delivered.
    pub fn add_own(&mut self, range: Range<Seq>, kind: DeliveryKind) {
        match kind {
            DeliveryKind::First => {
                self.add(range.clone(), 1);
                match self.own.back_mut() {
                    Some(last) if last.end == range.start => last.end = range.end,
                    _ => self.own.push_back(range),
                }
            }
            DeliveryKind::MaybeRepeat => {
                self.uncounted = self.uncounted.max(range.end);
                self.forgotten = self.forgotten.max(range.end);
            }
        }
    }

    /// Forgets the oldest of a relay's own deliveries: those past the limit, and those before the
    /// position that `recent` gives.
    pub fn limit_own(&mut self, recent: impl FnOnce() -> Seq) {
        let Some(spare) = self.own.len().checked_sub(MIN_OWN_RANGES + 1) else { return };
        let recent = recent();
        let old = self.own.iter().take(spare + 1).take_while(|range| range.end <= recent).count();
        let excess = self.own.drain(..old.max(self.own.len().saturating_sub(MAX_OWN_RANGES)));
        self.forgotten = excess.map(|range| range.end).fold(self.forgotten, Seq::max);
    }

    /// Forgets this node's own deliveries that have their receipts.
    pub fn forget_own(&mut self, before: Seq) {
        while self.own.pop_front_if(|range| range.end <= before).is_some() {}
    }

    /// Begins a round: drops the counts from `start` on, and counts this node again.
    pub fn begin_round(&mut self, start: Seq) {
        let kept = self.take(start);
        self.steps.clear();
        kept.into_iter().for_each(|(range, count)| self.add(range, count));
        for range in self.own.clone() {
            self.add(range.start.max(start)..range.end, 1);
        }
        self.uncounted = self.uncounted.min(start).max(self.forgotten);
        (self.counted, self.round_start) = (Seq(0), start);
    }

    fn add(&mut self, range: Range<Seq>, count: u32) {
        if !range.is_empty() {
            self.step(range.start, count.into());
            self.step(range.end, -i64::from(count));
        }
    }

    fn step(&mut self, at: Seq, by: i64) {
        let step = self.steps.entry(at).or_default();
        *step = step.saturating_add(by);
        if *step == 0 {
            self.steps.remove(&at);
        }
    }

    /// Makes the receipts of the positions before `end` incomplete.
    pub fn mark_incomplete(&mut self, end: Seq, cause: IncompleteCause) {
        if end <= self.incomplete_before {
            return;
        }
        if cause != self.cause && self.incomplete_before > Seq(0) {
            self.earlier_causes.drain(..self.earlier_causes.len().saturating_sub(MAX_CAUSES - 1));
            self.earlier_causes.push_back((self.incomplete_before, self.cause));
        }
        (self.incomplete_before, self.cause) = (end, cause);
    }

    /// What first made the receipt of this position incomplete, if anything has.
    pub fn cause_at(&self, position: Seq) -> Option<IncompleteCause> {
        let mut marks =
            self.earlier_causes.iter().copied().chain([(self.incomplete_before, self.cause)]);
        marks.find(|(end, _)| position < *end).map(|(_, cause)| cause)
    }

    /// Adds an ack's counts. Its `incomplete_before` and `uncounted` are capped at `end`.
    pub fn merge(&mut self, ack: &Ack, end: Seq) {
        self.mark_incomplete(
            ack.progress.incomplete_before.min(end),
            ack.cause.unwrap_or(self.cause),
        );
        self.uncounted = self.uncounted.max(ack.progress.uncounted.min(end));
        for (range, count) in &ack.counts {
            self.add(range.start.max(self.round_start)..range.end, *count);
        }
    }

    /// The sums handed on so far went to another parent, and may never have reached the publisher.
    pub fn change_parent(&mut self) {
        self.uncounted = self.uncounted.max(self.counted);
    }

    /// Removes and returns the non-zero counts before `end`.
    pub fn take(&mut self, end: Seq) -> Vec<(Range<Seq>, u32)> {
        let (mut sums, mut sum) = (Vec::new(), 0_i64);
        while let Some(first) = self.steps.first_entry().filter(|first| *first.key() < end) {
            let (start, step) = first.remove_entry();
            sum = sum.saturating_add(step);
            if sum > 0 {
                let until = self.steps.first_key_value().map_or(end, |(at, _)| end.min(*at));
                sums.push((start..until, sum.try_into().unwrap_or(u32::MAX)));
                self.counted = self.counted.max(until);
            }
        }
        if sum != 0 {
            self.step(end, sum);
        }
        sums
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let mut sum = 0;
        for (at, step) in &self.steps {
            sum += step;
            invariant!(*step != 0 && sum >= 0, at, step, sum);
        }
        invariant_eq!(sum, 0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_counts_are_summed_and_handed_on_once() {
        let mut counts = DeliveryCounts::default();
        counts.add(Seq(0)..Seq(4), 2);
        counts.add(Seq(4)..Seq(6), 2);
        counts.add(Seq(2)..Seq(9), 1);
        assert_eq!(counts.take(Seq(3)), [(Seq(0)..Seq(2), 2), (Seq(2)..Seq(3), 3)]);
        assert_eq!(counts.take(Seq(2)), []);
        assert_eq!(counts.take(Seq(20)), [(Seq(3)..Seq(6), 3), (Seq(6)..Seq(9), 1)]);
    }

    #[test]
    fn a_delivery_that_may_be_a_repeat_makes_the_sums_a_lower_bound() {
        let mut counts = DeliveryCounts::default();
        counts.add_own(Seq(0)..Seq(2), DeliveryKind::MaybeRepeat);
        counts.add_own(Seq(2)..Seq(3), DeliveryKind::First);
        assert_eq!((counts.take(Seq(3)), counts.uncounted), (vec![(Seq(2)..Seq(3), 1)], Seq(2)));
    }

    #[test]
    fn a_position_keeps_the_cause_that_first_made_it_incomplete() {
        let (mut counts, lost) = (
            DeliveryCounts::default(),
            IncompleteCause::Unreachable(rootcast_base::NodeId::new(1)),
        );
        counts.mark_incomplete(Seq(10), lost);
        counts.mark_incomplete(Seq(11), IncompleteCause::NoRoot);
        let causes = [9, 10, 11].map(|position| counts.cause_at(Seq(position)));
        assert_eq!(causes, [Some(lost), Some(IncompleteCause::NoRoot), None]);
    }

    #[test]
    fn a_new_round_has_only_the_nodes_own_deliveries_and_the_counts_that_are_final() {
        let mut counts = DeliveryCounts::default();
        counts.add_own(Seq(0)..Seq(6), DeliveryKind::First);
        counts.add(Seq(0)..Seq(8), 5);
        counts.begin_round(Seq(2));
        assert_eq!(counts.take(Seq(9)), [(Seq(0)..Seq(2), 6), (Seq(2)..Seq(6), 1)]);
    }

    #[test]
    fn a_count_that_comes_late_is_handed_on_by_itself() {
        let mut counts = DeliveryCounts::default();
        counts.add(Seq(0)..Seq(5), 3);
        counts.take(Seq(5));
        counts.add(Seq(3)..Seq(7), 1);
        assert_eq!(counts.take(Seq(7)), [(Seq(3)..Seq(7), 1)]);
    }
}
