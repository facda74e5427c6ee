//! Notices that this node's publishing has been held back for some seconds.

use std::{collections::VecDeque, time::Duration};

use rootcast_engine::Time;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Longer than a repair takes, and shorter than the stall timeout.
pub(crate) const HELD_BACK_SECONDS: usize = 4;
/// How long after a search for the cause that found none the next may begin.
const SEARCH_PAUSE: Duration = Duration::from_secs(30);
/// After a warning, publishing must go well for this long before there is another.
const QUIET_TIME: Duration = Duration::from_secs(60);

/// How many messages the node has published, and how many of them have their receipts.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReceiptCounts {
    pub published: u64,
    pub settled: u64,
}

#[derive(Default)]
pub(crate) struct HeldBackDetector {
    next_check: Time,
    /// How many messages had been published at each of the last checks.
    published: VecDeque<u64>,
    /// Whether a publish has found retention full since the last check.
    is_full: bool,
    /// At how many checks in a row that was so.
    full_checks: usize,
    next_search: Time,
    has_warned: bool,
}

impl HeldBackDetector {
    pub(crate) fn note_full(&mut self) {
        self.is_full = true;
    }

    pub(crate) fn note_warning(&mut self) {
        self.has_warned = true;
    }

    pub(crate) fn deadline(&self, counts: ReceiptCounts) -> Option<Time> {
        (counts.settled < counts.published).then_some(self.next_check)
    }

    /// Returns whether to search for the subscribers that are the cause.
    pub(crate) fn check(&mut self, now: Time, counts: ReceiptCounts) -> bool {
        if now < self.next_check {
            return false;
        }
        self.next_check = now + CHECK_INTERVAL;
        self.full_checks = if std::mem::take(&mut self.is_full) { self.full_checks + 1 } else { 0 };
        self.published.push_back(counts.published);
        let earlier =
            (self.published.len() > HELD_BACK_SECONDS).then(|| self.published.pop_front());
        let is_held_back = self.full_checks > HELD_BACK_SECONDS
            || earlier.flatten().is_some_and(|published| counts.settled < published);
        let is_due = self.next_search <= now;
        match (is_held_back, self.has_warned) {
            (false, _) => self.has_warned &= !is_due,
            (true, true) => self.next_search = now + QUIET_TIME,
            (true, false) if is_due => {
                self.next_search = now + SEARCH_PAUSE;
                return true;
            }
            (true, false) => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a search begins, if receipts take `delay(second)` seconds.
    fn searches(finds_cause: bool, delay: impl Fn(u64) -> u64) -> Vec<u64> {
        let mut detector = HeldBackDetector::default();
        let begins = |second: &u64| {
            let counts = ReceiptCounts {
                published: *second,
                settled: second.saturating_sub(delay(*second)),
            };
            let begins = detector.check(Time::ZERO + Duration::from_secs(*second), counts);
            detector.has_warned |= begins && finds_cause;
            begins
        };
        (0..200).filter(begins).collect()
    }

    #[test]
    fn a_publisher_warns_once_until_it_has_gone_well_for_a_minute() {
        assert_eq!(searches(true, |_| 3), [0; 0]);
        assert_eq!(searches(true, |_| 10), [5]);
        assert_eq!(searches(true, |second| if second % 50 < 20 { 10 } else { 0 }), [5]);
        assert_eq!(searches(true, |second| if second % 100 < 20 { 10 } else { 0 }), [5, 100]);
        assert_eq!(searches(false, |second| if second < 70 { 10 } else { 0 }), [5, 35, 65]);
    }
}
