//! The routes for consumers: fetching and settling their jobs, and their parked messages.

use std::{collections::BTreeSet, time::Duration};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use rootcast_formats::{
    inspection::whole_millis,
    json::{AsString, EventJson, MessageJson},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::{FromParam, StreamCall};
use crate::{
    Problem,
    http::query::{self, DurationParam, WaitParam},
    session::{FetchRequest, FetchedEvent, JobTicket},
};

/// As many tickets still fit in one URL.
const MAX_JOBS: usize = 1000;
const PARKED_PAGE: usize = 100;
const MAX_PARKED_PAGE: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FetchParams {
    stream: String,
    consumer: String,
    from: Option<AsString<FromParam>>,
    filter: Option<String>,
    limit: Option<usize>,
    wait: Option<WaitParam>,
    lease: Option<DurationParam>,
}

#[derive(Serialize)]
struct FetchResponse<'a> {
    events: Vec<FetchedJson<'a>>,
    lease_ms: u64,
}

#[derive(Serialize)]
struct FetchedJson<'a> {
    #[serde(flatten)]
    event: EventJson<'a>,
    ticket: AsString<JobTicket>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<u8>,
}

impl<'a> From<&'a FetchedEvent> for FetchedJson<'a> {
    fn from(event: &'a FetchedEvent) -> Self {
        match event {
            FetchedEvent::Job { message, ticket, is_redelivered, failures } => Self {
                event: EventJson::Message(MessageJson::from(message).redelivered(*is_redelivered)),
                ticket: AsString(*ticket),
                failures: Some(*failures),
            },
            FetchedEvent::Gap(gap, ticket) => {
                Self { event: gap.into(), ticket: AsString(*ticket), failures: None }
            }
        }
    }
}

pub(super) async fn fetch(
    StreamCall(client, params): StreamCall<FetchParams>,
) -> Result<Response, Problem> {
    let FetchParams { stream, consumer, from, filter, limit, wait, lease } = params;
    let context = client.session.context();
    let at_most_1h = |what, time: Option<Duration>| {
        context
            .timeout(time)
            .map_err(|_| Problem::bad_request(format_args!("a {what} is at most 1h")))
    };
    let wait = at_most_1h("wait", wait.map(|wait| wait.0))?;
    let lease = match lease {
        Some(lease) => at_most_1h("lease", Some(lease.into()))?,
        None => context.limits.client_timeout,
    };
    let (start, limit) =
        (from.map(|it| it.0.0).unwrap_or_default(), query::limit(limit, 1, MAX_JOBS)?);
    let request = FetchRequest { stream, consumer, start, filter, limit, wait, lease };
    let events = client.fetch(request).await?;
    let events = events.iter().map(Into::into).collect();
    Ok(Json(FetchResponse { events, lease_ms: whole_millis(lease) }).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TicketParams {
    ticket: Vec<AsString<JobTicket>>,
}

impl TicketParams {
    fn tickets(&self) -> BTreeSet<JobTicket> {
        self.ticket.iter().map(|ticket| ticket.0).collect()
    }
}

type TicketCall = StreamCall<TicketParams>;

pub(super) async fn confirm(StreamCall(client, params): TicketCall) -> Result<StatusCode, Problem> {
    client.confirm(&params.tickets()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn fail(StreamCall(client, params): TicketCall) -> Result<StatusCode, Problem> {
    client.fail(&params.tickets())?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn hand_back(
    StreamCall(client, params): TicketCall,
) -> Result<StatusCode, Problem> {
    client.hand_back(&params.tickets())?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn renew(StreamCall(client, params): TicketCall) -> Result<StatusCode, Problem> {
    client.renew(&params.tickets())?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ParkedParams {
    stream: String,
    consumer: String,
    after: Option<u64>,
    limit: Option<usize>,
}

#[derive(Serialize)]
struct ParkedResponse<'a> {
    messages: Vec<EventJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<u64>,
}

pub(super) async fn parked(
    StreamCall(client, params): StreamCall<ParkedParams>,
) -> Result<Response, Problem> {
    let limit = query::limit(params.limit, PARKED_PAGE, MAX_PARKED_PAGE)?;
    let mut parked =
        client.parked(&params.stream, &params.consumer, params.after.unwrap_or(0)).await?;
    parked.truncate(limit);
    let messages = parked.iter().map(|message| EventJson::Message(message.into())).collect();
    let next = parked.last().map(|last| last.sequence());
    Ok(Json(ParkedResponse { messages, next }).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConsumerParams {
    stream: String,
    consumer: String,
}

pub(super) async fn retry(
    StreamCall(client, ConsumerParams { stream, consumer }): StreamCall<ConsumerParams>,
) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({"count": client.retry_parked(&stream, &consumer).await?})))
}

pub(super) async fn delete(
    StreamCall(client, ConsumerParams { stream, consumer }): StreamCall<ConsumerParams>,
) -> Result<StatusCode, Problem> {
    client.delete_consumer(&stream, &consumer).await?;
    Ok(StatusCode::NO_CONTENT)
}
