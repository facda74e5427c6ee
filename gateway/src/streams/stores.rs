//! The routes for stores and their replicas.

use axum::{Json, http::StatusCode};
use rootcast::NodeId;
use rootcast_formats::{json::AsString, streams::StoreJson};
use serde::{Deserialize, Serialize};

use super::call::StreamCall;
use crate::Problem;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StatusParams {
    store: Option<String>,
}

#[derive(Serialize)]
pub(super) struct StatusResponse {
    stores: Vec<StoreJson>,
}

pub(super) async fn status(
    StreamCall(client, StatusParams { store }): StreamCall<StatusParams>,
) -> Result<Json<StatusResponse>, Problem> {
    let stores = client.stores(store.as_deref()).await?;
    Ok(Json(StatusResponse { stores: stores.iter().map(Into::into).collect() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RemoveParams {
    store: String,
    node: AsString<NodeId>,
}

pub(super) async fn remove(
    StreamCall(client, RemoveParams { store, node }): StreamCall<RemoveParams>,
) -> Result<StatusCode, Problem> {
    client.remove_replica(&store, node.0).await?;
    Ok(StatusCode::NO_CONTENT)
}
