//! Requests, from when they are made until all their responders have answered or are lost.
//!
//! A responder that has crashed stays listed for a doom time and a grace, beside the one that
//! replaces it. So a request for one responder is refused for matching several only once two have
//! proved to be alive. Until then it waits, and it is sent when only one is left in the list.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId};
use rootcast_reliability::MessageNumber;

use super::{
    OutgoingServiceMessage, RequestId, ServiceMessage,
    call::{CallBody, CallOrigin, CallResult},
    call_queue::CallTarget,
    dispatcher::Dispatcher,
    listeners::Listeners,
};
use crate::{
    Event, OutgoingMessage, Role, SubscriptionAddress, Topic, context::Context,
    tree::InterestConfidence, trees::Trees,
};

/// Whom a request is for. A queue group counts as one responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestMode {
    /// The one responder that matches.
    One,
    /// Every responder that matches.
    All,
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

#[derive(Debug, Default)]
pub(crate) struct Requests {
    /// The requests whose responders are not known yet, and those that have been sent.
    undecided: BTreeMap<RequestId, UndecidedRequest>,
    open: BTreeMap<RequestId, OpenRequest>,
    bytes: usize,
}

#[derive(Debug)]
struct UndecidedRequest {
    body: Arc<CallBody>,
    mode: RequestMode,
    /// The incarnations of responders' nodes that were probed, and those that answered.
    probed: BTreeSet<(NodeId, Incarnation)>,
    alive: BTreeSet<(NodeId, Incarnation)>,
}

impl UndecidedRequest {
    /// Probes the nodes of these responders, and returns whether two different targets have
    /// answered.
    fn has_several_alive(
        &mut self,
        id: RequestId,
        addresses: &[(&Role, SubscriptionAddress)],
        cx: &mut Context,
    ) -> bool {
        let incarnation = |address: &SubscriptionAddress| (address.node, address.incarnation);
        for (_, address) in
            addresses.iter().filter(|(_, address)| self.probed.insert(incarnation(address)))
        {
            cx.service_outbox.push(OutgoingServiceMessage::bare(
                address.node,
                ServiceMessage::PresenceQuery(id, self.body.topic.to_string()),
            ));
        }
        let alive =
            addresses.iter().filter(|(_, address)| self.alive.contains(&incarnation(address)));
        CallTarget::all_of(&Vec::from_iter(alive.copied())).len() > 1
    }
}

#[derive(Debug)]
struct OpenRequest {
    cost: usize,
    pending_calls: usize,
    is_answered: bool,
}

impl Requests {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(
        &mut self,
        (topic, number, message): (Topic, MessageNumber, OutgoingMessage<'_>),
        mode: RequestMode,
        dispatcher: &mut Dispatcher,
        trees: &mut Trees,
        cx: &mut Context,
    ) -> RequestId {
        let (id, body) = (RequestId(number.0), CallBody::new(topic, number, message));
        self.bytes += body.cost();
        // A request must not overtake an earlier one, unless the earlier one only waits for its
        // probes.
        let last = self.undecided.values().next_back();
        let is_behind = last.is_some_and(|it| it.body.topic == body.topic && it.probed.is_empty());
        let request =
            UndecidedRequest { body, mode, probed: BTreeSet::new(), alive: BTreeSet::new() };
        if is_behind {
            self.undecided.insert(id, request);
        } else {
            self.decide(id, request, dispatcher, trees, cx);
        }
        id
    }

    /// What a responder has taken is still handled, and its answer dropped.
    pub fn cancel(&mut self, id: RequestId, dispatcher: &mut Dispatcher, cx: &mut Context) {
        if let Some(UndecidedRequest { body, .. }) = self.undecided.remove(&id) {
            self.bytes -= body.cost();
        } else if let Some(open) = self.open.remove(&id) {
            self.bytes -= open.cost;
            dispatcher.cancel(id, cx);
        }
    }

    pub(super) fn retry(
        &mut self,
        dispatcher: &mut Dispatcher,
        trees: &mut Trees,
        cx: &mut Context,
    ) {
        for (id, mut request) in std::mem::take(&mut self.undecided) {
            // A probe that has no answer may have been given up, so it is sent again.
            request.probed.clone_from(&request.alive);
            self.decide(id, request, dispatcher, trees, cx);
        }
    }

    /// This incarnation of a node has answered a probe.
    pub(super) fn note_alive(
        &mut self,
        id: RequestId,
        incarnation: (NodeId, Incarnation),
        dispatcher: &mut Dispatcher,
        trees: &mut Trees,
        cx: &mut Context,
    ) {
        if let Some(mut request) = self.undecided.remove(&id) {
            request.alive.insert(incarnation);
            self.decide(id, request, dispatcher, trees, cx);
        }
    }

    fn decide(
        &mut self,
        id: RequestId,
        mut request: UndecidedRequest,
        dispatcher: &mut Dispatcher,
        trees: &mut Trees,
        cx: &mut Context,
    ) {
        let (body, mode) = (request.body.clone(), request.mode);
        let listeners = Listeners::leasing(&body.topic, trees, cx);
        let addresses = listeners.addresses_for(body.view(cx.me.id), Role::responds, cx);
        let targets = CallTarget::all_of(&addresses);
        // A root in grace may not know every responder yet, but the ones that it knows do exist.
        let needed = if mode == RequestMode::One && !targets.is_empty() {
            InterestConfidence::Provisional
        } else {
            InterestConfidence::Confirmed
        };
        let refusal = match targets.len() {
            _ if listeners.confidence < needed => return drop(self.undecided.insert(id, request)),
            0 => RequestResult::NoResponders,
            count @ 2.. if mode == RequestMode::One => {
                if !request.has_several_alive(id, &addresses, cx) {
                    return drop(self.undecided.insert(id, request));
                }
                RequestResult::SeveralResponders { count }
            }
            count => {
                self.open.insert(
                    id,
                    OpenRequest { cost: body.cost(), pending_calls: count, is_answered: false },
                );
                let add = |target| dispatcher.add(CallOrigin::Request(id), &body, target, cx.now);
                return targets.into_iter().for_each(add);
            }
        };
        self.bytes -= body.cost();
        cx.events.extend([Event::Answered(id, refusal), Event::Finished(id)]);
    }

    pub(super) fn conclude(&mut self, id: RequestId, result: CallResult, cx: &mut Context) {
        let Some(open) = self.open.get_mut(&id) else { return };
        open.pending_calls -= 1;
        let answer = match result {
            CallResult::Done { by, envelope, payload } => {
                Some(RequestResult::Reply { from: by, envelope, payload })
            }
            CallResult::Failed { by, causes } => Some(RequestResult::Failed { from: by, causes }),
            CallResult::Lost { by } => Some(RequestResult::Lost { from: by }),
            CallResult::Declined | CallResult::Abandoned => (open.pending_calls == 0
                && !open.is_answered)
                .then_some(RequestResult::NoResponders),
        };
        open.is_answered |= answer.is_some();
        cx.events.extend(answer.map(|answer| Event::Answered(id, answer)));
        if open.pending_calls == 0 {
            self.bytes -= open.cost;
            self.open.remove(&id);
            cx.events.push_back(Event::Finished(id));
        }
    }
}
