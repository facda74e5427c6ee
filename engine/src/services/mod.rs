//! The services that engines provide to each other: handling a request, working on a message of a
//! queue group, and reporting what a node does on a topic.
//!
//! Service messages travel as direct messages do, so each arrives once and in order, or its sender
//! learns that it may not have. The caller chooses its targets from the interest that it has
//! received as a publisher.

mod call;
mod call_queue;
mod census;
mod dispatcher;
mod inbound;
mod jobs;
mod listeners;
mod requests;

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, Time, bounded, earliest};
use rootcast_reliability::{
    MessageNumber, SubscriptionId,
    publisher::{ReceiptOutcome, SettledReceipt},
};
use serde::{Deserialize, Deserializer, Serialize};

pub use census::Census;
pub use inbound::{Task, TaskResponse, TaskToken};
pub use listeners::Listening;
pub(crate) use listeners::listening;
pub use requests::{RequestMode, RequestResult};

use crate::{
    DeliveredMessage, Settings, contents::take, context::Context, topic::TopicLimits, trees::Trees,
};
use call::CallOrigin;
use census::{Censuses, Presence};
use dispatcher::Dispatcher;
use inbound::{InboundTasks, MAX_CAUSE_BYTES, MAX_CAUSES};
use jobs::WorkerJobs;
use requests::Requests;

/// Names a request or a census at the node that makes it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RequestId(pub u64);

/// Names one attempt of a call, at the node that makes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct AttemptId(u64);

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
    incarnation: Incarnation,
    subscription: SubscriptionId,
    #[serde(deserialize_with = "bounded::text::<{ TopicLimits::WIRE.bytes }, _, _>")]
    topic: String,
    number: MessageNumber,
    is_redelivered: bool,
}

/// A task's status, as its node reports it to the caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TaskStatus {
    Done,
    Failed(#[serde(deserialize_with = "causes")] Vec<String>),
    /// It may have been begun, and will not be finished.
    Dropped,
    /// It was not begun, as it does not match or the subscription has ended.
    Declined,
    /// It was not begun, and may be assigned again.
    Busy,
    Working,
}

fn causes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let causes = bounded::list::<MAX_CAUSES, bounded::Text<MAX_CAUSE_BYTES>, _>(from)?;
    Ok(causes.into_iter().map(|cause| cause.0.to_owned()).collect())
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
    fn bare(to: NodeId, message: ServiceMessage) -> Self {
        Self { to, message, envelope: Bytes::new(), payload: Bytes::new() }
    }
}

/// What an application sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SendKind {
    Message,
    Request,
    Direct,
}

#[derive(Debug, Default)]
pub(crate) struct Services {
    pub inbound: InboundTasks,
    pub requests: Requests,
    pub censuses: Censuses,
    pub dispatcher: Dispatcher,
    jobs: WorkerJobs,
    /// For each service message in flight, the attempt that is lost if the message is.
    attempts_by_message: BTreeMap<MessageNumber, AttemptId>,
    /// When to next check all that is waiting.
    sweep_at: Option<Time>,
}

impl Services {
    /// Whether nothing is under way that a leave should wait for.
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.inbound.is_empty()
    }

    /// Whether the budget for this kind has room for one more. Each budget is half of
    /// `retention_bytes`.
    pub fn has_room(&self, kind: SendKind, settings: &Settings) -> bool {
        let held = match kind {
            SendKind::Message => self.jobs.bytes(),
            SendKind::Request => self.requests.bytes(),
            SendKind::Direct => 0,
        };
        held <= settings.retention_bytes / 2
    }

    pub fn deadline(&self) -> Option<Time> {
        self.sweep_at
    }

    /// Records the number under which a service message was sent.
    pub fn note_sent(&mut self, number: MessageNumber, message: &ServiceMessage) {
        if let ServiceMessage::Assign(attempt, _) | ServiceMessage::Ping(attempt) = message {
            self.attempts_by_message.insert(number, *attempt);
        }
    }

    /// Handles the receipt of some service messages.
    fn settle(&mut self, settled: &SettledReceipt, cx: &mut Context) {
        for number in settled.ranges.iter().flat_map(|range| range.first.0..range.end()) {
            if let Some(attempt) = self.attempts_by_message.remove(&MessageNumber(number))
                && settled.outcome != ReceiptOutcome::Complete
            {
                self.dispatcher.lose(attempt, cx);
            }
        }
    }

    /// Gives up on the receipts that wait for workers, and on the calls of their jobs.
    pub fn give_up(&mut self, trees: &Trees, cx: &mut Context) {
        self.jobs.retry(true, &mut self.dispatcher, trees, cx);
        self.dispatcher.abandon(|call| matches!(call.origin, CallOrigin::Job(_)));
        self.conclude(cx);
    }

    /// Does all that can be done now.
    pub fn advance(&mut self, trees: &mut Trees, cx: &mut Context) {
        let is_due = self.sweep_at.take_if(|at| *at <= cx.now).is_some();
        if std::mem::take(&mut cx.remote.has_newly_confirmed) || is_due {
            self.jobs.retry(false, &mut self.dispatcher, trees, cx);
        }
        while let Some(group) = cx.receipt_groups.pop_front() {
            if group.batch.as_ref().is_some_and(crate::bundle::is_service) {
                group.receipts.iter().for_each(|settled| self.settle(settled, cx));
            } else {
                self.jobs.handle_receipts(group, &mut self.dispatcher, trees, cx);
            }
        }
        for record in std::mem::take(&mut cx.local.service_inbox).into_iter().flatten() {
            let (DeliveredMessage { id, envelope, .. }, mut rest) = (&record, &record.payload[..]);
            if let Some(message) = take::<ServiceMessage>(&mut rest) {
                let body = (envelope.clone(), record.payload.slice_ref(rest));
                self.handle((id.publisher, id.incarnation), message, body, trees, cx);
            }
        }
        if is_due {
            self.dispatcher.sweep(trees, cx);
            self.inbound.sweep(cx);
            self.censuses.sweep(cx);
        }
        if std::mem::take(&mut cx.has_interest_changed) || is_due {
            self.requests.retry(&mut self.dispatcher, trees, cx);
            self.censuses.retry(trees, cx);
            self.dispatcher.wake();
        }
        loop {
            self.dispatcher.advance(trees, cx);
            self.conclude(cx);
            // Service messages to this node itself bypass the network.
            let (me, incarnation) = (cx.me.id, cx.incarnation);
            let own = Vec::from_iter(cx.service_outbox.extract_if(.., |it| it.to == me));
            let has_shed =
                !self.has_room(SendKind::Message, &cx.settings) && self.dispatcher.shed(cx);
            if own.is_empty() && !has_shed {
                break;
            }
            for OutgoingServiceMessage { message, envelope, payload, .. } in own {
                self.handle((me, incarnation), message, (envelope, payload), trees, cx);
            }
        }
        let is_busy = !(self.dispatcher.is_empty()
            && self.inbound.is_empty()
            && self.censuses.is_empty()
            && self.jobs.bytes() + self.requests.bytes() == 0);
        self.sweep_at = earliest([self.sweep_at, is_busy.then(|| cx.now + cx.settings.heartbeat)]);
    }

    fn conclude(&mut self, cx: &mut Context) {
        while let Some((origin, result)) = self.dispatcher.poll_result() {
            match origin {
                CallOrigin::Request(id) => self.requests.conclude(id, result, cx),
                CallOrigin::Job(number) => self.jobs.conclude(number, &result, cx),
            }
        }
    }

    fn handle(
        &mut self,
        (from, theirs): (NodeId, Incarnation),
        message: ServiceMessage,
        (envelope, payload): (Bytes, Bytes),
        trees: &mut Trees,
        cx: &mut Context,
    ) {
        let token = |attempt| TaskToken { node: from, incarnation: theirs, attempt };
        match message {
            ServiceMessage::Assign(attempt, assignment) => self.inbound.handle_assignment(
                token(attempt),
                assignment,
                (envelope, payload),
                trees,
                cx,
            ),
            ServiceMessage::Ping(attempt) => self.inbound.handle_ping(token(attempt), cx),
            ServiceMessage::Recall(attempt, id) => {
                self.inbound.handle_recall(token(attempt), id, cx)
            }
            ServiceMessage::Status(incarnation, attempt, status)
                if incarnation == cx.incarnation =>
            {
                self.dispatcher.handle(from, attempt, status, (envelope, payload), cx);
            }
            ServiceMessage::PresenceQuery(census, topic) => {
                let presence = Presence::on(&topic, trees, cx);
                cx.service_outbox.push(OutgoingServiceMessage::bare(
                    from,
                    ServiceMessage::PresenceReply(theirs, census, presence),
                ));
            }
            ServiceMessage::PresenceReply(incarnation, id, presence)
                if incarnation == cx.incarnation =>
            {
                self.requests.note_alive(id, (from, theirs), &mut self.dispatcher, trees, cx);
                self.censuses.handle(id, from, presence, cx);
            }
            ServiceMessage::Status(..) | ServiceMessage::PresenceReply(..) => {}
        }
    }
}
