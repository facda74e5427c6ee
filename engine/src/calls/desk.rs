//! The other side of a task: it waits here until its worker or responder takes it, and is remembered
//! until that has responded.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, Time};
use rootcast_filter::Pattern;
use rootcast_reliability::{MessageId, SubscriptionId};

use super::{Ask, Call, LegId, Outgoing, Told};
use crate::{Event, Post, Topic, context::Context, forest::Forest, tree::Holder, wish::Letter};

/// How much of a chain of causes is sent.
pub(super) const MAX_CAUSES: usize = 16;
pub(super) const MAX_CAUSE_BYTES: usize = 4 << 10;

/// About what a task takes, besides its bytes.
const OVERHEAD: usize = 256;

/// Names a task until it is responded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub(super) node: NodeId,
    pub(super) incarnation: Incarnation,
    pub(super) leg: LegId,
}

/// A request for a responder, or a message for a worker.
#[derive(Clone, Debug)]
pub struct Task {
    /// What to respond with.
    pub ticket: Ticket,
    /// The message's name, which is the same if it is redelivered.
    pub id: MessageId,
    /// What it was sent on.
    pub topic: Topic,
    /// The first of the [selection's patterns](crate::Selection::patterns) that the topic matches.
    pub pattern: Option<Pattern>,
    /// An encoded [`Envelope`](crate::Envelope).
    pub envelope: Bytes,
    /// Its bytes.
    pub payload: Bytes,
    /// Whether another of the group may have begun it.
    pub is_redelivered: bool,
}

/// What has come of a task.
#[derive(Clone, Copy, Debug)]
pub enum Response<'a> {
    /// It is done. A worker's reply is empty.
    Reply(Post<'a>),
    /// It has failed with this error and these causes. A worker's then goes to another, or to the same
    /// one again if all have failed at it.
    Failed(&'a [String]),
    /// It will not be finished, and goes to another of the group if there is one.
    Dropped,
    /// It does not match after all.
    Declined,
}

#[derive(Debug, Default)]
pub(crate) struct Desk {
    trays: BTreeMap<SubscriptionId, Tray>,
    /// The tasks that are waiting or taken.
    open: BTreeSet<Ticket>,
    /// The node is leaving, and takes on no more.
    is_closed: bool,
}

#[derive(Debug)]
struct Tray {
    tasks: VecDeque<Task>,
    bytes: usize,
    /// When it was last taken from, or empty.
    moved_at: Time,
    /// It has not been for the stall timeout, and its group's other members are to do the work.
    is_stalled: bool,
}

fn cost(task: &Task) -> usize {
    OVERHEAD + task.envelope.len() + task.payload.len()
}

fn tell(Ticket { node, incarnation, leg }: Ticket, told: Told, cx: &mut Context) {
    cx.calls.push(Outgoing::bare(node, Call::Told(incarnation, leg, told)));
}

impl Desk {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn handle_ask(
        &mut self,
        ticket: Ticket,
        ask: Ask,
        (envelope, payload): (Bytes, Bytes),
        trees: &Forest,
        cx: &mut Context,
    ) {
        // The run that it is meant for may have had it too.
        if ask.incarnation != cx.incarnation {
            return tell(ticket, Told::Dropped, cx);
        }
        let (id, recipients) = (ask.subscription, &mut cx.recipients);
        let subscription =
            recipients.subscriptions.get(&id).filter(|it| !it.role.reads() && !self.is_closed);
        let (Some(subscription), Ok(topic)) = (subscription, Topic::new(&ask.topic)) else {
            return tell(ticket, Told::Declined, cx);
        };
        // The asker may have gone by wishes that have changed since.
        let letter = Letter { publisher: ticket.node, envelope: &envelope, payload: &payload };
        let wants = trees.get(subscription.key).and_then(|tree| tree.own_wants());
        let met = wants.map(|wants| wants.on(topic.as_str()).met_by(letter, drop));
        if !met.iter().flatten().any(|(holder, _)| *holder == Holder::Reader(id)) {
            return tell(ticket, Told::Declined, cx);
        }
        let new = Tray { tasks: VecDeque::new(), bytes: 0, moved_at: cx.now, is_stalled: false };
        let tray = self.trays.entry(id).or_insert(new);
        if tray.is_stalled || tray.bytes >= cx.settings.queue_bytes {
            return tell(ticket, Told::Busy, cx);
        }
        if tray.tasks.is_empty() {
            tray.moved_at = cx.now;
            cx.events.push_back(Event::Task(id));
        }
        let task = Task {
            ticket,
            id: MessageId {
                publisher: ticket.node,
                incarnation: ticket.incarnation,
                number: ask.number,
            },
            pattern: subscription.selection.pattern_for(topic.as_str()).cloned(),
            topic,
            envelope,
            payload,
            is_redelivered: ask.is_redelivered,
        };
        tray.bytes += cost(&task);
        tray.tasks.push_back(task);
        self.open.insert(ticket);
    }

    /// A response would have gone before this answer.
    pub(super) fn handle_ping(&self, ticket: Ticket, cx: &mut Context) {
        tell(ticket, if self.open.contains(&ticket) { Told::Working } else { Told::Dropped }, cx);
    }

    pub(super) fn handle_recall(&mut self, ticket: Ticket, id: SubscriptionId, cx: &mut Context) {
        let Some(tray) = self.trays.get_mut(&id) else { return };
        let place = tray.tasks.iter().rposition(|task| task.ticket == ticket);
        if let Some(task) = place.and_then(|place| tray.tasks.remove(place)) {
            tray.bytes -= cost(&task);
            self.open.remove(&ticket);
            tell(ticket, Told::Busy, cx);
        }
    }

    pub fn take(&mut self, id: SubscriptionId, cx: &mut Context) -> Option<Task> {
        let tray = self.trays.get_mut(&id)?;
        (tray.moved_at, tray.is_stalled) = (cx.now, false);
        let task = tray.tasks.pop_front()?;
        tray.bytes -= cost(&task);
        cx.counters.delivered += 1;
        Some(task)
    }

    pub fn respond(&mut self, ticket: Ticket, response: Response<'_>, cx: &mut Context) {
        if !self.open.remove(&ticket) {
            return;
        }
        let cut = |cause: &String| cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)].to_owned();
        let (told, post) = match response {
            Response::Reply(post) => (Told::Done, post),
            Response::Failed(causes) => {
                (Told::Failed(causes.iter().take(MAX_CAUSES).map(cut).collect()), Post::default())
            }
            Response::Dropped => (Told::Dropped, Post::default()),
            Response::Declined => (Told::Declined, Post::default()),
        };
        let [envelope, payload] = [post.envelope, post.payload].map(Bytes::copy_from_slice);
        let call = Call::Told(ticket.incarnation, ticket.leg, told);
        cx.calls.push(Outgoing { to: ticket.node, call, envelope, payload });
    }

    /// Sends back what a subscription that has ended had not taken.
    pub fn remove(&mut self, id: SubscriptionId, cx: &mut Context) {
        if let Some(mut tray) = self.trays.remove(&id) {
            tray.send_back(&Told::Declined, &mut self.open, cx);
        }
    }

    pub fn close(&mut self, cx: &mut Context) {
        self.is_closed = true;
        self.trays
            .values_mut()
            .for_each(|tray| tray.send_back(&Told::Declined, &mut self.open, cx));
    }

    pub(super) fn sweep(&mut self, cx: &mut Context) {
        for (id, tray) in self.trays.iter_mut().filter(|(_, tray)| !tray.tasks.is_empty()) {
            let is_in_group =
                cx.recipients.subscriptions.get(id).is_some_and(|it| it.role.group().is_some());
            if is_in_group && cx.has_run_out(tray.moved_at + cx.settings.stall_timeout) {
                tray.is_stalled = true;
                tray.send_back(&Told::Busy, &mut self.open, cx);
            }
        }
    }
}

impl Tray {
    fn send_back(&mut self, told: &Told, open: &mut BTreeSet<Ticket>, cx: &mut Context) {
        self.bytes = 0;
        for task in std::mem::take(&mut self.tasks) {
            open.remove(&task.ticket);
            tell(task.ticket, told.clone(), cx);
        }
    }
}
