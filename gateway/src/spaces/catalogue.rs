//! Spaces, their versions and rights, and what shows how they are used.

use axum::{Json, body::Body, http::StatusCode};
use rootcast::NodeId;
use rootcast_space::{
    ErrorKind, Grant, Listing, Refusal, Right, Signature, Space, Version, VersionInfo,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{call::Call, shapes::Deeds};
use crate::{Problem, json::Text};

type Answer = Result<Json<Value>, Problem>;
type Created = Result<(StatusCode, Json<Value>), Problem>;

pub(super) async fn list(Call(caller, _): Call) -> Answer {
    caller.place.check_empty()?;
    let (listings, refusals) = caller.client.list_with_refusals().await?;
    // A user may use no space at a host that does not know it, which is no error.
    let mut errors =
        refusals.iter().map(Refusal::error).filter(|it| it.kind() != ErrorKind::NotFound);
    if let Some(error) = errors.next().filter(|_| listings.is_empty()) {
        return Err(error.clone().into());
    }
    let shape = |listing: &Listing| json!({"name": listing.name(), "host": Text(listing.host())});
    let mut answer = json!({"spaces": Vec::from_iter(listings.iter().map(shape))});
    if !refusals.is_empty() {
        let shape = |refusal: &Refusal| {
            let mut problem = json!(Problem::from(refusal.error().clone()));
            problem["host"] = json!(Text(refusal.host()));
            problem
        };
        answer["refusals"] = refusals.iter().map(shape).collect();
    }
    Ok(Json(answer))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Creating {
    host: Option<Text<NodeId>>,
}

pub(super) async fn create(Call(caller, Creating { host }): Call<Creating>) -> Created {
    let own = caller.site.node()?.id();
    let host = host.map_or(own, |host| host.0);
    match caller.client.create(host, caller.place.name()?).await {
        Err(error) if error.kind() == ErrorKind::NoHost && host == own => {
            let why =
                "this gateway's node hosts no spaces; give `host`, the id of a node that does";
            Err(Problem::new(StatusCode::NOT_FOUND, "no_host", why))
        }
        space => created(&space?),
    }
}

fn created(space: &Space) -> Created {
    Ok((
        StatusCode::CREATED,
        Json(json!({"space": space.name(), "version": Text(space.version())})),
    ))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Whose {
    #[serde(default)]
    own: bool,
}

pub(super) async fn versions(Call(caller, Whose { own }): Call<Whose>) -> Answer {
    let space = caller.latest().await?;
    let versions = if own { space.own_versions().await? } else { space.versions().await? };
    let shape = |info: &VersionInfo| {
        json!({
            "version": Text(info.version()),
            "author": info.author(),
            "description": info.description(),
            "created": Text(humantime::format_rfc3339_seconds(info.created())),
        })
    };
    Ok(Json(json!({"versions": Vec::from_iter(versions.iter().map(shape))})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Branching {
    new: Option<Text<Version>>,
}

pub(super) async fn create_version(
    Call(caller, Branching { new }): Call<Branching>,
    body: Body,
) -> Created {
    let description = caller.short_text("description", body).await?;
    created(&caller.committed().await?.create_version(new.map(|new| new.0), &description).await?)
}

pub(super) async fn describe(Call(caller, _): Call, body: Body) -> Result<StatusCode, Problem> {
    let description = caller.short_text("description", body).await?;
    caller.committed().await?.describe(&description).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn grants(Call(caller, _): Call) -> Answer {
    let grants = caller.latest().await?.grants().await?;
    let shape = |grant: &Grant| json!({"user": grant.user(), "right": grant.right()});
    Ok(Json(json!({"grants": Vec::from_iter(grants.iter().map(shape))})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Granting {
    user: String,
    right: Text<Right>,
}

pub(super) async fn grant(Call(caller, grant): Call<Granting>) -> Result<StatusCode, Problem> {
    caller.latest().await?.grant(&grant.user, grant.right.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn revoke(Call(caller, grant): Call<Granting>) -> Result<StatusCode, Problem> {
    caller.latest().await?.revoke(&grant.user, grant.right.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn signatures(Call(caller, _): Call) -> Answer {
    let signatures = caller.committed().await?.signatures().await?;
    let shape = |signature: &Signature| json!({"types": Vec::from_iter(signature.types().iter().map(Text)), "count": signature.count()});
    Ok(Json(json!({"signatures": Vec::from_iter(signatures.iter().map(shape))})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Since {
    after: Option<u64>,
}

pub(super) async fn activity(Call(caller, since): Call<Since>) -> Result<Json<Deeds>, Problem> {
    Ok(Json(caller.committed().await?.activity(since.after.unwrap_or(0)).await?.into()))
}
