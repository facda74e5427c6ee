//! How a subscription's reads count against tokio's budget for a task.
//!
//! A reader with a long queue must let the I/O tasks on its thread run. But if each message counted,
//! a busy node would receive faster than it lets its subscriptions read. So while the application
//! is quick, a run of messages counts as one.

use std::time::{Duration, Instant};

const RUN: u32 = 32;
/// An application that takes longer than this from one charged read to the next is not quick.
const QUICK: Duration = Duration::from_micros(50);

pub(super) struct ReadBudget {
    free_reads: u32,
    charged_at: Instant,
}

impl ReadBudget {
    pub fn new() -> Self {
        Self { free_reads: 0, charged_at: Instant::now() }
    }

    /// Whether the next read is free.
    #[inline]
    pub fn take_free(&mut self) -> bool {
        self.free_reads.checked_sub(1).map(|left| self.free_reads = left).is_some()
    }

    pub fn note_charged(&mut self) {
        let now = Instant::now();
        let is_quick = now - std::mem::replace(&mut self.charged_at, now) < QUICK;
        self.free_reads = if is_quick { RUN - 1 } else { 0 };
    }
}
