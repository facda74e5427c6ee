//! A waiting take that can be given up, for the command and the gateway. It is not a stable API.
//!
//! It takes within a transaction and commits last, so until then it costs nothing to stop or to die.

use std::{pin::pin, time::Duration};

use futures_util::future::join_all;
use tokio::{
    task::yield_now,
    time::{Instant, timeout},
};

use super::{Space, Transaction, Union, waiting::is_absence};
use crate::{Entry, Error, ErrorKind, Template, limits::RENEWAL};

/// How a [`take`] ended.
#[derive(Debug)]
pub enum Taking {
    /// It has left its space.
    Taken(Entry),
    /// It may have left its space.
    InDoubt(Entry, Error),
    /// The wait is over.
    NoMatch,
    /// Nothing is held any more.
    Stopped,
}

/// Waits through restarts of a host, which a transaction does not outlive. After an error nothing is
/// taken. `stop` does not cut a commit short.
pub async fn take(
    union: &Union,
    template: &Template,
    wait: Duration,
    stop: impl Future<Output = ()>,
) -> Result<Taking, Error> {
    let (began, mut stop) = (Instant::now(), pin!(stop));
    loop {
        let (left, mut open) = (wait.saturating_sub(began.elapsed()), Vec::new());
        let outcome = tokio::select! {
            biased;
            () = &mut stop => Ok(Taking::Stopped),
            held = hold(union, template, left, &mut open) => {
                held.map(|found| found.map_or(Taking::NoMatch, Taking::Taken))
            }
        };
        let outcome = match outcome {
            Ok(Taking::Taken(entry)) => commit(entry, &mut open).await,
            other => other,
        };
        // A wait that was cut short gives up its place in line from a task, which goes first.
        yield_now().await;
        let _ = timeout(RENEWAL, join_all(open.into_iter().map(Transaction::abort))).await;

        let Err(error) = &outcome else { return outcome };
        let is_unanswered = error.kind() == ErrorKind::OutcomeUnknown;
        match error.kind() {
            ErrorKind::Aborted if !left.is_zero() => {}
            _ if (is_unanswered || is_absence(error)) && began.elapsed() < wait => {}
            ErrorKind::Aborted | ErrorKind::OutcomeUnknown => {
                let why = "the host did not answer in time; nothing was taken";
                return Err(ErrorKind::Timeout.because(why));
            }
            _ => return outcome,
        }
    }
}

/// Takes within a transaction on each space, and leaves those in `open`. Cancel-safe.
async fn hold(
    union: &Union,
    template: &Template,
    wait: Duration,
    open: &mut Vec<Transaction>,
) -> Result<Option<Entry>, Error> {
    for space in union.spaces() {
        open.push(space.begin().await?);
    }
    Union::from_iter(open.iter().map(|it| Space::clone(it))).take_within(template, wait).await
}

async fn commit(entry: Entry, open: &mut Vec<Transaction>) -> Result<Taking, Error> {
    let holder = open.extract_if(.., |it| it.name() == entry.space()).next();
    match holder.expect("an entry is of a space that was asked").commit().await {
        Ok(()) => Ok(Taking::Taken(entry)),
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
            Ok(Taking::InDoubt(entry, error))
        }
        Err(error) => Err(error),
    }
}
