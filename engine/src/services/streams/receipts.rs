//! Merges what stores have said of each message with the rest of its receipt. Either may come first.
//!
//! Consecutive messages in the same state share an entry, so a flood costs little for each message.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use rootcast_base::Time;
use rootcast_reliability::{
    IncompleteCause, MessageNumber,
    publisher::{MessageRange, ReceiptOutcome, SettledReceipt},
};

use super::outbox::StoreOutcome;
use crate::services::output::ServiceEvent;

/// What a message's streams have made of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StreamResult {
    /// Every matching stream has it.
    Stored,
    /// Every matching stream had it already, under its key.
    Repeat,
    /// A stream lacks it, or may.
    Failed(StreamFailure),
}

/// Why the stream of this name lacks a message, or may.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StreamFailure {
    /// Its store has not answered.
    Unconfirmed(Arc<str>),
    /// It has the key, with another topic or payload.
    KeyReused(Arc<str>),
    /// Its store's disks are full.
    StoreFull(Arc<str>),
    /// It is one of more streams than may take a message of this size.
    TooManyCopies(Arc<str>),
}

#[derive(Debug, Default)]
pub(super) struct StreamReceipts {
    /// By their first numbers, each with the number after its last.
    runs: BTreeMap<u64, (u64, ReceiptState)>,
    finished: Vec<(FinalReceipt, Vec<MessageRange>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct ReceiptState {
    /// How many stores have yet to answer. It is 1 until they are known.
    awaited: usize,
    /// How many stores have the message, and how many of those had it before.
    stored: u32,
    repeats: u32,
    failure: Option<StreamFailure>,
    /// Why there may be streams that it was not sent to.
    doubt: Option<IncompleteCause>,
    /// The receipt from subscriptions and queue groups, and when that came.
    plain: Option<(FinalReceipt, Time)>,
}

#[derive(Clone, Debug, PartialEq)]
struct FinalReceipt {
    outcome: ReceiptOutcome,
    cause: Option<IncompleteCause>,
    subscribers: u32,
    latency: Duration,
    group: Option<Arc<str>>,
    streams: Option<StreamResult>,
}

impl ReceiptState {
    fn finish(&self, now: Time) -> Option<FinalReceipt> {
        let (plain, since) = self.plain.as_ref().filter(|_| self.awaited == 0)?;
        let streams = match &self.failure {
            Some(failure) => Some(StreamResult::Failed(failure.clone())),
            None if self.stored == 0 || self.doubt.is_some() => None,
            None if self.repeats == self.stored => Some(StreamResult::Repeat),
            None => Some(StreamResult::Stored),
        };
        let outcome = match plain.outcome {
            _ if self.failure.is_some() || self.doubt.is_some() => ReceiptOutcome::Incomplete,
            ReceiptOutcome::NoSubscribers if self.stored > 0 => ReceiptOutcome::Complete,
            outcome => outcome,
        };
        Some(FinalReceipt {
            outcome,
            cause: plain.cause.or(self.doubt),
            subscribers: plain.subscribers.saturating_add(self.stored),
            latency: plain.latency + (now - *since),
            group: plain.group.clone(),
            streams,
        })
    }
}

/// Adds numbers that are not in `ranges`.
fn append_range(ranges: &mut Vec<MessageRange>, numbers: Range<u64>) {
    let count = (numbers.end - numbers.start) as u32;
    match ranges.last_mut() {
        _ if count == 0 => {}
        Some(last) if last.end() == numbers.start => last.count += count,
        _ => ranges.push(MessageRange { first: MessageNumber(numbers.start), count }),
    }
}

impl StreamReceipts {
    /// Adds a message, which waits for so many answers.
    pub fn insert(&mut self, number: MessageNumber, awaited: usize) {
        let new = ReceiptState { awaited, ..ReceiptState::default() };
        match self.runs.values_mut().next_back() {
            Some((end, state)) if *end == number.0 && *state == new => *end += 1,
            _ => _ = self.runs.insert(number.0, (number.0 + 1, new)),
        }
    }

    /// A message that waited to learn its stores has this many.
    pub fn set_stores(&mut self, number: MessageNumber, stores: usize, now: Time) {
        if stores != 1 {
            self.update(number.0..number.0 + 1, now, |state| state.awaited = stores);
        }
    }

    pub fn set_in_doubt(&mut self, number: MessageNumber, cause: IncompleteCause, now: Time) {
        self.update(number.0..number.0 + 1, now, |state| state.doubt = Some(cause));
    }

    /// Takes one store's outcome for some messages.
    pub fn conclude(&mut self, numbers: Range<u64>, outcome: &StoreOutcome, now: Time) {
        self.update(numbers, now, |state| {
            state.awaited -= 1;
            match outcome {
                StoreOutcome::Stored => state.stored += 1,
                StoreOutcome::Repeat => {
                    (state.stored, state.repeats) = (state.stored + 1, state.repeats + 1);
                }
                StoreOutcome::NoStream => {}
                StoreOutcome::Failed(failure) => {
                    state.failure.get_or_insert_with(|| failure.clone());
                }
            }
        });
    }

    #[inline]
    pub fn has_any(&self, receipt: &SettledReceipt) -> bool {
        let overlaps = |range: &MessageRange| {
            self.runs.range(..range.end()).next_back().is_some_and(|(_, it)| range.first.0 < it.0)
        };
        !self.runs.is_empty() && receipt.ranges.iter().any(overlaps)
    }

    /// Takes a receipt from the layers below, and returns its part for the messages that are not here.
    pub fn merge(
        &mut self,
        mut receipt: SettledReceipt,
        group: &Option<Arc<str>>,
        now: Time,
    ) -> Option<SettledReceipt> {
        let SettledReceipt { outcome, cause, subscribers, latency, .. } = receipt;
        let (group, streams) = (group.clone(), None);
        let plain = FinalReceipt { outcome, cause, subscribers, latency, group, streams };
        for range in std::mem::take(&mut receipt.ranges) {
            let mut next = range.first.0;
            self.split_at(next);
            for (first, (end, _)) in self.runs.range(next..range.end()) {
                append_range(&mut receipt.ranges, next..*first);
                next = range.end().min(*end);
            }
            append_range(&mut receipt.ranges, next..range.end());
            let numbers = range.first.0..range.end();
            self.update(numbers, now, |state| state.plain = Some((plain.clone(), now)));
        }
        (!receipt.ranges.is_empty()).then_some(receipt)
    }

    /// Changes the state of some messages. Those that are finished leave, and so do those that
    /// streams turn out to have no part in.
    fn update(&mut self, numbers: Range<u64>, now: Time, change: impl Fn(&mut ReceiptState)) {
        self.split_at(numbers.start);
        self.split_at(numbers.end);
        let ended = self.runs.extract_if(numbers, |first, (end, state)| {
            change(state);
            let Some(receipt) = state.finish(now) else { return *state == ReceiptState::default() };
            if self.finished.last().is_none_or(|(last, _)| *last != receipt) {
                self.finished.push((receipt, Vec::new()));
            }
            if let Some((_, ranges)) = self.finished.last_mut() {
                append_range(ranges, *first..*end);
            }
            true
        });
        ended.for_each(drop);
    }

    fn split_at(&mut self, number: u64) {
        if let Some((_, (end, state))) = self.runs.range_mut(..number).next_back()
            && number < *end
        {
            let rest = (std::mem::replace(end, number), state.clone());
            self.runs.insert(number, rest);
        }
    }

    pub fn take_finished(&mut self) -> impl Iterator<Item = ServiceEvent> + use<> {
        std::mem::take(&mut self.finished).into_iter().map(|(finished, ranges)| {
            let FinalReceipt { outcome, cause, subscribers, latency, group, streams } = finished;
            let receipt = SettledReceipt { ranges, outcome, cause, subscribers, latency };
            match streams {
                Some(streams) => ServiceEvent::SettledByStreams(receipt, group, streams),
                None => ServiceEvent::Settled(receipt, group),
            }
        })
    }

    /// How many answers are awaited, over all messages.
    pub fn awaited(&self) -> usize {
        self.runs.iter().map(|(first, (end, state))| (end - first) as usize * state.awaited).sum()
    }
}
