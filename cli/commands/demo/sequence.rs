//! Checks a sequence of numbers for losses, duplicates and reordering. Its memory grows only with
//! the holes.

use std::ops::Range;

use serde::Serialize;

/// Several subscribers may add to the same counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    pub delivered: u64,
    pub lost: u64,
    pub duplicates: u64,
    pub out_of_order: u64,
}

/// The numbers that one subscriber has received.
#[derive(Default)]
pub struct Sequence {
    first: u64,
    next: u64,
    /// The numbers below `next` that have not arrived.
    holes: Vec<Range<u64>>,
}

impl Sequence {
    /// Numbers below `first` may arrive too, and are ignored.
    pub fn starting_at(first: u64) -> Self {
        Self { first, next: first, holes: Vec::new() }
    }

    pub fn behind(&self, published: u64) -> u64 {
        published.saturating_sub(self.next)
    }

    pub fn count(&mut self, number: u64, counts: &mut Counts) {
        if number >= self.next {
            self.holes.extend(Some(self.next..number).filter(|hole| !hole.is_empty()));
            counts.lost = counts.lost.saturating_add(number - self.next);
            counts.delivered += 1;
            self.next = number.saturating_add(1);
        } else if let Some(at) = self.holes.iter().position(|hole| hole.contains(&number)) {
            let hole = self.holes.swap_remove(at);
            self.holes.extend([hole.start..number, number + 1..hole.end]);
            counts.lost -= 1;
            counts.delivered += 1;
            counts.out_of_order += 1;
        } else if number >= self.first {
            counts.duplicates += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_a_duplicate_and_a_late_message_are_each_counted() {
        let (mut sequence, mut counts) = (Sequence::starting_at(10), Counts::default());
        for number in [9, 10, 13, 11, 11, 14] {
            sequence.count(number, &mut counts);
        }
        assert_eq!(counts, Counts { delivered: 4, lost: 1, duplicates: 1, out_of_order: 1 });
        assert_eq!(sequence.behind(20), 5);
    }
}
