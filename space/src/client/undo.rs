//! Putting back what a take removed when its caller never got it.

use tokio::runtime::Handle;

use super::{
    Client,
    link::{Address, Ticket},
};
use crate::{limits::MAX_TIMEOUT, wire::Op};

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
}

impl Drop for UndoOnDrop<'_> {
    fn drop(&mut self) {
        let Some(take) = self.unanswered.take() else { return };
        let (client, address) =
            (self.client.clone().with_timeout(MAX_TIMEOUT), self.address.clone());
        self.runtime.spawn(async move {
            if let Err(error) = client.call(&address, Op::UndoTake(take.stamp().number)).await {
                let space = &address.space;
                tracing::warn!("a take from {space:?} that had no answer was not undone: {error}");
            }
            drop(take);
        });
    }
}
