//! Server-sent events: the response, and what keeps a browser's `EventSource` reconnecting.

use std::{convert::Infallible, task::Poll, time::Duration};

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, header::ACCEPT},
    middleware::Next,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::{
    Stream, StreamExt,
    stream::{iter, poll_fn},
};

use super::problem::Problem;
use crate::shutdown::Shutdown;

/// How soon a browser reconnects.
const RETRY: Duration = Duration::from_secs(1);
const ROUTES: [&str; 3] = ["/v1/subscribe", "/v1/streams/follow", "/v1/spaces/watch"];
/// The event id for a client whose first call was refused. When it reconnects with this, it gets a gap.
pub(crate) const NEVER_OPENED: &str = "0";

/// The id that a client sends when it reconnects.
pub(crate) fn last_event_id(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get("last-event-id").filter(|id| !id.is_empty())
}

/// An event stream that opens with an id, and ends when the gateway has closed and no event is waiting.
pub(crate) fn respond(
    shutdown: &Shutdown,
    id: String,
    events: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    let opening = Event::default().retry(RETRY).id(id);
    let (mut events, mut closed) =
        (Box::pin(iter([opening]).chain(events)), Box::pin(shutdown.closed()));
    let events = poll_fn(move |cx| match events.poll_next_unpin(cx) {
        Poll::Pending => closed.as_mut().poll(cx).map(|()| None),
        event => event,
    });
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new());
    // Without this header, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], events).into_response()
}

/// An `EventSource` gives up for good at any status but 200. So this middleware turns a temporary
/// refusal into an event stream that ends at once.
pub(crate) async fn invite_retry(request: Request, next: Next) -> Response {
    let has_id = last_event_id(request.headers()).is_some();
    let accept = request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
    let reconnects = request.method() == Method::GET
        && ROUTES.contains(&request.uri().path())
        && (has_id || accept.is_some_and(|accept| accept.contains("text/event-stream")));

    let response = next.run(request).await;
    // A space or a stream that was being read has existed, so its host or its store may only be away.
    let is_temporary =
        |it: &&Problem| it.is_temporary || has_id && ["no_host", "no_store"].contains(&it.error);
    match response.extensions().get::<Problem>().filter(is_temporary) {
        Some(Problem { error, message, .. }) if reconnects => {
            let why = format!("{error}: {}", message.replace(['\r', '\n'], " "));
            let event = Event::default().comment(why).retry(RETRY);
            // With no id in the answer, a client keeps the one that it has.
            let event = if has_id { event } else { event.id(NEVER_OPENED) };
            Sse::new(iter([Ok::<_, Infallible>(event)])).into_response()
        }
        _ => response,
    }
}
