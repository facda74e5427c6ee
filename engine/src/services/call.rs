//! A *call* takes one message to one responder, or to any one member of a queue group.

use std::sync::Arc;

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_reliability::MessageNumber;

use super::{
    Assignment, AttemptId, OutgoingServiceMessage, RequestId, ServiceMessage,
    call_queue::CallTarget, listeners::Listeners,
};
use crate::{
    FilterVerdicts, OutgoingMessage, SubscriptionAddress, Topic, context::Context,
    interest::MessageView, tree::InterestConfidence, trees::Trees,
};

/// A message that is held until its calls have ended.
#[derive(Debug)]
pub(super) struct CallBody {
    pub topic: Topic,
    number: MessageNumber,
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

    pub fn view(&self, publisher: NodeId) -> (MessageView<'_>, Option<&FilterVerdicts>) {
        (
            MessageView { publisher, envelope: &self.envelope, payload: &self.payload },
            self.verdicts.as_ref(),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub fn addresses(
        &self,
        trees: &mut Trees,
        cx: &mut Context,
    ) -> (Vec<SubscriptionAddress>, bool) {
        let (mut addresses, is_confirmed) = match &self.target {
            CallTarget::One(address) => (vec![*address], true),
            CallTarget::Group(role, _) => {
                let listeners = Listeners::leasing(&self.body.topic, trees, cx);
                let addresses =
                    listeners.addresses_for(self.body.view(cx.me.id), |it| it == role, cx);
                (
                    Vec::from_iter(addresses.into_iter().map(|(_, address)| address)),
                    listeners.confidence == InterestConfidence::Confirmed,
                )
            }
        };
        addresses.retain(|address| !self.excluded.contains(address));
        if addresses.iter().any(|address| !self.retriable.contains(address)) {
            addresses.retain(|address| !self.retriable.contains(address));
        }
        (addresses, is_confirmed)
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
