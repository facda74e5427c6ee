//! Reads out the body of a request that was refused early. Many clients look for an answer only once
//! they have sent all, and would find the connection reset instead of the error.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::header::EXPECT,
};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Frame, SizeHint};

const MAX_BYTES: usize = 128 << 20;
const MAX_TIME: Duration = Duration::from_secs(10);

/// A body, and whether more of it is coming. A client that sent `Expect` sends nothing until it is
/// read.
struct DrainOnDrop(Body, bool);

pub(crate) async fn drain_on_drop(request: Request) -> Request {
    let is_coming = !request.headers().contains_key(EXPECT);
    request.map(|body| Body::new(DrainOnDrop(body, is_coming)))
}

impl HttpBody for DrainOnDrop {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        // A reader that gives up while this is pending has found the client stalled.
        self.1 = false;
        let frame = ready!(Pin::new(&mut self.0).poll_frame(cx));
        self.1 = matches!(frame, Some(Ok(_)));
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.1
            && !self.0.is_end_stream()
        {
            let mut rest = Limited::new(std::mem::take(&mut self.0), MAX_BYTES);
            let reading = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(async { tokio::time::timeout(MAX_TIME, reading).await });
        }
    }
}
