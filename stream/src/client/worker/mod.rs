//! A worker of a consumer: the handle that its application holds.

mod delivery;
mod state;
mod task;

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rootcast::internal;
use rootcast_store::Error;
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::calls::StreamAddress;
use crate::wire::ConsumerId;
pub use delivery::{Confirmation, HeldGap, Job, WorkerEvent};
use state::{Fetched, WorkerState};

/// What a worker's handles and its task share.
struct SharedWorker {
    state: Mutex<WorkerState>,
    /// The task has something new to send.
    wake_task: Notify,
    /// An answer has come, or the task has ended.
    answered: Notify,
    closing: CancellationToken,
    /// Each [`Confirmation`] has a receiver. The task does not give up while there is one.
    confirmations: watch::Sender<()>,
    /// For how long a close waits for the store.
    timeout: Duration,
}

impl SharedWorker {
    fn lock(&self) -> MutexGuard<'_, WorkerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut WorkerState) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state);
        if state.has_news() {
            self.wake_task.notify_one();
        }
        result
    }

    async fn until<T>(&self, mut attempt: impl FnMut(&mut WorkerState) -> Option<T>) -> T {
        loop {
            let answered = self.answered.notified();
            if let Some(result) = self.change(&mut attempt) {
                return result;
            }
            answered.await;
        }
    }
}

/// One worker of a consumer. Each message goes to one worker, and a lone worker gets them in order.
///
/// A worker is judged by whether its process is alive, so a job may take any time. It goes on by itself
/// when the store's leader changes, and waits while the store has none. Dropping it begins an orderly stop
/// in the background; [`close`](Self::close) waits for that.
#[must_use = "dropping a worker stops it"]
pub struct Worker {
    shared: Arc<SharedWorker>,
}

impl Worker {
    pub(super) fn start(
        address: StreamAddress,
        (name, id): (&str, ConsumerId),
        epoch: u64,
        max_prefetch: usize,
    ) -> Self {
        let lease = internal::store_network(address.calls.stores.node()).timing().stall_timeout;
        let state = Mutex::new(WorkerState::new(id, epoch, max_prefetch, lease));
        let shared = Arc::new(SharedWorker {
            state,
            wake_task: Notify::new(),
            answered: Notify::new(),
            closing: CancellationToken::new(),
            confirmations: watch::Sender::new(()),
            timeout: address.calls.stores.timeout(),
        });
        tokio::spawn(task::run(shared.clone(), address, name.into()));
        Self { shared }
    }

    /// Waits for the next event. It fails for good if the stream or the consumer is deleted, or the node
    /// stops.
    ///
    /// Cancel-safe: a cancelled call takes no event.
    pub async fn next(&mut self) -> Result<WorkerEvent, Error> {
        struct Demand<'a>(&'a SharedWorker);
        impl Drop for Demand<'_> {
            fn drop(&mut self) {
                self.0.lock().set_waiting(false);
            }
        }
        if let Some(event) = self.try_next() {
            return Ok(event);
        }
        let _demand = Demand(&self.shared);
        let fetched = self.shared.until(|state| {
            let fetched = state.take().map(Ok).or_else(|| state.failure().map(Err));
            state.set_waiting(fetched.is_none());
            fetched
        });
        Ok(self.event_of(fetched.await?))
    }

    /// The next event, if it has already been fetched.
    pub fn try_next(&mut self) -> Option<WorkerEvent> {
        self.shared.change(WorkerState::take).map(|fetched| self.event_of(fetched))
    }

    fn event_of(&self, fetched: Fetched) -> WorkerEvent {
        WorkerEvent::new(fetched, self.shared.clone())
    }

    /// Stops in order, and returns once the store has all confirmations. Jobs that are still open go to
    /// another worker, marked as redelivered, and that counts as no failure. Call it before the node's
    /// shutdown.
    ///
    /// It fails if the store may lack a confirmation. That message may then be delivered again.
    pub async fn close(self) -> Result<(), Error> {
        let shared = self.shared.clone();
        drop(self);
        let ending = timeout(shared.timeout, shared.until(|state| state.ending())).await;
        ending.unwrap_or_else(|_| shared.lock().outcome_after(task::timed_out()))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.change(WorkerState::close);
        self.shared.closing.cancel();
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}
