//! `rootcast status`: one node's counters and peers.

use std::time::Duration;

use humantime::format_duration;
use rootcast::{Error, Latency, NodeId, NodeStatus, Peer};
use rootcast_formats::inspection::{self, millis};
use serde::Serialize;
use serde_json::json;

use super::{Inspector, address, age};
use crate::{
    context::DEFAULT_ADDRESS,
    failure::Failure,
    table::{row, table},
};

pub async fn run(id: Option<NodeId>, inspector: &mut Inspector<'_>) -> Result<(), Failure> {
    let (id, reply_timeout) =
        (id.unwrap_or_else(|| joined_through(inspector)), inspector.reply_timeout());
    let status = match inspector.node.status_of(id, reply_timeout).await {
        Err(Error::Timeout { .. }) => {
            let name = inspector.node.name_of(id).await;
            if inspector.config.json {
                inspector.print_json("silent", json!({"id": id.to_string(), "name": name}));
            }
            let waited = format_duration(Duration::new(
                reply_timeout.as_secs(),
                reply_timeout.subsec_millis() * 1_000_000,
            ));
            let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
            return Err(Failure::Unconfirmed(format!(
                "node {id}{name} did not answer within {waited}"
            )));
        }
        answer => answer?,
    };
    let unknown = || Failure::NotFound(format!("there is no node {id} in the cluster"));
    let status = status.ok_or_else(unknown)?;
    let peers = inspector.peers_of(&status);
    if inspector.config.json {
        let line = StatusJson {
            summary: inspector.summary(&status),
            receipt_latency_ms: status.stats().receipt_latency().map(ReceiptPercentiles::of),
            links: peers.into_iter().map(Into::into).collect(),
        };
        inspector.print_json("status", line);
    } else {
        inspector.console.print_text(&plain(&status, &peers));
    }
    Ok(())
}

/// The peer whose address is the first in the join list. If none matches, as when the list has
/// host names, it is any member among the peers, or else this node.
fn joined_through(inspector: &Inspector<'_>) -> NodeId {
    let given = inspector.config.join.iter().map(String::as_str).chain([DEFAULT_ADDRESS]);
    let peers = inspector.node.peers();
    let at = |addr| peers.iter().find(|peer| peer.addr() == Some(addr));
    let known = given.filter_map(|text| text.parse().ok()).find_map(at);
    known.or(peers.iter().find(|peer| peer.addr().is_some())).map_or(inspector.node.id(), Peer::id)
}

#[derive(Serialize)]
struct StatusJson {
    #[serde(flatten)]
    summary: inspection::NodeSummaryJson,
    receipt_latency_ms: Option<ReceiptPercentiles>,
    links: Vec<inspection::PeerJson>,
}

#[derive(Serialize)]
struct ReceiptPercentiles {
    p50: f64,
    p99: f64,
    max: f64,
}

impl ReceiptPercentiles {
    fn of(latency: &Latency) -> Self {
        let [p50, p99] = [50.0, 99.0].map(|percent| millis(latency.percentile(percent)));
        Self { p50, p99, max: millis(latency.max()) }
    }
}

fn plain(status: &NodeStatus, peers: &[&Peer]) -> String {
    let mut fields = vec![
        row!["id", status.id()],
        row!["name", status.name()],
        row!["address", address(status.addr())],
        row!["version", status.version()],
        row!["uptime", age(status.uptime())],
    ];
    fields.extend(inspection::counters(status.stats()).map(|(name, count)| row![name, count]));
    fields.extend(status.stats().receipt_latency().map(ReceiptPercentiles::of).map(|it| {
        row!["receipt_latency", format_args!("p50={}ms p99={}ms max={}ms", it.p50, it.p99, it.max)]
    }));
    fields.push(row!["peers", peers.len()]);
    let mut text = table(&fields, 0..0);
    if !peers.is_empty() {
        let mut rows = vec![row!["PEER", "ADDRESS", "STATE", "ROUND_TRIP", "NAME"]];
        rows.extend(peers.iter().map(|peer| {
            let trip = peer.round_trip().map_or("-".into(), |it| format!("{:.2}ms", millis(it)));
            row![
                peer.id(),
                address(peer.addr()),
                inspection::state_of(peer),
                trip,
                peer.name().unwrap_or("-")
            ]
        }));
        text = format!("{text}\n{}", table(&rows, 3..4));
    }
    text
}
