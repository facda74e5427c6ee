//! One consumer's replicated state: its position, and its open messages.
//!
//! A message is recorded as held by a worker before that worker gets it. So after any failure, the store
//! knows which messages may have been seen, and marks those as redelivered.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rootcast_filter::Constraint;
use rootcast_store::{Error, ErrorKind, service::Transaction};
use rootcast_store_client::wire::encode;
use tokio::time::Instant;

use super::parked::ParkedMessages;
use crate::{
    config::parse_filter,
    limits::{MAX_ANSWER_BYTES, MAX_FAILURES, MAX_OPEN},
    rows::{ConsumerRow, Head, MessageSource, OpenMessage, StreamKeys, run_at},
    run::Run,
    wire::{ConsumerId, JobReport, Refusal, StreamId, WorkRequest, WorkerId},
};

/// In milliseconds. The pause before a retry doubles from the first to the last.
const FIRST_BACKOFF: u64 = 1000;
const LAST_BACKOFF: u64 = 60_000;
/// A message that has failed so many times is the only one that its worker holds. If it crashes that
/// worker, no other message is blamed.
const ISOLATE_AFTER: u8 = 4;
/// How much of the stream one handout reads in search of messages that pass the filter.
const MAX_SCANNED: usize = 4 << 20;
const RUN_OVERHEAD: usize = 1 << 10;

pub(super) struct Backlog {
    stream: StreamId,
    row: ConsumerRow,
    filter: Option<Constraint>,
    parked: ParkedMessages,
    /// When failed messages are due. The store's time will not do, since it stands still after a leader
    /// whose clock was ahead.
    retries: BTreeMap<u64, Instant>,
    is_changed: bool,
}

/// What one worker is given.
#[derive(Default)]
pub(super) struct Handout {
    pub runs: Vec<Run>,
    pub redelivered: Vec<(u64, u8)>,
    /// Whether the search was cut short, so that there may be more at once.
    pub is_unfinished: bool,
    count: usize,
    bytes: usize,
}

impl Handout {
    fn add(&mut self, run: Run) {
        (self.count, self.bytes) =
            (self.count + run.header.count as usize, self.bytes + run.records.len());
        self.runs.push(run);
    }

    /// How many more messages it may have.
    fn room(&self, request: &WorkRequest) -> usize {
        let has_room = self.bytes < request.max_bytes.clamp(1, MAX_ANSWER_BYTES);
        if has_room { request.wanted.saturating_sub(self.count) } else { 0 }
    }
}

fn newly_open(source: MessageSource) -> OpenMessage {
    OpenMessage {
        source,
        holder: None,
        is_redelivered: source == MessageSource::Requeued,
        failures: 0,
        retry_at: 0,
    }
}

/// The pause after so many failures, in milliseconds.
fn backoff(failures: u8) -> u64 {
    LAST_BACKOFF.min(FIRST_BACKOFF << failures.saturating_sub(1).min(MAX_FAILURES))
}

/// Gives a consumer a gap of unknown size, before all else. No message has the number 0.
pub(super) fn add_unknown_gap(row: &mut ConsumerRow) {
    row.open.insert(0, newly_open(MessageSource::Missed(None)));
}

impl Backlog {
    pub fn new(
        transaction: &Transaction<'_>,
        stream: StreamId,
        mut row: ConsumerRow,
    ) -> Result<Self, Error> {
        let is_restored = std::mem::replace(&mut row.epoch, transaction.epoch()) != row.epoch;
        if is_restored {
            row.open.values_mut().for_each(|it| (it.holder, it.is_redelivered) = (None, true));
            add_unknown_gap(&mut row);
        }
        let due = |(sequence, message): (&u64, &OpenMessage)| {
            let left =
                message.retry_at.checked_sub(transaction.time())?.min(backoff(message.failures));
            Some((*sequence, transaction.instant() + Duration::from_millis(left)))
        };
        let retries = row.open.iter().filter_map(due).collect();
        let (filter, parked) =
            (parse_filter(row.filter.as_deref())?, ParkedMessages::of(stream, row.id));
        Ok(Self { stream, row, filter, parked, retries, is_changed: is_restored })
    }

    pub fn id(&self) -> ConsumerId {
        self.row.id
    }

    /// A worker that names no filter takes the consumer's.
    pub fn check_filter(&self, name: &str, filter: Option<String>) -> Result<(), Refusal> {
        let own = match &self.row.filter {
            own if filter.is_none() || filter == *own => return Ok(()),
            Some(own) => format!("the filter {own:?}"),
            None => "no filter".into(),
        };
        Err(Refusal(
            ErrorKind::Conflict,
            format!("its consumer {name:?} exists already, with {own}"),
        ))
    }

    pub fn holders(&self) -> BTreeSet<WorkerId> {
        self.row.open.values().filter_map(|message| message.holder).collect()
    }

    pub fn is_held_by(&self, worker: WorkerId, sequence: u64) -> bool {
        self.row.open.get(&sequence).is_some_and(|message| message.holder == Some(worker))
    }

    /// The next time at which a failed message may be handed out again.
    pub fn next_retry(&mut self, now: Instant) -> Option<Instant> {
        self.retries.retain(|_, due| *due > now);
        self.retries.values().min().copied()
    }

    /// False if a handout would surely be empty.
    pub fn may_have_work(&self, head: &Head) -> bool {
        self.row.next < head.end
            || self.row.requeued > 0
            || self.row.open.values().any(|it| it.holder.is_none())
    }

    pub fn save(&mut self, transaction: &mut Transaction<'_>, name: &str) {
        if std::mem::take(&mut self.is_changed) {
            transaction.put(&StreamKeys(self.stream).consumer(name), encode(&self.row));
        }
    }

    /// Takes a worker's reports, and takes back what it no longer holds.
    pub fn take_reports(
        &mut self,
        transaction: &mut Transaction<'_>,
        request: &WorkRequest,
    ) -> Result<(), Error> {
        for (sequence, report) in request.reports.iter().copied() {
            let Some(message) = self.row.open.get_mut(&sequence) else {
                if matches!(report, JobReport::Done) {
                    self.confirm_parked(transaction, sequence)?;
                }
                continue;
            };
            let is_holder = message.holder == Some(request.worker);
            match report {
                // A worker that was taken for lost may still finish its work.
                JobReport::Done
                    if is_holder || !matches!(message.source, MessageSource::Missed(_)) =>
                {
                    self.close(transaction, sequence);
                }
                JobReport::Failed(failures) if is_holder && failures == message.failures => {
                    self.fail(transaction, sequence)?
                }
                JobReport::Returned if is_holder => {
                    (message.holder, message.is_redelivered) = (None, true)
                }
                _ => continue,
            }
            self.is_changed = true;
        }
        let holding = BTreeSet::from_iter(&request.holding);
        for (sequence, message) in &mut self.row.open {
            let is_released =
                message.holder.take_if(|it| *it == request.worker && !holding.contains(sequence));
            self.is_changed |= is_released.is_some();
        }
        Ok(())
    }

    /// A message is parked when its last worker is taken for lost, and that worker may yet finish it.
    fn confirm_parked(
        &mut self,
        transaction: &mut Transaction<'_>,
        sequence: u64,
    ) -> Result<(), Error> {
        if self.row.parked > 0 && self.parked.remove_parked(transaction, sequence)? {
            (self.row.parked, self.is_changed) = (self.row.parked - 1, true);
        } else if self.row.requeued > 0
            && self.parked.read_requeued(transaction, sequence)?.is_some()
        {
            self.parked.remove_requeued(transaction, sequence);
            (self.row.requeued, self.is_changed) = (self.row.requeued - 1, true);
        }
        Ok(())
    }

    pub fn lose_worker(
        &mut self,
        transaction: &mut Transaction<'_>,
        worker: WorkerId,
    ) -> Result<(), Error> {
        let held = self.row.open.iter().filter(|(_, message)| message.holder == Some(worker));
        Vec::from_iter(held.map(|(sequence, _)| *sequence))
            .into_iter()
            .try_for_each(|it| self.fail(transaction, it))
    }

    fn close(&mut self, transaction: &mut Transaction<'_>, sequence: u64) {
        self.is_changed = true;
        self.retries.remove(&sequence);
        if self.row.open.remove(&sequence).is_some_and(|it| it.source == MessageSource::Requeued) {
            self.parked.remove_requeued(transaction, sequence);
            self.row.requeued -= 1;
        }
    }

    /// A message that there is no room to park is tried again, and parked at a later failure.
    fn fail(&mut self, transaction: &mut Transaction<'_>, sequence: u64) -> Result<(), Error> {
        let Some(message) = self.row.open.get_mut(&sequence) else { return Ok(()) };
        (message.holder, message.is_redelivered, message.failures) =
            (None, true, message.failures.saturating_add(1));
        let pause = backoff(message.failures);
        message.retry_at = transaction.time() + pause;
        self.retries.insert(sequence, transaction.instant() + Duration::from_millis(pause));
        self.is_changed = true;
        let message = *message;
        if message.failures >= MAX_FAILURES
            && let Some(run) = self
                .read(transaction, sequence, message.source, &mut None)?
                .filter(|it| !it.is_gap())
            && transaction.fits(run.records.len())
            && transaction.claim_room(run.records.len())
        {
            self.close(transaction, sequence);
            self.parked.park(transaction, &run);
            self.row.parked += 1;
        }
        Ok(())
    }

    pub fn retry_parked(
        &mut self,
        transaction: &mut Transaction<'_>,
        after: u64,
    ) -> Result<Vec<u64>, Error> {
        let sequences = self.parked.requeue(transaction, after)?;
        let count = sequences.len() as u64;
        (self.row.parked, self.row.requeued) = (self.row.parked - count, self.row.requeued + count);
        self.is_changed |= count > 0;
        Ok(sequences)
    }

    /// An open message, unless it has been removed or replaced. `cached` is the last run that was read.
    fn read(
        &self,
        transaction: &Transaction<'_>,
        sequence: u64,
        source: MessageSource,
        cached: &mut Option<Run>,
    ) -> Result<Option<Run>, Error> {
        match source {
            MessageSource::Missed(missed) => {
                Ok(Some(Run::gap(sequence, transaction.time(), None, missed)))
            }
            MessageSource::Requeued => self.parked.read_requeued(transaction, sequence),
            MessageSource::Stream => {
                let holds_it = |run: &Run| (run.header.first..run.end()).contains(&sequence);
                if !cached.as_ref().is_some_and(holds_it) {
                    *cached = run_at(transaction, self.stream, sequence)?.filter(holds_it);
                }
                let Some(run) = cached.take() else { return Ok(None) };
                let (message, rest) = run.split_at(sequence);
                *cached = rest;
                Ok(message)
            }
        }
    }

    /// Makes one gap of all that is pending and was trimmed.
    fn skip_trimmed(&mut self, head: &Head) {
        let is_free = |_: &u64, it: &mut OpenMessage| {
            it.holder.is_none() && it.source != MessageSource::Requeued
        };
        let mut gone = Vec::from_iter(self.row.open.extract_if(..head.start, is_free).map(
            |(sequence, it)| match it.source {
                MessageSource::Missed(missed) => (sequence, missed),
                _ => (sequence, head.trimmed_from(sequence).map(|_| 1)),
            },
        ));
        if self.row.next < head.start {
            gone.push((
                head.start - 1,
                head.trimmed_from(self.row.next).filter(|_| self.filter.is_none()),
            ));
            self.row.next = head.start;
        }
        if let Some((last, _)) = gone.last() {
            let missed = gone.iter().map(|(_, missed)| *missed).sum();
            self.row.open.insert(*last, newly_open(MessageSource::Missed(missed)));
            self.is_changed = true;
        }
    }

    /// Gives a worker the oldest messages that nobody holds. If it `is_alone`, none overtakes one that
    /// waits for its retry.
    pub fn hand_out(
        &mut self,
        transaction: &mut Transaction<'_>,
        head: &Head,
        request: &WorkRequest,
        is_alone: bool,
    ) -> Result<Handout, Error> {
        let mut handout = Handout::default();
        let is_isolated = |it| self.row.open.get(it).is_some_and(|it| it.failures >= ISOLATE_AFTER);
        if request.holding.iter().any(is_isolated) {
            return Ok(handout);
        }
        self.skip_trimmed(head);
        self.open_requeued(transaction, request.wanted)?;
        let free = self.row.open.iter().filter(|(_, message)| message.holder.is_none());
        let mut cached = None;
        for (sequence, message) in
            Vec::from_iter(free.map(|(sequence, message)| (*sequence, *message)))
        {
            let is_isolated = message.failures >= ISOLATE_AFTER;
            let is_early =
                self.retries.get(&sequence).is_some_and(|due| *due > transaction.instant());
            if is_early && !is_alone {
                continue;
            } else if is_early
                || handout.room(request) == 0
                || (is_isolated && (handout.count > 0 || !request.takes_any()))
            {
                return Ok(handout);
            }
            let Some(run) = self.read(transaction, sequence, message.source, &mut cached)? else {
                // A later message on its topic has replaced it.
                self.close(transaction, sequence);
                continue;
            };
            self.hold(sequence, message, request.worker);
            handout
                .redelivered
                .extend(message.is_redelivered.then_some((sequence, message.failures)));
            handout.add(run);
            if is_isolated {
                return Ok(handout);
            }
        }
        self.hand_out_new(transaction, head, request, &mut handout)?;
        Ok(handout)
    }

    fn hold(&mut self, sequence: u64, message: OpenMessage, worker: WorkerId) {
        self.row.open.insert(sequence, OpenMessage { holder: Some(worker), ..message });
        self.is_changed = true;
    }

    fn open_requeued(&mut self, transaction: &Transaction<'_>, wanted: usize) -> Result<(), Error> {
        if self.row.requeued > 0 {
            let open = self.row.open.values().filter(|it| it.source == MessageSource::Requeued);
            let (free, all) = (
                open.clone().filter(|it| it.holder.is_none() && it.failures == 0).count(),
                open.count(),
            );
            let more =
                wanted.saturating_sub(free).min(MAX_OPEN.saturating_sub(self.row.open.len()));
            for sequence in self.parked.first_requeued(transaction, all + more)? {
                self.row.open.entry(sequence).or_insert(newly_open(MessageSource::Requeued));
            }
        }
        Ok(())
    }

    fn hand_out_new(
        &mut self,
        transaction: &Transaction<'_>,
        head: &Head,
        request: &WorkRequest,
        handout: &mut Handout,
    ) -> Result<(), Error> {
        let mut scanned = 0;
        loop {
            let room = handout.room(request).min(MAX_OPEN.saturating_sub(self.row.open.len()));
            handout.is_unfinished = room > 0 && self.row.next < head.end;
            if !handout.is_unfinished || scanned >= MAX_SCANNED {
                return Ok(());
            }
            self.is_changed = true;
            let Some(run) = run_at(transaction, self.stream, self.row.next)? else {
                self.row.next = head.end;
                continue;
            };
            scanned += RUN_OVERHEAD + run.records.len();
            let selected;
            (selected, self.row.next) = run.select(self.row.next, room, self.filter.as_ref());
            for run in selected {
                (run.header.first..run.end()).for_each(|it| {
                    self.hold(it, newly_open(MessageSource::Stream), request.worker)
                });
                handout.add(run);
            }
        }
    }
}
