//! Prepared transactions. One that has only taken tuples can be saved in the store, and is then open
//! again under the next leader, with a new lease. So a client can act on its tuples before it commits, and no
//! crash of a replica gives them to another.
//!
//! Every change to a prepared transaction adds it to `unsaved`, which is saved with the same round.

use std::mem;

use super::{Transactions, aborted};
use crate::{
    Error,
    error::invalid,
    leader::leases::LeaseHolder,
    rows::{Map, catalogue::Prepared, encode, keys},
    wire::{LeaseId, SpaceAnswer},
};

impl Transactions {
    /// Marks a transaction as prepared, so that the round saves it. A repeat does no harm.
    pub fn prepare(&mut self, lease_id: LeaseId) -> Result<SpaceAnswer, Error> {
        let txn = self.open.renew(lease_id).ok_or_else(aborted)?;
        if !txn.removed.is_empty() || txn.changes.values().any(Option::is_some) {
            return Err(invalid("a transaction that has written or updated cannot be prepared"));
        }
        txn.is_prepared = true;
        self.unsaved.insert(lease_id);
        Ok(SpaceAnswer::Done)
    }

    /// A restored prepared transaction has lost its saved answers, so it must take nothing more.
    pub fn is_prepared(&self, lease_id: LeaseId) -> bool {
        self.open.get(lease_id).is_some_and(|txn| txn.is_prepared)
    }

    /// `None` if it has ended.
    fn stored_form(&self, lease_id: LeaseId) -> Option<Prepared> {
        let (txn, LeaseHolder { user, follows }) =
            (self.open.get(lease_id)?, self.open.holder(lease_id)?);
        let ids = txn.changes.keys().copied().collect();
        Some(Prepared {
            lease_id,
            version_id: txn.version_id,
            user: user.clone(),
            follows: *follows,
            ids,
        })
    }

    /// Has a prepared transaction that has ended removed from the store.
    pub fn forget_prepared(&mut self, lease_id: LeaseId) {
        self.unsaved.insert(lease_id);
    }

    /// Saves the prepared transactions that have changed or ended since the last call.
    pub fn save_prepared(&mut self, map: &mut dyn Map) {
        for lease_id in mem::take(&mut self.unsaved) {
            match self.stored_form(lease_id) {
                Some(prepared) => map.put(&keys::prepared(lease_id), encode(&prepared)),
                None => map.delete(&keys::prepared(lease_id)),
            }
        }
    }

    pub fn restore(&mut self, stored: impl Iterator<Item = Prepared>) -> Result<(), Error> {
        for Prepared { lease_id, version_id, user, follows, ids } in stored {
            self.begin(lease_id, LeaseHolder { user, follows }, version_id)?;
            ids.into_iter().for_each(|id| self.record(lease_id, id, None, false));
            self.prepare(lease_id)?;
        }
        self.unsaved.clear();
        Ok(())
    }
}
