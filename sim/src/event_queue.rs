//! The discrete-event queue: scheduled items, ordered by time.

use std::{cmp::Reverse, collections::BinaryHeap};

use rootcast_engine::Time;
use slab::Slab;

/// Items of one time come out by their rank, and then in the order in which they were added.
#[derive(Debug)]
pub(crate) struct EventQueue<T> {
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
    added: u64,
    /// The items stay out of the heap, which would move them again and again.
    items: Slab<T>,
}

impl<T> Default for EventQueue<T> {
    fn default() -> Self {
        Self { order: BinaryHeap::new(), added: 0, items: Slab::new() }
    }
}

impl<T> EventQueue<T> {
    pub fn add(&mut self, at: Time, item: T) {
        self.add_ranked(at, 0, item);
    }

    /// Ranks go up to a million.
    pub fn add_ranked(&mut self, at: Time, rank: usize, item: T) {
        let slot = self.items.insert(item);
        self.added += 1;
        self.order.push(Reverse((at, (rank as u64) << 44 | self.added, slot)));
    }

    /// Whether the next item is of this time and rank.
    pub fn is_next(&self, time: Time, rank: usize) -> bool {
        self.order
            .peek()
            .is_some_and(|Reverse((at, order, _))| (*at, order >> 44) == (time, rank as u64))
    }

    pub fn next(&self) -> Option<Time> {
        self.order.peek().map(|Reverse((at, ..))| *at)
    }

    pub fn pop_until(&mut self, end: Time) -> Option<(Time, T)> {
        self.next().filter(|at| *at <= end)?;
        let Reverse((at, _, slot)) = self.order.pop()?;
        Some((at, self.items.remove(slot)))
    }
}
