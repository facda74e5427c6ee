//! The gateway as its program sees it: it binds, is given a node, and stops with that node.

use std::{io, net::SocketAddr, time::Duration};

use rootcast::{DirectMessage, Node};
use rootcast_clock::timeout;
use tokio::{net::lookup_host, runtime::Handle};

use crate::{
    Options, SetupError,
    descriptors::Acceptor,
    http::guard::OriginGuard,
    listener::{HttpService, LINGER, listen},
    routes::{self, RouteState, Routes},
    tls,
};

/// Serves one node over HTTP. Dropping it ends its connections without the drain of [`stop`](Self::stop).
pub struct Gateway {
    state: RouteState,
    address: SocketAddr,
    runtime: Handle,
}

impl Gateway {
    /// Listens, on the runtime that calls it. Until it has a [node](Self::attach) it answers 503.
    pub async fn bind(address: &str, options: Options, more: Routes) -> Result<Self, SetupError> {
        let found = lookup_host(address).await.and_then(|all| {
            all.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound.into())
        });
        let found = found.map_err(|error| SetupError::BadAddress(address.into(), error))?;
        let is_loopback = found.ip().to_canonical().is_loopback();
        if !is_loopback && options.tokens.is_empty() && !options.open {
            return Err(SetupError::NeedsOpen(address.into()));
        }
        let guard = OriginGuard::new(address, is_loopback, &options)?;
        let tls = options.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
        let (listener, address) =
            listen(found).map_err(|error| SetupError::Bind(address.into(), error))?;

        let state = RouteState::new(options);
        let router = routes::all(&state, guard, more);
        let service = HttpService { tls, router, context: state.context.clone() };
        state.context.shutdown.spawn(service.accept(Acceptor::new(listener)));
        Ok(Self { state, address, runtime: Handle::current() })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Attaches the node, which must have joined. Later calls are ignored.
    pub fn attach(&self, node: &Node) {
        if self.state.context.attach(node) {
            let _entered = self.runtime.enter();
            self.state.context.shutdown.spawn(self.state.history.clone().record(node.clone()));
        }
    }

    /// Copies a direct message that the program has read to the clients that asked for them.
    pub fn share(&self, message: &DirectMessage) {
        self.state.context.inbox.share(message);
    }

    /// For a program that does not read its node's direct messages: reads them while a client wants them.
    pub fn read_inbox(&self, node: &Node) {
        let (context, messages) = (self.state.context.clone(), node.direct_messages());
        let _entered = self.runtime.enter();
        self.state.context.shutdown.spawn(async move { context.inbox.read(messages).await });
    }

    /// Stops the gateway and its node, in this order:
    ///
    /// 1. New work is refused, and the work under way may take up to `limit` to finish. Transactions
    ///    that are still open after that are aborted.
    /// 2. `leave` runs, which shuts the node down. Clients still get their last receipts and messages.
    /// 3. Every connection ends, after a moment in which to write what has arrived for it.
    pub async fn stop<T>(&self, limit: Duration, leave: impl Future<Output = T>) -> T {
        let shutdown = &self.state.context.shutdown;
        if timeout(limit, shutdown.drain()).await.is_err() && !limit.is_zero() {
            tracing::warn!("the gateway stops with clients' work unfinished after {limit:?}");
        }
        let _ = timeout(LINGER, self.state.spaces.abort_and_undo()).await;
        let left = leave.await;
        let _ = timeout(LINGER, shutdown.close()).await;
        left
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.state.context.shutdown.closing.cancel();
    }
}
