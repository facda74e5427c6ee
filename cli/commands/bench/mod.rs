//! `rootcast bench`: sends a flow of messages through a running cluster and back to this process.
//!
//! Its publisher and its subscribers are separate nodes that share this process's clock, so no two
//! hosts' clocks are compared.

mod args;
mod report;
mod subscriber;

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use rootcast::{Node, Settings};
use tokio::time::{Instant, sleep_until, timeout};

use self::subscriber::{BenchSubscriber, PayloadHeader, ReceiveStats};
pub use self::{args::Args, report::BenchReport};
use super::receipts::ReceiptCounter;
use crate::{
    config::Config, console::Console, failure::Failure, join, progress::progress_bar,
    records::OutputRecord, stop::Stop,
};

/// How far the publisher may run ahead of its receipts. It is well above the windows on the way, and
/// small enough that the run ends soon after its time.
const AHEAD_BYTES: usize = 16 << 20;
/// How often the receipts are counted and the bar is moved.
const TICK: Duration = Duration::from_millis(50);

pub async fn run(
    args: Args,
    mut config: Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    config.settings = with_short_queue(config.settings);
    let builder = join::builder(&config);
    args.topic.iter().try_for_each(|topic| config.settings.check_topic(topic))?;
    args.check(config.settings.get_max_payload())?;
    let Some(publisher) = stop.interrupts(join::start(builder, &config)).await.transpose()? else {
        return Ok(());
    };
    let mut guests = Vec::new();
    let outcome = measure((&args, &config), &publisher, &mut guests, console, stop).await;
    let left = join_all(guests.iter().map(Node::shutdown)).await;
    let left = join::leave(&publisher, &config).await.and(left.into_iter().collect());
    outcome.and(left.map_err(Failure::from))
}

/// Lowers `retention_bytes` to [`AHEAD_BYTES`], unless the user has set it or the largest payload
/// needs more.
fn with_short_queue(settings: Settings) -> Settings {
    let budget = |settings: &Settings| settings.get("retention_bytes");
    let short = settings.clone().retention_bytes(AHEAD_BYTES);
    let is_default = budget(&settings) == budget(&Settings::default());
    if is_default && short.check().is_ok() { short } else { settings }
}

async fn measure(
    (args, config): (&Args, &Config),
    publisher: &Node,
    guests: &mut Vec<Node>,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let topic = args.topic.clone().unwrap_or_else(|| format!("bench/{}", publisher.id()));
    let subscribing = async {
        for index in 0..args.subscribers {
            guests.push(join::guest(config, publisher, index.into()).start().await?);
        }
        try_join_all(guests.iter().map(|guest| guest.subscribe(&topic))).await
    };
    let Some(subscriptions) = stop.interrupts(subscribing).await.transpose()? else {
        return Ok(());
    };

    let began = Instant::now();
    let spawn = |subscription| BenchSubscriber::spawn(subscription, publisher.id(), began);
    let subscribers = Vec::from_iter(subscriptions.into_iter().map(spawn));
    let mut receipts = ReceiptCounter::expecting(0);
    let whole_job = async {
        let limit = args.duration.saturating_add(config.timeout);
        let publishing = timeout(limit, publish(args, (publisher, &topic), began, &mut receipts));
        let blocked = || Failure::Unconfirmed("publishing was blocked past --timeout".into());
        publishing.await.map_err(|_| blocked())??;
        receipts.wait(config.timeout).await;
        Ok(())
    };
    let finished = stop.interrupts(whole_job).await;
    if finished.is_none() {
        receipts.wait_briefly(config.timeout).await;
    }
    let elapsed = began.elapsed();
    receipts.close();

    let mut received = ReceiveStats::default();
    for subscriber in subscribers {
        received.merge(subscriber.finish(receipts.complete_run()).await?);
    }
    let report = BenchReport::new(args.size, elapsed, &receipts, &received, &publisher.stats());
    console.print(&OutputRecord::Bench(&report));
    received.check_order()?;
    finished.map_or(Ok(()), |finished| finished.and(received.check_gaps()).and(receipts.outcome()))
}

async fn publish(
    args: &Args,
    (node, topic): (&Node, &str),
    began: Instant,
    receipts: &mut ReceiptCounter,
) -> Result<(), Failure> {
    let millis = |time: Duration| time.as_millis().try_into().unwrap_or(u64::MAX);
    let bar = progress_bar(millis(args.duration), "{wide_bar} {percent:>3}% {msg}");
    let (mut payload, mut next_tick) = (vec![0; args.size], Duration::ZERO);
    for number in 0.. {
        let due = args.rate.map_or(0.0, |rate| number as f64 / f64::from(rate));
        let (due, mut elapsed) = (Duration::from_secs_f64(due), began.elapsed());
        if elapsed.max(due) >= args.duration && number > 0 {
            break;
        }
        if due > elapsed {
            sleep_until(began + due).await;
            elapsed = began.elapsed();
        }
        PayloadHeader { number, published: elapsed }.write(&mut payload);
        receipts.add(node.publish(topic, &payload).await?);
        // With a receipt still open, this also tells the node that its receipts are awaited.
        if elapsed >= next_tick {
            next_tick = elapsed + TICK;
            receipts.wait_for_capacity().await;
            bar.set_position(millis(elapsed));
            bar.set_message(format!("{number} published"));
        }
    }
    // A paced run lasts for its whole time, so that its rate is the one asked for.
    sleep_until(began + args.duration).await;
    Ok(())
}
