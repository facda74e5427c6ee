//! The life of one established connection: a stream for each traffic class in each direction.
//!
//! Either side retires it by finishing its streams, and the other answers by finishing its own.
//! It closes once both have been read to their ends, so retiring a working connection loses nothing.

mod writing;

use std::{
    collections::BTreeSet,
    fmt::Display,
    net::SocketAddr,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use bytes::Bytes;
use quinn::{ConnectionError, VarInt};
use rootcast_engine::{
    Contact, FeedId, NodeId, PeerState, TrafficClass, admission::AdmissionRefusal,
};
use tokio::{task::coop, time::sleep};

use super::{TrafficMeter, address::remote, framing::Deframer, refusal, send_queues::SendQueues};
pub(super) use writing::MAX_SEND_WINDOW;

/// How long a retired connection may take to empty.
const LINGER: Duration = Duration::from_secs(2);
/// How often a connection checks that the engine has a link with its peer. QUIC's idle timeout
/// alone would let an untrusted peer keep one open with pings.
const LINK_CHECK: Duration = Duration::from_secs(30);
/// quinn yields one chunk for each packet.
const CHUNKS_PER_READ: usize = 64;

pub(super) const CLOSE_DONE: VarInt = VarInt::from_u32(0);
const CLOSE_BAD_FRAME: VarInt = VarInt::from_u32(1);

/// The layer above, which receives the frames and knows the state of each peer.
pub(crate) trait FrameHandler: Send + Sync + 'static {
    /// Why a frame was refused. It costs the peer its connection.
    type Error: Display;

    fn receive(
        &self,
        from: NodeId,
        seen_at: SocketAddr,
        frames: impl Iterator<Item = Bytes>,
    ) -> Result<(), Self::Error>;

    /// These feeds have payload waiting, and some of it has just been sent.
    fn feeds_moved(&self, feeds: BTreeSet<FeedId>);

    /// What QUIC has measured on a new connection.
    fn round_trip_measured(&self, peer: NodeId, is_member: bool, round_trip: Duration);

    /// The address that a joining member is to be known by. It comes once at most, before the first
    /// join address other than the node itself.
    fn set_own_address(&self, own: SocketAddr);

    /// A join address answered, perhaps with this node's own id.
    fn seed_answered(&self, seed: Contact);

    /// A peer has given its name in a handshake.
    fn set_peer_name(&self, peer: NodeId, name: &str);

    fn peer_state(&self, peer: NodeId) -> Option<PeerState>;

    /// Whether the peer is to be refused, whatever it proves.
    fn is_barred(&self, peer: NodeId) -> bool;
}

pub(super) struct Connection<R> {
    pub(super) peer: NodeId,
    pub(super) name: String,
    pub(super) is_member: bool,
    pub(super) quic: quinn::Connection,
    pub(super) queues: Arc<SendQueues>,
    pub(super) handler: Arc<R>,
    pub(super) traffic: Arc<TrafficMeter>,
    pub(super) max_frame: usize,
    /// What quinn may hold that is not acknowledged.
    pub(super) send_window: AtomicU64,
}

impl<R: FrameHandler> Connection<R> {
    /// Returns the peer's refusal, if that is what ended the connection.
    pub(super) async fn run(self) -> Option<AdmissionRefusal> {
        self.report_round_trip();
        // A writer's failure does not stop the readers: what has arrived can be read after a close.
        let streams = async {
            tokio::join!(
                self.write(TrafficClass::Control),
                self.write(TrafficClass::Bulk),
                self.read(),
                self.read()
            )
        };
        let overdue = async {
            tokio::select! {
                () = self.queues.retired() => {}
                () = self.unlinked() => self.queues.retire(),
            }
            sleep(LINGER).await;
        };
        tokio::select! {
            _ = streams => {}
            () = overdue => {}
        }
        let reason = self.quic.close_reason();
        tracing::debug!(peer = %self.peer, ?reason, "connection ended");
        self.quic.close(CLOSE_DONE, b"");
        match reason? {
            ConnectionError::ApplicationClosed(close) => refusal::from_close(&close),
            _ => None,
        }
    }

    /// Within one machine, a round trip measures only how busy that is.
    fn report_round_trip(&self) {
        let is_local = remote(&self.quic).ip().is_loopback();
        let round_trip = if is_local { Duration::ZERO } else { self.quic.min_rtt() };
        self.handler.round_trip_measured(self.peer, self.is_member, round_trip);
    }

    async fn unlinked(&self) {
        loop {
            sleep(LINK_CHECK).await;
            if matches!(self.handler.peer_state(self.peer), None | Some(PeerState::Killed)) {
                return;
            }
        }
    }

    async fn write(&self, class: TrafficClass) {
        if let Err(error) = self.write_stream(class).await {
            tracing::trace!(peer = %self.peer, %error, "stream cannot be written");
        }
        self.queues.retire();
    }

    async fn read(&self) {
        if let Err(reason) = self.read_stream().await {
            let address = remote(&self.quic);
            tracing::warn!(peer = %self.peer, name = self.name, %address, "closing a connection: {reason}");
            self.quic.close(CLOSE_BAD_FRAME, reason.as_bytes());
        }
        self.queues.retire();
    }

    /// Reads one of the peer's streams until it or the connection ends. An error is a bad frame.
    async fn read_stream(&self) -> Result<(), String> {
        let Ok(mut stream) = self.quic.accept_uni().await else { return Ok(()) };
        let mut deframer = Deframer::new(self.max_frame);
        let mut chunks = vec![Bytes::new(); CHUNKS_PER_READ];
        let (mut frames, mut is_first) = (Vec::new(), true);
        while let Ok(Some(count)) = stream.read_chunks(&mut chunks).await {
            let mut bytes = 0;
            // Taken, because a chunk pins the whole buffer that its packet arrived in.
            for chunk in chunks[..count].iter_mut().map(std::mem::take) {
                bytes += chunk.len();
                deframer.feed(&chunk, &mut frames).map_err(|error| error.to_string())?;
            }
            {
                let mut counts = self.traffic.lock();
                counts.frames_received += frames.len() as u64;
                counts.bytes_received += bytes as u64;
            }
            if !frames.is_empty() {
                let seen_at = remote(&self.quic);
                let received = self.handler.receive(self.peer, seen_at, frames.drain(..));
                received.map_err(|error| error.to_string())?;
                // A peer that has dialled this node has a link only from its first frame on.
                if std::mem::take(&mut is_first) {
                    self.report_round_trip();
                }
            }
            // quinn's reads never yield by themselves, and the other traffic class shares this
            // task.
            coop::consume_budget().await;
        }
        Ok(())
    }
}
