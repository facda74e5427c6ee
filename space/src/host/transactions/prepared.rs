//! Prepared transactions. One that has only taken tuples can be saved in the store, and is then open
//! again after a restart, with a new lease. So a client can act on its tuples before it commits, and no
//! crash of the host gives them to another.
//!
//! Every change to a prepared transaction adds it to `unsaved`, which is saved with the same batch.

use std::mem;

use super::{Transactions, aborted};
use crate::{
    Error,
    error::invalid,
    host::leases::LeaseHolder,
    store::{Prepared, StoreChange},
    wire::{LeaseId, SpaceAnswer},
};

impl Transactions {
    /// Marks a transaction as prepared, so that the batch saves it. A repeat does no harm.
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
        Some(Prepared { version_id: txn.version_id, user: user.clone(), follows: *follows, ids })
    }

    /// The changes that save the prepared transactions which have changed or ended since the last call.
    pub fn take_unsaved(&mut self) -> Vec<StoreChange> {
        let unsaved = mem::take(&mut self.unsaved).into_iter();
        unsaved
            .map(|id| StoreChange::Prepared {
                client: id.0,
                number: id.1,
                prepared: self.stored_form(id),
            })
            .collect()
    }

    pub fn restore(&mut self, stored: Vec<(LeaseId, Prepared)>) -> Result<(), Error> {
        for (lease_id, Prepared { version_id, user, follows, ids }) in stored {
            self.begin(lease_id, LeaseHolder { user, follows }, version_id)?;
            ids.into_iter().for_each(|id| self.record(lease_id, id, None, false));
            self.prepare(lease_id)?;
        }
        self.unsaved.clear();
        Ok(())
    }
}
