//! `--http`: the gateway, on threads of its own so that no number of clients starves the node.

use std::{net::SocketAddr, thread, time::Duration};

use rootcast::{DirectMessage, Node};
use rootcast_gateway::{Gateway, Routes, SetupError};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};

use crate::{config::Config, failure::Failure};

const MAX_THREADS: usize = 4;

/// A command's gateway. Without `--http` there is none, and each call does nothing.
#[derive(Default)]
pub struct Http(Option<(Gateway, Runtime)>);

impl Http {
    /// Before the join, so that a bad address is found at once and `/healthz` can tell of the wait.
    pub async fn start(config: &Config, routes: Routes) -> Result<Self, Failure> {
        let Some(address) = config.http_address.clone() else { return Ok(Self(None)) };
        // The usual soft limit is 1,024 descriptors. If it cannot be raised, the gateway runs with
        // that many.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build();
        let runtime = runtime.map_err(Failure::cannot_start)?;
        let options = config.gateway.clone();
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

    /// Before the node leaves: refuses new work, and lets what is under way finish for up to `timeout`.
    pub async fn drain(&self, timeout: Duration) {
        if let Some(gateway) = self.gateway() {
            gateway.drain(timeout).await;
        }
    }

    /// After the node has left, so that clients get their last receipts and messages.
    pub async fn close(&self) {
        if let Some(gateway) = self.gateway() {
            gateway.close().await;
        }
    }
}

impl Drop for Http {
    /// To drop a runtime would block, which the command's own runtime forbids.
    fn drop(&mut self) {
        if let Some((_, runtime)) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
