//! The listener: it accepts connections up to a limit, and serves each until the gateway closes.

use std::{
    io,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::Router;
use hyper::{server::conn::http1, service::Service};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rootcast_clock::timeout;
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
};
use tokio_rustls::TlsAcceptor;

use crate::{Limits, SessionContext, descriptors::Acceptor, http::admission::ConnectionSlot, lock};

/// How many connections past the limit are told so at a time. Any more are just closed.
const MAX_REFUSALS: usize = 64;
/// How long a connection may keep a reserved file descriptor, which the next in line is waiting for.
const SHORTAGE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the last answers may take to be written.
pub(crate) const LINGER: Duration = Duration::from_secs(1);
/// Enough for a thousand clients that reconnect at once.
const BACKLOG: u32 = 1024;

pub(crate) fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

/// What every connection is served with.
#[derive(Clone)]
pub(crate) struct HttpService {
    /// A reload replaces the acceptor.
    pub tls: Option<Arc<Mutex<TlsAcceptor>>>,
    pub router: Router,
    pub context: Arc<SessionContext>,
}

impl HttpService {
    pub async fn accept(self, mut acceptor: Acceptor) {
        let Limits { max_connections, client_timeout, .. } = self.context.limits;
        let (tasks, refusals) =
            (&self.context.shutdown.tasks, Arc::new(Semaphore::new(MAX_REFUSALS)));
        let full =
            format!("the gateway has its {max_connections} connections (gateway.max_connections)");
        loop {
            let (stream, shortage) = acceptor.accept().await;
            // It fails only for a connection that is already gone.
            let Ok(address) = stream.peer_addr() else { continue };
            let address = SocketAddr::new(address.ip().to_canonical(), address.port());
            if shortage.is_none()
                && let Some(permit) = self.context.reserve_connection()
            {
                let slot = ConnectionSlot { _permit: permit.into(), address, refusal: None };
                tasks.spawn(self.clone().set_up(stream, slot));
            } else if let Ok(permit) = refusals.clone().try_acquire_owned() {
                let limit = if shortage.is_some() { SHORTAGE_TIMEOUT } else { client_timeout };
                let refusal = Some(shortage.as_deref().unwrap_or(&full).into());
                let slot = ConnectionSlot { _permit: permit.into(), address, refusal };
                tasks.spawn(timeout(limit, self.clone().set_up(stream, slot)));
            }
        }
    }

    async fn set_up(self, stream: TcpStream, slot: ConnectionSlot) {
        let client_timeout = self.context.limits.client_timeout;
        let socket = SockRef::from(&stream);
        // These fail only on a connection that is already gone, which the first read will find.
        let _ = socket.set_tcp_nodelay(true);
        // Event streams and WebSockets send keep-alives, so this finds a client that has vanished or
        // reads nothing.
        #[cfg(target_os = "linux")]
        let _ = socket.set_tcp_user_timeout(Some(client_timeout));
        let Some(tls) = self.tls.as_ref().map(|tls| lock(tls).clone()) else {
            return self.serve(stream, slot).await;
        };
        // Boxed, so that plain connections do not pay for the size of TLS.
        Box::pin(async move {
            match timeout(client_timeout, tls.accept(stream)).await {
                Ok(Ok(stream)) => self.serve(stream, slot).await,
                Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => {}
            }
        })
        .await;
    }

    async fn serve<S>(self, stream: S, slot: ConnectionSlot)
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let mut builder = http1::Builder::new();
        builder.keep_alive(slot.refusal.is_none());
        let router = TowerToHyperService::new(self.router);
        let service = hyper::service::service_fn(move |mut request| {
            request.extensions_mut().insert(slot.clone());
            router.call(request)
        });
        builder.timer(TokioTimer::new()).header_read_timeout(self.context.limits.client_timeout);
        let mut connection =
            pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        if self.context.shutdown.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(LINGER, connection).await;
        }
    }
}
