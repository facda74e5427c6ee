//! A take that waits, for a client that may hang up at any moment, which drops the call. It takes in
//! a transaction and commits last, so a tuple that was on its way to the gateway stays in its space.

use std::time::Duration;

use futures_util::future::try_join_all;
use rootcast_space::{Entry, Error, ErrorKind, Space, Template, Transaction, Union};
use tokio::time::Instant;

use crate::Problem;

pub(super) async fn take(
    union: &Union,
    template: &Template,
    wait: Duration,
) -> Result<Option<Entry>, Problem> {
    use ErrorKind::*;
    let deadline = Instant::now() + wait;
    loop {
        let error = match hold(union, template, deadline).await {
            Ok(None) => return Ok(None),
            Ok(Some((holder, entry))) => match holder.commit().await {
                Ok(()) => return Ok(Some(entry)),
                Err(error) if error.kind() == OutcomeUnknown => return Err(error.into()),
                Err(error) => error,
            },
            Err(error) => error,
        };
        // Nothing was taken. A transaction does not outlive a restart of its host, and a wait should.
        match error.kind() {
            Aborted | NoHost | Timeout | OutcomeUnknown | SeveralHosts
                if Instant::now() < deadline => {}
            Aborted | OutcomeUnknown => {
                return Err(Problem::timeout("the host was not back in time; nothing was taken"));
            }
            _ => return Err(error.into()),
        }
    }
}

/// A match, with the transaction that has taken it.
async fn hold(
    union: &Union,
    template: &Template,
    deadline: Instant,
) -> Result<Option<(Transaction, Entry)>, Error> {
    let transactions = try_join_all(union.spaces().iter().map(Space::begin)).await?;
    let within = Union::from_iter(transactions.iter().map(|it| Space::clone(it)));
    let left = deadline.saturating_duration_since(Instant::now());
    let Some(entry) = within.take_within(template, left).await? else { return Ok(None) };
    Ok(transactions.into_iter().find(|it| it.name() == entry.space()).zip(Some(entry)))
}
