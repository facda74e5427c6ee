//! An ordered set that needs no allocation for one member, which is how many it nearly always has.

use std::{collections::BTreeSet, mem};

#[derive(Default)]
pub(super) enum SmallSet<T> {
    #[default]
    Empty,
    One(T),
    /// At least two.
    Many(BTreeSet<T>),
}

impl<T: Ord> SmallSet<T> {
    pub(super) fn insert(&mut self, member: T) {
        *self = match mem::take(self) {
            Self::One(other) if other != member => Self::Many([other, member].into()),
            Self::Empty | Self::One(_) => Self::One(member),
            Self::Many(mut set) => {
                set.insert(member);
                Self::Many(set)
            }
        };
    }

    pub(super) fn remove(&mut self, member: &T) {
        match self {
            Self::One(only) if only == member => *self = Self::Empty,
            Self::Empty | Self::One(_) => {}
            Self::Many(set) => {
                set.remove(member);
                if set.len() == 1 {
                    *self = set.pop_first().map_or(Self::Empty, Self::One);
                }
            }
        }
    }

    pub(super) fn contains(&self, member: &T) -> bool {
        match self {
            Self::Empty => false,
            Self::One(only) => only == member,
            Self::Many(set) => set.contains(member),
        }
    }
}

impl<T> SmallSet<T> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::One(_) => 1,
            Self::Many(set) => set.len(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        let (one, many) = match self {
            Self::Empty => (None, None),
            Self::One(only) => (Some(only), None),
            Self::Many(set) => (None, Some(set)),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}
