//! The events that the engine gives its driver.

use std::sync::Arc;

use rootcast_base::{Contact, NodeId};
use rootcast_reliability::{Revision, SubscriptionId, link::PeerChange, publisher::SettledReceipt};

use crate::{
    interest::StoreRef,
    multicast::{Delivery, Gap, MulticastEvent},
    services::{
        AppendBatch, Census, InquiryRequest, RequestId, RequestResult, ServiceEvent, StreamResult,
    },
    wire::InquiryReply,
};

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
    /// The receipt of some messages. Each that was published or sent is in exactly one. It comes
    /// with the name of a queue group that did not confirm, if there is one.
    Settled(SettledReceipt, Option<Arc<str>>),
    /// In place of `Settled`, for messages that streams have stored or have failed to.
    SettledByStreams(SettledReceipt, Option<Arc<str>>, StreamResult),
    /// Take this batch to its store. The store's next comes after the answer.
    Append(AppendBatch),
    /// There has been nothing to append to this store for a while.
    OutboxClosed(StoreRef),
    /// There is room for the message that was refused as [`Full`](crate::Refusal::Full) or
    /// [`Saturated`](crate::Refusal::Saturated).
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

impl From<MulticastEvent> for Event {
    fn from(event: MulticastEvent) -> Self {
        match event {
            MulticastEvent::Subscribed(id) => Self::Subscribed(id),
            MulticastEvent::TooManyNamed(id) => Self::TooManyNamed(id),
            MulticastEvent::Edited(id, revision) => Self::Edited(id, revision),
            MulticastEvent::InterestChanged => Self::InterestChanged,
            MulticastEvent::Delivered(id, delivery) => Self::Delivered(id, delivery),
            MulticastEvent::Gap(id, gap) => Self::Gap(id, gap),
            MulticastEvent::Detached(id) => Self::Detached(id),
            MulticastEvent::Attached(id) => Self::Attached(id),
        }
    }
}

impl From<ServiceEvent> for Event {
    fn from(event: ServiceEvent) -> Self {
        match event {
            ServiceEvent::Task(id) => Self::Task(id),
            ServiceEvent::Answered(id, result) => Self::Answered(id, result),
            ServiceEvent::Finished(id) => Self::Finished(id),
            ServiceEvent::Census(id, census) => Self::Census(id, census),
            ServiceEvent::InquiryReceived(request) => Self::InquiryReceived(request),
            ServiceEvent::InquiryReplied(tag, reply) => Self::InquiryReplied(tag, reply),
            ServiceEvent::Settled(receipt, group) => Self::Settled(receipt, group),
            ServiceEvent::SettledByStreams(receipt, group, streams) => {
                Self::SettledByStreams(receipt, group, streams)
            }
            ServiceEvent::Append(batch) => Self::Append(batch),
            ServiceEvent::OutboxClosed(store) => Self::OutboxClosed(store),
        }
    }
}
