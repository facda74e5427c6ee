//! The steps of a transaction that reach the rows or the waiters: committing, and releasing tuples.

use super::{
    call::{CallContext, CallResult},
    changes::Method,
    jobs::ChangeSet,
    round::Round,
    state::SpaceLeader,
    transactions::aborted,
};
use crate::{
    Error,
    wire::{LeaseId, SpaceAnswer},
};

impl SpaceLeader {
    pub(super) fn commit(
        &mut self,
        round: &mut dyn Round,
        lease_id: LeaseId,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        self.check_transaction(CallContext { transaction: Some(lease_id), ..cx })?;
        let txn = self.transactions.get(lease_id).ok_or_else(aborted)?;
        let (count, bytes) = (txn.changes.len(), txn.written_bytes);
        let method =
            self.method_for(round, (count, bytes), txn.locked.iter().copied(), cx.version_id)?;
        if bytes > 0 && matches!(method, Method::AtOnce) {
            round.require_room(count, bytes)?;
        }
        // A job ends it in a later round, and until then it must stay in the store.
        if matches!(method, Method::ByJob) {
            self.transactions.save_prepared(round);
        }
        let txn = self.transactions.end(lease_id).ok_or_else(aborted)?;
        let set = ChangeSet {
            first_new: txn.first_new,
            changes: Box::new(txn.changes.into_iter()),
            existing: txn.locked.into_iter().collect(),
            bytes,
            are_restored: false,
            activity: txn.activity,
            prepared: txn.is_prepared.then_some(lease_id),
        };
        self.apply(round, (set, method), SpaceAnswer::Done, cx)
    }

    pub(super) fn release_tuples(
        &mut self,
        round: &dyn Round,
        mut ids: Vec<i64>,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        ids.sort_unstable();
        ids.dedup();
        self.transactions.release(cx.transaction.ok_or_else(aborted)?, &ids)?;
        self.offer_again(round, cx.version_id, &ids)?;
        Ok(SpaceAnswer::Done)
    }

    /// Fails unless the call's transaction, if it has one, is open on the call's space version.
    pub(super) fn check_transaction(&mut self, cx: CallContext) -> Result<(), Error> {
        let version_id =
            cx.transaction.map(|lease_id| self.transactions.renew(lease_id)).transpose()?;
        version_id
            .is_none_or(|version_id| version_id == cx.version_id)
            .then_some(())
            .ok_or_else(aborted)
    }
}
