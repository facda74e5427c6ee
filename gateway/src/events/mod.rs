//! `GET /v1/subscribe`: a subscription as server-sent events, which can be resumed.
//!
//! A stream outlives its connection for a while. An event's id is the stream's key and the event's
//! number, so a client that comes back with one is given exactly what followed it, or a gap.

mod retry;
mod stream;
mod streams;

use std::{convert::Infallible, task::Poll, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, Method, StatusCode},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::{
    StreamExt,
    stream::{iter, poll_fn},
};
use rootcast::{Interest, NodeId};
use serde::Deserialize;

pub(crate) use self::{retry::invite_retry, streams::EventStreams};
use self::{stream::EventStream, streams::EventId};
use crate::{GatewayState, Problem, Query, Rights, from, json::AsString, query::DurationParam};

/// How soon a browser comes back.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubscribeQuery {
    topic: Vec<String>,
    filter: Option<String>,
    since: Option<DurationParam>,
    from: Option<AsString<NodeId>>,
    /// If false, the stream ends with its connection.
    resume: Option<bool>,
}

pub(crate) async fn subscribe(
    State(state): State<GatewayState>,
    rights: Rights,
    Query(query): Query<SubscribeQuery>,
    method: Method,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    // A HEAD request would leave a subscription behind that nobody resumes.
    if method == Method::HEAD {
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "use GET"));
    }
    query.topic.iter().try_for_each(|pattern| state.admit_pattern(&rights, pattern))?;
    let last = headers.get("last-event-id").filter(|id| !id.is_empty());
    let start = match last {
        None => StreamStart::New,
        Some(id) if id == retry::NEVER_OPENED => StreamStart::Late,
        Some(_) => StreamStart::Lost,
    };
    let known = last.and_then(|id| id.to_str().ok()?.parse::<EventId>().ok());
    let reader = match known.and_then(|id| EventStreams::resume(&state, id, &query, &rights)) {
        Some(reader) => reader,
        None => EventStreams::add(&state, open(&state, query, rights, start).await?)?,
    };
    // With an id from the start, even a stream that has had no event can be resumed.
    Ok(respond(&state, reader.position().to_string(), reader))
}

/// An event stream that opens with an id, and ends when the gateway has closed and no event is waiting.
pub(crate) fn respond(
    state: &GatewayState,
    id: String,
    events: impl futures_util::Stream<Item = Event> + Send + 'static,
) -> Response {
    let opening = Event::default().retry(RETRY).id(id);
    let (mut events, mut closed) =
        (Box::pin(iter([opening]).chain(events)), Box::pin(state.closed()));
    let events = poll_fn(move |cx| match events.poll_next_unpin(cx) {
        Poll::Pending => closed.as_mut().poll(cx).map(|()| None),
        event => event,
    });
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new());
    // Without this header, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], events).into_response()
}

/// How a client comes to a new stream.
#[derive(Clone, Copy, PartialEq)]
enum StreamStart {
    New,
    /// The client's first call got 200 and an empty stream, so it may believe that it was
    /// subscribed. The stream begins with a gap.
    Late,
    /// The client's event id cannot be resumed. The stream begins with a gap and ignores `since`,
    /// because the client may have had those messages.
    Lost,
}

async fn open(
    state: &GatewayState,
    query: SubscribeQuery,
    rights: Rights,
    start: StreamStart,
) -> Result<EventStream, Problem> {
    let permit = state.reserve(0, query.topic.len())?;
    let constraint = from::constraint(query.filter.as_deref(), query.from);
    let interest = Interest::any_of(&query.topic).never_slow();
    let interest = constraint.into_iter().fold(interest, Interest::pass_if);
    let since =
        query.since.filter(|_| start != StreamStart::Lost).map_or(Duration::ZERO, |since| since.0);
    let subscription = state.wait_in_force(state.node()?.subscribe(interest.since(since))).await?;
    Ok(EventStream::new(
        subscription,
        (query, rights),
        (permit, state.0.streams.buffered_bytes.clone()),
        start != StreamStart::New,
    ))
}
