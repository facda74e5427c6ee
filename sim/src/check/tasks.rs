//! Requests and queue groups. A task goes to one subscription of each recipient that wants it, and
//! to another only as redelivered. Every request ends, and what its caller is told is true.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use rootcast_engine::{RequestMode, Role, Scope, Time};

use super::{
    CheckFindings,
    history::{RequestHistory, TakenTask, TraceHistory},
    lines::{NEVER, TraceLine},
    subscription::{MessageHistory, SubscriptionHistory},
};
use crate::{SimReply, SimSubscription, WorkItem};

/// A group, or a responder in no group. One subscription of each recipient is to do a task.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Recipient<'a> {
    Group(&'a Role),
    Alone(SimSubscription),
}

impl TraceHistory<'_> {
    pub fn recipient(&self, subscription: SimSubscription) -> Recipient<'_> {
        match &self.subscriptions[subscription.0].spec.role {
            role @ (Role::Worker { .. } | Role::Responder { group: Some(_) }) => {
                Recipient::Group(role)
            }
            _ => Recipient::Alone(subscription),
        }
    }

    pub fn takes_of(&self, work: WorkItem) -> &[TakenTask] {
        self.takes.get(&work).map_or(&[], Vec::as_slice)
    }

    /// The recipients that had done a task by this line.
    pub fn done_by(&self, work: WorkItem, line: TraceLine) -> BTreeSet<Recipient<'_>> {
        let done = self.takes_of(work).iter().filter(|take| take.responded < line);
        let done = done.filter(|take| !self.subscriptions[take.subscription.0].spec.fails);
        done.map(|take| self.recipient(take.subscription)).collect()
    }

    /// Whether a subscription that always fails had taken a task.
    pub fn has_failed(&self, work: WorkItem) -> bool {
        self.takes_of(work).iter().any(|take| self.subscriptions[take.subscription.0].spec.fails)
    }

    fn describe_work(&self, work: WorkItem) -> String {
        match work {
            WorkItem::Message(id) => self.describe_message(id),
            WorkItem::Request(id) => {
                let RequestHistory { incarnation, topic, .. } = self.requests[id.0];
                format!(
                    "request {} of node {} on {topic}",
                    id.0, self.incarnations[incarnation].node.0
                )
            }
        }
    }
}

pub(super) fn check(history: &TraceHistory<'_>, findings: &mut CheckFindings) {
    let mut report_violation = |work, line, reason: String| {
        let (name, at) = (history.describe_work(work), history.time(line) - Time::ZERO);
        findings.violations.push(format!("{name} {reason}, at {at:.6?}"));
    };
    for (&work, takes) in &history.takes {
        for (index, take) in takes.iter().enumerate() {
            if let Err(reason) = check_take(history, work, take, &takes[..index]) {
                let who =
                    history.describe_subscription(&history.subscriptions[take.subscription.0]);
                report_violation(work, take.line, format!("was taken by {who} {reason}"));
            }
        }
    }
    for (number, request) in history.requests.iter().enumerate() {
        let work = WorkItem::Request(crate::SimRequest(number));
        if request.finished != NEVER {
            check_request(history, work, request)
                .unwrap_or_else(|reason| report_violation(work, request.finished, reason));
        } else if history.incarnations[request.incarnation].ended == NEVER
            && !history.faults.ends_without_cluster()
        {
            findings.outstanding.push(format!("{} is not finished", history.describe_work(work)));
        }
    }
}

fn check_take(
    history: &TraceHistory<'_>,
    work: WorkItem,
    take: &TakenTask,
    earlier: &[TakenTask],
) -> Result<(), &'static str> {
    let subscriber = &history.subscriptions[take.subscription.0];
    let (topic, attributes, sent) = match work {
        WorkItem::Message(id) => match &history.messages[id.0] {
            message @ &MessageHistory { scope: Scope::Topic(topic), .. } => {
                if subscriber.is_echo(message) {
                    return Err("of its own session");
                }
                (topic, message.attributes, message.line)
            }
            _ => return Err("though it is direct"),
        },
        WorkItem::Request(id) => {
            let request = &history.requests[id.0];
            (request.topic, request.attributes, request.line)
        }
    };
    let recipient = history.recipient(take.subscription);
    let mut same_recipient =
        earlier.iter().filter(|other| history.recipient(other.subscription) == recipient);
    let is_passed = subscriber.filters(sent..take.line).any(|filter| filter.passes(attributes));
    let is_retry = take.is_redelivered
        && matches!(work, WorkItem::Message(_))
        && subscriber.spec.fails
        && subscriber.spec.retries;
    if !subscriber.selects(topic) || !is_passed {
        Err("which does not want it")
    } else if earlier.iter().any(|other| other.subscription == take.subscription) && !is_retry {
        Err("twice")
    } else if !take.is_redelivered && same_recipient.any(|other| !other.is_redelivered) {
        Err("after another of its group, and not as redelivered")
    } else if take.is_redelivered
        && !history.has_failed(work)
        && history.faults.is_stable(sent..take.line)
    {
        Err("as redelivered, though nothing went wrong")
    } else {
        Ok(())
    }
}

fn check_request(
    history: &TraceHistory<'_>,
    work: WorkItem,
    request: &RequestHistory<'_>,
) -> Result<(), String> {
    let (takes, lines) = (history.takes_of(work), request.line..request.finished);
    let is_stable = history.faults.is_stable(lines.clone());
    // A responder has been disconnected for a grace when it is told that it is detached.
    let notified_by = history.time(request.finished) + history.settings.grace;
    let is_disconnected =
        |span: &Range<TraceLine>| lines.start < span.end && history.time(span.start) <= notified_by;
    let owed = recipients(history, request, |it| {
        history.is_in_reach(it, request.incarnation, lines.clone())
            && (is_stable || !it.detachments.iter().any(is_disconnected))
    });
    let asked = BTreeSet::from_iter(takes.iter().map(|take| history.recipient(take.subscription)));
    let (answers, is_for_one) = (request.replies.len(), request.mode == RequestMode::One);
    if answers == 0 || (is_for_one && (answers > 1 || asked.len() > 1)) {
        return Err(format!("was taken by {} recipients, and has {answers} answers", asked.len()));
    }
    let mut times = BTreeMap::<SimReply, usize>::new();
    for &(line, reply) in &request.replies {
        let times = times.entry(reply).or_default();
        *times += 1;
        let responded = |node, fails| {
            let subscriptions = takes.iter().filter(|it| it.responded < line);
            let subscriptions = subscriptions.map(|it| &history.subscriptions[it.subscription.0]);
            subscriptions
                .filter(|it| {
                    history.incarnations[it.incarnation].node == node && it.spec.fails == fails
                })
                .count()
        };
        let is_true = match reply {
            SimReply::Done(node) => responded(node, false) >= *times,
            SimReply::Failed(node) => responded(node, true) >= *times,
            SimReply::Lost(_) => !is_stable,
            SimReply::Nobody => takes.is_empty() && owed.is_empty() && answers == 1,
            SimReply::Several(count) => {
                takes.is_empty() && is_for_one && count > 1 && (!is_stable || count == owed.len())
            }
        };
        if !is_true {
            return Err(format!("has the answer {reply:?}, which is not true"));
        }
    }
    // A root in grace lets a request go to the one responder that it knows.
    let is_several = matches!(request.replies[0].1, SimReply::Several(_));
    if answers < owed.len() && !is_several && (!is_for_one || is_stable) {
        return Err(format!("has {answers} answers, and {} recipients want it", owed.len()));
    }
    Ok(())
}

/// The recipients with an eligible responder that wanted the request from its start to its end.
fn recipients<'a>(
    history: &'a TraceHistory<'_>,
    request: &RequestHistory<'_>,
    is_eligible: impl Fn(&SubscriptionHistory<'_>) -> bool,
) -> BTreeSet<Recipient<'a>> {
    let lines: Range<TraceLine> = request.line..request.finished;
    let wants = |subscription: &SimSubscription| {
        let subscriber = &history.subscriptions[subscription.0];
        subscriber.selects(request.topic)
            && subscriber.passes(request.attributes, lines.clone())
            && is_eligible(subscriber)
    };
    history.responders.iter().copied().filter(wants).map(|it| history.recipient(it)).collect()
}
