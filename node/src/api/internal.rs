//! What rootcast's own crates for stores and streams need of a node. It may change in any release.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures_util::future::try_join_all;
use rootcast_engine::{self as engine, Predicate, Role, Selection, StoreRef, StreamRef, Topic};
use rootcast_store_client::{
    Network,
    wire::{MAX_NAME, StoreId},
};

use super::{
    interest::{Interest, InterestPurpose},
    message::{Gap, Message},
    node::Node,
    subscription::Subscription,
};
use crate::{Content, Error, MessageId, NodeId, runtime::state::TopicNamespace};

/// The node's network for stores. It does not keep the node running, and fails once that has stopped.
pub fn store_network(node: &Node) -> Arc<dyn Network> {
    node.inner.store_network.0.clone()
}

/// Whether the node has left, or was aborted.
pub fn is_stopped(node: &Node) -> bool {
    node.inner.shared.stopped.is_cancelled()
}

/// Completes when the node has left, or is aborted. The future does not keep the node running.
pub fn stopped(node: &Node) -> impl Future<Output = ()> + Send + use<> {
    node.inner.shared.stopped.clone().cancelled_owned()
}

/// Tells publishers that a store has a stream for these patterns, and returns once every publisher
/// knows. The future does not keep the node running.
///
/// Cancel-safe: a cancelled call is an announcement that was dropped.
pub fn announce_stream(
    node: &Node,
    (store, id): (&str, StoreId),
    stream: &str,
    patterns: &[String],
) -> impl Future<Output = Result<StreamAnnouncement, Error>> + Send + use<> {
    let shared = node.inner.shared.clone();
    let (patterns, client) = (patterns.to_vec(), format!("stream {stream}"));
    let store = StoreRef { id: id.0.to_be_bytes(), name: store.into() };
    let stream = Arc::new(StreamRef { store, name: stream.into() });
    async move {
        if [&stream.store.name, &stream.name].iter().any(|it| !(1..=MAX_NAME).contains(&it.len())) {
            let reason = format!("the name of a store or a stream has 1 to {MAX_NAME} bytes");
            return Err(Error::bad_interest(reason));
        }
        // Each pattern joins its own tree. That of their common prefix would involve the publishers
        // of every topic under it.
        let mut by_tree = BTreeMap::<_, Vec<_>>::new();
        for text in &patterns {
            let pattern = shared.settings.pattern(text).map_err(Error::bad_topic)?;
            by_tree.entry(Selection::from_iter([pattern]).scope().clone()).or_default().push(text);
        }
        let entries = by_tree.into_values().map(|patterns| async {
            let (purpose, namespace) =
                (InterestPurpose::Subscribe { session: 0 }, TopicNamespace::Ordinary);
            let interest = Interest::any_of(patterns).client(&client);
            let mut interest = interest.validate(purpose, namespace, &shared.settings, None)?;
            interest.options.role = Role::Stream(stream.clone());
            Subscription::open_checked(&shared, interest).await
        });
        try_join_all(Vec::from_iter(entries)).await.map(StreamAnnouncement)
    }
}

/// One replica's announcement of a stream. Once the last has been dropped, the stream lingers for
/// the retention age.
#[derive(Debug)]
#[must_use = "dropping it ends the announcement"]
pub struct StreamAnnouncement(Vec<Subscription>);

impl StreamAnnouncement {
    /// Ends it because the stream was deleted, so that it does not linger.
    pub fn withdraw(self) {
        // An edit leaves nothing behind, and a stream's entry that takes no message never lingers.
        for entry in self.0 {
            let (shared, id) = (entry.shared.clone(), entry.id);
            let edit =
                shared.lock().input(|it, now| it.edit(now, id, vec![], vec![Predicate::ALL]));
            let Some(Ok(revision)) = edit else { continue };
            shared.runtime.clone().spawn(async move {
                shared
                    .until(|state| state.subscriptions.has_reached(id, Some(revision)))
                    .await
                    .ok();
                drop(entry);
            });
        }
    }
}

/// Checks a pattern against the node's limits.
pub fn check_pattern(node: &Node, pattern: &str) -> Result<(), Error> {
    node.inner.shared.settings.pattern(pattern).map(drop).map_err(Error::bad_topic)
}

/// A stored message as a subscription would yield it. It shares the topic of `previous` if that is
/// equal. `None` if `topic` is not a topic.
pub fn message(
    topic: &str,
    id: engine::MessageId,
    envelope: &Bytes,
    payload: Bytes,
    previous: Option<&Message>,
) -> Option<Message> {
    let topic = match previous {
        Some(previous) if previous.topic() == topic => previous.topic.clone(),
        _ => Topic::new(topic).ok()?,
    };
    let content = Content::decode(envelope, payload);
    Some(Message { topic, pattern: None, id: MessageId(id), content, response_handle: None })
}

/// A gap.
pub fn gap(publisher: Option<engine::NodeId>, missed: Option<u64>) -> Gap {
    Gap::new(engine::Gap { publisher, missed })
}

/// The public form of an id.
pub fn node_id(id: engine::NodeId) -> NodeId {
    NodeId(id)
}

/// The reverse of [`node_id`].
pub fn raw_node_id(id: NodeId) -> engine::NodeId {
    id.0
}
