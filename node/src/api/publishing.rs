//! The path of a message or a request into the engine: through the custom filters and triggers, if
//! the node has any, and through the wait for room.

use std::{
    cell::Cell,
    sync::{Mutex, atomic::Ordering::Relaxed},
};

use rootcast_engine::{OutgoingMessage, Refusal, Topic, custom_filters::PublisherFilters};
use rootcast_store_client::append::MAX_KEY;
use tokio::task::coop;

use super::node::Node;
use crate::{
    Content, Error, PendingReceipt, Publishable, runtime::state::NodeState, support::lock,
    types::publishable::Outgoing,
};

/// How many bytes of payload count as one operation against tokio's budget for a task, and how many
/// a short message counts for.
const BYTES_PER_BUDGET_UNIT: usize = 8 << 10;
const MIN_PUBLISH_COST: usize = 256;

thread_local! {
    /// Whether this thread holds the lock of a `PublisherFilters`. A filter that published would
    /// deadlock on it.
    static IS_FILTERING: Cell<bool> = const { Cell::new(false) };
}

/// A message or a request that the engine has not accepted yet.
#[derive(Clone, Copy)]
pub(crate) struct Submission<'a> {
    pub(crate) topic: &'a str,
    pub(crate) outgoing: Outgoing<'a>,
    /// 0 for none.
    pub(crate) session: u64,
    pub(crate) is_request: bool,
}

/// Gives a submission to the engine.
pub(crate) trait Accept<T>:
    Fn(&mut NodeState, Topic, OutgoingMessage<'_>) -> Result<T, Refusal>
{
}

impl<T, F: Fn(&mut NodeState, Topic, OutgoingMessage<'_>) -> Result<T, Refusal>> Accept<T> for F {}

impl Node {
    /// Publishes a payload, or a [`Content`]. It waits while the network is busy with the topic's
    /// earlier messages, and while unacknowledged messages fill the retention budget. Await the
    /// [`PendingReceipt`] to learn whether it arrived. A node with
    /// [triggers](crate::Builder::trigger) also waits to learn the audience of a topic that is new
    /// to it.
    ///
    /// Messages on one topic are delivered in the order in which their calls returned. If the topic
    /// has streams, the message is stored in them, in that order across topics. The call then also
    /// waits while their stores are busy with earlier messages, unless those have stalled.
    ///
    /// Cancel-safe: a cancelled call has published nothing.
    pub async fn publish(
        &self,
        topic: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.submit(Submission::message(topic, &content, 0), publish(None)?).await
    }

    /// As [`publish`](Self::publish), with a key of 1 to 1,024 bytes. A stream stores one message
    /// for a key, so a publisher that has restarted can send again what it is not sure of: see
    /// [`Receipt::is_repeat`](crate::Receipt::is_repeat). Subscriptions get the message each time,
    /// and never its key.
    ///
    /// Cancel-safe: a cancelled call has published nothing.
    pub async fn publish_keyed(
        &self,
        topic: &str,
        key: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.submit(Submission::message(topic, &content, 0), publish(Some(key))?).await
    }

    /// As [`publish`](Self::publish), but it queues behind a busy network, and fails with
    /// [`Error::WouldWait`] in place of any other wait. It can be called from any thread.
    /// On a node with triggers, [advertise](Self::advertise_topic) the topic first.
    pub fn try_publish(
        &self,
        topic: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.attempt(Submission::message(topic, &content, 0), &enqueue)
    }

    /// The name of a [queue group](crate::Interest::queue) that has no worker for this message, if
    /// the receipt is waiting for that group's next worker. It is `None` for another node's receipt.
    pub fn awaited_group(&self, receipt: &PendingReceipt) -> Option<String> {
        let state = self.inner.shared.lock();
        let number = state.pending_receipts.number_of(receipt)?;
        state.engine.awaited_group(Some(number)).map(str::to_owned)
    }

    /// The name of a stream whose store has not answered for this message, if the receipt is waiting
    /// for that. It is `None` for another node's receipt.
    pub fn awaited_stream(&self, receipt: &PendingReceipt) -> Option<String> {
        let state = self.inner.shared.lock();
        let number = state.pending_receipts.number_of(receipt)?;
        state.engine.awaited_stream(Some(number)).map(str::to_owned)
    }

    /// A count that grows while this node's messages move towards their subscribers and stores, or
    /// wait at a subscriber that is reading. It tells a slow transfer from one that is stuck, within
    /// about a second.
    pub fn progress(&self) -> u64 {
        self.inner.shared.lock().engine.progress()
    }

    pub(crate) async fn submit<T>(
        &self,
        submission: Submission<'_>,
        accept: impl Accept<T>,
    ) -> Result<T, Error> {
        // A loop of publishes must let the I/O tasks on its thread run, but not starve behind them.
        let cost =
            submission.outgoing.payload().len().clamp(MIN_PUBLISH_COST, BYTES_PER_BUDGET_UNIT);
        if self.inner.publish_cost.fetch_add(cost, Relaxed) % BYTES_PER_BUDGET_UNIT + cost
            >= BYTES_PER_BUDGET_UNIT
        {
            coop::consume_budget().await;
        }
        loop {
            // Created before the attempt, so that no notification is missed.
            let changed = self.inner.shared.changed.notified();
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
        let message = OutgoingMessage { envelope, payload, verdicts: None };
        if let Some(publisher_filters) = &self.inner.publisher_filters {
            return self.attempt_filtered(publisher_filters, submission, message, accept);
        }
        let mut state = self.inner.shared.lock();
        let topic = state.topic(submission.topic, self.namespace)?;
        accept(&mut state, topic, message).map_err(Error::refused)
    }

    /// The lock of `filters` is taken before the node's, and held until the message is accepted.
    /// The application's code runs under it, and outside the node's.
    fn attempt_filtered<T>(
        &self,
        filters: &Mutex<PublisherFilters<Content>>,
        Submission { topic: name, outgoing, is_request, .. }: Submission<'_>,
        message: OutgoingMessage<'_>,
        accept: &impl Accept<T>,
    ) -> Result<T, Error> {
        let _filtering = FilteringGuard::begin()?;
        let mut filters = lock(filters);

        let mut state = self.inner.shared.lock();
        let topic = state.topic(name, self.namespace)?;
        if filters.needs_interest(is_request) {
            let listening = state.try_input(|engine, now| engine.listening(now, &topic));
            if !filters.knows_enough(listening.map_err(Error::refused)?) {
                return Err(Error::WouldWait);
            }
        }
        let updates = std::iter::from_fn(|| state.engine.poll_opaque_rule()).collect();
        drop(state);
        filters.apply_updates(updates);

        let mut is_second_try = false;
        let accept = |message: OutgoingMessage<'_>| {
            if std::mem::replace(&mut is_second_try, true) {
                tracing::warn!(
                    "triggers made a message too large; it goes without some or all that they added"
                );
            }
            accept(&mut self.inner.shared.lock(), topic.clone(), message)
        };
        let answer = filters.publish(name, is_request, message, || outgoing.to_content(), accept);
        answer.map_err(Error::refused)
    }
}

impl<'a> Submission<'a> {
    pub(crate) fn message(topic: &'a str, content: &'a impl Publishable, session: u64) -> Self {
        Self { topic, outgoing: content.outgoing(), session, is_request: false }
    }
}

/// Only stores are given the `key`.
#[inline]
pub(crate) fn publish(key: Option<&str>) -> Result<impl Accept<PendingReceipt>, Error> {
    if let Some(size) = key.map(str::len).filter(|size| !(1..=MAX_KEY).contains(size)) {
        return Err(Error::BadKey { size, limit: MAX_KEY });
    }
    Ok(move |state: &mut NodeState, topic: Topic, message: OutgoingMessage<'_>| {
        let number = state.try_send((topic, message.payload.len()), |engine, now, topic| {
            engine.publish_paced(now, topic, key, message)
        })?;
        Ok(state.pending_receipts.register(number))
    })
}

/// As [`publish`], but however busy the path is.
#[inline]
pub(crate) fn enqueue(
    state: &mut NodeState,
    topic: Topic,
    message: OutgoingMessage<'_>,
) -> Result<PendingReceipt, Refusal> {
    let number = state.try_send((topic, message.payload.len()), |engine, now, topic| {
        engine.publish_with(now, topic, message)
    })?;
    Ok(state.pending_receipts.register(number))
}

/// Sets `IS_FILTERING` on this thread until it is dropped.
struct FilteringGuard;

impl FilteringGuard {
    fn begin() -> Result<Self, Error> {
        if IS_FILTERING.replace(true) { Err(Error::InsideFilter) } else { Ok(Self) }
    }
}

impl Drop for FilteringGuard {
    fn drop(&mut self) {
        IS_FILTERING.set(false);
    }
}
