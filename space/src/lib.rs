//! Tuple spaces on a rootcast cluster: shared state that stays until somebody takes it.
//!
//! A space lives in a store, and a [`Client`] on any node finds it by name. A [`Host`] is a store of one
//! replica; for three or five, give each `rootcast_store::Replica` the [`service`]. An operation that was
//! acknowledged is on the disks of a majority, and takes effect once even if a replica crashes under it.
//!
//! ```
//! use rootcast::Node;
//! use rootcast_space::{Client, Host, Store, Type, template, tuple};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(&folder)?;
//! let node = Node::builder().listen("127.0.0.1:0").key_file(store.key_file()).start().await?;
//! let host = Host::builder(store).space("jobs").start(&node).await?;
//!
//! let jobs = Client::new(&node).open("jobs").await?;
//! jobs.write(&tuple!["resize", 7, true]).await?;
//! let job = jobs.take(&template!["resize", Type::Int, true]).await?.expect("it was written");
//! assert_eq!(job.to_string(), r#"["resize",7,true]"#);
//!
//! host.shutdown().await;
//! # Ok(node.shutdown().await?)
//! # }
//! ```
//!
//! Calls must be made within a tokio runtime, or through [`rootcast::BlockingNode::wait`].

mod bounded;
mod catalogue;
mod client;
mod document;
mod entry;
mod error;
mod field;
mod folder;
mod host;
mod json;
mod kinds;
mod leader;
mod limits;
mod matching;
mod rows;
mod service;
mod template;
#[cfg(test)]
mod tests;
mod tuple;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use catalogue::{
    Activity, Grant, Listing, Refusal, Signature, SpaceStats, User, Version, VersionInfo,
};
pub use client::{CallbackId, Client, Entries, HeldTuples, Lock, Space, Transaction, Union, Watch};
pub use entry::{Change, Entry, Event, WatchPosition};
pub use error::{Error, ErrorKind};
pub use field::{Field, Type};
pub use folder::Store;
pub use host::{Host, HostBuilder};
pub use kinds::{ChangeKind, Operation, Right};
pub use limits::check_name;
pub use service::{HostSettings, service};
pub use template::{Match, Template};
pub use tuple::{Tuple, TupleId};

/// Ignores poisoning, because no panic can leave the guarded data half updated.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
