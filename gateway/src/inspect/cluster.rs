//! `GET /v1/cluster`: all that the dashboard draws.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use rootcast::{NodeId, Survey};
use serde::{Deserialize, Serialize};

use super::{
    history::Entry,
    shapes::{self, LATENCY_BOUNDS, millis},
};
use crate::{Problem, Query, Rights, Site, json::Text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Asked {
    topic: Option<String>,
}

/// What a survey has found.
#[derive(Serialize)]
pub(super) struct Findings {
    nodes: Vec<Row>,
    silent: Vec<shapes::Silent>,
    trees: Vec<shapes::Tree>,
    publishers: Vec<Text<NodeId>>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    summary: shapes::Summary,
    /// How many receipts took no longer than each bound, and then how many there were.
    receipt_latency: Vec<u64>,
}

#[derive(Serialize)]
struct Cluster<'a> {
    #[serde(rename = "self")]
    own: Text<NodeId>,
    #[serde(flatten)]
    findings: &'a Findings,
    receipt_latency_bounds_ms: [f64; LATENCY_BOUNDS.len()],
    links: Vec<shapes::Link>,
    events: Vec<Entry>,
}

impl Findings {
    pub fn new(survey: &Survey) -> Self {
        let rows = survey.nodes().iter().map(|status| Row {
            summary: status.into(),
            receipt_latency: shapes::latency_counts(status.stats()),
        });
        Self {
            nodes: rows.collect(),
            silent: survey.silent().iter().map(Into::into).collect(),
            trees: shapes::trees_in_use(survey).map(Into::into).collect(),
            publishers: survey.publishers().iter().copied().map(Text).collect(),
        }
    }
}

pub(super) async fn describe(
    State(site): State<Site>,
    rights: Rights,
    Query(Asked { topic }): Query<Asked>,
) -> Result<Response, Problem> {
    rights.may_see()?;
    topic.iter().try_for_each(|topic| site.0.settings.check_pattern(topic))?;
    let (node, insight) = (site.node()?, &site.0.insight);
    // Short enough to show a crash before the repair is over.
    let timeout = site.0.settings.doom_time() / 2;
    let findings = insight.surveys.get(node, topic, timeout).await?;
    let cluster = Cluster {
        own: Text(node.id()),
        findings: &findings,
        receipt_latency_bounds_ms: LATENCY_BOUNDS.map(millis),
        links: node.peers().iter().map(Into::into).collect(),
        events: insight.history.entries(),
    };
    Ok(Json(cluster).into_response())
}
