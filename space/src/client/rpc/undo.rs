//! Cleanup after a take outside a transaction. If the caller never got the tuples, the host puts
//! them back. If it did, the host can drop its copy of them.

use tokio::runtime::Handle;

use super::{CallGuard, Client, SpaceAddress};
use crate::{
    limits::{MAX_TIMEOUT, OVERHEAD},
    wire::{FoundTuple, Op},
};

/// After a larger answer, the client tells the host to drop its copy. The host keeps a smaller one
/// until the client's next change, which saves a call.
const LARGE_ANSWER_BYTES: usize = 16 << 10;

impl Client {
    /// Waits until every take that was cancelled, or had an unknown outcome, has been undone or given up.
    /// A program calls it before it exits. While a host is away this can take an hour.
    ///
    /// Cancel-safe.
    pub async fn wait_for_undos(&self) {
        self.shared.undos.wait().await;
    }
}

/// Undoes a take outside a transaction, if it is dropped while the host may have done that take.
pub(super) struct UndoOnDrop<'a> {
    client: &'a Client,
    address: &'a SpaceAddress,
    runtime: Handle,
    /// The take's guard, while its outcome is unknown. It makes the host keep the take's answer.
    pub unanswered: Option<CallGuard>,
}

impl<'a> UndoOnDrop<'a> {
    pub fn new(client: &'a Client, address: &'a SpaceAddress) -> Self {
        Self { client, address, runtime: Handle::current(), unanswered: None }
    }

    /// Cancels the undo, because the caller gets these tuples. If they are large, it tells the host
    /// to drop its copy, which on a full disk would keep the space that the take freed.
    pub fn disarm(&mut self, found: &[FoundTuple]) {
        let length: usize = found.iter().map(|(_, tuple)| tuple.0.len() + OVERHEAD).sum();
        if let Some(take) = self.unanswered.take().filter(|_| length > LARGE_ANSWER_BYTES) {
            let (client, address) = (self.client.clone(), self.address.clone());
            let op = Op::ForgetTake(take.call_id().number);
            self.runtime.spawn(async move { client.call(&address, op).await });
        }
    }
}

impl Drop for UndoOnDrop<'_> {
    fn drop(&mut self) {
        let Some(take) = self.unanswered.take() else { return };
        let (client, address) =
            (self.client.clone().with_timeout(MAX_TIMEOUT), self.address.clone());
        self.runtime.spawn(self.client.shared.undos.track_future(async move {
            if let Err(error) = client.call(&address, Op::UndoTake(take.call_id().number)).await {
                let space = &address.space;
                tracing::warn!("a take from {space:?} that had no answer was not undone: {error}");
            }
            drop(take);
        }));
    }
}
