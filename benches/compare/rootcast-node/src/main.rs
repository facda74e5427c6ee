//! A rootcast member with default settings. Every message gets a receipt, and the node says on
//! standard error if any is not complete. With `await=true` it also awaits each of them.
//!
//! With `topics=N`, every node subscribes to N topics and each message goes to the next of them.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use harness::{Inbox, Options, System};
use rootcast::{Event, Node, NodeId, PendingReceipt, Subscription};
use tokio::{sync::mpsc, task::JoinSet};

struct Rootcast {
    node: Node,
    address: String,
    topics: Vec<String>,
    published: usize,
    receipts: Option<mpsc::UnboundedSender<PendingReceipt>>,
}

impl System for Rootcast {
    async fn start(options: &Options, earlier: &[&str], inbox: Inbox) -> Result<Self> {
        let builder = Node::builder().listen("127.0.0.1:0");
        let builder = earlier
            .iter()
            .take(1)
            .fold(builder, |it, seed| it.join(seed));
        let node = builder.start().await?;
        let address = node.local_addr().context("a member listens")?.to_string();

        let topics = Vec::from_iter((0..options.get("topics", 1)?).map(|n| format!("topic{n}")));
        let subscribing = topics.iter().map(|topic| {
            let (node, topic) = (node.clone(), topic.clone());
            async move { node.subscribe(&topic).await }
        });
        for subscription in JoinSet::from_iter(subscribing).join_all().await {
            tokio::spawn(receive(subscription?, node.id(), inbox.clone()));
        }
        let receipts = options.get("await", false)?.then(await_receipts);
        Ok(Self {
            node,
            address,
            topics,
            published: 0,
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

fn await_receipts() -> mpsc::UnboundedSender<PendingReceipt> {
    let (receipts, mut pending) = mpsc::unbounded_channel::<PendingReceipt>();
    tokio::spawn(async move {
        while let Some(receipt) = pending.recv().await {
            receipt.await.ok();
        }
    });
    receipts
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
