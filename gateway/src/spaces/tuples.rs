//! Writing, finding and removing tuples. The body is the tuple or the template.

use std::time::Duration;

use axum::{Json, body::Body, http::StatusCode};
use rootcast_space::{Template, Tuple, TupleId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    call::{Call, Caller},
    shapes::{Raw, Tuples},
    transactions::Transactions,
};
use crate::{
    Problem,
    json::Text,
    query::{Span, Wait},
};

const PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Writing {
    ttl: Option<Span>,
}

#[derive(Serialize)]
pub(super) struct Written {
    id: Raw<TupleId>,
}

pub(super) async fn write(
    Call(caller, Writing { ttl }): Call<Writing>,
    body: Body,
) -> Result<Json<Written>, Problem> {
    let tuple = lasting(caller.parse(body).await?, ttl);
    let (space, _hold) = caller.space().await?;
    Ok(Json(Written { id: Raw(space.write(&tuple).await?) }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Updating {
    id: Text<TupleId>,
    ttl: Option<Span>,
}

pub(super) async fn update(
    Call(caller, Updating { id, ttl }): Call<Updating>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    let tuple = lasting(caller.parse(body).await?, ttl);
    let (space, _hold) = caller.space().await?;
    Ok(Json(json!({"count": u8::from(space.update(id.0, &tuple).await?)})))
}

fn lasting(tuple: Tuple, ttl: Option<Span>) -> Tuple {
    ttl.into_iter().fold(tuple, |tuple, ttl| tuple.with_ttl(ttl.0))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Finding {
    wait: Option<Wait>,
    #[serde(default)]
    all: bool,
    #[serde(default)]
    first: bool,
}

impl Finding {
    async fn read(
        &self,
        caller: &Caller,
        body: Body,
    ) -> Result<(Template, Option<Duration>), Problem> {
        if self.all && (self.first || self.wait.is_some()) {
            return Err(Problem::bad_request("`all` goes with neither `first` nor `wait`"));
        }
        let (wait, template) = (caller.patience(self.wait)?, caller.parse::<Template>(body).await?);
        Ok((if self.first { template.first() } else { template }, wait))
    }
}

pub(super) async fn read(
    Call(caller, finding): Call<Finding>,
    body: Body,
) -> Result<Json<Tuples>, Problem> {
    let (template, wait) = finding.read(&caller, body).await?;
    let (union, mut hold) = caller.union().await?;
    let found = match wait {
        _ if finding.all => union.read_all(&template).await?,
        Some(wait) => {
            let found = caller.site.0.drain.interrupt(union.read_within(&template, wait)).await;
            // A transaction that was only waiting must not hold up the stop.
            hold.iter_mut().for_each(|hold| hold.aborts = found.is_err());
            Vec::from_iter(found??)
        }
        None => Vec::from_iter(union.read(&template).await?),
    };
    Ok(Json(Tuples::new(found, None)))
}

pub(super) async fn take(
    Call(caller, finding): Call<Finding>,
    body: Body,
) -> Result<Json<Tuples>, Problem> {
    let (template, wait) = finding.read(&caller, body).await?;
    let (union, mut hold) = caller.union().await?;
    // Or a client that has hung up could commit the taking of what it never saw.
    hold.iter_mut().for_each(|hold| hold.aborts = true);
    let found = match (union.spaces(), wait) {
        ([space], _) if finding.all => space.take_all(&template).await,
        // A failure at one space would lose what had been taken from the others.
        _ if finding.all => {
            return Err(Problem::bad_request("take `all` from one space at a time"));
        }
        (_, None) => union.take(&template).await.map(Vec::from_iter),
        // A client that hangs up drops this call, which undoes the take.
        (_, Some(wait)) => {
            let taking = union.take_within(&template, wait);
            caller.site.0.drain.interrupt(taking).await?.map(Vec::from_iter)
        }
    };
    hold.iter_mut().for_each(|hold| hold.aborts = false);
    Ok(Json(Tuples::new(found?, None)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Deleting {
    #[serde(default)]
    all: bool,
    #[serde(default)]
    first: bool,
    #[serde(default)]
    only: bool,
}

pub(super) async fn delete(
    Call(caller, Deleting { all, first, only }): Call<Deleting>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    if only && (all || first) {
        return Err(Problem::bad_request("`only` goes with neither `all` nor `first`"));
    }
    let (template, _) = Finding { wait: None, all, first }.read(&caller, body).await?;
    let (space, _hold) = caller.space().await?;
    let count = match all {
        true => space.delete_all(&template).await?,
        false if only => space.delete_only(&template).await?.into(),
        false => space.delete(&template).await?.into(),
    };
    Ok(Json(json!({"count": count})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Releasing {
    id: Vec<Text<TupleId>>,
}

pub(super) async fn release(
    Call(caller, Releasing { id }): Call<Releasing>,
) -> Result<StatusCode, Problem> {
    let (space, mut hold) = Transactions::hold(&caller)?;
    // As for a take: a client that has hung up does not know what it would commit.
    hold.aborts = true;
    let released = space.release_taken(&Vec::from_iter(id.iter().map(|id| id.0))).await;
    hold.aborts = false;
    released?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn count(Call(caller, _): Call, body: Body) -> Result<Json<Value>, Problem> {
    let template = caller.parse(body).await?;
    let (union, _hold) = caller.union().await?;
    Ok(Json(json!({"count": union.count(&template).await?})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    after: Option<Text<TupleId>>,
    limit: Option<usize>,
}

pub(super) async fn page(
    Call(caller, Paging { after, limit }): Call<Paging>,
    body: Body,
) -> Result<Json<Tuples>, Problem> {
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
    Ok(Json(Tuples::new(found, last.filter(|_| has_more))))
}
