//! Nodes and trees, in the JSON that `/v1/cluster` and the commands that inspect both give.
//!
//! Programs are written against it, so a field keeps its name and meaning. docs/monitoring.md describes each.

use std::{net::SocketAddr, time::Duration};

use rootcast::{NodeId, NodeStatus, Peer, PeerState, Place, Stats, Survey};
use serde::{Serialize, Serializer};

use crate::json::Text;

/// The buckets of receipt latency: from a loopback's round trip to the time in which a peer is killed.
pub(super) const LATENCY_BOUNDS: [Duration; 16] = {
    const fn us(micros: u64) -> Duration {
        Duration::from_micros(micros)
    }
    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }
    [
        us(100),
        us(250),
        us(500),
        ms(1),
        us(2500),
        ms(5),
        ms(10),
        ms(25),
        ms(50),
        ms(100),
        ms(250),
        ms(500),
        ms(1000),
        ms(2500),
        ms(5000),
        ms(10_000),
    ]
};

/// The receipts up to each of [`LATENCY_BOUNDS`], and then all of them.
pub(super) fn latency_counts(stats: &Stats) -> Vec<u64> {
    let count = |bound| stats.receipt_latency().map_or(0, |latency| latency.count_up_to(bound));
    LATENCY_BOUNDS.into_iter().chain([Duration::MAX]).map(count).collect()
}

/// To the microsecond.
pub fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

pub(super) fn whole_millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

/// A node's counters, by name.
pub fn counters(stats: &Stats) -> [(&'static str, u64); 14] {
    [
        ("published", stats.published()),
        ("delivered", stats.delivered()),
        ("duplicates", stats.duplicates()),
        ("resends", stats.resends()),
        ("replays", stats.replays()),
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

/// The word for a peer's state.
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
pub struct Summary {
    id: Text<NodeId>,
    addr: Option<SocketAddr>,
    version: String,
    uptime_ms: u64,
    peers: usize,
    doomed: Vec<Text<NodeId>>,
    #[serde(serialize_with = "as_map")]
    counters: [(&'static str, u64); 14],
}

fn as_map<S: Serializer>(entries: &[(&str, u64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().copied())
}

impl From<&NodeStatus> for Summary {
    fn from(status: &NodeStatus) -> Self {
        let doomed = status.peers().iter().filter(|peer| peer.state() == PeerState::Doomed);
        Self {
            id: Text(status.id()),
            addr: status.addr(),
            version: status.version().into(),
            uptime_ms: whole_millis(status.uptime()),
            peers: status.peers().len(),
            doomed: doomed.map(|peer| Text(peer.id())).collect(),
            counters: counters(status.stats()),
        }
    }
}

impl Summary {
    /// The same, had the node so many peers.
    pub fn with_peers(self, peers: usize) -> Self {
        Self { peers, ..self }
    }
}

/// A node that has not answered.
#[derive(Serialize)]
pub struct Silent {
    id: Text<NodeId>,
    addr: Option<SocketAddr>,
}

impl From<&rootcast::SilentNode> for Silent {
    fn from(silent: &rootcast::SilentNode) -> Self {
        Self { id: Text(silent.id()), addr: silent.addr() }
    }
}

/// One of a node's peers.
#[derive(Serialize)]
pub struct Link {
    id: Text<NodeId>,
    state: &'static str,
    round_trip_ms: Option<f64>,
}

impl From<&Peer> for Link {
    fn from(peer: &Peer) -> Self {
        let round_trip_ms = peer.round_trip().map(millis);
        Self { id: Text(peer.id()), state: state_of(peer), round_trip_ms }
    }
}

/// A tree, as the parent of each of its nodes.
#[derive(Serialize)]
pub struct Tree {
    name: String,
    nodes: Vec<Branch>,
}

#[derive(Serialize)]
struct Branch {
    id: Text<NodeId>,
    root: bool,
    parent: Option<Text<NodeId>>,
    subscriptions: u64,
}

impl From<&rootcast::Tree> for Tree {
    fn from(tree: &rootcast::Tree) -> Self {
        let branch = |place: &Place| Branch {
            id: Text(place.node()),
            root: place.is_root(),
            parent: place.parent().map(Text),
            subscriptions: place.subscriptions(),
        };
        Self { name: tree.name().into(), nodes: tree.places().iter().map(branch).collect() }
    }
}
