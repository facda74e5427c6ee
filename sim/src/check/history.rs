//! A trace, indexed by node, subscription, message and request.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use rootcast_engine::{Key, RequestMode, Role, Scope, Selection, Settings, Time, Topic};

use super::{
    faults::FaultHistory,
    lines::{NEVER, TraceLine, toggle},
    subscription::{FilterEdit, Firing, MessageHistory, SubscriptionHistory},
};
use crate::{
    MessageAttributes, SimMessage, SimNode, SimReply, SimSubscription, TraceEvent, TraceRecord,
    WorkItem, trace::Ordinals,
};

/// More than a message costs against the retention budget, besides its payload.
const MESSAGE_OVERHEAD: usize = 1024;

pub(super) struct TraceHistory<'a> {
    pub trace: &'a [TraceRecord],
    pub settings: &'a Settings,
    pub faults: FaultHistory<'a>,
    /// The incarnations whose `publish` was refused as full, and that have had no `Room` since.
    pub blocked: BTreeSet<usize>,
    pub incarnations: Vec<IncarnationHistory>,
    pub incarnations_of: BTreeMap<SimNode, Vec<usize>>,
    /// These three are indexed by the numbers that the trace gives.
    pub subscriptions: Vec<SubscriptionHistory<'a>>,
    pub messages: Vec<MessageHistory<'a>>,
    pub requests: Vec<RequestHistory<'a>>,
    pub takes: BTreeMap<WorkItem, Vec<TakenTask>>,
    pub responders: Vec<SimSubscription>,
    topics: BTreeMap<Key, TopicHistory>,
    prefix_subscriptions: Vec<SimSubscription>,
    ordinals: Ordinals,
}

#[derive(Default)]
struct TopicHistory {
    messages: Vec<SimMessage>,
    subscriptions: Vec<SimSubscription>,
}

/// One incarnation of one node.
pub(super) struct IncarnationHistory {
    pub node: SimNode,
    /// When it crashed or began to leave.
    pub ended: TraceLine,
    pub has_crashed: bool,
    /// Since when its messages may have filled the retention budget.
    pub filled: TraceLine,
    published_bytes: usize,
}

/// One worker or responder taking one task.
pub(super) struct TakenTask {
    pub subscription: SimSubscription,
    pub line: TraceLine,
    pub is_redelivered: bool,
    pub responded: TraceLine,
}

pub(super) struct RequestHistory<'a> {
    pub incarnation: usize,
    pub topic: &'a Topic,
    pub attributes: MessageAttributes,
    pub mode: RequestMode,
    pub line: TraceLine,
    pub replies: Vec<(TraceLine, SimReply)>,
    pub finished: TraceLine,
}

impl<'a> TraceHistory<'a> {
    pub fn new(trace: &'a [TraceRecord], settings: &'a Settings) -> Self {
        let (
            blocked,
            incarnations,
            incarnations_of,
            subscriptions,
            messages,
            topics,
            prefix_subscriptions,
            ordinals,
        ) = Default::default();
        let (requests, takes, responders) = Default::default();
        // A grace may be set longer than the kill time, and a root's successor may begin a second one.
        let recovery_time = settings.kill_time().max(settings.doom_time() + settings.grace * 2);
        let faults = FaultHistory::new(trace, recovery_time);
        let mut history = Self {
            trace,
            settings,
            faults,
            blocked,
            incarnations,
            incarnations_of,
            subscriptions,
            messages,
            requests,
            takes,
            responders,
            topics,
            prefix_subscriptions,
            ordinals,
        };
        trace.iter().enumerate().for_each(|(line, record)| history.add(line, &record.event));
        for subscriber in &mut history.subscriptions {
            subscriber.ended =
                subscriber.ended.min(history.incarnations[subscriber.incarnation].ended);
            toggle(&mut subscriber.detachments, false, subscriber.ended);
            toggle(&mut subscriber.stalls, false, subscriber.ended);
        }
        history
            .faults
            .add_absences(history.subscriptions.iter().flat_map(SubscriptionHistory::absences));
        history
    }

    /// The node's latest incarnation.
    fn incarnation(&self, node: SimNode) -> usize {
        self.incarnations_of[&node].last().copied().unwrap_or_default()
    }

    fn add(&mut self, line: TraceLine, event: &'a TraceEvent) {
        match *event {
            TraceEvent::Started(node) => {
                self.incarnations_of.entry(node).or_default().push(self.incarnations.len());
                let (ended, filled) = (NEVER, NEVER);
                self.incarnations.push(IncarnationHistory {
                    node,
                    ended,
                    has_crashed: false,
                    filled,
                    published_bytes: 0,
                });
            }
            TraceEvent::Leaving(node) | TraceEvent::Crashed(node) => {
                let incarnation = self.incarnation(node);
                self.incarnations[incarnation].ended =
                    self.incarnations[incarnation].ended.min(line);
                self.incarnations[incarnation].has_crashed =
                    matches!(event, TraceEvent::Crashed(_));
            }
            TraceEvent::Subscribing(subscription, node, ref selection) => {
                self.add_subscription(line, subscription, node, selection)
            }
            TraceEvent::Subscribed(subscription) => {
                self.subscriptions[subscription.0].in_force = line
            }
            TraceEvent::Unsubscribed(subscription) => {
                self.subscriptions[subscription.0].ended = line
            }
            TraceEvent::Detached(subscription) => {
                toggle(&mut self.subscriptions[subscription.0].detachments, true, line)
            }
            TraceEvent::Attached(subscription) => {
                toggle(&mut self.subscriptions[subscription.0].detachments, false, line)
            }
            TraceEvent::Reading(subscription, is_reading) => {
                toggle(&mut self.subscriptions[subscription.0].stalls, !is_reading, line);
            }
            TraceEvent::Published(message, node, ref scope, size) => {
                self.add_message(line, message, (node, scope), size as usize);
            }
            TraceEvent::Delivered(subscription, message, _) => {
                let (subscriber, message) =
                    (&mut self.subscriptions[subscription.0], &mut self.messages[message.0]);
                subscriber.yielded.push(line);
                subscriber.firings.entry(message.line).and_modify(|firing| firing.read = line);
                message.deliveries.push((subscription, line));
            }
            TraceEvent::Rejected(subscription, message) => {
                self.messages[message.0].rejections.push((subscription, line));
            }
            TraceEvent::Fired(subscription, message, edit) => {
                let MessageHistory { incarnation, line, .. } = self.messages[message.0];
                let firing = Firing { incarnation, edit, read: NEVER };
                self.subscriptions[subscription.0].firings.insert(line, firing);
            }
            TraceEvent::Gap(subscription, ..) => {
                self.subscriptions[subscription.0].yielded.push(line)
            }
            TraceEvent::Receipt(message, outcome, count) => {
                self.messages[message.0].receipt = Some((line, outcome, count));
            }
            TraceEvent::Full(node) => {
                let incarnation = self.incarnation(node);
                self.incarnations[incarnation].filled =
                    self.incarnations[incarnation].filled.min(line);
                self.blocked.insert(incarnation);
            }
            TraceEvent::Room(node) => _ = self.blocked.remove(&self.incarnation(node)),
            TraceEvent::Specified(subscription, ref spec) => {
                self.subscriptions[subscription.0].spec = (**spec).clone();
                self.responders
                    .extend(matches!(spec.role, Role::Responder { .. }).then_some(subscription));
            }
            TraceEvent::Editing(subscription, revision, ref filter) => {
                let edit = FilterEdit { revision, filter, made: line, in_force: NEVER };
                self.subscriptions[subscription.0].edits.push(edit);
            }
            TraceEvent::Edited(subscription, revision) => {
                self.subscriptions[subscription.0].confirm_edits(revision, line)
            }
            TraceEvent::HasAttributes(message, attributes) => {
                self.messages[message.0].attributes = attributes
            }
            _ => self.add_call(line, event),
        }
    }

    fn add_call(&mut self, line: TraceLine, event: &'a TraceEvent) {
        match *event {
            TraceEvent::Asked(_, node, ref topic, attributes, mode) => {
                let (incarnation, replies, finished) = (self.incarnation(node), Vec::new(), NEVER);
                self.requests.push(RequestHistory {
                    incarnation,
                    topic,
                    attributes,
                    mode,
                    line,
                    replies,
                    finished,
                });
                self.charge(incarnation, 0, line);
            }
            TraceEvent::Answered(request, reply) => {
                self.requests[request.0].replies.push((line, reply))
            }
            TraceEvent::Finished(request) => self.requests[request.0].finished = line,
            TraceEvent::Took(subscription, work, is_redelivered) => {
                let take = TakenTask { subscription, line, is_redelivered, responded: NEVER };
                self.takes.entry(work).or_default().push(take);
                self.charge(self.subscriptions[subscription.0].incarnation, 0, line);
            }
            TraceEvent::Responded(subscription, work) => {
                let takes = self.takes.get_mut(&work).into_iter().flatten();
                takes
                    .filter(|it| it.subscription == subscription)
                    .for_each(|it| it.responded = line);
            }
            _ => {}
        }
    }

    /// Counts a payload against its sender's retention budget.
    fn charge(&mut self, incarnation: usize, size: usize, line: TraceLine) {
        let publisher = &mut self.incarnations[incarnation];
        publisher.published_bytes += size + MESSAGE_OVERHEAD;
        if publisher.published_bytes > self.settings.retention_bytes {
            publisher.filled = publisher.filled.min(line);
        }
    }

    fn add_subscription(
        &mut self,
        line: TraceLine,
        subscription: SimSubscription,
        node: SimNode,
        selection: &'a Selection,
    ) {
        let key = selection.scope().key();
        match selection.scope() {
            Scope::Topic(_) => self.topics.entry(key).or_default().subscriptions.push(subscription),
            Scope::Under(_) => self.prefix_subscriptions.push(subscription),
            Scope::Inbox(_) => {}
        }
        self.subscriptions.push(SubscriptionHistory::new(self.incarnation(node), selection, line));
    }

    fn add_message(
        &mut self,
        line: TraceLine,
        id: SimMessage,
        by: (SimNode, &'a Scope),
        size: usize,
    ) {
        let (incarnation, scope, key) = (self.incarnation(by.0), by.1, by.1.key());
        self.charge(incarnation, size, line);
        if matches!(scope, Scope::Topic(_)) {
            self.topics.entry(key).or_default().messages.push(id);
        }
        let (ordinal, deliveries) = (self.ordinals.next(by.0, scope), Vec::new());
        self.messages.push(MessageHistory {
            incarnation,
            scope,
            key,
            attributes: MessageAttributes::default(),
            ordinal,
            line,
            deliveries,
            rejections: Vec::new(),
            receipt: None,
        });
    }

    /// What was published for a subscription while it lasted.
    pub fn messages_for(&self, subscriber: &SubscriptionHistory<'_>) -> Vec<SimMessage> {
        let all = match subscriber.selection.scope() {
            _ if !subscriber.spec.role.reads() => return Vec::new(),
            Scope::Topic(_) => &self.topics[&subscriber.key].messages,
            Scope::Under(_) => &Vec::from_iter((0..self.messages.len()).map(SimMessage)),
            Scope::Inbox(_) => return Vec::new(),
        };
        let before = |line| all.partition_point(|id| self.messages[id.0].line < line);
        let meanwhile = all[before(subscriber.began)..before(subscriber.ended)].iter().copied();
        meanwhile.filter(|id| subscriber.matches(&self.messages[id.0])).collect()
    }

    /// The subscriptions to a message's topic or inbox, and all those to patterns.
    pub fn subscriptions_on_trees_of(
        &self,
        message: &MessageHistory<'_>,
    ) -> impl Iterator<Item = SimSubscription> {
        let exact =
            self.topics.get(&message.key).into_iter().flat_map(|topic| &topic.subscriptions);
        exact.chain(&self.prefix_subscriptions).copied()
    }

    /// The subscriptions that ever matched a message.
    pub fn subscriptions_of(
        &self,
        message: &MessageHistory<'_>,
    ) -> impl Iterator<Item = SimSubscription> {
        let all = self.subscriptions_on_trees_of(message);
        all.filter(|it| self.subscriptions[it.0].matches(message))
    }

    /// Whether a subscription was in force for all these lines, within an incarnation's reach, and
    /// neither detached nor stalled.
    pub fn is_in_reach(
        &self,
        subscriber: &SubscriptionHistory<'_>,
        incarnation: usize,
        lines: Range<TraceLine>,
    ) -> bool {
        let ends = [subscriber.incarnation, incarnation]
            .map(|incarnation| self.incarnations[incarnation].node);
        subscriber.in_force < lines.start
            && lines.end < subscriber.ended
            && !subscriber.absences().any(|span| span.start < lines.end && lines.start < span.end)
            && !self.faults.were_apart(ends, lines)
    }

    /// Whether the publisher may have dropped a message from retention by that line.
    pub fn may_have_expired(&self, id: SimMessage, line: TraceLine) -> bool {
        let message = &self.messages[id.0];
        let is_old = self.time(message.line) + self.settings.retention_age <= self.time(line);
        (is_old || self.incarnations[message.incarnation].filled < line)
            && !self.faults.is_stable(message.line..line)
    }

    /// Whether an incarnation ended so recently that a gap for it is still plausible at this line.
    pub fn has_ended_recently(&self, incarnation: usize, line: TraceLine) -> bool {
        let ended = self.incarnations[incarnation].ended;
        let due = self.time(ended) + self.settings.retention_age + self.faults.recovery_time;
        ended < line && (self.time(line) <= due || self.faults.has_outage(ended..line))
    }

    /// Whether a message's publisher crashed while its flow was in use, and so long before the
    /// trace ends that its subscribers must have been told.
    pub fn is_long_overdue(&self, id: SimMessage) -> bool {
        let (message, last) = (&self.messages[id.0], self.trace.len() - 1);
        let ended = self.incarnations[message.incarnation].ended;
        matches!(self.trace.get(ended), Some(TraceRecord { event: TraceEvent::Crashed(_), .. }))
            && self.time(ended) < self.time(message.line) + self.settings.retention_age
            && ended < last
            && !self.has_ended_recently(message.incarnation, last)
    }

    /// Names a subscription as the trace file does.
    pub fn describe_subscription(&self, subscriber: &SubscriptionHistory<'_>) -> String {
        format!(
            "node {} on {}",
            self.incarnations[subscriber.incarnation].node.0, subscriber.selection
        )
    }

    /// Names a message as the trace file does.
    pub fn describe_message(&self, id: SimMessage) -> String {
        let message = &self.messages[id.0];
        let publisher = self.incarnations[message.incarnation].node.0;
        format!("message {} of node {publisher} on {}", message.ordinal, message.scope)
    }

    /// The first line that is at most this long before another.
    pub fn line_before(&self, line: TraceLine, duration: Duration) -> TraceLine {
        let start = self.time(line) - duration;
        self.trace.partition_point(|record| record.at < start)
    }

    /// The first line that is more than this long after another.
    pub fn line_after(&self, line: TraceLine, duration: Duration) -> TraceLine {
        let end = self.time(line) + duration;
        self.trace.partition_point(|record| record.at <= end)
    }

    /// A line past the end has the time of the last.
    pub fn time(&self, line: TraceLine) -> Time {
        self.trace[line.min(self.trace.len() - 1)].at
    }
}
