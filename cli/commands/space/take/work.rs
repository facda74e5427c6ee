//! `space take -- COMMAND`: runs the command for one tuple or for each, the oldest first.
//!
//! After an abort, the tuple of a failed job is the oldest match again. So from its second failure
//! on, the worker keeps holding it for a growing delay and goes on to the others. One bad job then
//! blocks no queue.

use std::{num::NonZero, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{Fuse, FusedFuture, OptionFuture, join_all},
    stream::FuturesUnordered,
};
use lru::LruCache;
use rootcast_clock::{Instant, sleep_until};
use rootcast_space::{Error, ErrorKind, HeldTuples, TupleId};

use super::{TupleSource, not_removed};
use crate::{
    commands::space::{args::FindArgs, lines, read::no_match},
    console::Console,
    context::{CommandResult, EarlyExit},
    failure::{Failure, printable},
    worker::{Worker, delay},
};

/// A job that has failed this often does not keep an idle worker from ending.
const MAX_FAILURES: u32 = 8;
const LONGEST_DELAY: Duration = Duration::from_secs(3600);
/// The most jobs whose failures are counted.
const COUNTED_JOBS: NonZero<usize> = NonZero::new(10_000).unwrap();

pub async fn one(source: &TupleSource<'_>, worker: &Worker, args: &FindArgs) -> CommandResult {
    let held = source.hold(1, args.wait).await?.ok_or_else(|| no_match(args.wait))?;
    Err(EarlyExit::Failed(match attempt(worker, held, args.ids).await {
        JobAttempt::Done => return Ok(()),
        JobAttempt::NotRemoved(error) => Failure::Unconfirmed(printable(&not_removed(&error))),
        JobAttempt::Failed(held, why) => {
            held.abort().await;
            Failure::Responder(printable(&format!("{why}; the tuple stays in its space")))
        }
    }))
}

/// Ends when nothing matches within `--wait` and no job is left to finish or to try again.
pub async fn all(
    source: &TupleSource<'_>,
    worker: &Worker,
    args: &FindArgs,
    console: &mut Console,
) -> CommandResult {
    let stop = source.stop;
    let waits = args.wait.is_some_and(|wait| !wait.is_zero());
    let next_job = async || {
        stop.interrupts(worker.ready()).await;
        source.hold(1, args.wait).await
    };
    let (mut running, mut retries) = (FuturesUnordered::new(), Retries::new());
    let mut search = Box::pin(Fuse::terminated());
    // Whether a tuple may have come to match since the last search began.
    let mut may_match = true;
    let (mut has_taken, mut exit) = (false, None);
    loop {
        let has_room = exit.is_none() && running.len() < worker.concurrency;
        if has_room && may_match && search.is_terminated() {
            search.set(next_job().fuse());
            may_match = false;
        }
        if search.is_terminated() && running.is_empty() && (exit.is_some() || !retries.any_left()) {
            break;
        }
        tokio::select! {
            () = stop.requested(), if exit.is_none() => exit = Some(EarlyExit::Stopped),
            found = &mut search, if !search.is_terminated() => match found {
                Ok(Some(held)) => {
                    running.push(attempt(worker, held, args.ids));
                    (has_taken, may_match) = (true, true);
                }
                // With `--wait`, the search goes on while any job is running or awaits a retry.
                Ok(None) => may_match |= waits && (!running.is_empty() || retries.any_left()),
                Err(cause) => exit = exit.or(Some(cause)),
            },
            Some(outcome) = running.next() => {
                may_match = true;
                match outcome {
                    JobAttempt::Done => {}
                    JobAttempt::Failed(held, why) => {
                        let id = held.entries[0].id();
                        console.note(printable(&format!("failed id={id}: {why}")));
                        retries.add(held, worker).await;
                    }
                    // Only a warning: if the host stays unreachable, the next search fails too.
                    JobAttempt::NotRemoved(error) if waits || error.kind() == ErrorKind::Aborted => {
                        console.note(printable(&format!("warning: {}", not_removed(&error))));
                    }
                    JobAttempt::NotRemoved(error) => {
                        search.set(Fuse::terminated());
                        exit = Some(Failure::Unconfirmed(printable(&not_removed(&error))).into());
                    }
                }
            }
            Some(()) = OptionFuture::from(retries.next_due().map(sleep_until)) => {
                retries.abort_due(Some(Instant::now())).await;
                may_match = true;
            }
        }
    }
    match (exit, retries.abort_due(None).await) {
        (Some(exit), _) => Err(exit),
        (None, 0) if has_taken => Ok(()),
        (None, 0) => Err(no_match(args.wait).into()),
        (None, left) => Err(EarlyExit::Failed(Failure::Responder(format!(
            "the command has failed {MAX_FAILURES} times on each tuple that is left: {left}"
        )))),
    }
}

enum JobAttempt {
    Done,
    /// The command has failed, and the tuple is still held.
    Failed(HeldTuples, String),
    /// The command has succeeded, and the commit has not.
    NotRemoved(Error),
}

async fn attempt(worker: &Worker, held: HeldTuples, with_ids: bool) -> JobAttempt {
    match worker.run(lines::print(&held.entries[0], with_ids).as_bytes(), &[]).await {
        Ok(()) => held
            .transaction
            .commit()
            .await
            .map_or_else(JobAttempt::NotRemoved, |()| JobAttempt::Done),
        Err(why) => JobAttempt::Failed(held, why),
    }
}

/// The jobs that have failed here.
struct Retries {
    failures: LruCache<(String, TupleId), u32>,
    delayed: Vec<Delayed>,
}

struct Delayed {
    held: HeldTuples,
    until: Instant,
    failures: u32,
}

impl Retries {
    fn new() -> Self {
        Self { failures: LruCache::new(COUNTED_JOBS), delayed: Vec::new() }
    }

    /// A first failure may be the worker's fault, so the worker backs off. A later one delays only
    /// the job.
    async fn add(&mut self, held: HeldTuples, worker: &Worker) {
        let job = (held.entries[0].space().to_owned(), held.entries[0].id());
        let failures = self.failures.get_or_insert_mut(job, || 0);
        *failures += 1;
        match *failures {
            1 => {
                worker.back_off();
                held.abort().await;
            }
            failures => {
                let until = Instant::now() + delay(failures, LONGEST_DELAY);
                self.delayed.push(Delayed { held, until, failures });
            }
        }
    }

    /// Whether a delayed job has tries left.
    fn any_left(&self) -> bool {
        self.delayed.iter().any(|job| job.failures < MAX_FAILURES)
    }

    fn next_due(&self) -> Option<Instant> {
        self.delayed.iter().map(|job| job.until).min()
    }

    /// Aborts the transactions of the delayed jobs that are due by `by`, or of all. Returns how
    /// many.
    async fn abort_due(&mut self, by: Option<Instant>) -> usize {
        let due = self.delayed.extract_if(.., |job| by.is_none_or(|by| job.until <= by));
        join_all(due.map(|job| job.held.abort())).await.len()
    }
}
