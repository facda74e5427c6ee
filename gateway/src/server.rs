//! The gateway as its program sees it: it binds, is given a node, and stops with that node.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join;
use rootcast::{DirectMessage, Node};
use rootcast_clock::timeout;
use tokio::{net::lookup_host, runtime::Handle};
use tokio_rustls::TlsAcceptor;

use crate::{
    Options, SessionContext, SetupError,
    descriptors::Acceptor,
    http::guard::{CurrentGuard, OriginGuard},
    listener::{HttpService, LINGER, listen},
    lock,
    routes::{self, RouteState, Routes},
    tls,
};

/// Serves one node over HTTP. Dropping it ends its connections without the drain of [`stop`](Self::stop).
pub struct Gateway {
    state: RouteState,
    address: SocketAddr,
    runtime: Handle,
    reloader: Reloader,
}

/// Replaces the tokens, origins, hosts and certificate of a running gateway.
#[derive(Clone)]
pub struct Reloader {
    listening: Listening,
    context: Arc<SessionContext>,
    guard: CurrentGuard,
    tls: Option<Arc<Mutex<TlsAcceptor>>>,
}

/// What stays as the gateway was started.
#[derive(Clone)]
struct Listening {
    address: String,
    is_loopback: bool,
    is_open: bool,
    is_https: bool,
}

impl Listening {
    /// Checks the options, and reads the certificate.
    fn prepare(
        &self,
        options: &Options,
    ) -> Result<(Arc<OriginGuard>, Option<TlsAcceptor>), SetupError> {
        if !self.is_loopback && options.tokens.is_empty() && !self.is_open {
            return Err(SetupError::NeedsOpen(self.address.clone()));
        }
        let guard = OriginGuard::new(&self.address, (self.is_loopback, self.is_https), options)?;
        let tls = options.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
        Ok((guard.into(), tls))
    }
}

impl Reloader {
    /// Closes the clients whose token is gone, or allows less of what they may have open. After an
    /// error nothing has changed. It blocks while it reads the certificate.
    pub fn reload(&self, options: &Options) -> Result<(), SetupError> {
        // A file that was emptied by mistake must not let everybody in.
        if options.tokens.is_empty() && self.context.tokens.authenticate(None).is_none() {
            return Err(SetupError::LastTokenRemoved);
        }
        let (guard, tls) = self.listening.prepare(options)?;
        self.context.tokens.replace(options.tokens.clone());
        *lock(&self.guard) = guard;
        if let Some((current, tls)) = self.tls.as_ref().zip(tls) {
            *lock(current) = tls;
        }
        Ok(())
    }
}

impl Gateway {
    /// Listens, on the runtime that calls it. Until it has a [node](Self::attach) it answers 503.
    pub async fn bind(address: &str, options: Options, more: Routes) -> Result<Self, SetupError> {
        let found = lookup_host(address).await.and_then(|all| {
            all.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound.into())
        });
        let found = found.map_err(|error| SetupError::BadAddress(address.into(), error))?;
        let listening = Listening {
            address: address.into(),
            is_loopback: found.ip().to_canonical().is_loopback(),
            is_open: options.open,
            is_https: options.tls.is_some(),
        };
        let (guard, tls) = listening.prepare(&options)?;
        let (guard, tls) = (Arc::new(Mutex::new(guard)), tls.map(|tls| Arc::new(Mutex::new(tls))));
        let (listener, address) =
            listen(found).map_err(|error| SetupError::Bind(address.into(), error))?;

        let state = RouteState::new(options);
        let router = routes::all(&state, guard.clone(), more);
        let service = HttpService { tls: tls.clone(), router, context: state.context.clone() };
        state.context.shutdown.spawn(service.accept(Acceptor::new(listener)));
        let reloader = Reloader { listening, context: state.context.clone(), guard, tls };
        Ok(Self { state, address, runtime: Handle::current(), reloader })
    }

    /// A handle that can be used from any thread.
    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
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
    ///    that are still open after that are aborted, and consumers' jobs are given back.
    /// 2. `leave` runs, which shuts the node down. Clients still get their last receipts and messages.
    /// 3. Every connection ends, after a moment in which to write what has arrived for it.
    pub async fn stop<T>(&self, limit: Duration, leave: impl Future<Output = T>) -> T {
        let shutdown = &self.state.context.shutdown;
        if timeout(limit, shutdown.drain()).await.is_err() && !limit.is_zero() {
            tracing::warn!("the gateway stops with clients' work unfinished after {limit:?}");
        }
        let RouteState { spaces, context, .. } = &self.state;
        let _ = timeout(LINGER, join(spaces.abort_and_undo(), context.leases.close_all())).await;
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
