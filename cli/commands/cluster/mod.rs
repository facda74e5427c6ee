//! `rootcast cluster`: several members in one process, for the other commands to try things on.

mod replicas;

use std::{net::SocketAddr, path::PathBuf};

use futures_util::{StreamExt, future::try_join_all, stream::select_all};
use rootcast::{Builder, Error, Node};
use rootcast_store::Replica;

use super::{space::settings, store::ReplicaFolder};
use crate::{
    console::Console,
    context::{CommandContext, CommandResult, DEFAULT_ADDRESS, ready_line},
    failure::Failure,
    flags::NodeFlags,
    records::OutputRecord,
};

/// Leaves room in a name for a member's number.
const MAX_NAME_STEM: usize = 124;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// How many members, from 1 to 200
    #[arg(value_name = "N", value_parser = clap::value_parser!(u16).range(1..=200))]
    pub members: u16,
    /// Have up to three of them form the store "main" in this folder, created if missing
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub flags: NodeFlags,
}

pub async fn run(args: ClusterArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    cx.config.listen.get_or_insert_with(|| DEFAULT_ADDRESS.into());
    let (mut members, mut replicas) = (Vec::new(), Vec::new());
    let stop = cx.stop;
    let serving = serve(args, &mut members, &mut replicas, cx);
    let outcome = stop.interrupts(serving).await.unwrap_or(Ok(()));
    let leave = async {
        let stopped = replicas::shut_down(&replicas).await;
        let left = try_join_all(members.iter().map(Node::shutdown)).await;
        stopped.and(left.map(drop).map_err(Failure::from))
    };
    let left = cx.http.stop(cx.config.timeout, leave).await;
    // Their senders were told that these messages had arrived.
    for mut inbox in members.iter().map(Node::direct_messages) {
        while let Some(message) = inbox.try_next() {
            cx.console.print(&OutputRecord::Direct(&message));
        }
    }
    Ok(outcome.and(left)?)
}

async fn serve(
    ClusterArgs { members: count, data, .. }: ClusterArgs,
    members: &mut Vec<Node>,
    replicas: &mut Vec<Replica>,
    cx: &mut CommandContext<'_>,
) -> Result<(), Failure> {
    let (settings, folders) = match data {
        Some(data) => (
            settings::of_replica(&cx.config.space, cx.console).await?,
            replicas::open_folders(&data, count).await?,
        ),
        None => (None, Vec::new()),
    };
    let first_folder = folders.first().filter(|_| cx.config.key_file.is_none());
    let first = start(cx.own_builder(), first_folder, cx.console).await;
    members.push(first.map_err(|error| cx.config.with_origin(error))?);
    // The others join the first and listen beside it, and a wildcard is no address to join.
    let Some(seed) = members[0].local_addr().filter(|addr| !addr.ip().is_unspecified()) else {
        return Err(Failure::Usage(
            "cluster needs one address to --listen on, not a wildcard".into(),
        ));
    };
    cx.reloader.add(&members[0]);
    for number in 2..=count {
        let first = members[0].name();
        let name = format!("{}-{number}", &first[..first.floor_char_boundary(MAX_NAME_STEM)]);
        let member = cx.builder().name(name).listen(SocketAddr::new(seed.ip(), 0)).join(seed);
        let member = start(member, folders.get(members.len()), cx.console).await?;
        cx.reloader.add(&member);
        members.push(member);
    }
    for (folder, member) in folders.into_iter().zip(members.iter()) {
        replicas.push(folder.start(member, settings.clone()).await?);
    }
    replicas::ready(replicas, cx.console).await?;

    let (first, http, console) = (members[0].id(), &cx.http, &mut *cx.console);
    let mut inboxes = select_all(members.iter().map(|member| {
        let is_served = member.id() == first;
        member.direct_messages().inspect(move |message| {
            if is_served {
                http.share(message);
            }
        })
    }));
    http.serve_sharing(&members[0]);
    for member in members.iter() {
        if let Some(addr) = member.advertised_addr() {
            console.print(&OutputRecord::Member(member, addr));
        }
    }
    console.note(ready_line(&members[0], http));
    let printing = async {
        while let Some(message) = console.next_to_print(&mut inboxes).await {
            console.print(&OutputRecord::Direct(&message));
        }
    };
    tokio::select! {
        () = printing => Ok(()),
        failure = replicas::failure(replicas) => Err(failure),
    }
}

/// Starts a member, with the key of its folder if it has one.
async fn start(
    builder: Builder,
    folder: Option<&ReplicaFolder>,
    console: &mut Console,
) -> Result<Node, Error> {
    let Some(folder) = folder else { return builder.start().await };
    let builder = builder.key_file(folder.key_file());
    match builder.clone().start().await {
        Err(error) if folder.set_bad_key_aside(&error, console) => builder.start().await,
        started => started,
    }
}
