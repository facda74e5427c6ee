//! The batches of one flow that a node holds. There may be holes anywhere.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{Time, invariant, invariant_eq};

use super::{Batch, BatchContent};
use crate::Seq;

#[derive(Debug, Default)]
pub(crate) struct BatchStore {
    batches: BTreeMap<Seq, Batch>,
    cost: usize,
    loss: Option<LostPrefix>,
}

/// The publisher has evicted the positions before `end`, so those that the store lacks are lost.
#[derive(Clone, Copy, Debug)]
struct LostPrefix {
    end: Seq,
    published: Time,
    is_counted: bool,
}

impl BatchStore {
    pub fn cost(&self) -> usize {
        self.cost
    }

    pub fn holds(&self, start: Seq) -> bool {
        self.batches.contains_key(&start)
    }

    pub fn insert(&mut self, batch: Batch) {
        if let BatchContent::Lost { is_counted } = batch.content {
            if batch.range.end > self.lost_until() {
                let (end, published) = (batch.range.end, batch.published);
                self.loss = Some(LostPrefix { end, published, is_counted });
            }
        } else if !self.holds(batch.range.start) {
            self.cost += batch.cost();
            self.batches.insert(batch.range.start, batch);
        }
    }

    /// The batch that starts here, or a `Lost` batch if the publisher no longer retains it.
    pub fn get(&self, start: Seq) -> Option<Batch> {
        let next = self.batches.range(start..).next();
        if let Some((_, batch)) = next.filter(|(at, _)| **at == start) {
            return Some(batch.clone());
        }
        let LostPrefix { end, published, is_counted } =
            self.loss.filter(|loss| start < loss.end)?;
        let end = next.map_or(end, |(at, _)| end.min(*at));
        Some(Batch { range: start..end, published, content: BatchContent::Lost { is_counted } })
    }

    /// The parts of `range` for which [`get`](Self::get) has nothing.
    pub fn holes(&self, range: Range<Seq>) -> impl Iterator<Item = Range<Seq>> {
        let mut from = range.start.max(self.lost_until()).min(range.end);
        let held = self.batches.range(from..range.end).map(|(_, batch)| batch.range.clone());
        held.chain(std::iter::once(range.end..range.end)).filter_map(move |held| {
            let hole = from..held.start;
            from = from.max(held.end);
            (!hole.is_empty()).then_some(hole)
        })
    }

    fn lost_until(&self) -> Seq {
        self.loss.map_or(Seq(0), |loss| loss.end)
    }

    pub fn remove(&mut self, start: Seq) -> Option<Batch> {
        self.batches.remove(&start).inspect(|batch| self.cost -= batch.cost())
    }

    /// Drops the batches that start in a range and whose content is useless.
    pub fn discard(&mut self, range: Range<Seq>, is_useless: impl Fn(&BatchContent) -> bool) {
        let dropped = self.batches.extract_if(range, |_, batch| is_useless(&batch.content));
        self.cost -= dropped.map(|(_, batch)| batch.cost()).sum::<usize>();
    }

    /// Drops the oldest batches, except those that `is_kept` names, until the others cost `limit` at
    /// most.
    pub fn shed(&mut self, limit: usize, is_kept: impl Fn(Seq) -> bool) {
        let mut dropped = self.batches.extract_if(.., |start, _| !is_kept(*start));
        while self.cost > limit
            && let Some((_, batch)) = dropped.next()
        {
            self.cost -= batch.cost();
        }
    }

    /// Drops the first batch for as long as `should_drop` says so.
    pub fn trim(&mut self, should_drop: impl Fn(&Batch) -> bool) {
        while let Some(first) = self.batches.first_entry()
            && should_drop(first.get())
        {
            self.cost -= first.remove().cost();
        }
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.batches.values()
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant_eq!(self.cost, self.batches().map(Batch::cost).sum::<usize>());
        for (start, Batch { range, .. }) in &self.batches {
            invariant!(*start == range.start && !range.is_empty(), start, range);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(batches: &[(u64, u64, BatchContent)]) -> BatchStore {
        let mut store = BatchStore::default();
        for (start, end, content) in batches.iter().cloned() {
            store.insert(Batch { range: Seq(start)..Seq(end), published: Time::ZERO, content });
        }
        store
    }

    #[test]
    fn holes_are_what_is_neither_held_nor_lost() {
        let lost = BatchContent::Lost { is_counted: true };
        let store = store(&[
            (0, 2, lost),
            (4, 5, BatchContent::IdleMarker),
            (5, 6, BatchContent::IdleMarker),
        ]);
        assert_eq!(Vec::from_iter(store.holes(Seq(0)..Seq(9))), [Seq(2)..Seq(4), Seq(6)..Seq(9)]);
        assert_eq!(store.holes(Seq(4)..Seq(6)).count(), 0);
        assert_eq!(store.holes(Seq(9)..Seq(3)).count(), 0);
    }

    #[test]
    fn a_batch_that_is_held_is_served_though_the_publisher_has_lost_it() {
        let store = store(&[
            (3, 4, BatchContent::IdleMarker),
            (0, 8, BatchContent::Lost { is_counted: true }),
        ]);
        let ends = [0, 3, 4, 8].map(|start| store.get(Seq(start)).map(|batch| batch.range.end.0));
        assert_eq!(ends, [Some(3), Some(4), Some(8), None]);
    }
}
