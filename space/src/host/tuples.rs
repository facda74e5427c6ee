//! Writing, finding and removing tuples, in a transaction or not. A call finds all its matches
//! before it changes anything, so it is done whole or refused.

use super::{activity::ActivityRecord, call::CallContext, state::HostState, waiters::WaitStatus};
use crate::{
    ErrorKind, Operation,
    limits::{MAX_BATCH_BYTES, OVERHEAD},
    store::{SpaceVersionId, StoreChange, StoreResult, TupleRow},
    template::WireTemplate,
    wire::{Cardinality, LeaseId, SpaceAnswer, TupleChange, TupleOp, WireTuple},
};

const RESERVED: &str = "every match was reserved for a waiting take";
const LOCKED: &str = "an open transaction has taken or updated the tuple";

/// As many rows as one answer holds.
pub(super) struct AnswerRows {
    pub rows: Vec<TupleRow>,
    limit: u64,
    bytes: usize,
}

impl AnswerRows {
    pub fn up_to(limit: u64) -> Self {
        Self { rows: Vec::new(), limit, bytes: 0 }
    }

    /// Returns whether there was room.
    pub fn add(&mut self, row: TupleRow) -> bool {
        self.bytes += row.fields.len() + OVERHEAD;
        let has_room = (self.rows.len() as u64) < self.limit && self.bytes <= MAX_BATCH_BYTES;
        self.rows.extend(has_room.then_some(row));
        has_room
    }

    pub fn into_page(self, is_last: bool, cx: CallContext) -> SpaceAnswer {
        let found = self.rows.into_iter().map(|row| row.found(cx.now)).collect();
        SpaceAnswer::Page { found, is_last }
    }
}

impl HostState {
    pub fn operate(&mut self, op: TupleOp, cx: CallContext) -> StoreResult<SpaceAnswer> {
        self.check_transaction(cx)?;
        let is_prepared = cx.transaction.is_some_and(|it| self.transactions.is_prepared(it));
        if is_prepared && !matches!(op, TupleOp::Release(_)) {
            let why = "a prepared transaction can only release tuples, commit or abort";
            return Err(ErrorKind::Invalid.because(why).into());
        }
        let (operation, template, cardinality) = match op {
            TupleOp::Write(tuples) => return self.write(tuples, cx),
            TupleOp::Update(id, tuple) => return self.update(id, tuple, cx),
            TupleOp::Count(template) => return self.count(&template, cx),
            TupleOp::Release(ids) => return self.release_tuples(ids, cx),
            TupleOp::Delete(template, Cardinality::All) => return self.delete_all(&template, cx),
            TupleOp::Read(template, cardinality) => (Operation::Read, template, cardinality),
            TupleOp::Take(template, cardinality) => (Operation::Take, template, cardinality),
            TupleOp::Delete(template, cardinality) => (Operation::Delete, template, cardinality),
        };
        let removes = operation != Operation::Read;
        let rows = match cardinality {
            Cardinality::One => match self.pick(&template, removes, cx)? {
                // The match is reserved. Soon its waiter takes it, or is dead and loses the
                // reservation.
                (None, true) => return Ok(retry(RESERVED)),
                (row, _) => Vec::from_iter(row),
            },
            Cardinality::Waiting(number) => {
                Vec::from_iter(self.wait(cx.caller.lease_id(number), template, removes, cx)?)
            }
            Cardinality::UpTo(limit) => match self.oldest_free(&template, limit, removes, cx)? {
                (rows, true) if rows.is_empty() => return Ok(retry(RESERVED)),
                (rows, _) => rows,
            },
            Cardinality::Only => match self.only(&template, cx)? {
                Some(row) if removes && !self.may_change(row.id, cx) => {
                    return Ok(retry(LOCKED));
                }
                Some(row) if removes && self.waiters.is_reserved(cx.version_id, row.id) => {
                    return Ok(retry(RESERVED));
                }
                row => Vec::from_iter(row),
            },
            Cardinality::All => {
                let mut all = AnswerRows::up_to(u64::MAX);
                if !self.oldest_first(&template, removes, cx, |row| all.add(row))? {
                    let why =
                        "the matches are past the limit of 4 MiB for one call; get them in parts";
                    return Err(ErrorKind::Limit.because(why).into());
                }
                all.rows
            }
        };
        if removes {
            self.check_room(cx, rows.len(), 0)?;
            rows.iter().try_for_each(|row| self.change(Some(row), None, cx))?;
        }
        self.record_activity(operation, rows.len(), rows.first(), cx);
        Ok(match operation {
            Operation::Delete => SpaceAnswer::Count(rows.len() as u64),
            _ => SpaceAnswer::Found(rows.into_iter().map(|row| row.found(cx.now)).collect()),
        })
    }

    fn write(&mut self, tuples: Vec<WireTuple>, cx: CallContext) -> StoreResult<SpaceAnswer> {
        let bytes = tuples.iter().map(|tuple| tuple.0.len()).sum();
        self.check_room(cx, tuples.len(), bytes)?;
        if cx.transaction.is_none() {
            self.store.require_room(tuples.len(), bytes)?;
        }
        let mut rows = Vec::new();
        for WireTuple(fields, ttl) in tuples {
            self.store.last_tuple += 1;
            let row = TupleRow { id: self.store.last_tuple, fields, expires: cx.expiry(ttl) };
            self.change(None, Some(&row), cx)?;
            rows.push(row);
        }
        self.record_activity(Operation::Write, rows.len(), rows.first(), cx);
        Ok(SpaceAnswer::Ids(rows.iter().map(|row| row.id).collect()))
    }

    fn update(
        &mut self,
        id: i64,
        WireTuple(fields, ttl): WireTuple,
        cx: CallContext,
    ) -> StoreResult<SpaceAnswer> {
        let Some(before) = self.oldest_free(&WireTemplate::by_id(id), 1, false, cx)?.0.pop() else {
            return Ok(SpaceAnswer::Count(0));
        };
        if !self.may_change(id, cx) {
            return Ok(retry(LOCKED));
        }
        self.check_room(cx, 1, fields.len())?;
        // Only an update that grows needs disk space, so a lock can still be renewed on a full
        // disk.
        if cx.transaction.is_none() && fields.len() > before.fields.len() {
            self.store.require_room(1, fields.len())?;
        }
        let after = TupleRow { id, fields, expires: cx.expiry(ttl).or(before.expires) };
        self.change(Some(&before), Some(&after), cx)?;
        self.record_activity(Operation::Update, 1, Some(&after), cx);
        Ok(SpaceAnswer::Count(1))
    }

    fn count(&self, template: &WireTemplate, cx: CallContext) -> StoreResult<SpaceAnswer> {
        let mut count = 0;
        self.oldest_first(template, false, cx, |_| {
            count += 1;
            true
        })?;
        Ok(SpaceAnswer::Count(count))
    }

    /// The one match. Those that other transactions hold count too, as they may come back.
    fn only(&self, template: &WireTemplate, cx: CallContext) -> StoreResult<Option<TupleRow>> {
        let (mut count, mut first) = (0_u64, None);
        self.oldest_first(template, false, cx, |row| {
            count += 1;
            first.get_or_insert(row);
            true
        })?;
        if count > 1 {
            let why = format!("{count} tuples match, so none was removed");
            return Err(ErrorKind::SeveralMatches.because(why).into());
        }
        Ok(first)
    }

    /// Removes every match. It collects only their ids, as there may be any number.
    fn delete_all(&mut self, template: &WireTemplate, cx: CallContext) -> StoreResult<SpaceAnswer> {
        let (mut ids, mut first) = (Vec::new(), None);
        self.oldest_first(template, true, cx, |row| {
            ids.push(row.id);
            first.get_or_insert(row);
            true
        })?;
        self.check_room(cx, ids.len(), 0)?;
        for id in ids.iter().copied() {
            match cx.transaction {
                Some(lease_id) => self.transactions.record(lease_id, id, None, false),
                None => self.change(self.store.row(cx.version_id, id)?.as_ref(), None, cx)?,
            }
        }
        self.record_activity(Operation::Delete, ids.len(), first.as_ref(), cx);
        Ok(SpaceAnswer::Count(ids.len() as u64))
    }

    fn wait(
        &mut self,
        lease_id: LeaseId,
        template: WireTemplate,
        takes: bool,
        cx: CallContext,
    ) -> StoreResult<Option<TupleRow>> {
        if takes {
            // Check before `renew` withdraws the offer, so that after a refusal it can go to the
            // next waiter.
            self.check_room(cx, 1, 0)?;
        }
        let offered = match self.waiters.renew(lease_id, cx.version_id) {
            // Any new match would have been offered to this waiter. A waiter in a transaction
            // searches all the same, since its own writes are never offered.
            WaitStatus::Queued if cx.transaction.is_none() => return Ok(None),
            WaitStatus::Offered(row) if !takes && cx.transaction.is_none() => Some(row),
            WaitStatus::Offered(row) => {
                self.pick(&WireTemplate { id: Some(row.id), ..template.clone() }, takes, cx)?.0
            }
            WaitStatus::New | WaitStatus::Queued => None,
        };
        let found = match offered {
            None => self.pick(&template, takes, cx)?.0,
            some => some,
        };
        match found {
            Some(_) => self.end_lease(lease_id)?,
            None => self.waiters.enqueue(lease_id, cx.holder(), cx.version_id, template, takes)?,
        }
        Ok(found)
    }

    /// One match, and whether any was skipped because it is reserved.
    fn pick(
        &self,
        template: &WireTemplate,
        removes: bool,
        cx: CallContext,
    ) -> StoreResult<(Option<TupleRow>, bool)> {
        if template.wants_oldest {
            let (mut rows, has_skipped) = self.oldest_free(template, 1, removes, cx)?;
            return Ok((rows.pop(), has_skipped));
        }
        let mut has_skipped = false;
        let mut pool = self.store.search(cx.version_id, template, cx.now).sample(|id| {
            let is_reserved = removes && self.waiters.is_reserved(cx.version_id, id);
            has_skipped |= is_reserved;
            !is_reserved && self.is_available(id, removes, cx)
        })?;
        pool.extend(self.own_matches(template, cx).cloned());
        Ok((fastrand::choice(pool), has_skipped))
    }

    /// The oldest matches that fit one answer, and whether any was skipped because it is reserved.
    fn oldest_free(
        &self,
        template: &WireTemplate,
        limit: u64,
        removes: bool,
        cx: CallContext,
    ) -> StoreResult<(Vec<TupleRow>, bool)> {
        let (mut page, mut has_skipped) = (AnswerRows::up_to(limit), false);
        self.oldest_first(template, removes, cx, |row| {
            let is_reserved = removes && self.waiters.is_reserved(cx.version_id, row.id);
            has_skipped |= is_reserved;
            is_reserved || page.add(row) && (page.rows.len() as u64) < limit
        })?;
        Ok((page.rows, has_skipped))
    }

    /// The stored matches and the transaction's own, merged.
    fn oldest_first(
        &self,
        template: &WireTemplate,
        removes: bool,
        cx: CallContext,
        mut visit: impl FnMut(TupleRow) -> bool,
    ) -> StoreResult<bool> {
        let mut own = self.own_matches(template, cx).cloned().peekable();
        let wants_more =
            self.store.search(cx.version_id, template, cx.now).oldest_first(0, |row| {
                std::iter::from_fn(|| own.next_if(|own| own.id < row.id)).all(&mut visit)
                    && (!self.is_available(row.id, removes, cx) || visit(row))
            })?;
        Ok(wants_more && own.all(visit))
    }

    /// Whether this call may use the stored form of a tuple. If a transaction has locked the tuple,
    /// that transaction sees its own change instead, and others may read the stored form but not
    /// remove it.
    fn is_available(&self, id: i64, removes: bool, cx: CallContext) -> bool {
        let holder = self.transactions.holder(cx.version_id, id);
        holder.is_none() || !removes && holder != cx.transaction
    }

    fn may_change(&self, id: i64, cx: CallContext) -> bool {
        self.transactions.holder(cx.version_id, id).is_none_or(|it| Some(it) == cx.transaction)
    }

    fn own_matches(
        &self,
        template: &WireTemplate,
        cx: CallContext,
    ) -> impl Iterator<Item = &TupleRow> {
        let (rows, now) = (self.transactions.own_rows(cx.transaction, template.id), cx.now);
        rows.filter(move |row| row.is_live(now) && template.matches(row.id, &row.fields))
    }

    fn check_room(&self, cx: CallContext, count: usize, bytes: usize) -> StoreResult<()> {
        Ok(cx.transaction.map_or(Ok(()), |_| self.transactions.check_room(count, bytes))?)
    }

    fn change(
        &mut self,
        before: Option<&TupleRow>,
        after: Option<&TupleRow>,
        cx: CallContext,
    ) -> StoreResult<()> {
        let Some(id) = before.or(after).map(|row| row.id) else { return Ok(()) };
        if let Some(lease_id) = cx.transaction {
            self.transactions.record(lease_id, id, after.cloned(), before.is_none());
            return Ok(());
        }
        let fields = |row: Option<&TupleRow>| row.map(|row| row.fields.clone());
        self.put(
            cx.version_id,
            (id, fields(before), fields(after)),
            after.and_then(|row| row.expires),
        )
    }

    /// Every change to a stored tuple comes through here.
    pub fn put(
        &mut self,
        version_id: SpaceVersionId,
        changed: TupleChange,
        expires: Option<i64>,
    ) -> StoreResult<()> {
        self.waiters.wake_watches(version_id, &changed);
        if let (id, _, Some(fields)) = changed.clone() {
            self.waiters.offer(version_id, &TupleRow { id, fields, expires });
        }
        self.store.apply(&StoreChange::Tuple { version_id, changed, expires })
    }

    pub fn offer_again(&mut self, version_id: SpaceVersionId, id: i64) -> StoreResult<()> {
        let is_free = self.transactions.holder(version_id, id).is_none()
            && !self.waiters.is_reserved(version_id, id);
        if let Some(row) = self.store.row(version_id, id)?.filter(|_| is_free) {
            self.waiters.offer(version_id, &row);
        }
        Ok(())
    }

    fn record_activity(
        &mut self,
        operation: Operation,
        count: usize,
        first: Option<&TupleRow>,
        cx: CallContext,
    ) {
        let Some(record) = first.map(|row| ActivityRecord::new(operation, count, row)) else {
            return;
        };
        match cx.transaction {
            Some(lease_id) => self.transactions.record_activity(lease_id, record),
            None => self.activity.push(cx.version_id, cx.caller, record),
        }
    }
}

fn retry(why: &str) -> SpaceAnswer {
    SpaceAnswer::Retry(ErrorKind::Locked, why.into())
}
