//! The histogram of receipt latency, which the metrics and the dashboard share.

use std::time::Duration;

use rootcast::Stats;

/// The buckets' upper bounds, from a round trip on loopback to the wait behind a very slow subscriber.
const LATENCY_BOUNDS_US: [u64; 21] = [
    100,
    250,
    500,
    1000,
    2500,
    5000,
    10_000,
    25_000,
    50_000,
    100_000,
    250_000,
    500_000,
    1_000_000,
    2_500_000,
    5_000_000,
    10_000_000,
    30_000_000,
    100_000_000,
    300_000_000,
    1_000_000_000,
    3_000_000_000,
];

pub(super) fn latency_bounds() -> [Duration; 21] {
    LATENCY_BOUNDS_US.map(Duration::from_micros)
}

/// The receipts up to each of [`latency_bounds`], and then all of them.
pub(super) fn latency_counts(stats: &Stats) -> Vec<u64> {
    let count = |bound| stats.receipt_latency().map_or(0, |latency| latency.count_up_to(bound));
    latency_bounds().into_iter().chain([Duration::MAX]).map(count).collect()
}
