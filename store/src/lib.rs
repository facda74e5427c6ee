//! A replicated store on a rootcast cluster. It holds the streams of `rootcast-stream`, and the tuple
//! spaces of `rootcast-space`.
//!
//! A store is a named Raft group of 1, 3 or 5 members, each with a [`DataFolder`]. What it has
//! acknowledged is synced to disk on a majority of them, and its operations are linearizable. It forms,
//! grows and replaces lost or damaged replicas by itself.
//!
//! ```
//! use rootcast::Node;
//! use rootcast_store::{Client, DataFolder, Replica};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let path = tempfile::tempdir()?;
//! let node = Node::builder().listen("127.0.0.1:0").start().await?;
//! let replica = Replica::builder(DataFolder::open(&path, "main")?).replicas(1).start(&node)?;
//! replica.ready().await?;
//!
//! assert!(Client::new(&node).status("main").await?.has_leader());
//! replica.shutdown().await?;
//! # Ok(node.shutdown().await?)
//! # }
//! ```

// The layers, from the bottom up. Each imports only from those before it.

mod error;
mod platform;
#[cfg(any(test, feature = "simulation"))]
mod seeded_runtime;
// What is stored and sent, and the same in openraft's types.
mod raft_types;
mod records;
mod system_calls;
// The files.
mod database;
// The files as openraft's storage.
mod storage;
// openraft's network.
mod replication;
// The interface of what a store keeps.
#[doc(hidden)]
pub mod service;
// A running member of the Raft group.
mod group;
mod leader;
// Founding, joining, repairing and stopping.
mod replica;
// The public types.
mod api;

#[cfg(any(test, feature = "simulation"))]
#[doc(hidden)]
pub mod simulation;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use api::{
    Client, DataFolder, Replica, ReplicaBuilder, ReplicaStatus, StoreStatus, check_name,
};
#[doc(hidden)]
pub use api::{LockedFolder, NewStore};
#[doc(hidden)]
pub use database::immutable_uri;
pub use error::{Error, ErrorKind};
pub use replica::ReplicaExit;
pub use system_calls::Role;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
