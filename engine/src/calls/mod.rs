//! What one node's engine asks of another's: to handle a request, to work on a message of a queue
//! group, or to say what it does on a topic.
//!
//! Calls travel as direct messages do, so each arrives once and in order, or its sender learns that it
//! may not have. The asker chooses whom to ask from the wishes that it has heard as a publisher.

mod census;
mod desk;
mod errand;
mod errands;
mod jobs;
mod lane;
mod listeners;
mod requests;

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, Time, bounded, earliest};
use rootcast_reliability::{
    MessageNumber, SubscriptionId,
    publisher::{Outcome, Settled},
};
use serde::{Deserialize, Deserializer, Serialize};

pub use census::Census;
pub use desk::{Response, Task, Ticket};
pub use listeners::Listening;
pub(crate) use listeners::listening;
pub use requests::{Answer, Reach};

use crate::{
    Record, Settings, contents::take, context::Context, forest::Forest, topic::TopicLimits,
};
use census::{Censuses, Presence};
use desk::{Desk, MAX_CAUSE_BYTES, MAX_CAUSES};
use errand::Purpose;
use errands::Errands;
use jobs::Jobs;
use requests::Requests;

/// Names a request or a census at the node that makes it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CallId(pub u64);

/// Names one try of an errand, at the node that makes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LegId(u64);

/// The start of a call's payload. The payload and the envelope of what it carries are the call's own.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    Ask(LegId, Ask),
    /// Asks whether a task is still in hand.
    Ping(LegId),
    /// For that run of the asker.
    Told(Incarnation, LegId, Told),
    /// Asks what a node does on a topic: for a census, or to learn that a responder is alive.
    Roll(
        CallId,
        #[serde(deserialize_with = "bounded::text::<{ TopicLimits::WIRE.bytes }, _, _>")] String,
    ),
    Present(Incarnation, CallId, Presence),
    /// Asks for a task back, unless it has been taken.
    Recall(LegId, SubscriptionId),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ask {
    incarnation: Incarnation,
    subscription: SubscriptionId,
    #[serde(deserialize_with = "bounded::text::<{ TopicLimits::WIRE.bytes }, _, _>")]
    topic: String,
    number: MessageNumber,
    is_redelivered: bool,
}

/// What has become of a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Told {
    Done,
    Failed(#[serde(deserialize_with = "causes")] Vec<String>),
    /// It may have been begun, and will not be finished.
    Dropped,
    /// It was not begun, as it does not match or the subscription has ended.
    Declined,
    /// It was not begun, and may be asked for again.
    Busy,
    Working,
}

fn causes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let causes = bounded::list::<MAX_CAUSES, bounded::Text<MAX_CAUSE_BYTES>, _>(from)?;
    Ok(causes.into_iter().map(|cause| cause.0.to_owned()).collect())
}

/// A call on its way out.
#[derive(Debug)]
pub(crate) struct Outgoing {
    pub to: NodeId,
    pub call: Call,
    pub envelope: Bytes,
    pub payload: Bytes,
}

impl Outgoing {
    fn bare(to: NodeId, call: Call) -> Self {
        Self { to, call, envelope: Bytes::new(), payload: Bytes::new() }
    }
}

/// What an application sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Traffic {
    Message,
    Request,
    Direct,
}

#[derive(Debug, Default)]
pub(crate) struct Calls {
    pub desk: Desk,
    pub requests: Requests,
    pub censuses: Censuses,
    pub errands: Errands,
    jobs: Jobs,
    /// The calls whose loss would lose a leg.
    carriers: BTreeMap<MessageNumber, LegId>,
    /// When to look over all that is waiting.
    sweep_at: Option<Time>,
}

impl Calls {
    /// Whether nothing is under way that a leave should wait for.
    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.desk.is_empty()
    }

    /// Whether its own budget has room for one more of these. Each is half that of retention.
    pub fn has_room(&self, traffic: Traffic, settings: &Settings) -> bool {
        let held = match traffic {
            Traffic::Message => self.jobs.bytes(),
            Traffic::Request => self.requests.bytes(),
            Traffic::Direct => 0,
        };
        held <= settings.retention_bytes / 2
    }

    pub fn deadline(&self) -> Option<Time> {
        self.sweep_at
    }

    /// A call has gone as this message.
    pub fn note_sent(&mut self, number: MessageNumber, call: &Call) {
        if let Call::Ask(leg, _) | Call::Ping(leg) = call {
            self.carriers.insert(number, *leg);
        }
    }

    /// Takes the receipt of some calls.
    fn settle(&mut self, settled: &Settled, cx: &mut Context) {
        for number in settled.runs.iter().flat_map(|run| run.first.0..run.end()) {
            if let Some(leg) = self.carriers.remove(&MessageNumber(number))
                && settled.outcome != Outcome::Complete
            {
                self.errands.lose(leg, cx);
            }
        }
    }

    /// Gives up on the receipts that wait for workers, and on the tasks in hand.
    pub fn give_up(&mut self, trees: &Forest, cx: &mut Context) {
        self.jobs.retry(true, &mut self.errands, trees, cx);
        self.errands.abandon(|errand| matches!(errand.purpose, Purpose::Job(_)));
        self.conclude(cx);
    }

    /// Does all that can be done now.
    pub fn advance(&mut self, trees: &mut Forest, cx: &mut Context) {
        let is_due = self.sweep_at.take_if(|at| *at <= cx.now).is_some();
        if std::mem::take(&mut cx.heard.has_cleared) || is_due {
            self.jobs.retry(false, &mut self.errands, trees, cx);
        }
        while let Some(judged) = cx.judged.pop_front() {
            if judged.batch.as_ref().is_some_and(crate::bundle::is_calls) {
                judged.receipts.iter().for_each(|settled| self.settle(settled, cx));
            } else {
                self.jobs.judge(judged, &mut self.errands, trees, cx);
            }
        }
        for record in std::mem::take(&mut cx.recipients.calls).into_iter().flatten() {
            let (Record { id, envelope, .. }, mut rest) = (&record, &record.payload[..]);
            if let Some(call) = take::<Call>(&mut rest) {
                let load = (envelope.clone(), record.payload.slice_ref(rest));
                self.handle((id.publisher, id.incarnation), call, load, trees, cx);
            }
        }
        if is_due {
            self.errands.sweep(trees, cx);
            self.desk.sweep(cx);
            self.censuses.sweep(cx);
        }
        if std::mem::take(&mut cx.has_word) || is_due {
            self.requests.retry(&mut self.errands, trees, cx);
            self.censuses.retry(trees, cx);
            self.errands.wake();
        }
        loop {
            self.errands.advance(trees, cx);
            self.conclude(cx);
            // What this node says to itself needs no network.
            let (me, incarnation) = (cx.me.id, cx.incarnation);
            let own = Vec::from_iter(cx.calls.extract_if(.., |call| call.to == me));
            let has_shed = !self.has_room(Traffic::Message, &cx.settings) && self.errands.shed(cx);
            if own.is_empty() && !has_shed {
                break;
            }
            for Outgoing { call, envelope, payload, .. } in own {
                self.handle((me, incarnation), call, (envelope, payload), trees, cx);
            }
        }
        let is_busy = !(self.errands.is_empty()
            && self.desk.is_empty()
            && self.censuses.is_empty()
            && self.jobs.bytes() + self.requests.bytes() == 0);
        self.sweep_at = earliest([self.sweep_at, is_busy.then(|| cx.now + cx.settings.heartbeat)]);
    }

    fn conclude(&mut self, cx: &mut Context) {
        while let Some((purpose, ending)) = self.errands.poll_ending() {
            match purpose {
                Purpose::Request(id) => self.requests.conclude(id, ending, cx),
                Purpose::Job(number) => self.jobs.conclude(number, &ending, cx),
            }
        }
    }

    fn handle(
        &mut self,
        (from, theirs): (NodeId, Incarnation),
        call: Call,
        (envelope, payload): (Bytes, Bytes),
        trees: &mut Forest,
        cx: &mut Context,
    ) {
        let ticket = |leg| Ticket { node: from, incarnation: theirs, leg };
        match call {
            Call::Ask(leg, ask) => {
                self.desk.handle_ask(ticket(leg), ask, (envelope, payload), trees, cx)
            }
            Call::Ping(leg) => self.desk.handle_ping(ticket(leg), cx),
            Call::Recall(leg, id) => self.desk.handle_recall(ticket(leg), id, cx),
            Call::Told(incarnation, leg, told) if incarnation == cx.incarnation => {
                self.errands.handle(from, leg, told, (envelope, payload), cx);
            }
            Call::Roll(census, topic) => {
                let presence = Presence::on(&topic, trees, cx);
                cx.calls.push(Outgoing::bare(from, Call::Present(theirs, census, presence)));
            }
            Call::Present(incarnation, id, presence) if incarnation == cx.incarnation => {
                self.requests.note_alive(id, (from, theirs), &mut self.errands, trees, cx);
                self.censuses.handle(id, from, presence, cx);
            }
            Call::Told(..) | Call::Present(..) => {}
        }
    }
}
