//! The leader's state: how it begins, and what it does in each round besides the calls.

use std::{cell::Cell, collections::BTreeSet, mem, sync::Arc, time::Duration};

use fastrand::Rng;
use rootcast_base::NodeId;
use tokio::time::Instant;

use super::{
    activity::ActivityLog, call::IteratorSnapshot, change_log::ChangeLog, expiry::ExpirySchedule,
    finder::ROUND_BUDGET, jobs::Jobs, leases::Leases, page_order::PageOrder,
    passwords::VerifiedPasswords, round::Round, scans::Scans, transactions::Transactions,
    waiters::Waiters,
};
use crate::{
    limits::{LOG_BYTES, RENEWAL_INTERVAL},
    rows::{
        RowResult,
        catalogue::{Counters, Settings, SpaceRecord},
        encode,
        keys::{self, SpaceId},
        load, load_all,
    },
    wire::LeaseId,
};

/// How often leases are looked at.
const TICK: Duration = Duration::from_millis(100);
/// The longest wait for an expiry, since the store's time may step.
const MAX_EXPIRY_WAIT: Duration = Duration::from_secs(1);
/// Half the range of integers that JavaScript holds exactly. The time in microseconds reaches it in 2112.
const MAX_RESTORED_ID: i64 = 1 << 52;
/// How far a restored store's ids skip if they are ahead of the clock.
const RESTORE_ID_SKIP: i64 = 1 << 32;

/// What a replica brings to its store whenever it leads.
#[derive(Default)]
pub(crate) struct Configuration {
    /// `None` keeps what is stored.
    pub settings: Option<Settings>,
    /// Each configured admin, with the hash of its password.
    pub admins: Vec<(String, String)>,
    /// The spaces to create if the store lacks them.
    pub spaces: BTreeSet<String>,
}

pub(crate) struct SpaceLeader {
    pub(super) node: NodeId,
    pub(super) settings: Settings,
    pub(super) passwords: Arc<VerifiedPasswords>,
    pub(super) history: u64,
    pub(super) random: Rng,
    pub(super) transactions: Transactions,
    pub(super) waiters: Waiters,
    pub(super) iterators: Leases<IteratorSnapshot>,
    pub(super) activity: ActivityLog,
    pub(super) log: ChangeLog,
    pub(super) jobs: Jobs,
    pub(super) scans: Scans,
    pub(super) pages: PageOrder,
    pub(super) expiry: ExpirySchedule,
    pub(super) round_budget: Cell<usize>,
    has_round_begun: bool,
    ticked_at: Instant,
    job_stepped_at: Instant,
    /// Before this, no transaction or iterator loses its lease.
    leases_extended_until: Instant,
}

impl SpaceLeader {
    /// Also returns the spaces that it has created.
    pub fn load(
        round: &mut dyn Round,
        node: NodeId,
        configuration: &Configuration,
        passwords: Arc<VerifiedPasswords>,
    ) -> RowResult<(Self, Vec<String>)> {
        let stored = load(round, keys::SETTINGS)?.unwrap_or_default();
        let settings = configuration.settings.clone().unwrap_or_else(|| Settings::clone(&stored));
        if settings != stored {
            round.put(keys::SETTINGS, encode(&settings));
        }
        let (counters, now, lease) = (enter_epoch(round)?, round.instant(), settings.lease);
        let mut leader = Self {
            node,
            settings,
            passwords,
            history: counters.history,
            random: Rng::with_seed(round.random()),
            transactions: Transactions::new(lease, now),
            waiters: Waiters::new(lease, now),
            iterators: Leases::new(lease, now),
            activity: ActivityLog::new(round.time()),
            log: ChangeLog::load(round)?,
            jobs: Jobs::load(round)?,
            scans: Scans::default(),
            pages: PageOrder::new(counters.tuple),
            expiry: ExpirySchedule::default(),
            round_budget: ROUND_BUDGET.into(),
            has_round_begun: false,
            ticked_at: now,
            job_stepped_at: now,
            leases_extended_until: now,
        };
        let prepared = load_all(round, keys::PREPARED)?.into_iter().map(|(_, it)| it);
        if let Err(error) = leader.transactions.restore(prepared) {
            tracing::warn!("some prepared transactions are aborted: {error}");
        }
        for (_, space) in SpaceRecord::all(round)? {
            (0..space.versions).for_each(|serial| leader.expiry.note(space.version_id(serial), 0));
        }
        for (name, hash) in &configuration.admins {
            super::users::register(round, name, hash.clone())?;
        }
        Ok((leader, super::catalogue::ensure_spaces(round, &configuration.spaces)?))
    }

    /// Expired tuples go first, so that a watch sees a lock end before the next is taken.
    pub(super) fn begin_round(&mut self, round: &mut dyn Round) -> RowResult<()> {
        if !mem::replace(&mut self.has_round_begun, true) {
            self.round_budget.set(ROUND_BUDGET);
            self.transactions.set_time(round.instant());
            self.waiters.set_time(round.instant());
            self.iterators.set_time(round.instant());
            self.expire_some(round)?;
        }
        Ok(())
    }

    /// Takes one step of a job, and returns whether the calls that [wait](super::Need::Turn) for one may
    /// get further now.
    pub fn advance_jobs(&mut self, round: &mut dyn Round) -> RowResult<bool> {
        self.begin_round(round)?;
        self.scans.drop_ended();
        let Some(space) = self.next_job(round) else { return Ok(false) };
        self.job_stepped_at = round.instant();
        let Some(end) = self.jobs.step(round, space, !self.scans.has_any(space))? else {
            return Ok(!self.jobs.is_busy(space));
        };
        self.end_job(round, end).map(|()| true)
    }

    /// On a full disk, jobs are slowed so that the store can free what each step has replaced.
    fn next_job(&self, round: &dyn Round) -> Option<SpaceId> {
        let is_due = round.room() > 0 || round.instant() >= self.job_stepped_at + TICK;
        self.jobs.next_turn(|it| self.scans.has_any(it)).filter(|_| is_due)
    }

    /// Returns when it needs the next round, even if no call comes.
    pub fn finish_round(&mut self, round: &mut dyn Round) -> RowResult<Option<Instant>> {
        self.begin_round(round)?;
        let now = round.instant();
        if now >= self.ticked_at + TICK {
            self.end_silent_leases(round, now)?;
        }
        self.transactions.save_prepared(round);
        // On a full disk the logs make room, since they have the text of each tuple that is removed.
        let log_limit = LOG_BYTES.min(round.room());
        let has_more_to_trim = self.log.finish_round(round, log_limit)?;
        self.has_round_begun = false;

        let has_leases = !self.waiters.is_empty()
            || self.iterators.len() > 0
            || self.transactions.versions().next().is_some();
        let is_busy = has_more_to_trim || self.next_job(round).is_some();
        let until =
            |time: i64| Duration::from_millis(time.saturating_sub(round.time()).max(0) as u64);
        let times = [
            is_busy.then_some(now),
            (has_leases || !self.jobs.is_empty()).then_some(self.ticked_at + TICK),
            self.expiry.next().map(|time| now + until(time).min(MAX_EXPIRY_WAIT)),
        ];
        Ok(times.into_iter().flatten().min())
    }

    /// The leases whose clients are to look again.
    pub fn take_wakeups(&mut self) -> Vec<LeaseId> {
        self.waiters.take_wakeups()
    }

    fn end_silent_leases(&mut self, round: &mut dyn Round, now: Instant) -> RowResult<()> {
        // A leader that was stopped could hear no renewal, so its clients get a whole lease.
        if mem::replace(&mut self.ticked_at, now) + RENEWAL_INTERVAL < now {
            self.leases_extended_until = now + self.settings.lease;
        }
        let expired = self.iterators.expired().chain(self.transactions.expired());
        let expired = expired.filter(|_| now >= self.leases_extended_until);
        let expired = Vec::from_iter(expired.chain(self.waiters.expired()));
        expired.into_iter().try_for_each(|lease_id| self.end_lease(round, lease_id))
    }
}

/// After a restore, tuple ids go on from the time in microseconds. No store gives ids that fast, so they
/// are above the original's, and those of an earlier restore of the same backup.
fn enter_epoch(round: &mut dyn Round) -> RowResult<Counters> {
    let (mut counters, epoch) = (Counters::load(round)?, round.epoch());
    if counters.epoch != Some(epoch) {
        let clock = round.time().saturating_mul(1000).min(MAX_RESTORED_ID);
        if counters.epoch.is_some() {
            let last = counters.tuple;
            counters.tuple = if last < clock { clock } else { last + RESTORE_ID_SKIP };
        }
        (counters.epoch, counters.history) = (Some(epoch), round.random());
        round.put(keys::COUNTERS, encode(&counters));
    }
    Ok(counters)
}
