//! The latest answer to a question that may be slow, for callers that must be quick.
//!
//! A caller starts the question, which then runs to its end in the background. So a caller that cannot
//! wait still leaves an answer for the next one, and nothing runs while nobody asks.

use std::{sync::Arc, time::Duration};

use rootcast_clock::Instant;
use tokio::sync::watch;

use crate::shutdown::Shutdown;

/// An older answer is not served at all. Prometheus treats a sample of this age as missing too.
const MAX_AGE: Duration = Duration::from_secs(300);

pub(super) struct Answer<T> {
    pub value: T,
    pub at: Instant,
    /// For how long it is served without asking again.
    fresh_for: Duration,
}

pub(super) struct Latest<T>(watch::Sender<LatestState<T>>);

struct LatestState<T> {
    answer: Option<Arc<Answer<T>>>,
    is_asking: bool,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(watch::Sender::new(LatestState { answer: None, is_asking: false }))
    }
}

impl<T: Send + Sync + 'static> Latest<T> {
    /// Returns once the answer is fresh. `ask` gives a value, and for how long that is fresh.
    pub async fn refresh(
        &self,
        shutdown: &Shutdown,
        ask: impl Future<Output = (T, Duration)> + Send + 'static,
    ) {
        let should_ask = self.0.send_if_modified(|state| {
            let is_fresh = state.answer.as_ref().is_some_and(|it| it.at.elapsed() < it.fresh_for);
            !is_fresh && !std::mem::replace(&mut state.is_asking, true)
        });
        if should_ask {
            let state = self.0.clone();
            shutdown.spawn(async move {
                let (value, fresh_for) = ask.await;
                let answer = Some(Arc::new(Answer { value, at: Instant::now(), fresh_for }));
                state.send_replace(LatestState { answer, is_asking: false });
            });
        }
        // It cannot fail, because `self` is a sender.
        let _ = self.0.subscribe().wait_for(|state| !state.is_asking).await;
    }

    /// The last answer, unless it is too old.
    pub fn get(&self) -> Option<Arc<Answer<T>>> {
        self.0.borrow().answer.clone().filter(|answer| answer.at.elapsed() < MAX_AGE)
    }
}
