//! A rootcast member with default settings. Every message gets a receipt, and the node says on
//! standard error if any is not complete. With `await=true` it also awaits each of them.
//!
//! With `topics=N`, every node subscribes to N topics and each message goes to the next of them.
//! With `fan_out=N` a parent has at most N children, and with `members=N` the later nodes are guests
//! of the first. With `figures=true` its reports have the figures that failover.py needs.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use harness::{Inbox, Options, System};
use rootcast::{Event, Node, NodeId, PendingReceipt, Settings, Subscription};
use tokio::{sync::mpsc, task::JoinSet};

struct Rootcast {
    node: Node,
    address: String,
    topics: Vec<String>,
    published: usize,
    readers: JoinSet<()>,
    receipts: Option<mpsc::UnboundedSender<PendingReceipt>>,
}

impl System for Rootcast {
    async fn start(options: &Options, earlier: &[&str], inbox: Inbox) -> Result<Self> {
        let mut settings = Settings::lan();
        if let Ok(fan_out) = options.text("fan_out") {
            settings.set("max_fan_out", fan_out)?;
        }
        let mut builder = Node::builder().settings(settings);
        if earlier.len() < options.get("members", usize::MAX)? {
            builder = builder.listen("127.0.0.1:0");
        }
        let builder = earlier
            .iter()
            .take(1)
            .fold(builder, |it, seed| it.join(seed));
        let node = builder.start().await?;
        let address = node
            .local_addr()
            .map_or("guest".into(), |it| it.to_string());

        let topics = Vec::from_iter((0..options.get("topics", 1)?).map(|n| format!("topic{n}")));
        let subscribing = topics.iter().map(|topic| {
            let (node, topic) = (node.clone(), topic.clone());
            async move { node.subscribe(&topic).await }
        });
        let mut readers = JoinSet::new();
        for subscription in JoinSet::from_iter(subscribing).join_all().await {
            readers.spawn(receive(subscription?, node.id(), inbox.clone()));
        }
        let has_figures = options.get("figures", false)?;
        if has_figures {
            tokio::spawn(report_figures(node.clone(), inbox.clone()));
        }
        let awaits = has_figures || options.get("await", false)?;
        let receipts = awaits.then(|| await_receipts(has_figures.then_some(inbox)));
        Ok(Self {
            node,
            address,
            topics,
            published: 0,
            readers,
            receipts,
        })
    }

    fn address(&self) -> String {
        self.address.clone()
    }

    async fn publish(&mut self, payload: Bytes) -> Result<()> {
        if self.published == 0 {
            tokio::spawn(watch_receipts(self.node.clone()));
        }
        let topic = &self.topics[self.published % self.topics.len()];
        self.published += 1;
        let receipt = self.node.publish(topic, payload).await?;
        if let Some(receipts) = &self.receipts {
            receipts.send(receipt)?;
        }
        Ok(())
    }

    fn unsubscribe(&mut self) {
        self.readers.abort_all();
    }
}

async fn receive(mut subscription: Subscription, me: NodeId, inbox: Inbox) {
    while let Some(event) = subscription.next().await {
        match event {
            // The other systems do not hand a node its own messages.
            Event::Message(message) if message.publisher() == me => {}
            Event::Message(message) => inbox.deliver(message.payload()),
            other => eprintln!("rootcast-node: {other:?}"),
        }
    }
}

/// With an inbox, reports how many receipts counted N subscribers as `counted_N`.
fn await_receipts(inbox: Option<Inbox>) -> mpsc::UnboundedSender<PendingReceipt> {
    let (receipts, mut pending) = mpsc::unbounded_channel::<PendingReceipt>();
    tokio::spawn(async move {
        let mut counts = HashMap::new();
        while let Some(receipt) = pending.recv().await {
            if let (Ok(receipt), Some(inbox)) = (receipt.await, &inbox) {
                let count = counts.entry(receipt.subscribers()).or_default();
                *count += 1;
                inbox.set_own(&format!("counted_{}", receipt.subscribers()), *count);
            }
        }
    });
    receipts
}

async fn report_figures(node: Node, inbox: Inbox) {
    loop {
        let stats = node.stats();
        for (name, value) in [
            ("is_root", node.is_root("topic0").is_ok_and(|it| it).into()),
            ("complete", stats.complete()),
            ("moves", stats.moves()),
            ("gaps", stats.gaps()),
        ] {
            inbox.set_own(name, value);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn watch_receipts(node: Node) {
    let mut told = 0;
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let stats = node.stats();
        let others = stats.incomplete() + stats.no_subscribers();
        if std::mem::replace(&mut told, others) != others {
            eprintln!("rootcast-node: {others} receipts are not complete");
        }
    }
}

fn main() -> Result<()> {
    harness::run::<Rootcast>()
}
