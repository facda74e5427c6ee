//! The outcomes of recent commits. A client that had no answer to one repeats it, and must not be
//! told that a transaction which took effect was aborted.

use std::num::NonZeroUsize;

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use lru::LruCache;

use crate::{Problem, Rights};

const MAX_OUTCOMES: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

pub(super) type CommitFuture = Shared<BoxFuture<'static, Result<(), Problem>>>;

/// Who began a transaction. No other caller may use it, or learn its outcome.
#[derive(PartialEq)]
pub(super) struct CallerIdentity {
    pub rights: Rights,
    /// A hash of the user and the password.
    pub login: Option<blake3::Hash>,
}

pub(super) struct Commits {
    /// A random number that identifies this run of the gateway.
    run: u64,
    /// How many transactions this run has begun, which numbers them.
    begun: u64,
    outcomes: LruCache<String, (CallerIdentity, CommitFuture)>,
    /// The highest number of a transaction whose outcome has been dropped.
    forgotten: u64,
}

impl Default for Commits {
    fn default() -> Self {
        // If the random source fails, `new_id` fails too, so the default is never used.
        let run = getrandom::u64().unwrap_or_default();
        Self { run, begun: 0, outcomes: LruCache::sparse(MAX_OUTCOMES), forgotten: 0 }
    }
}

impl Commits {
    /// A new transaction's id: the run, its number, and 128 bits that cannot be guessed.
    pub fn new_id(&mut self) -> Result<String, Problem> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(Problem::unavailable)?;
        self.begun += 1;
        Ok(format!("{:016x}{:016x}{:032x}", self.run, self.begun, u128::from_be_bytes(secret)))
    }

    /// Runs a commit to its end, even if its client hangs up.
    pub fn start(
        &mut self,
        id: &str,
        owner: CallerIdentity,
        commit: impl Future<Output = Result<(), Problem>> + Send + 'static,
    ) -> CommitFuture {
        let outcome = commit.boxed().shared();
        tokio::spawn(outcome.clone());
        let dropped = self.outcomes.push(id.into(), (owner, outcome.clone()));
        if let Some((_, number)) = dropped.and_then(|(id, _)| run_and_number(&id)) {
            self.forgotten = self.forgotten.max(number);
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
        match (self.outcomes.peek(id), run_and_number(id)) {
            (Some((committer, outcome)), _) if committer == owner => Ok(Some(outcome.clone())),
            (Some((committer, _)), _) if committer.rights.is_revoked() => {
                Err(Problem::outcome_unknown(
                    "the token that began the transaction has been changed or revoked",
                ))
            }
            (None, Some((run, number))) if run != self.run || number <= self.forgotten => {
                let why = "the transaction is not open here, and this gateway cannot tell whether it \
                           was committed: it was begun long ago, before a restart, or at another gateway";
                Err(Problem::outcome_unknown(why))
            }
            _ => Ok(None),
        }
    }
}

fn run_and_number(id: &str) -> Option<(u64, u64)> {
    let number = |digits| u64::from_str_radix(id.get(digits)?, 16).ok();
    number(0..16).zip(number(16..32)).filter(|_| id.len() == 64)
}
