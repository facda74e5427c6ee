//! Converts between the machine's clock and the engine's [`Time`].

use rootcast_clock::Instant;
use rootcast_engine::Time;

/// The engine's time. It counts the time that the machine sleeps, as the clocks of its peers do: the
/// engine compares ages that they send with its own past.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant);

impl Clock {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    pub(crate) fn now(self) -> Time {
        Time::ZERO + self.0.elapsed()
    }

    pub(crate) fn instant(self, time: Time) -> Instant {
        self.0 + (time - Time::ZERO)
    }
}
