//! Time as the protocol sees it: passed in by the driver, and never compared between nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    fmt::Debug,
    ops::{Add, Sub},
    time::Duration,
};

use serde::{Deserialize, Serialize};

/// An instant on one node's monotonic clock, in microseconds. It cannot be sent to a peer; send an
/// [`Age`]. It is signed because a peer may tell of what happened before this node started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    /// Where the driver's clock starts.
    pub const ZERO: Self = Self(0);

    /// Later than any other time.
    pub const MAX: Self = Self(i64::MAX);

    /// How long before `now` this was. It rounds down, and transit adds nothing to it, so the peer
    /// that hears it places the instant late, never early.
    pub fn age(self, now: Self) -> Age {
        Age(micros(now - self).unsigned_abs())
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Age> for Time {
    type Output = Self;

    fn sub(self, age: Age) -> Self {
        Self(self.0.saturating_sub_unsigned(age.0))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// The time since `earlier`, or zero if that is later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

/// How long ago something happened, as peers tell each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Age(u64);

impl From<Age> for Duration {
    fn from(age: Age) -> Self {
        Self::from_micros(age.0)
    }
}

/// The first of some deadlines.
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    deadlines.into_iter().flatten().min()
}

/// The deadlines of many things, each named by a key and holding its own [`Alarm`].
///
/// An alarm is seldom moved later, so a deadline that each frame pushes back costs little. It may
/// therefore fire early: its owner checks what is really due, and sets it again.
#[derive(Debug)]
pub struct Alarms<K>(BinaryHeap<Reverse<(Time, K)>>);

/// When its owner's entry in [`Alarms`] fires.
#[derive(Debug, Default)]
pub struct Alarm(Option<Time>);

impl Alarm {
    /// Whether the entry that came due `at` is this alarm's own, and not one that it has replaced.
    pub fn fires(&mut self, at: Time) -> bool {
        self.0.take_if(|set| *set == at).is_some()
    }
}

impl<K: Ord> Default for Alarms<K> {
    fn default() -> Self {
        Self(BinaryHeap::new())
    }
}

impl<K: Ord + Copy> Alarms<K> {
    /// Makes `alarm` fire no later than `deadline`.
    pub fn set(&mut self, key: K, alarm: &mut Alarm, deadline: Option<Time>) {
        if let Some(at) = deadline.filter(|at| alarm.0.is_none_or(|set| *at < set)) {
            alarm.0 = Some(at);
            self.0.push(Reverse((at, key)));
        }
    }

    /// As [`set`](Self::set), for an owner that has no other deadline than this. If its alarm is the
    /// first, it is moved later too, and does not wake the node for nothing.
    pub fn reset(&mut self, key: K, alarm: &mut Alarm, deadline: Option<Time>) {
        let is_first = |set| self.0.peek() == Some(&Reverse((set, key)));
        if deadline != alarm.0 && alarm.0.take_if(|set| is_first(*set)).is_some() {
            self.0.pop();
        }
        self.set(key, alarm, deadline);
    }

    /// Frees the excess capacity that a burst has left behind.
    pub fn shrink(&mut self) {
        crate::shrink_excess_capacity!(self.0);
    }

    /// When the first entry is due.
    pub fn next(&self) -> Option<Time> {
        self.0.peek().map(|Reverse((at, _))| *at)
    }

    /// Takes an entry that is due. Pass its time to [`Alarm::fires`].
    pub fn pop_due(&mut self, now: Time) -> Option<(Time, K)> {
        self.next().filter(|at| *at <= now)?;
        self.0.pop().map(|Reverse(entry)| entry)
    }

    /// Checks that each owner, given with its alarm and its deadline, will be woken by that deadline.
    pub fn check_invariants<'a>(
        &self,
        owners: impl IntoIterator<Item = (K, &'a Alarm, Option<Time>)>,
    ) -> Result<(), String>
    where
        K: Debug,
    {
        let entries = BTreeSet::from_iter(self.0.iter().map(|entry| entry.0));
        for (key, Alarm(set), deadline) in owners {
            crate::invariant!(set.is_none_or(|at| entries.contains(&(at, key))), key, set);
            crate::invariant!(earliest([*set, deadline]) == *set, key, set, deadline);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(n: u64) -> Time {
        Time::ZERO + Duration::from_secs(n)
    }

    #[test]
    fn an_age_reaches_back_before_the_clock_started() {
        let then = second(1) - second(0).age(second(5));
        assert_eq!(Time::ZERO - then, Duration::from_secs(4));
    }

    #[test]
    fn an_alarm_fires_once_at_its_earliest_setting() {
        let (mut alarms, mut alarm) = (Alarms::default(), Alarm::default());
        for at in [5, 2, 9] {
            alarms.set((), &mut alarm, Some(second(at)));
        }
        let fired: Vec<_> = std::iter::from_fn(|| alarms.pop_due(second(10)))
            .filter_map(|(at, ())| alarm.fires(at).then_some(at))
            .collect();
        assert_eq!(fired, [second(2)]);
    }

    #[test]
    fn the_first_alarm_once_reset_does_not_fire_early() {
        let (mut alarms, mut alarm) = (Alarms::default(), Alarm::default());
        [2, 9].into_iter().for_each(|at| alarms.reset((), &mut alarm, Some(second(at))));
        assert_eq!(alarms.next(), Some(second(9)));
    }
}
