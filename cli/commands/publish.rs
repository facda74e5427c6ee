//! `rootcast pub`: publishes its input without waiting on any one receipt, then waits for them all.

use rootcast::{Bytes, Content, Node};
use rootcast_clock::timeout;

use super::{awaited_group::AwaitedGroup, receipts::ReceiptCounter};
use crate::{
    console::Console,
    context::{CommandContext, CommandResult, EarlyExit},
    failure::Failure,
    flags::{MetadataFlags, NodeFlags, PayloadArgs},
    input::Input,
    progress_timeout::CHECK_INTERVAL,
};

#[derive(clap::Args)]
pub struct PublishArgs {
    /// A path such as prices/eur
    pub topic: String,
    #[command(flatten)]
    pub payload: PayloadArgs,
    #[command(flatten)]
    pub metadata: MetadataFlags,
    /// Exit with code 5 unless each message reached at least N nodes
    #[arg(long, value_name = "N")]
    pub expect: Option<u32>,
    #[command(flatten)]
    pub flags: NodeFlags,
}

pub async fn run(args: PublishArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let PublishArgs { topic, payload, metadata, expect, .. } = args;
    cx.config.settings.check_topic(&topic)?;
    let metadata = metadata.into_content()?;
    let mut receipts = ReceiptCounter::expecting(expect.unwrap_or(0));
    let joined = cx.join_with_input(payload).await;
    if let Err(EarlyExit::Stopped) = joined {
        cx.console.report(receipts.totals(), receipts.totals());
    }
    let (node, mut input) = joined?;

    let whole_job = async {
        // If the input fails, the messages before that still need their receipts.
        let mut group = AwaitedGroup::of(&node);
        let waiting = (&mut receipts, &mut group);
        let published = publish_all(&node, &topic, metadata, &mut input, waiting, cx.console).await;
        receipts
            .wait_and_check(&node, cx.config.timeout, |oldest| group.check(oldest, cx.console))
            .await;
        published
    };
    let finished = cx.stop.interrupts(whole_job).await;
    if finished.is_none() {
        receipts.wait_briefly(&node, cx.config.timeout).await;
    }
    cx.stop.interrupts(receipts.name_nodes(&node)).await;
    let left = cx.leave().await;
    receipts.close();
    cx.console.report(receipts.totals(), receipts.totals());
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
    (receipts, group): (&mut ReceiptCounter, &mut AwaitedGroup<'_>),
    console: &mut Console,
) -> Result<(), Failure> {
    loop {
        receipts.wait_for_capacity().await;
        group.check(receipts.oldest(), console);
        let next = match receipts.oldest() {
            Some(_) => timeout(CHECK_INTERVAL, input.next(console)).await,
            None => Ok(input.next(console).await),
        };
        let Ok(next) = next else { continue };
        let Some(batch) = next? else { return Ok(()) };
        for payload in batch.messages() {
            receipts.add(match metadata.clone() {
                Some(metadata) => {
                    node.publish(topic, metadata.with_payload(Bytes::copy_from_slice(payload)))
                        .await?
                }
                None => node.publish(topic, payload).await?,
            });
        }
    }
}
