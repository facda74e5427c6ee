//! `rootcast stream`: creates stored streams, reads them, and works on their messages.

mod args;
mod catalogue;
mod consume;
mod open;
mod parked;
mod read;
mod start;

pub use self::args::StreamCommand;
use crate::context::{CommandContext, CommandResult};

pub async fn run(command: StreamCommand, cx: &mut CommandContext<'_>) -> CommandResult {
    match command {
        StreamCommand::Create(args) => catalogue::create(args, cx).await,
        StreamCommand::List(args) => catalogue::list(args, cx).await,
        StreamCommand::Info(args) => catalogue::info(args, cx).await,
        StreamCommand::Delete(args) => catalogue::delete(args, cx).await,
        StreamCommand::Read(args) => read::run(args, cx).await,
        StreamCommand::Consume(args) => consume::run(args, cx).await,
        StreamCommand::Parked(args) => parked::list(args, cx).await,
        StreamCommand::Retry(args) => parked::retry(args, cx).await,
    }
}
