//! `rootcast sub`: prints the messages of some topics or patterns, and every gap among them. As a
//! worker of a queue group it may give them to a command instead.

mod not_evaluable;
mod reader;

use futures_util::future::try_join_all;
use rootcast::{Interest, Node};

use self::reader::SubscriptionReader;
use crate::{
    args::SubscribeArgs, config::Config, console::Console, failure::Failure, join, patterns,
    stop::Stop, worker::Worker,
};

pub async fn run(
    mut args: SubscribeArgs,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    args.patterns.sort();
    args.patterns.dedup();
    // Plain topics cannot overlap, and their own trees bring nothing else.
    let are_topics = args.patterns.iter().all(|text| config.settings.check_topic(text).is_ok());
    let groups = args.patterns.chunks(if are_topics { 1 } else { usize::MAX });
    let interests = Vec::from_iter(groups.map(|group| {
        let interest = args.filtering.interest(group).since(args.since.unwrap_or_default());
        if args.never_slow { interest.never_slow() } else { interest }
    }));
    interests.iter().try_for_each(|interest| interest.check(&config.settings))?;
    let worker = Worker::new(&args.worker, stop, config.timeout)?;
    if worker.is_none() {
        console.stop_with_output()?;
    }
    patterns::hint(&args.patterns, console);
    let Some(node) =
        stop.interrupts(join::start(join::builder(config), config)).await.transpose()?
    else {
        return Ok(());
    };
    let outcome = follow(&node, interests, worker, (&args, config), console, stop).await;
    console.flush();
    outcome.and(join::leave(&node, config).await.map_err(Failure::from))
}

async fn follow(
    node: &Node,
    interests: Vec<Interest>,
    worker: Option<Worker>,
    (args, config): (&SubscribeArgs, &Config),
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let subscribing = try_join_all(interests.into_iter().map(|it| node.subscribe(it)));
    let Some(subscriptions) = stop.interrupts(subscribing).await.transpose()? else {
        return Ok(());
    };
    console.note(join::ready_line(node, config));

    let mut reader = SubscriptionReader::new(subscriptions, args.count, console, stop);
    let outcome = match (&worker, &args.filtering.queue) {
        (Some(worker), _) => reader.run_jobs(worker, config.json).await,
        (None, Some(_)) => reader.print_jobs(config.json).await,
        (None, None) => reader.print_all().await,
    };
    reader.unsubscribe();
    outcome
}
