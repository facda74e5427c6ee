//! The errands for one party that wait, and how many each of its seats may have at a time.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
};

use rootcast_base::Time;

use super::errand::Errand;
use crate::{Role, Seat};

/// Whom an errand is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Party {
    Seat(Seat),
    /// Those with this role, which names a group, and a digest of those that matched at first. So the
    /// topics and shards of one group neither wait for each other nor share their turns.
    Group(Role, u64),
}

impl Party {
    /// The parties of some seats, which are sorted by their roles.
    pub fn all_of(seats: &[(&Role, Seat)]) -> Vec<Self> {
        let parties = seats.chunk_by(|one, next| one.0 == next.0 && one.0.group().is_some());
        let party = |seats: &[(&Role, Seat)]| match seats[0] {
            (role, _) if role.group().is_some() => {
                let mut digest = DefaultHasher::new();
                seats.iter().for_each(|(_, seat)| seat.hash(&mut digest));
                Self::Group(role.clone(), digest.finish())
            }
            (_, seat) => Self::Seat(seat),
        };
        parties.map(party).collect()
    }

    pub fn is_group(&self) -> bool {
        matches!(self, Self::Group(..))
    }

    pub fn works(&self) -> bool {
        matches!(self, Self::Group(role, _) if role.works())
    }
}

#[derive(Debug)]
pub(super) struct Lane {
    /// In the order in which they were asked for.
    pub waiting: VecDeque<Errand>,
    /// When one of its errands was last done, or the first came.
    pub moved_at: Time,
    loads: BTreeMap<Seat, usize>,
    /// How many legs a seat may have, if it has lately sent some back.
    windows: BTreeMap<Seat, usize>,
}

impl Lane {
    pub fn new(moved_at: Time) -> Self {
        let (waiting, loads, windows) = Default::default();
        Self { waiting, moved_at, loads, windows }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.loads.is_empty()
    }

    pub fn load(&self, seat: Seat) -> usize {
        self.loads.get(&seat).copied().unwrap_or(0)
    }

    pub fn has_room(&self, seat: Seat, max_in_flight: usize) -> bool {
        self.load(seat) < self.windows.get(&seat).copied().unwrap_or(max_in_flight)
    }

    pub fn begin_leg(&mut self, seat: Seat) {
        *self.loads.entry(seat).or_default() += 1;
    }

    pub fn end_leg(&mut self, seat: Seat) {
        let load = self.loads.remove(&seat).filter(|load| *load > 1);
        self.loads.extend(load.map(|load| (seat, load - 1)));
    }

    /// The seat has all that it can take.
    pub fn narrow(&mut self, seat: Seat) {
        self.windows.insert(seat, self.load(seat));
    }

    /// Tries twice the legs at each seat that is narrowed and full. The others are free again.
    pub fn widen(&mut self, max_in_flight: usize) {
        self.windows.retain(|seat, window| {
            let is_full = self.loads.get(seat).copied().unwrap_or(0) >= *window;
            *window = (*window * 2).max(1);
            is_full && *window < max_in_flight
        });
    }

    /// It goes before those that were asked for later.
    pub fn put_back(&mut self, errand: Errand) {
        let place = self.waiting.partition_point(|other| other.number() < errand.number());
        self.waiting.insert(place, errand);
    }
}
