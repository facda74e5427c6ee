//! The handle that an application holds. Each call is an input to the engine, and perhaps a wait
//! for the driver to pass the result back. Most calls are in the sibling modules.

use std::{
    fmt,
    net::SocketAddr,
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, AtomicUsize},
    },
    time::Duration,
};

use rootcast_engine::{Scope, custom_filters::PublisherFilters};
use tokio::sync::watch;

use super::store_network::StoreNetwork;
use crate::{
    Content, Error, NodeId, Secret, Stats,
    custom::Registry,
    net::{Tasks, TrafficMeter, gather_secrets},
    runtime::state::{NodePhase, SharedNode, TopicNamespace},
};

/// A shutdown that has waited this long for a queue group or a store says so.
const SLOW_LEAVE: Duration = Duration::from_secs(1);

/// One node of a cluster: a member if it listens, and otherwise a guest.
///
/// Clones are cheap and share the node. Dropping the last one begins an orderly leave in the
/// background, which ends the node's subscriptions; call [`shutdown`](Self::shutdown) to wait for
/// it, as a program must before it exits.
#[derive(Clone)]
pub struct Node {
    pub(super) inner: Arc<NodeInner>,
    pub(super) namespace: TopicNamespace,
}

/// The state that the clones of a [`Node`] share. The node leaves when this is dropped.
pub(crate) struct NodeInner {
    pub(crate) name: Arc<str>,
    pub(crate) secrets: AssertUnwindSafe<watch::Sender<Vec<Secret>>>,
    /// Held while the cluster is asked for a node's name.
    pub(crate) name_search: AssertUnwindSafe<tokio::sync::Mutex<()>>,
    pub(crate) leave_timeout: Duration,
    pub(crate) shared: Arc<SharedNode>,
    pub(crate) store_network: AssertUnwindSafe<Arc<StoreNetwork>>,
    pub(crate) traffic: Arc<TrafficMeter>,
    pub(crate) tasks: Tasks,
    /// The total cost of all publishes, which decides when one yields to other tasks.
    pub(crate) publish_cost: AtomicUsize,
    pub(crate) last_session: AtomicU64,
    pub(crate) registry: Registry,
    /// `None` if no custom filter or trigger is registered.
    pub(crate) publisher_filters: Option<Mutex<PublisherFilters<Content>>>,
}

impl Drop for NodeInner {
    fn drop(&mut self) {
        self.shared.leave(self.leave_timeout);
        // A node whose start was cancelled has no trees to hand over, so it just stops.
        if self.shared.lock().phase == NodePhase::Joining {
            self.tasks.cancel();
        }
    }
}

impl Node {
    /// The same node, for the topics that start with `$` and no others. They belong to rootcast's own
    /// layers, such as tuple spaces: no pattern matches them, and no gateway reaches them. A
    /// subscription or a responder has exactly one.
    #[must_use]
    pub fn reserved(&self) -> Self {
        Self { inner: self.inner.clone(), namespace: TopicNamespace::Reserved }
    }

    /// This node's id, which is new at each start unless it has a [key file](crate::Builder::key_file).
    pub fn id(&self) -> NodeId {
        NodeId(self.inner.shared.me.id)
    }

    /// This node's [name](crate::Builder::name).
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// Replaces the node's [secrets](crate::Builder::secret) with one or two others. A peer that holds
    /// one of them notices nothing, and any other loses its connection.
    ///
    /// It fails, and changes nothing, if the node would go from having a secret to having none, or the
    /// reverse.
    pub fn set_secrets(&self, secrets: impl IntoIterator<Item = Secret>) -> Result<(), Error> {
        let secrets = gather_secrets(secrets.into_iter().collect(), &[])?;
        if secrets.is_empty() != self.inner.secrets.borrow().is_empty() {
            let reason = "a running node cannot be given its first secret, or lose its last".into();
            return Err(Error::BadSettings { names: vec!["secret"], reason });
        }
        self.inner.secrets.send_replace(secrets);
        Ok(())
    }

    /// The address that a member listens on, or `None` for a guest.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.inner.shared.me.addr
    }

    /// The address that peers are told to dial, or `None` for a guest.
    ///
    /// It has a wildcard IP if the member listens on one, was not told what to
    /// [advertise](crate::Builder::advertise), and joined through no other host. Each peer then takes the IP
    /// that it sees.
    pub fn advertised_addr(&self) -> Option<SocketAddr> {
        self.inner.shared.lock().advertised
    }

    /// The longest payload that can be published or sent, in bytes.
    pub fn max_payload(&self) -> usize {
        self.inner.shared.settings.max_payload
    }

    /// Whether this node considers itself the root of the topic's tree. A guest never does.
    pub fn is_root(&self, topic: &str) -> Result<bool, Error> {
        let mut state = self.inner.shared.lock();
        let scope = Scope::Topic(state.topic(topic, self.namespace)?);
        Ok(!state.phase.is_over() && state.engine.is_root(&scope))
    }

    /// The node's counters. They can still be read after it has stopped.
    pub fn stats(&self) -> Stats {
        let state = self.inner.shared.lock();
        Stats {
            counters: state.engine.counters(),
            traffic: self.inner.traffic.counts(),
            receipt_latency: state.receipt_latency.clone(),
        }
    }

    /// Leaves the cluster, for every clone: waits for the receipts of what was published, up to the
    /// [leave timeout](crate::Builder::leave_timeout), hands the node's trees over and notifies its peers.
    /// The port is free when it returns.
    ///
    /// It may be called again. It fails only if the node was aborted before it had left.
    ///
    /// Cancel-safe: once begun, the leave goes on in the background.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.inner.shared.leave(self.inner.leave_timeout);
        let warn_if_slow = async {
            self.inner.shared.timer(SLOW_LEAVE).await;
            let group = self.inner.shared.lock().engine.awaited_group(None).map(str::to_owned);
            if let Some(group) = group {
                tracing::warn!("the shutdown is waiting for a worker of the queue group {group:?}");
            }
            let stream = self.inner.shared.lock().engine.awaited_stream(None).map(str::to_owned);
            if let Some(stream) = stream {
                tracing::warn!("the shutdown is waiting for the store of the stream {stream:?}");
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = self.inner.tasks.ended() => {}
            () = warn_if_slow => {}
        }
        match self.inner.shared.lock().phase {
            NodePhase::Left => Ok(()),
            _ => Err(Error::ShutDown),
        }
    }

    /// Stops without notifying any peer, as a crash would. The port is free when it returns.
    ///
    /// Cancel-safe: once begun, the node stops.
    pub async fn abort(&self) {
        self.inner.shared.stop(NodePhase::Aborted);
        self.inner.tasks.cancel();
        self.inner.tasks.ended().await;
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("id", &self.id()).field("addr", &self.local_addr()).finish()
    }
}
