//! Writing, finding and removing tuples, in a transaction or not. A call finds all its matches
//! before it changes anything, so it is done whole or refused.

use super::{
    activity::ActivityRecord,
    call::{CallContext, CallResult},
    changes::Method,
    finder::Finder,
    jobs::ChangeSet,
    round::Round,
    state::SpaceLeader,
    waiters::WaitStatus,
};
use crate::{
    Error, ErrorKind, Operation,
    error::invalid,
    rows::{RowResult, catalogue::Counters, tuples::TupleRow, version::VersionRows},
    template::WireTemplate,
    wire::{Cardinality, LeaseId, SpaceAnswer, TupleOp, WireTuple},
};

const RESERVED: &str = "every match was reserved for a waiting take";
const LOCKED: &str = "an open transaction has taken or updated the tuple";

impl SpaceLeader {
    pub(super) fn operate(
        &mut self,
        round: &mut dyn Round,
        op: &TupleOp,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        self.check_transaction(cx)?;
        let is_prepared = cx.transaction.is_some_and(|it| self.transactions.is_prepared(it));
        if is_prepared && !matches!(op, TupleOp::Release(_)) {
            return Err(
                invalid("a prepared transaction can only release tuples, commit or abort").into()
            );
        }
        match op {
            TupleOp::Write(tuples) => self.write(round, tuples, cx),
            TupleOp::WriteUnless(tuple, template) => {
                match self.finder(round, template, false, cx)?.oldest_free(1)?.0[..] {
                    [] => self.write(round, std::slice::from_ref(tuple), cx),
                    _ => Ok(SpaceAnswer::Ids(Vec::new())),
                }
            }
            TupleOp::Update(id, tuple, condition) => self.update(round, *id, tuple, condition, cx),
            TupleOp::Count(template) => Ok(SpaceAnswer::Count(
                self.finder(round, template, false, cx)?.all_ids()?.len() as u64,
            )),
            TupleOp::Release(ids) => self.release_tuples(round, ids.clone(), cx),
            TupleOp::Delete(template, Cardinality::All) => self.delete_all(round, template, cx),
            TupleOp::Read(template, how_many) => {
                self.find(round, Operation::Read, template, *how_many, cx)
            }
            TupleOp::Take(template, how_many) => {
                self.find(round, Operation::Take, template, *how_many, cx)
            }
            TupleOp::Delete(template, how_many) => {
                self.find(round, Operation::Delete, template, *how_many, cx)
            }
        }
    }

    fn finder<'a>(
        &'a self,
        round: &'a dyn Round,
        template: &'a WireTemplate,
        removes: bool,
        cx: CallContext<'a>,
    ) -> RowResult<Finder<'a>> {
        let Self { transactions, waiters, round_budget, .. } = self;
        let (rows, staging) =
            (VersionRows::open(round, cx.version_id)?, self.jobs.staging(cx.version_id));
        Ok(Finder {
            round,
            rows,
            cx,
            template,
            removes,
            transactions,
            staging,
            waiters,
            round_budget,
        })
    }

    /// Reads, takes or deletes the matches that one answer holds.
    fn find(
        &mut self,
        round: &mut dyn Round,
        operation: Operation,
        template: &WireTemplate,
        cardinality: Cardinality,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let (removes, random) = (operation != Operation::Read, self.random.u64(..));
        let finder = || self.finder(round, template, removes, cx);
        let mut rows = match cardinality {
            Cardinality::One => match finder()?.pick(random)? {
                // The match is reserved. Soon its waiter takes it, or is dead and loses the
                // reservation.
                (None, true) => return Ok(retry(RESERVED)),
                (row, _) => Vec::from_iter(row),
            },
            Cardinality::Waiting(number) => Vec::from_iter(self.wait(
                round,
                cx.caller.lease_id(number),
                template,
                removes,
                cx,
            )?),
            Cardinality::UpTo(limit) => match finder()?.oldest_free(limit)? {
                (rows, true) if rows.is_empty() => return Ok(retry(RESERVED)),
                (rows, _) => rows,
            },
            Cardinality::Only => {
                // Those that other transactions hold count too, as they may come back.
                let finder = Finder { removes: false, ..finder()? };
                match finder.all_ids()?[..] {
                    [] => Vec::new(),
                    [id] if removes && !finder.may_change(id) => return Ok(retry(LOCKED)),
                    [id] if removes && self.waiters.is_reserved(cx.version_id, id) => {
                        return Ok(retry(RESERVED));
                    }
                    [id] => Vec::from_iter(finder.row(id)?),
                    ref ids => {
                        let why = format!("{} tuples match, so none was removed", ids.len());
                        return Err(ErrorKind::SeveralMatches.because(why).into());
                    }
                }
            }
            Cardinality::All => finder()?.all()?.ok_or_else(|| {
                ErrorKind::Limit.because(
                    "the matches are past the limit of 4 MiB for one call; get them in parts",
                )
            })?,
        };
        if operation == Operation::Take && cx.transaction.is_none() {
            fit_stored_answer(&mut rows, cardinality, round.removal_room())?;
        }
        let record = rows.first().map(|first| ActivityRecord::new(operation, rows.len(), first));
        let ids = Vec::from_iter(rows.iter().map(|row| row.id).filter(|_| removes));
        let answer = match operation {
            Operation::Delete => SpaceAnswer::Count(rows.len() as u64),
            _ => SpaceAnswer::Found(rows.into_iter().map(|row| row.found(cx.now)).collect()),
        };
        self.change(round, ChangeSet::of_removals(ids), record, answer, cx)
    }

    fn write(
        &mut self,
        round: &mut dyn Round,
        tuples: &[WireTuple],
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let size = (tuples.len(), tuples.iter().map(|tuple| tuple.0.len()).sum());
        // These come first, so that a call which is refused or waits uses up no ids.
        self.check_room(cx, size)?;
        if cx.transaction.is_none()
            && let Method::AtOnce = self.method_for(round, size, [].into_iter(), cx.version_id)?
        {
            round.require_room(size.0, size.1)?;
        }
        let row = |(WireTuple(fields, ttl), id): (&WireTuple, i64)| TupleRow {
            id,
            fields: fields.clone(),
            expires: cx.expiry(*ttl),
            page_key: None,
        };
        let rows =
            Vec::from_iter(tuples.iter().zip(Counters::take_tuple_ids(round, size.0)?..).map(row));
        let record =
            rows.first().map(|first| ActivityRecord::new(Operation::Write, rows.len(), first));
        let answer = SpaceAnswer::Ids(rows.iter().map(|row| row.id).collect());
        self.change(round, ChangeSet::of_new(rows), record, answer, cx)
    }

    fn update(
        &mut self,
        round: &mut dyn Round,
        id: i64,
        WireTuple(fields, ttl): &WireTuple,
        condition: &WireTemplate,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let template = WireTemplate::by_id(id);
        let finder = self.finder(round, &template, false, cx)?;
        let Some(before) = finder.oldest_free(1)?.0.pop() else { return Ok(SpaceAnswer::Count(0)) };
        if !finder.may_change(id) {
            return Ok(retry(LOCKED));
        } else if !condition.matches(id, &before.fields) {
            return Ok(SpaceAnswer::Count(0));
        }
        // Only an update that grows needs room, so a lock can still be renewed on a full disk.
        if cx.transaction.is_none() && fields.len() > before.fields.len() {
            round.require_room(1, fields.len())?;
        }
        let after = TupleRow {
            fields: fields.clone(),
            expires: cx.expiry(*ttl).or(before.expires),
            ..before
        };
        let record = ActivityRecord::new(Operation::Update, 1, &after);
        let set =
            ChangeSet { existing: vec![id], first_new: None, ..ChangeSet::of_new(vec![after]) };
        self.change(round, set, Some(record), SpaceAnswer::Count(1), cx)
    }

    /// It collects only the ids, as there may be any number.
    fn delete_all(
        &mut self,
        round: &mut dyn Round,
        template: &WireTemplate,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let finder = self.finder(round, template, true, cx)?;
        let ids = finder.all_ids()?;
        let first = ids.first().map_or(Ok(None), |id| finder.row(*id))?;
        let record = first.map(|first| ActivityRecord::new(Operation::Delete, ids.len(), &first));
        let answer = SpaceAnswer::Count(ids.len() as u64);
        self.change(round, ChangeSet::of_removals(ids), record, answer, cx)
    }

    fn wait(
        &mut self,
        round: &dyn Round,
        lease_id: LeaseId,
        template: &WireTemplate,
        takes: bool,
        cx: CallContext,
    ) -> CallResult<Option<TupleRow>> {
        if takes {
            // Check before `renew` withdraws the offer, so that after a refusal it can go to the
            // next waiter.
            self.check_room(cx, (1, 0))?;
        }
        let (status, random) = (self.waiters.renew(lease_id, cx.version_id), self.random.u64(..));
        let finder = self.finder(round, template, takes, cx)?;
        let offered = match status {
            // Any new match would have been offered to this waiter, except one of its own transaction.
            WaitStatus::Queued if finder.own_matches().next().is_none() => return Ok(None),
            WaitStatus::Offered(row) if !takes && cx.transaction.is_none() => Some(row),
            WaitStatus::Offered(row) => {
                let template = WireTemplate { id: Some(row.id), ..template.clone() };
                self.finder(round, &template, takes, cx)?.pick(random)?.0
            }
            WaitStatus::MustSearch | WaitStatus::Queued => None,
        };
        let found = match offered {
            None => finder.pick(random)?.0,
            some => some,
        };
        match found {
            Some(_) => self.end_lease(round, lease_id)?,
            None => self.waiters.enqueue(lease_id, cx.holder(), cx.version_id, template, takes)?,
        }
        Ok(found)
    }

    fn check_room(&self, cx: CallContext, (count, bytes): (usize, usize)) -> Result<(), Error> {
        cx.transaction.map_or(Ok(()), |_| self.transactions.check_room(count, bytes))
    }

    /// Makes a call's changes, or records them in its transaction.
    fn change(
        &mut self,
        round: &mut dyn Round,
        mut set: ChangeSet,
        record: Option<ActivityRecord>,
        answer: SpaceAnswer,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let size = (set.changes.len(), set.bytes);
        let Some(lease_id) = cx.transaction else {
            let method =
                self.method_for(round, size, set.existing.iter().copied(), cx.version_id)?;
            set.activity.extend(record);
            return self.apply(round, (set, method), answer, cx);
        };
        if size.0 > 0 {
            self.check_room(cx, size)?;
        }
        let is_new = set.first_new.is_some();
        set.changes.for_each(|(id, after)| self.transactions.record(lease_id, id, after, is_new));
        record.into_iter().for_each(|record| self.transactions.record_activity(lease_id, record));
        Ok(answer)
    }
}

/// The answer to a take is stored, and a small disk that is full has room only for so many bytes of it.
fn fit_stored_answer(
    rows: &mut Vec<TupleRow>,
    wanted: Cardinality,
    room: u64,
) -> Result<(), Error> {
    let mut bytes = 0;
    let fitting = rows.iter().take_while(|row| {
        bytes += row.fields.len() as u64;
        bytes <= room
    });
    let count = fitting.count().max(1);
    if count < rows.len() && wanted == Cardinality::All {
        let why = "the host's disk is too full to take all matches in one call; take them in parts";
        return Err(ErrorKind::Storage.because(why));
    }
    rows.truncate(count);
    Ok(())
}

fn retry(why: &str) -> SpaceAnswer {
    SpaceAnswer::Retry(ErrorKind::Locked, why.into())
}
