//! `POST /v1/publish` and `POST /v1/request`: they send the body, and answer with the receipt or
//! the reply.

use std::time::Duration;

use axum::{Json, body::Body, http::HeaderName, response::IntoResponse};
use humantime::format_duration;
use rootcast::Content;
use rootcast_base::excerpt;
use rootcast_clock::{Instant, timeout_at};
use rootcast_formats::{json::ReceiptJson, metadata};
use serde::Deserialize;

use crate::{
    http::{
        Problem, Query, body,
        query::{DurationParam, even_if_empty},
    },
    session::{Session, TimedReceipt},
};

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
    /// This and those below are only for a publish.
    expect: Option<u32>,
    stored: Option<bool>,
    #[serde(default, deserialize_with = "even_if_empty")]
    id: Option<String>,
}

pub(crate) async fn publish(
    session: Session,
    Query(query): Query<PublishQuery>,
    body: Body,
) -> Result<Json<ReceiptJson>, Problem> {
    let (expected, key) = (query.expect.unwrap_or(0), query.id.clone());
    let must_store = query.stored == Some(true) || key.is_some();
    let (topic, content, time_limit) = query.read(body, &session).await?;
    let (deadline, waited) = (Instant::now() + time_limit, format_duration(time_limit));
    let receipt =
        timeout_at(deadline, session.publish_until(&topic, key.as_deref(), content, deadline))
            .await
            .map_err(|_| {
                Problem::unavailable(format!(
                    "the node had no room for {waited}; nothing was published"
                ))
            })??;
    match receipt.await? {
        TimedReceipt::Final(receipt) => {
            let receipt = ReceiptJson::of(receipt, session.context().node()?).await;
            Ok(Json(receipt.expecting_storage(must_store).expecting(expected)))
        }
        TimedReceipt::AwaitingGroup(group) => Ok(Json(ReceiptJson::awaiting(&group))),
        TimedReceipt::Late => Err(Problem::timeout(format!(
            "no receipt came within {waited}; the message is published"
        ))),
    }
}

pub(crate) async fn request(
    session: Session,
    Query(query): Query<PublishQuery>,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    if query.expect.is_some() || query.stored.is_some() || query.id.is_some() {
        return Err(Problem::bad_request("a request takes no `expect`, `stored` or `id`"));
    }
    let timeout = query.timeout.map(Duration::from);
    let (topic, content, _) = query.read(body, &session).await?;
    let reply = session.request(topic, content, timeout)?.await?;
    Ok(([(RESPONDER, reply.responder().to_string())], reply.payload().clone()))
}

impl PublishQuery {
    /// The topic, the content and the timeout. The body is read last, once nothing else is wrong.
    async fn read(
        self,
        body: Body,
        session: &Session,
    ) -> Result<(String, Content, Duration), Problem> {
        let context = session.context();
        session.check_topic(&self.topic)?;
        let time_limit = context.timeout(self.timeout.map(Duration::from))?;
        let pairs = self.header.iter().map(|text| {
            metadata::parse_header(text)
                .map_err(|why| format!("bad header \"{}\": {why}", excerpt(text)))
        });
        let headers = pairs.collect::<Result<Vec<_>, _>>().and_then(metadata::headers);
        let headers = headers.map_err(Problem::bad_request)?;
        let limit = context.node()?.max_payload();
        let payload = body::read(body, limit, &context.limits).await?;
        let content = metadata::empty_content(headers, self.subject, self.target)
            .with_payload(payload.ok_or_else(|| Problem::payload_too_large(limit))?);
        Ok((self.topic, content, time_limit))
    }
}
