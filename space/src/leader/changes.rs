//! Making changes to committed tuples, at once or by a job, and telling all whom they concern.

use super::{
    call::{CallContext, CallResult, Need},
    jobs::{ChangeSet, JobEnd, Staging, Work, plan},
    round::Round,
    state::SpaceLeader,
};
use crate::{
    limits::MAX_BATCH_BYTES,
    rows::{
        RowResult, encode,
        index::{DEADLINES, Deadline},
        keys::VersionId,
        log::LogEntry,
        tuples::{TupleRow, TupleSlot, former_page_key_row},
        version::VersionRows,
    },
    wire::{LeaseId, SpaceAnswer, TupleChange},
};

/// A change of more tuples takes a job. No more are matched against the waiters either.
const MAX_AT_ONCE: usize = 256;
/// One round looks at so many deadlines, or at those of so many bytes of tuples.
const MAX_EXPIRIES: (usize, usize) = (256, 1 << 20);
/// How many milliseconds a deadline is put off while a job has staged its tuple.
const STAGED_EXPIRY_DELAY: i64 = 100;

/// How a set of changes is made.
#[derive(Clone, Copy)]
pub(super) enum Method {
    AtOnce,
    ByJob,
}

impl SpaceLeader {
    /// For `count` changes whose new forms have so many bytes. It waits if they need a job and the space
    /// has one.
    pub(super) fn method_for(
        &self,
        round: &dyn Round,
        (count, mut bytes): (usize, usize),
        existing: impl Iterator<Item = i64>,
        version_id: VersionId,
    ) -> CallResult<Method> {
        if (2..=MAX_AT_ONCE).contains(&count) {
            // The log gets their old forms too.
            let rows = VersionRows::open(round, version_id)?;
            for id in existing {
                if bytes <= MAX_BATCH_BYTES {
                    bytes += TupleSlot::load(round, &rows, id)?.size();
                }
            }
        }
        match count <= MAX_AT_ONCE && bytes <= MAX_BATCH_BYTES {
            true => Ok(Method::AtOnce),
            false if self.jobs.is_busy(version_id.space) => Err(Need::Turn.into()),
            false => Ok(Method::ByJob),
        }
    }

    /// Makes the changes of a call, and gives it `answer` once they are visible.
    pub(super) fn apply(
        &mut self,
        round: &mut dyn Round,
        (mut set, method): (ChangeSet, Method),
        answer: SpaceAnswer,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let (version_id, paged) = (cx.version_id, self.pages.reached(cx.version_id));
        if let Method::ByJob = method {
            let staging = Staging::begin(round, version_id, set, cx.caller.actor(), paged)?;
            self.jobs.start(
                version_id,
                cx.call_id,
                cx.reply(&answer),
                Work::Staging(staging.into()),
            );
            return Err(Need::Turn.into());
        }
        let rows = VersionRows::open(round, version_id)?;
        while let Some((id, after)) = set.changes.next() {
            let slot = TupleSlot::load(round, &rows, id)?;
            if let Some((change, after)) = plan(round, &slot, (id, after), &set, (cx.now, paged))? {
                self.put(round, (version_id, slot), change, after)?;
            }
        }
        set.prepared.inspect(|lease_id| self.transactions.forget_prepared(*lease_id));
        set.activity
            .into_iter()
            .for_each(|it| self.activity.push(version_id, cx.caller.actor(), it));
        Ok(answer)
    }

    /// Every change that no job makes comes through here.
    fn put(
        &mut self,
        round: &mut dyn Round,
        (version_id, slot): (VersionId, TupleSlot<'_>),
        change: TupleChange,
        after: Option<TupleRow>,
    ) -> RowResult<()> {
        self.waiters.wake_watches(version_id, &change);
        self.scans.note(version_id, &change, after.as_ref());
        match &after {
            Some(row) => {
                self.waiters.offer(version_id, row);
                row.expires.inspect(|time| self.expiry.note(version_id, *time));
            }
            // Its former page key gets a deadline.
            None if slot.row().is_some_and(|it| it.page_key.is_some()) => {
                self.expiry.note(version_id, 0)
            }
            None => {}
        }
        self.log.push(round, version_id, change);
        let now = round.time();
        slot.set(round, after, now)
    }

    pub(super) fn end_job(&mut self, round: &mut dyn Round, end: JobEnd) -> RowResult<()> {
        let JobEnd { version_id, call_id, outcome, work } = end;
        let is_committed = outcome.is_ok();
        round.store_answer(call_id, outcome.unwrap_or_else(|it| encode(&SpaceAnswer::from(it))));
        let Staging { id: job, set, actor, first_written, log_bytes, .. } = match work {
            Work::Copying(copy) if is_committed => {
                return self.add_version(round, version_id, *copy);
            }
            Work::Copying(_) => return Ok(()),
            Work::Staging(staging) => *staging,
        };
        set.prepared.inspect(|lease_id| self.transactions.forget_prepared(*lease_id));
        if is_committed {
            if log_bytes > 0 {
                self.log.append(round, version_id.space, log_bytes, |start| LogEntry::Staged {
                    job,
                    start,
                });
            }
            set.activity
                .into_iter()
                .for_each(|it| self.activity.push(version_id, actor.clone(), it));
            self.expiry.note(version_id, 0);
        }
        self.offer_again(
            round,
            version_id,
            if is_committed { &first_written } else { &set.existing },
        )?;
        self.waiters.wake_all(version_id);
        Ok(())
    }

    /// Ends a wait, a watch, an iterator or a transaction, and offers the tuples that it held to
    /// waiters.
    pub(super) fn end_lease(&mut self, round: &dyn Round, lease_id: LeaseId) -> RowResult<()> {
        self.iterators.remove(lease_id);
        if let Some((version_id, reserved)) = self.waiters.remove(lease_id) {
            self.offer_again(round, version_id, &[reserved])?;
        }
        let Some(aborted) = self.transactions.end(lease_id) else { return Ok(()) };
        if aborted.is_prepared {
            self.transactions.forget_prepared(lease_id);
        }
        self.offer_again(round, aborted.version_id, &Vec::from_iter(aborted.locked))
    }

    /// Offers waiters those of these tuples that are free. If they are many, the waiters that get none of
    /// the first search for themselves.
    pub(super) fn offer_again(
        &mut self,
        round: &dyn Round,
        version_id: VersionId,
        ids: &[i64],
    ) -> RowResult<()> {
        if ids.is_empty() || !self.waiters.has_queue(version_id) {
            return Ok(());
        }
        let rows = VersionRows::open(round, version_id)?;
        for id in ids.iter().copied().take(MAX_AT_ONCE) {
            let is_free = self.transactions.holder(version_id, id).is_none()
                && !self.waiters.is_reserved(version_id, id);
            if is_free && let Some(row) = TupleSlot::load(round, &rows, id)?.row() {
                self.waiters.offer(version_id, row);
            }
        }
        if ids.len() > MAX_AT_ONCE {
            self.waiters.wake_all(version_id);
        }
        Ok(())
    }

    /// Removes some of the tuples that have expired. The rest are hidden until a later round.
    pub(super) fn expire_some(&mut self, round: &mut dyn Round) -> RowResult<()> {
        let (now, mut left, full) = (round.time(), MAX_EXPIRIES.0, round.size() + MAX_EXPIRIES.1);
        while left > 0
            && round.size() < full
            && let Some(version_id) = self.expiry.pop_due(now)
        {
            let rows = VersionRows::open(round, version_id)?;
            left -= 1;
            for key in round.keys(rows.under(DEADLINES).bounds(), left + 1)? {
                let (kind, time, id) = Deadline::of_key(&key);
                if time > now || left == 0 || round.size() >= full {
                    self.expiry.note(version_id, time);
                    break;
                }
                left -= 1;
                let slot = TupleSlot::load(round, &rows, id)?;
                if slot.has_uncommitted_form() {
                    self.expiry.note(version_id, now + STAGED_EXPIRY_DELAY);
                    break;
                }
                rows.write(round, kind.key(time, id).as_bytes(), None);
                if kind == Deadline::FormerPageKey {
                    rows.write(round, &former_page_key_row(id), None);
                } else if let Some(expired) = slot.row().filter(|row| !row.is_live(now)) {
                    let before = Some(expired.fields.clone());
                    let change = TupleChange { id, before, after: None, is_expiry: true };
                    self.put(round, (version_id, slot), change, None)?;
                }
            }
        }
        Ok(())
    }
}
