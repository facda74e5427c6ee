//! P3 for queue groups. What a worker wanted when it went counts for the retention age. Meanwhile
//! no receipt passes over its group, and a publisher that stays gives the message to the next worker.

use std::time::Duration;

use rootcast_engine::{ReceiptOutcome, Role, Time};

use super::{
    CheckFindings,
    history::TraceHistory,
    lines::TraceLine,
    subscription::{MessageHistory, SubscriptionHistory},
    tasks::Recipient,
};
use crate::{SimMessage, TraceEvent, WorkItem};

/// More than a job costs against its budget, besides its payload.
const JOB_OVERHEAD: usize = 1024;

impl TraceHistory<'_> {
    /// Whether a receipt may be incomplete for a group that had no worker for the message.
    pub fn group_may_miss(&self, id: SimMessage, receipt: TraceLine) -> bool {
        let message = &self.messages[id.0];
        // A worker's node may take a while to leave, or to be given up on.
        let memory = self.settings.retention_age + self.faults.recovery_time * 3;
        let since = self.trace.partition_point(|it| it.at + memory < self.time(message.line));
        self.workers_not_done(id, receipt).any(|worker| {
            let has_gone = worker.ended < receipt
                && (since <= worker.ended || self.faults.has_outage(worker.ended..receipt));
            // A worker that was given up on may come back with another filter.
            let may_have_seemed_gone = !worker.edits.is_empty()
                && (self.faults.has_repair(since..receipt)
                    || self.faults.has_outage(since..receipt));
            (has_gone || may_have_seemed_gone) && ever_passed(worker, message, receipt)
        })
    }

    /// The workers whose patterns match a message, and whose group had not done it by a line.
    fn workers_not_done(
        &self,
        id: SimMessage,
        line: TraceLine,
    ) -> impl Iterator<Item = &SubscriptionHistory<'_>> {
        let done = self.done_by(WorkItem::Message(id), line);
        let all = self.subscriptions_of(&self.messages[id.0]).map(|it| &self.subscriptions[it.0]);
        all.filter(move |it| {
            matches!(it.spec.role, Role::Worker { .. })
                && it.began < line
                && !done.contains(&Recipient::Group(&it.spec.role))
        })
    }
}

/// Whether any version of a worker's filter up to a line passes a message.
fn ever_passed(
    worker: &SubscriptionHistory<'_>,
    message: &MessageHistory<'_>,
    line: TraceLine,
) -> bool {
    worker.filters(0..line).any(|filter| filter.passes(message.attributes))
}

pub(super) fn check(history: &TraceHistory<'_>, findings: &mut CheckFindings) {
    if !history.subscriptions.iter().any(|it| matches!(it.spec.role, Role::Worker { .. })) {
        return;
    }
    for (number, message) in history.messages.iter().enumerate() {
        let (id, Some((line, outcome, _))) = (SimMessage(number), message.receipt) else {
            continue;
        };
        let workers = Vec::from_iter(history.workers_not_done(id, line));
        for gone in workers.iter().filter(|it| has_left_wanting(it, message, line)) {
            let group = workers.iter().copied().filter(|it| it.spec.role == gone.spec.role);
            let lines = gone.ended.min(message.line)..line;
            let nodes = [gone.incarnation, message.incarnation];
            let nodes = nodes.map(|incarnation| history.incarnations[incarnation].node);
            if group.clone().any(|other| may_have_superseded(other, message, line))
                || history.faults.were_apart(nodes, lines.clone())
                || history.faults.may_have_lost_standby(lines)
            {
                continue;
            }
            let reason = match outcome {
                ReceiptOutcome::Incomplete => check_incomplete(history, (id, line), gone, group),
                _ if counts(history, gone, line, Duration::ZERO) => Err("it had not done it"),
                _ => Ok(()),
            };
            if let Err(reason) = reason {
                let (name, at) = (history.describe_message(id), history.time(line) - Time::ZERO);
                let worker = history.describe_subscription(gone);
                findings.violations.push(format!(
                    "{name} is {outcome:?}, but the group of {worker} counted and {reason}, at \
                     {at:.6?}"
                ));
                break;
            }
        }
    }
}

/// Whether a worker had gone by a line, with a filter in force that passes the message.
fn has_left_wanting(
    worker: &SubscriptionHistory<'_>,
    message: &MessageHistory<'_>,
    line: TraceLine,
) -> bool {
    let from = worker.ended.min(message.line);
    worker.in_force < from
        && worker.ended < line
        && worker.passes(message.attributes, from..worker.ended)
        && !worker.is_echo(message)
}

/// Whether a worker that has gone still counts at a line, and for `margin` more.
fn counts(
    history: &TraceHistory<'_>,
    gone: &SubscriptionHistory<'_>,
    line: TraceLine,
    margin: Duration,
) -> bool {
    history.time(line) + margin < history.time(gone.ended) + history.settings.retention_age
}

/// A worker with the same entry takes the place of one that has gone. If it then edits that entry
/// away, or is in the publishing session, the group rightly does not want the message.
fn may_have_superseded(
    worker: &SubscriptionHistory<'_>,
    message: &MessageHistory<'_>,
    line: TraceLine,
) -> bool {
    let mut filters = worker.filters(0..line).skip_while(|it| !it.passes(message.attributes));
    filters.next().is_some()
        && (worker.is_echo(message) || filters.any(|it| !it.passes(message.attributes)))
}

/// A publisher that stays, and has room, gives a message up only when its group stops counting.
fn check_incomplete<'a>(
    history: &TraceHistory<'_>,
    (id, line): (SimMessage, TraceLine),
    gone: &SubscriptionHistory<'_>,
    mut group: impl Iterator<Item = &'a SubscriptionHistory<'a>>,
) -> Result<(), &'static str> {
    let (message, recovery_time) = (&history.messages[id.0], history.faults.recovery_time);
    let publisher = &history.incarnations[message.incarnation];
    let may_be_full = history.has_half_filled_budget(message.incarnation, line);
    let mut takes = history.takes_of(WorkItem::Message(id)).iter();
    let was_taken =
        takes.any(|it| history.subscriptions[it.subscription.0].spec.role == gone.spec.role);
    if publisher.ended < line || may_be_full || was_taken {
        return Ok(());
    }
    let is_young = history.time(line) < history.time(message.line) + history.settings.retention_age;
    let is_next_worker = |worker: &SubscriptionHistory<'_>| {
        let from = worker.in_force.max(message.line);
        let due = history.time(from) + recovery_time;
        let until = history.trace.partition_point(|it| it.at <= due);
        from < line
            && until <= line
            && counts(history, gone, from, recovery_time)
            && worker.wants(message, until)
            && history.is_in_reach(worker, message.incarnation, from + 1..until)
    };
    if is_young && counts(history, gone, line, history.settings.heartbeat) {
        Err("the publisher did not wait for it")
    } else if group.any(is_next_worker) {
        Err("its next worker was not given the message")
    } else {
        Ok(())
    }
}

impl TraceHistory<'_> {
    /// Whether an incarnation's messages up to a line could fill the budget of its jobs.
    fn has_half_filled_budget(&self, incarnation: usize, line: TraceLine) -> bool {
        let own = self.messages.iter().filter(|it| it.incarnation == incarnation && it.line < line);
        let sizes = own.map(|message| match self.trace[message.line].event {
            TraceEvent::Published(.., size) => size as usize + JOB_OVERHEAD,
            _ => JOB_OVERHEAD,
        });
        sizes.sum::<usize>() > self.settings.retention_bytes / 2
    }
}
