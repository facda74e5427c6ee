//! `space take`. A tuple that has left the space is printed, or else put back.
//!
//! So a call that removes tuples is never cut short. A wait must be, and therefore takes within a
//! transaction: until that commits, to stop or to die costs nothing. Printing follows the commit, as a
//! tuple printed before it would be given out again if the host crashed.

use std::{
    io::{self, Write},
    slice,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rootcast_space::{Entry, Error, ErrorKind, Space, Template, Transaction, Union};
use tokio::{task::yield_now, time::timeout};

use super::{ABORT_TIMEOUT, Halt, Visit, args::Find, lines, read::no_match, text};
use crate::failure::Failure;

/// How many tuples `--all` has in hand at a time, and so the most that a SIGKILL can cost.
const BATCH: usize = 100;

pub async fn run(args: Find, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let template = text::template(&args, visit.stop).await?;
    let union = visit.open_union(&args.query.target, &args.also).await?;
    let one = match args.wait {
        Some(wait) => Some(wait_for(&union, &template, wait, visit).await?),
        None if args.all => None,
        None => union.take(&template).await?,
    };
    let mut has_taken = one.is_some();
    for space in union.spaces() {
        if let Some(entry) = one.as_ref().filter(|entry| entry.space() == space.name()) {
            hand_over(slice::from_ref(entry), space, args.ids, visit).await?;
        }
    }
    for space in union.spaces().iter().filter(|_| args.all) {
        loop {
            if visit.stop.is_requested() {
                return Err(Halt::Stopped);
            }
            let batch = space.take_up_to(&template, BATCH).await?;
            if batch.is_empty() {
                break;
            }
            has_taken = true;
            hand_over(&batch, space, args.ids, visit).await?;
        }
    }
    if has_taken { Ok(()) } else { Err(no_match(None).into()) }
}

async fn wait_for(
    union: &Union,
    template: &Template,
    wait: Duration,
    visit: &mut Visit<'_>,
) -> Result<Entry, Halt> {
    use ErrorKind::*;
    let began = Instant::now();
    loop {
        let (left, mut open) = (wait.saturating_sub(began.elapsed()), Vec::new());
        let held = visit.stop.interrupts(hold(union, template, left, &mut open)).await;
        let holder = held.iter().flatten().flatten().next().and_then(|entry| {
            open.iter().position(|transaction| transaction.name() == entry.space())
        });
        let committed = match holder {
            Some(index) => open.swap_remove(index).commit().await,
            None => Ok(()),
        };
        // A wait that was cut short gives up its place in line from a task, which goes first.
        yield_now().await;
        let _ = timeout(ABORT_TIMEOUT, join_all(open.into_iter().map(Transaction::abort))).await;

        let error = match (held.ok_or(Halt::Stopped)?, committed) {
            (Ok(found), Ok(())) => return Ok(found.ok_or(no_match(Some(wait)))?),
            (Ok(Some(entry)), Err(error)) if error.kind() == OutcomeUnknown => {
                visit.console.note(format_args!("in doubt: {}", entry.tuple()));
                return Err(error.into());
            }
            (Err(error), _) | (_, Err(error)) => error,
        };
        // Nothing was taken. The host has restarted, or may do so within the wait.
        match error.kind() {
            Aborted if !left.is_zero() => {}
            NoHost | Timeout | OutcomeUnknown | SeveralHosts if began.elapsed() < wait => {}
            OutcomeUnknown => {
                let why = "the host did not answer in time; nothing was taken";
                return Err(Failure::Unconfirmed(why.into()).into());
            }
            _ => return Err(error.into()),
        }
    }
}

/// Takes within a transaction on each space, and leaves those in `open`. Cancel-safe.
async fn hold(
    union: &Union,
    template: &Template,
    wait: Duration,
    open: &mut Vec<Transaction>,
) -> Result<Option<Entry>, Error> {
    for space in union.spaces() {
        open.push(space.begin().await?);
    }
    Union::from_iter(open.iter().map(|it| Space::clone(it))).take_within(template, wait).await
}

/// One at a time, so that it is known which the output has not taken.
async fn hand_over(
    entries: &[Entry],
    space: &Space,
    as_objects: bool,
    visit: &mut Visit<'_>,
) -> Result<(), Halt> {
    for (index, entry) in entries.iter().enumerate() {
        visit.console.print_text(&lines::print(entry, as_objects));
        if !visit.console.is_written().await {
            put_back(&entries[index..], space, visit).await?;
            return Err(Halt::Stopped);
        }
    }
    Ok(())
}

async fn put_back(entries: &[Entry], space: &Space, visit: &mut Visit<'_>) -> Result<(), Error> {
    if let Err(error) = space.write_all(entries.iter().map(Entry::tuple)).await {
        // Not through the console, whose thread may be stuck on standard output.
        for entry in entries {
            let _ = write!(io::stderr(), "not put back: {}", lines::print(entry, true));
        }
        return Err(error);
    }
    let count = entries.len();
    visit.console.note(format_args!("put back {count}, which standard output did not take"));
    Ok(())
}
