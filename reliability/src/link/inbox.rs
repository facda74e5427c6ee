//! The receiving half of a link: segments are put in order, and repeats are dropped.

use std::{collections::BTreeMap, time::Duration};

use rootcast_base::{Time, invariant};

use super::packet::{Segment, SegmentAck, WINDOW};

#[derive(Debug)]
pub(super) struct LinkInbox<M> {
    next: u64,
    early: BTreeMap<u64, Vec<M>>,
    /// When the segment before `next` arrived, if it came in order and was no resend. Only then
    /// does its ack give a valid round-trip sample.
    arrived: Option<Time>,
    ack_due: Option<Time>,
}

impl<M> Default for LinkInbox<M> {
    fn default() -> Self {
        Self { next: 0, early: BTreeMap::new(), arrived: None, ack_due: None }
    }
}

impl<M> LinkInbox<M> {
    /// Takes a segment, and gives `deliver` the messages that are now in order.
    pub fn receive(
        &mut self,
        now: Time,
        segment: Segment<M>,
        ack_delay: Duration,
        mut deliver: impl FnMut(M),
    ) {
        let Segment { number, oldest, is_copy, messages } = segment;
        if oldest > self.next {
            self.next = oldest;
            self.early = self.early.split_off(&oldest);
        }
        let is_in_order = number == self.next && !is_copy;
        let due = if is_in_order && !messages.is_empty() { now + ack_delay } else { now };
        self.ack_due = Some(self.ack_due.map_or(due, |earlier| earlier.min(due)));
        self.arrived = (is_in_order && self.early.is_empty()).then_some(now);

        if number == self.next {
            let mut ready = Some(messages);
            while let Some(messages) = ready {
                messages.into_iter().for_each(&mut deliver);
                self.next = self.next.wrapping_add(1);
                ready = self.early.remove(&self.next);
            }
        } else if number > self.next && number - self.next < WINDOW as u64 {
            self.early.insert(number, messages);
        }
    }

    pub fn ack_due(&self) -> Option<Time> {
        self.ack_due
    }

    pub fn take_ack(&mut self, now: Time) -> Option<SegmentAck> {
        self.ack_due.take()?;
        Some(SegmentAck { next: self.next, held: self.arrived.take().map(|at| at.age(now)) })
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        for number in self.early.keys() {
            invariant!(
                self.next < *number && number - self.next < WINDOW as u64,
                number,
                self.next
            );
        }
        Ok(())
    }
}
