//! Queue groups, which wrap the receipts of the layer below.
//!
//! Once a message has its plain receipt, its publisher knows the interest of all its trees. If
//! workers match, the message becomes a *job*: the publisher calls one worker of each group, and
//! holds the receipt until those have confirmed. A lingering group matches as its workers did.
//!
//! A root may change between a tree's result and the choice of workers. The receipt is then
//! deferred until the new root's interest has arrived.

use std::{collections::BTreeMap, sync::Arc};

use rootcast_base::{Rare, Time, invariant_eq};
use rootcast_reliability::{
    IncompleteCause, MessageNumber,
    flow::Batch,
    publisher::{MessageRange, ReceiptGroup, ReceiptOutcome, SettledReceipt},
};

use super::{
    call::{CallBody, CallOrigin, CallResult, CallTarget, recipients},
    context::ServiceContext,
    dispatcher::Dispatcher,
    output::ServiceEvent,
};
use crate::{
    interest::{Role, TopicInterest, WorkerList},
    message::OutgoingMessage,
    multicast::ReceiptMessages,
    topic::Topic,
};

#[derive(Debug, Default)]
pub(super) struct QueueGroups {
    jobs: BTreeMap<MessageNumber, Job>,
    /// Receipts that wait for their trees' worker lists to be confirmed, and since when.
    deferred: Vec<(Time, ReceiptGroup)>,
    /// The memory that both hold.
    bytes: usize,
}

#[derive(Debug)]
struct Job {
    receipt: SettledReceipt,
    since: Time,
    pending_calls: usize,
    /// The first group whose call has failed.
    missing_group: Option<Arc<str>>,
    cost: usize,
}

fn cost_of(group: &ReceiptGroup) -> usize {
    group.batch.as_ref().map_or(0, Batch::cost)
}

/// Whether a receipt could be wrong, because there may be workers that this node does not know.
fn is_in_doubt(receipt: &SettledReceipt, interest: &TopicInterest<'_>) -> bool {
    match interest.workers {
        WorkerList::Known | WorkerList::LastEmpty => false,
        WorkerList::NeverConfirmed => receipt.outcome != ReceiptOutcome::Incomplete,
        WorkerList::MaybeLost => true,
    }
}

impl QueueGroups {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.deferred.is_empty()
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes plain receipts, which became final at `since`. Those that no worker is concerned with
    /// are passed on. Those in doubt are deferred if they `may_wait`, and are incomplete if not.
    pub fn handle_receipts(
        &mut self,
        (since, mut group): (Time, ReceiptGroup),
        may_wait: bool,
        dispatcher: &mut Dispatcher,
        cx: &mut ServiceContext<'_>,
    ) {
        if let Some(messages) = ReceiptMessages::of(&group) {
            let topics = Vec::from_iter(group.receipts.iter().map(|it| messages.topic_of(it)));
            let interests =
                topics.iter().map(|it| it.as_ref().map(|it| cx.multicast.interest_in(it)));
            let interests = Vec::from_iter(interests);
            let mut pairs = group.receipts.iter().zip(&interests);
            if may_wait && pairs.any(|(receipt, it)| it.iter().any(|it| is_in_doubt(receipt, it))) {
                cx.context.rare.note(Rare::ReceiptAwaitedWorkers);
                self.bytes += cost_of(&group);
                return self.deferred.push((since, group));
            }
            let mut calls = Vec::new();
            for ((receipt, topic), interest) in
                group.receipts.iter_mut().zip(&topics).zip(interests)
            {
                let (Some(topic), Some(interest)) = (topic, interest) else { continue };
                if is_in_doubt(receipt, &interest) {
                    receipt.outcome = ReceiptOutcome::Incomplete;
                    let cause = if cx.is_leaving {
                        IncompleteCause::PublisherLeft
                    } else {
                        IncompleteCause::NoRoot
                    };
                    receipt.cause.get_or_insert(cause);
                }
                receipt.latency += cx.now - since;
                if cx.interest.remote.has_workers() {
                    calls.extend(self.take_jobs(receipt, (topic, &interest), &messages, cx));
                }
            }
            calls.sort_by_key(|(body, _)| body.number);
            for (body, targets) in calls {
                let add =
                    |target| dispatcher.add(CallOrigin::Job(body.number), &body, target, cx.now);
                targets.into_iter().for_each(add);
            }
        }
        let others = group.receipts.into_iter().filter(|receipt| !receipt.ranges.is_empty());
        others.for_each(|receipt| cx.events.push(ServiceEvent::Settled(receipt, None)));
    }

    /// Rechecks the deferred receipts. Each waits for the kill time at most, and only if they
    /// `may_wait`.
    pub fn retry(
        &mut self,
        may_wait: bool,
        dispatcher: &mut Dispatcher,
        cx: &mut ServiceContext<'_>,
    ) {
        for (since, mut group) in std::mem::take(&mut self.deferred) {
            self.bytes -= cost_of(&group);
            cx.multicast.complete_filtered(&mut group, &cx.interest.remote, since);
            let may_wait = may_wait && !cx.has_run_out(since + cx.settings.kill_time());
            self.handle_receipts((since, group), may_wait, dispatcher, cx);
        }
    }

    /// Takes the messages that are for workers out of a receipt, and returns the calls to make.
    fn take_jobs(
        &mut self,
        receipt: &mut SettledReceipt,
        (topic, interest): (&Topic, &TopicInterest<'_>),
        messages: &ReceiptMessages,
        cx: &ServiceContext<'_>,
    ) -> Vec<(Arc<CallBody>, Vec<CallTarget>)> {
        let (mut calls, mut others) = (Vec::new(), Vec::<MessageRange>::new());
        for number in receipt.numbers() {
            let (envelope, payload) = messages.record(number);
            let verdicts = cx.interest.remote.verdicts(number);
            let message = OutgoingMessage { envelope, payload, verdicts };
            let targets = CallTarget::all_of(&recipients(interest, message, Role::works, cx));
            let alone = MessageRange { first: number, count: 1 };
            match others.last_mut() {
                _ if !targets.is_empty() => {
                    let body = CallBody::new(topic.clone(), number, message);
                    let (pending_calls, cost) = (targets.len(), body.cost());
                    let receipt = SettledReceipt { ranges: vec![alone], ..*receipt };
                    self.jobs.insert(
                        number,
                        Job { receipt, since: cx.now, pending_calls, missing_group: None, cost },
                    );
                    self.bytes += cost;
                    calls.push((body, targets));
                }
                Some(last) if last.end() == number.0 => last.count += 1,
                _ => others.push(alone),
            }
        }
        receipt.ranges = others;
        calls
    }

    /// One of a job's calls has ended.
    pub fn conclude(
        &mut self,
        number: MessageNumber,
        target: &CallTarget,
        result: &CallResult,
        cx: &mut ServiceContext<'_>,
    ) {
        let Some(job) = self.jobs.get_mut(&number) else { return };
        let SettledReceipt { outcome, subscribers, .. } = &mut job.receipt;
        match result {
            CallResult::Done { .. } => {
                *subscribers = subscribers.saturating_add(1);
                if *outcome == ReceiptOutcome::NoSubscribers {
                    *outcome = ReceiptOutcome::Complete;
                }
            }
            CallResult::Declined => {}
            CallResult::Failed { .. } | CallResult::Lost { .. } | CallResult::Abandoned => {
                *outcome = ReceiptOutcome::Incomplete;
                job.missing_group = job.missing_group.take().or(target.group().cloned());
            }
        }
        job.pending_calls -= 1;
        if job.pending_calls == 0
            && let Some(Job { mut receipt, since, missing_group, cost, .. }) =
                self.jobs.remove(&number)
        {
            self.bytes -= cost;
            receipt.latency += cx.now - since;
            // A group is not to blame if this node gave up before it could call a worker.
            let is_own_fault = matches!(
                receipt.cause,
                Some(IncompleteCause::PublisherLeft | IncompleteCause::CutOff)
            );
            cx.events.push(ServiceEvent::Settled(receipt, missing_group.filter(|_| !is_own_fault)));
        }
    }

    /// `calls` says how many calls the dispatcher has for each origin.
    pub fn check_invariants(&self, calls: &BTreeMap<CallOrigin, usize>) -> Result<(), String> {
        for (number, job) in &self.jobs {
            invariant_eq!(Some(&job.pending_calls), calls.get(&CallOrigin::Job(*number)));
        }
        let deferred: usize = self.deferred.iter().map(|(_, group)| cost_of(group)).sum();
        invariant_eq!(self.bytes, deferred + self.jobs.values().map(|it| it.cost).sum::<usize>());
        Ok(())
    }
}
