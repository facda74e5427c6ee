//! Many engines in virtual time, on a seeded network that drops, delays, repeats and reorders
//! frames, with checkers for the promises that see only what applications saw.
//!
//! One seed gives the same run every time.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod application;
mod check;
mod cluster;
mod custom_code;
mod event_queue;
mod invariants;
mod meter;
mod network;
mod report;
mod run;
mod scenario;
mod scribe;
mod spec;
mod swarm;
mod topology;
mod trace;

pub use check::{CheckFindings, OwedDeliveries, check};
pub use cluster::{LookupArrival, MessageSpec, SimCluster, SimLookup, TappedFrame};
pub use network::{CutDirection, LatencyModel, NetworkConditions, RttMatrix};
pub use report::{report, write_series};
pub use rootcast_engine::{Rare, RarePaths};
pub use run::{
    InjectedFault, Latencies, NodeLoad, Plots, ReceiptCounts, RunProgress, RunSummary, SimRun,
    TimeSlice, TreeSnapshot, TreeVertex, run,
};
pub use scenario::{FaultKind, FaultSpec, MixedWorkload, OnOffTimes, Scenario, TopicSpec};
pub use scenario::{Override, Scalar, ScenarioError, ScenarioFile};
pub use spec::{MessageAttributes, SubjectEdit, SubjectFilter, SubscriptionSpec};
pub use swarm::swarm;
pub use trace::{
    Cut, SeedAnswer, SimMessage, SimNode, SimReply, SimRequest, SimSubscription, TraceEvent,
    TraceRecord, WorkItem,
};
