//! `GET /v1/subscribe`: a subscription as server-sent events, which can be resumed.
//!
//! A stream and its session outlive their connection for a while. An event's id is the stream's key
//! and the event's number, so a client that reconnects with one gets exactly what followed it, or a gap.

mod not_evaluable;
mod stream;
mod streams;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    http::{HeaderMap, Method, StatusCode},
    response::Response,
};

pub(crate) use self::streams::EventStreams;
use self::{stream::SubscribeQuery, streams::EventId};
use crate::{
    http::{Problem, Query, sse},
    session::{Session, SubscriptionParams},
};

pub(crate) async fn subscribe(
    Extension(streams): Extension<Arc<EventStreams>>,
    mut session: Session,
    Query(query): Query<SubscribeQuery>,
    method: Method,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    // A HEAD request would leave a subscription behind that nobody resumes.
    if method == Method::HEAD {
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "use GET"));
    }
    let (last, shutdown) = (sse::last_event_id(&headers), session.context().shutdown.clone());
    let id = last.and_then(|id| id.to_str().ok()?.parse::<EventId>().ok());
    let reader = match id.and_then(|id| streams.resume(id, &query, session.rights())) {
        Some(reader) => reader,
        None => {
            // A client that had a stream before may have had the messages that `since` would replay.
            let is_first = last.is_none_or(|id| id == sse::NEVER_OPENED);
            let since = query.since.filter(|_| is_first).map(Duration::from);
            let (filter, from) = (query.filter.clone(), query.from.map(|from| from.0));
            let params = SubscriptionParams { filter, from, queue: None };
            session.only_listens = true;
            let subscription = session.subscribe(&query.topic, params, since).await?;
            let subscription = subscription.expect("a new session holds no pattern");
            // A client with any id believes that it was subscribed, so it is told of a gap.
            streams.add(session, subscription, query, last.is_some())?
        }
    };
    // With an id from the start, even a stream that has had no event can be resumed.
    Ok(sse::respond(&shutdown, reader.start.to_string(), reader))
}
