//! The distribution of a node's receipt latencies, and its wire format.

use std::{fmt, time::Duration};

use hdrhistogram::Histogram;
use rootcast_engine::{SettledReceipt, bounded};
use serde::{Deserialize, Serialize};

/// A distribution of delays, accurate to 1%.
#[derive(Clone)]
pub struct Latency {
    micros: Histogram<u64>,
    sum: Duration,
}

/// The wire format of a [`Latency`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PackedLatency {
    sum_micros: u64,
    /// For each bucket in use, how many microseconds it is above the last, and its count.
    #[serde(deserialize_with = "bounded::list::<MAX_BUCKETS, _, _>")]
    steps: Vec<(u64, u64)>,
}

/// Far longer than any receipt takes. It bounds the size of a histogram.
const LONGEST: Duration = Duration::from_secs(1 << 20);
/// Up to that delay, a histogram has about half this many buckets.
const MAX_BUCKETS: usize = 8192;

fn micros(delay: Duration) -> u64 {
    delay.min(LONGEST).as_micros() as u64
}

impl Latency {
    pub(crate) fn new() -> Self {
        let micros = Histogram::new(2).expect("two significant digits are allowed");
        Self { micros, sum: Duration::ZERO }
    }

    pub(crate) fn record(&mut self, settled: &SettledReceipt) {
        let count = settled.count();
        // The histogram grows to fit.
        self.micros.record_n(micros(settled.latency), count).ok();
        let together = Duration::from_micros(micros(settled.latency).saturating_mul(count));
        self.sum = self.sum.saturating_add(together);
    }

    pub(crate) fn pack(&self) -> PackedLatency {
        let mut last = 0;
        let steps = self.micros.iter_recorded().map(|bucket| {
            let value = bucket.value_iterated_to();
            (value - std::mem::replace(&mut last, value), bucket.count_at_value())
        });
        let sum_micros = self.sum.as_micros().try_into().unwrap_or(u64::MAX);
        PackedLatency { sum_micros, steps: steps.collect() }
    }

    pub(crate) fn unpack(packed: &PackedLatency) -> Self {
        let (mut latency, mut value) = (Self::new(), 0_u64);
        for &(step, count) in &packed.steps {
            value = value.saturating_add(step).min(micros(LONGEST));
            // The histogram's own sums must not overflow.
            let count = count.min((1 << 62) - latency.count());
            latency.micros.record_n(value, count).ok();
        }
        Self { sum: Duration::from_micros(packed.sum_micros), ..latency }
    }

    /// How many delays were measured.
    pub fn count(&self) -> u64 {
        self.micros.len()
    }

    /// How many of them were no longer than `bound`, or at most 1% longer.
    pub fn count_up_to(&self, bound: Duration) -> u64 {
        self.micros.count_between(0, micros(bound))
    }

    /// The sum of all delays.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The delay that `percent` of them, from 0 to 100, did not exceed.
    pub fn percentile(&self, percent: f64) -> Duration {
        Duration::from_micros(self.micros.value_at_percentile(percent))
    }

    /// The longest delay.
    pub fn max(&self) -> Duration {
        Duration::from_micros(self.micros.max())
    }
}

impl fmt::Debug for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latency")
            .field("count", &self.count())
            .field("median", &self.percentile(50.0))
            .field("max", &self.max())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absurd_delays_and_counts_from_the_network_are_capped() {
        let steps = vec![(5, u64::MAX), (u64::MAX, u64::MAX), (u64::MAX, 0)];
        let latency = Latency::unpack(&PackedLatency { sum_micros: u64::MAX, steps });
        assert_eq!(latency.count_up_to(Duration::MAX), latency.count());
        assert_eq!(latency.percentile(100.0), Duration::from_micros(5));
    }
}
