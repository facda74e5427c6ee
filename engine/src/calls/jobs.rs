//! The last word on receipts, and the messages of queue groups.
//!
//! When a message's trees have all spoken, its publisher knows their wishes. It then asks one worker of
//! each group that matches, and holds the receipt until those have confirmed. A message that nobody got
//! is complete all the same if a filter rejected it.

use std::collections::BTreeMap;

use rootcast_base::Time;
use rootcast_reliability::{
    MessageNumber,
    publisher::{Judged, Outcome, Run, Settled},
};

use super::{
    errands::{Ending, Errands, Parcel, Party, Purpose},
    survey::Survey,
};
use crate::{
    Event, Post, Role, Topic, contents::Contents, context::Context, forest::Forest, wish::Letter,
};

#[derive(Debug, Default)]
pub(super) struct Jobs {
    open: BTreeMap<MessageNumber, Job>,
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

fn issue(receipt: Settled, cx: &mut Context) {
    receipt.count_in(&mut cx.counters);
    cx.events.push_back(Event::Settled(receipt));
}

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn judge(
        &mut self,
        judged: Judged,
        errands: &mut Errands,
        trees: &mut Forest,
        cx: &mut Context,
    ) {
        let Judged { batch, mut receipts } = judged;
        let is_unread = |receipt: &Settled| receipt.outcome == Outcome::NoSubscribers;
        let needs_look =
            cx.heard.workers > 0 || (cx.heard.choosy > 0 && receipts.iter().any(is_unread));
        if let Some(contents) = batch.filter(|_| needs_look).as_ref().and_then(Contents::of) {
            let mut slots = Vec::from_iter(0..contents.slots.len());
            slots.sort_unstable_by_key(|slot| contents.slots[*slot].number);
            let slot_of = |number| {
                Some(
                    slots[slots
                        .binary_search_by_key(&number, |slot| contents.slots[*slot].number)
                        .ok()?],
                )
            };
            let mut jobs = Vec::new();
            for receipt in &mut receipts {
                let label = numbers(&receipt.runs)
                    .next()
                    .and_then(slot_of)
                    .map(|slot| contents.label(slot));
                let Some(topic) = label.and_then(|label| Topic::shared(label).ok()) else {
                    continue;
                };
                let survey = Survey::of(&topic, trees);
                if is_unread(receipt) && survey.has_filter() {
                    receipt.outcome = Outcome::Complete;
                }
                if cx.heard.workers > 0 {
                    let record = |number| Some(contents.record(slot_of(number)?));
                    jobs.extend(self.take_jobs(receipt, (&topic, &survey), record, cx));
                }
            }
            jobs.sort_by_key(|(number, ..)| *number);
            for (number, parcel, parties) in jobs {
                parties
                    .into_iter()
                    .for_each(|party| errands.add(Purpose::Job(number), &parcel, party, cx.now));
            }
        }
        for receipt in receipts.into_iter().filter(|receipt| !receipt.runs.is_empty()) {
            if !cx.heard.screenings.is_empty() {
                numbers(&receipt.runs).for_each(|number| drop(cx.heard.screenings.remove(&number)));
            }
            issue(receipt, cx);
        }
    }

    /// Takes the messages that are for workers out of a receipt.
    fn take_jobs<'a>(
        &mut self,
        receipt: &mut Settled,
        (topic, survey): (&Topic, &Survey<'_>),
        record: impl Fn(MessageNumber) -> Option<(&'a [u8], &'a [u8])>,
        cx: &mut Context,
    ) -> Vec<(MessageNumber, std::sync::Arc<Parcel>, Vec<Party>)> {
        let mut jobs = Vec::new();
        for number in numbers(&std::mem::take(&mut receipt.runs)) {
            let (envelope, payload) = record(number).unwrap_or_default();
            let screening = cx.heard.screenings.get(&number);
            let letter = Letter { publisher: cx.me.id, envelope, payload };
            let is_worker = |role: &Role| matches!(role, Role::Worker { .. });
            let parties = Party::all_of(&survey.seats_for((letter, screening), is_worker, cx));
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
