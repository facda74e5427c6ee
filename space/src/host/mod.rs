//! Serving a store. The [RPC server](rpc_server) takes requests and checks passwords on the node's
//! runtime. The [store thread](store_thread) does everything else, one job at a time.

mod activity;
mod authenticator;
mod call;
mod catalogue;
mod commit;
mod leases;
mod reading;
mod rights;
mod rpc_server;
mod state;
mod store_thread;
mod takes;
#[cfg(test)]
mod tests;
mod transactions;
mod tuples;
mod users;
mod versions;
mod waiters;

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use rootcast::Node;

use self::{rpc_server::RpcServer, state::HostState, store_thread::StoreThread};
use crate::{
    Error, Store,
    error::invalid,
    limits::{MAX_ANSWER, MAX_TIMEOUT, RENEWAL_INTERVAL, check_name_of},
    wire::Login,
};

/// Serves all the spaces of one [`Store`] through a node. Dropping it stops that.
pub struct Host {
    server: Arc<RpcServer>,
    created: Vec<String>,
}

/// Describes a [`Host`].
///
/// ```
/// use rootcast_space::{Client, ErrorKind, Host, Right, Store};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// # let node = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
/// let builder = Host::builder(Store::open(&folder)?).space("jobs");
/// let host = builder.rights(true).admin("ann", "sesame").start(&node).await?;
///
/// let bo = Client::new(&node).with_user("bo", "his own");
/// assert_eq!(bo.open("jobs").await.unwrap_err().kind(), ErrorKind::Forbidden);
/// let ann = Client::new(&node).with_user("ann", "sesame");
/// ann.open("jobs").await?.grant("bo", Right::Read).await?;
/// bo.open("jobs").await?;
/// # host.shutdown().await;
/// # Ok(node.shutdown().await?)
/// # }
/// ```
#[must_use = "a builder does nothing until it is started"]
pub struct HostBuilder {
    store: Store,
    spaces: BTreeSet<String>,
    admins: Vec<Login>,
    config: HostConfig,
}

/// The settings from the host's builder. They are not stored.
#[derive(Clone, Debug)]
struct HostConfig {
    has_rights: bool,
    admins: BTreeSet<String>,
    spectators: BTreeSet<String>,
    lease: Duration,
}

impl Host {
    /// Begins to describe a host.
    pub fn builder(store: Store) -> HostBuilder {
        let (spaces, admins, spectators) = Default::default();
        let lease = Duration::from_secs(10);
        let config = HostConfig { has_rights: false, admins: BTreeSet::new(), spectators, lease };
        HostBuilder { store, spaces, admins, config }
    }

    /// The spaces that were [named](HostBuilder::space) to its builder and that the store lacked, sorted.
    pub fn created_spaces(&self) -> &[String] {
        &self.created
    }

    /// Answers the calls that it has begun, and closes the store. Open transactions are aborted.
    /// Call it before the node's own `shutdown`.
    ///
    /// Cancel-safe: the host stops all the same.
    pub async fn shutdown(self) {
        self.server.close().await;
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.server.abandon();
    }
}

impl HostBuilder {
    /// Creates this space, unless the store has it. Repeatable.
    pub fn space(mut self, name: impl Into<String>) -> Self {
        self.spaces.insert(name.into());
        self
    }

    /// Switches [rights](crate::Right) on. Without them everyone may use every space, and needs no
    /// user. Granting, revoking and managing users need their rights either way.
    pub fn rights(mut self, are_on: bool) -> Self {
        self.config.has_rights = are_on;
        self
    }

    /// Gives this user that password, and makes it an admin while this host runs. Repeatable.
    pub fn admin(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        let login = Login { user: user.into(), password: password.into() };
        self.config.admins.insert(login.user.clone());
        self.admins.push(login);
        self
    }

    /// With rights on, this user cannot create spaces or versions. Repeatable.
    pub fn spectator(mut self, user: impl Into<String>) -> Self {
        self.config.spectators.insert(user.into());
        self
    }

    /// How long a client may be silent before its transactions are aborted and its iterators closed.
    /// From 2 s to an hour; the default is 10 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.config.lease = lease;
        self
    }

    /// Checks it as [`start`](Self::start) would, without a node.
    pub fn check(&self) -> Result<(), Error> {
        self.spaces.iter().try_for_each(|name| check_name_of("space", name))?;
        self.config.spectators.iter().try_for_each(|name| check_name_of("user", name))?;
        self.admins.iter().try_for_each(Login::check)?;
        match (2 * RENEWAL_INTERVAL..=MAX_TIMEOUT).contains(&self.config.lease) {
            true => Ok(()),
            false => Err(invalid("a lease is from 2 s to an hour")),
        }
    }

    /// Returns once clients can reach every space. It fails with
    /// [`SeveralHosts`](crate::ErrorKind::SeveralHosts) if another live host has one of their names.
    ///
    /// Cancel-safe: a cancelled call leaves no host.
    pub async fn start(self, node: &Node) -> Result<Host, Error> {
        self.check()?;
        if node.max_payload() < MAX_ANSWER {
            return Err(invalid("a host's node needs a max_payload of at least 5 MiB"));
        }
        let Self { store, mut spaces, admins, config } = self;
        let (node, store_id) = (node.reserved(), store.id);
        let mut state = HostState::new(store, config);
        state.restore_prepared().map_err(crate::store::StoreError::into_error)?;
        let store_thread = StoreThread::start(state, node.clone())?;
        let mut host =
            Host { server: RpcServer::new(node, store_id, store_thread), created: Vec::new() };
        let server = &host.server;
        let started = async {
            for admin in admins {
                server.authenticator.set(admin, &server.store_thread).await?;
            }
            let stored = server.store_thread.run(|state| state.store.spaces()).await?;
            host.created.extend(spaces.iter().filter(|name| !stored.contains(name)).cloned());
            spaces.extend(stored);
            try_join_all(spaces.iter().map(|name| server.claim(name))).await?;
            let create = move |state: &mut HostState| {
                spaces.iter().try_for_each(|it| state.ensure_space(it))
            };
            server.store_thread.run(create).await?;
            // This fails only if the first maintenance run shares its batch and fails. Maintenance
            // is then retried, so the error can be ignored.
            let _ = server.store_thread.run(HostState::begin_maintenance).await;
            server.open().await
        };
        match started.await {
            Ok(()) => Ok(host),
            Err(error) => {
                // Shut down before returning, so that the folder is unlocked.
                host.shutdown().await;
                Err(error)
            }
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").finish_non_exhaustive()
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").field("spaces", &self.spaces).finish_non_exhaustive()
    }
}
