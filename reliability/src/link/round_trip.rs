//! The measured round trip to a peer, and the resend timeout that follows it.

use std::time::Duration;

use super::LinkSettings;

/// Smoothed as in RFC 6298.
#[derive(Clone, Copy, Debug)]
pub(super) struct RoundTrip {
    smoothed: Duration,
    variation: Duration,
    /// Falls at once and rises slowly: the path's own delay, without a busy peer's hiccups.
    lowest: Duration,
}

impl RoundTrip {
    pub fn new(sample: Duration) -> Self {
        Self { smoothed: sample, variation: sample / 2, lowest: sample }
    }

    pub fn record(&mut self, sample: Duration) {
        self.variation = (self.variation * 3 + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = (self.smoothed * 7 + sample) / 8;
        self.lowest = sample.min((self.lowest * 7 + sample) / 8);
    }

    pub fn lowest(&self) -> Duration {
        self.lowest
    }

    /// How long to wait after the `tries`th sending of a frame. The cap holds whatever was measured:
    /// one slow answer from a busy peer must not keep its later crash from showing within the grace.
    pub fn timeout(&self, tries: u32, settings: &LinkSettings) -> Duration {
        let expected = self.smoothed + self.variation * 4 + settings.ack_delay();
        let cap = settings.max_resend_timeout;
        if tries > 1 { cap } else { expected.max(settings.min_resend_timeout).min(cap) }
    }
}
