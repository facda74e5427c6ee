//! `rootcast demo`: a cluster on loopback loses a topic's root while messages are being published,
//! and loses no message.
//!
//! Every figure printed is counted from what the subscriptions and the receipts yielded.

pub mod live;
mod sequence;
mod tally;

use std::{fmt, time::Duration};

use futures_util::future::{join, join_all, try_join_all};
use rootcast::{Node, ReceiptStatus};
use serde::Serialize;
use tokio::time::{Instant, sleep_until, timeout};

use self::tally::Tally;
use crate::{console::Console, failure::Failure, records::OutputRecord, stop::Stop};

const MEMBERS: usize = 8;
const TOPIC: &str = "demo/numbers";
const MESSAGES: u32 = 3000;
const CRASH_AFTER: u32 = 1000;
const INTERVAL: Duration = Duration::from_millis(1);
/// Keeps even a failed demo within 20 s.
const TIMEOUT: Duration = Duration::from_secs(18);

/// The counts of all subscribers together.
#[derive(Default, Serialize)]
pub struct DemoResult {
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
    let (mut members, mut tallies) = (Vec::new(), Vec::new());
    let finished =
        stop.interrupts(timeout(TIMEOUT, demo.run_cluster(&mut members, &mut tallies))).await;
    let outcome = match finished {
        None => Ok(()),
        Some(Ok(finished)) => finished.and_then(|()| demo.conclude(&tallies)),
        Some(Err(_)) => demo
            .conclude(&tallies)
            .and(Err(Failure::Other(format!("the demo did not finish within {TIMEOUT:?}")))),
    };
    // The whole cluster ends here, so there is nobody to hand anything over to.
    join_all(members.iter().map(Node::abort)).await;
    outcome
}

impl Demo<'_> {
    async fn run_cluster(
        &mut self,
        members: &mut Vec<Node>,
        tallies: &mut Vec<Tally>,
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

        tallies.resize_with(subscribers.len(), Tally::default);
        let readers = tallies.iter_mut().zip(&mut subscriptions);
        let reading = join_all(readers.map(|(tally, events)| tally.follow(events, MESSAGES)));
        join(self.publish(publisher, &root), reading).await.0?;

        // A duplicate could come after the last message.
        for (tally, subscription) in tallies.iter_mut().zip(&mut subscriptions) {
            while let Some(event) = subscription.try_next() {
                tally.count(&event);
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

    fn conclude(&mut self, tallies: &[Tally]) -> Result<(), Failure> {
        let result = &mut self.result;
        for tally in tallies {
            result.subscribers += 1;
            result.expected += result.published;
            result.delivered += tally.counts.delivered;
            result.lost += result.published.saturating_sub(tally.counts.delivered);
            result.duplicates += tally.counts.duplicates;
            result.out_of_order += tally.counts.out_of_order;
            result.gaps += tally.gaps;
            result.longest_silence_ms =
                result.longest_silence_ms.max(tally.longest_silence.as_millis());
        }
        self.console.print(&OutputRecord::Demo(result));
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
