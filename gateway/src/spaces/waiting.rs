//! A take that waits, for a client that may hang up at any moment, which drops the call. It takes in
//! a transaction and commits last, so a tuple that was on its way to the gateway stays in its space.

use std::time::Duration;

use futures_util::future::try_join_all;
use rootcast_space::{Entry, Error, ErrorKind, Space, Template, Union};
use tokio::time::Instant;

pub(super) async fn take(
    union: &Union,
    template: &Template,
    wait: Duration,
) -> Result<Option<Entry>, Error> {
    let deadline = Instant::now() + wait;
    loop {
        match attempt(union, template, deadline).await {
            // A transaction does not outlive a restart of its host, and a wait should.
            Err(error) if is_restart(&error) && Instant::now() < deadline => {}
            outcome => return outcome,
        }
    }
}

fn is_restart(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Aborted | ErrorKind::NoHost | ErrorKind::Timeout)
}

async fn attempt(
    union: &Union,
    template: &Template,
    deadline: Instant,
) -> Result<Option<Entry>, Error> {
    let transactions = try_join_all(union.spaces().iter().map(Space::begin)).await?;
    let within = Union::from_iter(transactions.iter().map(|it| Space::clone(it)));
    let left = deadline.saturating_duration_since(Instant::now());
    let Some(entry) = within.take_within(template, left).await? else { return Ok(None) };
    let holder = transactions.into_iter().find(|it| it.name() == entry.space());
    holder.expect("it came from one of them").commit().await?;
    Ok(Some(entry))
}
