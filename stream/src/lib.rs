//! Stored streams on a rootcast cluster: messages that outlive every process.
//!
//! A *stream* stores every message that is published on its patterns, in one order, numbered from 1.
//! An ordinary `publish` is stored, and its receipt waits until a majority of the store's replicas have
//! synced it. A [`Reader`] reads from any position. A *consumer* is a named position that any number of
//! [`Worker`]s share.
//!
//! ```
//! use rootcast::Node;
//! use rootcast_store::{DataFolder, Replica};
//! use rootcast_stream::{Client, ConsumerOptions, StreamConfig, WorkerEvent};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let path = tempfile::tempdir()?;
//! let node = Node::builder().listen("127.0.0.1:0").start().await?;
//! let replica = Replica::builder(DataFolder::open(&path, "main")?)
//!     .replicas(1)
//!     .service(rootcast_stream::service(&node))
//!     .start(&node)?;
//!
//! let orders = Client::new(&node).create("orders", StreamConfig::new(["orders/**"])).await?;
//! assert!(node.publish("orders/new", "kettle").await?.await?.is_stored());
//!
//! let mut billing = orders.consume("billing", ConsumerOptions::new()).await?;
//! if let WorkerEvent::Job(job) = billing.next().await? {
//!     assert_eq!((job.sequence(), &job.payload()[..]), (1, &b"kettle"[..]));
//!     job.confirm().await?;
//! }
//! billing.close().await?;
//! replica.shutdown().await?;
//! # Ok(node.shutdown().await?)
//! # }
//! ```

#![warn(missing_debug_implementations)]

// The layers, from the bottom up. Each imports only from those before it.

mod limits;
// What a stream is set to keep.
mod config;
// Consecutive messages, as they are stored and sent.
mod run;
// The calls and their answers.
mod wire;
// The stored rows and their keys.
mod rows;
// Reading those rows.
mod queries;
// The leader's decisions.
mod leader;
// What every replica does.
mod service;
// The public types.
mod client;

pub use client::{
    Client, Confirmation, ConsumerInfo, ConsumerOptions, HeldGap, Job, Position, ReadOptions,
    Reader, Start, StoredMessage, Stream, StreamEvent, StreamInfo, Worker, WorkerEvent,
};
pub use config::StreamConfig;
pub use rootcast_store::{Error, ErrorKind};
pub use service::service;
