//! `GET /v1/cluster`: all that the dashboard draws.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::State,
    response::{IntoResponse, Response},
};
use rootcast::NodeId;
use rootcast_formats::{
    inspection::{PeerJson, millis},
    json::AsString,
};
use serde::{Deserialize, Serialize};

use super::{
    history::{PeerEventJson, PeerHistory},
    latency::latency_bounds,
    surveys::{SurveyJson, Surveys},
};
use crate::{Problem, Query, Rights, SessionContext};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterQuery {
    topic: Option<String>,
}

#[derive(Serialize)]
struct ClusterJson<'a> {
    #[serde(rename = "self")]
    own: AsString<NodeId>,
    #[serde(flatten)]
    survey_json: &'a SurveyJson,
    receipt_latency_bounds_ms: &'a [f64],
    links: Vec<PeerJson>,
    events: Vec<PeerEventJson>,
}

pub(super) async fn describe(
    State(context): State<Arc<SessionContext>>,
    Extension(history): Extension<Arc<PeerHistory>>,
    Extension(surveys): Extension<Arc<Surveys>>,
    rights: Rights,
    Query(ClusterQuery { topic }): Query<ClusterQuery>,
) -> Result<Response, Problem> {
    rights.may_inspect()?;
    topic.iter().try_for_each(|topic| context.settings.check_pattern(topic))?;
    let node = context.node()?;
    // The survey's wait for silent nodes is short, so that a crash shows before its repair is over.
    let timeout = context.settings.doom_time() / 2;
    let survey_json = surveys.get(node, topic, timeout).await?;
    let cluster = ClusterJson {
        own: AsString(node.id()),
        survey_json: &survey_json,
        receipt_latency_bounds_ms: &latency_bounds().map(millis),
        links: node.peers().iter().map(Into::into).collect(),
        events: history.entries(),
    };
    Ok(Json(cluster).into_response())
}
