//! What a run has shown. Nothing here depends on the wall clock.

use std::time::Duration;

use serde::Serialize;

use crate::{FaultKind, SimNode};

/// The figures of a run, as `--json` prints them. One that has no data is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RunSummary {
    /// The seed.
    pub seed: u64,
    /// How many nodes there were.
    pub nodes: usize,
    /// Whether `delivered` includes the deliveries that needed a replay.
    pub replay: bool,
    /// The messages published on topics.
    pub published: u64,
    /// The deliveries that P1 owes.
    pub expected: u64,
    /// Those of them that were made.
    pub delivered: u64,
    /// Deliveries that were not made and not owed: the publisher or the subscription ended first.
    pub cut_short: u64,
    /// Deliveries that were not made and not owed: retention ran out, and a gap said so.
    pub expired: u64,
    /// Messages that a subscription got again.
    pub duplicates: u64,
    /// Messages that a subscription got after a later one.
    pub out_of_order: u64,
    /// The gaps that subscriptions were told of.
    pub gaps: u64,
    /// The receipts of the published messages.
    pub receipts: ReceiptCounts,
    /// The broken promises. A long list is cut, and its last entry says by how many.
    pub violations: Vec<String>,
    /// The lookups that reached the end of their route.
    pub lookups: u64,
    /// Their mean number of hops.
    pub hops_mean: Option<f64>,
    /// The most hops that one took.
    pub hops_max: Option<u64>,
    /// Those of them that ended at another member than the closest one that was up.
    pub misrouted: u64,
    /// Their summed delay over the summed delay of the direct paths.
    pub route_stretch: Option<f64>,
    /// The median over topics of the mean delay of a delivery over that of its direct path.
    pub tree_stretch: Option<f64>,
    /// Payload frames that a node received a second time, per delivery.
    pub redundancy: f64,
    /// Frames with no payload, plus 28 bytes each, sent during the traffic per node that was up.
    pub upkeep_bytes_per_node_s: f64,
    /// The connections that were opened during the traffic.
    pub connections_opened: u64,
    /// From publishing to delivery.
    pub latency_ms: Latencies,
    /// The longest that a subscription got nothing of a publisher, though a message was due.
    pub longest_silence_s: Option<f64>,
    /// When the traffic began, on the clock of the trace.
    pub traffic_began_s: f64,
    /// How many of the engine's rare paths were taken.
    pub rare_paths: usize,
    /// A hash of everything that was sent and seen.
    pub digest: String,
}

/// How many receipts there were of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ReceiptCounts {
    /// Every subscription within reach had the message.
    pub complete: u64,
    /// Some subscriber was lost, or did not confirm.
    pub incomplete: u64,
    /// Nobody was subscribed.
    pub no_subscribers: u64,
}

/// Percentiles of a delay, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Latencies {
    /// The median.
    pub p50: Option<f64>,
    /// The 99th percentile.
    pub p99: Option<f64>,
    /// The longest.
    pub max: Option<f64>,
}

/// What a report draws.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plots {
    /// The length of a slice of time.
    pub slice: Duration,
    /// At most a few hundred slices, from the start of the traffic until its last delivery.
    pub series: Vec<TimeSlice>,
    /// The faults as they happened.
    pub faults: Vec<InjectedFault>,
    /// How many lookups took no hop, one hop, two, and so on.
    pub hops: Vec<u64>,
    /// What each node sent during the traffic.
    pub loads: Vec<NodeLoad>,
    /// The tree of the first topic at the end of the run, if there is a topic.
    pub tree: Option<TreeSnapshot>,
}

/// One slice of time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeSlice {
    /// When it begins, counted from the start of the traffic.
    pub at: Duration,
    /// The nodes that were up at its start.
    pub nodes_up: usize,
    /// The messages published in it.
    pub published: u64,
    /// The deliveries that are owed for those messages.
    pub expected: u64,
    /// Those of them that were made, at whatever time.
    pub delivered: u64,
    /// The deliveries made in it, whenever their messages were published.
    pub arrivals: u64,
    /// The delay of the deliveries of the messages published in it.
    pub latency_ms: Latencies,
}

/// A fault that has happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InjectedFault {
    /// What it did.
    pub kind: FaultKind,
    /// To how many nodes.
    pub nodes: usize,
    /// When, counted from the start of the traffic.
    pub at: Duration,
    /// When it was undone, if it was.
    pub until: Option<Duration>,
}

/// What one node sent, in bytes a second of the traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeLoad {
    /// Frames with payload.
    pub payload: f64,
    /// All other frames.
    pub upkeep: f64,
}

/// A topic's tree.
#[derive(Clone, Debug, PartialEq)]
pub struct TreeSnapshot {
    /// The topic.
    pub topic: String,
    /// Every node in it. The root is first, and a parent comes before its children.
    pub vertices: Vec<TreeVertex>,
}

/// One node in a tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeVertex {
    /// The node.
    pub node: SimNode,
    /// The index of its parent's vertex. The root has none.
    pub parent: Option<usize>,
    /// Whether it subscribes, and does not only relay.
    pub is_subscriber: bool,
    /// Whether it is a guest.
    pub is_guest: bool,
}
