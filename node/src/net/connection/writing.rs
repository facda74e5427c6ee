//! Writes one traffic class's frames to its stream.
//!
//! What quinn has been given leaves in that order. So it is given only what the path takes in a
//! round trip, and the rest waits in the queue, where the feeds take turns.

use std::{
    collections::BTreeSet,
    future::poll_fn,
    pin::pin,
    sync::atomic::Ordering::Relaxed,
    task::Poll,
    time::{Duration, Instant},
};

use bytes::Bytes;
use quinn::{SendStream, WriteError};
use rootcast_engine::TrafficClass;
use tokio::time::timeout;

use super::{Connection, FrameHandler};
use crate::net::{
    congestion::FlooredCubic,
    framing::{Framer, PADDING},
};

/// The most that quinn may hold of a connection's streams.
pub(in crate::net) const MAX_SEND_WINDOW: u64 = 8 << 20;
const CONTROL_WRITE: usize = 1 << 20;
/// How often the handler is told of the feeds that are moving.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// How soon after a write a follow-up goes, and how many do at most. tokio rounds the time up to
/// its next millisecond.
const FOLLOW_UP_DELAY: Duration = Duration::from_micros(500);
const MAX_FOLLOW_UPS: usize = 6;

impl<R: FrameHandler> Connection<R> {
    pub(super) async fn write_stream(&self, class: TrafficClass) -> Result<(), WriteError> {
        let mut stream = self.quic.open_uni().await?;
        stream.set_priority(match class {
            TrafficClass::Control => 1,
            TrafficClass::Bulk => 0,
        })?;
        let (mut moving, mut reported_at) = (BTreeSet::new(), Instant::now());
        while self.queues.filled(class).await {
            let path = FlooredCubic::of(&self.quic);
            let budget = match class {
                TrafficClass::Control => CONTROL_WRITE,
                TrafficClass::Bulk => self.follow_capacity(path.capacity()),
            };
            let taken = self.queues.take(class, budget, &mut moving);
            self.count_sent(&taken);
            self.write_chunks(&mut stream, class, &mut taken.into_chunks()).await?;
            if !moving.is_empty() && reported_at.elapsed() >= REPORT_INTERVAL {
                self.handler.feeds_moved(std::mem::take(&mut moving));
                reported_at = Instant::now();
            }
            if path.is_short_and_lossy() {
                self.follow_up(&mut stream, class).await?;
            }
        }
        stream.finish()?;
        // Closing before the peer has acknowledged the end would discard what is still in flight.
        stream.stopped().await?;
        Ok(())
    }

    /// Lets quinn hold as much as may be in flight, and returns the size of one write.
    fn follow_capacity(&self, capacity: u64) -> usize {
        let window = capacity.min(MAX_SEND_WINDOW);
        if self.send_window.swap(window, Relaxed) != window {
            self.quic.set_send_window(window);
        }
        (window / 4) as usize
    }

    fn count_sent(&self, framer: &Framer) {
        let mut counts = self.traffic.lock();
        counts.frames_sent += framer.frames as u64;
        counts.bytes_sent += framer.bytes as u64;
    }

    async fn write_chunks(
        &self,
        stream: &mut SendStream,
        class: TrafficClass,
        chunks: &mut [Bytes],
    ) -> Result<(), WriteError> {
        let mut writing = pin!(stream.write_all_chunks(chunks));
        poll_fn(|cx| match writing.as_mut().poll(cx) {
            // The send window is the whole connection's, and must not hold control frames back.
            Poll::Pending if class == TrafficClass::Control => {
                self.quic.set_send_window(u64::MAX);
                let written = writing.as_mut().poll(cx);
                self.quic.set_send_window(self.send_window.load(Relaxed));
                written
            }
            written => written,
        })
        .await
    }

    /// Sends padding after a write, until that is acknowledged or more frames come. If the write was
    /// lost, the peer sees a hole and says so at once. QUIC alone would wait out the ack delay.
    async fn follow_up(
        &self,
        stream: &mut SendStream,
        class: TrafficClass,
    ) -> Result<(), WriteError> {
        let written_at = Instant::now();
        for _ in 0..MAX_FOLLOW_UPS {
            if timeout(FOLLOW_UP_DELAY, self.queues.filled(class)).await.is_ok()
                || FlooredCubic::of(&self.quic).has_drained_since(written_at)
            {
                break;
            }
            self.write_chunks(stream, class, &mut [PADDING.into()]).await?;
        }
        Ok(())
    }
}
