//! What the multicast layer gives the application and the layer above.

use std::collections::VecDeque;

use rootcast_base::NodeId;
use rootcast_overlay::Key;
use rootcast_reliability::{Revision, SubscriptionId, publisher::ReceiptGroup};

use super::delivery::Delivery;

/// For the application. Each becomes the [`Event`](crate::Event) of the same name.
#[derive(Debug)]
pub(crate) enum MulticastEvent {
    Subscribed(SubscriptionId),
    TooManyNamed(SubscriptionId),
    Edited(SubscriptionId, Revision),
    InterestChanged,
    Delivered(SubscriptionId, Delivery),
    Gap(SubscriptionId, Gap),
    Detached(SubscriptionId),
    Attached(SubscriptionId),
}

/// For the layer above: what has happened since it last took the output.
#[derive(Debug, Default)]
pub(crate) struct MulticastOutput {
    /// The receipts of this node's messages.
    pub receipts: VecDeque<ReceiptGroup>,
    /// The messages that other engines have sent to this one.
    pub service_messages: Vec<Delivery>,
    /// Whether the interest in a tree with a lease has changed.
    pub has_interest_changed: bool,
    /// Whether [`TreeInterest::track_confidence`](crate::interest::TreeInterest::track_confidence)
    /// has returned true for any tree.
    pub has_ended_doubt: bool,
    /// The trees whose lists of streams have become valid.
    pub validated_streams: Vec<Key>,
}

/// A hole in a subscription's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// Whose messages are missing, if that is known.
    pub publisher: Option<NodeId>,
    /// How many, if that is known.
    pub missed: Option<u64>,
}
