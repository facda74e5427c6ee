//! `POST /v1/publish` and `POST /v1/request`: they send the body, and answer with the receipt or
//! the reply.

use std::time::Duration;

use axum::{
    Json,
    body::{Body, HttpBody},
    extract::State,
    http::{HeaderName, StatusCode},
    response::IntoResponse,
};
use http_body_util::BodyExt;
use humantime::format_duration;
use rootcast::Content;
use rootcast_base::excerpt;
use rootcast_clock::{Instant, timeout, timeout_at};
use rootcast_formats::metadata;
use serde::Deserialize;

use crate::{GatewayState, Problem, Query, Rights, json::ReceiptJson, query::DurationParam};

pub(crate) const RESPONDER: HeaderName = HeaderName::from_static("rootcast-responder");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublishQuery {
    topic: String,
    #[serde(default)]
    header: Vec<String>,
    subject: Option<String>,
    target: Option<String>,
    timeout: Option<DurationParam>,
}

pub(crate) async fn publish(
    State(state): State<GatewayState>,
    rights: Rights,
    Query(query): Query<PublishQuery>,
    body: Body,
) -> Result<Json<ReceiptJson>, Problem> {
    let (topic, content, time_limit) = query.read(body, &rights, &state).await?;
    let (deadline, waited) = (Instant::now() + time_limit, format_duration(time_limit));
    let receipt =
        timeout_at(deadline, state.node()?.publish(&topic, content)).await.map_err(|_| {
            Problem::unavailable(format_args!(
                "the node had no room for {waited}; nothing was published"
            ))
        })??;
    let receipt = timeout_at(deadline, receipt).await.map_err(|_| {
        Problem::timeout(format_args!("no receipt came within {waited}; the message is published"))
    })?;
    Ok(Json(receipt.map_err(Problem::after_sending)?.into()))
}

pub(crate) async fn request(
    State(state): State<GatewayState>,
    rights: Rights,
    Query(query): Query<PublishQuery>,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    let (topic, content, time_limit) = query.read(body, &rights, &state).await?;
    let reply = state.node()?.request(&topic, content, time_limit).await;
    let reply = reply.map_err(Problem::after_sending)?;
    Ok(([(RESPONDER, reply.responder().to_string())], reply.payload().clone()))
}

impl PublishQuery {
    /// The body is read last, once nothing else is wrong.
    async fn read(
        self,
        body: Body,
        rights: &Rights,
        state: &GatewayState,
    ) -> Result<(String, Content, Duration), Problem> {
        state.admit_topic(rights, &self.topic)?;
        let time_limit = state.timeout(self.timeout)?;
        let pairs = self.header.iter().map(|text| {
            metadata::parse_header(text)
                .map_err(|why| format!("bad header \"{}\": {why}", excerpt(text)))
        });
        let headers = pairs.collect::<Result<Vec<_>, _>>().and_then(metadata::headers);
        let headers = headers.map_err(Problem::bad_request)?;
        let content = metadata::empty_content(headers, self.subject, self.target);
        Ok((self.topic, content.with_payload(payload(body, state).await?), time_limit))
    }
}

async fn payload(body: Body, state: &GatewayState) -> Result<Vec<u8>, Problem> {
    let limit = state.node()?.max_payload();
    read_body(body, limit, state).await?.ok_or_else(|| {
        Problem::too_large(format_args!("a payload is at most {limit} bytes (max_payload)"))
    })
}

/// `None` if it is longer than `limit`.
pub(crate) async fn read_body(
    mut body: Body,
    limit: usize,
    state: &GatewayState,
) -> Result<Option<Vec<u8>>, Problem> {
    let client_timeout = state.0.limits.client_timeout;
    let stalled = |_| {
        let why = format!("no more of the body came for {}", format_duration(client_timeout));
        Problem::new(StatusCode::REQUEST_TIMEOUT, "slow_client", why)
    };
    let mut payload = Vec::new();
    // The hint is what `Content-Length` still promises.
    while body.size_hint().lower().saturating_add(payload.len() as u64) <= limit as u64 {
        let Some(frame) = timeout(client_timeout, body.frame()).await.map_err(stalled)? else {
            return Ok(Some(payload));
        };
        let frame =
            frame.map_err(|error| Problem::bad_request(format_args!("bad body: {error}")))?;
        payload.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    Ok(None)
}
