//! Many engines in virtual time, on a seeded network that drops, delays, repeats and reorders
//! frames, with checkers for the promises that see only what applications saw.
//!
//! One seed gives the same run every time.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod agenda;
mod application;
mod check;
mod choice;
mod cluster;
mod driver;
mod lookups;
mod messaging;
mod meter;
mod network;
mod report;
mod run;
mod scenario;
mod shape;
mod swarm;
mod tasks;
mod trace;

pub use check::{Findings, Owed, check};
pub use choice::{Choice, Filter, Marking};
pub use cluster::Cluster;
pub use driver::Tapped;
pub use lookups::{Arrival, Lookup};
pub use messaging::Draft;
pub use network::{Conditions, Cut, Direction, Latency};
pub use report::{report, write_series};
pub use rootcast_engine::{Rare, RarePaths};
pub use run::{
    Latencies, Load, Place, Plots, Progress, Receipts, Run, Slice, Struck, Summary, Tree, run,
};
pub use scenario::{Fault, FaultKind, Matrix, Scenario, Spells, Topics, Variety};
pub use scenario::{Mistake, Override, Scalar, ScenarioFile};
pub use swarm::swarm;
pub use trace::{Message, Node, Reader, Record, Reply, Request, Seen, Work};
