//! Keeps a browser's `EventSource` trying. It gives up for good at any status but 200, so a
//! temporary refusal is given to it as an event stream that ends at once.

use axum::{
    extract::Request,
    http::{Method, header::ACCEPT},
    middleware::Next,
    response::{IntoResponse, Response, Sse, sse::Event},
};
use futures_util::stream::iter;

use super::RETRY;
use crate::Problem;

const ROUTES: [&str; 2] = ["/v1/subscribe", "/v1/spaces/watch"];

/// The id for a client that has none yet. When it comes back with this, it is told of a gap.
pub(super) const NEVER_OPENED: &str = "0";

pub(crate) async fn invite_retry(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let has_id = headers.get("last-event-id").is_some_and(|id| !id.is_empty());
    let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok());
    let reconnects = request.method() == Method::GET
        && ROUTES.contains(&request.uri().path())
        && (has_id || accept.is_some_and(|accept| accept.contains("text/event-stream")));

    let response = next.run(request).await;
    // A space that was being watched exists, so its host is only away.
    let is_temporary = |it: &&Problem| it.is_temporary() || has_id && it.code() == "no_host";
    match response.extensions().get::<Problem>().filter(is_temporary) {
        Some(problem) if reconnects => {
            let why =
                format!("{}: {}", problem.code(), problem.message().replace(['\r', '\n'], " "));
            let event = Event::default().comment(why).retry(RETRY);
            // With no id in the answer, a client keeps the one that it has.
            let event = if has_id { event } else { event.id(NEVER_OPENED) };
            let events = Sse::new(iter([Ok::<_, std::convert::Infallible>(event)]));
            events.into_response()
        }
        _ => response,
    }
}
