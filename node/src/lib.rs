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
//! | learn who is there | [`Node::advertise`], [`Node::census`] |
//! | see inside the cluster | [`Node::survey`], [`Node::status_of`] |
//! | do without async | [`Blocking`], [`Node::try_publish`] |
//!
//! A node runs on the tokio runtime that started it, of either flavour, with I/O and time enabled.
//! It logs through `tracing` and prints nothing.

mod audience;
mod blocking;
mod builder;
mod calls;
mod claim;
mod content;
mod custom;
mod direct;
mod driver;
mod error;
mod filter;
mod guard;
mod handler;
mod id;
mod inspection;
mod interest;
mod joining;
mod message;
mod net;
mod node;
mod peer;
mod publishing;
mod queues;
mod receipt;
mod request;
mod responder;
mod secret;
mod session;
mod settings;
mod state;
mod stats;
mod subscription;
mod text_file;
mod view;

pub use audience::{Advertisement, Census, Listening};
pub use blocking::Blocking;
pub use builder::Builder;
pub use bytes::Bytes;
pub use content::{Content, Publishable};
pub use custom::{CustomFilter, FilterIndex, Firing, Trigger};
pub use direct::{DirectMessage, DirectMessages};
pub use error::{BoxError, Error};
pub use filter::{CallbackId, ConstraintId, Edit, Filter, TopicChange, check_constraint};
pub use handler::Handler;
pub use id::{MessageId, NodeId, ParseNodeIdError};
pub use inspection::{Place, Silent, Status, Survey, Tree};
pub use interest::Interest;
pub use message::{Event, Gap, Message, check_topic};
pub use node::Node;
pub use peer::{Peer, PeerEvent, PeerEventKind, PeerEvents, PeerState};
pub use receipt::{PendingReceipt, Receipt, ReceiptStatus};
pub use request::{Replies, Reply};
pub use responder::{Request, Responder};
pub use rootcast_filter::{Headers, Value, ValueError};
pub use secret::{ParseSecretError, Secret};
pub use session::Session;
pub use settings::Settings;
pub use stats::{Latency, Stats};
pub use subscription::Subscription;
pub use view::View;
