//! The orderly stop: once it has begun, new work is refused and the work under way is awaited.
//!
//! Only work that ends by itself is tracked. Event streams and idle connections never hold a stop up.

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use tokio_util::{
    sync::{CancellationToken, WaitForCancellationFutureOwned},
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{GatewayState, Problem};

/// One piece of work under way. The stop waits until this and its clones are dropped.
pub(crate) type WorkGuard = TaskTrackerToken;

#[derive(Clone, Default)]
pub(crate) struct Drain {
    begun: CancellationToken,
    work: TaskTracker,
}

impl Drain {
    /// Tracks new work, or refuses it if the stop has begun.
    pub fn admit(&self) -> Result<WorkGuard, Problem> {
        // Tracked before the check, so that a stop either sees the work or refuses it.
        let work = self.track();
        self.check().map(|()| work)
    }

    /// Tracks a step of work that is already under way, which is never refused.
    pub fn track(&self) -> WorkGuard {
        self.work.token()
    }

    /// Fails if the stop has begun.
    pub fn check(&self) -> Result<(), Problem> {
        if self.begun.is_cancelled() { Err(Problem::leaving()) } else { Ok(()) }
    }

    /// Completes when the stop begins.
    pub fn begun(&self) -> WaitForCancellationFutureOwned {
        self.begun.clone().cancelled_owned()
    }

    /// Runs a wait that may be long, and fails as soon as the stop begins.
    pub async fn interrupt<T>(&self, wait: impl Future<Output = T>) -> Result<T, Problem> {
        self.begun.run_until_cancelled(wait).await.ok_or_else(Problem::leaving)
    }

    /// Begins the stop, and returns when no work is left.
    pub async fn run(&self) {
        self.begun.cancel();
        self.work.close();
        self.work.wait().await;
    }
}

/// Tracks a request until its answer has been written to the socket.
pub(crate) async fn track_request(
    State(state): State<GatewayState>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let drain = &state.0.drain;
    let work = if is_in_transaction(&request) { drain.track() } else { drain.admit()? };
    let (head, body) = next.run(request).await.into_parts();
    if body.size_hint().exact().is_none() {
        return Ok(Response::from_parts(head, body));
    }
    let bytes = to_bytes(body, usize::MAX).await.map_err(Problem::internal)?;
    Ok(Response::from_parts(
        head,
        Body::from(Bytes::from_owner(TrackedBody { bytes, _work: work })),
    ))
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
