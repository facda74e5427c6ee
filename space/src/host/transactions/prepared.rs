//! Prepared transactions. One that has only taken tuples can be saved in the store, and is then open
//! again after a restart, with a new lease. So a client can act on its tuples before it commits, and no
//! crash of the host gives them to another.
//!
//! Whatever changes a prepared transaction marks it, and the marked ones are saved with their batch.

use std::mem;

use super::{Transactions, aborted};
use crate::{
    Error,
    error::invalid,
    host::{leases::Holder, state::State},
    store::{Change, Outcome, Prepared},
    wire::{Answer, Handle},
};

impl Transactions {
    /// It may be repeated.
    pub fn prepare(&mut self, handle: Handle) -> Result<Answer, Error> {
        let own = self.open.renew(handle).ok_or_else(aborted)?;
        if !own.removed.is_empty() || own.changes.values().any(Option::is_some) {
            return Err(invalid("a transaction that has written or updated cannot be prepared"));
        }
        own.is_prepared = true;
        self.unsaved.insert(handle);
        Ok(Answer::Done)
    }

    /// Such a transaction has lost its kept answers if it was restored, so it must take nothing more.
    pub fn is_prepared(&self, handle: Handle) -> bool {
        self.open.get(handle).is_some_and(|own| own.is_prepared)
    }

    /// `None` if it has ended.
    fn stored_form(&self, handle: Handle) -> Option<Prepared> {
        let (own, Holder { user, follows }) = (self.open.get(handle)?, self.open.holder(handle)?);
        let ids = own.changes.keys().copied().collect();
        Some(Prepared { shelf: own.shelf, user: user.clone(), follows: *follows, ids })
    }
}

impl State {
    /// Called last in each batch, so that the store never has a commit without the end of its transaction.
    pub fn save_prepared(&mut self) -> Outcome<()> {
        mem::take(&mut self.transactions.unsaved).into_iter().try_for_each(|handle| {
            let (Handle(client, number), prepared) =
                (handle, self.transactions.stored_form(handle));
            self.store.apply(&Change::Prepared { client, number, prepared })
        })
    }

    /// Opens the prepared transactions of the store. No transaction may be open yet.
    pub fn restore_prepared(&mut self) -> Outcome<()> {
        let transactions = &mut self.transactions;
        for (handle, Prepared { shelf, user, follows, ids }) in self.store.prepared()? {
            transactions.begin(handle, Holder { user, follows }, shelf)?;
            ids.into_iter().for_each(|id| transactions.record(handle, id, None, false));
            transactions.prepare(handle)?;
        }
        transactions.unsaved.clear();
        Ok(())
    }
}
