//! The outcomes of recent commits. A client that had no answer to one repeats it, and must not be
//! told that a transaction which took effect was aborted.

use std::{num::NonZeroUsize, sync::Mutex};

use axum::http::StatusCode;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use lru::LruCache;

use super::call::CallerIdentity;
use crate::{Problem, state::lock};

const MAX_OUTCOMES: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

pub(super) type CommitFuture = Shared<BoxFuture<'static, Result<(), Problem>>>;

pub(super) struct Commits(Mutex<CommitHistory>);

struct CommitHistory {
    /// A random number that identifies this run of the gateway.
    run: u64,
    begun: u64,
    outcomes: LruCache<String, (CallerIdentity, CommitFuture)>,
    /// The highest number of a transaction whose outcome has been dropped.
    forgotten: u64,
}

impl Default for Commits {
    fn default() -> Self {
        // If the random source fails, `new_id` fails too, so the default is never used.
        let (run, outcomes) =
            (getrandom::u64().unwrap_or_default(), LruCache::sparse(MAX_OUTCOMES));
        Self(Mutex::new(CommitHistory { run, begun: 0, outcomes, forgotten: 0 }))
    }
}

impl Commits {
    /// A new transaction's id: the run, its number, and 128 bits that cannot be guessed.
    pub fn new_id(&self) -> Result<String, Problem> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(Problem::unavailable)?;
        let mut history = lock(&self.0);
        history.begun += 1;
        Ok(format!(
            "{:016x}{:016x}{:032x}",
            history.run,
            history.begun,
            u128::from_be_bytes(secret)
        ))
    }

    /// Runs a commit to its end, even if its client hangs up.
    pub fn start(
        &self,
        id: &str,
        owner: CallerIdentity,
        commit: impl Future<Output = Result<(), Problem>> + Send + 'static,
    ) -> CommitFuture {
        let outcome = commit.boxed().shared();
        tokio::spawn(outcome.clone());
        let mut history = lock(&self.0);
        let dropped = history.outcomes.push(id.into(), (owner, outcome.clone()));
        if let Some((_, number)) = dropped.and_then(|(id, _)| run_and_number(&id)) {
            history.forgotten = history.forgotten.max(number);
        }
        outcome
    }

    /// The outcome of an earlier commit of a transaction that is no longer open. `None` if this
    /// client has never asked to commit it.
    pub fn earlier(
        &self,
        id: &str,
        owner: &CallerIdentity,
    ) -> Result<Option<CommitFuture>, Problem> {
        let history = lock(&self.0);
        match (history.outcomes.peek(id).filter(|it| it.0 == *owner), run_and_number(id)) {
            (Some((_, outcome)), _) => Ok(Some(outcome.clone())),
            (None, Some((run, number))) if run != history.run || number <= history.forgotten => {
                let why = "the transaction is not open here, and this gateway cannot tell whether it \
                           was committed: it was begun long ago, before a restart, or at another gateway";
                Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, "outcome_unknown", why))
            }
            (None, _) => Ok(None),
        }
    }
}

fn run_and_number(id: &str) -> Option<(u64, u64)> {
    let number = |digits| u64::from_str_radix(id.get(digits)?, 16).ok();
    number(0..16).zip(number(16..32)).filter(|_| id.len() == 64)
}
