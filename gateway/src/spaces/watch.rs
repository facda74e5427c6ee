//! `GET /v1/spaces/watch`: a space's changes as server-sent events. It ends with its connection, so a
//! client that comes back is told of a gap.

use axum::{
    http::HeaderMap,
    response::{IntoResponse, sse},
};
use futures_util::{StreamExt, stream::iter};
use rootcast_space::{ChangeKind, Event, Template};
use serde::Deserialize;

use super::{call::Call, shapes::Watched};
use crate::{Problem, events, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    template: Option<String>,
    #[serde(default)]
    kind: Vec<ChangeKind>,
}

pub(super) async fn watch(
    Call(caller, Wanted { template, kind }): Call<Wanted>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let template = template.map(|text| text.parse::<Template>()).transpose()?.unwrap_or_default();
    let kinds = if kind.is_empty() { ChangeKind::ALL } else { &kind };
    let room = caller.site.reserve(0, 1)?;
    let watch = caller.committed().await?.watch(&template, kinds).await?;

    let is_back = headers.get("last-event-id").is_some_and(|id| !id.is_empty());
    let send = |watched: Watched| sse::Event::default().data(json::write(&watched, 0));
    let changes = watch.map(move |event| {
        let _held = &room;
        send(match &event {
            Ok(Event::Change(change)) => Watched::change(change),
            Ok(_) => Watched::GAP,
            Err(error) => Watched::error(error.clone().into()),
        })
    });
    let changes = iter(is_back.then(|| send(Watched::GAP))).chain(changes);
    // Any id makes a browser say that it has been here before.
    Ok(events::respond(&caller.site, "watch".into(), changes))
}
