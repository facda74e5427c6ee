//! What a node has heard of others' wishes, in all the trees that it advertises in.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use rootcast_base::Time;
use rootcast_filter::Pattern;
use rootcast_reliability::MessageNumber;

use super::{Screening, Seat, Wish, hooks::Hooks};

/// Of how many patterns it is remembered that a filter has gone.
const MAX_DEPARTED: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Heard {
    /// How many wishes are not for everything, and how many are workers'.
    pub choosy: usize,
    pub workers: usize,
    /// How many trees may have workers that are not among those, and whether one has since come clear.
    pub unsure_trees: usize,
    pub has_cleared: bool,
    seats: BTreeMap<Seat, usize>,
    /// The patterns of the filters that have gone last, and when, the latest last.
    departed: VecDeque<(Time, Pattern)>,
    /// Of the messages that have no receipt yet.
    pub screenings: BTreeMap<MessageNumber, Screening>,
    pub hooks: Hooks,
}

impl Heard {
    /// Counts a wish that has come (`true`) or gone.
    pub fn count(&mut self, wish: &Wish, has_come: bool, now: Time) {
        let step = |count: &mut usize| *count = if has_come { *count + 1 } else { *count - 1 };
        if *wish != Wish::Everything {
            step(&mut self.choosy);
        }
        let Wish::Some(want) = wish else { return };
        if want.is_filter() && !has_come {
            self.departed.retain(|(_, pattern)| *pattern != want.pattern);
            self.departed.drain(..self.departed.len().saturating_sub(MAX_DEPARTED - 1));
            self.departed.push_back((now, want.pattern.clone()));
        }
        if want.role.works() {
            step(&mut self.workers);
        }
        if let Some(seat) = want.seat {
            step(self.seats.entry(seat).or_default());
            if let Entry::Occupied(entry) = self.seats.entry(seat)
                && *entry.get() == 0
            {
                entry.remove();
            }
        }
    }

    /// The patterns of filters that may have rejected a message of that time, and have gone since.
    pub fn departed_since(&self, time: Time) -> impl Iterator<Item = &Pattern> {
        self.departed.iter().rev().take_while(move |(at, _)| time < *at).map(|(_, it)| it)
    }

    pub fn knows(&self, seat: Seat) -> bool {
        self.seats.contains_key(&seat)
    }
}
