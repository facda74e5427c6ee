//! Simulated applications as callers, responders and workers.

use rootcast_engine::{
    OutgoingMessage, Refusal, RequestId, RequestMode, RequestResult, Role, SubscriptionId,
    TaskResponse, Topic,
};

use super::{HostInput, SimCluster};
use crate::{
    MessageAttributes, SimNode, SimReply, SimRequest, TraceEvent, WorkItem,
    application::{RunningTask, message_in},
};

/// No message's payload starts so. A reply repeats its request's.
const REQUEST_TAG: [u8; 4] = [0xff; 4];

fn payload(request: SimRequest) -> Vec<u8> {
    [&REQUEST_TAG[..], &request.0.to_le_bytes()].concat()
}

fn request_in(bytes: &[u8]) -> SimRequest {
    let number = bytes.strip_prefix(&REQUEST_TAG).and_then(|rest| rest.try_into().ok());
    SimRequest(usize::from_le_bytes(number.expect("a responder is given only requests")))
}

impl SimCluster {
    /// Makes a request. [`TraceEvent::Finished`] tells when it is over.
    pub fn request(
        &mut self,
        node: SimNode,
        topic: &Topic,
        attributes: MessageAttributes,
        mode: RequestMode,
    ) -> Result<SimRequest, Refusal> {
        let request = SimRequest(self.requests);
        let (now, application) = self.application(node);
        let (envelope, payload) = (attributes.envelope(), payload(request));
        let outgoing = OutgoingMessage { envelope: &envelope, payload: &payload, verdicts: None };
        let id = application.engine.request(now, topic.clone(), outgoing, mode);
        if let Ok(id) = id {
            application.requests.insert(id, request);
            self.requests += 1;
            self.record(TraceEvent::Asked(request, node, topic.clone(), attributes, mode));
        } else if id == Err(Refusal::Full) {
            self.record(TraceEvent::Full(node));
        }
        self.drain(node);
        id.map(|_| request)
    }

    pub(crate) fn note_answer(&mut self, node: SimNode, id: RequestId, answer: RequestResult) {
        let request = self.application(node).1.requests.get(&id).copied();
        let request = request.expect("an answer is to a request that is not finished");
        let reply = match answer {
            RequestResult::Reply { from, payload, .. } => {
                assert_eq!(request_in(&payload), request, "a reply is to another request");
                SimReply::Done(self.node(from))
            }
            RequestResult::Failed { from, .. } => SimReply::Failed(self.node(from)),
            RequestResult::Lost { from } => SimReply::Lost(self.node(from)),
            RequestResult::NoResponders => SimReply::Nobody,
            RequestResult::SeveralResponders { count } => SimReply::Several(count),
        };
        self.record(TraceEvent::Answered(request, reply));
    }

    /// Has a worker or a responder take all that waits for it, unless it has stalled.
    pub(crate) fn take_tasks(&mut self, node: SimNode, id: SubscriptionId) {
        while let (now, application) = self.application(node)
            && !application.unread.contains_key(&id)
            && let Some(&subscription) = application.subscriptions.get(&id)
            && let Some(task) = application.engine.take_task(now, id)
        {
            let spec = &self.subscriptions[subscription.0].spec;
            let due = now + spec.task_duration;
            let work = match spec.role {
                Role::Responder { .. } => WorkItem::Request(request_in(&task.payload)),
                _ => WorkItem::Message(message_in(&task.payload)),
            };
            self.record(TraceEvent::Took(subscription, work, task.is_redelivered));
            let running = RunningTask { token: task.token, subscription, work };
            let line = self.trace.len();
            self.application(node).1.running_tasks.insert((due, line), running);
            self.schedule(due, node, HostInput::TaskDone);
        }
    }

    /// Responds to the tasks whose time is up.
    pub(crate) fn finish_tasks(&mut self, node: SimNode) {
        while let (now, application) = self.application(node)
            && let Some(entry) =
                application.running_tasks.first_entry().filter(|it| it.key().0 <= now)
        {
            let RunningTask { token, subscription, work } = entry.remove();
            let reply = match work {
                WorkItem::Request(request) => payload(request),
                WorkItem::Message(_) => Vec::new(),
            };
            let (spec, causes) = (&self.subscriptions[subscription.0].spec, ["it fails".into()]);
            let response = match work {
                _ if !spec.fails => TaskResponse::Reply(reply[..].into()),
                WorkItem::Message(_) if !spec.retries => TaskResponse::Dropped,
                _ => TaskResponse::Failed(&causes),
            };
            let responded = self.application(node).1.engine.respond(now, token, response);
            responded.expect("so short a reply is within every limit");
            self.record(TraceEvent::Responded(subscription, work));
        }
    }
}
