//! A *channel*: a connection that carries the calls of one lane to one member's stores, and never a
//! frame. Each call is a bidirectional stream.
//!
//! While calls are open, each end checks that packets arrive, and closes the channel if none does
//! for about the doom time. With no call open, nothing is sent.

mod message;

use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use bytes::Bytes;
use quinn::{SendStream, VarInt};
use rootcast_store_client::{Parts, TransferProgress};
use tokio::{
    sync::{Mutex, Notify},
    time::{sleep, timeout},
};

use super::{congestion::FlooredCubic, connection::MAX_SEND_WINDOW};
pub(super) use message::{call_header, length_prefix, read_message, read_store_name};

/// How many calls a caller may have open at first, and at most. quinn allocates for each, so the
/// limit doubles when half of it is in use. Further calls wait.
const FIRST_CALL_LIMIT: usize = 256;
const MAX_CALLS: usize = 32_768;
/// Each stream has its own window, and is read at once.
const RECEIVE_WINDOW: u32 = 64 << 20;
/// How many probes go in the last three quarters of the doom time.
const PROBES: u32 = 12;
/// A full queue drops packets, and QUIC then pauses for several round trips.
const SILENT_ROUND_TRIPS: u32 = 10;

pub(super) struct Channel {
    pub quic: quinn::Connection,
    pub calls: Arc<OpenCalls>,
    call_limit: AtomicUsize,
    /// What quinn may hold that is not acknowledged.
    send_window: AtomicU64,
    /// Writers take turns, so that a long message delays another by about a round trip.
    write_turn: Mutex<()>,
}

/// Counts a channel's open calls.
#[derive(Default)]
pub(super) struct OpenCalls {
    count: AtomicUsize,
    opened: Notify,
}

/// Keeps a call counted until it is dropped.
pub(super) struct OpenCall(Arc<OpenCalls>);

impl OpenCalls {
    pub fn open(self: &Arc<Self>) -> OpenCall {
        self.count.fetch_add(1, Relaxed);
        self.opened.notify_one();
        OpenCall(self.clone())
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Relaxed);
    }
}

impl Channel {
    pub fn new(quic: quinn::Connection, calls: Arc<OpenCalls>) -> Arc<Self> {
        // Only the dialler calls. The acceptor may ask it to prove a secret.
        let call_limit = if quic.side().is_server() { FIRST_CALL_LIMIT } else { 1 };
        quic.set_max_concurrent_bi_streams(VarInt::from_u32(call_limit as u32));
        quic.set_receive_window(VarInt::from_u32(RECEIVE_WINDOW));
        let (call_limit, send_window) = (call_limit.into(), MAX_SEND_WINDOW.into());
        Arc::new(Self { quic, calls, call_limit, send_window, write_turn: Mutex::default() })
    }

    /// Lets the caller open more calls, if it has used half of what it may.
    pub fn widen_call_limit(&self) {
        let limit = self.call_limit.load(Relaxed);
        if self.quic.side().is_server() && limit < MAX_CALLS && self.calls.count() > limit / 2 {
            self.call_limit.store(limit * 2, Relaxed);
            self.quic.set_max_concurrent_bi_streams(VarInt::from_u32(limit as u32 * 2));
        }
    }

    /// `None` if there is no response.
    pub async fn call(
        &self,
        store: &str,
        request: Parts,
        progress: &TransferProgress,
    ) -> Option<Bytes> {
        let header = call_header(store, &request)?;
        let (send, mut receive) = self.quic.open_bi().await.ok()?;
        let sent = self.write(send, header, request, |bytes| progress.reach(bytes)).await?;
        read_message(&mut receive, |bytes| progress.reach(sent + bytes)).await
    }

    /// Writes a message, ends the stream, and returns the bytes written. The congestion controller
    /// does not hold quinn to the path's capacity, so this does.
    pub async fn write(
        &self,
        mut stream: SendStream,
        header: Bytes,
        parts: Parts,
        note_written: impl Fn(usize),
    ) -> Option<usize> {
        let mut parts = [header].into_iter().chain(parts).filter(|part| !part.is_empty());
        let (mut next, mut written) = (parts.next(), 0);
        while next.is_some() {
            let _turn = self.write_turn.lock().await;
            let (mut chunks, mut room) = (Vec::new(), self.follow_capacity());
            while let Some(part) = next.as_mut().filter(|_| room > 0) {
                let chunk = part.split_to(room.min(part.len()));
                (room, written) = (room - chunk.len(), written + chunk.len());
                chunks.push(chunk);
                if part.is_empty() {
                    next = parts.next();
                }
            }
            stream.write_all_chunks(&mut chunks).await.ok()?;
            note_written(written);
        }
        stream.finish().ok().map(|()| written)
    }

    /// Lets quinn hold as much as may be in flight, and returns the size of one turn.
    fn follow_capacity(&self) -> usize {
        let window = FlooredCubic::of(&self.quic).capacity().min(MAX_SEND_WINDOW);
        if self.send_window.swap(window, Relaxed) != window {
            self.quic.set_send_window(window);
        }
        (window / 4).max(1) as usize
    }

    /// Returns when the peer has been silent with calls open, or when the channel has been unused
    /// for `idle_timeout` and it `may_close`.
    pub async fn monitor(
        &self,
        doom_time: Duration,
        idle_timeout: Duration,
        may_close: impl Fn() -> bool,
    ) {
        let monitoring = async {
            let Ok(mut probes) = self.quic.open_uni().await else { return };
            loop {
                if self.calls.count() == 0
                    && timeout(idle_timeout, self.calls.opened.notified()).await.is_err()
                    && may_close()
                {
                    return;
                }
                let packets = self.packets();
                sleep(doom_time / 4).await;
                if self.stays_silent(packets, &mut probes, doom_time).await {
                    return;
                }
            }
        };
        tokio::select! {
            () = monitoring => {}
            never = self.discard_probes() => match never {},
        }
    }

    /// A timer counts for its length however late it fires, so a node that was paused does not
    /// blame its peer.
    async fn stays_silent(&self, packets: u64, probes: &mut SendStream, doom: Duration) -> bool {
        let (limit, mut silence) = (doom / 4 * 3, Duration::ZERO);
        while self.calls.count() > 0 && self.packets() == packets {
            if silence >= limit + self.quic.rtt() * SILENT_ROUND_TRIPS {
                return true;
            }
            self.probe(probes).await;
            sleep(limit / PROBES).await;
            silence += limit / PROBES;
        }
        false
    }

    /// Sends a byte for QUIC to acknowledge, even if messages fill the send window. It never waits.
    async fn probe(&self, probes: &mut SendStream) {
        let mut writing = pin!(probes.write(&[0]));
        self.quic.set_send_window(u64::MAX);
        _ = poll_fn(|cx| Poll::Ready(writing.as_mut().poll(cx))).await;
        self.quic.set_send_window(self.send_window.load(Relaxed));
    }

    async fn discard_probes(&self) -> Infallible {
        if let Ok(mut probes) = self.quic.accept_uni().await {
            while let Ok(Some(_)) = probes.read_chunk(usize::MAX, true).await {}
        }
        pending().await
    }

    /// QUIC frames are counted once their packet has been decrypted, so they cannot be forged.
    fn packets(&self) -> u64 {
        let frames = self.quic.stats().frame_rx;
        frames.acks + frames.stream + frames.ping
    }
}
