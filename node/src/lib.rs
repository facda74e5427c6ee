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
//! | see inside the cluster | [`Node::topics`], [`Node::subscribers`], [`Node::survey`], [`Node::status_of`] |
//! | do without async | [`BlockingNode`], [`Node::try_publish`] |
//!
//! A node runs on the tokio runtime that started it, of either flavour, with I/O and time enabled.
//! It logs through `tracing` and prints nothing.

#![warn(missing_debug_implementations, unnameable_types)]

// The layers, from the bottom up. Each imports only from those before it.

// A lock, the clock, and the catching of panics.
mod support;
// Contents, errors, ids, settings and the other plain values.
mod types;
// The application's filters and triggers.
mod custom;
// Connections to peers, over QUIC.
mod net;
// The engine behind the node's lock, and the task that drives it.
mod runtime;
// `Node`, and the handles that it gives out.
mod api;

#[doc(hidden)]
pub use api::internal;
pub use api::{
    audience::{Advertisement, Audience, Census},
    blocking::BlockingNode,
    builder::Builder,
    direct::{DirectMessage, DirectMessages, PendingSend},
    filter::{CallbackId, Edit, Filter, TopicChange},
    handler::Handler,
    inspection::{
        PatternUsage, Place, SilentNode, SubscriberList, Survey, TopicList, TopicUsage, Tree,
    },
    interest::Interest,
    message::{Event, Gap, Message},
    node::Node,
    request::{Replies, Reply},
    responder::{Request, Responder},
    session::Session,
    subscription::Subscription,
};
pub use bytes::Bytes;
pub use custom::{CustomFilter, FilterIndex, Firing, Trigger};
pub use net::{ParseSecretError, Secret};
pub use rootcast_filter::{Headers, Value, ValueError};
pub use runtime::{
    peer_events::{PeerEvent, PeerEventKind, PeerEvents},
    pending_receipts::PendingReceipt,
};
pub use types::{
    content::Content,
    error::{BoxError, Error},
    id::{ConstraintId, MessageId, NodeId, ParseNodeIdError},
    latency::Latency,
    peer::{Peer, PeerState},
    publishable::Publishable,
    receipt::{IncompleteReason, Receipt, ReceiptStatus},
    settings::Settings,
    stats::Stats,
    status::NodeStatus,
    subscriber::{Subscriber, SubscriberState},
    view::View,
};
