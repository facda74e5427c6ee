//! A *call* takes one message to one responder, or to any one member of a queue group.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::{NodeId, Time};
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

/// A worker or a responder or, with no address, a lingering group.
pub(super) type Recipient<'a> = (&'a Role, Option<SubscriptionAddress>);

/// The workers or responders of the selected roles that one of this node's messages is for, sorted
/// by role. Workers in the session that published the message are left out.
pub(super) fn recipients<'a>(
    interest: &TopicInterest<'a>,
    OutgoingMessage { envelope, payload, verdicts }: OutgoingMessage<'_>,
    is_selected: impl Fn(&Role) -> bool,
    cx: &ServiceContext<'_>,
) -> Vec<Recipient<'a>> {
    let is_echo = |address: SubscriptionAddress| {
        let own = cx.interest.local.get(address.subscription);
        let own = own.filter(|_| SubscriptionAddress::of(address.subscription, cx) == address);
        own.is_some_and(|own| own.session != 0 && has_session(envelope, own.session))
    };
    let view = MessageView { publisher: cx.me.id, envelope, payload };
    let mut addresses = interest.addresses_for(view, verdicts, is_selected);
    addresses.retain(|(role, address)| role.responds() || !address.is_some_and(is_echo));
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
    pub fn all_of(addresses: &[Recipient<'_>]) -> Vec<Self> {
        let targets = addresses.chunk_by(|one, next| one.0 == next.0 && one.0.group().is_some());
        let target = |addresses: &[Recipient<'_>]| match addresses[0] {
            (role, Some(address)) if role.group().is_none() => Self::One(address),
            (role, _) => Self::of_group(role, addresses.iter().filter_map(|it| it.1)),
        };
        targets.map(target).collect()
    }

    fn of_group(role: &Role, members: impl Iterator<Item = SubscriptionAddress>) -> Self {
        let mut digest = DefaultHasher::new();
        members.for_each(|address| address.hash(&mut digest));
        Self::Group(role.clone(), digest.finish())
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
    /// Until when an excluded worker that is still listed may turn out to have gone.
    pub patient_until: Option<Time>,
    /// Whether it has waited for a group that had no worker.
    pub has_waited: bool,
    /// How often members have sent it back as busy, and how often it was recalled as its caller's
    /// only task at a member.
    pub returns: u32,
    pub lone_recalls: u32,
}

/// Who can take a call.
pub(super) struct Candidates {
    /// The subscriptions that may be tried.
    pub addresses: Vec<SubscriptionAddress>,
    is_confirmed: bool,
    /// Whether the message matches a lingering entry of its group, and whether an excluded member.
    lingers: bool,
    has_excluded: bool,
}

/// What a call does when no subscription may be tried.
pub(super) enum Fallback {
    /// It stays in its queue until the list of members is confirmed.
    AwaitList,
    /// It waits for the next worker of a lingering group.
    AwaitWorker,
    /// It waits to learn whether the workers that it has tried have gone.
    AwaitDeparture,
    End(CallResult),
}

impl PendingCall {
    pub fn new(origin: CallOrigin, body: Arc<CallBody>, target: CallTarget) -> Self {
        let (excluded, retriable, failed, patient_until, has_waited, returns, lone_recalls) =
            Default::default();
        Self {
            origin,
            body,
            target,
            excluded,
            retriable,
            failed,
            patient_until,
            has_waited,
            returns,
            lone_recalls,
        }
    }

    /// Excludes a subscription that may have gone, and gives the worker list `until` then to say so.
    pub fn exclude_until_gone(&mut self, address: SubscriptionAddress, until: Time) {
        self.excluded.push(address);
        self.patient_until = self.patient_until.max(Some(until));
    }

    /// Makes it a call for these members of its group.
    pub fn retarget(&mut self, members: &[SubscriptionAddress]) {
        if let CallTarget::Group(role, _) = &self.target {
            self.target = CallTarget::of_group(role, members.iter().copied());
        }
    }

    pub fn number(&self) -> MessageNumber {
        self.body.number
    }

    pub fn candidates(&self, cx: &mut ServiceContext<'_>) -> Candidates {
        let (mut addresses, is_confirmed, lingers) = match &self.target {
            CallTarget::One(address) => (vec![*address], true, false),
            CallTarget::Group(role, _) => {
                cx.multicast.follow_interest(&self.body.topic, cx.context);
                let interest = cx.multicast.interest_in(&self.body.topic);
                let members = recipients(&interest, self.body.message(), |it| it == role, cx);
                let lingers = members.first().is_some_and(|(_, address)| address.is_none());
                let addresses = members.into_iter().filter_map(|(_, address)| address).collect();
                (addresses, interest.confidence == Confidence::Confirmed, lingers)
            }
        };
        let has_excluded = addresses.extract_if(.., |it| self.excluded.contains(it)).count() > 0;
        if addresses.iter().any(|address| !self.retriable.contains(address)) {
            addresses.retain(|address| !self.retriable.contains(address));
        }
        Candidates { addresses, is_confirmed, lingers, has_excluded }
    }

    /// What it does if the candidates have no address.
    pub fn fallback(&self, candidates: &Candidates, cx: &ServiceContext<'_>) -> Fallback {
        let is_patient = self.patient_until.is_some_and(|until| !cx.has_run_out(until));
        let untried = match &self.target {
            _ if self.target.group().is_some_and(|name| **name == *Role::UNKNOWN_GROUP)
                && candidates.lingers =>
            {
                return Fallback::End(CallResult::Abandoned);
            }
            _ if candidates.lingers => return Fallback::AwaitWorker,
            _ if !candidates.is_confirmed => return Fallback::AwaitList,
            CallTarget::Group(role, _) if role.works() => {
                if candidates.has_excluded && is_patient {
                    return Fallback::AwaitDeparture;
                }
                // Only a group that is there can say that it does not want the message.
                let is_there = cx.multicast.interest_in(&self.body.topic).has_member(role);
                match is_there && !self.has_waited && self.patient_until.is_none() {
                    true => CallResult::Declined,
                    false => CallResult::Abandoned,
                }
            }
            _ => CallResult::Declined,
        };
        Fallback::End(self.failed.last().map_or(untried, |by| CallResult::Lost { by: *by }))
    }

    pub fn end(self, result: CallResult) -> EndedCall {
        EndedCall { origin: self.origin, target: self.target, result }
    }

    pub fn assignment_message(
        &self,
        attempt: AttemptId,
        address: SubscriptionAddress,
        has_alternative: bool,
    ) -> OutgoingServiceMessage {
        let CallBody { topic, number, envelope, payload, .. } = &*self.body;
        let assignment = Assignment {
            incarnation: address.incarnation,
            subscription: address.subscription,
            topic: topic.to_string(),
            number: *number,
            is_redelivered: !self.failed.is_empty(),
            has_alternative,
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
