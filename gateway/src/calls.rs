//! `POST /v1/publish` and `POST /v1/request`: the body goes out, and the answer is what came of it.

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
use serde::Deserialize;

use crate::{Problem, Query, Rights, Site, json::Outcome, labels, query::Span};

pub(crate) const RESPONDER: HeaderName = HeaderName::from_static("rootcast-responder");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    topic: String,
    #[serde(default)]
    header: Vec<String>,
    subject: Option<String>,
    target: Option<String>,
    timeout: Option<Span>,
}

pub(crate) async fn publish(
    State(site): State<Site>,
    rights: Rights,
    Query(call): Query<Call>,
    body: Body,
) -> Result<Json<Outcome>, Problem> {
    let (topic, content, patience) = call.read(body, &rights, &site).await?;
    let (deadline, waited) = (Instant::now() + patience, format_duration(patience));
    let receipt =
        timeout_at(deadline, site.node()?.publish(&topic, content)).await.map_err(|_| {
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
    State(site): State<Site>,
    rights: Rights,
    Query(call): Query<Call>,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    let (topic, content, patience) = call.read(body, &rights, &site).await?;
    let reply = site.node()?.request(&topic, content, patience).await;
    let reply = reply.map_err(Problem::after_sending)?;
    Ok(([(RESPONDER, reply.responder().to_string())], reply.payload().clone()))
}

impl Call {
    /// The body is read last, once nothing else is wrong.
    async fn read(
        self,
        body: Body,
        rights: &Rights,
        site: &Site,
    ) -> Result<(String, Content, Duration), Problem> {
        site.admit_topic(rights, &self.topic)?;
        let patience = site.timeout(self.timeout)?;
        let pairs = self.header.iter().map(|text| {
            labels::parse_header(text)
                .map_err(|why| format!("bad header \"{}\": {why}", excerpt(text)))
        });
        let headers = pairs.collect::<Result<Vec<_>, _>>().and_then(labels::headers);
        let headers = headers.map_err(Problem::bad_request)?;
        let content = labels::labelled(headers, self.subject, self.target);
        Ok((self.topic, content.with_payload(payload(body, site).await?), patience))
    }
}

async fn payload(body: Body, site: &Site) -> Result<Vec<u8>, Problem> {
    let limit = site.node()?.max_payload();
    read_body(body, limit, site).await?.ok_or_else(|| {
        Problem::too_large(format_args!("a payload is at most {limit} bytes (max_payload)"))
    })
}

/// `None` if it is longer than `limit`.
pub(crate) async fn read_body(
    mut body: Body,
    limit: usize,
    site: &Site,
) -> Result<Option<Vec<u8>>, Problem> {
    let patience = site.0.limits.client_timeout;
    let stalled = |_| {
        let why = format!("no more of the body came for {}", format_duration(patience));
        Problem::new(StatusCode::REQUEST_TIMEOUT, "slow_client", why)
    };
    let mut payload = Vec::new();
    // The hint is what `Content-Length` still promises.
    while body.size_hint().lower().saturating_add(payload.len() as u64) <= limit as u64 {
        let Some(frame) = timeout(patience, body.frame()).await.map_err(stalled)? else {
            return Ok(Some(payload));
        };
        let frame =
            frame.map_err(|error| Problem::bad_request(format_args!("bad body: {error}")))?;
        payload.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    Ok(None)
}
