//! A coarse index from time to position, which tells a subscription where to begin in a flow
//! that it has never seen.
//!
//! A time mark says that all messages before a position were published by a certain time. Marks
//! travel only from the publisher downward, as ages, so any delay in transit makes them look later
//! than they are. That starts a subscription early, never late.

use rootcast_base::{Age, Time, invariant};

use super::wire::MAX_MARKS;
use crate::Seq;

#[derive(Debug, Default)]
pub(crate) struct TimeMarks(Vec<(Seq, Time)>);

impl TimeMarks {
    pub fn from_wire(marks: &[(Seq, Age)], now: Time) -> Self {
        Self(marks.iter().map(|&(seq, age)| (seq, now - age)).collect())
    }

    pub fn to_wire(&self, until: Seq, now: Time) -> Vec<(Seq, Age)> {
        self.0.iter().filter(|mark| mark.0 <= until).map(|&(seq, at)| (seq, at.age(now))).collect()
    }

    /// Adds the newest mark. Older ones are dropped so that the spacing grows with age.
    pub fn push(&mut self, seq: Seq, at: Time) {
        self.0.push((seq, at));
        if self.0.len() > MAX_MARKS {
            let hole_left = |index: usize| {
                let (before, after) = (self.0[index - 1].1, self.0[index + 1].1);
                (after - before).as_secs_f32() / ((at - after).as_secs_f32() + 0.01)
            };
            let least_missed =
                (1..MAX_MARKS).min_by(|a, b| hole_left(*a).total_cmp(&hole_left(*b)));
            self.0.remove(least_missed.unwrap_or(0));
        }
    }

    pub fn latest(&self) -> Option<Time> {
        self.0.last().map(|mark| mark.1)
    }

    /// When the message at a position was published, or a little later. For one that has not come
    /// yet, it is the time of the last that has.
    pub fn time_of(&self, position: Seq) -> Option<Time> {
        self.0.iter().find(|mark| position < mark.0).or(self.0.last()).map(|mark| mark.1)
    }

    /// A position that is not after any message published since `time`.
    pub fn before(&self, time: Time) -> Seq {
        self.0.iter().rfind(|mark| mark.1 < time).map_or(Seq(0), |mark| mark.0)
    }

    pub fn check_invariants(&self, head: Seq) -> Result<(), String> {
        invariant!(self.0.len() <= MAX_MARKS);
        invariant!(self.0.iter().map(|mark| mark.0).chain([head]).is_sorted(), self.0, head);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_start_is_never_late_and_early_by_a_few_times_its_age_at_most() {
        let at = |message: u64| Time::ZERO + Duration::from_millis(10 * message);
        let mut marks = TimeMarks::default();
        (0..10_000).for_each(|message| marks.push(Seq(message + 1), at(message)));
        for first_owed in 0..10_000 {
            let start = marks.before(at(first_owed)).0;
            assert!(start <= first_owed);
            assert!(first_owed - start <= 8 * (10_000 - first_owed), "{first_owed}: {start}");
        }
    }
}
