//! Many engines in virtual time, on a seeded network that drops, delays, repeats and reorders
//! frames, with checkers for the promises that see only what applications saw.
//!
//! One seed gives the same run every time.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod application;
mod check;
mod cluster;
mod driver;
mod network;
mod report;
mod run;
mod scenario;
mod shape;
mod trace;
mod trial;

pub use check::{Report, check};
pub use cluster::Cluster;
pub use network::{Conditions, Direction, Latency};
pub use report::{report, write_series};
pub use run::{Latencies, Load, Place, Plots, Receipts, Slice, Struck, Summary, Tree};
pub use scenario::{Fault, FaultKind, Matrix, Scenario, Spells, Topics};
pub use scenario::{Mistake, Override, Scalar, ScenarioFile};
pub use trace::{Message, Node, Reader, Record, Seen};
pub use trial::trial;
