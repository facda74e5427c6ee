//! Publish/subscribe with no broker and no lost messages.
//!
//! Nodes form a ring over QUIC. A subscription yields every message on its topic once and in each
//! publisher's order, or reports a [`Gap`]; every publish has a [`Receipt`].
//!
//! ```
//! use rootcast::{Event, Node, ReceiptStatus};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), rootcast::Error> {
//! let member = Node::builder().listen("127.0.0.1:0").start().await?;
//! let address = member.local_addr().expect("a member listens");
//! let guest = Node::builder().join(address).start().await?;
//!
//! let mut prices = member.subscribe("prices/eur").await?;
//! let receipt = guest.publish("prices/eur", "1.08").await?;
//! assert_eq!(receipt.await?.status(), ReceiptStatus::Complete);
//!
//! let Some(Event::Message(message)) = prices.next().await else { panic!("no message") };
//! assert_eq!(message.payload(), "1.08");
//!
//! guest.shutdown().await?;
//! member.shutdown().await
//! # }
//! ```
//!
//! A node runs on the tokio runtime that started it, of either flavour, with I/O and time enabled.
//! It logs through `tracing` and prints nothing.

mod builder;
mod direct;
mod driver;
mod error;
mod id;
mod joining;
mod message;
mod net;
mod node;
mod peer;
mod receipt;
mod secret;
mod settings;
mod state;
mod stats;
mod subscription;
mod text_file;

pub use builder::Builder;
pub use bytes::Bytes;
pub use direct::{DirectMessage, DirectMessages};
pub use error::Error;
pub use id::{MessageId, NodeId, ParseNodeIdError};
pub use message::{Event, Gap, Message, check_topic};
pub use node::Node;
pub use peer::{Peer, PeerEvent, PeerEventKind, PeerEvents, PeerState};
pub use receipt::{PendingReceipt, Receipt, ReceiptStatus};
pub use secret::{ParseSecretError, Secret};
pub use settings::Settings;
pub use stats::{Latency, Stats};
pub use subscription::Subscription;
