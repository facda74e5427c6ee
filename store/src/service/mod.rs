//! What a store keeps for its users, such as streams and tuple spaces. This module is for rootcast's own crates, and
//! may change in any release.
//!
//! A service has an ordered map of bytes to itself. Only the leader runs its logic: it takes the calls
//! that are waiting, and decides on them in one [`Transaction`]. The writes are then replicated, and
//! the answers go out once a majority has synced them. If there are none, the answers go out once a
//! majority has confirmed the leader. Every other replica only applies writes.

pub mod answers;
mod outages;
mod state;
mod transaction;

use std::{any::Any, future::ready, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use rootcast_store_client::{Parts, wire::CallId};
use tokio::{sync::oneshot, time::Instant};

pub(crate) use state::full_key;
pub use state::{LocalState, OpenSnapshot, ReadState, StateSnapshot, key_after};
pub use transaction::Transaction;
pub(crate) use transaction::{RecentWrites, Reply, Round, RoundStart};

use crate::Error;

/// The number of the store's own service, which has its settings and the stored answers.
pub(crate) const SYSTEM_SERVICE: u8 = 0;

/// One kind of data in a store. An error from any method stops the replica, so a bad request is not
/// an error: it gets an answer that says so.
pub trait Service: Send + Sync + 'static {
    /// From 1 to 254. It is in every call, and in the stored keys.
    fn number(&self) -> u8;

    /// This replica has become the leader. What this returns is dropped when that ends, or when a
    /// transaction is not committed, so it may keep a copy of what it writes.
    fn lead(&self, transaction: &mut Transaction<'_>) -> Result<Box<dyn ServiceLeader>, Error>;

    /// Runs on every replica for as long as it has this state.
    fn follow(self: Arc<Self>, _: LocalState) -> BoxFuture<'static, ()> {
        Box::pin(ready(()))
    }

    /// Waits until [`follow`](Self::follow) has acted on the present state.
    fn caught_up(self: Arc<Self>, _: LocalState) -> BoxFuture<'static, ()> {
        Box::pin(ready(()))
    }

    /// Answers a question that a client has put to all replicas. An empty answer is none.
    fn answer_locally(self: Arc<Self>, _: LocalState, _: Bytes) -> BoxFuture<'static, Bytes> {
        Box::pin(ready(Bytes::new()))
    }
}

/// A service on the leader. Its methods may block on the disk, and every other call waits meanwhile.
pub trait ServiceLeader: Send {
    /// Answers a call through the transaction, or keeps it for a later one.
    fn decide(&mut self, transaction: &mut Transaction<'_>, call: ServiceCall)
    -> Result<(), Error>;

    /// Ends each transaction. It returns when it needs the next one, even if no call comes.
    fn advance(&mut self, transaction: &mut Transaction<'_>) -> Result<Option<Instant>, Error>;
}

/// A call that awaits its answer. If it is dropped, its caller repeats it.
#[derive(Debug)]
pub struct ServiceCall {
    pub(crate) service: u8,
    pub(crate) id: Option<CallId>,
    pub(crate) is_repeat: bool,
    pub(crate) body: Bytes,
    pub(crate) outcome: Option<Box<dyn Any + Send>>,
    /// The error is a refusal's reason.
    pub(crate) responder: oneshot::Sender<Result<Parts, String>>,
}

impl ServiceCall {
    /// What the caller has sent.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Whether an earlier copy of it may have arrived, or may still.
    pub fn is_repeat(&self) -> bool {
        self.is_repeat
    }

    /// What the work has returned, if the call comes back from [`Transaction::resume_after`].
    pub fn take_outcome<T: 'static>(&mut self) -> Option<T> {
        self.outcome.take()?.downcast().ok().map(|outcome| *outcome)
    }

    /// Whether the caller has gone.
    pub fn is_abandoned(&self) -> bool {
        self.responder.is_closed()
    }

    /// Refuses a call that is malformed. The caller does not repeat it.
    pub fn refuse(self, reason: &str) {
        self.responder.send(Err(reason.into())).ok();
    }
}
