//! What the services give the application.

use std::sync::Arc;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId};
use rootcast_reliability::{SubscriptionId, publisher::SettledReceipt};

use super::{
    message::RequestId,
    streams::{AppendBatch, StreamResult},
};
use crate::{interest::StoreRef, wire::InquiryReply};

/// Each becomes the [`Event`](crate::Event) of the same name.
#[derive(Debug)]
pub(crate) enum ServiceEvent {
    Task(SubscriptionId),
    Answered(RequestId, RequestResult),
    Finished(RequestId),
    Census(RequestId, Census),
    InquiryReceived(InquiryRequest),
    InquiryReplied(u64, InquiryReply),
    /// A receipt that was held for queue groups or streams.
    Settled(SettledReceipt, Option<Arc<str>>),
    SettledByStreams(SettledReceipt, Option<Arc<str>>, StreamResult),
    Append(AppendBatch),
    OutboxClosed(StoreRef),
}

/// One result of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RequestResult {
    /// A responder's reply.
    Reply {
        /// Its node.
        from: NodeId,
        /// An encoded [`Envelope`](crate::Envelope).
        envelope: Bytes,
        /// The reply's bytes.
        payload: Bytes,
    },
    /// A responder's error.
    Failed {
        /// Its node.
        from: NodeId,
        /// The error, and then its causes.
        causes: Vec<String>,
    },
    /// A responder has crashed, left or dropped the request. It may have handled it.
    Lost {
        /// Its node.
        from: NodeId,
    },
    /// No responder matches. None has handled it.
    NoResponders,
    /// One was wanted, and more match. None was asked.
    SeveralResponders {
        /// How many.
        count: usize,
    },
}

/// The nodes that use a topic, each list in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// Those that advertise it, or have published on it within the retention age.
    pub publishers: Vec<NodeId>,
    /// Those with a subscription or a worker whose pattern matches it.
    pub subscribers: Vec<NodeId>,
    /// Those with such a responder.
    pub responders: Vec<NodeId>,
    /// Those that did not answer. Nodes below them may be missing from the lists.
    pub silent: Vec<NodeId>,
}

/// What a node is asked, for [`Engine::answer`](crate::Engine::answer).
#[derive(Debug)]
pub struct InquiryRequest {
    /// What the asker's driver has written.
    pub question: Bytes,
    /// Who asks.
    pub asker: NodeId,
    pub(super) tag: u64,
    pub(super) came_by: Contact,
}
