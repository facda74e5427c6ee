//! A client's hold on something at the host, which is given back when it is dropped.

use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::Space;
use crate::{Error, ErrorKind, limits::RENEWAL, wire::Op};

pub(super) struct Lease {
    /// `None` once the host has nothing to be told.
    space: Option<Space>,
    pub handle: u64,
    runtime: Handle,
    renewing: Option<AbortOnDropHandle<()>>,
}

impl Lease {
    pub fn new(space: &Space, handle: u64) -> Self {
        Self { space: Some(space.clone()), handle, runtime: Handle::current(), renewing: None }
    }

    /// For what may go unused for longer than the host waits.
    pub fn keep_renewing(&mut self) {
        let (Some(space), handle) = (self.space.clone(), self.handle) else { return };
        self.renewing = Some(AbortOnDropHandle::new(self.runtime.spawn(async move {
            let is_over = |error: Error| {
                matches!(
                    error.kind(),
                    ErrorKind::Aborted | ErrorKind::ShutDown | ErrorKind::Unauthorized
                )
            };
            loop {
                rootcast_clock::sleep(RENEWAL).await;
                if space.call(Op::Renew(handle)).await.is_err_and(is_over) {
                    break;
                }
            }
        })));
    }

    pub fn forget(&mut self) {
        (self.space, self.renewing) = (None, None);
    }

    pub async fn release(mut self) -> Result<(), Error> {
        let Some(space) = self.space.clone() else { return Ok(()) };
        let released = space.call(Op::Release(self.handle)).await;
        self.forget();
        released.map(drop)
    }
}

impl Drop for Lease {
    /// If this fails, the lease runs out.
    fn drop(&mut self) {
        if let (Some(space), handle) = (self.space.take(), self.handle) {
            self.runtime.spawn(async move { space.call(Op::Release(handle)).await });
        }
    }
}
