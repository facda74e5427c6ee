//! A rootcast member with default settings. It awaits the receipt of every message.
//!
//! With `topics=N`, every node subscribes to N topics and each message goes to the next of them.

use anyhow::{Context, Result};
use bytes::Bytes;
use harness::{Inbox, Options, System};
use rootcast::{Event, Node, NodeId, PendingReceipt, ReceiptStatus, Subscription};
use tokio::{sync::mpsc, task::JoinSet};

struct Rootcast {
    node: Node,
    address: String,
    topics: Vec<String>,
    published: usize,
    receipts: mpsc::UnboundedSender<PendingReceipt>,
}

impl System for Rootcast {
    async fn start(options: &Options, earlier: &[&str], inbox: Inbox) -> Result<Self> {
        let builder = Node::builder().listen("127.0.0.1:0");
        let builder = earlier.iter().take(1).fold(builder, |it, seed| it.join(seed));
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
        let (receipts, pending) = mpsc::unbounded_channel();
        tokio::spawn(await_receipts(pending));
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
        let topic = &self.topics[self.published % self.topics.len()];
        self.published += 1;
        Ok(self.receipts.send(self.node.publish(topic, payload).await?)?)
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

/// Says so whenever the receipts turn from complete to something else, or back.
async fn await_receipts(mut pending: mpsc::UnboundedReceiver<PendingReceipt>) {
    let mut last = ReceiptStatus::Complete;
    while let Some(receipt) = pending.recv().await
        && let Ok(receipt) = receipt.await
    {
        if std::mem::replace(&mut last, receipt.status()) != last {
            eprintln!("rootcast-node: receipts turn {last:?}");
        }
    }
}

fn main() -> Result<()> {
    harness::run::<Rootcast>()
}
