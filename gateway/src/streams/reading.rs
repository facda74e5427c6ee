//! The routes that read a stream: page by page, or as server-sent events.
//!
//! An event's id is the position after it. The gateway keeps nothing for a client that has gone, so the
//! client can come back to any gateway, at any time.

use axum::{
    Json,
    http::HeaderMap,
    response::{IntoResponse, Response, sse::Event},
};
use futures_util::{StreamExt, stream::iter};
use rootcast_formats::json::{AsString, EventJson};
use rootcast_stream::{Position, Start, StreamEvent};
use serde::{Deserialize, Serialize};

use super::call::{FromParam, StreamCall};
use crate::http::{Problem, json, query, sse};

const PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;
const UNKNOWN_GAP: EventJson<'_> = EventJson::Gap { publisher: None, missed: None };

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PageParams {
    stream: String,
    from: Option<AsString<FromParam>>,
    position: Option<AsString<Position>>,
    filter: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
struct PageResponse<'a> {
    events: Vec<EventJson<'a>>,
    next: AsString<Position>,
    end: bool,
}

pub(super) async fn page(
    StreamCall(client, params): StreamCall<PageParams>,
) -> Result<Response, Problem> {
    let limit = query::limit(params.limit, PAGE, MAX_PAGE)?;
    let start = start_of(params.from, params.position);
    let page = client.read_page(&params.stream, start, params.filter.as_deref(), limit).await?;
    let events = page.events.iter().map(to_json).collect();
    Ok(Json(PageResponse { events, next: AsString(page.next), end: page.is_at_end })
        .into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowParams {
    stream: String,
    from: Option<AsString<FromParam>>,
    position: Option<AsString<Position>>,
    filter: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "error")]
struct ErrorJson {
    #[serde(flatten)]
    problem: Problem,
}

pub(super) async fn follow(
    StreamCall(client, params): StreamCall<FollowParams>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let last_id = sse::last_event_id(&headers).map(|id| String::from_utf8_lossy(id.as_bytes()));
    let start = match last_id.as_deref() {
        None | Some(sse::NEVER_OPENED) => start_of(params.from, params.position),
        Some(id) => Start::Position(
            id.parse().map_err(|why| Problem::bad_request(format_args!("Last-Event-ID: {why}")))?,
        ),
    };
    let (position, events) = client.follow(&params.stream, start, params.filter.as_deref()).await?;

    // A client whose first call was refused believes that it has followed since then.
    let has_missed = last_id.is_some() && start == Start::End;
    let opening_id = if has_missed { sse::NEVER_OPENED.into() } else { position.to_string() };
    let send = |event: EventJson<'_>, position: Position| {
        Event::default().id(position.to_string()).data(json::write(&event, 0))
    };
    let events = events.map(move |event| match event {
        Ok((event, position)) => send(to_json(&event), position),
        Err(error) => Event::default().data(json::write(&ErrorJson { problem: error.into() }, 0)),
    });
    let events = iter(has_missed.then(|| send(UNKNOWN_GAP, position))).chain(events);
    Ok(sse::respond(&client.session.context().shutdown, opening_id, events))
}

/// A position comes before `from`, so that a client can repeat its first query and only add that.
fn start_of(from: Option<AsString<FromParam>>, position: Option<AsString<Position>>) -> Start {
    position.map(|it| Start::Position(it.0)).or(from.map(|it| it.0.0)).unwrap_or_default()
}

fn to_json(event: &StreamEvent) -> EventJson<'_> {
    match event {
        StreamEvent::Message(message) => EventJson::Message(message.into()),
        StreamEvent::Gap(gap) => gap.into(),
        _ => UNKNOWN_GAP,
    }
}
