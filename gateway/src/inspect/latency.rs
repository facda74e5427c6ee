//! The histogram of receipt latency, which the metrics and the dashboard share.

use std::time::Duration;

use rootcast::Stats;

/// The buckets of receipt latency: from a loopback's round trip to the time in which a peer is killed.
pub(super) const LATENCY_BOUNDS: [Duration; 16] = {
    const fn us(micros: u64) -> Duration {
        Duration::from_micros(micros)
    }
    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }
    [
        us(100),
        us(250),
        us(500),
        ms(1),
        us(2500),
        ms(5),
        ms(10),
        ms(25),
        ms(50),
        ms(100),
        ms(250),
        ms(500),
        ms(1000),
        ms(2500),
        ms(5000),
        ms(10_000),
    ]
};

/// The receipts up to each of [`LATENCY_BOUNDS`], and then all of them.
pub(super) fn latency_counts(stats: &Stats) -> Vec<u64> {
    let count = |bound| stats.receipt_latency().map_or(0, |latency| latency.count_up_to(bound));
    LATENCY_BOUNDS.into_iter().chain([Duration::MAX]).map(count).collect()
}
