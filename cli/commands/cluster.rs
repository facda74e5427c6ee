//! `rootcast cluster`: several members in one process, for the other commands to try things on.

use std::net::SocketAddr;

use futures_util::{StreamExt, future::try_join_all, stream::select_all};
use rootcast::Node;

use crate::{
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
    #[command(flatten)]
    pub flags: NodeFlags,
}

pub async fn run(count: u16, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    cx.config.listen.get_or_insert_with(|| DEFAULT_ADDRESS.into());
    let mut members = Vec::new();
    let outcome = cx.stop.interrupts(serve(count, &mut members, cx)).await.unwrap_or(Ok(()));
    let leave = try_join_all(members.iter().map(Node::shutdown));
    let left = cx.http.stop(cx.config.timeout, leave).await;
    // Their senders were told that these messages had arrived.
    for mut inbox in members.iter().map(Node::direct_messages) {
        while let Some(message) = inbox.try_next() {
            cx.console.print(&OutputRecord::Direct(&message));
        }
    }
    Ok(outcome.and(left.map(drop).map_err(Failure::from))?)
}

async fn serve(
    count: u16,
    members: &mut Vec<Node>,
    cx: &mut CommandContext<'_>,
) -> Result<(), Failure> {
    members.push(cx.own_builder().start().await.map_err(|error| cx.config.with_origin(error))?);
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
        members.push(member.start().await.inspect(|member| cx.reloader.add(member))?);
    }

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
    while let Some(message) = console.next_to_print(&mut inboxes).await {
        console.print(&OutputRecord::Direct(&message));
    }
    Ok(())
}
