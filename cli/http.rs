//! `--http`: the gateway, on threads of its own so that no number of clients starves the node.
//!
//! Every command ends through [`Http::stop`], so its gateway and its node always stop in the same order.

use std::{net::SocketAddr, thread, time::Duration};

use rootcast::{DirectMessage, Node};
use rootcast_gateway::{Gateway, Options, Reloader, Routes, SetupError};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};

use crate::failure::Failure;

const MAX_THREADS: usize = 4;

/// A command's gateway. Without `--http` there is none, and each call skips the gateway's part.
#[derive(Default)]
pub struct Http(Option<(Gateway, Runtime)>);

impl Http {
    /// Call it before the join, so that a bad address is found at once and `/healthz` reports the wait.
    pub async fn start(
        address: Option<String>,
        options: Options,
        routes: Routes,
    ) -> Result<Self, Failure> {
        let Some(address) = address else { return Ok(Self(None)) };
        // The usual soft limit is 1,024 descriptors. If it cannot be raised, the gateway runs with
        // that many.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build();
        let runtime = runtime.map_err(Failure::cannot_start)?;
        let bound = runtime.spawn(async move { Gateway::bind(&address, options, routes).await });
        let failure = match bound.await {
            Ok(Ok(gateway)) => return Ok(Self(Some((gateway, runtime)))),
            Ok(Err(error @ SetupError::Bind(..))) => Failure::Other(error.to_string()),
            Ok(Err(error)) => Failure::Usage(error.to_string()),
            Err(error) => Failure::Other(error.to_string()),
        };
        runtime.shutdown_background();
        Err(failure)
    }

    fn gateway(&self) -> Option<&Gateway> {
        self.0.as_ref().map(|(gateway, _)| gateway)
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.gateway().map(Gateway::address)
    }

    pub fn reloader(&self) -> Option<Reloader> {
        self.gateway().map(Gateway::reloader)
    }

    /// For a command that leaves its node's direct messages to the gateway.
    pub fn serve(&self, node: &Node) {
        self.serve_sharing(node);
        self.gateway().inspect(|gateway| gateway.read_inbox(node));
    }

    /// For a command that reads them itself, and [shares](Self::share) each.
    pub fn serve_sharing(&self, node: &Node) {
        self.gateway().inspect(|gateway| gateway.attach(node));
    }

    pub fn share(&self, message: &DirectMessage) {
        self.gateway().inspect(|gateway| gateway.share(message));
    }

    /// Runs `leave`, which shuts the node down, in the middle of the [gateway's stop](Gateway::stop).
    /// The clients' work may first take up to `timeout` to finish.
    pub async fn stop<T>(&self, timeout: Duration, leave: impl Future<Output = T>) -> T {
        match self.gateway() {
            Some(gateway) => gateway.stop(timeout, leave).await,
            None => leave.await,
        }
    }
}

impl Drop for Http {
    /// Dropping a runtime blocks, and tokio panics if that happens within another runtime.
    fn drop(&mut self) {
        if let Some((_, runtime)) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
