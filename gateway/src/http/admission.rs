//! Middleware that refuses a request with 503: past the connection limit, or during the drain.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Extension,
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};

use super::problem::Problem;
use crate::{
    session::Permit,
    shutdown::{Shutdown, WorkGuard},
};

/// A connection's permit under the connection limit, which each of its requests carries. A WebSocket
/// keeps it after the request has ended.
#[derive(Clone)]
pub(crate) struct ConnectionSlot {
    pub _permit: Arc<Permit>,
    /// The client's.
    pub address: SocketAddr,
    /// Set if the connection was accepted only to be told this reason.
    pub refusal: Option<Arc<str>>,
}

pub(crate) async fn refuse_over_limit(
    Extension(slot): Extension<ConnectionSlot>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    match slot.refusal {
        Some(why) => Err(Problem::unavailable(why)),
        None => Ok(next.run(request).await),
    }
}

/// Admits a request as new work, and tracks it until its answer has been written to the socket.
pub(crate) async fn track_request(
    State(shutdown): State<Shutdown>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let _work = if is_in_transaction(&request) { shutdown.track() } else { shutdown.admit()? };
    let (head, mut body) = next.run(request).await.into_parts();
    // A body of unknown length is an event stream, which the drain does not wait for.
    if body.size_hint().exact().is_some() {
        let bytes = to_bytes(body, usize::MAX).await.map_err(Problem::internal)?;
        body = Body::from(Bytes::from_owner(TrackedBody { bytes, _work }));
    }
    Ok(Response::from_parts(head, body))
}

/// An open transaction is work under way, so its client may still use it and commit it.
fn is_in_transaction(request: &Request) -> bool {
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    request.uri().path().starts_with("/v1/spaces/")
        && pairs.any(|pair| pair.starts_with("transaction="))
}

/// An answer's body. The server drops it when it has written the last byte.
struct TrackedBody {
    bytes: Bytes,
    _work: WorkGuard,
}

impl AsRef<[u8]> for TrackedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
