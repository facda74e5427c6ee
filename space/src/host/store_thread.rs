//! The thread that owns the store. It runs all queued jobs in one SQLite transaction, and answers
//! none of them until that is on disk, so one sync serves many clients.

use std::{thread, time::Duration};

use rootcast::Node;
use rootcast_clock::Instant;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{call::Caller, state::HostState};
use crate::{
    Error, ErrorKind,
    store::{StoreError, StoreResult},
    wire::{self, LeaseId, SpaceAnswer, SpaceRequest},
};

const QUEUE: usize = 256;
/// A batch takes no more jobs after this long, so that a slow one does not delay the others' answers.
const BATCH_TIME: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(100);

/// Completes a job. The argument is the error for which its batch was rolled back, if any.
type CompletionFn = Box<dyn FnOnce(Option<&Error>)>;
/// Runs a job. Returns its completion, and the error for which the batch must be rolled back, if
/// any.
type WorkFn = Box<dyn FnOnce(&mut HostState) -> (CompletionFn, Option<Error>) + Send>;

enum StoreJob {
    Work(WorkFn),
    /// Carries the time when it was queued. Every renewal that was queued earlier has been
    /// processed.
    Tick(Instant),
}

pub(super) struct StoreThread {
    jobs: mpsc::Sender<StoreJob>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

/// The result of a job, once its batch has been committed or rolled back.
enum StoreJobResult<T> {
    Done(T),
    Failed(Error),
    /// The job changed nothing itself, but may have read changes that another failure rolled back.
    RolledBack(Error),
}

impl StoreThread {
    pub fn start(state: HostState, node: Node) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
        let (should_stop, on_end) = (stop.clone(), stopped.clone().drop_guard());
        let thread = thread::Builder::new().name("rootcast-space".into()).spawn(move || {
            run_batches(state, queue, &node, &should_stop);
            drop(on_end);
        });
        thread
            .map_err(|error| ErrorKind::Limit.because(format!("cannot start a thread: {error}")))?;
        let ticks = jobs.clone();
        tokio::spawn(async move {
            while ticks.send(StoreJob::Tick(Instant::now())).await.is_ok() {
                rootcast_clock::sleep(TICK).await;
            }
        });
        Ok(Self { jobs, stop, stopped })
    }

    pub fn stop(&self) {
        self.stop.cancel();
        // If the queue is full, the thread is awake anyway.
        let _ = self.jobs.try_send(StoreJob::Tick(Instant::now()));
    }

    /// Returns once the store is closed.
    pub async fn stopped(&self) {
        self.stopped.cancelled().await;
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut HostState) -> StoreResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        match self.submit(work).await {
            StoreJobResult::Done(value) => Ok(value),
            StoreJobResult::Failed(error) | StoreJobResult::RolledBack(error) => Err(error),
        }
    }

    pub async fn answer(&self, request: SpaceRequest, caller: Caller) -> Result<Vec<u8>, Error> {
        let is_repeat = request.is_repeat;
        match self.submit(move |state| state.answer(request, &caller)).await {
            StoreJobResult::Done(answer) => Ok(answer),
            StoreJobResult::Failed(error) => Err(error),
            StoreJobResult::RolledBack(error) if is_repeat => {
                Ok(wire::encode(&SpaceAnswer::Indeterminate(ErrorKind::Storage, error.to_string())))
            }
            StoreJobResult::RolledBack(error) => {
                Ok(wire::encode(&SpaceAnswer::Retry(ErrorKind::Storage, error.to_string())))
            }
        }
    }

    async fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut HostState) -> StoreResult<T> + Send + 'static,
    ) -> StoreJobResult<T> {
        let (sender, receiver) = oneshot::channel();
        let work: WorkFn = Box::new(move |state| {
            let before = state.store.position;
            let result = work(state);
            let has_written = state.store.position != before;
            let failure = match &result {
                Err(StoreError::NeedsRollback(error)) => Some(error.clone()),
                Err(StoreError::Refused(error)) if has_written => Some(error.clone()),
                _ => None,
            };
            let has_written_or_failed = has_written || failure.is_some();
            let complete = move |rollback_cause: Option<&Error>| {
                let _ = sender.send(match (rollback_cause.cloned(), result) {
                    (Some(error), _) if has_written_or_failed => StoreJobResult::Failed(error),
                    (Some(error), _) => StoreJobResult::RolledBack(error),
                    (None, Ok(value)) => StoreJobResult::Done(value),
                    (None, Err(failure)) => StoreJobResult::Failed(failure.into_error()),
                });
            };
            (Box::new(complete), failure)
        });
        let _ = self.jobs.send(StoreJob::Work(work)).await;
        receiver.await.unwrap_or_else(|_| StoreJobResult::Failed(stopping()))
    }
}

/// A client treats this error like a missing answer, and retries.
pub(super) fn stopping() -> Error {
    ErrorKind::NoHost.because("the host is stopping")
}

fn run_batches(
    mut state: HostState,
    mut queue: mpsc::Receiver<StoreJob>,
    node: &Node,
    stop: &CancellationToken,
) {
    let mut last_failure = None;
    while let Some(first) = queue.blocking_recv().filter(|_| !stop.is_cancelled()) {
        let (began, position) = (Instant::now(), state.store.position);
        let mut failure = state.store.begin().err().map(StoreError::into_error);
        let (mut next, mut completions) = (Some(first), Vec::new());
        while let Some(job) = next.take() {
            // With no open SQLite transaction, a change would not be atomic. The job is dropped
            // instead.
            if failure.is_some() {
                break;
            }
            match job {
                StoreJob::Tick(sent) => {
                    failure = state.tick(sent).err().map(StoreError::into_error)
                }
                StoreJob::Work(work) => {
                    let complete;
                    (complete, failure) = work(&mut state);
                    completions.push(complete);
                }
            }
            if failure.is_none() && began.elapsed() < BATCH_TIME && !state.store.needs_checkpoint()
            {
                next = queue.try_recv().ok();
            }
        }
        let mut commit = || state.save_prepared().and_then(|()| state.store.commit(position));
        let failure = failure.or_else(|| commit().err().map(StoreError::into_error));
        if let Some(error) = &failure {
            state.undo(position);
            if last_failure.replace(error.clone()).as_ref() != Some(error) {
                tracing::warn!("{error}");
            }
        } else if state.store.position != position {
            last_failure = None;
        }
        completions.into_iter().for_each(|complete| complete(failure.as_ref()));
        for LeaseId(client, number) in state.finish_batch() {
            // A lost wake-up is harmless, because the client also polls once a second.
            let _ = node.try_publish(&wire::wakeup_topic(client), number.to_be_bytes());
        }
    }
}
