//! `GET /v1/cluster`: all that the dashboard draws.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use rootcast::{NodeId, Survey};
use rootcast_formats::inspection::{self, millis};
use serde::{Deserialize, Serialize};

use super::{
    history::PeerEventJson,
    latency::{LATENCY_BOUNDS, latency_counts},
};
use crate::{GatewayState, Problem, Query, Rights, json::AsString};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterQuery {
    topic: Option<String>,
}

/// What a survey has found.
#[derive(Serialize)]
pub(super) struct SurveyJson {
    nodes: Vec<NodeRowJson>,
    silent: Vec<inspection::SilentNodeJson>,
    trees: Vec<inspection::TreeJson>,
    publishers: Vec<AsString<NodeId>>,
}

#[derive(Serialize)]
struct NodeRowJson {
    #[serde(flatten)]
    summary: inspection::NodeSummaryJson,
    /// How many receipts took no longer than each bound, and then how many there were.
    receipt_latency: Vec<u64>,
}

#[derive(Serialize)]
struct ClusterJson<'a> {
    #[serde(rename = "self")]
    own: AsString<NodeId>,
    #[serde(flatten)]
    survey_json: &'a SurveyJson,
    receipt_latency_bounds_ms: [f64; LATENCY_BOUNDS.len()],
    links: Vec<inspection::PeerJson>,
    events: Vec<PeerEventJson>,
}

impl SurveyJson {
    pub fn new(survey: &Survey) -> Self {
        let rows = survey.nodes().iter().map(|status| NodeRowJson {
            summary: status.into(),
            receipt_latency: latency_counts(status.stats()),
        });
        Self {
            nodes: rows.collect(),
            silent: survey.silent().iter().map(Into::into).collect(),
            trees: inspection::trees_in_use(survey).map(Into::into).collect(),
            publishers: survey.publishers().iter().copied().map(AsString).collect(),
        }
    }
}

pub(super) async fn describe(
    State(state): State<GatewayState>,
    rights: Rights,
    Query(ClusterQuery { topic }): Query<ClusterQuery>,
) -> Result<Response, Problem> {
    rights.may_inspect()?;
    topic.iter().try_for_each(|topic| state.0.settings.check_pattern(topic))?;
    let (node, inspect) = (state.node()?, &state.0.inspect);
    // Short enough to show a crash before the repair is over.
    let timeout = state.0.settings.doom_time() / 2;
    let survey_json = inspect.surveys.get(node, topic, timeout).await?;
    let cluster = ClusterJson {
        own: AsString(node.id()),
        survey_json: &survey_json,
        receipt_latency_bounds_ms: LATENCY_BOUNDS.map(millis),
        links: node.peers().iter().map(Into::into).collect(),
        events: inspect.history.entries(),
    };
    Ok(Json(cluster).into_response())
}
