//! One consumer's workers. Only the leader knows them, and a new leader gives each a fresh lease.
//!
//! A worker always has one call open, which waits here until there is work or a while has passed. It is
//! judged by those calls and not by how long a job takes.

use std::{collections::BTreeMap, time::Duration};

use rootcast_store::{
    Error, ErrorKind,
    service::{ServiceCall, Transaction},
};
use tokio::time::Instant;

use super::backlog::{Backlog, Handout};
use crate::{
    limits::MAX_WORKERS,
    rows::Head,
    run::encode_runs,
    wire::{Refusal, WorkAnswer, WorkRequest, WorkerId, answer_of, success_header},
};

/// How long the call of a worker that holds nothing waits.
const IDLE_WAIT: Duration = Duration::from_secs(20);
/// A worker that holds messages is answered so many times in a lease.
const CALLS_PER_LEASE: u32 = 5;

/// The most that one transaction hands out for one consumer.
const MAX_HANDOUT_BYTES: usize = 8 << 20;

pub(super) struct Workers(BTreeMap<WorkerId, WorkerState>);

struct WorkerState {
    last_number: u64,
    joined_at: Instant,
    /// `None` if it is known only as the holder of a message.
    heard_at: Option<Instant>,
    lease_start: Instant,
    waiting: Option<(ServiceCall, WorkRequest)>,
}

impl WorkerState {
    fn new(now: Instant) -> Self {
        Self { last_number: 0, joined_at: now, heard_at: None, lease_start: now, waiting: None }
    }

    fn is_idle(&self) -> bool {
        self.waiting
            .as_ref()
            .is_some_and(|(call, request)| request.holding.is_empty() && !call.is_abandoned())
    }

    fn answer_at(&self, lease: Duration) -> Option<Instant> {
        let wait = if self.is_idle() { IDLE_WAIT } else { lease / CALLS_PER_LEASE };
        self.waiting.as_ref().map(|_| self.lease_start + wait)
    }

    fn answer(&mut self, transaction: &mut Transaction<'_>, backlog: &Backlog, handout: Handout) {
        let Some((call, request)) = self.waiting.take() else { return };
        if request.holding.is_empty() {
            self.lease_start = transaction.instant();
        }
        let revoked = request
            .holding
            .into_iter()
            .filter(|it| !backlog.is_held_by(request.worker, *it))
            .collect();
        let header = success_header(&WorkAnswer { revoked, redelivered: handout.redelivered });
        transaction.answer(call, encode_runs(header, &handout.runs));
    }
}

impl Workers {
    pub fn of_holders(backlog: &Backlog, now: Instant) -> Self {
        Self(backlog.holders().into_iter().map(|worker| (worker, WorkerState::new(now))).collect())
    }

    pub fn count(&self) -> usize {
        self.0
            .values()
            .filter(|worker| {
                worker.heard_at.is_some()
                    && !worker.waiting.as_ref().is_some_and(|(call, _)| call.is_abandoned())
            })
            .count()
    }

    pub fn note_alive(&mut self, worker: WorkerId, now: Instant) {
        if let Some(worker) = self.0.get_mut(&worker).filter(|worker| worker.waiting.is_none()) {
            (worker.heard_at, worker.lease_start) = (Some(now), now);
        }
    }

    pub fn renew_leases(&mut self, now: Instant) {
        self.0.values_mut().for_each(|worker| worker.lease_start = now);
    }

    /// The call is answered when the transaction ends, or by a later one.
    pub fn handle(
        &mut self,
        transaction: &mut Transaction<'_>,
        call: ServiceCall,
        request: WorkRequest,
        backlog: &mut Backlog,
    ) -> Result<(), Error> {
        let (id, now) = (request.worker, transaction.instant());
        if !self.0.contains_key(&id) && self.0.len() >= MAX_WORKERS {
            let refusal = Refusal(
                ErrorKind::Limit,
                format!("the consumer has {MAX_WORKERS} workers, which is the limit"),
            );
            transaction.answer(call, refusal.into_answer());
            return Ok(());
        }
        // The worker learns of the new epoch from the answer, and its numbers mean nothing in it.
        if request.epoch != transaction.epoch()
            || self.0.get(&id).is_some_and(|it| request.number < it.last_number)
        {
            transaction.answer(call, answer_of(Ok(WorkAnswer::default())));
            return Ok(());
        }
        backlog.take_reports(transaction, &request)?;
        let (worker, is_leaving) =
            (self.0.entry(id).or_insert_with(|| WorkerState::new(now)), request.is_leaving);
        (worker.last_number, worker.heard_at, worker.lease_start) =
            (request.number, Some(now), now);
        worker.waiting = Some((call, request));
        if is_leaving {
            worker.answer(transaction, backlog, Handout::default());
            self.0.remove(&id);
        }
        Ok(())
    }

    /// Returns when it has more to do, or `None` if no worker is left.
    pub fn advance(
        &mut self,
        transaction: &mut Transaction<'_>,
        backlog: &mut Backlog,
        head: &Head,
        lease: Duration,
    ) -> Result<Option<Instant>, Error> {
        let now = transaction.instant();
        let holders = backlog.holders();
        let is_gone = |id: &WorkerId, worker: &mut WorkerState| match worker
            .waiting
            .take_if(|(call, _)| call.is_abandoned())
        {
            Some(_) if !holders.contains(id) => true,
            _ => worker.waiting.is_none() && worker.lease_start + lease <= now,
        };
        for (id, _) in Vec::from_iter(self.0.extract_if(.., is_gone)) {
            backlog.lose_worker(transaction, id)?;
        }
        // A worker that replaces a crashed one must not overtake that one's messages. So a new worker waits
        // until every other has shown that it is alive. They are asked only when there is work.
        let heard_from_all = self.0.values().map(|worker| worker.heard_at).min();
        let heard_from_all = heard_from_all.filter(|_| backlog.may_have_work(head));
        let must_wait = |worker: &WorkerState| {
            let is_new = worker.waiting.as_ref().is_some_and(|(_, request)| request.is_new);
            is_new && heard_from_all.is_some_and(|at| at < Some(worker.joined_at))
        };
        let newest_waiting =
            self.0.values().filter(|it| must_wait(it)).map(|it| it.joined_at).max();
        let (is_alone, mut is_unfinished) = (self.0.len() == 1, false);
        let mut waiting =
            Vec::from_iter(self.0.values_mut().filter(|worker| worker.waiting.is_some()));
        waiting.sort_by_key(|worker| worker.heard_at);
        let (mut has_work, mut bytes) = (true, 0);
        for worker in waiting {
            let Some((_, request)) = &worker.waiting else { continue };
            let mut handout = Handout::default();
            if has_work && request.wanted > 0 && !must_wait(worker) {
                handout = backlog.hand_out(transaction, head, request, is_alone)?;
                bytes += handout.runs.iter().map(|run| run.records.len()).sum::<usize>();
                // What the others would get is left for the next transaction.
                let is_enough = bytes >= MAX_HANDOUT_BYTES
                    || (handout.is_unfinished && handout.runs.is_empty());
                is_unfinished |= is_enough;
                has_work = !is_enough && (!handout.runs.is_empty() || !request.takes_any());
            }
            let is_asked = worker.heard_at < newest_waiting;
            if !handout.runs.is_empty()
                || !request.reports.is_empty()
                || request.needs_answer
                || is_asked
                || worker.answer_at(lease) <= Some(now)
            {
                worker.answer(transaction, backlog, handout);
            }
        }
        let retry_at = backlog.next_retry(now);
        let next_of = |worker: &WorkerState| {
            worker
                .answer_at(lease)
                .unwrap_or((worker.lease_start + lease).min(now + lease / CALLS_PER_LEASE))
        };
        let next = self.0.values().map(next_of).min();
        Ok(next.map(|next| {
            [retry_at, is_unfinished.then_some(now)].into_iter().flatten().fold(next, Instant::min)
        }))
    }
}
