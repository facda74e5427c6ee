//! `space serve`: a member that runs a store of one replica, and hosts spaces in it.

use rootcast_space::{Host, HostBuilder, Store};

use super::{args::ServeArgs, password, settings};
use crate::{
    context::{CommandContext, CommandResult, ready_line, unless_stopped},
    failure::{Failure, printable},
    input::blocking,
};

pub async fn serve(args: ServeArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let CommandContext { config, console, stop, .. } = cx;
    let reading =
        async { settings::read(&config.space, password::login(config).await?, console).await };
    let settings = unless_stopped(stop, reading).await?;
    let folder = printable(&args.data.display().to_string());
    let opening = blocking(move || Store::open(args.data).map_err(Failure::of_space_host));
    let store = unless_stopped(stop, opening).await?;
    let is_new = store.is_new();
    config.key_file.get_or_insert_with(|| store.key_file());
    let builder =
        args.names.into_iter().fold(Host::builder(store).settings(settings), HostBuilder::space);
    builder.check().map_err(Failure::of_space_host)?;

    // Until the host runs, the context has the node, so that an early exit leaves the cluster too.
    let node = cx.join_retrying().await?;
    let CommandContext { config, console, stop, http, node: joined, .. } = cx;
    let node = joined.insert(node);
    let starting = builder.service(rootcast_stream::service(node)).start(node);
    let host =
        unless_stopped(stop, async { starting.await.map_err(Failure::of_space_host) }).await?;
    http.serve(node);
    console.note(ready_line(node, http));
    // These notes follow the `ready` line, which a script may expect to be the first.
    if is_new {
        console.note(format_args!("created a new store in {folder}"));
    }
    for name in host.created_spaces() {
        console.note(format_args!("created the space {name:?}"));
    }
    let failure = stop.interrupts(host.stopped()).await.map(Failure::of_space_host);
    let node = joined.take().expect("it was inserted above");
    let leave = async {
        host.shutdown().await;
        let left = node.shutdown().await.map_err(Failure::from);
        failure.map_or(left, Err)
    };
    Ok(http.stop(config.timeout, leave).await?)
}
