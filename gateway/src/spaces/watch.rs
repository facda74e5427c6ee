//! `GET /v1/spaces/watch`: a space's changes as server-sent events. Each event's id is the watch's
//! position after it, so a client that comes back goes on from there, at any gateway.

use std::time::Duration;

use axum::{
    http::HeaderMap,
    response::{Response, sse::Event as SseEvent},
};
use futures_util::{
    StreamExt,
    stream::{iter, unfold},
};
use rootcast_clock::timeout;
use rootcast_space::{ChangeKind, Event, Template, WatchPosition};
use serde::Deserialize;

use super::{call::SpaceCall, responses::WatchEventJson};
use crate::http::{Problem, json, sse};

/// How often a watch with no events is sent its position, if other changes have moved that.
const POSITION_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WatchParams {
    template: Option<String>,
    #[serde(default)]
    kind: Vec<ChangeKind>,
}

pub(super) async fn watch(
    SpaceCall(caller, WatchParams { template, kind }): SpaceCall<WatchParams>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let template = template.map(|text| text.parse::<Template>()).transpose()?.unwrap_or_default();
    let kinds = if kind.is_empty() { ChangeKind::ALL } else { &kind };
    let permit = caller.session.reserve_patterns(1)?;
    let (space, last_id) = (caller.committed().await?, sse::last_event_id(&headers));
    let position = last_id.and_then(|id| id.to_str().ok()?.parse::<WatchPosition>().ok());
    let watch = match position {
        Some(position) => space.watch_from(&template, kinds, position).await?,
        None => space.watch(&template, kinds).await?,
    };

    let send = |event: WatchEventJson, position: WatchPosition| {
        SseEvent::default().id(position.to_string()).data(json::write(&event, 0))
    };
    // The opening keeps an id that is no position, so that its gap is told even if this connection breaks.
    let gap = (last_id.is_some() && position.is_none())
        .then(|| send(WatchEventJson::GAP, watch.position()));
    let opening_id =
        if gap.is_some() { sse::NEVER_OPENED.into() } else { watch.position().to_string() };
    let changes = unfold((watch, permit), move |(mut watch, permit)| async move {
        let sent = watch.position();
        let event = loop {
            match timeout(POSITION_INTERVAL, watch.next()).await {
                Ok(event) => break event?,
                Err(_) if watch.position() == sent => {}
                Err(_) => {
                    let id_only = SseEvent::default().id(watch.position().to_string());
                    return Some((id_only, (watch, permit)));
                }
            }
        };
        let event = match &event {
            Ok(Event::Change(change)) => WatchEventJson::change(change),
            Ok(_) => WatchEventJson::GAP,
            Err(error) => WatchEventJson::error(error.clone().into()),
        };
        Some((send(event, watch.position()), (watch, permit)))
    });
    Ok(sse::respond(&caller.session.context().shutdown, opening_id, iter(gap).chain(changes)))
}
