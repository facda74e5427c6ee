//! `store status`: a line for each replica.

use rootcast_formats::streams::ReplicaJson;
use rootcast_store::{Client, Role, StoreStatus};
use serde::Serialize;

use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    failure::{Failure, printable},
    table::{row, table},
};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum StatusLine {
    Replica(ReplicaJson),
}

pub async fn run(
    client: &Client,
    name: Option<String>,
    cx: &mut CommandContext<'_>,
) -> CommandResult {
    let stores = match name {
        Some(name) => vec![unless_stopped(cx.stop, client.status(&name)).await?],
        None => unless_stopped(cx.stop, client.list()).await?,
    };
    if stores.is_empty() {
        return Err(Failure::NotJoined("the cluster has no live store".into()).into());
    } else if cx.config.json {
        let replicas = stores.iter().flat_map(ReplicaJson::all_of);
        replicas.for_each(|replica| cx.console.print_json(StatusLine::Replica(replica)));
    } else {
        cx.console.print_text(&plain(&stores));
    }
    match stores.iter().find(|store| !store.has_leader()) {
        Some(StoreStatus { name, .. }) => Err(Failure::Unconfirmed(format!(
            "the store {name:?} has no leader; it needs a majority of its voters"
        ))
        .into()),
        None => Ok(()),
    }
}

fn plain(stores: &[StoreStatus]) -> String {
    let mut rows = vec![row!["STORE", "ID", "ROLE", "BEHIND", "DISK", "NAME"]];
    for store in stores {
        rows.extend(store.replicas.iter().map(|replica| {
            let behind = replica.behind.map_or("-".into(), |behind| behind.to_string());
            let disk = match replica.is_full {
                _ if replica.behind.is_none() || replica.role == Role::Unreachable => "-",
                true => "full",
                false => "ok",
            };
            let name = printable(replica.name.as_deref().unwrap_or("-"));
            row![printable(&store.name), replica.id, replica.role, behind, disk, name]
        }));
    }
    table(&rows, 3..4)
}
