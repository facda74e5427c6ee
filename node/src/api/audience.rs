//! Finding out who uses a topic: advertisements, the audience of a topic, and the census.

use std::{fmt, future::poll_fn, sync::Arc};

use rootcast_engine::{self as engine, Topic};

use super::node::Node;
use crate::{
    Error, NodeId,
    runtime::{
        open_requests::RequestEvent,
        request_handle::RequestHandle,
        state::{NodeState, SharedNode},
    },
};

/// Whether anyone's patterns match a topic. Their filters may still reject every message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Audience {
    has_subscribers: bool,
    has_responders: bool,
}

impl Audience {
    /// Whether there is a subscription, in a queue group or not. A group with no worker is none.
    pub fn has_subscribers(&self) -> bool {
        self.has_subscribers
    }

    /// Whether there is a responder.
    pub fn has_responders(&self) -> bool {
        self.has_responders
    }
}

/// The nodes that use a topic. Each list is sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Census {
    publishers: Vec<NodeId>,
    subscribers: Vec<NodeId>,
    responders: Vec<NodeId>,
    silent: Vec<NodeId>,
}

impl Census {
    /// The nodes that advertise the topic, or have recently published on it.
    pub fn publishers(&self) -> &[NodeId] {
        &self.publishers
    }

    /// The nodes with a subscription whose pattern matches.
    pub fn subscribers(&self) -> &[NodeId] {
        &self.subscribers
    }

    /// The nodes with a responder whose pattern matches.
    pub fn responders(&self) -> &[NodeId] {
        &self.responders
    }

    /// The nodes that did not answer. They, and nodes that are reached through them, may be missing
    /// from the other lists.
    pub fn silent(&self) -> &[NodeId] {
        &self.silent
    }
}

/// A topic that this node means to publish on. Dropping it withdraws it.
///
/// While it lives the node is told who wants the topic, so even a first message goes out at once,
/// and only if it is wanted.
#[must_use = "dropping an advertisement withdraws it"]
pub struct Advertisement {
    shared: Arc<SharedNode>,
    topic: Topic,
}

impl Advertisement {
    /// The topic.
    pub fn topic(&self) -> &str {
        self.topic.as_str()
    }

    /// The topic's audience, as far as this node knows. It is empty once the node is leaving.
    pub fn audience(&self) -> Audience {
        audience(&mut self.shared.lock(), &self.topic).and_then(Result::ok).unwrap_or_default()
    }

    /// Waits until `condition` is true of the audience.
    ///
    /// Cancel-safe.
    pub async fn until(&self, mut condition: impl FnMut(Audience) -> bool) -> Result<(), Error> {
        loop {
            let changed = self.shared.changed.notified();
            let known = audience(&mut self.shared.lock(), &self.topic).transpose()?;
            if known.is_some_and(&mut condition) {
                return Ok(());
            }
            changed.await;
        }
    }
}

impl Drop for Advertisement {
    fn drop(&mut self) {
        self.shared.lock().input(|engine, now| engine.withdraw(now, &self.topic));
    }
}

impl fmt::Debug for Advertisement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Advertisement").field(&self.topic()).finish()
    }
}

impl Node {
    /// Advertises a topic before publishing on it, and returns once this node knows the topic's
    /// audience. Publishing does not need it.
    ///
    /// Cancel-safe: a cancelled call leaves no advertisement.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rootcast::Error> {
    /// let node = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
    /// let frames = node.advertise_topic("camera/1").await?;
    /// assert!(!frames.audience().has_subscribers());
    ///
    /// let _viewer = node.subscribe("camera/*").await?;
    /// frames.until(|audience| audience.has_subscribers()).await?;
    /// # node.shutdown().await
    /// # }
    /// ```
    pub async fn advertise_topic(&self, topic: &str) -> Result<Advertisement, Error> {
        let shared = &self.inner.shared;
        let topic = shared.lock().topic(topic, self.namespace)?;
        let advertise =
            |state: &mut NodeState| state.try_input(|engine, now| engine.advertise(now, &topic));
        shared.until(|state| Error::unless_full(advertise(state))).await?;
        let advertisement = Advertisement { shared: shared.clone(), topic };
        advertisement.until(|_| true).await?;
        Ok(advertisement)
    }

    /// Whether anyone listens on a topic. It advertises the topic for a while, to find out.
    ///
    /// Cancel-safe.
    pub async fn audience(&self, topic: &str) -> Result<Audience, Error> {
        let topic = self.inner.shared.lock().topic(topic, self.namespace)?;
        self.inner.shared.until(|state| audience(state, &topic)).await
    }

    /// Lists the nodes that publish, subscribe or respond on a topic. It asks them all, so it is for
    /// tools and not for each message.
    ///
    /// Cancel-safe.
    pub async fn census(&self, topic: &str) -> Result<Census, Error> {
        let shared = &self.inner.shared;
        let topic = shared.lock().topic(topic, self.namespace)?;
        let request_handle = shared.until(|state| {
            let answer = state.try_input(|engine, now| engine.census(now, topic.clone()));
            Error::unless_full(answer.map(|id| RequestHandle::new(shared, state, id)))
        });
        let mut request_handle = request_handle.await?;
        let Some(RequestEvent::Census(census)) =
            poll_fn(|cx| request_handle.poll(cx)).await.transpose()?
        else {
            return Err(Error::ShutDown);
        };
        let engine::Census { publishers, subscribers, responders, silent } = census;
        let [publishers, subscribers, responders, silent] =
            [publishers, subscribers, responders, silent].map(|mut nodes| {
                nodes.sort();
                nodes.into_iter().map(NodeId).collect()
            });
        Ok(Census { publishers, subscribers, responders, silent })
    }
}

/// `None` until the aggregated interest of each of the topic's trees has arrived.
fn audience(state: &mut NodeState, topic: &Topic) -> Option<Result<Audience, Error>> {
    let known = Error::unless_full(state.try_input(|engine, now| engine.listening(now, topic)))?;
    let public = |engine::Listening { has_subscribers, has_responders, .. }| Audience {
        has_subscribers,
        has_responders,
    };
    known.map(|known| known.map(public)).transpose()
}
