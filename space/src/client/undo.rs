//! After a take outside a transaction: putting back what its caller never got, or letting the host
//! drop its copy of what the caller has.

use tokio::runtime::Handle;

use super::{
    Client,
    link::{Address, Ticket},
};
use crate::{
    limits::{MAX_TIMEOUT, OVERHEAD},
    wire::{Found, Op},
};

/// The host keeps a shorter answer until the client's next change, which saves a call.
const LONG_ANSWER: usize = 16 << 10;

impl Client {
    /// Waits until every take that was cancelled, or had an unknown outcome, has been undone or given up.
    /// A program calls it before it exits. While a host is away this can take an hour.
    ///
    /// Cancel-safe.
    pub async fn wait_for_undos(&self) {
        self.link.undos.wait().await;
    }
}

/// Undoes a take outside a transaction, if it is dropped while the host may have done that take.
pub(super) struct UndoOnDrop<'a> {
    client: &'a Client,
    address: &'a Address,
    runtime: Handle,
    /// The take's, while its outcome is unknown. It makes the host keep the take's answer.
    pub unanswered: Option<Ticket>,
}

impl<'a> UndoOnDrop<'a> {
    pub fn new(client: &'a Client, address: &'a Address) -> Self {
        Self { client, address, runtime: Handle::current(), unanswered: None }
    }

    /// The caller gets these tuples. On a full disk, the host's copy would keep the room that they freed.
    pub fn disarm(&mut self, found: &[Found]) {
        let length: usize = found.iter().map(|(_, draft)| draft.0.len() + OVERHEAD).sum();
        if let Some(take) = self.unanswered.take().filter(|_| length > LONG_ANSWER) {
            let (client, address) = (self.client.clone(), self.address.clone());
            let op = Op::ForgetTake(take.stamp().number);
            self.runtime.spawn(async move { client.call(&address, op).await });
        }
    }
}

impl Drop for UndoOnDrop<'_> {
    fn drop(&mut self) {
        let Some(take) = self.unanswered.take() else { return };
        let (client, address) =
            (self.client.clone().with_timeout(MAX_TIMEOUT), self.address.clone());
        self.runtime.spawn(self.client.link.undos.track_future(async move {
            if let Err(error) = client.call(&address, Op::UndoTake(take.stamp().number)).await {
                let space = &address.space;
                tracing::warn!("a take from {space:?} that had no answer was not undone: {error}");
            }
            drop(take);
        }));
    }
}
