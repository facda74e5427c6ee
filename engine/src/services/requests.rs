//! Requests, from when they are made until all their responders have answered or are lost.
//!
//! A responder that has crashed stays listed for a doom time and a grace, beside the one that
//! replaces it. So a request for one responder is refused for matching several only once two have
//! proved to be alive. Until then it waits, and it is sent when only one is left in the list.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rootcast_base::{Incarnation, NodeId, invariant_eq};

use super::{
    call::{CallBody, CallOrigin, CallResult, CallTarget, Recipient, recipients},
    context::ServiceContext,
    dispatcher::Dispatcher,
    message::{RequestId, ServiceMessage},
    output::{RequestResult, ServiceEvent},
};
use crate::interest::{Confidence, Role, SubscriptionAddress};

/// Whom a request is for. A queue group counts as one responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestMode {
    /// The one responder that matches.
    One,
    /// Every responder that matches.
    All,
}

#[derive(Debug, Default)]
pub(super) struct Requests {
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
    /// Whether two different targets among these responders have answered a probe.
    fn has_several_alive(&self, responders: &[Recipient<'_>]) -> bool {
        let is_alive = |it: SubscriptionAddress| self.alive.contains(&(it.node, it.incarnation));
        let alive = responders.iter().filter(|(_, address)| address.is_some_and(is_alive));
        CallTarget::all_of(&Vec::from_iter(alive.copied())).len() > 1
    }

    fn probe(
        &mut self,
        id: RequestId,
        responders: Vec<SubscriptionAddress>,
        cx: &mut ServiceContext<'_>,
    ) {
        for SubscriptionAddress { node, incarnation, .. } in responders {
            if self.probed.insert((node, incarnation)) {
                cx.send(node, ServiceMessage::PresenceQuery(id, self.body.topic.to_string()));
            }
        }
    }
}

#[derive(Debug)]
struct OpenRequest {
    cost: usize,
    pending_calls: usize,
    is_answered: bool,
}

impl Requests {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_unsent(&self, id: RequestId) -> bool {
        self.undecided.contains_key(&id)
    }

    /// Forgets the requests that have not been sent, which would keep a leaving node in their trees.
    pub fn drop_unsent(&mut self) {
        let unsent = std::mem::take(&mut self.undecided);
        self.bytes -= unsent.values().map(|it| it.body.cost()).sum::<usize>();
    }

    pub fn add(
        &mut self,
        body: Arc<CallBody>,
        mode: RequestMode,
        dispatcher: &mut Dispatcher,
        cx: &mut ServiceContext<'_>,
    ) -> RequestId {
        let id = RequestId(body.number.0);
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
            self.decide(id, request, dispatcher, cx);
        }
        id
    }

    /// What a responder has taken is still handled, and its answer dropped.
    pub fn cancel(
        &mut self,
        id: RequestId,
        dispatcher: &mut Dispatcher,
        cx: &mut ServiceContext<'_>,
    ) {
        if let Some(UndecidedRequest { body, .. }) = self.undecided.remove(&id) {
            self.bytes -= body.cost();
        } else if let Some(open) = self.open.remove(&id) {
            self.bytes -= open.cost;
            dispatcher.cancel(id, cx);
        }
    }

    pub fn retry(&mut self, dispatcher: &mut Dispatcher, cx: &mut ServiceContext<'_>) {
        for (id, mut request) in std::mem::take(&mut self.undecided) {
            // A probe that has no answer may have been given up, so it is sent again.
            request.probed.clone_from(&request.alive);
            self.decide(id, request, dispatcher, cx);
        }
    }

    /// This incarnation of a node has answered a probe.
    pub fn note_alive(
        &mut self,
        id: RequestId,
        incarnation: (NodeId, Incarnation),
        dispatcher: &mut Dispatcher,
        cx: &mut ServiceContext<'_>,
    ) {
        if let Some(mut request) = self.undecided.remove(&id) {
            request.alive.insert(incarnation);
            self.decide(id, request, dispatcher, cx);
        }
    }

    fn decide(
        &mut self,
        id: RequestId,
        mut request: UndecidedRequest,
        dispatcher: &mut Dispatcher,
        cx: &mut ServiceContext<'_>,
    ) {
        let (body, mode) = (request.body.clone(), request.mode);
        cx.multicast.follow_interest(&body.topic, cx.context);
        let interest = cx.multicast.interest_in(&body.topic);
        let responders = recipients(&interest, body.message(), Role::responds, cx);
        let targets = CallTarget::all_of(&responders);
        // A root in grace may not know every responder yet, but the ones that it knows do exist.
        let needed = if mode == RequestMode::One && !targets.is_empty() {
            Confidence::Provisional
        } else {
            Confidence::Confirmed
        };
        let refusal = match targets.len() {
            _ if interest.confidence < needed => return drop(self.undecided.insert(id, request)),
            0 => RequestResult::NoResponders,
            count @ 2.. if mode == RequestMode::One => {
                let has_several_alive = request.has_several_alive(&responders);
                request.probe(id, responders.into_iter().filter_map(|it| it.1).collect(), cx);
                if !has_several_alive {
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
        cx.events.push(ServiceEvent::Answered(id, refusal));
        cx.events.push(ServiceEvent::Finished(id));
    }

    pub fn conclude(&mut self, id: RequestId, result: CallResult, cx: &mut ServiceContext<'_>) {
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
        if let Some(answer) = answer {
            open.is_answered = true;
            cx.events.push(ServiceEvent::Answered(id, answer));
        }
        if open.pending_calls == 0 {
            self.bytes -= open.cost;
            self.open.remove(&id);
            cx.events.push(ServiceEvent::Finished(id));
        }
    }

    /// `calls` says how many calls the dispatcher has for each origin.
    pub fn check_invariants(&self, calls: &BTreeMap<CallOrigin, usize>) -> Result<(), String> {
        for (id, open) in &self.open {
            invariant_eq!(Some(&open.pending_calls), calls.get(&CallOrigin::Request(*id)));
        }
        let undecided: usize = self.undecided.values().map(|it| it.body.cost()).sum();
        invariant_eq!(self.bytes, undecided + self.open.values().map(|it| it.cost).sum::<usize>());
        Ok(())
    }
}
