//! A host's state, and the steps of one call: deduplicate, authorize, execute.
//!
//! Waits, watches, iterators and unprepared transactions are not stored. After a restart the client
//! must create them again.

use std::{mem, time::Duration};

use rootcast_clock::Instant;

use super::{
    HostConfig,
    activity::ActivityLog,
    call::{CallContext, Caller},
    leases::Leases,
    transactions::Transactions,
    waiters::Waiters,
};
use crate::{
    Error, ErrorKind, Store,
    error::invalid,
    limits::{MAX_ANSWER_AGE, MAX_BATCH_BYTES, RENEWAL_INTERVAL},
    store::{self, Snapshot, StoreChange, StoreError, StoreResult},
    wire::{self, LeaseId, Op, SpaceAnswer, SpaceCallId, SpaceRequest, VersionNumber},
};

/// How many tuples expire in one tick, up to 4 MiB of them. The rest are hidden until a later tick.
const MAX_EXPIRIES_PER_TICK: u32 = 2000;
const FORGET_INTERVAL: Duration = Duration::from_secs(600);
/// Maintenance pauses this long after a failure, so that a full disk does not fail every batch.
const MAINTENANCE_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct HostState {
    pub store: Store,
    pub config: HostConfig,
    pub transactions: Transactions,
    pub waiters: Waiters,
    pub iterators: Leases<Snapshot>,
    pub activity: ActivityLog,
    ticked_at: Instant,
    /// Before this, no transaction or iterator loses its lease.
    leases_extended_until: Instant,
    maintenance_at: Instant,
    forget_at: Instant,
}

/// The password was checked against a hash that has been replaced or removed since.
pub(super) fn stale_login() -> Error {
    ErrorKind::Unauthorized.because("the user or its password has changed")
}

pub(super) fn given_up() -> Error {
    invalid("the client has given this call up")
}

impl HostState {
    pub fn new(store: Store, config: HostConfig) -> Self {
        Self {
            store,
            transactions: Transactions::new(config.lease),
            waiters: Waiters::new(config.lease),
            iterators: Leases::new(config.lease),
            activity: ActivityLog::new(),
            config,
            ticked_at: Instant::now(),
            leases_extended_until: Instant::now(),
            maintenance_at: Instant::now() + Duration::MAX,
            forget_at: Instant::now(),
        }
    }

    /// The answer is stored in the same commit as the change, so a repeat finds both or neither.
    pub fn answer(&mut self, request: SpaceRequest, caller: &Caller) -> StoreResult<Vec<u8>> {
        self.check_login(caller)?;
        let SpaceRequest { call_id, is_repeat, .. } = request;
        let transaction = match request.op {
            _ if !request.op.changes() => return self.reply(request, caller),
            Op::Tuples(Some(number), _) => Some(caller.lease_id(number)),
            _ => None,
        };
        let (earlier, is_stale) = match transaction {
            Some(lease_id) => self.transactions.saved_answer(lease_id, call_id)?,
            None => (self.store.answer_to(call_id)?.map(|it| it.0), self.store.is_stale(call_id)?),
        };
        if let Some(answer) = earlier {
            return Ok(answer);
        } else if is_stale {
            return Err(given_up().into());
        }
        let position = self.store.position;
        let answer = match self.reply(request, caller) {
            Err(StoreError::Refused(error)) if self.store.position == position => {
                wire::encode(&SpaceAnswer::from(error))
            }
            result => result?,
        };
        if let Some(lease_id) = transaction {
            self.transactions.save_answer(lease_id, call_id, &answer);
        } else if is_repeat || self.store.position != position {
            // A repeat that did nothing is stored too, or its first copy could come late and do something.
            let (at, answer) = (store::now(), answer.clone().into());
            self.store.apply(&StoreChange::SaveAnswer { call_id, at, answer })?;
        }
        Ok(answer)
    }

    /// A password is checked before its call is queued, and may be replaced while that waits.
    fn check_login(&self, caller: &Caller) -> StoreResult<()> {
        match &caller.user {
            Some(user) if self.store.password_hash(user)? != caller.password_hash => {
                Err(stale_login().into())
            }
            _ => Ok(()),
        }
    }

    fn reply(&mut self, request: SpaceRequest, caller: &Caller) -> StoreResult<Vec<u8>> {
        let SpaceRequest { call_id, space, version, op, .. } = request;
        let answer = match op {
            Op::List => self.list(caller)?,
            Op::Create | Op::CreateAsKnownUser => self.create(space, caller)?,
            Op::Renew(number) => self.renew(caller.lease_id(number))?,
            Op::EndLease(number) => {
                self.end_lease(caller.lease_id(number)).map(|()| SpaceAnswer::Done)?
            }
            _ => {
                self.authorize(&space, &op, caller)?;
                let ((version_id, number), now) =
                    (self.find_version(&space, version)?, store::now());
                let cx = CallContext {
                    space: &space,
                    version,
                    version_id,
                    caller,
                    transaction: None,
                    now,
                };
                let answer = self.perform(op, call_id, cx, number)?;
                return Ok(wire::encode_reply(&answer, version.is_none().then_some(number)));
            }
        };
        Ok(wire::encode(&answer))
    }

    fn perform(
        &mut self,
        op: Op,
        call_id: SpaceCallId,
        cx: CallContext,
        version: VersionNumber,
    ) -> StoreResult<SpaceAnswer> {
        let CallContext { space, version_id, caller, .. } = cx;
        match op {
            Op::Tuples(transaction, op) => {
                let transaction = transaction.map(|number| caller.lease_id(number));
                self.operate(op, CallContext { transaction, ..cx })
            }
            Op::UndoTake(number) => self.undo_take(SpaceCallId { number, ..call_id }, cx),
            Op::ForgetTake(number) => self.forget_take(SpaceCallId { number, ..call_id }, cx),
            Op::Begin(number) => {
                Ok(self.transactions.begin(caller.lease_id(number), cx.holder(), version_id)?)
            }
            Op::Prepare(number) => Ok(self.transactions.prepare(caller.lease_id(number))?),
            Op::Commit(number) => self.commit(caller.lease_id(number), cx),
            Op::Page { template, after, limit, iterator } => match iterator {
                Some(number) => {
                    self.iterator_page(caller.lease_id(number), &template, (after, limit), cx)
                }
                None => self.page(&template, (after, limit), cx),
            },
            Op::Watch { lease_number, template, kinds, after } => {
                self.watch(caller.lease_id(lease_number), (template, kinds), after, cx)
            }
            Op::WatchLatest { lease_number, template, kinds, after } => self.watch_latest(
                caller.lease_id(lease_number),
                (template, kinds),
                after,
                (cx, version),
            ),
            Op::Versions => self.store.versions(space).map(SpaceAnswer::Versions),
            Op::CreateVersion(number, text) => self.create_version(number, text, cx),
            Op::Describe(text) => self.apply(StoreChange::Describe(version_id, text)),
            Op::Grant { user, right, is_given } => self.grant(space.into(), user, right, is_given),
            Op::Grants => self.grants(space, caller),
            Op::Users => self.users(),
            Op::RemoveUser(name) => self.remove_user(name, caller.user.as_deref()),
            Op::SetPassword(login) => self.set_password(login.user, login.password),
            Op::Signatures => self.store.signatures(version_id).map(SpaceAnswer::Signatures),
            Op::Activity { after } => {
                Ok(SpaceAnswer::Activity(self.activity.after(version_id, after)))
            }
            _ => Ok(SpaceAnswer::Version(version)),
        }
    }

    /// Applies a change that has nothing to report.
    pub fn apply(&mut self, change: StoreChange) -> StoreResult<SpaceAnswer> {
        self.store.apply(&change).map(|()| SpaceAnswer::Done)
    }

    fn renew(&mut self, lease_id: LeaseId) -> Result<SpaceAnswer, Error> {
        if self.iterators.renew(lease_id).is_none() {
            self.transactions.renew(lease_id)?;
        }
        Ok(SpaceAnswer::Done)
    }

    /// Ends a wait, a watch, an iterator or a transaction, and offers the tuples that it held to
    /// waiters.
    pub fn end_lease(&mut self, lease_id: LeaseId) -> StoreResult<()> {
        self.iterators.remove(lease_id);
        let (reserved, locked) = (self.waiters.remove(lease_id), self.transactions.abort(lease_id));
        reserved
            .into_iter()
            .chain(locked)
            .try_for_each(|(version_id, id)| self.offer_again(version_id, id))
    }

    /// Enables maintenance: expiring tuples and dropping old answers. It is called only once the
    /// host has started, because on a full disk maintenance can fail, and would make the start
    /// fail.
    pub fn begin_maintenance(&mut self) -> StoreResult<()> {
        self.maintenance_at = Instant::now();
        Ok(())
    }

    pub fn tick(&mut self, sent: Instant) -> StoreResult<()> {
        // A host that was stopped or asleep could hear no renewal, so its clients get a whole lease.
        if mem::replace(&mut self.ticked_at, sent) + RENEWAL_INTERVAL < sent {
            self.leases_extended_until = sent + self.config.lease;
        }
        let expired = self.iterators.expired(sent).chain(self.transactions.expired(sent));
        let expired = expired.filter(|_| sent >= self.leases_extended_until);
        for lease_id in Vec::from_iter(expired.chain(self.waiters.expired(sent))) {
            self.end_lease(lease_id)?;
        }
        if sent < self.maintenance_at {
            return Ok(());
        }
        let full = self.store.position + MAX_BATCH_BYTES as i64;
        for (version_id, id) in self.store.expired(store::now(), MAX_EXPIRIES_PER_TICK)? {
            if self.store.position > full {
                break;
            }
            if let Some(row) = self.store.row(version_id, id)? {
                self.put(version_id, (id, Some(row.fields), None), row.expires)?;
            }
        }
        if sent >= self.forget_at {
            self.forget_at = sent + FORGET_INTERVAL;
            let before = store::now() - MAX_ANSWER_AGE.as_millis() as i64;
            if self.store.has_answers_before(before)? {
                self.store.apply(&StoreChange::ForgetAnswers { before })?;
            }
        }
        Ok(())
    }

    /// Rolls a failed batch back. In-memory state may depend on the batch's changes, so it is reset
    /// too.
    pub fn undo(&mut self, position: i64) {
        self.store.roll_back(position);
        self.transactions = Transactions::new(self.config.lease);
        if let Err(failure) = self.restore_prepared() {
            tracing::warn!("prepared transactions are aborted: {}", failure.into_error());
        }
        self.waiters = Waiters::new(self.config.lease);
        self.activity.undo();
        self.maintenance_at = Instant::now() + MAINTENANCE_PAUSE;
    }

    /// Ends a batch, and returns the leases whose clients are to be woken.
    pub fn finish_batch(&mut self) -> Vec<LeaseId> {
        self.activity.commit();
        self.waiters.take_wakeups()
    }
}
