//! `rootcast demo`: a cluster on loopback loses a topic's root while messages are being published,
//! and loses no message.
//!
//! Every figure printed is counted from what the subscriptions and the receipts yielded.

pub mod live;
mod sequence;
mod subscriber;

use std::{fmt, path::PathBuf, time::Duration};

use futures_util::future::{join, join_all, try_join_all};
use rootcast::{Node, ReceiptStatus};
use serde::Serialize;
use tokio::time::{Instant, sleep_until, timeout};

use self::subscriber::SubscriberStats;
use crate::{console::Console, failure::Failure, flags::parse_bool, stop::Stop};

const MEMBERS: usize = 8;
const TOPIC: &str = "demo/numbers";
const MESSAGES: u32 = 3000;
const CRASH_AFTER: u32 = 1000;
const INTERVAL: Duration = Duration::from_millis(1);
/// Keeps even a failed demo within 20 s.
const TIMEOUT: Duration = Duration::from_secs(18);

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Keep the cluster running, and serve a dashboard here from which to crash its nodes
    #[arg(long, value_name = "ADDR")]
    pub http: Option<String>,
    /// Allow an address other than loopback without a token
    #[arg(long, value_name = "BOOL", value_parser = parse_bool, requires = "http")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub open: Option<bool>,
    /// A TOML file with settings, and tokens or a certificate for the dashboard
    #[arg(long, value_name = "FILE", requires = "http")]
    pub config: Option<PathBuf>,
}

/// The counts of all subscribers together.
#[derive(Default, Serialize)]
struct DemoResult {
    published: u64,
    complete: u64,
    subscribers: u64,
    expected: u64,
    delivered: u64,
    lost: u64,
    duplicates: u64,
    out_of_order: u64,
    gaps: u64,
    longest_silence_ms: u128,
}

struct Demo<'a> {
    console: &'a mut Console,
    began: Instant,
    result: DemoResult,
}

pub async fn run(console: &mut Console, stop: &Stop) -> Result<(), Failure> {
    let mut demo = Demo { console, began: Instant::now(), result: DemoResult::default() };
    let (mut members, mut all_stats) = (Vec::new(), Vec::new());
    let finished =
        stop.interrupts(timeout(TIMEOUT, demo.run_cluster(&mut members, &mut all_stats))).await;
    let outcome = match finished {
        None => Ok(()),
        Some(Ok(finished)) => finished.and_then(|()| demo.conclude(&all_stats)),
        Some(Err(_)) => demo
            .conclude(&all_stats)
            .and(Err(Failure::Other(format!("the demo did not finish within {TIMEOUT:?}")))),
    };
    // The whole cluster ends here, so no node needs an orderly leave.
    join_all(members.iter().map(Node::abort)).await;
    outcome
}

impl Demo<'_> {
    async fn run_cluster(
        &mut self,
        members: &mut Vec<Node>,
        all_stats: &mut Vec<SubscriberStats>,
    ) -> Result<(), Failure> {
        for _ in 0..MEMBERS {
            let mut builder = Node::builder().listen("127.0.0.1:0");
            if let Some(seed) = members.first().and_then(Node::local_addr) {
                builder = builder.join(seed);
            }
            members.push(builder.start().await?);
        }
        self.log(format!("{MEMBERS} members have formed a ring over QUIC on loopback"));

        let root = members.iter().position(|member| matches!(member.is_root(TOPIC), Ok(true)));
        let root =
            members.remove(root.ok_or_else(|| Failure::Other("the topic has no root".into()))?);
        let (publisher, subscribers) = (&members[0], &members[1..]);
        let mut subscriptions =
            try_join_all(subscribers.iter().map(|member| member.subscribe(TOPIC))).await?;
        self.log(format!(
            "{} subscribe to {TOPIC}, whose root is {}",
            subscribers.len(),
            name(&root)
        ));

        all_stats.resize_with(subscribers.len(), SubscriberStats::default);
        let readers = all_stats.iter_mut().zip(&mut subscriptions);
        let reading = join_all(readers.map(|(stats, events)| stats.follow(events, MESSAGES)));
        join(self.publish(publisher, &root), reading).await.0?;

        // A duplicate could come after the last message.
        for (stats, subscription) in all_stats.iter_mut().zip(&mut subscriptions) {
            while let Some(event) = subscription.try_next() {
                stats.count(&event);
            }
        }
        if let Some(successor) =
            members.iter().find(|member| matches!(member.is_root(TOPIC), Ok(true)))
        {
            self.log(format!("the root is now {}", name(successor)));
        }
        Ok(())
    }

    async fn publish(&mut self, publisher: &Node, root: &Node) -> Result<(), Failure> {
        self.log(format!("{} publishes {MESSAGES} numbered messages", name(publisher)));
        let began = Instant::now();
        let mut receipts = Vec::new();
        for number in 0..MESSAGES {
            sleep_until(began + INTERVAL * number).await;
            if number == CRASH_AFTER {
                root.abort().await;
                self.log(format!(
                    "the root has CRASHED after message {number}; publishing goes on"
                ));
            }
            receipts.push(publisher.publish(TOPIC, number.to_be_bytes()).await?);
            self.result.published += 1;
        }
        self.log("all are published; receipts wait out the grace period that follows a crash");
        for receipt in receipts {
            self.result.complete += u64::from(receipt.await?.status() == ReceiptStatus::Complete);
        }
        let DemoResult { published, complete, .. } = self.result;
        self.log(match published - complete {
            0 => format!("all {complete} receipts are complete"),
            rest => {
                format!("{complete} receipts are complete; {rest} cannot vouch for the dead root")
            }
        });
        Ok(())
    }

    fn conclude(&mut self, all_stats: &[SubscriberStats]) -> Result<(), Failure> {
        let result = &mut self.result;
        for stats in all_stats {
            result.subscribers += 1;
            result.expected += result.published;
            result.delivered += stats.counts.delivered;
            result.lost += result.published.saturating_sub(stats.counts.delivered);
            result.duplicates += stats.counts.duplicates;
            result.out_of_order += stats.counts.out_of_order;
            result.gaps += stats.gaps;
            result.longest_silence_ms =
                result.longest_silence_ms.max(stats.longest_silence.as_millis());
        }
        self.console.print_result(&result, &result);
        self.console.flush();
        match result.lost + result.duplicates + result.out_of_order + result.gaps {
            0 => Ok(()),
            _ => Err(Failure::Other("not every message arrived exactly once and in order".into())),
        }
    }

    fn log(&mut self, what: impl fmt::Display) {
        self.console.note(format!("{:5.2} s  {what}", self.began.elapsed().as_secs_f64()));
    }
}

fn name(member: &Node) -> String {
    let addr = member.local_addr().map(|addr| format!(" on {addr}")).unwrap_or_default();
    format!("{:.8}{addr}", member.id().to_string())
}

impl fmt::Display for DemoResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "published        {}", self.published)?;
        writeln!(f, "subscribers      {}", self.subscribers)?;
        writeln!(f, "delivered        {} of {}", self.delivered, self.expected)?;
        writeln!(f, "lost             {}", self.lost)?;
        writeln!(f, "duplicates       {}", self.duplicates)?;
        writeln!(f, "out of order     {}", self.out_of_order)?;
        writeln!(f, "gaps             {}", self.gaps)?;
        write!(f, "longest silence  {} ms", self.longest_silence_ms)
    }
}
