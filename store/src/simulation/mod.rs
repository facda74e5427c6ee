//! Whole replicas, with their real files, on an in-memory network and in virtual time.
//!
//! Each process is a runtime of its own with a paused clock, and all are stepped one [`TICK`] at a
//! time on the test's thread. Every random choice comes from the seed, except the order in which tokio
//! wakes the receivers of one `watch` channel. A seed therefore nearly always gives the same run.
//!
//! A process stops only between two transactions, never in the midst of a file operation.

mod machine;
mod network;

mod files;
mod host;

mod cluster;

mod checks;
mod client;
mod faults;

mod run;

use std::{sync::Arc, time::Duration};

use rootcast_store_client::Network;

#[cfg(test)]
pub(crate) use self::{
    checks::{is_whole, settle},
    cluster::Cluster,
    faults::Fault,
    files::{DamageKind, PADDING, StoreFile, contents_of, damage_long_values},
    host::Stop,
    machine::DiskFill,
};
pub use self::{
    client::SimulatedClient,
    run::{EventCounts, FaultRun, run_seeds},
};
use crate::service::Service;

/// Makes the service of a replica that starts.
pub type ServiceFactory = fn(Arc<dyn Network>) -> Arc<dyn Service>;

/// It is long, so that the minute before a replacement takes few heartbeats.
pub const HEARTBEAT: Duration = Duration::from_millis(500);
const TICKS_PER_HEARTBEAT: u64 = 10;
/// One step of the virtual time.
pub const TICK: Duration = HEARTBEAT.checked_div(TICKS_PER_HEARTBEAT as u32).unwrap();
const STORE_NAME: &str = "main";

pub(crate) type Random = rand_chacha::ChaCha8Rng;
