//! `cluster --data`: the store that the first members form, each with a subfolder.

use std::{future::pending, path::Path};

use futures_util::future::{join_all, try_join_all};
use rootcast_store::{DataFolder, Replica, ReplicaExit};

use crate::{
    commands::store::ReplicaFolder,
    console::Console,
    failure::{Failure, printable},
};

const STORE: &str = "main";
const MAX_REPLICAS: u16 = 3;

/// The folders of the first members, in their order. Of two members, the second is a learner.
pub async fn open_folders(data: &Path, members: u16) -> Result<Vec<ReplicaFolder>, Failure> {
    let path_of = |number| data.join(format!("replica-{number}"));
    let refuse = |why| Err(Failure::Usage(printable(&format!("{} {why}", data.display()))));
    if DataFolder::exists(data) || DataFolder::holds_spaces(data) {
        return refuse("is the folder of one `store serve` or `space serve`, and not a cluster's");
    } else if members == 1 && DataFolder::exists(path_of(MAX_REPLICAS)) {
        return refuse("has three replicas, and one member is no majority of them");
    }
    let voters = if members < MAX_REPLICAS { 1 } else { 3 };
    let mut folders = Vec::new();
    for number in 1..=members.min(MAX_REPLICAS) {
        folders.push(ReplicaFolder::open(path_of(number), STORE, Some(voters)).await?);
    }
    // Only the first founds, and not if another has a store that it may not have heard of yet.
    let is_new = folders.iter().all(ReplicaFolder::is_empty);
    for (index, folder) in folders.iter_mut().enumerate() {
        if folder.is_empty() && !(is_new && index == 0) {
            folder.replicas = None;
        }
    }
    Ok(folders)
}

/// Waits until the store takes writes. A replica that was removed is not waited for.
pub async fn ready(replicas: &[Replica], console: &mut Console) -> Result<(), Failure> {
    let is_member = async |replica: &Replica| match replica.ready().await {
        Ok(()) => Ok(true),
        Err(error) => match replica.stopped().await {
            Ok(ReplicaExit::Removed) => Ok(false),
            _ => Err(Failure::of_replica(error)),
        },
    };
    let are_members = try_join_all(replicas.iter().map(is_member)).await?;
    for (number, _) in (1..).zip(are_members).filter(|(_, is_member)| !is_member) {
        console.note(format_args!("replica-{number} was removed from the store {STORE:?}"));
    }
    Ok(())
}

/// Waits until a replica has failed.
pub async fn failure(replicas: &[Replica]) -> Failure {
    match try_join_all(replicas.iter().map(Replica::stopped)).await {
        Ok(_) => pending().await,
        Err(error) => Failure::of_replica(error),
    }
}

pub async fn shut_down(replicas: &[Replica]) -> Result<(), Failure> {
    let outcomes = join_all(replicas.iter().map(Replica::shutdown)).await;
    outcomes.into_iter().collect::<Result<(), _>>().map_err(Failure::of_replica)
}
