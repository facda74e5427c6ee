//! The measured round trip to a peer, and the resend timeout that follows it.

use std::{collections::VecDeque, time::Duration};

use rootcast_base::NodeId;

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
    /// `max_resend_timeout` at most, except on a path whose own delay is longer.
    /// A busy peer's slow answers do not raise the cap, or its later crash would not be detected
    /// within the grace.
    pub fn timeout(&self, tries: u32, settings: &LinkSettings) -> Duration {
        let expected = self.expected() + settings.ack_delay();
        let cap = settings.max_resend_timeout;
        let path =
            (self.lowest() * 9 / 8 + settings.ack_delay()).min(settings.longest_round_trip());
        if tries > 1 {
            retry_timeout(self.lowest(), settings)
        } else {
            expected.max(settings.min_resend_timeout).min(cap.max(path))
        }
    }
}

/// The wait after the first try on a link that has measured nothing. It allows for making the
/// connection, which takes two more round trips.
pub(super) fn first_timeout(round_trip: Duration, settings: &LinkSettings) -> Duration {
    (round_trip * 13 / 4).min(settings.longest_round_trip()).max(settings.max_resend_timeout)
}

/// The wait after a later try. Together those last more than a round trip, so that the first
/// resend can be answered before the doom.
pub(super) fn retry_timeout(round_trip: Duration, settings: &LinkSettings) -> Duration {
    let retries = settings.max_tries.saturating_sub(1).max(1);
    let together = round_trip.min(settings.longest_round_trip()) * 5 / 4;
    (together / retries).max(settings.max_resend_timeout)
}

/// The round trips to the last few members that the driver has measured. A node that is far from
/// most of them is likely to be far from the next.
#[derive(Debug, Default)]
pub(super) struct RecentRoundTrips(VecDeque<(NodeId, Duration)>);

impl RecentRoundTrips {
    const KEPT: usize = 15;

    pub fn record(&mut self, member: NodeId, round_trip: Duration) {
        self.0.retain(|(id, _)| *id != member);
        self.0.truncate(Self::KEPT - 1);
        self.0.push_front((member, round_trip));
    }

    pub fn median(&self) -> Duration {
        let mut sorted = Vec::from_iter(self.0.iter().map(|(_, round_trip)| *round_trip));
        sorted.sort_unstable();
        sorted.get(sorted.len().saturating_sub(1) / 2).copied().unwrap_or_default()
    }
}
