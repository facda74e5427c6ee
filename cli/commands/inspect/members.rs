//! `rootcast members`: the members in the order of the ring, then the guests, then the nodes that
//! did not answer.

use super::{Inspector, address, age};
use crate::{
    failure::Failure,
    table::{row, table},
};

pub async fn run(inspector: &mut Inspector<'_>) -> Result<(), Failure> {
    let survey = inspector.survey(None).await?;
    let mut nodes =
        Vec::from_iter(survey.nodes().iter().filter(|it| !inspector.is_own_guest(it.id())));
    nodes.sort_by_key(|node| node.addr().is_none());
    if inspector.config.json {
        for node in nodes {
            let role = if node.addr().is_some() { "member" } else { "guest" };
            inspector.print_json(role, inspector.summary(node));
        }
    } else {
        let mut rows = vec![row![
            "ID",
            "ADDRESS",
            "STATE",
            "VERSION",
            "UPTIME",
            "PEERS",
            "PUBLISHED",
            "DELIVERED",
            "NAME"
        ]];
        rows.extend(nodes.into_iter().map(|node| {
            let (addr, uptime, stats) = (address(node.addr()), age(node.uptime()), node.stats());
            let (peers, published) = (inspector.peers_of(node).len(), stats.published());
            row![
                node.id(),
                addr,
                "alive",
                node.version(),
                uptime,
                peers,
                published,
                stats.delivered(),
                node.name()
            ]
        }));
        rows.extend(survey.silent().iter().map(|it| {
            row![
                it.id(),
                address(it.addr()),
                "silent",
                "-",
                "-",
                "-",
                "-",
                "-",
                it.name().unwrap_or("-")
            ]
        }));
        inspector.console.print_text(&table(&rows, 4..8));
    }
    inspector.report_silent(survey.silent());
    Ok(())
}
