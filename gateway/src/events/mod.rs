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

pub(crate) use self::{retry::invite_retry, streams::Streams};
use self::{stream::Stream, streams::EventId};
use crate::{Problem, Query, Rights, Site, from, json::Text, query::Span};

/// How soon a browser comes back.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wanted {
    topic: Vec<String>,
    filter: Option<String>,
    since: Option<Span>,
    from: Option<Text<NodeId>>,
    /// If false, the stream ends with its connection.
    resume: Option<bool>,
}

pub(crate) async fn subscribe(
    State(site): State<Site>,
    rights: Rights,
    Query(wanted): Query<Wanted>,
    method: Method,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    // It would leave a subscription behind, to be resumed by nobody.
    if method == Method::HEAD {
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "use GET"));
    }
    wanted.topic.iter().try_for_each(|pattern| site.admit_pattern(&rights, pattern))?;
    let last = headers.get("last-event-id").filter(|id| !id.is_empty());
    let start = match last {
        None => Start::New,
        Some(id) if id == retry::NEVER_OPENED => Start::Late,
        Some(_) => Start::Lost,
    };
    let known = last.and_then(|id| id.to_str().ok()?.parse::<EventId>().ok());
    let reader = match known.and_then(|id| Streams::resume(&site, id, &wanted, &rights)) {
        Some(reader) => reader,
        None => Streams::add(&site, open(&site, wanted, rights, start).await?)?,
    };
    // With an id from the start, even a stream that has had no event can be resumed.
    Ok(respond(&site, reader.position().to_string(), reader))
}

/// An event stream that opens with an id, and ends when the gateway has closed and no event is waiting.
pub(crate) fn respond(
    site: &Site,
    id: String,
    events: impl futures_util::Stream<Item = Event> + Send + 'static,
) -> Response {
    let opening = Event::default().retry(RETRY).id(id);
    let (mut events, mut closed) =
        (Box::pin(iter([opening]).chain(events)), Box::pin(site.closed()));
    let events = poll_fn(move |cx| match events.poll_next_unpin(cx) {
        Poll::Pending => closed.as_mut().poll(cx).map(|()| None),
        event => event,
    });
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new());
    // Or nginx would gather events until it has a buffer full.
    ([("x-accel-buffering", "no")], events).into_response()
}

/// How a client comes to a new stream.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    New,
    /// Its first call got 200 and an empty stream, so it may believe that it was subscribed. It begins with a gap.
    Late,
    /// It has lost its place. It begins with a gap, and not with a past that it may have had.
    Lost,
}

async fn open(
    site: &Site,
    wanted: Wanted,
    rights: Rights,
    start: Start,
) -> Result<Stream, Problem> {
    let room = site.reserve(0, wanted.topic.len())?;
    let constraint = from::constraint(wanted.filter.as_deref(), wanted.from);
    let interest = Interest::any_of(&wanted.topic).never_slow();
    let interest = constraint.into_iter().fold(interest, Interest::pass_if);
    let since =
        wanted.since.filter(|_| start != Start::Lost).map_or(Duration::ZERO, |since| since.0);
    let subscription = site.in_force(site.node()?.subscribe(interest.since(since))).await?;
    Ok(Stream::new(
        subscription,
        (wanted, rights),
        (room, site.0.streams.kept_bytes.clone()),
        start != Start::New,
    ))
}
