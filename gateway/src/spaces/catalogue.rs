//! The routes for spaces, versions, rights, signatures and activity.

use axum::{Json, body::Body, http::StatusCode};
use rootcast::NodeId;
use rootcast_formats::json::AsString;
use rootcast_space::{
    ErrorKind, Grant, Listing, Refusal, Right, Signature, Space, Version, VersionInfo,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{call::SpaceCall, responses::ActivityResponse};
use crate::{Problem, http::query};

type JsonResult = Result<Json<Value>, Problem>;
type CreatedResult = Result<(StatusCode, Json<Value>), Problem>;

pub(super) async fn list(SpaceCall(caller, _): SpaceCall) -> JsonResult {
    caller.params.check_empty()?;
    let (listings, refusals) = caller.client.list_with_refusals().await?;
    // A user may use no space at a host that does not know it, which is no error.
    let mut errors =
        refusals.iter().map(Refusal::error).filter(|it| it.kind() != ErrorKind::NotFound);
    if let Some(error) = errors.next().filter(|_| listings.is_empty()) {
        return Err(error.clone().into());
    }
    let to_json =
        |it: &Listing| json!({"name": it.name(), "host": AsString(it.host()), "store": it.store()});
    let mut answer = json!({"spaces": Vec::from_iter(listings.iter().map(to_json))});
    if !refusals.is_empty() {
        let to_json = |refusal: &Refusal| {
            let mut problem = json!(Problem::from(refusal.error().clone()));
            problem["host"] = json!(AsString(refusal.host()));
            problem
        };
        answer["refusals"] = refusals.iter().map(to_json).collect();
    }
    Ok(Json(answer))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateParams {
    host: Option<AsString<NodeId>>,
    #[serde(default, deserialize_with = "query::even_if_empty")]
    store: Option<String>,
}

pub(super) async fn create(
    SpaceCall(caller, CreateParams { host, store }): SpaceCall<CreateParams>,
) -> CreatedResult {
    let (client, name) = (&caller.client, caller.params.name()?);
    created(&match (host, store) {
        (Some(_), Some(_)) => return Err(Problem::bad_request("give `host` or `store`, not both")),
        (Some(AsString(host)), None) => client.create(host, name).await?,
        (None, Some(store)) => client.create_in(Some(&store), name).await?,
        (None, None) => match client.create(caller.session.context().node()?.id(), name).await {
            Err(error) if error.kind() == ErrorKind::NoHost => client.create_in(None, name).await?,
            space => space?,
        },
    })
}

fn created(space: &Space) -> CreatedResult {
    let answer = json!({"space": space.name(), "version": AsString(space.version())});
    Ok((StatusCode::CREATED, Json(answer)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VersionsParams {
    #[serde(default)]
    own: bool,
}

pub(super) async fn versions(
    SpaceCall(caller, VersionsParams { own }): SpaceCall<VersionsParams>,
) -> JsonResult {
    let space = caller.latest().await?;
    let versions = if own { space.own_versions().await? } else { space.versions().await? };
    let to_json = |info: &VersionInfo| {
        json!({
            "version": AsString(info.version()),
            "author": info.author(),
            "description": info.description(),
            "created": AsString(humantime::format_rfc3339_seconds(info.created())),
        })
    };
    Ok(Json(json!({"versions": Vec::from_iter(versions.iter().map(to_json))})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateVersionParams {
    new: Option<AsString<Version>>,
}

pub(super) async fn create_version(
    SpaceCall(caller, CreateVersionParams { new }): SpaceCall<CreateVersionParams>,
    body: Body,
) -> CreatedResult {
    let description = caller.short_text("description", body).await?;
    created(&caller.committed().await?.create_version(new.map(|new| new.0), &description).await?)
}

pub(super) async fn describe(
    SpaceCall(caller, _): SpaceCall,
    body: Body,
) -> Result<StatusCode, Problem> {
    let description = caller.short_text("description", body).await?;
    caller.committed().await?.describe(&description).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn grants(SpaceCall(caller, _): SpaceCall) -> JsonResult {
    let grants = caller.latest().await?.grants().await?;
    let to_json = |grant: &Grant| json!({"user": grant.user(), "right": grant.right()});
    Ok(Json(json!({"grants": Vec::from_iter(grants.iter().map(to_json))})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GrantParams {
    user: String,
    right: AsString<Right>,
}

pub(super) async fn grant(
    SpaceCall(caller, grant): SpaceCall<GrantParams>,
) -> Result<StatusCode, Problem> {
    caller.latest().await?.grant(&grant.user, grant.right.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn revoke(
    SpaceCall(caller, grant): SpaceCall<GrantParams>,
) -> Result<StatusCode, Problem> {
    caller.latest().await?.revoke(&grant.user, grant.right.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn signatures(SpaceCall(caller, _): SpaceCall) -> JsonResult {
    let signatures = caller.committed().await?.signatures().await?;
    let to_json = |signature: &Signature| json!({"types": Vec::from_iter(signature.types().iter().map(AsString)), "count": signature.count()});
    Ok(Json(json!({"signatures": Vec::from_iter(signatures.iter().map(to_json))})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ActivityParams {
    after: Option<u64>,
}

pub(super) async fn activity(
    SpaceCall(caller, params): SpaceCall<ActivityParams>,
) -> Result<Json<ActivityResponse>, Problem> {
    Ok(Json(caller.committed().await?.activity(params.after.unwrap_or(0)).await?.into()))
}
