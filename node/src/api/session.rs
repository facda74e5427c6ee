//! Sessions: subscriptions that belong together, and do not get what their session publishes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::atomic::Ordering::Relaxed,
};

use rootcast_engine::Pattern;

use super::{
    interest::{Interest, InterestPurpose},
    node::Node,
    publishing::{Submission, enqueue, publish},
    subscription::Subscription,
};
use crate::{Error, PendingReceipt, Publishable};

/// One party on a node, such as a user of a chat server: its subscriptions do not get what is
/// published through it. Dropping it ends them all. It keeps the node running, as a clone would.
///
/// ```
/// use rootcast::{Event, Node};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::Error> {
/// let node = Node::builder().listen("127.0.0.1:0").start().await?;
/// let (ada, bo) = (node.session(), node.session());
/// let mut heard = ada.subscribe("chat/*").await?;
///
/// ada.publish("chat/rust", "anyone here?").await?;
/// bo.publish("chat/rust", "yes").await?;
/// let Some(Event::Message(message)) = heard.next().await else { panic!("no message") };
/// assert_eq!(message.payload(), "yes");
///
/// ada.unsubscribe("chat/*");
/// assert_eq!(heard.next().await, None);
/// # node.shutdown().await
/// # }
/// ```
#[must_use = "dropping a session ends its subscriptions"]
pub struct Session {
    node: Node,
    /// Never 0.
    id: u64,
}

impl Node {
    /// Opens a [`Session`].
    pub fn session(&self) -> Session {
        let id = self.inner.last_session.fetch_add(1, Relaxed) + 1;
        self.inner.shared.lock().subscriptions.sessions.insert(id, BTreeMap::new());
        Session { node: self.clone(), id }
    }
}

impl Session {
    /// As [`Node::subscribe`]. It fails with [`Error::AlreadySubscribed`] if the session has one
    /// of the patterns already.
    ///
    /// Cancel-safe: a cancelled call leaves no subscription.
    pub async fn subscribe(&self, interest: impl Into<Interest>) -> Result<Subscription, Error> {
        let purpose = InterestPurpose::Subscribe { session: self.id };
        Subscription::open(&self.node, interest.into(), purpose).await
    }

    /// As [`Node::publish`], for all but this session's own subscriptions.
    ///
    /// Cancel-safe: a cancelled call has published nothing.
    pub async fn publish(
        &self,
        topic: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.node.submit(Submission::message(topic, &content, self.id), publish(None)?).await
    }

    /// As [`Node::publish_keyed`], for all but this session's own subscriptions.
    ///
    /// Cancel-safe: a cancelled call has published nothing.
    pub async fn publish_keyed(
        &self,
        topic: &str,
        key: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.node.submit(Submission::message(topic, &content, self.id), publish(Some(key))?).await
    }

    /// As [`Node::try_publish`], for all but this session's own subscriptions.
    pub fn try_publish(
        &self,
        topic: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.node.attempt(Submission::message(topic, &content, self.id), &enqueue)
    }

    /// The patterns of all its subscriptions, sorted.
    pub fn patterns(&self) -> Vec<String> {
        self.held().iter().map(|pattern| pattern.as_str().into()).collect()
    }

    /// Drops one pattern, and returns whether the session had it. Its subscription still yields what
    /// had arrived, and then goes on with its other patterns, or ends if it has none.
    pub fn unsubscribe(&self, pattern: &str) -> bool {
        self.unsubscribe_many([pattern]) > 0
    }

    /// As [`unsubscribe`](Self::unsubscribe) for each, and quicker. Returns how many the session had.
    pub fn unsubscribe_many(&self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
        self.drop_patterns(
            patterns.into_iter().filter_map(|it| Pattern::new(it.as_ref()).ok()).collect(),
        )
    }

    /// Drops every pattern. The session can still be used.
    pub fn unsubscribe_all(&self) {
        self.drop_patterns(self.held());
    }

    fn held(&self) -> Vec<Pattern> {
        let state = self.node.inner.shared.lock();
        let held = state.subscriptions.sessions.get(&self.id);
        held.into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    fn drop_patterns(&self, patterns: Vec<Pattern>) -> usize {
        let shared = &self.node.inner.shared;
        let mut state = shared.lock();
        let dropped = state.subscriptions.drop_patterns(self.id, &patterns);
        for (&id, patterns) in &dropped {
            match state.subscriptions.check_live(id) {
                Ok(()) => state.input(|engine, now| engine.drop_patterns(now, id, patterns)),
                Err(_) => state.input(|engine, now| engine.unsubscribe(now, id)),
            };
        }
        // Wakes any `Filter::edit` that waits on a subscription which has now ended.
        shared.changed.notify_waiters();
        dropped.values().map(BTreeSet::len).sum()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.unsubscribe_all();
        self.node.inner.shared.lock().subscriptions.sessions.remove(&self.id);
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("patterns", &self.patterns()).finish_non_exhaustive()
    }
}
