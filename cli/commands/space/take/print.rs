//! `space take` without a command: writes one tuple at a time, and removes those that were delivered.

use std::{pin::pin, time::Duration};

use rootcast_clock::{Instant, timeout_at};
use rootcast_space::{Entry, Error, ErrorKind, HeldTuples, Transaction};

use super::{TupleSource, not_removed};
use crate::{
    commands::space::{args::FindArgs, lines, read::no_match},
    console::{Console, is_output_closed},
    context::{CommandContext, CommandResult, EarlyExit},
    failure::{Failure, printable},
};

/// The most tuples that `--all` holds at a time, and so the most that a SIGKILL can leave both printed
/// and in their space.
const MAX_BATCH: usize = 100;
/// Tuples that the reader has not reached by this time are released, so that a slow reader does not
/// keep them from other takers.
const BATCH_TIME: Duration = Duration::from_millis(100);

pub async fn run(args: &FindArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    let mut delivered = 0;
    match take(args, &mut delivered, cx).await {
        // Exit code 0 means that a tuple was taken, so a shell loop around this command would spin.
        Err(EarlyExit::Stopped) if delivered == 0 && is_output_closed() => {
            Err(Failure::Other("standard output is closed; nothing was taken".into()).into())
        }
        outcome => outcome,
    }
}

async fn take(
    args: &FindArgs,
    delivered: &mut usize,
    cx: &mut CommandContext<'_>,
) -> CommandResult {
    let source = TupleSource::open(args, cx).await?;
    let mut held = source.hold(1, args.wait).await?.ok_or_else(|| no_match(args.wait))?;
    loop {
        let count = deliver(held, args.ids, cx.console).await?;
        *delivered += count;
        if count == 0 {
            return Err(EarlyExit::Stopped);
        } else if !args.all {
            return Ok(());
        }
        match source.hold(MAX_BATCH.min(2 * count), None).await? {
            Some(next) => held = next,
            None => return Ok(()),
        }
    }
}

/// Returns how many were delivered, and have left their space. The others are free again.
async fn deliver(
    mut held: HeldTuples,
    with_ids: bool,
    console: &mut Console,
) -> Result<usize, Failure> {
    let (deadline, mut delivered) = (Instant::now() + BATCH_TIME, 0);
    while let Some(entry) = held.entries.get(delivered) {
        let mut delivery = pin!(console.deliver(lines::print(entry, with_ids).into()));
        let is_delivered = match timeout_at(deadline, &mut delivery).await {
            Ok(is_delivered) => is_delivered,
            Err(_) => {
                // After an error they stay in `entries`, so the release is retried before the
                // commit.
                let _ = release(&held.transaction, &mut held.entries, delivered + 1).await;
                delivery.await
            }
        };
        if !is_delivered {
            break;
        }
        delivered += 1;
    }
    if delivered == 0 {
        held.abort().await;
        return Ok(0);
    }
    let removing = async {
        release(&held.transaction, &mut held.entries, delivered).await?;
        held.transaction.commit().await
    };
    removing.await.map_err(|error| Failure::Unconfirmed(printable(&not_removed(&error))))?;
    Ok(delivered)
}

/// Frees all but the first `kept` of the transaction's entries.
async fn release(
    transaction: &Transaction,
    entries: &mut Vec<Entry>,
    kept: usize,
) -> Result<(), Error> {
    if entries.len() > kept {
        match transaction.release(&Vec::from_iter(entries[kept..].iter().map(Entry::id))).await {
            // A restarted host answers `NotFound` to the repeat of a release that it has done.
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => entries.truncate(kept),
        }
    }
    Ok(())
}
