//! The service messages that engines send each other.

use std::collections::BTreeSet;

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, bounded};
use rootcast_reliability::{MessageNumber, SubscriptionId};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{topic::TopicLimits, wire::encode};

/// How much of a chain of causes is sent.
pub(super) const MAX_CAUSES: usize = 16;
pub(super) const MAX_CAUSE_BYTES: usize = 4 << 10;

/// Names a request or a census at the node that makes it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RequestId(pub u64);

/// Names one attempt of a call, at the node that makes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AttemptId(pub u64);

/// The header of a service message, at the start of its payload. The rest of the payload, and the
/// envelope, belong to the application's message that it carries.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ServiceMessage {
    Assign(AttemptId, Assignment),
    /// Asks whether a task is still open.
    Ping(AttemptId),
    /// A task's status, for that incarnation of the caller.
    Status(Incarnation, AttemptId, TaskStatus),
    /// Asks what a node does on a topic: for a census, or to learn that a responder is alive.
    PresenceQuery(
        RequestId,
        #[serde(deserialize_with = "bounded::text::<{ TopicLimits::WIRE.bytes }, _, _>")] String,
    ),
    PresenceReply(Incarnation, RequestId, Presence),
    /// Asks for a task back, unless it has been taken.
    Recall(AttemptId, SubscriptionId),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub incarnation: Incarnation,
    pub subscription: SubscriptionId,
    #[serde(deserialize_with = "bounded::text::<{ TopicLimits::WIRE.bytes }, _, _>")]
    pub topic: String,
    pub number: MessageNumber,
    pub is_redelivered: bool,
    /// Whether the caller knows of another member of the group that may be idle. The task then
    /// goes back unless the subscription is taking tasks.
    pub has_alternative: bool,
}

/// A task's status, as its node reports it to the caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TaskStatus {
    Done,
    Failed(#[serde(deserialize_with = "causes")] Vec<String>),
    /// It may have been begun, and will not be finished.
    Dropped,
    /// It was not begun, as it does not match.
    Declined,
    /// It was not begun, and may be assigned again.
    Busy,
    Working,
    /// It was not begun, as the subscription has ended.
    Ended,
    /// The node has no such task. An earlier incarnation may have begun it.
    Unknown,
}

fn causes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let causes = bounded::list::<MAX_CAUSES, bounded::Text<MAX_CAUSE_BYTES>, _>(from)?;
    Ok(causes.into_iter().map(|cause| cause.0.to_owned()).collect())
}

/// What one node does on a topic, and whom to ask next.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Presence {
    pub publishes: bool,
    pub subscribes: bool,
    pub responds: bool,
    pub neighbours: BTreeSet<NodeId>,
}

/// A service message that waits to be sent.
#[derive(Debug)]
pub(crate) struct OutgoingServiceMessage {
    pub to: NodeId,
    pub message: ServiceMessage,
    pub envelope: Bytes,
    pub payload: Bytes,
}

impl OutgoingServiceMessage {
    /// The header, and then the payload.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = encode(&self.message, Vec::with_capacity(self.payload.len() + 64));
        bytes.extend_from_slice(&self.payload);
        bytes
    }
}
