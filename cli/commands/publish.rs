//! `rootcast pub`: publishes its input without waiting on any one receipt, then waits for them all.

use rootcast::{Bytes, Content, Error, Node, PendingReceipt, Publishable};
use rootcast_clock::timeout;

use super::{
    long_wait::LongWaitReporter,
    missing_stream::explain,
    receipts::{ReceiptCounter, StorageDemand},
};
use crate::{
    console::Console,
    context::{CommandContext, CommandResult, EarlyExit},
    failure::Failure,
    flags::{MetadataFlags, NodeFlags, PayloadArgs},
    input::Input,
    progress_timeout::CHECK_INTERVAL,
};

/// Leaves room in the library's 1,024 bytes for a line's number.
const MAX_KEY_BYTES: usize = 1000;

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
    /// Count a message as complete only if its topic has a stream, and every such stream has stored it
    #[arg(long)]
    pub stored: bool,
    /// Have streams store the message once, however often it is published with this key; with
    /// --lines, each line's key is this and its number. Implies --stored
    #[arg(long, value_name = "KEY", value_parser = parse_key)]
    pub id: Option<String>,
    #[command(flatten)]
    pub flags: NodeFlags,
}

pub async fn run(args: PublishArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let PublishArgs { topic, payload, metadata, expect, stored, id, .. } = args;
    cx.config.settings.check_topic(&topic)?;
    let demand = match (&id, stored) {
        (Some(_), _) => StorageDemand::Keyed,
        (None, true) => StorageDemand::Required,
        (None, false) => StorageDemand::Optional,
    };
    let envelope =
        Envelope { topic, metadata: metadata.into_content()?, key: id, has_lines: payload.lines };
    let mut receipts = ReceiptCounter::expecting(expect.unwrap_or(0)).with_storage(demand);
    let joined = cx.join_with_input(payload).await;
    if let Err(EarlyExit::Stopped) = joined {
        cx.console.report(receipts.totals(), receipts.totals());
    }
    let (node, mut input) = joined?;

    let whole_job = async {
        // If the input fails, the messages before that still need their receipts.
        let mut waits = LongWaitReporter::of(&node);
        let waiting = (&mut receipts, &mut waits);
        let published = publish_all(&node, &envelope, &mut input, waiting, cx.console).await;
        let time_limit = cx.config.timeout;
        receipts.wait_and_check(&node, time_limit, |oldest| waits.check(oldest, cx.console)).await;
        let no_stream = match receipts.without_stream().filter(|_| receipts.oldest().is_none()) {
            Some(which) => Some(explain(&node, &envelope.topic, &which, time_limit).await),
            None => None,
        };
        (published, no_stream)
    };
    let finished = cx.stop.interrupts(whole_job).await;
    if finished.is_none() {
        receipts.wait_briefly(&node, cx.config.timeout).await;
    }
    cx.stop.interrupts(receipts.name_nodes(&node)).await;
    let left = cx.leave().await;
    receipts.close();
    cx.console.report(receipts.totals(), receipts.totals());
    if let Some((published, no_stream)) = finished {
        published.and(input.outcome()).and(no_stream.map_or_else(|| receipts.outcome(), Err))?;
    }
    Ok(left?)
}

/// All of a message but its payload.
struct Envelope {
    topic: String,
    metadata: Option<Content>,
    key: Option<String>,
    has_lines: bool,
}

impl Envelope {
    async fn publish(
        &self,
        node: &Node,
        line: u64,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        match &self.key {
            None => node.publish(&self.topic, content).await,
            // No argument can hold a NUL, so a line's key is never that of another `--id`.
            Some(key) if self.has_lines => {
                node.publish_keyed(&self.topic, &format!("{key}\0{line}"), content).await
            }
            Some(key) => node.publish_keyed(&self.topic, key, content).await,
        }
    }
}

async fn publish_all(
    node: &Node,
    envelope: &Envelope,
    input: &mut Input,
    (receipts, waits): (&mut ReceiptCounter, &mut LongWaitReporter<'_>),
    console: &mut Console,
) -> Result<(), Failure> {
    loop {
        receipts.wait_for_capacity().await;
        waits.check(receipts.oldest(), console);
        let next = match receipts.oldest() {
            Some(_) => timeout(CHECK_INTERVAL, input.next(console)).await,
            None => Ok(input.next(console).await),
        };
        let Ok(next) = next else { continue };
        let Some(batch) = next? else { return Ok(()) };
        for (line, payload) in batch.numbered_messages() {
            receipts.add(match envelope.metadata.clone() {
                Some(metadata) => {
                    let content = metadata.with_payload(Bytes::copy_from_slice(payload));
                    envelope.publish(node, line, content).await?
                }
                None => envelope.publish(node, line, payload).await?,
            });
        }
    }
}

fn parse_key(text: &str) -> Result<String, String> {
    match text.len() {
        1..=MAX_KEY_BYTES => Ok(text.into()),
        _ => Err(format!("it must have 1 to {MAX_KEY_BYTES} bytes")),
    }
}
