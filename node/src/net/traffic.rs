//! Counts of what a node's connections carry.

use std::sync::{Mutex, MutexGuard};

use crate::state::lock;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TrafficCounts {
    pub(crate) frames_sent: u64,
    pub(crate) bytes_sent: u64,
    pub(crate) frames_received: u64,
    pub(crate) bytes_received: u64,
    pub(crate) connections: u64,
}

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
