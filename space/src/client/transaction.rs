//! Several calls that take effect together.

use std::{fmt, future::ready, ops::Deref, sync::atomic::Ordering::Relaxed};

use super::{Space, lease::ClientLease, space::TransactionState};
use crate::{
    Error, ErrorKind, TupleId,
    error::invalid,
    wire::{Op, TupleOp},
};

/// Changes to one space that others see all at once, or never. It dereferences to a [`Space`] whose
/// calls on tuples are part of it, as are those of that space's clones. What it could not undo fails
/// with [`Invalid`](ErrorKind::Invalid): `begin`, `switch`, `create_version`, `describe`, `grant`,
/// `revoke`, `remove_user` and `set_password`. `iter`, `page`, `watch` and `signatures` show only what is committed.
///
/// The level of isolation is *read committed*. Each call sees what is committed by then, and the
/// transaction's own changes. A tuple that it has taken, updated or deleted is locked: others still
/// read the committed one, their takes and deletes skip it, and their updates wait.
///
/// It is aborted if it is dropped, if its client is silent for the host's
/// [lease](crate::HostBuilder::lease), or if the host restarts. Unless its space is pinned, it moves
/// to a new latest version with all that it holds, or is aborted if that is a copy of an older one.
///
/// ```
/// # use rootcast_space::{Client, Host, Store};
/// use rootcast_space::{template, tuple};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// # let node = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
/// # let host = Host::builder(Store::open(&folder)?).space("jobs").start(&node).await?;
/// # let jobs = Client::new(&node).open("jobs").await?;
/// jobs.write(&tuple!["resize", 7]).await?;
///
/// let transaction = jobs.begin().await?;
/// transaction.take(&template!["resize", 7]).await?.expect("it was written");
/// transaction.write(&tuple!["done", 7]).await?;
/// assert_eq!(jobs.count(&template!["done", 7]).await?, 0);
/// transaction.commit().await?;
/// assert_eq!(jobs.count(&template!["done", 7]).await?, 1);
/// # host.shutdown().await;
/// # Ok(node.shutdown().await?)
/// # }
/// ```
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction {
    space: Space,
    lease: ClientLease,
}

impl Space {
    pub(super) fn refuse_in_transaction(&self, call: &str) -> Result<(), Error> {
        match self.transaction {
            Some(_) => Err(invalid(format_args!(
                "`{call}` cannot be part of a transaction; call it on the space itself"
            ))),
            None => Ok(()),
        }
    }

    /// [`Transaction::release`], for a task that has only a clone of the transaction's space.
    /// Outside a transaction it fails with [`Aborted`](ErrorKind::Aborted).
    pub async fn release(&self, ids: &[TupleId]) -> Result<(), Error> {
        self.operate(TupleOp::Release(ids.iter().map(|id| id.0).collect()), ready(()))
            .await
            .map(drop)
    }

    /// Begins a transaction. They do not nest.
    pub async fn begin(&self) -> Result<Transaction, Error> {
        self.refuse_in_transaction("begin")?;
        let mut lease = ClientLease::new(self, self.client.shared.next_number());
        self.call(Op::Begin(lease.number)).await?;
        lease.keep_renewing();
        let transaction =
            Some(TransactionState { lease_number: lease.number, unresolved: 0.into() }.into());
        Ok(Transaction { space: Self { transaction, ..self.clone() }, lease })
    }
}

impl Transaction {
    /// Undoes its take or delete of these tuples. They stay in the space with their ids, order and
    /// expiry, and are free for others at once. Its other changes can still be committed, and so
    /// can its own earlier write or update of one of these.
    ///
    /// If it has not removed one of them, this releases none and fails with
    /// [`NotFound`](ErrorKind::NotFound).
    pub async fn release(&self, ids: &[TupleId]) -> Result<(), Error> {
        self.space.release(ids).await
    }

    /// Makes its takes outlast a restart of the host. Afterwards it can only release, commit or abort.
    pub(super) async fn prepare(&self) -> Result<(), Error> {
        self.space.call(Op::Prepare(self.lease.number)).await.map(drop)
    }

    /// Returns once its changes are on disk. After [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) all of them
    /// may be, and after any other error none is.
    ///
    /// It aborts instead if one of its changes was cancelled or had an unknown outcome, since that
    /// may have taken a tuple that nobody saw.
    ///
    /// Not cancel-safe: it may commit all the same.
    pub async fn commit(mut self) -> Result<(), Error> {
        if self.space.transaction.as_ref().is_some_and(|open| open.unresolved.load(Relaxed) > 0) {
            let why = "the transaction is aborted: one of its calls was cancelled or had no answer";
            return Err(ErrorKind::Aborted.because(why));
        }
        self.space.call(Op::Commit(self.lease.number)).await?;
        self.lease.forget();
        Ok(())
    }

    /// Returns once what it held is free. After an error, that is so within the host's lease.
    ///
    /// Cancel-safe.
    pub async fn abort(self) -> Result<(), Error> {
        self.lease.end().await
    }
}

impl Deref for Transaction {
    type Target = Space;

    fn deref(&self) -> &Space {
        &self.space
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.space).finish()
    }
}
