//! Describing a node, and starting it: check what was given, bind, spawn the driver, await the join.

use std::{panic::AssertUnwindSafe, path::PathBuf, sync::Arc, time::Duration};

use rootcast_engine::{
    Contact, Engine, Incarnation, Settings, StartMode, Time, admission::ClusterName,
    custom_filters::PublisherFilters,
};
use tokio::sync::watch;
use tracing::Instrument;

use super::{
    inspection::warn_when_held_back,
    joining::await_join,
    node::{Node, NodeInner},
    store_network::StoreNetwork,
};
use crate::{
    CustomFilter, Error, FilterIndex, Secret, Trigger,
    custom::Registry,
    net::{
        Admission, Credentials, Endpoint, HostPort, KeyFile, NameKind, NodeIdentity, QuicNetwork,
        Seeds, Tasks, default_node_name, gather_secrets, random,
    },
    runtime::{
        appenders::Appenders,
        driver::Driver,
        state::{SharedNode, TopicNamespace},
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Describes a [`Node`]. Nothing is checked until [`start`](Self::start).
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is started"]
pub struct Builder {
    listen: Option<String>,
    join: Vec<String>,
    advertise: Option<String>,
    cluster: Option<String>,
    name: Option<String>,
    secrets: Vec<Secret>,
    secret_files: Vec<PathBuf>,
    key_file: Option<PathBuf>,
    open: bool,
    join_timeout: Option<Duration>,
    leave_timeout: Duration,
    settings: Settings,
    registry: Registry,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            listen: None,
            join: Vec::new(),
            advertise: None,
            cluster: None,
            name: None,
            secrets: Vec::new(),
            secret_files: Vec::new(),
            key_file: None,
            open: false,
            join_timeout: Some(DEFAULT_TIMEOUT),
            leave_timeout: DEFAULT_TIMEOUT,
            settings: Settings::lan(),
            registry: Registry::default(),
        }
    }
}

impl Node {
    /// Begins to describe a node.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Makes the node a member that listens on `HOST:PORT`; port 0 picks a free one. Without this
    /// it is a guest, which only dials out and has the same API and promises.
    pub fn listen(mut self, address: impl ToString) -> Self {
        self.listen = Some(address.to_string());
        self
    }

    /// Adds the `HOST:PORT` of a member to join through; any one that answers is enough, and names
    /// are resolved anew at each try.
    ///
    /// A member with no join address starts a cluster. One that finds itself in the list starts
    /// alone if nobody else answers, and merges later, so all members can share one list.
    ///
    /// A member that starts a cluster on a fixed port holds receipts back for its first second. If peers
    /// of an earlier process at that address call, receipts are incomplete until it has met them.
    pub fn join(mut self, address: impl ToString) -> Self {
        self.join.push(address.to_string());
        self
    }

    /// The `HOST:PORT` at which peers dial this member, where that is not the address that it listens
    /// on. A name is resolved once, at the start.
    ///
    /// A join address dials it before the member joins; see [`Error::Unreachable`].
    pub fn advertise(mut self, address: impl ToString) -> Self {
        self.advertise = Some(address.to_string());
        self
    }

    /// Names the node's cluster, in 1 to 64 bytes with no control character. The node then refuses
    /// peers with another name or none, even if they have its [secret](Self::secret).
    ///
    /// This keeps two clusters from merging when one takes over an address of the other. A name guards
    /// against mistakes, and is no secret.
    pub fn cluster(mut self, name: impl Into<String>) -> Self {
        self.cluster = Some(name.into());
        self
    }

    /// Names the node for people, in 1 to 128 bytes with no control character. The name shows beside
    /// its id in lists, events and warnings. The default is made of the host's name, the program and
    /// the process id.
    ///
    /// A name is a label: it proves nothing, and need not be unique.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds a secret of the cluster. The node then talks only to peers that prove one of its secrets.
    ///
    /// A node holds at most two, so that a secret can be replaced without downtime: give every node
    /// the new one as well, and then take the old one from each. [`Node::set_secrets`] does that while
    /// it runs.
    pub fn secret(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    /// Adds the [secrets](Self::secret) in a file, which has one or two lines.
    pub fn secret_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.secret_files.push(path.into());
        self
    }

    /// Keeps the node's key, and so its id, in a file: Ed25519 as PKCS#8 in PEM. A missing file is
    /// created with mode 0600, and one that exists is never changed. It is locked while the node runs.
    pub fn key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.key_file = Some(path.into());
        self
    }

    /// Allows addresses other than loopback without a [secret](Self::secret). Traffic is always
    /// encrypted, but anyone who can reach a member can then join its cluster.
    pub fn open(mut self, open: bool) -> Self {
        self.open = open;
        self
    }

    /// How long [`start`](Self::start) tries to join: 10 s by default, and for ever with `None`.
    pub fn join_timeout(mut self, timeout: Option<Duration>) -> Self {
        self.join_timeout = timeout;
        self
    }

    /// How long [`Node::shutdown`] waits for outstanding receipts before it settles them as
    /// incomplete: 10 s by default.
    pub fn leave_timeout(mut self, timeout: Duration) -> Self {
        self.leave_timeout = timeout;
        self
    }

    /// The node's times and limits: [`Settings::lan`](crate::Settings::lan) by default.
    pub fn settings(mut self, settings: crate::Settings) -> Self {
        self.settings = settings.0;
        self
    }

    /// Registers a [`CustomFilter`], so that this node's subscriptions can
    /// [name](crate::Interest::custom_filter) it, and its publishes send nothing that it rejects.
    pub fn custom_filter<F: CustomFilter>(mut self, name: &str) -> Self {
        self.registry.add_filter::<F>(name);
        self
    }

    /// As [`custom_filter`](Self::custom_filter), with an index, so that a publish need not
    /// evaluate every filter.
    pub fn indexed_custom_filter<F: CustomFilter, I: FilterIndex<F>>(mut self, name: &str) -> Self {
        self.registry.add_filter::<F>(name);
        self.registry.add_index::<F, I>(name);
        self
    }

    /// Registers a [`Trigger`], which this node runs as it publishes for the subscriptions that
    /// [name](crate::Interest::trigger) it. For one with a custom filter, register that too.
    pub fn trigger<T: Trigger>(mut self, name: &str) -> Self {
        self.registry.add_trigger::<T>(name);
        self
    }

    /// Starts the node on the current tokio runtime, and returns once it has joined. After an error
    /// the port and the key file are free again.
    ///
    /// Cancel-safe: a cancelled call stops the node, and frees the port soon after.
    pub async fn start(self) -> Result<Node, Error> {
        crate::Settings(self.settings.clone()).check()?;
        let cluster = self.cluster.map(|name| NameKind::Cluster.check(name)).transpose()?;
        let cluster = ClusterName(cluster.unwrap_or_default());
        let name =
            self.name.map_or_else(|| Ok(default_node_name()), |it| NameKind::Node.check(it))?;
        let tasks = Tasks::on_current_runtime()?;
        let listen = self.listen.as_deref().map(HostPort::to_listen_on).transpose()?;
        let join = self.join.iter().map(|address| HostPort::to_dial(address));
        let join = join.collect::<Result<Vec<_>, _>>()?;
        if listen.is_none() && join.is_empty() {
            return Err(Error::NoAddress);
        }
        let advertise = self.advertise.as_deref().map(HostPort::to_dial).transpose()?;
        let (secrets, secret_files) = (self.secrets, self.secret_files);
        let secrets = match secret_files.is_empty() {
            true => gather_secrets(secrets, &[])?,
            false => off_runtime(move || gather_secrets(secrets, &secret_files)).await?,
        };
        let beyond_loopback = self.open || !secrets.is_empty();
        if !beyond_loopback {
            for address in &join {
                address.require_loopback().await?;
            }
        }
        let listen = match listen {
            Some(address) => Some(address.resolve_one(beyond_loopback).await?),
            None => None,
        };
        let advertise = match advertise {
            Some(address) => Some(address.resolve_advertised(listen, beyond_loopback).await?),
            None => None,
        };
        let (identity, key_file) = match self.key_file {
            Some(path) => {
                let (identity, file) = off_runtime(move || KeyFile::open(&path)).await?;
                (identity, Some(file))
            }
            None => (NodeIdentity::generate()?, None),
        };

        let settings = &self.settings;
        let span = tracing::info_span!("node", id = ?identity.id());
        let start = match listen {
            _ if !join.is_empty() => StartMode::Join,
            Some(address) if address.port() != 0 => StartMode::AloneAtKnownAddress,
            _ => StartMode::Alone,
        };
        let incarnation = Incarnation(u64::from_le_bytes(random()?));
        let endpoint = span.in_scope(|| Endpoint::bind(listen, &identity, settings, &tasks))?;
        let me = Contact { id: identity.id(), addr: listen.map(|_| endpoint.local_addr()) };

        let known_as = Contact { addr: advertise.or(me.addr), ..me };
        let mut engine = Engine::new(Time::ZERO, known_as, incarnation, settings.clone(), start);
        let publisher_filters = (!self.registry.is_empty()).then(|| {
            engine.track_opaque_rules();
            PublisherFilters::new((me.id, incarnation), Box::new(self.registry.clone())).into()
        });
        let own_name = Arc::<str>::from(&*name);
        let shared =
            SharedNode::new(engine, (me, own_name.clone()), known_as.addr, advertise.is_some());
        let shared = Arc::new(shared);
        tasks.spawn(warn_when_held_back(shared.clone()).instrument(span.clone()));
        let stray_handler = shared.clone();
        tasks.spawn(endpoint.strays().watch(settings.kill_time(), move || {
            stray_handler.lock().input(Engine::handle_stray_packet);
        }));
        let seeds = Arc::new(Seeds::new(join, beyond_loopback, advertise, settings));
        let secrets = watch::Sender::new(secrets);
        let credentials = Credentials { secrets: secrets.clone(), cluster, name };
        let admission = Admission::new(
            endpoint,
            shared.clone(),
            seeds.clone(),
            credentials,
            incarnation,
            settings,
        );
        let network = QuicNetwork::new(admission, seeds.clone(), settings, &tasks);
        let traffic = network.traffic();
        let store_network =
            Arc::new(StoreNetwork { shared: shared.clone(), channels: network.channels() });
        let appenders = Appenders::new(shared.clone(), store_network.clone(), incarnation);
        let driver = Driver::new(shared.clone(), network, appenders, tasks.clone(), key_file);
        tasks.spawn(driver.run().instrument(span));

        let inner = NodeInner {
            name: own_name,
            secrets: AssertUnwindSafe(secrets),
            name_search: Default::default(),
            leave_timeout: self.leave_timeout,
            shared,
            store_network: AssertUnwindSafe(store_network),
            traffic,
            tasks,
            publish_cost: Default::default(),
            last_session: Default::default(),
            registry: self.registry,
            publisher_filters,
        };
        let node = Node { inner: Arc::new(inner), namespace: TopicNamespace::Ordinary };
        await_join(node, &seeds, self.join_timeout).await
    }
}

/// Runs blocking file I/O on tokio's blocking pool.
async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(Error::setup)?
}
