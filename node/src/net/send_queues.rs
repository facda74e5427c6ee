//! The frames that wait for one connection, in a bounded queue for each traffic class.
//!
//! Pushing never waits. A class's writer takes all that has gathered, so frames merge into large
//! writes exactly when the connection is busy.

use std::sync::Mutex;

use rootcast_engine::{TrafficClass, Transmit};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::framing::Framer;
use crate::support::lock;

/// A queue that holds this many bytes takes no more. The engine's own windows keep a healthy peer
/// far below it, and large bodies are shared with the engine rather than copied.
const QUEUE_LIMIT: usize = 16 << 20;

#[derive(Default)]
struct FrameQueue {
    waiting: Mutex<Framer>,
    filled: Notify,
}

#[derive(Default)]
pub(super) struct SendQueues {
    control: FrameQueue,
    bulk: FrameQueue,
    retired: CancellationToken,
}

impl SendQueues {
    /// Queues a frame, or drops it and returns `false` if its queue is full.
    pub(super) fn push(&self, transmit: Transmit) -> bool {
        let queue = self.queue(transmit.class);
        let mut waiting = lock(&queue.waiting);
        if waiting.bytes >= QUEUE_LIMIT {
            return false;
        }
        waiting.push(&transmit.head, transmit.body);
        if waiting.frames == 1 {
            queue.filled.notify_one();
        }
        true
    }

    /// Waits for frames and takes them all. `None` means that the connection is retired and the
    /// queue is empty.
    pub(super) async fn take(&self, class: TrafficClass) -> Option<Framer> {
        let queue = self.queue(class);
        loop {
            // Read first, so that frames pushed before the retirement are seen below.
            let retired = self.is_retired();
            let taken = std::mem::take(&mut *lock(&queue.waiting));
            if taken.frames > 0 {
                return Some(taken);
            }
            if retired {
                return None;
            }
            self.retired.run_until_cancelled(queue.filled.notified()).await;
        }
    }

    /// Asks the connection to send what is queued and then end.
    pub(super) fn retire(&self) {
        self.retired.cancel();
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired.is_cancelled()
    }

    pub(super) async fn retired(&self) {
        self.retired.cancelled().await;
    }

    fn queue(&self, class: TrafficClass) -> &FrameQueue {
        match class {
            TrafficClass::Control => &self.control,
            TrafficClass::Bulk => &self.bulk,
        }
    }
}
