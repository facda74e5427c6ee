//! The measured round trip to a peer, and the resend timeout that follows it.

use std::time::Duration;

use super::LinkSettings;

/// In microseconds, smoothed as in RFC 6298.
#[derive(Clone, Copy, Debug)]
pub(super) struct RoundTrip {
    smoothed: u32,
    variation: u32,
    /// An estimate of the path's own delay, without the pauses of a busy peer. It falls at once and
    /// rises slowly.
    lowest: u32,
    /// Whether the values are only an upper bound, because no ack has been timed yet.
    pub is_upper_bound: bool,
}

/// Nine minutes at most, so that no sum below overflows.
fn micros(sample: Duration) -> u32 {
    sample.as_micros().min((u32::MAX / 8).into()) as u32
}

impl RoundTrip {
    pub fn new(sample: Duration) -> Self {
        let sample = micros(sample);
        Self { smoothed: sample, variation: sample / 2, lowest: sample, is_upper_bound: false }
    }

    pub fn at_most(bound: Duration) -> Self {
        Self { is_upper_bound: true, ..Self::new(bound) }
    }

    pub fn record(&mut self, sample: Duration) {
        let sample = micros(sample);
        self.variation = (self.variation * 3 + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = (self.smoothed * 7 + sample) / 8;
        self.lowest = sample.min((self.lowest * 7 + sample) / 8);
    }

    pub fn lowest(&self) -> Duration {
        Duration::from_micros(self.lowest.into())
    }

    /// How long an answer that is sent at once should take at most.
    pub fn expected(&self) -> Duration {
        Duration::from_micros((self.smoothed + self.variation * 4).into())
    }

    /// How long to wait for an ack after a frame's `tries`th transmission. It is
    /// `max_resend_timeout` at most, except for the first try on a path whose own delay is longer.
    /// A busy peer's slow answers do not raise the cap, or its later crash would not be detected
    /// within the grace.
    pub fn timeout(&self, tries: u32, settings: &LinkSettings) -> Duration {
        let expected = self.expected() + settings.ack_delay();
        let cap = settings.max_resend_timeout;
        let path =
            (self.lowest() * 9 / 8 + settings.ack_delay()).min(settings.longest_round_trip());
        if tries > 1 { cap } else { expected.max(settings.min_resend_timeout).min(cap.max(path)) }
    }
}
