//! The way of a message or a request into the engine: past the custom filters and triggers, if the
//! node has any, and through the wait for room.

use std::{
    cell::Cell,
    sync::{Mutex, atomic::Ordering::Relaxed},
};

use rootcast_engine::{Post, Refusal, Topic};
use tokio::task::coop;

use crate::{
    Error, Node, PendingReceipt, Publishable,
    custom::Screen,
    publishable::Outgoing,
    state::{State, lock},
};

/// How many bytes of payload count as one operation against tokio's budget for a task, and how many
/// a short message counts for.
const UNIT_OF_WORK: usize = 8 << 10;
const LEAST_EFFORT: usize = 256;

thread_local! {
    /// Whether this thread holds a screen's lock, for which a filter that published would wait.
    static IS_SCREENING: Cell<bool> = const { Cell::new(false) };
}

/// A message or a request on its way in.
#[derive(Clone, Copy)]
pub(crate) struct Submission<'a> {
    pub(crate) topic: &'a str,
    pub(crate) outgoing: Outgoing<'a>,
    /// 0 for none.
    pub(crate) session: u64,
    pub(crate) is_request: bool,
}

/// Gives a submission to the engine.
pub(crate) trait Accept<T>: Fn(&mut State, Topic, Post<'_>) -> Result<T, Refusal> {}

impl<T, F: Fn(&mut State, Topic, Post<'_>) -> Result<T, Refusal>> Accept<T> for F {}

impl Node {
    /// Publishes a payload, or a [`Content`](crate::Content). It waits only while unacknowledged
    /// messages fill the retention budget; await the [`PendingReceipt`] to learn whether it arrived. A node
    /// with [triggers](crate::Builder::trigger) also waits to hear who listens on a topic new to it.
    ///
    /// Messages on one topic are delivered in the order in which their calls returned.
    ///
    /// Cancel-safe: a cancelled call has published nothing.
    pub async fn publish(
        &self,
        topic: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.submit(Submission::message(topic, &content, 0), publish).await
    }

    /// As [`publish`](Self::publish), but fails with [`Error::WouldWait`] in place of waiting. It can
    /// be called from any thread. On a node with triggers, [advertise](Self::advertise_topic) the topic first.
    pub fn try_publish(
        &self,
        topic: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.attempt(Submission::message(topic, &content, 0), &publish)
    }

    pub(crate) async fn submit<T>(
        &self,
        submission: Submission<'_>,
        accept: impl Accept<T>,
    ) -> Result<T, Error> {
        // A loop of publishes must let the I/O tasks on its thread run, but not starve behind them.
        let effort = submission.outgoing.payload().len().clamp(LEAST_EFFORT, UNIT_OF_WORK);
        if self.0.effort.fetch_add(effort, Relaxed) % UNIT_OF_WORK + effort >= UNIT_OF_WORK {
            coop::consume_budget().await;
        }
        loop {
            // Made first, so that no change slips in unnoticed.
            let changed = self.0.shared.changed.notified();
            match self.attempt(submission, &accept) {
                Err(Error::WouldWait) => changed.await,
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn attempt<T>(
        &self,
        submission: Submission<'_>,
        accept: &impl Accept<T>,
    ) -> Result<T, Error> {
        let envelope = submission.outgoing.encode_envelope(submission.session)?;
        let (envelope, payload) =
            (envelope.as_deref().unwrap_or(&[]), submission.outgoing.payload());
        let post = Post { envelope, payload, screening: None };
        if let Some(screen) = &self.0.screen {
            return self.attempt_screened(screen, submission, post, accept);
        }
        let mut state = self.0.shared.lock();
        let topic = state.topic(submission.topic, self.1)?;
        accept(&mut state, topic, post).map_err(Error::refused)
    }

    fn attempt_screened<T>(
        &self,
        screen: &Mutex<Screen>,
        submission: Submission<'_>,
        original: Post<'_>,
        accept: &impl Accept<T>,
    ) -> Result<T, Error> {
        let Submission { topic: name, outgoing, session, is_request } = submission;
        let (shared, registry) = (&self.0.shared, &self.0.registry);
        let mut may_fire = registry.has_triggers() && !is_request;
        let _screening = Screening::begin()?;
        let mut screen = lock(screen);

        let mut state = shared.lock();
        let topic = state.topic(name, self.1)?;
        // A filter that is heard of later lets the message pass, which would miscount responders.
        if may_fire || is_request {
            let listening = state.request(|engine, now| engine.listening(now, &topic));
            listening.map_err(Error::refused)?.ok_or(Error::WouldWait)?;
        }
        let news = std::iter::from_fn(|| state.engine.poll_hook()).collect();
        drop(state);
        screen.learn(news, registry);

        loop {
            let verdict = screen.judge(name, outgoing, session, is_request, may_fire)?;
            let rewritten = verdict.rewritten.as_ref().map(|(it, content)| (it.encode(), content));
            let post = match &rewritten {
                Some((envelope, content)) => {
                    Post { envelope, payload: content.payload(), ..original }
                }
                None => original,
            };
            let post = Post { screening: verdict.screening.as_ref(), ..post };
            let answer = accept(&mut shared.lock(), topic.clone(), post);
            match answer {
                Ok(accepted) => {
                    screen.commit(verdict);
                    return Ok(accepted);
                }
                Err(Refusal::TooLarge { .. } | Refusal::EnvelopeTooLarge { .. })
                    if rewritten.is_some() =>
                {
                    tracing::warn!(
                        "triggers made a message too large; it goes as it was published"
                    );
                    may_fire = false;
                }
                Err(refusal) => return Err(Error::refused(refusal)),
            }
        }
    }
}

impl<'a> Submission<'a> {
    pub(crate) fn message(topic: &'a str, content: &'a impl Publishable, session: u64) -> Self {
        Self { topic, outgoing: content.outgoing(), session, is_request: false }
    }
}

#[inline]
pub(crate) fn publish(
    state: &mut State,
    topic: Topic,
    post: Post<'_>,
) -> Result<PendingReceipt, Refusal> {
    let number = state.request(|engine, now| engine.post(now, topic, post))?;
    Ok(state.ledger.issue(number))
}

/// Marks this thread for as long as it lives.
struct Screening;

impl Screening {
    fn begin() -> Result<Self, Error> {
        if IS_SCREENING.replace(true) { Err(Error::InsideFilter) } else { Ok(Self) }
    }
}

impl Drop for Screening {
    fn drop(&mut self) {
        IS_SCREENING.set(false);
    }
}
