//! `rootcast pub`: publishes its input without waiting on any one receipt, then waits for them all.

use rootcast::{Bytes, Content, Node};

use super::receipts::ReceiptCounter;
use crate::{
    args::PublishArgs, config::Config, console::Console, failure::Failure, input::Input, join,
    records::OutputRecord, stop::Stop,
};

pub async fn run(
    args: PublishArgs,
    config: &Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let PublishArgs { topic, payload, metadata, expect, .. } = args;
    config.settings.check_topic(&topic)?;
    let metadata = metadata.into_content()?;
    let mut receipts = ReceiptCounter::expecting(expect.unwrap_or(0));
    let Some((node, mut input)) =
        stop.interrupts(join::with_input(config, payload)).await.transpose()?
    else {
        console.print(&OutputRecord::Published(receipts.totals()));
        return Ok(());
    };

    let whole_job = async {
        // What went before an unreadable part of the input still deserves its receipts.
        let published =
            publish_all(&node, &topic, metadata, &mut input, &mut receipts, console).await;
        receipts.wait(config.timeout).await;
        published
    };
    let finished = stop.interrupts(whole_job).await;
    if finished.is_none() {
        receipts.wait_briefly(config.timeout).await;
    }
    let left = join::leave(&node, config).await;
    receipts.close();
    console.print(&OutputRecord::Published(receipts.totals()));
    if let Some(published) = finished {
        published.and(input.outcome()).and(receipts.outcome())?;
    }
    Ok(left?)
}

async fn publish_all(
    node: &Node,
    topic: &str,
    metadata: Option<Content>,
    input: &mut Input,
    receipts: &mut ReceiptCounter,
    console: &mut Console,
) -> Result<(), Failure> {
    while let Some(batch) = input.next(console).await? {
        for payload in batch.messages() {
            receipts.add(match metadata.clone() {
                Some(metadata) => {
                    node.publish(topic, metadata.with_payload(Bytes::copy_from_slice(payload)))
                        .await?
                }
                None => node.publish(topic, payload).await?,
            });
        }
        receipts.wait_for_capacity().await;
    }
    Ok(())
}
