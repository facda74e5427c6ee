//! The thread that has the store. It does all the jobs that are waiting in one SQLite transaction, and
//! answers none of them until that is on disk, so one sync serves many clients.

use std::{thread, time::Duration};

use rootcast::Node;
use rootcast_clock::Instant;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::state::{Caller, State};
use crate::{
    Error, ErrorKind,
    store::{Fault, Outcome},
    wire::{self, Answer, Ask, Handle},
};

const QUEUE: usize = 256;
/// A batch takes no more jobs after this long, so that a slow one does not delay the others' answers.
const BATCH_TIME: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(100);

/// Answers a job, given why its batch was undone, if it was.
type Finish = Box<dyn FnOnce(Option<&Error>)>;
/// Also returns the fault that its batch must be undone for.
type Work = Box<dyn FnOnce(&mut State) -> (Finish, Option<Error>) + Send>;

enum Job {
    Work(Work),
    /// With when it was sent: every renewal from before then has been done.
    Tick(Instant),
}

pub(super) struct Keeper {
    jobs: mpsc::Sender<Job>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

/// What became of a job.
enum Fate<T> {
    Done(T),
    Failed(Error),
    /// It changed nothing itself, and may have seen what another job's failure has undone.
    Spoilt(Error),
}

impl Keeper {
    pub fn start(state: State, node: Node) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
        let (should_stop, on_end) = (stop.clone(), stopped.clone().drop_guard());
        let thread = thread::Builder::new().name("rootcast-space".into()).spawn(move || {
            keep(state, queue, &node, &should_stop);
            drop(on_end);
        });
        thread
            .map_err(|error| ErrorKind::Limit.because(format!("cannot start a thread: {error}")))?;
        let ticks = jobs.clone();
        tokio::spawn(async move {
            while ticks.send(Job::Tick(Instant::now())).await.is_ok() {
                rootcast_clock::sleep(TICK).await;
            }
        });
        Ok(Self { jobs, stop, stopped })
    }

    pub fn stop(&self) {
        self.stop.cancel();
        // If there is no room, the thread is awake anyway.
        let _ = self.jobs.try_send(Job::Tick(Instant::now()));
    }

    /// Returns once the store is closed.
    pub async fn stopped(&self) {
        self.stopped.cancelled().await;
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Outcome<T> + Send + 'static,
    ) -> Result<T, Error> {
        match self.submit(work).await {
            Fate::Done(value) => Ok(value),
            Fate::Failed(error) | Fate::Spoilt(error) => Err(error),
        }
    }

    pub async fn answer(&self, ask: Ask, caller: Caller) -> Result<Vec<u8>, Error> {
        let is_repeat = ask.is_repeat;
        match self.submit(move |state| state.answer(ask, &caller)).await {
            Fate::Done(answer) => Ok(answer),
            Fate::Failed(error) => Err(error),
            Fate::Spoilt(error) if is_repeat => {
                Ok(wire::encode(&Answer::Unsure(ErrorKind::Storage, error.to_string())))
            }
            Fate::Spoilt(error) => {
                Ok(wire::encode(&Answer::Again(ErrorKind::Storage, error.to_string())))
            }
        }
    }

    async fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Outcome<T> + Send + 'static,
    ) -> Fate<T> {
        let (sender, fate) = oneshot::channel();
        let work: Work = Box::new(move |state| {
            let before = state.store.position;
            let outcome = work(state);
            let has_written = state.store.position != before;
            let fault = match &outcome {
                Err(Fault::Broken(error)) => Some(error.clone()),
                Err(Fault::Refused(error)) if has_written => Some(error.clone()),
                _ => None,
            };
            let is_blamed = has_written || fault.is_some();
            let finish = move |undone: Option<&Error>| {
                let _ = sender.send(match (undone.cloned(), outcome) {
                    (Some(error), _) if is_blamed => Fate::Failed(error),
                    (Some(error), _) => Fate::Spoilt(error),
                    (None, Ok(value)) => Fate::Done(value),
                    (None, Err(fault)) => Fate::Failed(fault.into_error()),
                });
            };
            (Box::new(finish), fault)
        });
        let _ = self.jobs.send(Job::Work(work)).await;
        fate.await.unwrap_or_else(|_| Fate::Failed(stopping()))
    }
}

/// A client takes this for no answer, and tries again.
pub(super) fn stopping() -> Error {
    ErrorKind::NoHost.because("the host is stopping")
}

fn keep(mut state: State, mut queue: mpsc::Receiver<Job>, node: &Node, stop: &CancellationToken) {
    let mut last_fault = None;
    while let Some(first) = queue.blocking_recv().filter(|_| !stop.is_cancelled()) {
        let (began, position) = (Instant::now(), state.store.position);
        let mut fault = state.store.begin().err().map(Fault::into_error);
        let (mut next, mut finishes) = (Some(first), Vec::new());
        while let Some(job) = next.take() {
            // Outside a transaction a change would be made piece by piece. The job is dropped instead.
            if fault.is_some() {
                break;
            }
            match job {
                Job::Tick(sent) => fault = state.tick(sent).err().map(Fault::into_error),
                Job::Work(work) => {
                    let finish;
                    (finish, fault) = work(&mut state);
                    finishes.push(finish);
                }
            }
            if fault.is_none() && began.elapsed() < BATCH_TIME && !state.store.needs_checkpoint() {
                next = queue.try_recv().ok();
            }
        }
        let mut commit = || state.save_prepared().and_then(|()| state.store.commit(position));
        let fault = fault.or_else(|| commit().err().map(Fault::into_error));
        if let Some(error) = &fault {
            state.undo(position);
            if last_fault.replace(error.clone()).as_ref() != Some(error) {
                tracing::warn!("{error}");
            }
        } else if state.store.position != position {
            last_fault = None;
        }
        finishes.into_iter().for_each(|finish| finish(fault.as_ref()));
        for Handle(client, number) in state.settle() {
            // A lost wake-up is harmless, because the client also polls once a second.
            let _ = node.try_publish(&wire::bell_topic(client), number.to_be_bytes());
        }
    }
}
