//! How much a feed may send beyond what its receiver has passed on.
//!
//! The limit follows the path: it is what the receiver takes in two round trips and [`QUEUE_TIME`].
//! More would only wait in a queue.

use std::{collections::VecDeque, time::Duration};

use rootcast_base::{Time, invariant, invariant_eq};

use crate::Seq;

const MIN_LIMIT: usize = 64 << 10;
const INITIAL_LIMIT: usize = 256 << 10;
/// How long a batch may queue on one edge. It lets a busy machine work in large steps.
const QUEUE_TIME: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) struct FeedWindow {
    in_flight: VecDeque<SentBatch>,
    cost: usize,
    limit: usize,
}

#[derive(Debug)]
struct SentBatch {
    end: Seq,
    cost: usize,
    /// When it was sent and what was in flight then, if that was enough to tell the path's rate.
    sample: Option<(Time, usize)>,
}

impl Default for FeedWindow {
    fn default() -> Self {
        Self { in_flight: VecDeque::new(), cost: 0, limit: INITIAL_LIMIT }
    }
}

impl FeedWindow {
    /// The present limit, given the highest that the settings allow.
    pub fn limit(&self, max: usize) -> usize {
        self.limit.min(max)
    }

    /// Whether another batch may be sent, if `waiting` bytes go before it. Two batches may pass
    /// the limit, so that a slow path is not idle while the first is acknowledged.
    pub fn has_room(&self, waiting: usize, max: usize) -> bool {
        let is_one_of_two = self.in_flight.len() < 2 && waiting == 0;
        self.cost + waiting < if is_one_of_two { max } else { self.limit(max) }
    }

    /// Opens the window fully, until the next batch shows what the path takes.
    pub fn open(&mut self) {
        self.limit = usize::MAX;
    }

    pub fn push(&mut self, end: Seq, cost: usize, now: Time) {
        self.cost += cost;
        let sample = (self.cost >= MIN_LIMIT / 2).then_some((now, self.cost));
        self.in_flight.push_back(SentBatch { end, cost, sample });
    }

    /// The receiver has passed on what is before `taken`.
    pub fn release(&mut self, taken: Seq, now: Time, round_trip: Duration) {
        let mut sample = None;
        while let Some(sent) = self.in_flight.pop_front_if(|sent| sent.end <= taken) {
            (self.cost, sample) = (self.cost - sent.cost, sent.sample);
        }
        let Some((sent_at, bytes)) = sample else { return };
        let (allowed, took) = (round_trip * 2 + QUEUE_TIME, now - sent_at);
        let fitting = bytes as u128 * allowed.as_micros() / took.as_micros().max(1);
        let fitting = fitting.min(2 * bytes as u128) as usize;
        let limit = if took <= allowed { self.limit.max(fitting) } else { self.limit.min(fitting) };
        self.limit = limit.max(MIN_LIMIT);
    }

    pub fn check_invariants(&self, next: Seq) -> Result<(), String> {
        invariant_eq!(self.cost, self.in_flight.iter().map(|it| it.cost).sum::<usize>());
        invariant!(self.in_flight.iter().map(|it| it.end).chain([next]).is_sorted());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX: usize = 2 << 20;

    /// The limit after a flood over a path that takes `rate` bytes a millisecond.
    fn limit_on(rate: usize, round_trip_ms: u64) -> usize {
        const BATCH: usize = 8 << 10;
        let round_trip = Duration::from_millis(round_trip_ms);
        let (mut window, mut acks) = (FeedWindow::default(), VecDeque::new());
        let (mut now, mut free_at, mut end) = (Time::ZERO, Time::ZERO, 0);
        while end < 5000 {
            while window.has_room(0, MAX) {
                end += 1;
                free_at = free_at.max(now) + Duration::from_micros((BATCH * 1000 / rate) as u64);
                window.push(Seq(end), BATCH, now);
                acks.push_back((free_at + round_trip, Seq(end)));
            }
            let (at, taken) = acks.pop_front().unwrap();
            now = at;
            window.release(taken, now, round_trip);
        }
        window.limit(MAX)
    }

    #[test]
    fn the_limit_is_what_the_path_takes_in_two_round_trips_and_the_queue_time() {
        for (rate, round_trip_ms) in [(20_000, 0), (5000, 10), (1000, 150)] {
            let expected = rate * (2 * round_trip_ms as usize + 20);
            let limit = limit_on(rate, round_trip_ms);
            assert!(limit.abs_diff(expected) < expected / 10, "{limit}, not {expected}");
        }
        assert_eq!([limit_on(125, 1), limit_on(100_000, 50)], [MIN_LIMIT, MAX]);
    }
}
