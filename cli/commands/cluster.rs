//! `rootcast cluster`: several members in one process, for the other commands to try things on.

use std::net::SocketAddr;

use futures_util::{StreamExt, future::try_join_all, stream::select_all};
use rootcast::Node;

use crate::{
    config::Config, console::Console, failure::Failure, join, records::OutputRecord, stop::Stop,
};

pub async fn run(
    count: u16,
    mut config: Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    console.stop_with_output()?;
    config.listen.get_or_insert_with(|| join::DEFAULT_ADDRESS.into());
    let mut members = Vec::new();
    let outcome =
        stop.interrupts(serve(count, &config, &mut members, console)).await.unwrap_or(Ok(()));
    let leave = try_join_all(members.iter().map(Node::shutdown));
    let left = config.http.stop(config.timeout, leave).await;
    // Their senders were told that these messages had arrived.
    for mut inbox in members.iter().map(Node::direct_messages) {
        while let Some(message) = inbox.try_next() {
            console.print(&OutputRecord::Direct(&message));
        }
    }
    outcome.and(left.map(drop).map_err(Failure::from))
}

async fn serve(
    count: u16,
    config: &Config,
    members: &mut Vec<Node>,
    console: &mut Console,
) -> Result<(), Failure> {
    members.push(join::start_without_gateway(join::builder(config), config).await?);
    // The others join the first and listen beside it, and a wildcard is no address to join.
    let Some(seed) = members[0].local_addr().filter(|addr| !addr.ip().is_unspecified()) else {
        return Err(Failure::Usage(
            "cluster needs one address to --listen on, not a wildcard".into(),
        ));
    };
    for _ in 1..count {
        let member = join::base_builder(config).listen(SocketAddr::new(seed.ip(), 0)).join(seed);
        members.push(member.start().await?);
    }

    let first = members[0].id();
    let mut inboxes = select_all(members.iter().map(|member| {
        let is_served = member.id() == first;
        member.direct_messages().inspect(move |message| {
            if is_served {
                config.http.share(message);
            }
        })
    }));
    config.http.serve_sharing(&members[0]);
    for member in members.iter() {
        if let Some(addr) = member.advertised_addr() {
            console.print(&OutputRecord::Member(member.id(), addr));
        }
    }
    console.note(join::ready_line(&members[0], config));
    while let Some(message) = console.next_to_print(&mut inboxes).await {
        console.print(&OutputRecord::Direct(&message));
    }
    Ok(())
}
