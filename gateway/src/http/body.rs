//! Reads a request's body within its limits, or discards it if the request is refused.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::{StatusCode, header::EXPECT},
};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Frame, SizeHint};
use rootcast_clock::timeout;

use super::problem::Problem;
use crate::Limits;

const MAX_DISCARD_BYTES: usize = 128 << 20;
const MAX_DISCARD_TIME: Duration = Duration::from_secs(10);

/// `None` if it is longer than `limit`.
pub(crate) async fn read(
    mut body: Body,
    limit: usize,
    limits: &Limits,
) -> Result<Option<Vec<u8>>, Problem> {
    let client_timeout = limits.client_timeout;
    let stalled = |_| {
        let why =
            format!("no more of the body came for {}", humantime::format_duration(client_timeout));
        Problem::new(StatusCode::REQUEST_TIMEOUT, "slow_client", why)
    };
    let mut payload = Vec::new();
    // The hint is what `Content-Length` still promises.
    while body.size_hint().lower().saturating_add(payload.len() as u64) <= limit as u64 {
        let Some(frame) = timeout(client_timeout, body.frame()).await.map_err(stalled)? else {
            return Ok(Some(payload));
        };
        let frame =
            frame.map_err(|error| Problem::bad_request(format_args!("bad body: {error}")))?;
        payload.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    Ok(None)
}

struct DiscardOnDrop {
    body: Body,
    /// Whether the client is still sending. One that sent `Expect` starts only when the body is read.
    is_coming: bool,
}

/// Middleware that reads the rest of a body that its route has dropped. Many clients look for an
/// answer only once they have sent all, and would find the connection reset instead of the error.
pub(crate) async fn discard_on_drop(request: Request) -> Request {
    let is_coming = !request.headers().contains_key(EXPECT);
    request.map(|body| Body::new(DiscardOnDrop { body, is_coming }))
}

impl HttpBody for DiscardOnDrop {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        // A reader that gives up while this is pending has found the client stalled.
        self.is_coming = false;
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.is_coming = matches!(frame, Some(Ok(_)));
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for DiscardOnDrop {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.is_coming
            && !self.body.is_end_stream()
        {
            let mut rest = Limited::new(std::mem::take(&mut self.body), MAX_DISCARD_BYTES);
            let reading = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(async { tokio::time::timeout(MAX_DISCARD_TIME, reading).await });
        }
    }
}
