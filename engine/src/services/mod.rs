//! The services layer: requests, queue groups, the census, inquiries, and streams.
//!
//! The first three use service messages. Those travel as direct messages do, so each arrives once
//! and in order, or its sender learns that it may not have. A caller chooses its targets from the
//! interest that it has received as a publisher.
//!
//! While any service [is busy](Services::is_busy), all are swept once a heartbeat. Another timer
//! returns a task that an occupied member has not taken, and streams have their own.
//! `docs/design.md` lists the steps that add a service.

mod call;
mod call_queue;
mod census;
mod context;
mod dispatcher;
mod inbound;
pub(crate) mod inquiries;
mod message;
mod output;
mod parked;
mod queue_groups;
mod requests;
mod streams;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, Time, earliest, invariant};
use rootcast_reliability::{
    MessageNumber, SubscriptionId,
    flow::Backlog,
    publisher::{ReceiptGroup, ReceiptOutcome, SettledReceipt},
};

use crate::{
    context::Context,
    interest::Interest,
    message::{DeliveredMessage, OutgoingMessage},
    multicast::{MulticastOutput, is_for_service_messages},
    settings::Settings,
    topic::Topic,
    wire::take,
};
use call::{CallBody, CallOrigin, EndedCall};
use census::Censuses;
pub(crate) use context::ServiceContext;
use dispatcher::Dispatcher;
use inbound::InboundTasks;
pub use inbound::{Task, TaskResponse, TaskToken};
use message::AttemptId;
pub use message::RequestId;
pub(crate) use message::{OutgoingServiceMessage, ServiceMessage};
pub(crate) use output::ServiceEvent;
pub use output::{Census, InquiryRequest, RequestResult};
use queue_groups::QueueGroups;
pub use requests::RequestMode;
use requests::Requests;
use streams::Streams;
pub use streams::{AppendBatch, StoreOutcome, StreamFailure, StreamResult};
pub(crate) use streams::{Record, Route};

/// What an application sends. The first two each have a budget here, besides retention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SendKind {
    Message,
    Request,
    Direct,
}

#[derive(Debug, Default)]
pub(crate) struct Services {
    requests: Requests,
    queue_groups: QueueGroups,
    censuses: Censuses,
    pub streams: Streams,
    /// The two sides of the tasks that requests and queue groups give out.
    dispatcher: Dispatcher,
    inbound: InboundTasks,
    /// For each service message in flight, the attempt that is lost if the message is.
    attempts_by_message: BTreeMap<MessageNumber, AttemptId>,
    /// The recalls in flight, and how many service messages of any kind are.
    recalls: BTreeSet<MessageNumber>,
    messages_in_flight: usize,
    /// When to next check all that is waiting.
    sweep_at: Option<Time>,
}

/// The application's input.
impl Services {
    pub fn request(
        &mut self,
        (topic, number): (Topic, MessageNumber),
        message: OutgoingMessage<'_>,
        mode: RequestMode,
        cx: &mut ServiceContext<'_>,
    ) -> RequestId {
        self.requests.add(CallBody::new(topic, number, message), mode, &mut self.dispatcher, cx)
    }

    pub fn census(&mut self, id: RequestId, topic: Topic, cx: &mut ServiceContext<'_>) {
        self.censuses.add(id, topic, cx);
    }

    /// Gives up on a request or a census.
    pub fn cancel(&mut self, id: RequestId, cx: &mut ServiceContext<'_>) {
        self.requests.cancel(id, &mut self.dispatcher, cx);
        self.censuses.cancel(id);
    }

    pub fn take_task(&mut self, id: SubscriptionId, cx: &mut ServiceContext<'_>) -> Option<Task> {
        self.inbound.take(id, cx)
    }

    pub fn respond(
        &mut self,
        token: TaskToken,
        response: TaskResponse<'_>,
        cx: &mut ServiceContext<'_>,
    ) {
        self.inbound.respond(token, response, cx);
    }

    /// Returns the queued tasks of a subscription that has ended to their callers.
    pub fn unsubscribe(&mut self, id: SubscriptionId, cx: &mut ServiceContext<'_>) {
        self.inbound.remove(id, cx);
    }

    /// The node begins to leave, and returns all queued tasks to their callers.
    pub fn leave(&mut self, cx: &mut ServiceContext<'_>) {
        self.inbound.remove_all(cx);
    }

    /// Gives up on the receipts that wait for workers or stores, and on the calls of their jobs.
    pub fn give_up(&mut self, cx: &mut ServiceContext<'_>) {
        self.requests.drop_unsent();
        self.streams.give_up(cx);
        self.queue_groups.retry(false, &mut self.dispatcher, cx);
        self.dispatcher.abandon(|call| matches!(call.origin, CallOrigin::Job(_)));
        self.conclude(cx);
    }
}

impl Services {
    /// Whether nothing is under way that a leave should wait for.
    pub fn is_idle(&self) -> bool {
        self.queue_groups.is_empty() && self.inbound.is_empty() && self.streams.is_idle()
    }

    /// Whether every service message in flight is about a call that was cancelled or has ended.
    pub fn has_only_obsolete_messages(&self) -> bool {
        self.messages_in_flight == self.attempts_by_message.len() + self.recalls.len()
            && !self.attempts_by_message.values().any(|it| self.dispatcher.is_awaited(*it))
    }

    pub fn is_request_unsent(&self, id: RequestId) -> bool {
        self.requests.is_unsent(id)
    }

    /// Whether the budget for this kind has room for one more. Each budget is half of
    /// `retention_bytes`.
    pub fn has_room(&self, kind: SendKind, settings: &Settings) -> bool {
        let held = match kind {
            SendKind::Message => self.queue_groups.bytes(),
            SendKind::Request => self.requests.bytes(),
            SendKind::Direct => 0,
        };
        held <= settings.retention_bytes / 2
    }

    pub fn task_backlog(&self, id: SubscriptionId) -> Backlog {
        self.inbound.backlog(id)
    }

    pub fn is_stalled(&self, id: SubscriptionId) -> bool {
        self.inbound.is_stalled(id)
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        earliest([self.sweep_at, self.inbound.deadline(), self.streams.deadline(cx)])
    }

    pub fn awaited_group(&self, number: Option<MessageNumber>) -> Option<&Arc<str>> {
        self.dispatcher.parked().awaited_group(number)
    }

    /// Whether these receipts are for the services. If not, they are final as they are.
    pub fn intercepts(&self, group: &ReceiptGroup, interest: &Interest) -> bool {
        // A receipt does not overtake the deferred ones that are about to be issued.
        is_for_service_messages(group)
            || interest.remote.may_have_workers()
            || self.queue_groups.has_deferred()
    }

    /// Records the number under which a service message was sent.
    pub fn note_sent(&mut self, number: MessageNumber, sent: &OutgoingServiceMessage) {
        self.messages_in_flight += 1;
        match sent.message {
            ServiceMessage::Assign(attempt, _) | ServiceMessage::Ping(attempt) => {
                self.attempts_by_message.insert(number, attempt);
            }
            ServiceMessage::Recall(..) => _ = self.recalls.insert(number),
            _ => {}
        }
    }

    /// Takes the output of the layer below, with the receipts that it [intercepts](Self::intercepts),
    /// and does all that can be done now.
    pub fn advance(&mut self, input: MulticastOutput, cx: &mut ServiceContext<'_>) {
        self.streams.advance(&input.validated_streams, cx);
        let is_due = self.sweep_at.take_if(|at| *at <= cx.now).is_some();
        if input.has_ended_doubt || is_due {
            self.queue_groups.retry(true, &mut self.dispatcher, cx);
        }
        for group in input.receipts {
            if is_for_service_messages(&group) {
                group.receipts.iter().for_each(|receipt| self.settle(receipt, cx));
            } else {
                self.queue_groups.handle_receipts((cx.now, group), true, &mut self.dispatcher, cx);
            }
        }
        for DeliveredMessage { id, envelope, payload } in
            input.service_messages.into_iter().flatten()
        {
            let mut rest = &payload[..];
            if let Some(message) = take(&mut rest) {
                let body = (envelope, payload.slice_ref(rest));
                self.handle((id.publisher, id.incarnation), message, body, cx);
            }
        }
        self.inbound.return_untaken(cx);
        if is_due {
            self.dispatcher.sweep(cx);
            self.inbound.sweep(cx);
            self.censuses.sweep(cx);
        }
        if input.has_interest_changed || is_due {
            self.requests.retry(&mut self.dispatcher, cx);
            self.censuses.retry(cx);
            self.dispatcher.wake();
        }
        self.dispatch(cx);
        if self.is_busy() {
            self.sweep_at.get_or_insert(cx.now + cx.settings.heartbeat);
        }
    }

    /// Whether any service has something that may time out.
    fn is_busy(&self) -> bool {
        !self.dispatcher.is_empty()
            || !self.inbound.is_empty()
            || !self.censuses.is_empty()
            || self.queue_groups.bytes() + self.requests.bytes() > 0
    }

    /// Sends the calls that are ready. Service messages to this node itself bypass the network, and
    /// may make more calls ready.
    fn dispatch(&mut self, cx: &mut ServiceContext<'_>) {
        let (me, incarnation) = (cx.me.id, cx.incarnation);
        loop {
            self.dispatcher.advance(cx);
            self.conclude(cx);
            let own = Vec::from_iter(cx.outbox.extract_if(.., |it| it.to == me));
            let has_shed =
                !self.has_room(SendKind::Message, &cx.settings) && self.dispatcher.shed(cx);
            if own.is_empty() && !has_shed {
                return;
            }
            for OutgoingServiceMessage { message, envelope, payload, .. } in own {
                self.handle((me, incarnation), message, (envelope, payload), cx);
            }
        }
    }

    /// Handles the receipt of some service messages.
    fn settle(&mut self, receipt: &SettledReceipt, cx: &mut ServiceContext<'_>) {
        for number in receipt.numbers() {
            self.messages_in_flight -= 1;
            self.recalls.remove(&number);
            if let Some(attempt) = self.attempts_by_message.remove(&number)
                && receipt.outcome != ReceiptOutcome::Complete
            {
                self.dispatcher.lose(attempt, cx);
            }
        }
    }

    /// Gives each call that has ended back to the service that made it.
    fn conclude(&mut self, cx: &mut ServiceContext<'_>) {
        while let Some(EndedCall { origin, target, result }) = self.dispatcher.poll_result() {
            match origin {
                CallOrigin::Request(id) => self.requests.conclude(id, result, cx),
                CallOrigin::Job(number) => self.queue_groups.conclude(number, &target, &result, cx),
            }
        }
    }

    fn handle(
        &mut self,
        (from, theirs): (NodeId, Incarnation),
        message: ServiceMessage,
        body: (Bytes, Bytes),
        cx: &mut ServiceContext<'_>,
    ) {
        let token = |attempt| TaskToken { node: from, incarnation: theirs, attempt };
        match message {
            ServiceMessage::Assign(attempt, assignment) => {
                self.inbound.handle_assignment(token(attempt), assignment, body, cx);
            }
            ServiceMessage::Ping(attempt) => self.inbound.handle_ping(token(attempt), cx),
            ServiceMessage::Recall(attempt, id) => {
                self.inbound.handle_recall(token(attempt), id, cx)
            }
            ServiceMessage::Status(ours, attempt, status) if ours == cx.incarnation => {
                self.dispatcher.handle(from, attempt, status, body, cx);
            }
            ServiceMessage::PresenceQuery(id, topic) => {
                let presence = census::presence_on(&topic, cx);
                cx.send(from, ServiceMessage::PresenceReply(theirs, id, presence));
            }
            ServiceMessage::PresenceReply(ours, id, presence) if ours == cx.incarnation => {
                self.requests.note_alive(id, (from, theirs), &mut self.dispatcher, cx);
                self.censuses.handle(id, from, presence, cx);
            }
            ServiceMessage::Status(..) | ServiceMessage::PresenceReply(..) => {}
        }
    }

    pub fn check_invariants(&self, interest: &Interest) -> Result<(), String> {
        let calls = self.dispatcher.check_invariants()?;
        invariant!(!self.is_busy() || self.sweep_at.is_some());
        self.requests.check_invariants(&calls)?;
        self.queue_groups.check_invariants(&calls)?;
        self.inbound.check_invariants(&interest.local)?;
        self.streams.check_invariants()?;
        self.censuses.check_invariants()
    }
}
