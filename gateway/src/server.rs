//! The listener: it accepts connections up to a limit, and serves each until the gateway closes.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::Request,
    middleware::Next,
    response::{IntoResponse, Response},
};
use hyper::{server::conn::http1, service::Service};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rootcast::{DirectMessage, Node};
use rootcast_clock::timeout;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream, lookup_host},
    runtime::Handle,
    sync::Semaphore,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    GatewayState, Limits, Options, Problem, Routes, SetupError, descriptors::Acceptor,
    guard::OriginGuard, inspect, routes, state::Permit, tls,
};

/// How many connections past the limit are told so at a time. Any more are just closed.
const MAX_REFUSALS: usize = 64;
/// How long a connection may keep a reserved file descriptor, which the next in line is waiting for.
const SHORTAGE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the last answers may take to leave.
const LINGER: Duration = Duration::from_secs(1);
/// So that a thousand clients can reconnect at once.
const BACKLOG: u32 = 1024;

/// Serves one node over HTTP. It stops when it is dropped.
pub struct Gateway {
    state: GatewayState,
    address: SocketAddr,
    runtime: Handle,
}

/// A connection's permit under the connection limit. A WebSocket keeps it after the request has ended.
#[derive(Clone)]
pub(crate) struct ConnectionSlot {
    _permit: Arc<Permit>,
    /// Why the connection is only there to be refused.
    refusal: Option<Arc<str>>,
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

        let state = GatewayState::new(options);
        let router = routes::all(state.clone(), guard, more);
        let accepting = accept(Acceptor::new(listener), tls, router, state.clone());
        state.0.tasks.spawn(state.0.closing.clone().run_until_cancelled_owned(accepting));
        Ok(Self { state, address, runtime: Handle::current() })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Attaches the node, which must have joined. Later calls are ignored.
    pub fn attach(&self, node: &Node) {
        if self.state.0.node.set(node.clone()).is_ok() {
            let _entered = self.runtime.enter();
            inspect::watch(&self.state, node);
        }
    }

    /// Copies a direct message that the program has read to the clients that asked for them.
    pub fn share(&self, message: &DirectMessage) {
        self.state.0.inbox.share(message);
    }

    /// For a program that does not read its node's direct messages: does so while a client wants them.
    pub fn read_inbox(&self, node: &Node) {
        let (state, messages) = (self.state.clone(), node.direct_messages());
        let reading = async move { state.0.inbox.read(messages).await };
        self.runtime.spawn(self.state.0.closing.clone().run_until_cancelled_owned(reading));
    }

    /// Call this before the node leaves. New work is refused from then on, and the work under way may
    /// take up to `limit` to finish. Transactions that are still open after that are aborted.
    pub async fn drain(&self, limit: Duration) {
        if timeout(limit, self.state.0.drain.run()).await.is_err() {
            tracing::warn!("the gateway stops with clients' work unfinished after {limit:?}");
        }
        let _ = timeout(LINGER, self.state.0.spaces.abort_and_undo()).await;
    }

    /// Ends every event stream, and gives the last answers a moment to leave.
    pub async fn close(&self) {
        self.state.0.closing.cancel();
        self.state.0.tasks.close();
        let _ = timeout(LINGER, self.state.0.tasks.wait()).await;
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.state.0.closing.cancel();
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

async fn accept(
    mut acceptor: Acceptor,
    tls: Option<TlsAcceptor>,
    router: Router,
    state: GatewayState,
) {
    let Limits { max_connections, client_timeout, .. } = state.0.limits;
    let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
    let set_up =
        |stream, slot| set_up_connection(stream, tls.clone(), router.clone(), slot, state.clone());
    loop {
        let (stream, shortage) = acceptor.accept().await;
        let (why, limit) = match shortage {
            Some(why) => (why, SHORTAGE_TIMEOUT),
            None => match state.0.connections.clone().try_acquire_owned() {
                Ok(permit) => {
                    state.0.tasks.spawn(set_up(
                        stream,
                        ConnectionSlot { _permit: permit.into(), refusal: None },
                    ));
                    continue;
                }
                Err(_) => {
                    let why = format!(
                        "the gateway has its {max_connections} connections (gateway.max_connections)"
                    );
                    (why, client_timeout)
                }
            },
        };
        if let Ok(permit) = refusals.clone().try_acquire_owned() {
            let slot = ConnectionSlot { _permit: permit.into(), refusal: Some(why.into()) };
            state.0.tasks.spawn(timeout(limit, set_up(stream, slot)));
        }
    }
}

/// Answers 503 on a connection that is past a limit.
pub(crate) async fn refuse_over_limit(
    Extension(slot): Extension<ConnectionSlot>,
    request: Request,
    next: Next,
) -> Response {
    match slot.refusal {
        Some(why) => Problem::unavailable(why).into_response(),
        None => next.run(request).await,
    }
}

async fn set_up_connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    slot: ConnectionSlot,
    state: GatewayState,
) {
    let client_timeout = state.0.limits.client_timeout;
    let socket = SockRef::from(&stream);
    // These fail only on a connection that is already gone, which the first read will find.
    let _ = socket.set_tcp_nodelay(true);
    // Event streams and WebSockets send keep-alives, so this finds a client that has vanished or
    // reads nothing.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_user_timeout(Some(client_timeout));
    let Some(tls) = tls else { return serve(stream, router, slot, state).await };
    // Boxed, so that plain connections do not pay for the size of TLS.
    Box::pin(async move {
        match timeout(client_timeout, tls.accept(stream)).await {
            Ok(Ok(stream)) => serve(stream, router, slot, state).await,
            Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
            Err(_) => {}
        }
    })
    .await;
}

async fn serve<S>(stream: S, router: Router, slot: ConnectionSlot, state: GatewayState)
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let mut builder = http1::Builder::new();
    builder.keep_alive(slot.refusal.is_none());
    let router = TowerToHyperService::new(router);
    let service = hyper::service::service_fn(move |mut request| {
        request.extensions_mut().insert(slot.clone());
        router.call(request)
    });
    builder.timer(TokioTimer::new()).header_read_timeout(state.0.limits.client_timeout);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
    if state.0.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(LINGER, connection).await;
    }
}
