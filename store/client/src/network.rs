//! What a store and its clients need of the network. A node provides it over QUIC, and the store's
//! tests provide it in memory.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{future::BoxFuture, stream::BoxStream};
use rootcast_base::NodeId;
use tokio::time::{Instant, sleep};

/// A message in pieces, which are sent one after another without being copied together.
pub type Parts = Vec<Bytes>;

/// Answers a request from a node. The future is dropped if the caller goes away.
pub type CallHandler = Arc<dyn Fn(NodeId, Bytes) -> BoxFuture<'static, Parts> + Send + Sync>;

/// A store's name is served until this is dropped.
pub type Serving = Box<dyn Any + Send + Sync>;

/// Calls between nodes. They bypass the trees, and so never wait for retention or behind payload.
pub trait Network: Send + Sync + 'static {
    /// This node.
    fn id(&self) -> NodeId;

    /// This node's name for people.
    fn name(&self) -> String;

    /// The times that suit this node's settings.
    fn timing(&self) -> Timing;

    /// Sends a request to the replica of `store` on a member, and returns its response. Calls run
    /// concurrently, in no order.
    ///
    /// It has no time limit while the peer is alive. It fails within a few seconds if the peer is
    /// silent or serves no such store, and the request may have arrived all the same. The peer's
    /// address is known once it has answered a [`broadcast`](Self::broadcast).
    fn call(
        &self,
        to: (NodeId, &str),
        lane: Lane,
        request: Parts,
        progress: TransferProgress,
    ) -> BoxFuture<'static, Result<Bytes, Unreachable>>;

    /// Sends a short request through the ring to every replica of every store, those on this node
    /// included, and yields their responses as they come. It yields an error if some replica may
    /// not have answered, and ends within a few seconds.
    fn broadcast(&self, request: Bytes)
    -> BoxStream<'static, Result<(NodeId, Bytes), Unreachable>>;

    /// Gives `handler` the calls for `store`, and the broadcasts. It returns once broadcasts reach it.
    ///
    /// It fails if this node is a guest, has stopped, or serves that name already.
    fn serve(
        &self,
        store: &str,
        handler: CallHandler,
    ) -> BoxFuture<'static, Result<Serving, String>>;
}

/// Calls in one lane never wait behind those of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Votes, heartbeats and other short calls.
    Control,
    /// Log entries.
    Log,
    /// The parts of a snapshot.
    Snapshot,
    /// Clients' calls.
    Client,
}

/// A call got no response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the replica cannot be reached")]
pub struct Unreachable;

/// The most bytes that any attempt of a call has moved, in both directions together. It tells a slow
/// transfer from one that is stuck.
#[derive(Clone, Debug, Default)]
pub struct TransferProgress(Arc<AtomicUsize>);

impl TransferProgress {
    /// An attempt has moved this many bytes so far.
    pub fn reach(&self, bytes: usize) {
        self.0.fetch_max(bytes, Relaxed);
    }

    /// The most that was reached.
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Waits until nothing has moved for `timeout`. It looks every `interval`.
    pub async fn stalled(&self, timeout: Duration, interval: Duration) {
        let (mut moved, mut moved_at) = (0, Instant::now());
        loop {
            sleep(timeout.min(interval)).await;
            if std::mem::replace(&mut moved, self.bytes()) != moved {
                moved_at = Instant::now();
            } else if moved_at.elapsed() >= timeout {
                return;
            }
        }
    }
}

/// A store's times, which follow a node's settings.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How often a leader calls its followers. Elections and retries take multiples of it.
    pub heartbeat: Duration,
    /// How long a store, or a worker, may be silent before others stop waiting for it.
    pub stall_timeout: Duration,
}

impl Timing {
    /// For a node with these settings. The heartbeat is about 100 ms under `lan`.
    pub fn new(doom_time: Duration, stall_timeout: Duration) -> Self {
        let heartbeat = (doom_time / 15).clamp(Duration::from_millis(50), Duration::from_secs(10));
        Self { heartbeat, stall_timeout }
    }
}
