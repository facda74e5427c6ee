//! `space serve`: a member that hosts the spaces of a data folder.

use rootcast_space::{Host, HostBuilder, Store};
use rootcast_store::DataFolder;

use super::{args::ServeArgs, password};
use crate::{
    config::{Config, SpaceConfig},
    context::{CommandContext, CommandResult, ready_line, unless_stopped},
    failure::{Failure, printable},
    input::blocking,
};

pub async fn serve(args: ServeArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let CommandContext { config, console, stop, .. } = cx;
    let admins = unless_stopped(stop, admins(config)).await?;
    let has_admin = !admins.is_empty();
    let folder = printable(&args.data.display().to_string());
    if DataFolder::exists(&args.data) {
        let text = format!("{folder} holds a replica of a store, which `store serve` serves");
        return Err(Failure::Usage(text).into());
    }
    let opening = blocking(move || Store::open(args.data).map_err(Failure::of_space_host));
    let store = unless_stopped(stop, opening).await?;
    let is_new = store.is_new();
    config.key_file.get_or_insert_with(|| store.key_file());

    let builder =
        args.names.into_iter().fold(host_builder(store, &config.space), HostBuilder::space);
    let builder = admins.into_iter().fold(builder, |it, (user, password)| it.admin(user, password));
    builder.check().map_err(Failure::of_space_host)?;
    if config.space.rights && !has_admin {
        console.note(
            "warning: rights are on and no admin is named, so only rights that were granted \
             before hold; pass --user, or fill [space.admins]",
        );
    }

    // Until the host runs, the context has the node, so that an early exit leaves the cluster too.
    let node = cx.join_retrying().await?;
    let CommandContext { config, console, stop, http, node: joined, .. } = cx;
    let node = joined.insert(node);
    let host =
        unless_stopped(stop, async { builder.start(node).await.map_err(Failure::of_space_host) })
            .await?;
    http.serve(node);
    console.note(ready_line(node, http));
    // These notes follow the `ready` line, which a script may expect to be the first.
    if is_new {
        console.note(format_args!("created a new store in {folder}"));
    }
    for name in host.created_spaces() {
        console.note(format_args!("created the space {name:?}"));
    }
    stop.requested().await;
    let node = joined.take().expect("it was inserted above");
    let leave = async {
        host.shutdown().await;
        node.shutdown().await
    };
    Ok(http.stop(config.timeout, leave).await?)
}

/// The command's own user comes last, so that its password is the one that holds.
async fn admins(config: &Config) -> Result<Vec<(String, String)>, Failure> {
    let mut admins = Vec::new();
    for (user, file) in &config.space.admins {
        admins.push((user.clone(), password::read(file).await?));
    }
    admins.extend(password::login(config).await?);
    Ok(admins)
}

fn host_builder(store: Store, config: &SpaceConfig) -> HostBuilder {
    let builder = Host::builder(store).rights(config.rights);
    let builder = config.spectators.iter().fold(builder, HostBuilder::spectator);
    config.lease.into_iter().fold(builder, HostBuilder::lease)
}
