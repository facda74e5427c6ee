//! Reading the clock.

use std::{
    ops::{Add, AddAssign, Sub},
    time::Duration,
};

/// A reading of the clock. Its arithmetic saturates, so adding `Duration::MAX` means "never".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(Duration);

impl Instant {
    /// The present.
    #[inline]
    pub fn now() -> Self {
        Self(read_clock())
    }

    /// The time since this instant, or zero if it is still to come.
    #[inline]
    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is later.
    #[inline]
    pub fn duration_since(&self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

#[cfg(unix)]
#[inline]
fn read_clock() -> Duration {
    use rustix::time::{ClockId, clock_gettime};

    #[cfg(any(target_os = "linux", target_os = "android", target_os = "openbsd"))]
    const CLOCK: ClockId = ClockId::Boottime;
    // On macOS this one counts sleep, and the standard library reads another.
    #[cfg(not(any(target_os = "linux", target_os = "android", target_os = "openbsd")))]
    const CLOCK: ClockId = ClockId::Monotonic;

    // The conversion fails only for a negative time, which neither clock gives.
    clock_gettime(CLOCK).try_into().unwrap_or_default()
}

/// On Windows the standard library reads the performance counter, which counts sleep.
#[cfg(not(unix))]
fn read_clock() -> Duration {
    use std::{sync::LazyLock, time};

    static ORIGIN: LazyLock<time::Instant> = LazyLock::new(time::Instant::now);
    ORIGIN.elapsed()
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn it_is_not_the_wall_clock() {
        assert!(Instant::now().0 < UNIX_EPOCH.elapsed().unwrap() / 2);
    }
}
