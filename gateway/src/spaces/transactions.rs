//! Transactions that span requests. The gateway renews each one's lease at its host, so the gateway
//! must also abort one whose client is idle.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures_util::future::join_all;
use rootcast_clock::{Instant, sleep_until};
use rootcast_space::{Space, Transaction};
use tokio_util::task::AbortOnDropHandle;

use super::{
    commits::{CallerIdentity, CommitFuture, Commits},
    problem::aborted,
};
use crate::{Problem, Rights, SessionContext, lock, shutdown::WorkGuard};

/// One lock covers both parts of the table, so a repeated commit finds the transaction or its outcome.
#[derive(Default)]
pub(super) struct HttpTransactions(Mutex<TransactionTable>);

#[derive(Default)]
struct TransactionTable {
    open: HashMap<String, HttpTransaction>,
    commits: Commits,
}

impl TransactionTable {
    fn remove_own(&mut self, id: &str, owner: &CallerIdentity) -> Option<HttpTransaction> {
        self.open.get(id).filter(|open| open.owner == *owner)?;
        self.open.remove(id)
    }
}

/// An open transaction. Dropping it aborts it.
struct HttpTransaction {
    transaction: Transaction,
    owner: CallerIdentity,
    active_requests: usize,
    used_at: Instant,
    _expiry: AbortOnDropHandle<()>,
    _work: WorkGuard,
}

/// One request's use of a transaction.
pub(super) struct TransactionGuard {
    transactions: Arc<HttpTransactions>,
    id: String,
    /// Whether dropping this guard aborts the transaction.
    pub aborts: bool,
}

impl HttpTransactions {
    /// Returns the id by which the client names the transaction.
    pub fn add(
        self: Arc<Self>,
        transaction: Transaction,
        owner: CallerIdentity,
        context: &Arc<SessionContext>,
    ) -> Result<String, Problem> {
        let (mut table, limit) = (lock(&self.0), context.limits.max_transactions);
        let (id, _work) = (table.commits.new_id()?, context.shutdown.admit()?);
        if table.open.len() >= limit {
            return Err(Problem::too_many(format_args!(
                "the gateway has its {limit} open transactions (gateway.max_transactions)"
            )));
        }
        let expiry =
            tokio::spawn(self.clone().expire(id.clone(), owner.rights.clone(), context.clone()));
        let (_expiry, used_at) = (AbortOnDropHandle::new(expiry), Instant::now());
        let open =
            HttpTransaction { transaction, owner, active_requests: 0, used_at, _expiry, _work };
        table.open.insert(id.clone(), open);
        Ok(id)
    }

    /// Aborts the transaction once it has been idle for `client_timeout`, its token is revoked, or
    /// the gateway closes.
    async fn expire(self: Arc<Self>, id: String, rights: Rights, context: Arc<SessionContext>) {
        let due = |open: &HttpTransaction| {
            let used_at = if open.active_requests > 0 { Instant::now() } else { open.used_at };
            used_at + context.limits.client_timeout
        };
        let next = || lock(&self.0).open.get(&id).map(due).filter(|due| *due > Instant::now());
        while let Some(due) = next() {
            tokio::select! {
                () = sleep_until(due) => {}
                () = rights.revoked() => break,
                () = context.shutdown.closing.cancelled() => break,
            }
        }
        lock(&self.0).open.remove(&id);
    }

    pub fn acquire(
        self: &Arc<Self>,
        id: &str,
        caller: &CallerIdentity,
    ) -> Result<(Space, TransactionGuard), Problem> {
        let mut table = lock(&self.0);
        let open = table.open.get_mut(id).filter(|it| it.owner == *caller).ok_or_else(unknown)?;
        open.active_requests += 1;
        let guard = TransactionGuard { transactions: self.clone(), id: id.into(), aborts: false };
        Ok((Space::clone(&open.transaction), guard))
    }

    /// The outcome of this commit, or of the earlier one that it repeats.
    pub fn commit(&self, id: &str, caller: &CallerIdentity) -> Result<CommitFuture, Problem> {
        let mut table = lock(&self.0);
        let Some(HttpTransaction { transaction, owner, _work, .. }) = table.remove_own(id, caller)
        else {
            return table.commits.earlier(id, caller)?.ok_or_else(unknown);
        };
        Ok(table.commits.start(id, owner, async move {
            let _work = _work;
            Ok(transaction.commit().await?)
        }))
    }

    pub async fn abort(&self, id: &str, caller: &CallerIdentity) -> Result<(), Problem> {
        let open = lock(&self.0).remove_own(id, caller).ok_or_else(unknown)?;
        Ok(open.transaction.abort().await?)
    }

    pub async fn abort_all(&self) {
        let all = std::mem::take(&mut lock(&self.0).open);
        join_all(all.into_values().map(|open| open.transaction.abort())).await;
    }
}

/// Another caller's transaction gets the same error, so that ids cannot be probed.
fn unknown() -> Problem {
    aborted(
        "this gateway has no such transaction for this token and user: it was committed or \
         aborted, or was idle for gateway.client_timeout",
    )
}

impl Drop for TransactionGuard {
    fn drop(&mut self) {
        let all = &mut lock(&self.transactions.0).open;
        if self.aborts {
            all.remove(&self.id);
        } else if let Some(open) = all.get_mut(&self.id) {
            (open.active_requests, open.used_at) = (open.active_requests - 1, Instant::now());
        }
    }
}
