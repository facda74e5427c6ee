//! The loop of a worker with a COMMAND, for `sub --queue` and `stream consume`.

use futures_util::{StreamExt, stream::FuturesUnordered};

use super::count::MessageCount;
use crate::{
    console::Console,
    failure::{Failure, printable},
    stop::Stop,
    worker::Worker,
};

/// Where a worker's jobs come from.
pub trait JobSource {
    type Job;

    /// Prints any other event that comes first. Cancel-safe.
    async fn next_job(&mut self) -> Result<Self::Job, Failure>;

    /// No more jobs will be taken. Some may still be running.
    fn stop_taking(&mut self) {}

    fn count(&mut self) -> &mut MessageCount;

    fn console(&mut self) -> &mut Console;
}

/// Calls `run` for each job, until a stop or until `--count`. An error of `run` is the note to print
/// for its job. None is running when this returns.
pub async fn run_jobs<S: JobSource>(
    source: &mut S,
    worker: &Worker,
    stop: &Stop,
    run: impl AsyncFn(S::Job) -> Result<(), String>,
) -> Result<(), Failure> {
    let mut running = FuturesUnordered::new();
    let outcome = loop {
        if !source.count().wants_more(0) {
            break Ok(());
        }
        // Work is taken only when it can run, so that the rest stays available to other workers.
        let has_capacity =
            running.len() < worker.concurrency && source.count().wants_more(running.len());
        tokio::select! {
            biased;
            () = stop.requested() => break Ok(()),
            Some(result) = running.next() => record(source, result),
            job = async { worker.ready().await; source.next_job().await }, if has_capacity => {
                match job {
                    Ok(job) => running.push(run(job)),
                    Err(failure) => break Err(failure),
                }
            }
        }
    };
    source.stop_taking();
    while let Some(result) = running.next().await {
        record(source, result);
    }
    outcome
}

fn record(source: &mut impl JobSource, result: Result<(), String>) {
    match result {
        Ok(()) => source.count().add_one(),
        Err(note) => source.console().note(printable(&note)),
    }
}
