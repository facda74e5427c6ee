//! `GET /v1/spaces/watch`: a space's changes as server-sent events. It ends with its connection, so a
//! client that comes back is told of a gap.

use axum::{
    http::HeaderMap,
    response::{Response, sse::Event as SseEvent},
};
use futures_util::{StreamExt, stream::iter};
use rootcast_space::{ChangeKind, Event, Template};
use serde::Deserialize;

use super::{call::SpaceCall, responses::WatchEventJson};
use crate::http::{Problem, json, sse};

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
    let watch = caller.committed().await?.watch(&template, kinds).await?;

    let is_reconnect = sse::last_event_id(&headers).is_some();
    let send = |event: WatchEventJson| SseEvent::default().data(json::write(&event, 0));
    let changes = watch.map(move |event| {
        let _held = &permit;
        send(match &event {
            Ok(Event::Change(change)) => WatchEventJson::change(change),
            Ok(_) => WatchEventJson::GAP,
            Err(error) => WatchEventJson::error(error.clone().into()),
        })
    });
    let changes = iter(is_reconnect.then(|| send(WatchEventJson::GAP))).chain(changes);
    // With any event id, a browser sends `Last-Event-ID` when it reconnects.
    Ok(sse::respond(&caller.session.context().shutdown, "watch".into(), changes))
}
