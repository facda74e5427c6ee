//! Simulated applications as askers, responders and workers.

use rootcast_engine::{
    Answer, CallId, Post, Reach, Refusal, Response, Role, SubscriptionId, Ticket, Topic,
};

use crate::{
    Cluster, Marking, Node, Reader, Reply, Request, Seen, Work, application::message_in,
    driver::Input,
};

/// A task that has been taken.
#[derive(Debug)]
pub(crate) struct InHand {
    ticket: Ticket,
    reader: Reader,
    work: Work,
}

/// No message's payload starts so. A reply repeats its request's.
const REQUEST_TAG: [u8; 4] = [0xff; 4];

fn payload(request: Request) -> Vec<u8> {
    [&REQUEST_TAG[..], &request.0.to_le_bytes()].concat()
}

fn request_in(bytes: &[u8]) -> Request {
    let number = bytes.strip_prefix(&REQUEST_TAG).and_then(|rest| rest.try_into().ok());
    Request(usize::from_le_bytes(number.expect("a responder is given only requests")))
}

impl Cluster {
    /// Makes a request. [`Seen::Finished`] tells when it is over.
    pub fn request(
        &mut self,
        node: Node,
        topic: &Topic,
        marking: Marking,
        reach: Reach,
    ) -> Result<Request, Refusal> {
        let request = Request(self.requests);
        let (now, application) = self.application(node);
        let (envelope, payload) = (marking.envelope(), payload(request));
        let post = Post { envelope: &envelope, payload: &payload, screening: None };
        let id = application.engine.request(now, topic.clone(), post, reach);
        if let Ok(id) = id {
            application.requests.insert(id, request);
            self.requests += 1;
            self.record(Seen::Asked(request, node, topic.clone(), marking, reach));
        } else if id == Err(Refusal::Full) {
            self.record(Seen::Full(node));
        }
        self.drain(node);
        id.map(|_| request)
    }

    pub(crate) fn note_answer(&mut self, node: Node, id: CallId, answer: Answer) {
        let request = self.application(node).1.requests.get(&id).copied();
        let request = request.expect("an answer is to a request that is not finished");
        let reply = match answer {
            Answer::Reply { from, payload, .. } => {
                assert_eq!(request_in(&payload), request, "a reply is to another request");
                Reply::Done(self.node(from))
            }
            Answer::Failed { from, .. } => Reply::Failed(self.node(from)),
            Answer::Lost { from } => Reply::Lost(self.node(from)),
            Answer::Nobody => Reply::Nobody,
            Answer::Several { count } => Reply::Several(count),
        };
        self.record(Seen::Answered(request, reply));
    }

    /// Has a worker or a responder take all that waits for it, unless it has stalled.
    pub(crate) fn take_tasks(&mut self, node: Node, id: SubscriptionId) {
        while let (now, application) = self.application(node)
            && !application.unread.contains_key(&id)
            && let Some(&reader) = application.readers.get(&id)
            && let Some(task) = application.engine.take_task(now, id)
        {
            let choice = &self.readers[reader.0].choice;
            let due = now + choice.effort;
            let work = match choice.role {
                Role::Responder { .. } => Work::Request(request_in(&task.payload)),
                _ => Work::Message(message_in(&task.payload)),
            };
            self.record(Seen::Took(reader, work, task.is_redelivered));
            let in_hand = InHand { ticket: task.ticket, reader, work };
            let line = self.trace.len();
            self.application(node).1.in_hand.insert((due, line), in_hand);
            self.schedule(due, node, Input::Effort);
        }
    }

    /// Responds to the tasks whose time is up.
    pub(crate) fn finish_tasks(&mut self, node: Node) {
        while let (now, application) = self.application(node)
            && let Some(entry) = application.in_hand.first_entry().filter(|it| it.key().0 <= now)
        {
            let InHand { ticket, reader, work } = entry.remove();
            let reply = match work {
                Work::Request(request) => payload(request),
                Work::Message(_) => Vec::new(),
            };
            let (choice, causes) = (&self.readers[reader.0].choice, ["it fails".into()]);
            let response = match work {
                _ if !choice.fails => Response::Reply(reply[..].into()),
                Work::Message(_) if !choice.retries => Response::Dropped,
                _ => Response::Failed(&causes),
            };
            let responded = self.application(node).1.engine.respond(now, ticket, response);
            responded.expect("so short a reply is within every limit");
            self.record(Seen::Responded(reader, work));
        }
    }
}
