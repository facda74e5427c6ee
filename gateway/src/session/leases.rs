//! The jobs of consumers that clients hold between their calls.
//!
//! To the store the gateway is the worker, and it stays alive when a client disappears. So the jobs of
//! each fetch have a lease here, and fail when it runs out.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    num::NonZeroUsize,
    str::FromStr,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use lru::LruCache;
use rootcast_clock::{Instant, sleep_until};
use rootcast_stream::{Confirmation, HeldGap, Job};
use tokio_util::task::AbortOnDropHandle;

use super::workers::{ClientWorker, IdleWorkers};
use crate::{
    ClientError, Rights, footprint, lock,
    shutdown::{Shutdown, WorkGuard},
};

/// No fetch begins while the jobs of all clients take more than this.
const MAX_HELD_BYTES: usize = 256 << 20;
/// How many confirmations are remembered, for clients that repeat one.
const MAX_CONFIRMATIONS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// Random, so that a ticket from another gateway, or from before a restart, names no job here.
type LeaseKey = u128;

/// Completes once a confirmation is durable.
pub(super) type ConfirmationFuture = Shared<BoxFuture<'static, Result<(), rootcast_store::Error>>>;

/// Names one job of one fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JobTicket(LeaseKey, usize);

impl fmt::Display for JobTicket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}-{}", self.0, self.1)
    }
}

impl FromStr for JobTicket {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(key, index): (&str, &str)| {
            Some(Self(LeaseKey::from_str_radix(key, 16).ok()?, index.parse().ok()?))
        };
        text.split_once('-').and_then(parse).ok_or("it is not a ticket that a fetch has given")
    }
}

/// A gap is leased as a job is, so that one in an answer that was lost comes again.
pub(super) enum LeasedJob {
    Message(Job),
    Gap(HeldGap),
}

impl LeasedJob {
    fn confirm(self) -> Confirmation {
        match self {
            Self::Message(job) => job.confirm(),
            Self::Gap(gap) => gap.confirm(),
        }
    }

    pub fn retry(self) {
        match self {
            Self::Message(job) => job.retry(),
            Self::Gap(gap) => gap.hand_back(),
        }
    }

    pub fn hand_back(self) {
        match self {
            Self::Message(job) => job.hand_back(),
            Self::Gap(gap) => gap.hand_back(),
        }
    }
}

/// The jobs of one fetch.
pub(super) struct JobBatch {
    /// It is dropped before the jobs, so that they are given back and do not count as failed.
    pub worker: ClientWorker,
    jobs: BTreeMap<usize, LeasedJob>,
    key: LeaseKey,
    bytes: usize,
}

impl JobBatch {
    pub fn new(worker: ClientWorker) -> Result<Self, ClientError> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(ClientError::NoRandomSource)?;
        Ok(Self { worker, jobs: BTreeMap::new(), key: LeaseKey::from_be_bytes(key), bytes: 0 })
    }

    pub fn add(&mut self, job: LeasedJob) -> JobTicket {
        let index = self.jobs.len();
        if let LeasedJob::Message(message) = &job {
            self.bytes += footprint::of_message(message);
        }
        self.jobs.insert(index, job);
        JobTicket(self.key, index)
    }

    /// The memory of all that were added.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

struct Lease {
    batch: JobBatch,
    owner: Rights,
    duration: Duration,
    renewed_at: Instant,
    _expiry: AbortOnDropHandle<()>,
    _work: WorkGuard,
}

pub(crate) struct Leases {
    /// It is locked before the idle workers.
    table: Mutex<LeaseTable>,
    pub(super) idle: Arc<IdleWorkers>,
    shutdown: Shutdown,
}

struct LeaseTable {
    /// Each has at least one job.
    open: HashMap<LeaseKey, Lease>,
    /// The sum over their batches.
    bytes: usize,
    confirmed: LruCache<JobTicket, (Rights, ConfirmationFuture)>,
}

impl LeaseTable {
    fn remove(&mut self, key: LeaseKey) -> Option<JobBatch> {
        let batch = self.open.remove(&key)?.batch;
        self.bytes -= batch.bytes;
        Some(batch)
    }

    /// Another token's ticket gets the same error as one that is not known.
    fn check_open(&self, ticket: JobTicket, caller: &Rights) -> Result<(), ClientError> {
        let lease = self.open.get(&ticket.0).filter(|lease| lease.owner == *caller);
        let is_open = lease.is_some_and(|lease| lease.batch.jobs.contains_key(&ticket.1));
        is_open.then_some(()).ok_or_else(|| ClientError::JobNotHeld(ticket.to_string()))
    }
}

impl Leases {
    pub(super) fn new(shutdown: Shutdown) -> Self {
        let confirmed = LruCache::sparse(MAX_CONFIRMATIONS);
        let table = Mutex::new(LeaseTable { open: HashMap::new(), bytes: 0, confirmed });
        Self { table, idle: Arc::new(IdleWorkers::new(shutdown.clone())), shutdown }
    }

    pub(super) fn check_room(&self) -> Result<(), ClientError> {
        let has_room = lock(&self.table).bytes <= MAX_HELD_BYTES;
        has_room.then_some(()).ok_or(ClientError::JobLimit { mib: MAX_HELD_BYTES >> 20 })
    }

    /// Keeps the jobs for their client. With none, the worker is idle at once.
    pub(super) fn grant(self: &Arc<Self>, batch: JobBatch, owner: Rights, duration: Duration) {
        if batch.jobs.is_empty() {
            return self.idle.put(batch.worker);
        }
        let (mut table, key) = (lock(&self.table), batch.key);
        let _expiry = AbortOnDropHandle::new(tokio::spawn(self.clone().expire(key, owner.clone())));
        let (renewed_at, _work) = (Instant::now(), self.shutdown.track());
        table.bytes += batch.bytes;
        table.open.insert(key, Lease { batch, owner, duration, renewed_at, _expiry, _work });
    }

    async fn expire(self: Arc<Self>, key: LeaseKey, owner: Rights) {
        while let Some(due) = self.fail_if_due(key) {
            tokio::select! {
                () = sleep_until(due) => {}
                () = owner.revoked() => break,
                () = self.shutdown.closing.cancelled() => break,
            }
        }
        lock(&self.table).remove(key);
    }

    /// Returns when the lease runs out, if that is still to come.
    fn fail_if_due(&self, key: LeaseKey) -> Option<Instant> {
        let mut table = lock(&self.table);
        let due = table.open.get(&key).map(|lease| lease.renewed_at + lease.duration)?;
        if due > Instant::now() {
            return Some(due);
        }
        // A job may have crashed its client, so this counts towards parking it.
        std::mem::take(&mut table.remove(key)?.jobs).into_values().for_each(LeasedJob::retry);
        None
    }

    pub(super) fn renew(
        &self,
        tickets: &BTreeSet<JobTicket>,
        caller: &Rights,
    ) -> Result<(), ClientError> {
        let mut table = lock(&self.table);
        tickets.iter().try_for_each(|ticket| table.check_open(*ticket, caller))?;
        for JobTicket(key, _) in tickets {
            table.open.entry(*key).and_modify(|lease| lease.renewed_at = Instant::now());
        }
        Ok(())
    }

    /// Gives each job to `report`, or none if one of the tickets is not open.
    pub(super) fn settle(
        &self,
        tickets: &BTreeSet<JobTicket>,
        caller: &Rights,
        report: fn(LeasedJob),
    ) -> Result<(), ClientError> {
        let mut table = lock(&self.table);
        tickets.iter().try_for_each(|ticket| table.check_open(*ticket, caller))?;
        for ticket in tickets {
            self.report(&mut table, *ticket, report);
        }
        Ok(())
    }

    /// As [`settle`](Self::settle), but a ticket that was confirmed lately has its first outcome.
    pub(super) fn confirm(
        &self,
        tickets: &BTreeSet<JobTicket>,
        caller: &Rights,
    ) -> Result<Vec<ConfirmationFuture>, ClientError> {
        let (mut table, mut outcomes) = (lock(&self.table), Vec::new());
        for ticket in tickets {
            match table.confirmed.peek(ticket).filter(|(owner, _)| owner == caller) {
                Some((_, outcome)) => outcomes.push(outcome.clone()),
                None => table.check_open(*ticket, caller)?,
            }
        }
        for ticket in tickets {
            let Some(outcome) = self.report(&mut table, *ticket, LeasedJob::confirm) else {
                continue;
            };
            let outcome = outcome.into_future().shared();
            table.confirmed.put(*ticket, (caller.clone(), outcome.clone()));
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// Settling a job shows that its client is alive, so it renews the lease of the others.
    fn report<T>(
        &self,
        table: &mut LeaseTable,
        JobTicket(key, index): JobTicket,
        report: fn(LeasedJob) -> T,
    ) -> Option<T> {
        let lease = table.open.get_mut(&key)?;
        let outcome = report(lease.batch.jobs.remove(&index)?);
        lease.renewed_at = Instant::now();
        if lease.batch.jobs.is_empty() {
            self.idle.put(table.remove(key)?.worker);
        }
        Some(outcome)
    }

    /// Gives all jobs back, and returns once the stores know. Otherwise they would wait until the
    /// gateway is taken for lost, and count as failed.
    pub async fn close_all(&self) {
        let batches = {
            let mut table = lock(&self.table);
            table.bytes = 0;
            Vec::from_iter(table.open.drain().map(|(_, lease)| lease.batch))
        };
        let close = async |JobBatch { worker, jobs: _jobs, .. }| worker.worker.close().await;
        tokio::join!(join_all(batches.into_iter().map(close)), self.idle.close_all());
    }
}
