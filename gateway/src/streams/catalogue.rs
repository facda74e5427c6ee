//! The routes that create, list, describe and delete streams.

use std::time::Duration;

use axum::{Json, http::StatusCode};
use bytesize::ByteSize;
use rootcast_base::excerpt;
use rootcast_formats::streams::StreamJson;
use rootcast_stream::StreamConfig;
use serde::{Deserialize, Serialize};

use super::call::StreamCall;
use crate::{Problem, http::query::DurationParam};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListParams {
    store: Option<String>,
}

#[derive(Serialize)]
pub(super) struct ListResponse {
    streams: Vec<StreamJson>,
}

pub(super) async fn list(
    StreamCall(client, ListParams { store }): StreamCall<ListParams>,
) -> Result<Json<ListResponse>, Problem> {
    let streams = client.list(store.as_deref()).await?;
    Ok(Json(ListResponse { streams: streams.into_iter().map(Into::into).collect() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateParams {
    stream: String,
    pattern: Vec<String>,
    store: Option<String>,
    max_age: Option<DurationParam>,
    max_bytes: Option<String>,
    #[serde(default)]
    latest: bool,
    key_window: Option<DurationParam>,
}

pub(super) async fn create(
    StreamCall(client, params): StreamCall<CreateParams>,
) -> Result<(StatusCode, Json<StreamJson>), Problem> {
    let mut config = StreamConfig::new(&params.pattern);
    config.max_age = params.max_age.map(Duration::from);
    config.max_bytes = params.max_bytes.as_deref().map(size).transpose()?;
    config.keeps_latest = params.latest;
    config.key_window = params.key_window.map_or(config.key_window, Duration::from);
    let info = client.create(params.store.as_deref(), &params.stream, config).await?;
    Ok((StatusCode::CREATED, Json(info.into())))
}

fn size(text: &str) -> Result<u64, Problem> {
    text.parse().map(|ByteSize(bytes)| bytes).map_err(|_| {
        let text = excerpt(text);
        Problem::bad_request(format_args!(
            "bad query: max_bytes: \"{text}\" is no size such as 64MiB"
        ))
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StreamParams {
    stream: String,
}

pub(super) async fn info(
    StreamCall(client, StreamParams { stream }): StreamCall<StreamParams>,
) -> Result<Json<StreamJson>, Problem> {
    Ok(Json(client.info(&stream).await?.into()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DeleteParams {
    stream: String,
    store: Option<String>,
}

pub(super) async fn delete(
    StreamCall(client, DeleteParams { stream, store }): StreamCall<DeleteParams>,
) -> Result<StatusCode, Problem> {
    client.delete(store.as_deref(), &stream).await?;
    Ok(StatusCode::NO_CONTENT)
}
