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

use std::time::Duration;

pub use cluster::Cluster;
pub use files::{DamageKind, StoreFile, contents_of, damage_long_values};
pub use host::Stop;
pub use machine::DiskFill;

/// It is long, so that the minute before a replacement takes few heartbeats.
pub const HEARTBEAT: Duration = Duration::from_millis(500);
pub const TICKS_PER_HEARTBEAT: u64 = 10;
pub const TICK: Duration = HEARTBEAT.checked_div(TICKS_PER_HEARTBEAT as u32).unwrap();
pub const STORE_NAME: &str = "main";

pub type Random = rand_chacha::ChaCha8Rng;
