//! A *call* takes one message to one responder, or to any one member of a queue group.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_reliability::MessageNumber;

use super::{
    context::ServiceContext,
    message::{Assignment, AttemptId, OutgoingServiceMessage, RequestId, ServiceMessage},
};
use crate::{
    interest::{Confidence, MessageView, Role, SubscriptionAddress, TopicInterest},
    message::{FilterVerdicts, OutgoingMessage, has_session},
    topic::Topic,
};

/// A message that is held until its calls have ended.
#[derive(Debug)]
pub(super) struct CallBody {
    pub topic: Topic,
    pub number: MessageNumber,
    envelope: Bytes,
    payload: Bytes,
    verdicts: Option<FilterVerdicts>,
}

impl CallBody {
    /// The approximate size of one in memory, besides its bytes.
    const OVERHEAD: usize = 512;

    pub fn new(topic: Topic, number: MessageNumber, message: OutgoingMessage<'_>) -> Arc<Self> {
        let [envelope, payload] = [message.envelope, message.payload].map(Bytes::copy_from_slice);
        Arc::new(Self { topic, number, envelope, payload, verdicts: message.verdicts.cloned() })
    }

    pub fn cost(&self) -> usize {
        Self::OVERHEAD + self.envelope.len() + self.payload.len()
    }

    pub fn message(&self) -> OutgoingMessage<'_> {
        let (envelope, payload) = (&self.envelope[..], &self.payload[..]);
        OutgoingMessage { envelope, payload, verdicts: self.verdicts.as_ref() }
    }
}

/// The workers or responders of the selected roles that one of this node's messages is for, sorted
/// by role. Workers in the session that published the message are left out.
pub(super) fn recipients<'a>(
    interest: &TopicInterest<'a>,
    OutgoingMessage { envelope, payload, verdicts }: OutgoingMessage<'_>,
    is_selected: impl Fn(&Role) -> bool,
    cx: &ServiceContext<'_>,
) -> Vec<(&'a Role, SubscriptionAddress)> {
    let is_echo = |address: SubscriptionAddress| {
        let own = cx.interest.local.get(address.subscription);
        let own = own.filter(|_| SubscriptionAddress::of(address.subscription, cx) == address);
        own.is_some_and(|own| own.session != 0 && has_session(envelope, own.session))
    };
    let view = MessageView { publisher: cx.me.id, envelope, payload };
    let mut addresses = interest.addresses_for(view, verdicts, is_selected);
    addresses.retain(|(role, address)| role.responds() || !is_echo(*address));
    addresses
}

/// Whom a call is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CallTarget {
    One(SubscriptionAddress),
    /// A queue group: its role, which has its name, and a digest of the members that matched at
    /// first. With the digest, the topics and shards of one group have separate queues and separate
    /// round-robin turns.
    Group(Role, u64),
}

impl CallTarget {
    /// The targets for some subscriptions, which must be sorted by role.
    pub fn all_of(addresses: &[(&Role, SubscriptionAddress)]) -> Vec<Self> {
        let targets = addresses.chunk_by(|one, next| one.0 == next.0 && one.0.group().is_some());
        let target = |addresses: &[(&Role, SubscriptionAddress)]| match addresses[0] {
            (role, _) if role.group().is_some() => {
                let mut digest = DefaultHasher::new();
                addresses.iter().for_each(|(_, address)| address.hash(&mut digest));
                Self::Group(role.clone(), digest.finish())
            }
            (_, address) => Self::One(address),
        };
        targets.map(target).collect()
    }

    pub fn is_group(&self) -> bool {
        matches!(self, Self::Group(..))
    }

    pub fn group(&self) -> Option<&Arc<str>> {
        match self {
            Self::Group(role, _) => role.group(),
            Self::One(_) => None,
        }
    }

    pub fn works(&self) -> bool {
        matches!(self, Self::Group(role, _) if role.works())
    }
}

/// What a call is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CallOrigin {
    Request(RequestId),
    Job(MessageNumber),
}

#[derive(Debug)]
pub(super) struct PendingCall {
    pub origin: CallOrigin,
    body: Arc<CallBody>,
    pub target: CallTarget,
    /// The subscriptions that must not be tried again.
    pub excluded: Vec<SubscriptionAddress>,
    /// The workers that have failed at it. They may be tried again when no other is left.
    pub retriable: Vec<SubscriptionAddress>,
    /// The nodes of the subscriptions that may have begun it.
    pub failed: Vec<NodeId>,
}

impl PendingCall {
    pub fn new(origin: CallOrigin, body: Arc<CallBody>, target: CallTarget) -> Self {
        let (excluded, retriable, failed) = Default::default();
        Self { origin, body, target, excluded, retriable, failed }
    }

    pub fn number(&self) -> MessageNumber {
        self.body.number
    }

    /// The subscriptions that may be tried, and whether that list is confirmed.
    pub fn addresses(&self, cx: &mut ServiceContext<'_>) -> (Vec<SubscriptionAddress>, bool) {
        let (mut addresses, is_confirmed) = match &self.target {
            CallTarget::One(address) => (vec![*address], true),
            CallTarget::Group(role, _) => {
                cx.multicast.follow_interest(&self.body.topic, cx.context);
                let interest = cx.multicast.interest_in(&self.body.topic);
                let members = recipients(&interest, self.body.message(), |it| it == role, cx);
                let addresses = members.into_iter().map(|(_, address)| address).collect();
                (addresses, interest.confidence == Confidence::Confirmed)
            }
        };
        addresses.retain(|address| !self.excluded.contains(address));
        if addresses.iter().any(|address| !self.retriable.contains(address)) {
            addresses.retain(|address| !self.retriable.contains(address));
        }
        (addresses, is_confirmed)
    }

    pub fn end(self, result: CallResult) -> EndedCall {
        EndedCall { origin: self.origin, target: self.target, result }
    }

    pub fn assignment_message(
        &self,
        attempt: AttemptId,
        address: SubscriptionAddress,
    ) -> OutgoingServiceMessage {
        let CallBody { topic, number, envelope, payload, .. } = &*self.body;
        let assignment = Assignment {
            incarnation: address.incarnation,
            subscription: address.subscription,
            topic: topic.to_string(),
            number: *number,
            is_redelivered: !self.failed.is_empty(),
        };
        let (envelope, payload) = (envelope.clone(), payload.clone());
        OutgoingServiceMessage {
            to: address.node,
            message: ServiceMessage::Assign(attempt, assignment),
            envelope,
            payload,
        }
    }
}

#[derive(Debug)]
pub(super) struct EndedCall {
    pub origin: CallOrigin,
    pub target: CallTarget,
    pub result: CallResult,
}

/// How a call has ended.
#[derive(Debug)]
pub(super) enum CallResult {
    Done {
        by: NodeId,
        envelope: Bytes,
        payload: Bytes,
    },
    Failed {
        by: NodeId,
        causes: Vec<String>,
    },
    Lost {
        by: NodeId,
    },
    /// Nobody has begun it, since all that were tried have declined or gone.
    Declined,
    Abandoned,
}
