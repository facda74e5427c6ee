//! `rootcast bench`: sends a flow of messages through a running cluster and back to this process.
//!
//! Its publisher and its subscribers are separate nodes that share this process's clock, so no two
//! hosts' clocks are compared.

mod args;
mod report;
mod subscriber;

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use rootcast::{Builder, Node, PeerState, Settings};
use tokio::time::{Instant, sleep_until, timeout};

pub use self::args::BenchArgs;
use self::{
    report::BenchReport,
    subscriber::{BenchSubscriber, PayloadHeader, ReceiveStats},
};
use super::receipts::ReceiptCounter;
use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    failure::Failure,
    progress::progress_bar,
};

/// How far the publisher may run ahead of its receipts. It is well above the flow-control windows, and
/// small enough that the run ends soon after its time.
const AHEAD_BYTES: usize = 16 << 20;
/// How often the receipts are counted and the bar is moved.
const TICK: Duration = Duration::from_millis(50);

pub async fn run(args: BenchArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.config.settings = with_short_queue(cx.config.settings.clone());
    args.topic.iter().try_for_each(|topic| cx.config.settings.check_topic(topic))?;
    args.check(cx.config.settings.get_max_payload())?;
    let (publisher, mut guests) = (cx.join().await?, Vec::new());
    let outcome = measure(&args, &publisher, &mut guests, cx).await;
    let left = join_all(guests.iter().map(Node::shutdown)).await;
    outcome.and_then(|()| Ok(left.into_iter().collect::<Result<(), _>>()?))
}

/// A guest in the cluster that `node` has joined. Guests take the members that it knows in turn.
fn guest(builder: Builder, node: &Node, turn: usize) -> Builder {
    let peers = node.peers().into_iter().filter(|peer| peer.state() == PeerState::Alive);
    let members = Vec::from_iter(peers.filter_map(|peer| peer.addr()));
    let host = turn.checked_rem(members.len()).map(|index| members[index]).or(node.local_addr());
    host.into_iter().fold(builder, Builder::join)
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
    args: &BenchArgs,
    publisher: &Node,
    guests: &mut Vec<Node>,
    cx: &mut CommandContext<'_>,
) -> CommandResult {
    let topic = args.topic.clone().unwrap_or_else(|| format!("bench/{}", publisher.id()));
    let subscribing = async {
        for index in 0..args.subscribers {
            guests.push(guest(cx.builder(), publisher, index.into()).start().await?);
        }
        try_join_all(guests.iter().map(|guest| guest.subscribe(&topic))).await
    };
    let subscriptions = unless_stopped(cx.stop, subscribing).await?;

    let began = Instant::now();
    let spawn = |subscription| BenchSubscriber::spawn(subscription, publisher.id(), began);
    let subscribers = Vec::from_iter(subscriptions.into_iter().map(spawn));
    let mut receipts = ReceiptCounter::expecting(0);
    let whole_job = async {
        let limit = args.duration.saturating_add(cx.config.timeout);
        let publishing = timeout(limit, publish(args, publisher, &topic, began, &mut receipts));
        let blocked = || Failure::Unconfirmed("publishing was blocked past --timeout".into());
        publishing.await.map_err(|_| blocked())??;
        receipts.wait(publisher, cx.config.timeout).await;
        Ok(())
    };
    let finished = cx.stop.interrupts(whole_job).await;
    if finished.is_none() {
        receipts.wait_briefly(publisher, cx.config.timeout).await;
    }
    let elapsed = began.elapsed();
    receipts.close();
    cx.stop.interrupts(receipts.name_nodes(publisher)).await;

    let mut received = ReceiveStats::default();
    for subscriber in subscribers {
        received.merge(subscriber.finish(receipts.complete_run()).await?);
    }
    let report = BenchReport::new(args.size, elapsed, &receipts, &received, &publisher.stats());
    cx.console.print_result(&report, &report);
    received.check_order()?;
    finished.map_or(Ok(()), |it| Ok(it.and(received.check_gaps()).and(receipts.outcome())?))
}

async fn publish(
    args: &BenchArgs,
    node: &Node,
    topic: &str,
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
        // Polling an open receipt also tells the node that receipts are being awaited.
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
