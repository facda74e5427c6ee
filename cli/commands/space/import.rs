//! `space import`: writes a file of tuples in one transaction, or part by part.

use std::time::Duration;

use rootcast_space::{Error, ErrorKind, Space};

use super::{Halt, Visit, args::Import, blocking, input::Input, unless_stopped};
use crate::{failure::Failure, stop::Stop};

/// After this long a host is left to find out by itself that a transaction is over.
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn run(args: Import, visit: &mut Visit<'_>) -> Result<(), Halt> {
    // The first part is read before joining, so that a wrong file is found without a cluster.
    let opening = blocking(move || Input::open(args.file)?.with_next_part());
    let input = unless_stopped(visit.stop, opening).await?;
    let space = visit.open(&args.target).await?;
    let mut done = Progress::default();
    let outcome = match args.in_parts {
        true => write_parts(input, &space, &mut done, visit.stop).await,
        false => write_whole(input, &space, &mut done, visit.stop).await,
    };
    match &outcome {
        Ok(()) => visit.report("imported", done.tuples),
        Err(_) if args.in_parts => visit.console.note(format_args!(
            "imported {} tuples, from the first {} lines",
            done.tuples, done.lines
        )),
        Err(Halt::Stopped) => visit.console.note("stopped: nothing was imported"),
        Err(Halt::Failed(_)) => {}
    }
    outcome
}

#[derive(Default)]
struct Progress {
    tuples: usize,
    lines: u64,
}

async fn write_whole(
    mut input: Input,
    space: &Space,
    done: &mut Progress,
    stop: &Stop,
) -> Result<(), Halt> {
    let transaction = unless_stopped(stop, space.begin()).await?;
    let writing = async {
        while !input.part.is_empty() {
            done.tuples += transaction.write_all(&input.part).await.map_err(before_commit)?.len();
            input = blocking(|| input.with_next_part()).await?;
        }
        Ok::<_, Failure>(())
    };
    if let Err(halt) = unless_stopped(stop, writing).await {
        // It would lapse anyway, but holds the host's memory until then.
        let _ = tokio::time::timeout(ABORT_TIMEOUT, transaction.abort()).await;
        return Err(halt);
    }
    Ok(transaction.commit().await?)
}

async fn write_parts(
    mut input: Input,
    space: &Space,
    done: &mut Progress,
    stop: &Stop,
) -> Result<(), Halt> {
    while !input.part.is_empty() {
        done.tuples += space.write_all(&input.part).await?.len();
        done.lines = input.lines;
        input = unless_stopped(stop, blocking(|| input.with_next_part())).await?;
    }
    Ok(())
}

fn before_commit(error: Error) -> Failure {
    match (error.kind(), error.into()) {
        (ErrorKind::Limit, Failure::Usage(text)) => Failure::Usage(format!(
            "{text}; nothing was imported; pass --in-parts to commit as it goes"
        )),
        // Whatever became of that call, its transaction will not be committed.
        (ErrorKind::OutcomeUnknown, _) => {
            Failure::Unconfirmed("the host did not answer in time; nothing was imported".into())
        }
        (_, failure) => failure,
    }
}
