//! What a scenario may ask for. Within these, no sum of times or sizes overflows, and no timer is
//! so short that virtual time stands still.

use std::{ops::RangeInclusive, time::Duration};

const MILLISECOND: Duration = Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(24 * 3600);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// The TOML parser can take several hundred times as much memory.
pub const SCENARIO_BYTES: u64 = 256 << 10;
pub const PATH_BYTES: usize = 4096;
pub const MATRIX_BYTES: u64 = 256 << 20;
pub const MATRIX_ROWS: usize = 5_000;

pub const NODES: usize = 200_000;
pub const LOOKUPS: usize = 10_000_000;
pub const TOPICS: usize = 100_000;
pub const FAULTS: usize = 1_000;
/// Subscribers and publishers, summed over all topics. They take memory even if nothing is sent.
pub const ROLES: usize = 10_000_000;
/// The deliveries that the rates add up to, direct messages included.
pub const DELIVERIES: usize = 50_000_000;

/// How long the traffic or a fault lasts.
pub const DURATION: RangeInclusive<Duration> = MILLISECOND..=DAY;
/// Messages a second, if the rate is not zero. The clock counts microseconds.
pub const RATE: RangeInclusive<f64> = 1e-6..=1e6;
/// The median of an uptime, a downtime, a stay or an absence.
pub const MEDIAN_TIME: RangeInclusive<Duration> = Duration::from_millis(100)..=YEAR;
/// A latency, a jitter or a round trip.
pub const DELAY: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_secs(600);
/// Bytes a second.
pub const BANDWIDTH: RangeInclusive<u64> = 1_000..=1_000_000_000_000;
