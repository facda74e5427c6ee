//! The two phases of an orderly stop, between which the node leaves.
//!
//! The *drain* refuses new work, and waits for the work under way. Only work that ends by itself is
//! tracked, so event streams and idle connections never delay it. The *close* ends everything else.

use tokio::task::coop::cooperative;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::ClientError;

/// One piece of work under way. The drain waits until this and its clones are dropped.
pub(crate) type WorkGuard = TaskTrackerToken;

/// Clones share their state.
#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    draining: CancellationToken,
    work: TaskTracker,
    pub closing: CancellationToken,
    /// The tasks that serve connections, which the close waits for.
    pub tasks: TaskTracker,
}

impl Shutdown {
    /// Tracks new work, or refuses it if the drain has begun.
    pub fn admit(&self) -> Result<WorkGuard, ClientError> {
        // Tracked before the check, so that the drain either sees the work or refuses it.
        let work = self.track();
        if self.draining.is_cancelled() { Err(ClientError::Leaving) } else { Ok(work) }
    }

    /// Tracks a step of work that is already under way, which is never refused.
    pub fn track(&self) -> WorkGuard {
        self.work.token()
    }

    /// Completes when the drain begins.
    pub fn draining(&self) -> impl Future<Output = ()> + use<> {
        self.draining.clone().cancelled_owned()
    }

    /// Runs a wait that may be long, and fails as soon as the drain begins.
    pub async fn interrupt<T>(&self, wait: impl Future<Output = T>) -> Result<T, ClientError> {
        self.draining.run_until_cancelled(wait).await.ok_or(ClientError::Leaving)
    }

    /// Completes when the close begins, but not while the task has used up tokio's cooperative
    /// budget. So a task that polls its messages first sends all that have arrived before it ends.
    pub fn closed(&self) -> impl Future<Output = ()> + use<> {
        cooperative(self.closing.clone().cancelled_owned())
    }

    /// Spawns a task that the close cancels.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(task));
    }

    /// Begins the drain, and returns when no work is left.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.work.close();
        self.work.wait().await;
    }

    /// Begins the close, and returns when no task is left.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
