//! The handle of a running replica.

use std::{fmt, sync::Arc};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use rootcast::{Node, internal};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::DataFolder;
use crate::{
    Error, ErrorKind,
    replica::{ReplicaExit, ReplicaTask},
    service::Service,
};

/// The options of a [`Replica`].
#[must_use = "a builder does nothing until it is started"]
pub struct ReplicaBuilder {
    folder: DataFolder,
    replicas: Option<u8>,
    services: Vec<Arc<dyn Service>>,
}

impl ReplicaBuilder {
    /// How many voters the store is to have: 1, 3 or 5. An empty folder founds a store only if it is
    /// told this, and otherwise waits to join one. A store that has fewer grows to this many.
    pub fn replicas(self, replicas: u8) -> Self {
        Self { replicas: Some(replicas), ..self }
    }

    /// Adds a kind of data, such as `rootcast_stream::service`. Give every replica the same.
    pub fn service(mut self, service: Arc<dyn Service>) -> Self {
        self.services.push(service);
        self
    }

    /// Starts the replica on a member, in a task of the current runtime. It returns at once; await
    /// [`Replica::ready`].
    pub fn start(self, node: &Node) -> Result<Replica, Error> {
        let Self { folder: DataFolder { name, folder, opened }, replicas, services } = self;
        if replicas.is_some_and(|count| ![1, 3, 5].contains(&count)) {
            return Err(ErrorKind::Invalid.because("a store has 1, 3 or 5 replicas"));
        } else if node.local_addr().is_none() {
            return Err(ErrorKind::Invalid
                .because("a replica needs a node that listens, and this is a guest"));
        }
        let runtime =
            tokio::runtime::Handle::try_current().map_err(|it| ErrorKind::Invalid.because(it))?;
        let ((is_ready, readiness), stopping) = (watch::channel(false), CancellationToken::new());
        let context = format!("the replica in {}", folder.path().display());
        let (network, wanted_voters) = (internal::store_network(node), replicas.unwrap_or(0));
        let task = ReplicaTask {
            name,
            folder,
            wanted_voters,
            network,
            services,
            is_ready,
            stopping: stopping.clone(),
        };
        let (node_stopped, stop) = (internal::stopped(node), stopping.clone());
        let stop_with_node = async move {
            node_stopped.await;
            stop.cancel();
            std::future::pending().await
        };
        let running = runtime.spawn(async move {
            tokio::select! {
                exit = task.run(opened) => exit.map_err(|error| error.in_context(context)),
                never = stop_with_node => never,
            }
        });
        let exit = running.map(|exit| exit.map_err(|error| ErrorKind::ShutDown.because(error))?);
        Ok(Replica {
            readiness,
            exit: exit.boxed().shared(),
            _stop: stopping.clone().drop_guard(),
            stopping,
        })
    }
}

/// One replica of a store, which runs in the background. Dropping it, or stopping its node, stops it.
#[must_use = "dropping a replica stops it"]
pub struct Replica {
    readiness: watch::Receiver<bool>,
    exit: Shared<BoxFuture<'static, Result<ReplicaExit, Error>>>,
    stopping: CancellationToken,
    _stop: DropGuard,
}

impl Replica {
    /// Begins to describe the replica of a folder.
    pub fn builder(folder: DataFolder) -> ReplicaBuilder {
        ReplicaBuilder { folder, replicas: None, services: Vec::new() }
    }

    /// Waits until the store takes writes and knows this replica. That needs a majority, and so may take
    /// any time. It fails if the replica stops first, with [`ErrorKind::NotFound`] if it was removed.
    ///
    /// Cancel-safe.
    pub async fn ready(&self) -> Result<(), Error> {
        if self.readiness.clone().wait_for(|is_ready| *is_ready).await.is_ok() {
            return Ok(());
        }
        Err(match self.stopped().await? {
            ReplicaExit::Removed => {
                ErrorKind::NotFound.because("this replica was removed from its store")
            }
            ReplicaExit::ShutDown => ErrorKind::ShutDown.because("the replica has stopped"),
        })
    }

    /// Waits until the replica has stopped and has released its folder, and says why it stopped.
    ///
    /// Cancel-safe.
    pub async fn stopped(&self) -> Result<ReplicaExit, Error> {
        self.exit.clone().await
    }

    /// Stops the replica. If it leads, it first hands over to another. Call it before the node's own
    /// shutdown. It fails if the replica had already stopped with an error.
    ///
    /// Cancel-safe: once begun, the stop goes on in the background.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.stopping.cancel();
        self.stopped().await.map(drop)
    }
}

impl fmt::Debug for ReplicaBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplicaBuilder")
            .field("folder", &self.folder)
            .field("replicas", &self.replicas)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replica")
            .field("is_ready", &*self.readiness.borrow())
            .finish_non_exhaustive()
    }
}
