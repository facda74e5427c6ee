//! `space read`, `count` and `export`, which change nothing and so can stop at any moment.

use std::time::Duration;

use humantime::format_duration;
use rootcast_space::{Error, Space, Template};

use super::{
    args::{CountArgs, FindArgs, TargetArgs},
    lines, text,
};
use crate::{
    console::Console,
    context::{CommandContext, CommandResult, EarlyExit, unless_stopped},
    failure::Failure,
};

/// How many tuples are fetched at a time.
const WINDOW: usize = 1000;

pub async fn read(args: FindArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    let template = text::template(&args, cx.stop).await?;
    let union = cx.open_union(&args.query.target, &args.also).await?;
    let console = &mut *cx.console;
    let reading = async {
        let one = match args.wait {
            Some(wait) => {
                Some(union.read_within(&template, wait).await?.ok_or(no_match(args.wait))?)
            }
            None if args.all => None,
            None => union.read(&template).await?,
        };
        let mut printed = 0;
        for space in union.spaces().iter().filter(|_| args.all) {
            printed += print_all(space, &template, args.ids, console).await?;
        }
        // With `--all --wait`, the tuple that ended the wait may have been taken since. It is printed
        // then, because it did match.
        if printed == 0 {
            console.print_text(&lines::print(&one.ok_or(no_match(None))?, args.ids));
        }
        Ok::<_, Failure>(())
    };
    unless_stopped(cx.stop, reading).await
}

pub async fn count(args: CountArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let template = text::parse(&args.query.template, cx.stop).await?;
    let union = cx.open_union(&args.query.target, &args.also).await?;
    let count = unless_stopped(cx.stop, union.count(&template)).await?;
    cx.console.print_line(count);
    Ok(())
}

pub async fn export(target: TargetArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    let (space, everything) = (cx.open(&target).await?, Template::new([]));
    let printing = print_all(&space, &everything, true, cx.console);
    let printed = unless_stopped(cx.stop, printing).await;
    if let Err(EarlyExit::Stopped) = printed {
        cx.console.note("stopped: the export is not whole");
    }
    printed.map(drop)
}

/// Returns how many tuples it printed.
async fn print_all(
    space: &Space,
    template: &Template,
    as_objects: bool,
    console: &mut Console,
) -> Result<usize, Error> {
    let (mut entries, mut printed) = (space.iter(template, WINDOW).await?, 0);
    while let Some(entry) = entries.next_entry().await? {
        console.print_text(&lines::print(&entry, as_objects));
        printed += 1;
        if printed % WINDOW == 0 {
            console.flush();
        }
        console.wait_for_capacity().await;
    }
    console.flush();
    Ok(printed)
}

pub fn no_match(wait: Option<Duration>) -> Failure {
    Failure::NotFound(match wait {
        Some(wait) => format!("no tuple matched within {}", format_duration(wait)),
        None => "no tuple matches".into(),
    })
}
