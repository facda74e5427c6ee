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
//! | To | See |
//! |---|---|
//! | send headers, a subject or JSON | [`Content`], [`View`] |
//! | filter at the source | [`Interest`], [`Filter`], [`CustomFilter`], [`Trigger`] |
//! | ask and answer | [`Node::request`], [`Responder`] |
//! | share work | [`Interest::queue`], [`Subscription::handle`] |
//! | group subscriptions | [`Session`] |
//! | learn who is there | [`Node::advertise_topic`], [`Node::census`] |
//! | see inside the cluster | [`Node::survey`], [`Node::status_of`] |
//! | do without async | [`BlockingNode`], [`Node::try_publish`] |
//!
//! A node runs on the tokio runtime that started it, of either flavour, with I/O and time enabled.
//! It logs through `tracing` and prints nothing.

#![warn(missing_debug_implementations, unnameable_types)]

mod audience;
mod blocking;
mod builder;
mod content;
mod custom;
mod direct;
mod driver;
mod error;
mod filter;
mod handler;
mod id;
mod inspection;
mod interest;
mod joining;
mod latency;
mod message;
mod net;
mod node;
mod open_requests;
mod panics;
mod peer;
mod peer_events;
mod pending_receipts;
mod publishable;
mod publishing;
mod queues;
mod receipt;
mod request;
mod responder;
mod response_handle;
mod secret;
mod session;
mod settings;
mod state;
mod stats;
mod subscription;
mod text_file;
mod view;

pub use audience::{Advertisement, Audience, Census};
pub use blocking::BlockingNode;
pub use builder::Builder;
pub use bytes::Bytes;
pub use content::Content;
pub use custom::{CustomFilter, FilterIndex, Firing, Trigger};
pub use direct::{DirectMessage, DirectMessages, PendingSend};
pub use error::{BoxError, Error};
pub use filter::{CallbackId, Edit, Filter, TopicChange};
pub use handler::Handler;
pub use id::{ConstraintId, MessageId, NodeId, ParseNodeIdError};
pub use inspection::{NodeStatus, Place, SilentNode, Survey, Tree};
pub use interest::Interest;
pub use latency::Latency;
pub use message::{Event, Gap, Message};
pub use node::Node;
pub use peer::{Peer, PeerState};
pub use peer_events::{PeerEvent, PeerEventKind, PeerEvents};
pub use pending_receipts::PendingReceipt;
pub use publishable::Publishable;
pub use receipt::{Receipt, ReceiptStatus};
pub use request::{Replies, Reply};
pub use responder::{Request, Responder};
pub use rootcast_filter::{Headers, Value, ValueError};
pub use secret::{ParseSecretError, Secret};
pub use session::Session;
pub use settings::Settings;
pub use stats::Stats;
pub use subscription::Subscription;
pub use view::View;
