//! [`Union::hold`]: a take that can be cancelled.
//!
//! It takes within a transaction and leaves the commit to its caller. Until then the caller can
//! stop or crash without losing a tuple.

use std::{pin::pin, time::Duration};

use futures_util::future::join_all;
use rootcast_clock::{Instant, timeout};
use tokio::task::yield_now;

use super::{Space, Transaction, Union, rpc::is_host_unavailable};
use crate::{Entry, Error, ErrorKind, Template, limits::RENEWAL_INTERVAL};

/// How often a take is retried after its wait has ended, if restarts of the host keep aborting it.
const MAX_LATE_RETRIES: u32 = 3;

/// Tuples of one space that are taken, and leave it when the transaction is committed.
#[derive(Debug)]
#[non_exhaustive]
pub struct HeldTuples {
    /// At least one, the oldest first.
    pub entries: Vec<Entry>,
    /// The transaction that holds them. It can only release, commit or abort.
    pub transaction: Transaction,
}

impl HeldTuples {
    /// Aborts the transaction. If the host does not answer within a second, the lease expires
    /// instead.
    pub async fn abort(self) {
        abort(vec![self.transaction]).await;
    }
}

impl Union {
    /// Takes up to `limit` matches of one space within a transaction, and leaves the commit to the
    /// caller. Until then the caller can stop or crash without losing a tuple.
    ///
    /// It waits up to `wait` for the first match, and not for the others. Both the wait and the
    /// transaction outlast restarts of a host. `None` if nothing matches, or once `stop` has
    /// completed; nothing is held then. A `limit` of 0 counts as 1.
    pub async fn hold(
        &self,
        template: &Template,
        limit: usize,
        wait: Option<Duration>,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<HeldTuples>, Error> {
        let (began, mut late_retries, mut stop) = (Instant::now(), 0, pin!(stop));
        let time_left = || wait.map(|wait| wait.saturating_sub(began.elapsed()));
        loop {
            let mut open = Vec::new();
            let outcome = tokio::select! {
                biased;
                () = &mut stop => Ok(None),
                outcome = try_once(self, template, limit, time_left(), &mut open) => outcome,
            };
            // A cancelled wait leaves the host's wait queue from a spawned task. Let that task run
            // first.
            yield_now().await;
            abort(open).await;

            let Err(error) = &outcome else { return outcome };
            let is_waiting = time_left().is_some_and(|left| !left.is_zero());
            match error.kind() {
                ErrorKind::Aborted | ErrorKind::OutcomeUnknown if is_waiting => {}
                ErrorKind::Aborted if late_retries < MAX_LATE_RETRIES => late_retries += 1,
                ErrorKind::Aborted | ErrorKind::OutcomeUnknown => {
                    let why = "the host did not answer in time; nothing was taken";
                    return Err(ErrorKind::Timeout.because(why));
                }
                _ if is_waiting && is_host_unavailable(error) => {}
                _ => return outcome,
            }
        }
    }
}

/// Takes within a transaction on each space, and leaves in `open` those that it does not return. Cancel-safe.
async fn try_once(
    union: &Union,
    template: &Template,
    limit: usize,
    wait: Option<Duration>,
    open: &mut Vec<Transaction>,
) -> Result<Option<HeldTuples>, Error> {
    for space in union.spaces() {
        open.push(space.begin().await?);
    }
    let union = Union::from_iter(open.iter().map(|it| Space::clone(it)));
    let found = match wait {
        Some(wait) => union.take_within(template, wait).await?,
        None => union.take(template).await?,
    };
    let Some(entry) = found else { return Ok(None) };
    let holder = open.iter().position(|it| it.name() == entry.space());
    let (holder, mut entries) =
        (holder.expect("an entry is of a space that was asked"), vec![entry]);
    if limit > 1 {
        entries.extend(open[holder].take_up_to(template, limit - 1).await?);
    }
    open[holder].prepare().await?;
    Ok(Some(HeldTuples { entries, transaction: open.swap_remove(holder) }))
}

async fn abort(transactions: Vec<Transaction>) {
    let _ =
        timeout(RENEWAL_INTERVAL, join_all(transactions.into_iter().map(Transaction::abort))).await;
}
