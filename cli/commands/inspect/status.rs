//! `rootcast status`: one node's counters and peers.

use std::time::Duration;

use humantime::format_duration;
use rootcast::{Error, Latency, NodeId, NodeStatus, Peer};
use rootcast_gateway::shapes::{self, millis};
use serde::Serialize;
use serde_json::json;

use super::{Visit, address, age};
use crate::{
    failure::Failure,
    join::DEFAULT_ADDRESS,
    table::{row, table},
};

pub async fn run(id: Option<NodeId>, visit: &mut Visit<'_>) -> Result<(), Failure> {
    let (id, patience) = (id.unwrap_or_else(|| joined_through(visit)), visit.patience());
    let status = match visit.node.status_of(id, patience).await {
        Err(Error::Timeout { .. }) => {
            if visit.config.json {
                visit.print_json("silent", json!({"id": id.to_string()}));
            }
            let waited = format_duration(Duration::new(
                patience.as_secs(),
                patience.subsec_millis() * 1_000_000,
            ));
            return Err(Failure::Unconfirmed(format!("node {id} did not answer within {waited}")));
        }
        answer => answer?,
    };
    let unknown = || Failure::Nobody(format!("there is no node {id} in the cluster"));
    let status = status.ok_or_else(unknown)?;
    let peers = visit.peers_of(&status);
    if visit.config.json {
        let line = Line {
            summary: visit.summary(&status),
            receipt_latency_ms: status.stats().receipt_latency().map(Percentiles::of),
            links: peers.into_iter().map(Into::into).collect(),
        };
        visit.print_json("status", line);
    } else {
        visit.console.print_text(&plain(&status, &peers));
    }
    Ok(())
}

/// The first join address that is a peer's, or for a name, any member. With none it is alone.
fn joined_through(visit: &Visit<'_>) -> NodeId {
    let given = visit.config.join.iter().map(String::as_str).chain([DEFAULT_ADDRESS]);
    let peers = visit.node.peers();
    let at = |addr| peers.iter().find(|peer| peer.addr() == Some(addr));
    let known = given.filter_map(|text| text.parse().ok()).find_map(at);
    known.or(peers.iter().find(|peer| peer.addr().is_some())).map_or(visit.node.id(), Peer::id)
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    summary: shapes::Summary,
    receipt_latency_ms: Option<Percentiles>,
    links: Vec<shapes::Link>,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p99: f64,
    max: f64,
}

impl Percentiles {
    fn of(latency: &Latency) -> Self {
        let [p50, p99] = [50.0, 99.0].map(|percent| millis(latency.percentile(percent)));
        Self { p50, p99, max: millis(latency.max()) }
    }
}

fn plain(status: &NodeStatus, peers: &[&Peer]) -> String {
    let mut facts = vec![
        row!["id", status.id()],
        row!["address", address(status.addr())],
        row!["version", status.version()],
        row!["uptime", age(status.uptime())],
    ];
    facts.extend(shapes::counters(status.stats()).map(|(name, count)| row![name, count]));
    facts.extend(status.stats().receipt_latency().map(Percentiles::of).map(|it| {
        row!["receipt_latency", format_args!("p50={}ms p99={}ms max={}ms", it.p50, it.p99, it.max)]
    }));
    facts.push(row!["peers", peers.len()]);
    let mut text = table(&facts, 2);
    if !peers.is_empty() {
        let mut rows = vec![row!["PEER", "ADDRESS", "STATE", "ROUND_TRIP"]];
        rows.extend(peers.iter().map(|peer| {
            let trip = peer.round_trip().map_or("-".into(), |it| format!("{:.2}ms", millis(it)));
            row![peer.id(), address(peer.addr()), shapes::state_of(peer), trip]
        }));
        text = format!("{text}\n{}", table(&rows, 3));
    }
    text
}
