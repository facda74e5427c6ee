//! The last word on receipts, and the messages of queue groups.
//!
//! When a message's trees have all spoken, its publisher knows their wishes. It then asks one worker of
//! each group that matches, and holds the receipt until those have confirmed. A message that nobody got
//! is complete all the same if a filter rejected it.
//!
//! A root may change between a tree's verdict and that choice. The receipt then waits for the new one's word.

use std::collections::BTreeMap;

use rootcast_base::{Rare, Time};
use rootcast_reliability::{
    MessageNumber,
    publisher::{Judged, Outcome, Run, Settled},
    stream::Batch,
};

use super::{
    errand::{Ending, Parcel, Purpose},
    errands::Errands,
    lane::Party,
    listeners::Listeners,
};
use crate::{
    Event, Post, Role, Topic,
    contents::Contents,
    context::Context,
    forest::Forest,
    tree::Workers,
    wish::{Heard, Letter},
};

#[derive(Debug, Default)]
pub(super) struct Jobs {
    open: BTreeMap<MessageNumber, Job>,
    /// Receipts that wait for word of their trees' workers, and since when.
    deferred: Vec<(Time, Judged)>,
    bytes: usize,
}

#[derive(Debug)]
struct Job {
    receipt: Settled,
    since: Time,
    errands: usize,
    cost: usize,
}

fn numbers(runs: &[Run]) -> impl Iterator<Item = MessageNumber> {
    runs.iter().flat_map(|run| run.first.0..run.end()).map(MessageNumber)
}

/// The messages of a batch, by their numbers.
struct Messages {
    contents: Contents,
    slots: Vec<usize>,
}

impl Messages {
    fn of(batch: &Batch) -> Option<Self> {
        let contents = Contents::of(batch)?;
        let mut slots = Vec::from_iter(0..contents.slots.len());
        slots.sort_unstable_by_key(|slot| contents.slots[*slot].number);
        Some(Self { contents, slots })
    }

    fn slot(&self, number: MessageNumber) -> Option<usize> {
        let place = self.slots.binary_search_by_key(&number, |it| self.contents.slots[*it].number);
        Some(self.slots[place.ok()?])
    }

    /// A receipt is for messages of one topic.
    fn topic_of(&self, receipt: &Settled) -> Option<Topic> {
        Topic::shared(self.contents.label(self.slot(receipt.runs.first()?.first)?)).ok()
    }

    fn record(&self, number: MessageNumber) -> (&[u8], &[u8]) {
        self.slot(number).map(|slot| self.contents.record(slot)).unwrap_or_default()
    }
}

fn is_unread(receipt: &Settled) -> bool {
    receipt.outcome == Outcome::NoSubscribers
}

fn must_wait(receipt: &Settled, listeners: &Listeners<'_>) -> bool {
    match listeners.workers {
        Workers::Known | Workers::NoneLately => false,
        Workers::Unheard => receipt.outcome != Outcome::Incomplete,
        Workers::Missing => true,
    }
}

fn issue(receipt: Settled, cx: &mut Context) {
    receipt.count_in(&mut cx.counters);
    cx.events.push_back(Event::Settled(receipt));
}

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.deferred.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn judge(
        &mut self,
        judged: Judged,
        errands: &mut Errands,
        trees: &Forest,
        cx: &mut Context,
    ) {
        self.judge_since((cx.now, judged), false, errands, trees, cx);
    }

    /// Looks again at the receipts that wait for word of workers. If they are `hurried`, none waits on.
    pub fn retry(
        &mut self,
        is_hurried: bool,
        errands: &mut Errands,
        trees: &Forest,
        cx: &mut Context,
    ) {
        for (since, judged) in std::mem::take(&mut self.deferred) {
            self.bytes -= judged.batch.as_ref().map_or(0, Batch::cost);
            let is_over = is_hurried || cx.has_run_out(since + cx.settings.kill_time());
            self.judge_since((since, judged), is_over, errands, trees, cx);
        }
    }

    fn judge_since(
        &mut self,
        (since, mut judged): (Time, Judged),
        is_over: bool,
        errands: &mut Errands,
        trees: &Forest,
        cx: &mut Context,
    ) {
        let Heard { workers, unsure_trees, choosy, .. } = cx.heard;
        let published = judged.receipts.first().map_or(since, |it| since - it.latency);
        let had_filters = choosy > 0 || cx.heard.departed_since(published).next().is_some();
        let needs_look =
            workers + unsure_trees > 0 || (had_filters && judged.receipts.iter().any(is_unread));
        if let Some(messages) = judged.batch.as_ref().filter(|_| needs_look).and_then(Messages::of)
        {
            let topics = Vec::from_iter(judged.receipts.iter().map(|it| messages.topic_of(it)));
            let all_listeners =
                topics.iter().map(|it| it.as_ref().map(|it| (it, Listeners::of(it, trees))));
            let all_listeners = Vec::from_iter(all_listeners);
            let mut pairs = judged.receipts.iter().zip(&all_listeners);
            let waits = |(receipt, it): (_, &Option<(_, Listeners<'_>)>)| {
                it.as_ref().is_some_and(|(_, listeners)| must_wait(receipt, listeners))
            };
            if !is_over && pairs.any(waits) {
                cx.rare.note(Rare::ReceiptAwaitedWorkers);
                self.bytes += judged.batch.as_ref().map_or(0, Batch::cost);
                return self.deferred.push((since, judged));
            }
            let mut jobs = Vec::new();
            for (receipt, listeners) in judged.receipts.iter_mut().zip(all_listeners) {
                let Some((topic, listeners)) = listeners else { continue };
                if must_wait(receipt, &listeners) {
                    receipt.outcome = Outcome::Incomplete;
                } else if is_unread(receipt)
                    && (listeners.has_filter()
                        || cx.heard.departed_since(published).any(|it| it.matches(topic.as_str())))
                {
                    receipt.outcome = Outcome::Complete;
                }
                receipt.latency += cx.now - since;
                if workers > 0 {
                    jobs.extend(self.take_jobs(receipt, (topic, &listeners), &messages, cx));
                }
            }
            jobs.sort_by_key(|(number, ..)| *number);
            for (number, parcel, parties) in jobs {
                let add = |party| errands.add(Purpose::Job(number), &parcel, party, cx.now);
                parties.into_iter().for_each(add);
            }
        }
        for receipt in judged.receipts.into_iter().filter(|receipt| !receipt.runs.is_empty()) {
            if !cx.heard.screenings.is_empty() {
                numbers(&receipt.runs).for_each(|number| drop(cx.heard.screenings.remove(&number)));
            }
            issue(receipt, cx);
        }
    }

    /// Takes the messages that are for workers out of a receipt.
    fn take_jobs(
        &mut self,
        receipt: &mut Settled,
        (topic, listeners): (&Topic, &Listeners<'_>),
        messages: &Messages,
        cx: &mut Context,
    ) -> Vec<(MessageNumber, std::sync::Arc<Parcel>, Vec<Party>)> {
        let mut jobs = Vec::new();
        for number in numbers(&std::mem::take(&mut receipt.runs)) {
            let (envelope, payload) = messages.record(number);
            let screening = cx.heard.screenings.get(&number);
            let letter = Letter { publisher: cx.me.id, envelope, payload };
            let parties = Party::all_of(&listeners.seats_for((letter, screening), Role::works, cx));
            let alone = Run { first: number, count: 1 };
            match receipt.runs.last_mut() {
                _ if !parties.is_empty() => {
                    let parcel =
                        Parcel::new(topic.clone(), number, Post { envelope, payload, screening });
                    let (errands, cost) = (parties.len(), parcel.cost());
                    let receipt = Settled { runs: vec![alone], ..*receipt };
                    self.open.insert(number, Job { receipt, since: cx.now, errands, cost });
                    self.bytes += cost;
                    cx.heard.screenings.remove(&number);
                    jobs.push((number, parcel, parties));
                }
                Some(last) if last.end() == number.0 => last.count += 1,
                _ => receipt.runs.push(alone),
            }
        }
        jobs
    }

    pub fn conclude(&mut self, number: MessageNumber, ending: &Ending, cx: &mut Context) {
        let Some(job) = self.open.get_mut(&number) else { return };
        let Settled { outcome, subscribers, .. } = &mut job.receipt;
        match ending {
            Ending::Done { .. } => {
                *subscribers = subscribers.saturating_add(1);
                if *outcome == Outcome::NoSubscribers {
                    *outcome = Outcome::Complete;
                }
            }
            Ending::Declined => {}
            Ending::Failed { .. } | Ending::Lost { .. } | Ending::Abandoned => {
                *outcome = Outcome::Incomplete
            }
        }
        job.errands -= 1;
        if job.errands == 0
            && let Some(Job { mut receipt, since, cost, .. }) = self.open.remove(&number)
        {
            self.bytes -= cost;
            receipt.latency += cx.now - since;
            issue(receipt, cx);
        }
    }
}
