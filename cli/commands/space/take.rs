//! `space take`. A tuple that has left the space is printed, or else put back.
//!
//! So a call that removes tuples is never cut short. Printing follows the commit, as a tuple printed
//! before it would be given out again if the host crashed.

use std::{
    io::{self, Write},
    slice,
    time::Duration,
};

use rootcast_space::{
    Entry, Error, Space, Template, Union,
    patient::{self, Taking},
};

use super::{Halt, Visit, args::Find, lines, read::no_match, text};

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
    match patient::take(union, template, wait, visit.stop.requested()).await? {
        Taking::Taken(entry) => Ok(entry),
        Taking::InDoubt(entry, error) => {
            visit.console.note(format_args!("in doubt: {}", entry.tuple()));
            Err(error.into())
        }
        Taking::NoMatch => Err(no_match(Some(wait)).into()),
        Taking::Stopped => Err(Halt::Stopped),
    }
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
