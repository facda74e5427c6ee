//! A store of one replica that keeps tuple spaces.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use rootcast::{Node, internal};
use rootcast_store::{Replica, service::Service};

use crate::{
    Error, ErrorKind, HostSettings, Store,
    error::from_store_error,
    limits::{MAX_SPACES, check_name_of, limit_exceeded},
    service::refuse_other_hosts,
};

/// Serves all the spaces of one [`Store`] through a node. Dropping it stops that.
pub struct Host {
    replica: Replica,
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
    settings: HostSettings,
    services: Vec<Arc<dyn Service>>,
}

impl Host {
    /// Begins to describe a host.
    pub fn builder(store: Store) -> HostBuilder {
        let (spaces, settings, services) = Default::default();
        HostBuilder { store, spaces, settings, services }
    }

    /// The spaces that were [named](HostBuilder::space) to its builder and that the store lacked, sorted.
    pub fn created_spaces(&self) -> &[String] {
        &self.created
    }

    /// Waits until the host has stopped by itself, as it does when it finds its files damaged or its node
    /// has stopped, and says why.
    ///
    /// Cancel-safe.
    pub async fn stopped(&self) -> Error {
        let ended = || ErrorKind::ShutDown.because("the host has stopped");
        self.replica.stopped().await.map_or_else(from_store_error, |_| ended())
    }

    /// Closes the store. Open transactions are aborted, and clients repeat the calls that were under way.
    /// Call it before the node's own `shutdown`.
    ///
    /// Cancel-safe: the host stops all the same.
    pub async fn shutdown(self) {
        if let Err(error) = self.replica.shutdown().await {
            tracing::warn!("{error}");
        }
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
    pub fn rights(self, are_on: bool) -> Self {
        Self { settings: self.settings.rights(are_on), ..self }
    }

    /// Gives this user that password, and makes it an admin while this host runs. Repeatable.
    pub fn admin(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { settings: self.settings.admin(user, password), ..self }
    }

    /// With rights on, this user cannot create spaces or versions. Repeatable.
    pub fn spectator(self, user: impl Into<String>) -> Self {
        Self { settings: self.settings.spectator(user), ..self }
    }

    /// How long a client may be silent before its transactions are aborted and its iterators closed.
    /// From 2 s to an hour; the default is 10 s.
    pub fn lease(self, lease: Duration) -> Self {
        Self { settings: self.settings.lease(lease), ..self }
    }

    /// Replaces all that [`rights`](Self::rights), [`admin`](Self::admin), [`spectator`](Self::spectator)
    /// and [`lease`](Self::lease) have set.
    pub fn settings(self, settings: HostSettings) -> Self {
        Self { settings, ..self }
    }

    /// Has its store keep another kind of data too, such as `rootcast_stream::service`.
    pub fn service(mut self, service: Arc<dyn Service>) -> Self {
        self.services.push(service);
        self
    }

    /// Checks it as [`start`](Self::start) would, without a node.
    pub fn check(&self) -> Result<(), Error> {
        self.spaces.iter().try_for_each(|name| check_name_of("space", name))?;
        if self.all_names().len() > MAX_SPACES {
            return Err(limit_exceeded("the host's spaces would be", MAX_SPACES));
        }
        self.settings.check()
    }

    fn all_names(&self) -> Vec<String> {
        self.spaces.union(self.store.names()).cloned().collect()
    }

    /// Returns once clients can reach every space. It needs a member, and fails with
    /// [`SeveralHosts`](crate::ErrorKind::SeveralHosts) if another live host has one of the names.
    ///
    /// Cancel-safe: a cancelled call leaves no host.
    pub async fn start(self, node: &Node) -> Result<Host, Error> {
        self.check()?;
        // A copy of a live store must not start, since the original would give way to it.
        let network = internal::store_network(node);
        refuse_other_hosts(&*network, |_, _| false, &self.all_names()).await?;
        let Self { store, spaces, settings, services } = self;
        let service = settings.service_with(node, spaces).await?;
        let builder = Replica::builder(store.into_folder()).service(service.clone());
        let builder = services.into_iter().fold(builder, |it, service| it.service(service));
        let mut host =
            Host { replica: builder.start(node).map_err(from_store_error)?, created: Vec::new() };
        let started = async {
            host.replica.ready().await.map_err(from_store_error)?;
            host.created = service.created();
            // Another host may have started at the same moment.
            refuse_other_hosts(&*network, |node, _| node == network.id(), &host.created).await
        };
        match started.await {
            Ok(()) => Ok(host),
            Err(error) => {
                // Shut down before returning, so that the folder is unlocked.
                host.replica.shutdown().await.ok();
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
