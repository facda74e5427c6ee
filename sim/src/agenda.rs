//! What is to happen, by its time.

use std::{cmp::Reverse, collections::BinaryHeap};

use rootcast_engine::Time;

/// Items of one time come out in the order in which they were added.
#[derive(Debug)]
pub(crate) struct Agenda<T> {
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
    added: u64,
    /// The items stay out of the heap, which would move them again and again.
    slots: Vec<Option<T>>,
    free_slots: Vec<usize>,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self { order: BinaryHeap::new(), added: 0, slots: Vec::new(), free_slots: Vec::new() }
    }
}

impl<T> Agenda<T> {
    pub fn add(&mut self, at: Time, item: T) {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(item);
        self.added += 1;
        self.order.push(Reverse((at, self.added, slot)));
    }

    pub fn next(&self) -> Option<Time> {
        self.order.peek().map(|Reverse((at, ..))| *at)
    }

    pub fn pop_until(&mut self, end: Time) -> Option<(Time, T)> {
        self.next().filter(|at| *at <= end)?;
        let Reverse((at, _, slot)) = self.order.pop()?;
        self.free_slots.push(slot);
        Some((at, self.slots[slot].take()?))
    }
}
