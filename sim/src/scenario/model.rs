//! The description of a run: its nodes, network, traffic and faults.

use std::time::Duration;

use rootcast_engine::Settings;

use crate::{CutDirection, NetworkConditions};

/// Everything that defines a run, except its seed.
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// How many nodes there are, guests included.
    pub nodes: usize,
    /// How many of them are guests. At least one node is a member.
    pub guests: usize,
    /// How long the traffic lasts. The cluster forms before it and settles after it.
    pub duration: Duration,
    /// The settings of every node.
    pub settings: Settings,
    /// Whether a delivery that needed a replay counts as made. In plain Scribe it would be lost.
    pub replay: bool,
    /// How many random keys are routed during the traffic.
    pub lookups: usize,
    /// Direct messages a second, each between two random nodes.
    pub direct_rate: f64,
    /// How the network treats frames.
    pub network: NetworkConditions,
    /// The topics, in groups. They are named `t0`, `t1` and so on, across all groups.
    pub topics: Vec<TopicSpec>,
    /// How many nodes subscribe to patterns that match some topics or all. Only a swarm draws any.
    pub pattern_subscribers: usize,
    /// What applications do besides plain publishing. Only a swarm draws any.
    pub workload: Option<MixedWorkload>,
    /// The median time between the starts of two short-lived publishers. Only a swarm draws any.
    pub short_lived_pause: Option<Duration>,
    /// How many times a member restarts with no join list. Only a swarm draws any.
    pub founder_restarts: usize,
    /// Whether each publisher sends a last message after the cluster has settled. Only a swarm does.
    pub has_last_round: bool,
    /// How nodes crash and come back by themselves.
    pub churn: Option<OnOffTimes>,
    /// The faults to inject, in any order.
    pub faults: Vec<FaultSpec>,
}

/// A group of topics with the same parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TopicSpec {
    /// How many there are.
    pub count: usize,
    /// How many different nodes subscribe to each.
    pub subscribers: usize,
    /// How many different nodes publish on each.
    pub publishers: usize,
    /// Messages a second from each publisher.
    pub rate: f64,
    /// The bytes in a message. Its first eight hold its number, so none is shorter than that.
    pub size: usize,
    /// How subscribers drop their subscription and take it again.
    pub turnover: Option<OnOffTimes>,
}

/// Filters, sessions, `since`, queue groups and requests, beside the traffic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MixedWorkload {
    /// The share of subscriptions that have a filter.
    pub filtered: f64,
    /// The share of readers that have a custom filter, a trigger or both.
    pub custom: f64,
    /// How many times a node restarts with seeds that may refuse it.
    pub refused_starts: usize,
    /// The median time between two edits in the whole cluster.
    pub edit_pause: Option<Duration>,
    /// How far back a subscription may ask for.
    pub since: Duration,
    /// How many workers each topic has, in two groups.
    pub workers: usize,
    /// The longest time for which all workers of a group leave, once in a run.
    pub group_outage: Option<Duration>,
    /// How many responders each topic has, in two groups or in none.
    pub responders: usize,
    /// The median time between two requests in the whole cluster.
    pub request_pause: Option<Duration>,
    /// The longest that a task takes.
    pub task_duration: Duration,
}

/// Alternating periods of presence and absence. Their lengths are exponential, with these medians.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OnOffTimes {
    /// How long it is there.
    pub on: Duration,
    /// How long it is away.
    pub off: Duration,
}

/// A fault that is injected into some nodes at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FaultSpec {
    /// When, counted from the start of the traffic.
    pub at: Duration,
    /// What happens to the nodes.
    pub kind: FaultKind,
    /// The share of all nodes that it affects. [`FaultKind::CrashRoots`] ignores it.
    pub fraction: f64,
    /// When it is undone. Without it, nodes that crashed or left stay down, and anything else lasts
    /// until the traffic ends. The cluster settles only once all is undone.
    pub lasting: Option<Duration>,
}

/// What a fault does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The nodes stop without telling their peers.
    Crash,
    /// The root of every topic stops without telling its peers.
    CrashRoots,
    /// The nodes leave in good order.
    Leave,
    /// The nodes are suspended.
    Freeze,
    /// The nodes are suspended, and the frames that are sent to them meanwhile are lost.
    Sleep,
    /// The nodes' applications stop reading their subscriptions.
    Stall,
    /// Frames between the nodes and the rest are dropped, in one direction or both.
    Cut(CutDirection),
}

impl FaultKind {
    /// Every kind.
    pub const ALL: [Self; 10] = [
        Self::Crash,
        Self::CrashRoots,
        Self::Leave,
        Self::Freeze,
        Self::Sleep,
        Self::Stall,
        Self::Cut(CutDirection::Both),
        Self::Cut(CutDirection::Outgoing),
        Self::Cut(CutDirection::Incoming),
        Self::Cut(CutDirection::Within),
    ];

    /// What a scenario file calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::CrashRoots => "crash-roots",
            Self::Leave => "leave",
            Self::Freeze => "freeze",
            Self::Sleep => "sleep",
            Self::Stall => "stall",
            Self::Cut(CutDirection::Both) => "partition",
            Self::Cut(CutDirection::Outgoing) => "cut-outgoing",
            Self::Cut(CutDirection::Incoming) => "cut-incoming",
            Self::Cut(CutDirection::Within) => "cut-within",
        }
    }
}
