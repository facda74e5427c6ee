//! The JSON of nodes, peers and trees. docs/monitoring.md describes each field.

use std::{net::SocketAddr, time::Duration};

use rootcast::{NodeId, NodeStatus, Peer, PeerState, Place, Stats, Survey};
use serde::{Serialize, Serializer};

use crate::json::AsString;

/// Milliseconds, to the microsecond.
pub fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

/// Milliseconds, rounded down.
pub fn whole_millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A node's counters, by name.
pub fn counters(stats: &Stats) -> [(&'static str, u64); 15] {
    [
        ("published", stats.published()),
        ("delivered", stats.delivered()),
        ("duplicates", stats.duplicates()),
        ("resends", stats.resends()),
        ("replays", stats.replays()),
        ("moves", stats.moves()),
        ("gaps", stats.gaps()),
        ("complete", stats.complete()),
        ("incomplete", stats.incomplete()),
        ("no_subscribers", stats.no_subscribers()),
        ("retained_bytes", stats.retained_bytes()),
        ("cached_bytes", stats.cached_bytes()),
        ("bytes_sent", stats.bytes_sent()),
        ("bytes_received", stats.bytes_received()),
        ("connections", stats.connections()),
    ]
}

/// The name of a peer's state.
pub fn state_of(peer: &Peer) -> &'static str {
    if peer.state() == PeerState::Alive { "alive" } else { "doomed" }
}

/// The first tree, and those of the others in which somebody subscribes.
pub fn trees_in_use(survey: &Survey) -> impl Iterator<Item = &rootcast::Tree> {
    let is_used = |tree: &&rootcast::Tree| tree.places().iter().any(|it| it.subscriptions() > 0);
    survey.trees().iter().take(1).chain(survey.trees().iter().skip(1).filter(is_used))
}

/// A node that has answered.
#[derive(Serialize)]
pub struct NodeSummaryJson {
    id: AsString<NodeId>,
    name: String,
    addr: Option<SocketAddr>,
    version: String,
    uptime_ms: u64,
    peers: usize,
    doomed: Vec<AsString<NodeId>>,
    #[serde(serialize_with = "as_map")]
    counters: [(&'static str, u64); 15],
}

fn as_map<S: Serializer>(entries: &[(&str, u64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().copied())
}

impl From<&NodeStatus> for NodeSummaryJson {
    fn from(status: &NodeStatus) -> Self {
        let doomed = status.peers().iter().filter(|peer| peer.state() == PeerState::Doomed);
        Self {
            id: AsString(status.id()),
            name: status.name().into(),
            addr: status.addr(),
            version: status.version().into(),
            uptime_ms: whole_millis(status.uptime()),
            peers: status.peers().len(),
            doomed: doomed.map(|peer| AsString(peer.id())).collect(),
            counters: counters(status.stats()),
        }
    }
}

impl NodeSummaryJson {
    /// Replaces the number of peers.
    pub fn with_peers(self, peers: usize) -> Self {
        Self { peers, ..self }
    }
}

/// A node that has not answered.
#[derive(Serialize)]
pub struct SilentNodeJson {
    id: AsString<NodeId>,
    name: Option<String>,
    addr: Option<SocketAddr>,
}

impl From<&rootcast::SilentNode> for SilentNodeJson {
    fn from(silent: &rootcast::SilentNode) -> Self {
        Self { id: AsString(silent.id()), name: silent.name().map(Into::into), addr: silent.addr() }
    }
}

/// One of a node's peers.
#[derive(Serialize)]
pub struct PeerJson {
    id: AsString<NodeId>,
    name: Option<String>,
    state: &'static str,
    round_trip_ms: Option<f64>,
}

impl From<&Peer> for PeerJson {
    fn from(peer: &Peer) -> Self {
        let round_trip_ms = peer.round_trip().map(millis);
        Self {
            id: AsString(peer.id()),
            name: peer.name().map(Into::into),
            state: state_of(peer),
            round_trip_ms,
        }
    }
}

/// A tree, as the parent of each of its nodes.
#[derive(Serialize)]
pub struct TreeJson {
    name: String,
    nodes: Vec<TreeNodeJson>,
}

#[derive(Serialize)]
struct TreeNodeJson {
    id: AsString<NodeId>,
    name: Option<String>,
    root: bool,
    parent: Option<AsString<NodeId>>,
    subscriptions: u64,
}

impl TreeJson {
    /// One of a survey's trees.
    pub fn new(tree: &rootcast::Tree, survey: &Survey) -> Self {
        let tree_node = |place: &Place| TreeNodeJson {
            id: AsString(place.node()),
            name: survey.name_of(place.node()).map(Into::into),
            root: place.is_root(),
            parent: place.parent().map(AsString),
            subscriptions: place.subscriptions(),
        };
        Self { name: tree.name().into(), nodes: tree.places().iter().map(tree_node).collect() }
    }
}
