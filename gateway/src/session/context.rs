//! What all sessions of one gateway share: the node, the tokens and the gateway-wide quotas.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use rootcast::{Node, Settings};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{inbox::SharedInbox, leases::Leases};
use crate::{ClientError, Limits, Options, shutdown::Shutdown, tokens::TokenTable};

/// The most that a client may ask to wait.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// A share of a quota, given back when it is dropped.
pub(crate) type Permit = OwnedSemaphorePermit;

/// The node's clients of the stores. All sessions use clones of them, and so share what is known of
/// each store's leader.
#[derive(Clone)]
pub(crate) struct StoreClients {
    pub stores: rootcast_store::Client,
    pub streams: rootcast_stream::Client,
    pub spaces: rootcast_space::Client,
}

/// What all clients of a gateway share. It is the state of the gateway's routes.
pub struct SessionContext {
    pub(crate) settings: Settings,
    pub(crate) limits: Limits,
    pub(crate) shutdown: Shutdown,
    pub(crate) inbox: SharedInbox,
    pub(crate) tokens: TokenTable,
    pub(crate) leases: Arc<Leases>,
    /// Set once the node has joined.
    node: OnceLock<Node>,
    clients: OnceLock<StoreClients>,
    default_timeout: Duration,
    connections: Arc<Semaphore>,
    patterns: Arc<Semaphore>,
    evict: Box<dyn Fn() -> bool + Send + Sync>,
}

impl SessionContext {
    /// When patterns run out, `evict` is called to end one session that has no connection. It
    /// returns whether there was one.
    pub(crate) fn new(
        options: Options,
        shutdown: Shutdown,
        evict: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            settings: options.settings,
            limits: options.limits,
            leases: Arc::new(Leases::new(shutdown.clone())),
            shutdown,
            inbox: SharedInbox::default(),
            node: OnceLock::new(),
            clients: OnceLock::new(),
            tokens: TokenTable::new(options.tokens),
            default_timeout: options.timeout,
            connections: Semaphore::new(options.limits.max_connections).into(),
            patterns: Semaphore::new(options.limits.max_subscriptions).into(),
            evict: Box::new(evict),
        }
    }

    /// Returns false, and does nothing, if there is a node already.
    pub(crate) fn attach(&self, node: &Node) -> bool {
        self.node.set(node.clone()).is_ok()
    }

    pub(crate) fn node(&self) -> Result<&Node, ClientError> {
        self.node.get().ok_or(ClientError::NotJoined)
    }

    pub(crate) fn clients(&self) -> Result<&StoreClients, ClientError> {
        let node = self.node()?;
        Ok(self.clients.get_or_init(|| StoreClients {
            stores: rootcast_store::Client::new(node),
            streams: rootcast_stream::Client::new(node),
            spaces: rootcast_space::Client::new(node),
        }))
    }

    /// The timeout that the client asked for, or else the gateway's default.
    pub(crate) fn timeout(&self, asked: Option<Duration>) -> Result<Duration, ClientError> {
        match asked {
            Some(asked) if asked > MAX_TIMEOUT => Err(ClientError::TimeoutTooLong),
            asked => Ok(asked.unwrap_or(self.default_timeout)),
        }
    }

    /// Bounds the wait for a subscription, a responder or an edit.
    pub(super) async fn wait_in_force<T>(
        &self,
        call: impl Future<Output = Result<T, rootcast::Error>>,
    ) -> Result<T, ClientError> {
        let outcome = rootcast_clock::timeout(self.default_timeout, call).await;
        Ok(outcome.map_err(|_| ClientError::NotInForce(self.default_timeout))??)
    }

    /// `None` at the limit.
    pub(crate) fn reserve_connection(&self) -> Option<Permit> {
        self.connections.clone().try_acquire_owned().ok()
    }

    pub(super) fn reserve_patterns(&self, count: usize) -> Result<Permit, ClientError> {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        loop {
            match self.patterns.clone().try_acquire_many_owned(count) {
                Ok(permit) => return Ok(permit),
                Err(_) if (self.evict)() => {}
                Err(_) => {
                    return Err(ClientError::GatewayPatternLimit(self.limits.max_subscriptions));
                }
            }
        }
    }

    /// How many connections are open, and how many patterns their clients have.
    pub(crate) fn load(&self) -> (usize, usize) {
        (
            self.limits.max_connections - self.connections.available_permits(),
            self.limits.max_subscriptions - self.patterns.available_permits(),
        )
    }
}
