//! `rootcast send`: direct messages, each confirmed before the next is sent. So what arrived is
//! always a prefix of the input, and the count printed says how long.

use humantime::format_duration;
use rootcast::NodeId;

use crate::{
    context::{CommandContext, CommandResult, EarlyExit, unless_stopped},
    failure::Failure,
    flags::{NodeFlags, PayloadArgs},
    progress_timeout::ProgressTimeout,
};

#[derive(clap::Args)]
pub struct SendArgs {
    /// The 32 hexadecimal digits in the node's `ready` line
    #[arg(value_name = "NODE_ID")]
    pub to: NodeId,
    #[command(flatten)]
    pub payload: PayloadArgs,
    #[command(flatten)]
    pub flags: NodeFlags,
}

pub async fn run(args: SendArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let (to, limit, mut sent) = (args.to, cx.config.timeout, 0_u64);
    let joined = cx.join_with_input(args.payload).await;
    if let Err(EarlyExit::Stopped) = joined {
        cx.console.report_number("sent", sent);
    }
    let (node, mut input) = joined?;
    let timed_out = || {
        let limit = format_duration(limit);
        Failure::Unconfirmed(format!(
            "node {to} did not confirm the message within {limit}; it may have arrived"
        ))
    };
    let sending = async {
        while let Some(batch) = input.next(cx.console).await? {
            for payload in batch.messages() {
                let sending = ProgressTimeout::start(&node, limit).run(node.send(to, payload));
                sending.await.ok_or_else(timed_out)??;
                sent += 1;
            }
        }
        input.outcome()
    };
    let outcome = unless_stopped(cx.stop, sending).await;
    cx.console.report_number("sent", sent);
    outcome
}
