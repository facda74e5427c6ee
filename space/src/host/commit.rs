//! The steps of a transaction that reach the store or the waiters: committing, releasing tuples, and
//! saving it once it is prepared.

use super::{call::CallContext, state::HostState, transactions::aborted};
use crate::{
    Error,
    store::{SpaceVersionId, StoreChange, StoreResult},
    wire::{LeaseId, SpaceAnswer},
};

impl HostState {
    pub fn commit(&mut self, lease_id: LeaseId, cx: CallContext) -> StoreResult<SpaceAnswer> {
        self.check_transaction(CallContext { transaction: Some(lease_id), ..cx })?;
        let sizes = self.transactions.own_rows(Some(lease_id), None).map(|row| row.fields.len());
        let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        if count > 0 {
            self.store.require_room(count, bytes)?;
        }
        let (txn, locked) = self.transactions.end(lease_id).ok_or_else(aborted)?;
        let paged = self.transactions.paged(txn.version_id);
        for (id, after) in txn.changes {
            let is_new = after.is_some() && locked.binary_search(&id).is_err();
            let before = self.store.row(txn.version_id, id)?.filter(|row| row.is_live(cx.now));
            let before = before.map(|row| row.fields);
            let expires = after.as_ref().and_then(|row| row.expires);
            // A tuple that has expired meanwhile stays gone.
            if before.is_some() || is_new {
                self.put(txn.version_id, (id, before, after.map(|row| row.fields)), expires)?;
            }
            if is_new && id <= paged {
                self.move_to_last_page(txn.version_id, id, cx.now)?;
            }
        }
        txn.activity
            .into_iter()
            .for_each(|record| self.activity.push(txn.version_id, cx.caller, record));
        Ok(SpaceAnswer::Done)
    }

    /// Makes a tuple come after all others in the order of pages.
    pub fn move_to_last_page(
        &mut self,
        version_id: SpaceVersionId,
        id: i64,
        at: i64,
    ) -> StoreResult<()> {
        self.store.last_tuple += 1;
        self.store.apply(&StoreChange::Late { version_id, id, page_key: self.store.last_tuple, at })
    }

    pub fn release_tuples(
        &mut self,
        mut ids: Vec<i64>,
        cx: CallContext,
    ) -> StoreResult<SpaceAnswer> {
        ids.sort_unstable();
        ids.dedup();
        self.transactions.release(cx.transaction.ok_or_else(aborted)?, &ids)?;
        ids.into_iter().try_for_each(|id| self.offer_again(cx.version_id, id))?;
        Ok(SpaceAnswer::Done)
    }

    /// Fails unless the call's transaction, if it has one, is open on the call's space version.
    pub fn check_transaction(&mut self, cx: CallContext) -> Result<(), Error> {
        let version_id =
            cx.transaction.map(|lease_id| self.transactions.renew(lease_id)).transpose()?;
        version_id
            .is_none_or(|version_id| version_id == cx.version_id)
            .then_some(())
            .ok_or_else(aborted)
    }

    /// Called last in each batch, so that a commit and the removal of its prepared record are
    /// stored together.
    pub fn save_prepared(&mut self) -> StoreResult<()> {
        self.transactions.take_unsaved().iter().try_for_each(|change| self.store.apply(change))
    }

    /// Opens the prepared transactions of the store. No transaction may be open yet.
    pub fn restore_prepared(&mut self) -> StoreResult<()> {
        Ok(self.transactions.restore(self.store.prepared()?)?)
    }
}
