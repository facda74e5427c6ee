//! `rootcast sub`: prints the messages of some topics or patterns, and every gap among them. As a
//! worker of a queue group it may give them to a command instead.

mod not_evaluable;
mod reader;

use std::time::Duration;

use futures_util::future::try_join_all;
use rootcast_formats::parse_duration;

use self::reader::SubscriptionReader;
use crate::{
    context::{CommandContext, CommandResult, ready_line, unless_stopped},
    flags::{FilterFlags, NodeFlags},
    patterns,
    worker::{Worker, WorkerArgs},
};

#[derive(clap::Args)]
#[command(mut_arg("command", |command| command.requires("queue")))]
pub struct SubscribeArgs {
    /// A path such as prices/eur, in which * is any one level and a final ** is one or more
    #[arg(value_name = "PATTERN", required = true)]
    pub patterns: Vec<String>,
    /// Exit after N messages, or with code 5 at the first gap
    #[arg(long, value_name = "N")]
    pub count: Option<u64>,
    /// Begin with what was published up to this long ago, as far as it is still retained
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, conflicts_with = "queue")]
    pub since: Option<Duration>,
    /// Never hold publishers back: a reader that falls far behind gets a gap instead
    #[arg(long, conflicts_with = "queue")]
    pub never_slow: bool,
    #[command(flatten)]
    pub filtering: FilterFlags,
    #[command(flatten)]
    pub worker: WorkerArgs,
    #[command(flatten)]
    pub flags: NodeFlags,
}

pub async fn run(mut args: SubscribeArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    args.patterns.sort();
    args.patterns.dedup();
    // Patterns share one subscription, so that a message that matches two is printed once. Plain
    // topics cannot overlap, so each subscribes on its own tree.
    let are_topics = args.patterns.iter().all(|text| cx.config.settings.check_topic(text).is_ok());
    let groups = args.patterns.chunks(if are_topics { 1 } else { usize::MAX });
    let interests = Vec::from_iter(groups.map(|group| {
        let interest = args.filtering.interest(group).since(args.since.unwrap_or_default());
        if args.never_slow { interest.never_slow() } else { interest }
    }));
    interests.iter().try_for_each(|interest| interest.check(&cx.config.settings))?;
    let worker = Worker::new(&args.worker, cx.stop, cx.config.timeout)?;
    if worker.is_none() {
        cx.console.stop_with_output()?;
    }
    patterns::hint(&args.patterns, cx.console);
    let node = cx.join().await?;
    let subscribing = try_join_all(interests.into_iter().map(|it| node.subscribe(it)));
    let subscriptions = unless_stopped(cx.stop, subscribing).await?;
    cx.console.note(ready_line(&node, &cx.http));

    let mut reader = SubscriptionReader::new(subscriptions, args.count, cx.console, cx.stop);
    let outcome = match (&worker, &args.filtering.queue) {
        (Some(worker), _) => reader.run_jobs(worker, cx.config.json).await,
        (None, Some(_)) => reader.print_jobs(cx.config.json).await,
        (None, None) => reader.print_all().await,
    };
    reader.unsubscribe();
    Ok(outcome?)
}
