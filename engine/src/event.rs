//! The events that the engine gives its driver, and the reasons why it may refuse an operation.

use rootcast_base::{Contact, NodeId};
use rootcast_reliability::{Revision, SubscriptionId, link::PeerChange, publisher::SettledReceipt};

use crate::{Census, Delivery, InquiryReply, InquiryRequest, RequestId, RequestResult};

/// Something that the driver must do, or pass on to the application.
#[derive(Debug)]
pub enum Event {
    /// The node is in a cluster, and can be sent to. This comes once.
    Joined,
    /// Resolve the join addresses anew, and call `handle_seed` for each that answers.
    DialSeeds,
    /// This member has rejected the node, as it has `max_guests` already. Other members are being
    /// tried.
    GuestRefused(Contact),
    /// The peer does not answer. A new connection may be quicker than the old one.
    Redial(Contact),
    /// The link to the peer is dropped. Its connection may close once what is queued has gone.
    Disconnect(NodeId),
    /// A peer's state has changed.
    Peer(NodeId, PeerChange),
    /// The subscription is in force. Deliveries may come before this.
    Subscribed(SubscriptionId),
    /// In place of `Subscribed`: the tree has more than `max_named` triggers, workers and
    /// responders. The driver must end this subscription.
    TooManyNamed(SubscriptionId),
    /// The subscription's edits up to this one are in force.
    Edited(SubscriptionId, Revision),
    /// Tasks have begun to wait for this worker or responder.
    Task(SubscriptionId),
    /// One result of a request.
    Answered(RequestId, RequestResult),
    /// The request will have no more results.
    Finished(RequestId),
    /// A census is over.
    Census(RequestId, Census),
    /// A node asks about this one. Call `answer`.
    InquiryReceived(InquiryRequest),
    /// A reply to the inquiry with this tag.
    InquiryReplied(u64, InquiryReply),
    /// Who is listening on an advertised topic may have changed.
    InterestChanged,
    /// Messages for a subscription. Report them with `consumed` as the application takes them.
    Delivered(SubscriptionId, Delivery),
    /// Messages that the subscription will never get.
    Gap(SubscriptionId, Gap),
    /// The subscription has lost its path to the root.
    Detached(SubscriptionId),
    /// The subscription is back in its tree.
    Attached(SubscriptionId),
    /// The receipt of some messages. Each that was published or sent is in exactly one.
    Settled(SettledReceipt),
    /// There is room for the message that was refused as [`Refusal::Full`].
    Room,
    /// A lookup has ended here, at the root of its key.
    Arrived {
        /// What it was started with.
        tag: u64,
        /// How far it has come.
        hops: u8,
    },
    /// The leave is over.
    Stopped,
}

/// A hole in a subscription's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// Whose messages are missing, if that is known.
    pub publisher: Option<NodeId>,
    /// How many, if that is known.
    pub missed: Option<u64>,
}

/// Why an operation was refused. Nothing was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Unacknowledged messages fill the retention budget. Try again after [`Event::Room`].
    #[error("unacknowledged messages fill the retention budget")]
    Full,
    /// The payload is past the limit.
    #[error("the payload has {size} bytes, and `max_payload` is {limit}")]
    TooLarge {
        /// Its size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The envelope is past its limit.
    #[error("the subject, target and headers have {size} bytes, and the limit is {limit}")]
    EnvelopeTooLarge {
        /// Its size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The filter would be past `max_filter_bytes`, or an opaque rule is past its own limit.
    #[error("the filter would have more than {limit} bytes")]
    FilterTooLarge {
        /// The limit.
        limit: usize,
    },
    /// The node has as many topics as it may.
    #[error("the node has {limit} topics already, which is `max_topics`")]
    TooManyTopics {
        /// The limit.
        limit: usize,
    },
    /// The addressee is a peer that this node has just killed.
    #[error("the peer has been killed")]
    Killed,
    /// The node is leaving.
    #[error("the node is leaving")]
    Leaving,
}
