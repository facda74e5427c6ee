//! `stream read`: prints a stream's messages, and every gap among them, as `sub` does.

use rootcast_stream::{ReadOptions, Reader, StreamEvent};
use tokio::task::coop::consume_budget;

use super::args::ReadArgs;
use crate::{
    commands::count::MessageCount,
    console::Console,
    context::{CommandContext, CommandResult, ready_line, unless_stopped},
    failure::Failure,
    records::OutputRecord,
};

pub async fn run(args: ReadArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let options = args.filter.iter().fold(ReadOptions::new().start(args.from), ReadOptions::filter);
    let options = if args.follow { options.follow() } else { options };
    options.check().map_err(|error| Failure::Usage(format!("--filter: {error}")))?;
    cx.console.stop_with_output()?;
    let (node, stream) = cx.open_stream(&args.name).await?;
    let reader = unless_stopped(cx.stop, stream.read(options)).await?;
    if args.follow {
        cx.console.note(ready_line(&node, &cx.http));
    }
    unless_stopped(cx.stop, print_all(reader, MessageCount::up_to(args.count), cx.console)).await
}

async fn print_all(
    mut reader: Reader,
    mut count: MessageCount,
    console: &mut Console,
) -> Result<(), Failure> {
    while count.wants_more(0) {
        console.wait_for_capacity().await;
        // The node shares this thread, and fetches the next page while this one is printed.
        consume_budget().await;
        let event = match reader.try_next() {
            Some(event) => Some(event),
            None => {
                console.flush();
                reader.next().await?
            }
        };
        match event {
            Some(StreamEvent::Message(message)) => {
                console.print(&OutputRecord::Stored(&message));
                count.add_one();
            }
            Some(StreamEvent::Gap(gap)) => count.print_gap(&gap, console)?,
            Some(_) => {}
            None => break,
        }
    }
    Ok(())
}
