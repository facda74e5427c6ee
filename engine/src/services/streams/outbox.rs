//! The messages that wait for one store, in order, and the batch that it has been sent.
//!
//! A store that makes no progress for the stall timeout is *stalled* until it answers. No receipt
//! and no publisher waits for it then, and its oldest messages may be dropped. Those lie between the
//! open batch and the next, which tells the store how many each stream has missed.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use rootcast_base::{Time, invariant, invariant_eq};
use rootcast_reliability::MessageNumber;

use super::receipts::{StreamFailure, StreamReceipts};
use crate::{context::Context, interest::StoreRef};

/// The range of a batch's size. A longer message is a batch by itself.
const MIN_BATCH_BYTES: usize = 64 << 10;
const MAX_BATCH_BYTES: usize = 2 << 20;
/// A segment is dropped whole, so it has the messages of a short time only.
const SEGMENT_SPAN: Duration = Duration::from_secs(1);
/// The approximate memory that a message takes besides its record, here and for its receipt.
const MESSAGE_OVERHEAD: usize = 64;

/// Messages for the driver to append to a store's streams. It repeats them, unchanged, until it has
/// an answer for [`Engine::handle_append_answer`](crate::Engine::handle_append_answer).
#[derive(Debug)]
pub struct AppendBatch {
    /// Where to.
    pub store: StoreRef,
    /// It is above that of every earlier batch of this incarnation.
    pub number: u64,
    /// Each stream that has missed messages before these, with how many if that is known.
    pub missed: Vec<(String, Option<u64>)>,
    /// The encoded messages, which may be none.
    pub records: Vec<Bytes>,
}

impl AppendBatch {
    /// The most messages in one.
    pub const MAX_MESSAGES: usize = 32_768;
    /// The most that its messages take in the store, where each stream has its own copy. A message
    /// that takes more is a batch by itself.
    pub const MAX_STORED_BYTES: usize = 24 << 20;
    /// What each copy counts for besides its record.
    pub const COPY_OVERHEAD: usize = 512;
}

/// What a store has done with a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreOutcome {
    /// Every matching stream has it, and there is one.
    Stored,
    /// Every matching stream had it already, under its key.
    Repeat,
    /// No stream of this store takes its topic.
    NoStream,
    /// A stream lacks it, or may.
    Failed(StreamFailure),
}

type MissedCounts = BTreeMap<Arc<str>, Option<u64>>;

#[derive(Debug)]
pub(super) struct Outbox {
    queue: VecDeque<Segment>,
    queued_bytes: usize,
    /// The memory that the queue and the open batch hold.
    cost: usize,
    open: Option<OpenBatch>,
    missed: MissedCounts,
    batch_bytes: usize,
    /// When a batch was last opened, moved or answered.
    progressed_at: Time,
    is_stalled: bool,
}

/// Messages that share a buffer. They are sent, and dropped, together.
#[derive(Debug)]
struct Segment {
    records: Vec<u8>,
    runs: Vec<Run>,
    count: usize,
    stored_bytes: usize,
    opened_at: Time,
}

/// Consecutive messages for the same streams.
#[derive(Debug)]
struct Run {
    numbers: Range<u64>,
    streams: Arc<[Arc<str>]>,
    /// Whether their receipts still wait for this store.
    is_awaited: bool,
}

#[derive(Debug)]
struct OpenBatch {
    number: u64,
    runs: Vec<Run>,
    missed: MissedCounts,
    cost: usize,
    opened_at: Time,
    /// Whether its size limit has left messages in the queue.
    is_full: bool,
}

impl Segment {
    fn cost(&self) -> usize {
        self.records.len() + self.count * MESSAGE_OVERHEAD
    }
}

impl Run {
    fn len(&self) -> u64 {
        self.numbers.end - self.numbers.start
    }

    fn fail(&mut self, receipts: &mut StreamReceipts, now: Time) {
        if std::mem::take(&mut self.is_awaited) {
            receipts.conclude(self.numbers.clone(), &unconfirmed(&self.streams), now);
        }
    }
}

fn unconfirmed(streams: &[Arc<str>]) -> StoreOutcome {
    StoreOutcome::Failed(StreamFailure::Unconfirmed(streams.first().cloned().unwrap_or_default()))
}

fn add_missed(missed: &mut MissedCounts, stream: &Arc<str>, count: Option<u64>) {
    let total = missed.entry(stream.clone()).or_insert(Some(0));
    *total = total.zip(count).map(|(total, count)| total + count);
}

impl Outbox {
    pub fn new(now: Time) -> Self {
        Self {
            queue: VecDeque::new(),
            queued_bytes: 0,
            cost: 0,
            open: None,
            missed: MissedCounts::new(),
            batch_bytes: MIN_BATCH_BYTES,
            progressed_at: now,
            is_stalled: false,
        }
    }

    pub fn cost(&self) -> usize {
        self.cost
    }

    fn is_empty(&self) -> bool {
        self.open.is_none() && self.queue.is_empty() && self.missed.is_empty()
    }

    /// Whether it has something to send, and its store is worth waiting for.
    pub fn is_draining(&self) -> bool {
        !self.is_stalled && !self.is_empty()
    }

    /// Whether the next two batches are ready.
    pub fn is_saturated(&self) -> bool {
        self.queued_bytes >= 2 * self.batch_bytes
    }

    pub fn has_open(&self, batch: u64) -> bool {
        self.open.as_ref().is_some_and(|open| open.number == batch)
    }

    /// Queues a message whose record takes `size` at most.
    pub fn push(
        &mut self,
        (MessageNumber(number), streams): (MessageNumber, &Arc<[Arc<str>]>),
        (size, write): (usize, impl Fn(&mut Vec<u8>)),
        receipts: &mut StreamReceipts,
        now: Time,
    ) {
        let last = self.queue.back();
        let is_recent = last.is_some_and(|last| now < last.opened_at + SEGMENT_SPAN);
        let stored_bytes = (size + AppendBatch::COPY_OVERHEAD) * streams.len();
        let is_full = |last: &Segment| {
            last.records.len() + size > MIN_BATCH_BYTES
                || last.stored_bytes + stored_bytes > AppendBatch::MAX_STORED_BYTES
        };
        if !is_recent || last.is_some_and(is_full) {
            // After a segment that filled quickly, the next is likely to.
            let is_flood = is_recent && size <= MIN_BATCH_BYTES / 4;
            let records = Vec::with_capacity(if is_flood { MIN_BATCH_BYTES } else { size });
            self.queue.push_back(Segment {
                records,
                runs: Vec::new(),
                count: 0,
                stored_bytes: 0,
                opened_at: now,
            });
        }
        let segment = self.queue.back_mut().expect("there is a segment with room");
        let before = segment.records.len();
        write(&mut segment.records);
        segment.count += 1;
        segment.stored_bytes += stored_bytes;
        self.queued_bytes += segment.records.len() - before;
        self.cost += segment.records.len() - before + MESSAGE_OVERHEAD;

        let (numbers, is_awaited) = (number..number + 1, !self.is_stalled);
        if !is_awaited {
            receipts.conclude(numbers.clone(), &unconfirmed(streams), now);
        }
        match segment.runs.last_mut() {
            Some(last)
                if (last.numbers.end, last.is_awaited) == (number, is_awaited)
                    && (Arc::ptr_eq(&last.streams, streams) || last.streams == *streams) =>
            {
                last.numbers.end += 1;
            }
            _ => segment.runs.push(Run { numbers, streams: streams.clone(), is_awaited }),
        }
    }

    /// The next batch, unless one is open or there is nothing to say.
    pub fn open_batch(&mut self, store: &StoreRef, number: u64, now: Time) -> Option<AppendBatch> {
        if self.open.is_some() || self.is_empty() {
            return None;
        }
        let (mut records, mut runs) = (Vec::new(), Vec::new());
        let (mut bytes, mut stored_bytes, mut count, mut cost) = (0, 0, 0, 0);
        while let Some(segment) = self.queue.pop_front_if(|next| {
            count == 0
                || (bytes + next.records.len() <= self.batch_bytes
                    && stored_bytes + next.stored_bytes <= AppendBatch::MAX_STORED_BYTES
                    && count + next.count <= AppendBatch::MAX_MESSAGES)
        }) {
            bytes += segment.records.len();
            stored_bytes += segment.stored_bytes;
            (count, cost) = (count + segment.count, cost + segment.cost());
            records.push(segment.records.into());
            runs.extend(segment.runs);
        }
        self.queued_bytes -= bytes;
        self.progressed_at = now;
        let (missed, is_full) = (std::mem::take(&mut self.missed), !self.queue.is_empty());
        let listed = missed.iter().map(|(stream, count)| (stream.to_string(), *count)).collect();
        self.open = Some(OpenBatch { number, runs, missed, cost, opened_at: now, is_full });
        Some(AppendBatch { store: store.clone(), number, missed: listed, records })
    }

    pub fn note_progress(&mut self, now: Time) {
        self.progressed_at = now;
    }

    /// Ends the open batch. Outcomes that do not cover exactly its messages count as none.
    pub fn handle_answer(
        &mut self,
        outcomes: Option<&[(u32, StoreOutcome)]>,
        receipts: &mut StreamReceipts,
        cx: &Context,
    ) {
        let Some(open) = self.open.take() else { return };
        self.cost -= open.cost;
        self.progressed_at = cx.now;
        let count: u64 = open.runs.iter().map(Run::len).sum();
        let covers = |it: &&[(u32, _)]| it.iter().map(|it| u64::from(it.0)).sum::<u64>() == count;
        let Some(outcomes) = outcomes.filter(covers) else {
            return self.abandon(open, receipts, cx.now);
        };
        self.is_stalled = false;
        self.adapt_batch_size(&open, cx);
        let mut runs = VecDeque::from(open.runs);
        for (count, outcome) in outcomes {
            let mut left = u64::from(*count);
            while let Some(run) = runs.front_mut().filter(|_| left > 0) {
                let (first, taken) = (run.numbers.start, left.min(run.len()));
                if run.is_awaited {
                    receipts.conclude(first..first + taken, outcome, cx.now);
                }
                (run.numbers.start, left) = (first + taken, left - taken);
                runs.pop_front_if(|run| run.numbers.is_empty());
            }
        }
    }

    /// A batch should be answered well within the stall timeout, however slow the path or the disk.
    fn adapt_batch_size(&mut self, answered: &OpenBatch, cx: &Context) {
        let (took, target) = (cx.now - answered.opened_at, cx.settings.stall_timeout / 10);
        if took > target * 2 {
            self.batch_bytes = (self.batch_bytes / 2).max(MIN_BATCH_BYTES);
        } else if took < target && answered.is_full {
            self.batch_bytes = (self.batch_bytes * 2).min(MAX_BATCH_BYTES);
        }
    }

    /// The store may or may not have this batch. One with no message is not tried again by itself,
    /// so the outbox of a store that never returns ends.
    fn abandon(&mut self, batch: OpenBatch, receipts: &mut StreamReceipts, now: Time) {
        if !batch.runs.is_empty() || !self.is_empty() {
            batch.missed.keys().for_each(|stream| add_missed(&mut self.missed, stream, None));
        }
        for mut run in batch.runs {
            run.fail(receipts, now);
            run.streams.iter().for_each(|stream| add_missed(&mut self.missed, stream, None));
        }
    }

    /// Makes every receipt that waits for this store incomplete.
    pub fn stall(&mut self, receipts: &mut StreamReceipts, now: Time) {
        self.is_stalled = true;
        let queued = self.queue.iter_mut().flat_map(|segment| &mut segment.runs);
        let open = self.open.iter_mut().flat_map(|open| &mut open.runs);
        open.chain(queued).for_each(|run| run.fail(receipts, now));
    }

    /// When the oldest message that may be dropped was queued.
    pub fn oldest(&self) -> Option<Time> {
        self.queue.front().filter(|_| self.is_stalled).map(|segment| segment.opened_at)
    }

    pub fn drop_oldest(&mut self) {
        let Some(segment) = self.queue.pop_front() else { return };
        self.queued_bytes -= segment.records.len();
        self.cost -= segment.cost();
        for run in &segment.runs {
            run.streams.iter().for_each(|it| add_missed(&mut self.missed, it, Some(run.len())));
        }
    }

    /// Returns whether the store has just stalled.
    pub fn handle_timeout(&mut self, receipts: &mut StreamReceipts, cx: &Context) -> bool {
        let has_stalled = self.stall_at(cx).is_some_and(|at| at <= cx.now);
        if has_stalled {
            self.stall(receipts, cx.now);
        }
        while self.expiry(cx).is_some_and(|at| at <= cx.now) {
            self.drop_oldest();
        }
        has_stalled
    }

    fn stall_at(&self, cx: &Context) -> Option<Time> {
        let at = cx.give_up_time(self.progressed_at + cx.settings.stall_timeout);
        (self.open.is_some() && !self.is_stalled).then_some(at)
    }

    fn expiry(&self, cx: &Context) -> Option<Time> {
        Some(self.oldest()? + SEGMENT_SPAN + cx.settings.retention_age)
    }

    /// An empty outbox stays for a while, so that the driver need not find the store's leader anew.
    fn end_at(&self, cx: &Context) -> Option<Time> {
        self.is_empty().then(|| self.progressed_at + cx.settings.idle_timeout)
    }

    pub fn has_ended(&self, cx: &Context) -> bool {
        self.end_at(cx).is_some_and(|at| at <= cx.now)
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        self.stall_at(cx).or(self.expiry(cx)).or(self.end_at(cx))
    }

    fn awaited_runs(&self) -> impl Iterator<Item = &Run> {
        let queued = self.queue.iter().flat_map(|segment| &segment.runs);
        self.open.iter().flat_map(|open| &open.runs).chain(queued).filter(|run| run.is_awaited)
    }

    pub fn awaited_stream(&self, number: Option<MessageNumber>) -> Option<&Arc<str>> {
        let has_it = |run: &&Run| number.is_none_or(|number| run.numbers.contains(&number.0));
        self.awaited_runs().find(has_it)?.streams.first()
    }

    /// Returns how many receipts wait for this store.
    pub fn check_invariants(&self) -> Result<usize, String> {
        let queued = self.queue.iter().map(|segment| segment.records.len());
        invariant_eq!(self.queued_bytes, queued.clone().sum::<usize>());
        let costs = self.queue.iter().map(Segment::cost).chain(self.open.iter().map(|it| it.cost));
        invariant_eq!(self.cost, costs.clone().sum::<usize>());
        invariant!(self.open.is_some() || self.is_empty());
        invariant!(!self.is_stalled || self.awaited_runs().next().is_none());
        Ok(self.awaited_runs().map(|run| run.len() as usize).sum())
    }
}
