//! A take that can be given up, for the command. It is not a stable API.
//!
//! It takes within a transaction and leaves the commit to its caller, so until then it costs nothing to
//! stop or to die.

use std::{pin::pin, time::Duration};

use futures_util::future::join_all;
use rootcast_clock::{Instant, timeout};
use tokio::task::yield_now;

use super::{Space, Transaction, Union, waiting::is_absence};
use crate::{Entry, Error, ErrorKind, Template, limits::RENEWAL};

/// How often a take begins anew after its wait is over, when restarts of the host keep aborting it.
const LATE_TRIES: u32 = 3;

/// Tuples of one space that are taken, and leave it when the transaction is committed.
#[derive(Debug)]
pub struct Held {
    /// At least one, the oldest first.
    pub entries: Vec<Entry>,
    /// What holds them.
    pub transaction: Transaction,
}

impl Held {
    /// Aborts the transaction. A host that does not answer in a moment is left to let the lease run out.
    pub async fn give_back(self) {
        abort(vec![self.transaction]).await;
    }
}

/// Takes up to `limit` matches, and waits only for the first. The wait and the transaction, which is
/// prepared, both outlast restarts of a host. `None` if nothing matches, or after `stop`.
pub async fn hold(
    union: &Union,
    template: &Template,
    limit: usize,
    wait: Option<Duration>,
    stop: impl Future<Output = ()>,
) -> Result<Option<Held>, Error> {
    let (began, mut late_tries, mut stop) = (Instant::now(), 0, pin!(stop));
    let time_left = || wait.map(|wait| wait.saturating_sub(began.elapsed()));
    loop {
        let mut open = Vec::new();
        let outcome = tokio::select! {
            biased;
            () = &mut stop => Ok(None),
            outcome = try_once(union, template, limit, time_left(), &mut open) => outcome,
        };
        // A wait that was cut short gives up its place in line from a task, which goes first.
        yield_now().await;
        abort(open).await;

        let Err(error) = &outcome else { return outcome };
        let is_waiting = time_left().is_some_and(|left| !left.is_zero());
        match error.kind() {
            ErrorKind::Aborted | ErrorKind::OutcomeUnknown if is_waiting => {}
            ErrorKind::Aborted if late_tries < LATE_TRIES => late_tries += 1,
            ErrorKind::Aborted | ErrorKind::OutcomeUnknown => {
                let why = "the host did not answer in time; nothing was taken";
                return Err(ErrorKind::Timeout.because(why));
            }
            _ if is_waiting && is_absence(error) => {}
            _ => return outcome,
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
) -> Result<Option<Held>, Error> {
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
    Ok(Some(Held { entries, transaction: open.swap_remove(holder) }))
}

async fn abort(transactions: Vec<Transaction>) {
    let _ = timeout(RENEWAL, join_all(transactions.into_iter().map(Transaction::abort))).await;
}
