//! What a worker holds, what it has to report, and how much it asks for. It has no I/O.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use rootcast_clock::Instant;
use rootcast_store::{Error, ErrorKind};

use crate::{
    client::{
        StreamEvent,
        calls::{Reply, random},
        message::unpack,
    },
    wire::{ConsumerId, JobReport, WorkAnswer, WorkRequest, WorkerId},
};

/// A worker fetches ahead about what its application takes in this time.
const PREFETCH_TIME: Duration = Duration::from_millis(100);
/// What was fetched and not taken for this long is given back, for the other workers.
const MAX_UNTAKEN: Duration = Duration::from_millis(500);

/// Names one delivery of a message.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    epoch: u64,
    sequence: u64,
    pub failures: u8,
}

pub(super) struct Fetched {
    pub ticket: Ticket,
    pub event: StreamEvent,
    pub is_redelivered: bool,
}

pub(super) struct WorkerState {
    consumer: ConsumerId,
    id: WorkerId,
    epoch: u64,
    last_request: u64,
    fetched: VecDeque<Fetched>,
    lease: Duration,
    /// When the last request that was answered was made, and the open one. The store gives this worker's
    /// messages to no other until a lease after the first.
    confirmed_at: Instant,
    requested_at: Instant,
    /// What the application has taken, and has not reported on.
    taken: BTreeSet<u64>,
    /// The reports that the store has not acknowledged, and how many came before them.
    reports: VecDeque<(u64, JobReport)>,
    acknowledged: u64,
    /// Whether the open request says that the application is waiting.
    has_said_idle: bool,
    /// Whether it asks for an answer at once.
    has_asked: bool,
    prefetch: Prefetch,
    is_waiting: bool,
    has_received: bool,
    is_closing: bool,
    ending: Option<Result<(), Error>>,
}

/// How many messages to keep fetched ahead: as many as were taken in the last period, or so far in this one.
struct Prefetch {
    limit: usize,
    period_start: Instant,
    taken: usize,
    taken_before: usize,
}

impl Prefetch {
    fn advance(&mut self, now: Instant) {
        let elapsed = now.duration_since(self.period_start);
        if elapsed >= PREFETCH_TIME {
            let taken = std::mem::take(&mut self.taken);
            (self.period_start, self.taken_before) =
                (now, if elapsed < MAX_UNTAKEN { taken } else { 0 });
        }
    }

    fn is_idle(&self) -> bool {
        self.taken + self.taken_before == 0
    }

    /// One job in a period says nothing of how long the next takes.
    fn window(&self) -> usize {
        self.taken.max(self.taken_before).saturating_sub(1).min(self.limit)
    }
}

impl WorkerState {
    pub fn new(consumer: ConsumerId, epoch: u64, limit: usize, lease: Duration) -> Self {
        Self {
            consumer,
            id: random(),
            epoch,
            last_request: 0,
            fetched: VecDeque::new(),
            lease,
            confirmed_at: Instant::now(),
            requested_at: Instant::now(),
            has_asked: false,
            taken: BTreeSet::new(),
            reports: VecDeque::new(),
            acknowledged: 0,
            has_said_idle: false,
            prefetch: Prefetch { limit, period_start: Instant::now(), taken: 0, taken_before: 0 },
            is_waiting: false,
            has_received: false,
            is_closing: false,
            ending: None,
        }
    }

    pub fn id(&self) -> WorkerId {
        self.id
    }

    pub fn set_waiting(&mut self, is_waiting: bool) {
        self.is_waiting = is_waiting;
    }

    pub fn take(&mut self) -> Option<Fetched> {
        if self.is_unsure() {
            return None;
        }
        let fetched = self.fetched.pop_front()?;
        self.prefetch.advance(Instant::now());
        self.prefetch.taken += 1;
        self.taken.insert(fetched.ticket.sequence);
        Some(fetched)
    }

    /// Returns the report's epoch and number, or `None` if it comes too late.
    pub fn report(&mut self, ticket: Ticket, report: JobReport) -> Option<(u64, u64)> {
        if ticket.epoch != self.epoch || self.is_closing {
            return None;
        }
        // What follows a message that comes again must come again after it.
        if !matches!(report, JobReport::Done) {
            self.fetched.clear();
        }
        self.taken.remove(&ticket.sequence);
        self.reports.push_back((ticket.sequence, report));
        Some((self.epoch, self.acknowledged + self.reports.len() as u64))
    }

    /// `None` while that is open, and false if the store was restored first.
    pub fn is_acknowledged(&self, (epoch, number): (u64, u64)) -> Option<Result<bool, Error>> {
        match () {
            () if epoch != self.epoch => Some(Ok(false)),
            () if number <= self.acknowledged => Some(Ok(true)),
            () => self.failure().map(Err),
        }
    }

    pub fn close(&mut self) {
        self.fetched.clear();
        self.reports.extend(
            std::mem::take(&mut self.taken).into_iter().map(|it| (it, JobReport::Returned)),
        );
        self.is_closing = true;
    }

    pub fn end(&mut self, ending: Result<(), Error>) {
        self.fetched.clear();
        self.ending = Some(ending);
    }

    pub fn failure(&self) -> Option<Error> {
        self.ending.clone()?.err()
    }

    /// The outcome of a close, once the task has ended.
    pub fn ending(&self) -> Option<Result<(), Error>> {
        Some(self.ending.clone()?.or_else(|error| self.outcome_after(error)))
    }

    /// A failure matters to a close only if it has lost a confirmation.
    pub fn outcome_after(&self, error: Error) -> Result<(), Error> {
        if self.reports.iter().any(|(_, report)| matches!(report, JobReport::Done)) {
            Err(error)
        } else {
            Ok(())
        }
    }

    fn is_idle(&self) -> bool {
        self.is_waiting && self.fetched.is_empty()
    }

    /// Whether what is fetched may have gone to another worker, as after a sleep or a long wait for work.
    fn is_unsure(&self) -> bool {
        !self.fetched.is_empty() && Instant::now().duration_since(self.confirmed_at) >= self.lease
    }

    fn wanted(&self) -> usize {
        let window = self.prefetch.window();
        let ahead = if self.fetched.len() * 2 <= window { window - self.fetched.len() } else { 0 };
        if self.is_closing || self.is_unsure() { 0 } else { ahead.max(self.is_idle().into()) }
    }

    /// Whether a call that is only waiting should be replaced.
    pub fn has_news(&self) -> bool {
        !self.reports.is_empty()
            || self.is_closing
            || (self.is_idle() && !self.has_said_idle)
            || (self.is_waiting && !self.has_asked && self.is_unsure())
    }

    pub fn next_request(&mut self, max_bytes: usize) -> WorkRequest {
        self.prefetch.advance(Instant::now());
        if self.prefetch.is_idle() && !self.is_waiting {
            self.fetched.clear();
        }
        let (wanted, is_idle) = (self.wanted(), self.is_idle());
        self.last_request += 1;
        (self.has_said_idle, self.has_asked, self.requested_at) =
            (is_idle, self.is_unsure(), Instant::now());
        let fetched = self.fetched.iter().map(|it| it.ticket.sequence);
        WorkRequest {
            consumer: self.consumer,
            epoch: self.epoch,
            worker: self.id,
            number: self.last_request,
            reports: self.reports.iter().copied().collect(),
            holding: self.taken.iter().copied().chain(fetched).collect(),
            wanted,
            max_bytes,
            is_idle,
            is_new: !self.has_received,
            needs_answer: self.has_asked,
            is_leaving: self.is_closing,
        }
    }

    /// Takes the answer to a request that had so many reports.
    pub fn handle(&mut self, reported: usize, reply: Reply<WorkAnswer>) -> Result<(), Error> {
        if reply.epoch != self.epoch {
            if self.is_closing {
                return Err(ErrorKind::Conflict.because(
                    "the store was restored before it had the worker's last confirmations",
                ));
            }
            self.epoch = reply.epoch;
            (self.fetched, self.taken, self.reports) = Default::default();
            return Ok(());
        }
        self.confirmed_at = self.requested_at;
        self.reports.drain(..reported);
        self.acknowledged += reported as u64;
        let revoked = BTreeSet::from_iter(reply.value.revoked);
        let (epoch, redelivered) = (self.epoch, BTreeMap::from_iter(reply.value.redelivered));
        self.fetched.retain(|it| {
            !revoked.contains(&it.ticket.sequence) && !redelivered.contains_key(&it.ticket.sequence)
        });
        if self.is_closing
            || self.reports.iter().any(|(_, report)| !matches!(report, JobReport::Done))
        {
            return Ok(());
        }
        let confirmed = BTreeSet::from_iter(
            self.reports.iter().map(|(it, _)| *it).filter(|it| redelivered.contains_key(it)),
        );
        unpack(&reply.runs, |sequence, event| {
            let failures = redelivered.get(&sequence).copied();
            let ticket = Ticket { epoch, sequence, failures: failures.unwrap_or(0) };
            self.has_received = true;
            // A worker that was taken for lost may be given what it is still working on, or has just finished.
            if !self.taken.contains(&sequence) && !confirmed.contains(&sequence) {
                self.fetched.push_back(Fetched {
                    ticket,
                    event,
                    is_redelivered: failures.is_some(),
                });
            }
        })
    }
}
