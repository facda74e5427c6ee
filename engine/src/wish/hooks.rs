//! What a node has heard of others' wishes in all the trees that it advertises in, and the part of
//! that which only the library can run.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use bytes::Bytes;
use rootcast_base::Time;
use rootcast_filter::Pattern;
use rootcast_reliability::MessageNumber;

use super::{Rule, Seat, Want, Wish};

/// Of how many patterns it is remembered that a filter has gone.
const MAX_DEPARTED: usize = 64;

/// Names a [`Hook`] at one node. A later one has a higher number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HookId(pub u64);

/// A subscription's opaque rule, as a publisher has heard of it.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The subscription's pattern.
    pub pattern: Pattern,
    /// The topics that the rule cares about.
    pub cares: Option<Pattern>,
    /// The rule.
    pub rule: Bytes,
    /// The subscription, unless it is a reader.
    pub seat: Option<Seat>,
    /// Whether it is for requests, and not for messages.
    pub is_responder: bool,
}

/// What hooks have said of one message.
#[derive(Clone, Debug, Default)]
pub struct Screening {
    /// Later hooks were not asked.
    pub latest: HookId,
    /// Those that did not reject it, in ascending order.
    pub passed: Vec<HookId>,
}

impl Screening {
    pub(crate) fn rejects(&self, hook: HookId) -> bool {
        hook <= self.latest && self.passed.binary_search(&hook).is_err()
    }
}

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
    pub keeps_hooks: bool,
    last_hook: HookId,
    added: BTreeMap<HookId, Hook>,
    removed: Vec<HookId>,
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

    pub fn add_hook(&mut self, want: &Want) -> Option<HookId> {
        let (Rule::Opaque(rule), true) = (&want.test.rule, self.keeps_hooks) else { return None };
        let (pattern, cares, rule) = (want.pattern.clone(), want.test.cares.clone(), rule.clone());
        let hook =
            Hook { pattern, cares, rule, seat: want.seat, is_responder: want.role.responds() };
        self.last_hook.0 += 1;
        self.added.insert(self.last_hook, hook);
        Some(self.last_hook)
    }

    pub fn remove_hook(&mut self, id: HookId) {
        if self.added.remove(&id).is_none() {
            self.removed.push(id);
        }
    }

    pub fn poll_hook(&mut self) -> Option<(HookId, Option<Hook>)> {
        let removed = self.removed.pop().map(|id| (id, None));
        removed.or_else(|| self.added.pop_first().map(|(id, hook)| (id, Some(hook))))
    }
}
