//! The client's side of a lease on a wait, a watch, an iterator or a transaction. Dropping it ends
//! the lease at the host.

use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::Space;
use crate::{Error, ErrorKind, limits::RENEWAL_INTERVAL, wire::Op};

pub(super) struct ClientLease {
    /// `None` once the host no longer needs to be told that the lease has ended.
    space: Option<Space>,
    pub number: u64,
    runtime: Handle,
    renewing: Option<AbortOnDropHandle<()>>,
}

impl ClientLease {
    pub fn new(space: &Space, number: u64) -> Self {
        Self { space: Some(space.clone()), number, runtime: Handle::current(), renewing: None }
    }

    /// Renews the lease in the background, for an owner that may be idle for longer than the lease.
    pub fn keep_renewing(&mut self) {
        let (Some(space), number) = (self.space.clone(), self.number) else { return };
        self.renewing = Some(AbortOnDropHandle::new(self.runtime.spawn(async move {
            let is_over = |error: Error| {
                matches!(
                    error.kind(),
                    ErrorKind::Aborted | ErrorKind::ShutDown | ErrorKind::Unauthorized
                )
            };
            loop {
                rootcast_clock::sleep(RENEWAL_INTERVAL).await;
                if space.call(Op::Renew(number)).await.is_err_and(is_over) {
                    break;
                }
            }
        })));
    }

    pub fn forget(&mut self) {
        (self.space, self.renewing) = (None, None);
    }

    pub async fn end(mut self) -> Result<(), Error> {
        let Some(space) = self.space.clone() else { return Ok(()) };
        let ended = space.call(Op::EndLease(self.number)).await;
        self.forget();
        ended.map(drop)
    }
}

impl Drop for ClientLease {
    /// If this call fails, the lease expires at the host.
    fn drop(&mut self) {
        if let (Some(space), number) = (self.space.take(), self.number) {
            self.runtime.spawn(async move { space.call(Op::EndLease(number)).await });
        }
    }
}
