//! Issues the final receipts, and turns the messages for queue groups into *jobs*.
//!
//! Once all of a message's trees have a delivery result, its publisher knows their interest. It
//! then calls one worker of each matching group, and holds the receipt until those have confirmed.
//! A message that nobody got is still complete if a filter rejected it.
//!
//! A root may change between a tree's result and the choice of workers. The receipt then waits for
//! the new root's interest.

use std::collections::BTreeMap;

use rootcast_base::{Rare, Time};
use rootcast_reliability::{
    MessageNumber,
    flow::Batch,
    publisher::{MessageRange, ReceiptGroup, ReceiptOutcome, SettledReceipt},
};

use super::{
    call::{CallBody, CallOrigin, CallResult},
    call_queue::CallTarget,
    dispatcher::Dispatcher,
    listeners::Listeners,
};
use crate::{
    Event, OutgoingMessage, Role, Topic,
    contents::ParsedBatch,
    context::Context,
    interest::{MessageView, RemoteInterest},
    tree::WorkerList,
    trees::Trees,
};

#[derive(Debug, Default)]
pub(super) struct WorkerJobs {
    open: BTreeMap<MessageNumber, WorkerJob>,
    /// Receipts that wait for their trees' worker lists to be confirmed, and since when.
    deferred: Vec<(Time, ReceiptGroup)>,
    bytes: usize,
}

#[derive(Debug)]
struct WorkerJob {
    receipt: SettledReceipt,
    since: Time,
    pending_calls: usize,
    cost: usize,
}

fn numbers(ranges: &[MessageRange]) -> impl Iterator<Item = MessageNumber> {
    ranges.iter().flat_map(|range| range.first.0..range.end()).map(MessageNumber)
}

/// The messages of a batch, by their numbers.
struct MessagesByNumber {
    contents: ParsedBatch,
    slots: Vec<usize>,
}

impl MessagesByNumber {
    fn of(batch: &Batch) -> Option<Self> {
        let contents = ParsedBatch::of(batch)?;
        let mut slots = Vec::from_iter(0..contents.slots.len());
        slots.sort_unstable_by_key(|slot| contents.slots[*slot].number);
        Some(Self { contents, slots })
    }

    fn slot(&self, number: MessageNumber) -> Option<usize> {
        let index = self.slots.binary_search_by_key(&number, |it| self.contents.slots[*it].number);
        Some(self.slots[index.ok()?])
    }

    /// A receipt is for messages of one topic.
    fn topic_of(&self, receipt: &SettledReceipt) -> Option<Topic> {
        Topic::shared(self.contents.topic_name(self.slot(receipt.ranges.first()?.first)?)).ok()
    }

    fn record(&self, number: MessageNumber) -> (&[u8], &[u8]) {
        self.slot(number).map(|slot| self.contents.record(slot)).unwrap_or_default()
    }
}

fn is_unread(receipt: &SettledReceipt) -> bool {
    receipt.outcome == ReceiptOutcome::NoSubscribers
}

fn must_wait(receipt: &SettledReceipt, listeners: &Listeners<'_>) -> bool {
    match listeners.workers {
        WorkerList::Known | WorkerList::LastEmpty => false,
        WorkerList::NeverConfirmed => receipt.outcome != ReceiptOutcome::Incomplete,
        WorkerList::MaybeLost => true,
    }
}

fn issue(receipt: SettledReceipt, cx: &mut Context) {
    receipt.count_in(&mut cx.counters);
    cx.events.push_back(Event::Settled(receipt));
}

impl WorkerJobs {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.deferred.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn handle_receipts(
        &mut self,
        group: ReceiptGroup,
        dispatcher: &mut Dispatcher,
        trees: &Trees,
        cx: &mut Context,
    ) {
        self.handle_receipts_since((cx.now, group), false, dispatcher, trees, cx);
    }

    /// Rechecks the deferred receipts. If `is_forced`, none of them is deferred again.
    pub fn retry(
        &mut self,
        is_forced: bool,
        dispatcher: &mut Dispatcher,
        trees: &Trees,
        cx: &mut Context,
    ) {
        for (since, group) in std::mem::take(&mut self.deferred) {
            self.bytes -= group.batch.as_ref().map_or(0, Batch::cost);
            let is_over = is_forced || cx.has_run_out(since + cx.settings.kill_time());
            self.handle_receipts_since((since, group), is_over, dispatcher, trees, cx);
        }
    }

    fn handle_receipts_since(
        &mut self,
        (since, mut group): (Time, ReceiptGroup),
        is_over: bool,
        dispatcher: &mut Dispatcher,
        trees: &Trees,
        cx: &mut Context,
    ) {
        let RemoteInterest { workers, unconfirmed_trees, filtered, .. } = cx.remote;
        let published = group.receipts.first().map_or(since, |it| since - it.latency);
        let had_filters = filtered > 0 || cx.remote.departed_since(published).next().is_some();
        let needs_parsing = workers + unconfirmed_trees > 0
            || (had_filters && group.receipts.iter().any(is_unread));
        if let Some(messages) =
            group.batch.as_ref().filter(|_| needs_parsing).and_then(MessagesByNumber::of)
        {
            let topics = Vec::from_iter(group.receipts.iter().map(|it| messages.topic_of(it)));
            let all_listeners =
                topics.iter().map(|it| it.as_ref().map(|it| (it, Listeners::of(it, trees))));
            let all_listeners = Vec::from_iter(all_listeners);
            let mut pairs = group.receipts.iter().zip(&all_listeners);
            let waits = |(receipt, it): (_, &Option<(_, Listeners<'_>)>)| {
                it.as_ref().is_some_and(|(_, listeners)| must_wait(receipt, listeners))
            };
            if !is_over && pairs.any(waits) {
                cx.rare.note(Rare::ReceiptAwaitedWorkers);
                self.bytes += group.batch.as_ref().map_or(0, Batch::cost);
                return self.deferred.push((since, group));
            }
            let mut jobs = Vec::new();
            for (receipt, listeners) in group.receipts.iter_mut().zip(all_listeners) {
                let Some((topic, listeners)) = listeners else { continue };
                if must_wait(receipt, &listeners) {
                    receipt.outcome = ReceiptOutcome::Incomplete;
                } else if is_unread(receipt)
                    && (listeners.has_filter()
                        || cx.remote.departed_since(published).any(|it| it.matches(topic.as_str())))
                {
                    receipt.outcome = ReceiptOutcome::Complete;
                }
                receipt.latency += cx.now - since;
                if workers > 0 {
                    jobs.extend(self.take_jobs(receipt, (topic, &listeners), &messages, cx));
                }
            }
            jobs.sort_by_key(|(number, ..)| *number);
            for (number, body, targets) in jobs {
                let add = |target| dispatcher.add(CallOrigin::Job(number), &body, target, cx.now);
                targets.into_iter().for_each(add);
            }
        }
        for receipt in group.receipts.into_iter().filter(|receipt| !receipt.ranges.is_empty()) {
            if !cx.remote.verdicts.is_empty() {
                numbers(&receipt.ranges)
                    .for_each(|number| drop(cx.remote.verdicts.remove(&number)));
            }
            issue(receipt, cx);
        }
    }

    /// Takes the messages that are for workers out of a receipt.
    fn take_jobs(
        &mut self,
        receipt: &mut SettledReceipt,
        (topic, listeners): (&Topic, &Listeners<'_>),
        messages: &MessagesByNumber,
        cx: &mut Context,
    ) -> Vec<(MessageNumber, std::sync::Arc<CallBody>, Vec<CallTarget>)> {
        let mut jobs = Vec::new();
        for number in numbers(&std::mem::take(&mut receipt.ranges)) {
            let (envelope, payload) = messages.record(number);
            let verdicts = cx.remote.verdicts.get(&number);
            let view = MessageView { publisher: cx.me.id, envelope, payload };
            let targets =
                CallTarget::all_of(&listeners.addresses_for((view, verdicts), Role::works, cx));
            let alone = MessageRange { first: number, count: 1 };
            match receipt.ranges.last_mut() {
                _ if !targets.is_empty() => {
                    let body = CallBody::new(
                        topic.clone(),
                        number,
                        OutgoingMessage { envelope, payload, verdicts },
                    );
                    let (pending_calls, cost) = (targets.len(), body.cost());
                    let receipt = SettledReceipt { ranges: vec![alone], ..*receipt };
                    self.open
                        .insert(number, WorkerJob { receipt, since: cx.now, pending_calls, cost });
                    self.bytes += cost;
                    cx.remote.verdicts.remove(&number);
                    jobs.push((number, body, targets));
                }
                Some(last) if last.end() == number.0 => last.count += 1,
                _ => receipt.ranges.push(alone),
            }
        }
        jobs
    }

    pub fn conclude(&mut self, number: MessageNumber, result: &CallResult, cx: &mut Context) {
        let Some(job) = self.open.get_mut(&number) else { return };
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
                *outcome = ReceiptOutcome::Incomplete
            }
        }
        job.pending_calls -= 1;
        if job.pending_calls == 0
            && let Some(WorkerJob { mut receipt, since, cost, .. }) = self.open.remove(&number)
        {
            self.bytes -= cost;
            receipt.latency += cx.now - since;
            issue(receipt, cx);
        }
    }
}
