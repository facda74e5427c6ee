//! How long a worker pauses after its command has failed, so that it does not fail job after job.

use std::time::Duration;

use rootcast_clock::Instant;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// 0.1 s after one failure, and twice as long after each further one, up to `longest`.
pub fn delay(failures: u32, longest: Duration) -> Duration {
    FIRST_DELAY.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(longest)
}

#[derive(Default)]
pub struct Backoff {
    failures: u32,
    pause_ends: Option<Instant>,
}

impl Backoff {
    pub fn extend(&mut self) {
        self.failures = self.failures.saturating_add(1);
        self.pause_ends = Some(Instant::now() + delay(self.failures, LONGEST_PAUSE));
    }

    /// `None` if no pause is under way.
    pub fn pause_ends(&self) -> Option<Instant> {
        self.pause_ends.filter(|end| *end > Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit() {
        let millis = [1, 2, 6, 7, u32::MAX].map(|count| delay(count, LONGEST_PAUSE).as_millis());
        assert_eq!(millis, [100, 200, 3200, 5000, 5000]);
    }
}
