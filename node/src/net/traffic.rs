//! Counts of what a node's connections carry.

use std::sync::{Mutex, MutexGuard};

use crate::{support::lock, types::stats::TrafficCounts};

/// The counts, shared by all connections. Each adds to them once for a whole read or write.
#[derive(Default)]
pub(crate) struct TrafficMeter(Mutex<TrafficCounts>);

impl TrafficMeter {
    pub(crate) fn counts(&self) -> TrafficCounts {
        *self.lock()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, TrafficCounts> {
        lock(&self.0)
    }
}
