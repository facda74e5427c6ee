//! The frames that wait for one connection, in a bounded queue for each traffic class.
//!
//! Pushing never waits. A class's writer takes what has gathered, so frames merge into large writes
//! exactly when the connection is busy.

use std::{collections::BTreeSet, sync::Mutex};

use rootcast_engine::{FeedId, TrafficClass, Transmit};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{fair_queue::FairQueue, framing::Framer};
use crate::support::lock;

#[derive(Default)]
struct FrameQueue {
    waiting: Mutex<FairQueue>,
    filled: Notify,
}

pub(super) enum PushResult {
    Queued,
    /// The frame was dropped.
    Full,
    /// The frame must take another connection.
    Retired(Transmit),
}

#[derive(Default)]
pub(super) struct SendQueues {
    control: FrameQueue,
    bulk: FrameQueue,
    retired: CancellationToken,
}

impl SendQueues {
    pub(super) fn push(&self, transmit: Transmit) -> PushResult {
        let queue = self.queue(transmit.class);
        let mut waiting = lock(&queue.waiting);
        // Read under the lock, or the writer could end between this and the push.
        if self.is_retired() {
            return PushResult::Retired(transmit);
        }
        if waiting.is_empty() {
            queue.filled.notify_one();
        }
        if waiting.push(transmit) { PushResult::Queued } else { PushResult::Full }
    }

    /// Waits for frames. `false` means that the connection is retired and the queue is empty.
    /// Cancel-safe.
    pub(super) async fn filled(&self, class: TrafficClass) -> bool {
        let queue = self.queue(class);
        loop {
            // Read first, so that frames pushed before the retirement are seen below.
            let retired = self.is_retired();
            let is_filled = !lock(&queue.waiting).is_empty();
            if is_filled || retired {
                return is_filled;
            }
            self.retired.run_until_cancelled(queue.filled.notified()).await;
        }
    }

    /// See [`FairQueue::take`].
    pub(super) fn take(
        &self,
        class: TrafficClass,
        budget: usize,
        moving: &mut BTreeSet<FeedId>,
    ) -> Framer {
        lock(&self.queue(class).waiting).take(budget, moving)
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
