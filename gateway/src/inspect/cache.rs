//! Answers that pollers share, so that many open dashboards cost the cluster no more than one.
//!
//! A question to the cluster runs in the task of the request that began it, so nothing runs while
//! nobody asks. If that client goes away, another that is waiting starts the question again.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex},
    time::Duration,
};

use rootcast_clock::Instant;
use tokio::sync::OnceCell;

use crate::{Problem, SessionContext, lock};

/// How long a finished answer is served from the cache.
const CACHE_TIME: Duration = Duration::from_millis(400);
/// The most questions of one kind that may be running or cached.
const MAX_QUESTIONS: usize = 16;

type AnswerCell<A> = Arc<OnceCell<(Instant, Arc<A>)>>;

pub(super) struct AnswerCache<Q, A>(Mutex<HashMap<Q, AnswerCell<A>>>);

/// How long to wait for silent nodes. It is short, so that a crash shows before its repair is over.
pub(super) fn silence_timeout(context: &SessionContext) -> Duration {
    context.settings.doom_time() / 2
}

impl<Q, A> Default for AnswerCache<Q, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Q: Eq + Hash, A> AnswerCache<Q, A> {
    pub async fn get(
        &self,
        question: Q,
        ask: impl Future<Output = Result<A, rootcast::Error>>,
    ) -> Result<Arc<A>, Problem> {
        let cell = self.cell(question)?;
        let run = || async { ask.await.map(|answer| (Instant::now(), Arc::new(answer))) };
        Ok(cell.get_or_try_init(run).await?.1.clone())
    }

    fn cell(&self, question: Q) -> Result<AnswerCell<A>, Problem> {
        let mut cells = lock(&self.0);
        cells.retain(|_, cell| match cell.get() {
            Some((ended, _)) => ended.elapsed() < CACHE_TIME,
            None => Arc::strong_count(cell) > 1,
        });
        if cells.len() >= MAX_QUESTIONS && !cells.contains_key(&question) {
            return Err(Problem::too_many(format_args!(
                "{MAX_QUESTIONS} topics are being surveyed; try again in a second"
            )));
        }
        Ok(cells.entry(question).or_default().clone())
    }
}
