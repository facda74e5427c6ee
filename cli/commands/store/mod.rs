//! `rootcast store`: runs the replicas of stores, and manages them.

mod args;
mod folder;
mod serve;
mod status;

use rootcast_store::{Client, DataFolder};

use self::args::{RecoverArgs, RemoveArgs};
pub use self::{args::StoreCommand, folder::ReplicaFolder};
use super::backup;
use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    failure::Failure,
    input::blocking,
};

pub async fn run(command: StoreCommand, cx: &mut CommandContext<'_>) -> CommandResult {
    match command {
        StoreCommand::Serve(args) => serve::run(args, cx).await,
        StoreCommand::Status(args) => status::run(&client(cx).await?, args.name, cx).await,
        StoreCommand::Remove(RemoveArgs { name, node, .. }) => {
            unless_stopped(cx.stop, client(cx).await?.remove(&name, node)).await
        }
        StoreCommand::Recover(RecoverArgs { data, .. }) => {
            blocking(move || DataFolder::recover(data).map_err(Failure::of_replica)).await?;
            cx.console.note("recovered: at its next start, this replica is the store's only voter");
            Ok(())
        }
        StoreCommand::Backup(args) => backup::run(args.folders).await,
    }
}

async fn client(cx: &mut CommandContext<'_>) -> CommandResult<Client> {
    Ok(Client::new(&cx.join().await?).with_timeout(cx.config.timeout))
}
