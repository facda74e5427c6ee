//! The overflow buffer: room beyond their own queues, shared by those subscriptions of a node that
//! never slow anyone. A burst can outrun a healthy reader, and its publisher may be gone by the time
//! that the reader has caught up.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use rootcast_base::{invariant, invariant_eq};

/// A node's overflow buffer. Clones share it.
#[derive(Clone, Debug)]
pub struct OverflowBuffer {
    used: Arc<AtomicUsize>,
    /// The limit for one subscription. The limit for all together is twice that, so a stalled
    /// subscription leaves as much to the others.
    each: usize,
    queue_bytes: usize,
}

/// One subscription's part of the buffer, which is freed when this is dropped.
#[derive(Debug)]
pub(super) struct OverflowShare {
    overflow: OverflowBuffer,
    bytes: usize,
}

impl OverflowBuffer {
    /// For subscriptions whose own queues take `queue_bytes`.
    pub fn new(each: usize, queue_bytes: usize) -> Self {
        Self { used: Arc::default(), each, queue_bytes }
    }

    /// The bytes in use, which are the sum of [`FlowReaders::overflow_bytes`](super::FlowReaders::overflow_bytes)
    /// over the node's trees.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Checks that nothing is in use once no subscription has a share.
    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(Arc::strong_count(&self.used) > 1 || self.used() == 0, self.used());
        Ok(())
    }
}

impl OverflowShare {
    pub fn new(overflow: OverflowBuffer) -> Self {
        Self { overflow, bytes: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.bytes < self.overflow.each && self.overflow.used.load(Relaxed) / 2 < self.overflow.each
    }

    /// Resizes the share to the bytes by which `queued` exceeds the subscription's own queue.
    pub fn cover(&mut self, queued: usize) {
        let bytes = queued.saturating_sub(self.overflow.queue_bytes);
        self.overflow.used.fetch_add(bytes, Relaxed);
        self.overflow.used.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn check_invariants(&self, queued: usize) -> Result<(), String> {
        invariant_eq!(self.bytes, queued.saturating_sub(self.overflow.queue_bytes));
        Ok(())
    }
}

impl Drop for OverflowShare {
    fn drop(&mut self) {
        self.cover(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_may_have_half_and_what_is_read_or_dropped_is_free_again() {
        let overflow = OverflowBuffer::new(100, 10);
        let [mut first, mut second, third] = [(); 3].map(|()| OverflowShare::new(overflow.clone()));
        first.cover(110);
        assert!(!first.has_room() && second.has_room());
        second.cover(110);
        assert!(!third.has_room());
        second.cover(109);
        assert!(third.has_room());
        drop((first, second));
        assert_eq!(overflow.used.load(Relaxed), 0);
    }
}
