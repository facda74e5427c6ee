//! `store serve`: a member that runs one replica, until it is stopped or removed.

use rootcast::Node;
use rootcast_store::ReplicaExit;

use super::{ReplicaFolder, args::ServeArgs};
use crate::{
    commands::space::settings,
    context::{CommandContext, CommandResult, ready_line, unless_stopped},
    failure::Failure,
};

pub async fn run(args: ServeArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let ServeArgs { name, data, replicas, .. } = args;
    let settings =
        unless_stopped(cx.stop, settings::of_replica(&cx.config.space, cx.console)).await?;
    let folder = unless_stopped(cx.stop, ReplicaFolder::open(data, &name, replicas)).await?;
    let node = join(&folder, cx).await?;
    // Until the replica runs, the context has the node, so that an early exit leaves the cluster too.
    cx.node = Some(node.clone());
    let replica = folder.start(&node, settings).await?;
    cx.node = None;
    let CommandContext { config, console, stop, http, .. } = cx;
    // The metrics and the dashboard are needed most while the store has no majority.
    http.serve(&node);
    let running = async {
        if replica.ready().await.is_ok() {
            console.note(ready_line(&node, http));
        }
        replica.stopped().await
    };
    if let Some(Ok(ReplicaExit::Removed)) = stop.interrupts(running).await {
        console.note(format_args!(
            "this replica was removed from the store {name:?}; to join again, start it with an \
             empty folder"
        ));
    }
    let leave = async {
        let stopped = replica.shutdown().await.map_err(Failure::of_replica);
        stopped.and(node.shutdown().await.map_err(Failure::from))
    };
    Ok(http.stop(config.timeout, leave).await?)
}

async fn join(folder: &ReplicaFolder, cx: &mut CommandContext<'_>) -> CommandResult<Node> {
    cx.config.key_file.get_or_insert_with(|| folder.key_file());
    match cx.try_join_retrying().await? {
        Err(error) if folder.set_bad_key_aside(&error, cx.console) => cx.join_retrying().await,
        started => Ok(started.map_err(|error| cx.config.with_origin(error))?),
    }
}
