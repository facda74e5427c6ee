//! The users of the host that has a space.

use axum::{Json, body::Body, http::StatusCode};
use rootcast_space::User;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::SpaceCall;
use crate::Problem;

pub(super) async fn list(SpaceCall(caller, _): SpaceCall) -> Result<Json<Value>, Problem> {
    let users = caller.latest().await?.users().await?;
    let to_json = |user: &User| {
        json!({
            "name": user.name(),
            "admin": user.is_admin(),
            "configured": user.is_configured(),
            "spectator": user.is_spectator(),
        })
    };
    Ok(Json(json!({"users": Vec::from_iter(users.iter().map(to_json))})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UserParams {
    user: String,
}

pub(super) async fn remove(
    SpaceCall(caller, params): SpaceCall<UserParams>,
) -> Result<StatusCode, Problem> {
    caller.latest().await?.remove_user(&params.user).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The password is the body, because URLs are logged. Line ends at its end are dropped.
pub(super) async fn set_password(
    SpaceCall(caller, params): SpaceCall<UserParams>,
    body: Body,
) -> Result<StatusCode, Problem> {
    let text = caller.short_text("password", body).await?;
    let password = text.trim_end_matches(['\r', '\n']);
    caller.client.set_password(caller.params.name()?, &params.user, password).await?;
    Ok(StatusCode::NO_CONTENT)
}
