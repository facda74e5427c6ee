//! The outcomes of recent commits. A client that had no answer to one repeats it, and must not be
//! told that a transaction which took effect was aborted.

use std::{num::NonZeroUsize, sync::Mutex};

use axum::http::StatusCode;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use lru::LruCache;

use super::call::Identity;
use crate::{Problem, site::lock};

const KEPT: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

pub(super) type Outcome = Shared<BoxFuture<'static, Result<(), Problem>>>;

pub(super) struct Commits(Mutex<Record>);

struct Record {
    /// Tells this run of the gateway from every other.
    run: u64,
    begun: u64,
    outcomes: LruCache<String, (Identity, Outcome)>,
    /// The highest number of a transaction whose outcome has been dropped.
    forgotten: u64,
}

impl Default for Commits {
    fn default() -> Self {
        // Without randomness no transaction is begun either.
        let (run, outcomes) = (getrandom::u64().unwrap_or_default(), LruCache::sparse(KEPT));
        Self(Mutex::new(Record { run, begun: 0, outcomes, forgotten: 0 }))
    }
}

impl Commits {
    /// A new transaction's id: the run, its number, and 128 bits that cannot be guessed.
    pub fn new_id(&self) -> Result<String, Problem> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(Problem::unavailable)?;
        let mut record = lock(&self.0);
        record.begun += 1;
        Ok(format!("{:016x}{:016x}{:032x}", record.run, record.begun, u128::from_be_bytes(secret)))
    }

    /// Runs a commit to its end, even if its client hangs up.
    pub fn start(
        &self,
        id: &str,
        owner: Identity,
        commit: impl Future<Output = Result<(), Problem>> + Send + 'static,
    ) -> Outcome {
        let outcome = commit.boxed().shared();
        tokio::spawn(outcome.clone());
        let mut record = lock(&self.0);
        let dropped = record.outcomes.push(id.into(), (owner, outcome.clone()));
        if let Some((_, number)) = dropped.and_then(|(id, _)| run_and_number(&id)) {
            record.forgotten = record.forgotten.max(number);
        }
        outcome
    }

    /// For a transaction that is not open. `None` if this client has never asked to commit it.
    pub fn earlier(&self, id: &str, owner: &Identity) -> Result<Option<Outcome>, Problem> {
        let record = lock(&self.0);
        match (record.outcomes.peek(id).filter(|it| it.0 == *owner), run_and_number(id)) {
            (Some((_, outcome)), _) => Ok(Some(outcome.clone())),
            (None, Some((run, number))) if run != record.run || number <= record.forgotten => {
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
