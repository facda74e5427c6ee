//! The routes for tuples and transactions. The body is the tuple or the template.

use std::time::Duration;

use axum::{Json, body::Body, http::StatusCode};
use rootcast_formats::json::AsString;
use rootcast_space::{Template, Tuple, TupleId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    call::{HttpCaller, SpaceCall},
    responses::{RawJson, TuplesResponse},
};
use crate::http::{
    Problem,
    query::{self, DurationParam, WaitParam},
};

const PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteParams {
    ttl: Option<DurationParam>,
    #[serde(default, deserialize_with = "query::even_if_empty")]
    unless: Option<String>,
}

#[derive(Serialize)]
pub(super) struct WriteResponse {
    id: RawJson<TupleId>,
}

pub(super) async fn write(
    SpaceCall(caller, WriteParams { ttl, unless }): SpaceCall<WriteParams>,
    body: Body,
) -> Result<Json<WriteResponse>, Problem> {
    let tuple = with_ttl(caller.parse(body).await?, ttl);
    let unless = unless.map(|text| text.parse::<Template>()).transpose()?;
    let (space, _guard) = caller.space().await?;
    let id = match unless {
        None => space.write(&tuple).await?,
        Some(template) => space
            .write_unless(&tuple, &template)
            .await?
            .ok_or_else(|| condition_failed("a tuple matches `unless`, so nothing was written"))?,
    };
    Ok(Json(WriteResponse { id: RawJson(id) }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UpdateParams {
    id: AsString<TupleId>,
    ttl: Option<DurationParam>,
    #[serde(rename = "if", default, deserialize_with = "query::even_if_empty")]
    condition: Option<String>,
}

pub(super) async fn update(
    SpaceCall(caller, UpdateParams { id, ttl, condition }): SpaceCall<UpdateParams>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let tuple = with_ttl(caller.parse(body).await?, ttl);
    let template = condition.as_ref().map(|text| text.parse::<Template>()).transpose()?;
    let (space, _guard) = caller.space().await?;
    match space.update_if(id.0, &tuple, &template.unwrap_or_default()).await? {
        false if condition.is_some() => {
            Err(condition_failed("the tuple is gone or does not match `if`"))
        }
        is_updated => Ok(Json(json!({"count": u8::from(is_updated)}))),
    }
}

fn condition_failed(why: &str) -> Problem {
    Problem::new(StatusCode::PRECONDITION_FAILED, "condition_failed", why)
}

fn with_ttl(tuple: Tuple, ttl: Option<DurationParam>) -> Tuple {
    ttl.into_iter().fold(tuple, |tuple, ttl| tuple.with_ttl(ttl.into()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FindParams {
    wait: Option<WaitParam>,
    #[serde(default)]
    all: bool,
    #[serde(default)]
    first: bool,
}

impl FindParams {
    async fn read(
        &self,
        caller: &HttpCaller,
        body: Body,
    ) -> Result<(Template, Option<Duration>), Problem> {
        if self.all && (self.first || self.wait.is_some()) {
            return Err(Problem::bad_request("`all` goes with neither `first` nor `wait`"));
        }
        let (wait, template) =
            (caller.wait_timeout(self.wait)?, caller.parse::<Template>(body).await?);
        Ok((if self.first { template.first() } else { template }, wait))
    }
}

pub(super) async fn read(
    SpaceCall(caller, params): SpaceCall<FindParams>,
    body: Body,
) -> Result<Json<TuplesResponse>, Problem> {
    let (template, wait) = params.read(&caller, body).await?;
    let (union, mut guard) = caller.union().await?;
    let found = match wait {
        _ if params.all => union.read_all(&template).await?,
        Some(wait) => {
            let reading = union.read_within(&template, wait);
            let found = caller.session.context().shutdown.interrupt(reading).await;
            // A transaction that was only waiting must not hold up the stop.
            guard.iter_mut().for_each(|guard| guard.aborts = found.is_err());
            Vec::from_iter(found??)
        }
        None => Vec::from_iter(union.read(&template).await?),
    };
    Ok(Json(TuplesResponse::new(found, None)))
}

pub(super) async fn take(
    SpaceCall(caller, params): SpaceCall<FindParams>,
    body: Body,
) -> Result<Json<TuplesResponse>, Problem> {
    let (template, wait) = params.read(&caller, body).await?;
    let (union, mut guard) = caller.union().await?;
    // Abort if the client hangs up, or it could later commit a take whose tuples it never saw.
    guard.iter_mut().for_each(|guard| guard.aborts = true);
    let found = match (union.spaces(), wait) {
        ([space], _) if params.all => space.take_all(&template).await,
        // A failure at one space would lose what had been taken from the others.
        _ if params.all => {
            return Err(Problem::bad_request("take `all` from one space at a time"));
        }
        (_, None) => union.take(&template).await.map(Vec::from_iter),
        // A client that hangs up drops this call, which undoes the take.
        (_, Some(wait)) => {
            let taking = union.take_within(&template, wait);
            caller.session.context().shutdown.interrupt(taking).await?.map(Vec::from_iter)
        }
    };
    guard.iter_mut().for_each(|guard| guard.aborts = false);
    Ok(Json(TuplesResponse::new(found?, None)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DeleteParams {
    #[serde(default)]
    all: bool,
    #[serde(default)]
    first: bool,
    #[serde(default)]
    only: bool,
}

pub(super) async fn delete(
    SpaceCall(caller, DeleteParams { all, first, only }): SpaceCall<DeleteParams>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    if only && (all || first) {
        return Err(Problem::bad_request("`only` goes with neither `all` nor `first`"));
    }
    let (template, _) = FindParams { wait: None, all, first }.read(&caller, body).await?;
    let (space, _guard) = caller.space().await?;
    let count = match all {
        true => space.delete_all(&template).await?,
        false if only => space.delete_only(&template).await?.into(),
        false => space.delete(&template).await?.into(),
    };
    Ok(Json(json!({"count": count})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReleaseParams {
    id: Vec<AsString<TupleId>>,
}

pub(super) async fn release(
    SpaceCall(caller, ReleaseParams { id }): SpaceCall<ReleaseParams>,
) -> Result<StatusCode, Problem> {
    let (space, mut guard) = caller.transaction()?;
    // Abort if the client hangs up, because it would not know which tuples its commit removes.
    guard.aborts = true;
    let released = space.release(&Vec::from_iter(id.iter().map(|id| id.0))).await;
    guard.aborts = false;
    released?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn count(
    SpaceCall(caller, _): SpaceCall,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let template = caller.parse(body).await?;
    let (union, _guard) = caller.union().await?;
    Ok(Json(json!({"count": union.count(&template).await?})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PageParams {
    after: Option<AsString<TupleId>>,
    limit: Option<usize>,
}

pub(super) async fn page(
    SpaceCall(caller, PageParams { after, limit }): SpaceCall<PageParams>,
    body: Body,
) -> Result<Json<TuplesResponse>, Problem> {
    let limit = limit.unwrap_or(PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Problem::bad_request(format_args!("a page's limit is from 1 to {MAX_PAGE}")));
    }
    let template = caller.parse(body).await?;
    let space = caller.committed().await?;
    let found = space.page(&template, after.map(|after| after.0), limit).await?;
    // A short page need not be the last, as it may have been cut for its size.
    let last = found.last().map(|entry| entry.id());
    let has_more = last.is_some() && !space.page(&template, last, 1).await?.is_empty();
    Ok(Json(TuplesResponse::new(found, last.filter(|_| has_more))))
}

pub(super) async fn begin(SpaceCall(caller, _): SpaceCall) -> Result<Json<Value>, Problem> {
    let transaction = caller.committed().await?.begin().await?;
    let version = transaction.version();
    let id = caller.transactions.add(transaction, caller.identity, caller.session.context())?;
    Ok(Json(json!({"transaction": id, "version": AsString(version)})))
}

pub(super) async fn commit(SpaceCall(caller, _): SpaceCall) -> Result<StatusCode, Problem> {
    caller.transactions.commit(caller.params.transaction()?, &caller.identity)?.await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn abort(SpaceCall(caller, _): SpaceCall) -> Result<StatusCode, Problem> {
    caller.transactions.abort(caller.params.transaction()?, &caller.identity).await?;
    Ok(StatusCode::NO_CONTENT)
}
