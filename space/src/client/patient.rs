//! Takes that can be given up, for the command and the gateway. They are not a stable API.
//!
//! They take within a transaction and commit last, so until then it costs nothing to stop or to die.

use std::{
    pin::{Pin, pin},
    time::Duration,
};

use futures_util::future::join_all;
use rootcast_clock::{Instant, timeout};
use tokio::task::yield_now;

use super::{Space, Transaction, Union, waiting::is_absence};
use crate::{Entry, Error, ErrorKind, Template, limits::RENEWAL};

/// How often a take begins anew after its wait is over, when restarts of the host keep aborting it.
const LATE_TRIES: u32 = 3;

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

/// Waits through restarts of a host. After an error nothing is taken. `stop` does not cut a commit short.
pub async fn take(
    union: &Union,
    template: &Template,
    wait: Duration,
    stop: impl Future<Output = ()>,
) -> Result<Taking, Error> {
    let (mut search, mut stop) = (Search::new(union, template, Some(wait)), pin!(stop));
    loop {
        let (entry, transaction) = match search.find(stop.as_mut()).await? {
            Found::Match(mut held) => (held.entries.remove(0), held.transaction),
            Found::Nothing => return Ok(Taking::NoMatch),
            Found::Stopped => return Ok(Taking::Stopped),
        };
        match transaction.commit().await {
            Ok(()) => return Ok(Taking::Taken(entry)),
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                return Ok(Taking::InDoubt(entry, error));
            }
            Err(error) => search.allow_retry(error)?,
        }
    }
}

/// Takes up to `limit` matches, and leaves the commit to the caller. It waits only for the first, and
/// through restarts of a host. The transaction is prepared, so it outlasts those too. `None` if nothing matches, or after `stop`.
pub async fn hold(
    union: &Union,
    template: &Template,
    limit: usize,
    wait: Option<Duration>,
    stop: impl Future<Output = ()>,
) -> Result<Option<Held>, Error> {
    let (mut search, mut stop) = (Search::new(union, template, wait), pin!(stop));
    while let Found::Match(mut held) = search.find(stop.as_mut()).await? {
        let completing = async {
            if limit > 1 {
                held.entries.extend(held.transaction.take_up_to(template, limit - 1).await?);
            }
            held.transaction.prepare().await
        };
        let error = tokio::select! {
            biased;
            () = &mut stop => None,
            outcome = completing => match outcome {
                Ok(()) => return Ok(Some(held)),
                Err(error) => Some(error),
            },
        };
        held.give_back().await;
        let Some(error) = error else { break };
        search.allow_retry(error)?;
    }
    Ok(None)
}

/// The tries at one take, which share its wait.
struct Search<'a> {
    union: &'a Union,
    template: &'a Template,
    wait: Option<Duration>,
    began: Instant,
    late_tries: u32,
}

enum Found {
    Match(Held),
    Nothing,
    Stopped,
}

impl<'a> Search<'a> {
    fn new(union: &'a Union, template: &'a Template, wait: Option<Duration>) -> Self {
        Self { union, template, wait, began: Instant::now(), late_tries: 0 }
    }

    async fn find(&mut self, mut stop: Pin<&mut impl Future<Output = ()>>) -> Result<Found, Error> {
        loop {
            let mut open = Vec::new();
            let outcome = tokio::select! {
                biased;
                () = &mut stop => Ok(Found::Stopped),
                outcome = self.try_once(&mut open) => outcome,
            };
            // A wait that was cut short gives up its place in line from a task, which goes first.
            yield_now().await;
            abort(open).await;
            match outcome {
                Ok(found) => return Ok(found),
                Err(error) => self.allow_retry(error)?,
            }
        }
    }

    /// Takes within a transaction on each space, and leaves those without the match in `open`. Cancel-safe.
    async fn try_once(&self, open: &mut Vec<Transaction>) -> Result<Found, Error> {
        for space in self.union.spaces() {
            open.push(space.begin().await?);
        }
        let union = Union::from_iter(open.iter().map(|it| Space::clone(it)));
        let found = match self.time_left() {
            Some(left) => union.take_within(self.template, left).await?,
            None => union.take(self.template).await?,
        };
        let Some(entry) = found else { return Ok(Found::Nothing) };
        let holder = open.extract_if(.., |it| it.name() == entry.space()).next();
        let transaction = holder.expect("an entry is of a space that was asked");
        Ok(Found::Match(Held { entries: vec![entry], transaction }))
    }

    fn time_left(&self) -> Option<Duration> {
        self.wait.map(|wait| wait.saturating_sub(self.began.elapsed()))
    }

    /// For an error after which nothing is taken. Fails unless another try is due.
    fn allow_retry(&mut self, error: Error) -> Result<(), Error> {
        let is_waiting = self.time_left().is_some_and(|left| !left.is_zero());
        match error.kind() {
            ErrorKind::Aborted | ErrorKind::OutcomeUnknown if is_waiting => Ok(()),
            ErrorKind::Aborted if self.late_tries < LATE_TRIES => {
                self.late_tries += 1;
                Ok(())
            }
            ErrorKind::Aborted | ErrorKind::OutcomeUnknown => {
                Err(ErrorKind::Timeout
                    .because("the host did not answer in time; nothing was taken"))
            }
            _ if is_waiting && is_absence(&error) => Ok(()),
            _ => Err(error),
        }
    }
}

async fn abort(transactions: Vec<Transaction>) {
    let _ = timeout(RENEWAL, join_all(transactions.into_iter().map(Transaction::abort))).await;
}
