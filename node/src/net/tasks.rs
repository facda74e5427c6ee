//! Every task of one node, quinn's among them, so that all can be stopped at once and waited for.
//!
//! Only tasks hold the socket. When they have ended, the port is free.

use std::{io, pin::Pin, sync::Arc, time::Instant};

use quinn::{AsyncTimer, AsyncUdpSocket, Runtime, TokioRuntime};
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::gso::GsoSocket;
use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct Tasks {
    runtime: Handle,
    tracker: TaskTracker,
    cancelled: CancellationToken,
}

impl Tasks {
    pub(crate) fn on_current_runtime() -> Result<Self, Error> {
        let runtime = Handle::try_current().map_err(Error::setup)?;
        let tracker = TaskTracker::new();
        // A closed tracker still takes tasks; it only lets `wait` return when there are none.
        tracker.close();
        Ok(Self { runtime, tracker, cancelled: CancellationToken::new() })
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // A token of its own, so that tasks do not contend for one lock at every poll.
        let cancelled = self.cancelled.child_token();
        // A task that panics takes the node with it, rather than leave it half alive.
        let on_panic = self.cancelled.clone().drop_guard();
        let task = async move {
            tokio::select! {
                // Cancellation first: an aborted node must not get a last packet out.
                biased;
                () = cancelled.cancelled() => {}
                () = task => {}
            }
            on_panic.disarm();
        };
        self.tracker.spawn_on(task.in_current_span(), &self.runtime);
    }

    /// A token that is cancelled with the tasks.
    pub(super) fn child_token(&self) -> CancellationToken {
        self.cancelled.child_token()
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.cancel();
    }

    /// Waits until no task is left, and all that they held has been dropped.
    pub(crate) async fn ended(&self) {
        self.tracker.wait().await;
    }
}

impl Runtime for Tasks {
    fn new_timer(&self, deadline: Instant) -> Pin<Box<dyn AsyncTimer>> {
        TokioRuntime.new_timer(deadline)
    }

    fn spawn(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        Tasks::spawn(self, task);
    }

    fn wrap_udp_socket(&self, socket: std::net::UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        let gso_socket = GsoSocket::new(TokioRuntime.wrap_udp_socket(socket)?);
        Tasks::spawn(self, gso_socket.clone().flush_loop());
        Ok(gso_socket)
    }

    fn now(&self) -> Instant {
        TokioRuntime.now()
    }
}
