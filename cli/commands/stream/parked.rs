//! `stream parked` and `stream retry`: the messages that a consumer has given up on.

use super::args::ConsumerArgs;
use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    records::OutputRecord,
};

pub async fn list(args: ConsumerArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    let ((_, stream), mut after) = (cx.open_stream(&args.name).await?, 0);
    loop {
        let next_page = async {
            cx.console.wait_for_capacity().await;
            stream.parked(&args.consumer, after).await
        };
        let page = unless_stopped(cx.stop, next_page).await?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.sequence();
        page.iter().for_each(|message| cx.console.print(&OutputRecord::Stored(message)));
    }
}

pub async fn retry(args: ConsumerArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let (_, stream) = cx.open_stream(&args.name).await?;
    let count = unless_stopped(cx.stop, stream.retry_parked(&args.consumer)).await?;
    cx.console.report_number("retried", count);
    Ok(())
}
