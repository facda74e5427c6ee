//! `space import`: writes a file of tuples in one transaction, or part by part.

use std::time::Duration;

use rootcast_space::{Error, ErrorKind, Space};

use super::{args::ImportArgs, input::TupleReader};
use crate::{
    context::{CommandContext, CommandResult, EarlyExit, unless_stopped},
    failure::Failure,
    input::blocking,
    stop::Stop,
};

/// How long to wait for an abort. After that, the transaction's lease expires at the host.
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn run(args: ImportArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    // The first part is read before joining, so that a wrong file is found without a cluster.
    let opening = blocking(move || TupleReader::open(args.file)?.with_next_part());
    let input = unless_stopped(cx.stop, opening).await?;
    let space = cx.open(&args.target).await?;
    let mut done = ImportProgress::default();
    let outcome = match args.in_parts {
        true => write_parts(input, &space, &mut done, cx.stop).await,
        false => write_whole(input, &space, &mut done, cx.stop).await,
    };
    match &outcome {
        Ok(()) => cx.console.report_number("imported", done.tuples),
        Err(_) if args.in_parts => cx.console.note(format_args!(
            "imported {} tuples, from the first {} lines",
            done.tuples, done.lines
        )),
        Err(EarlyExit::Stopped) => cx.console.note("stopped: nothing was imported"),
        Err(EarlyExit::Failed(_)) => {}
    }
    outcome
}

#[derive(Default)]
struct ImportProgress {
    tuples: usize,
    lines: u64,
}

async fn write_whole(
    mut input: TupleReader,
    space: &Space,
    done: &mut ImportProgress,
    stop: &Stop,
) -> CommandResult {
    let transaction = unless_stopped(stop, space.begin()).await?;
    let writing = async {
        while !input.part.is_empty() {
            done.tuples += transaction.write_all(&input.part).await.map_err(before_commit)?.len();
            input = blocking(|| input.with_next_part()).await?;
        }
        Ok::<_, Failure>(())
    };
    if let Err(exit) = unless_stopped(stop, writing).await {
        // The lease would expire anyway, but the transaction uses the host's memory until then.
        let _ = tokio::time::timeout(ABORT_TIMEOUT, transaction.abort()).await;
        return Err(exit);
    }
    Ok(transaction.commit().await?)
}

async fn write_parts(
    mut input: TupleReader,
    space: &Space,
    done: &mut ImportProgress,
    stop: &Stop,
) -> CommandResult {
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
        // The call's outcome does not matter, because its transaction will not be committed.
        (ErrorKind::OutcomeUnknown, _) => {
            Failure::Unconfirmed("the host did not answer in time; nothing was imported".into())
        }
        (_, failure) => failure,
    }
}
