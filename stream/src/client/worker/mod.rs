//! A worker of a consumer: the handles that its application holds.

mod state;
mod task;

use std::{
    fmt,
    future::IntoFuture,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::future::BoxFuture;
use rootcast::{Gap, internal};
use rootcast_store::{Error, ErrorKind};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{StoredMessage, StreamEvent, calls::StreamAddress};
use crate::wire::{ConsumerId, JobReport};
use state::{Fetched, Ticket, WorkerState};

/// What a worker's handles and its task share.
struct SharedWorker {
    state: Mutex<WorkerState>,
    /// The task has something new to send.
    wake_task: Notify,
    /// An answer has come, or the task has ended.
    answered: Notify,
    closing: CancellationToken,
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

/// One item of a [`Worker`].
#[derive(Debug)]
#[non_exhaustive]
pub enum WorkerEvent {
    /// A message to work on.
    Job(Job),
    /// The consumer has missed messages here. Only one of its workers is told.
    Gap(Gap),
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

    fn event_of(&self, Fetched { ticket, event, is_redelivered }: Fetched) -> WorkerEvent {
        match event {
            StreamEvent::Gap(gap) => WorkerEvent::Gap(gap),
            StreamEvent::Message(message) => WorkerEvent::Job(Job {
                message,
                is_redelivered,
                ticket,
                shared: Some(self.shared.clone()),
            }),
        }
    }

    /// Stops in order, and returns once the store has all confirmations. Jobs that are still open go to
    /// another worker, marked as redelivered, and that counts as no failure. Call it before the node's
    /// shutdown.
    ///
    /// It fails if the store may lack a confirmation. That message is then delivered again.
    pub async fn close(self) -> Result<(), Error> {
        let shared = self.shared.clone();
        drop(self);
        shared.until(|state| state.ending()).await
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.change(WorkerState::close);
        self.shared.closing.cancel();
    }
}

/// A message that a worker holds. It dereferences to the [`StoredMessage`]. Dropping it, as a panic does,
/// counts as a [failure](Self::retry).
#[must_use = "a job that is dropped has failed"]
pub struct Job {
    message: StoredMessage,
    is_redelivered: bool,
    ticket: Ticket,
    /// `None` once it is reported.
    shared: Option<Arc<SharedWorker>>,
}

impl Job {
    /// Whether a worker had it before, and may have acted on it.
    pub fn is_redelivered(&self) -> bool {
        self.is_redelivered
    }

    /// How often it has failed so far.
    pub fn failures(&self) -> u8 {
        self.ticket.failures
    }

    /// The work is done. The store is told at once, whether or not the result is awaited.
    pub fn confirm(mut self) -> Confirmation {
        self.report(JobReport::Done)
    }

    /// The work has failed. The message is delivered again after a pause that doubles from a second to a
    /// minute, and is parked at its eighth failure. With one worker, later messages wait for it.
    pub fn retry(self) {}

    /// Gives the message back without having failed at it. It is delivered again at once.
    pub fn hand_back(mut self) {
        self.report(JobReport::Returned);
    }

    fn report(&mut self, report: JobReport) -> Confirmation {
        let reported = |shared: Arc<SharedWorker>| {
            Some((shared.change(|state| state.report(self.ticket, report))?, shared))
        };
        Confirmation(self.shared.take().and_then(reported))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.report(JobReport::Failed(self.ticket.failures));
    }
}

impl Deref for Job {
    type Target = StoredMessage;

    fn deref(&self) -> &StoredMessage {
        &self.message
    }
}

/// Awaiting it is optional. It completes once a majority has synced the confirmation, after which the
/// message is never delivered again. It waits while the store has no leader.
pub struct Confirmation(Option<((u64, u64), Arc<SharedWorker>)>);

impl IntoFuture for Confirmation {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let too_late = || {
                ErrorKind::Conflict.because(
                    "the job was given back when its worker stopped, or its store was restored",
                )
            };
            let (report, shared) = self.0.ok_or_else(too_late)?;
            shared
                .until(|state| state.is_acknowledged(report))
                .await?
                .then_some(())
                .ok_or_else(too_late)
        })
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("message", &self.message)
            .field("is_redelivered", &self.is_redelivered)
            .finish()
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Confirmation").finish_non_exhaustive()
    }
}
