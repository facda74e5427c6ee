//! Cleanup after a take outside a transaction. If the caller never got the tuples, the store puts
//! them back. If it did, the store can drop its copy of them.

use rootcast_store_client::wire::CallId;
use tokio::runtime::Handle;

use super::{Client, SpaceAddress};
use crate::{
    Error,
    limits::{MAX_TIMEOUT, OVERHEAD},
    wire::{FoundTuple, Op},
};

/// After a larger answer, the client tells the store to drop its copy. The store keeps a smaller one
/// until the caller's next change, which saves a call.
const LARGE_ANSWER_BYTES: usize = 16 << 10;

impl Client {
    /// Waits until every take that was cancelled, or had an unknown outcome, has been undone or given up.
    /// A program calls it before it exits. While a host is away this can take an hour.
    ///
    /// Cancel-safe.
    pub async fn wait_for_undos(&self) {
        self.shared.undos.wait().await;
    }

    /// Makes the next call of a take's caller, whose answer replaces that of the take.
    async fn follow_take(self, address: SpaceAddress, take: CallId, op: Op) -> Result<(), Error> {
        let mut request = self.new_request(&address, op, self.shared.callers.after(take));
        self.repeat(&address, &mut request, &mut UndoOnDrop::new(&self, &address)).await?;
        self.shared.callers.end(request.call_id);
        Ok(())
    }
}

/// Undoes a take outside a transaction, if it is dropped while the store may have done that take.
pub(super) struct UndoOnDrop<'a> {
    client: &'a Client,
    address: &'a SpaceAddress,
    runtime: Handle,
    /// Set while the take may have run, and its caller does not have the tuples.
    pub take: Option<CallId>,
}

impl<'a> UndoOnDrop<'a> {
    pub fn new(client: &'a Client, address: &'a SpaceAddress) -> Self {
        Self { client, address, runtime: Handle::current(), take: None }
    }

    /// The caller gets these tuples. If a take has found them and they are large, this has the store drop
    /// its copy, which on a full disk would keep the room that the take freed, and returns true.
    pub fn forget_if_large(&mut self, found: &[FoundTuple]) -> bool {
        let length: usize = found.iter().map(|(_, tuple)| tuple.0.len() + OVERHEAD).sum();
        let Some(take) = self.take.take_if(|_| length > LARGE_ANSWER_BYTES) else { return false };
        self.runtime.spawn(self.client.clone().follow_take(
            self.address.clone(),
            take,
            Op::ForgetTake,
        ));
        true
    }
}

impl Drop for UndoOnDrop<'_> {
    fn drop(&mut self) {
        let Some(take) = self.take.take() else { return };
        let (client, address) =
            (self.client.clone().with_timeout(MAX_TIMEOUT), self.address.clone());
        self.runtime.spawn(self.client.shared.undos.track_future(async move {
            let space = address.space.clone();
            if let Err(error) = client.follow_take(address, take, Op::UndoTake(take.number)).await {
                tracing::warn!("a take from {space:?} that had no answer was not undone: {error}");
            }
        }));
    }
}
