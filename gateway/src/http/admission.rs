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
    let _work = if continues_work(&request) { shutdown.track() } else { shutdown.admit()? };
    let (head, mut body) = next.run(request).await.into_parts();
    // A body of unknown length is an event stream, which the drain does not wait for.
    if body.size_hint().exact().is_some() {
        let bytes = to_bytes(body, usize::MAX).await.map_err(Problem::internal)?;
        body = Body::from(Bytes::from_owner(TrackedBody { bytes, _work }));
    }
    Ok(Response::from_parts(head, body))
}

/// An open transaction and a consumer's job are work under way, so their clients may still finish them.
fn continues_work(request: &Request) -> bool {
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    let has = |parameter| query.split('&').any(|pair| pair.starts_with(parameter));
    path.starts_with("/v1/spaces/") && has("transaction=")
        || path.starts_with("/v1/streams/") && has("ticket=")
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
