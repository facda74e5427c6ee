//! `GET /v1/cluster`: the nodes, and one topic's trees and subscribers, as the dashboard draws them.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::State,
    response::{IntoResponse, Response},
};
use rootcast::{NodeId, Subscriber, Survey};
use rootcast_formats::{
    inspection::{self, PeerJson, millis},
    json::AsString,
    usage::SubscriberJson,
};
use serde::{Deserialize, Serialize};

use super::{
    cache::{AnswerCache, silence_timeout},
    history::{PeerEventJson, PeerHistory},
    latency::{latency_bounds, latency_counts},
    usage::subscriber_json,
};
use crate::{Problem, Query, Rights, SessionContext};

pub(super) type Surveys = AnswerCache<Option<String>, SurveyJson>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterQuery {
    topic: Option<String>,
}

#[derive(Serialize)]
struct ClusterJson<'a> {
    #[serde(rename = "self")]
    own: AsString<NodeId>,
    cut_off: bool,
    #[serde(flatten)]
    survey_json: &'a SurveyJson,
    subscribers: Vec<SubscriberRowJson>,
    receipt_latency_bounds_ms: &'a [f64],
    links: Vec<PeerJson>,
    events: Vec<PeerEventJson>,
}

/// What a survey has found.
#[derive(Serialize)]
pub(super) struct SurveyJson {
    nodes: Vec<NodeRowJson>,
    silent: Vec<inspection::SilentNodeJson>,
    trees: Vec<inspection::TreeJson>,
    publishers: Vec<AsString<NodeId>>,
    /// How they are shown depends on the client's rights.
    #[serde(skip)]
    subscribers: Vec<Subscriber>,
    subscribers_cut: bool,
}

#[derive(Serialize)]
struct NodeRowJson {
    #[serde(flatten)]
    summary: inspection::NodeSummaryJson,
    /// How many receipts took no longer than each bound, and then how many there were.
    receipt_latency: Vec<u64>,
}

#[derive(Serialize)]
struct SubscriberRowJson {
    #[serde(flatten)]
    subscriber: SubscriberJson,
    tree: String,
}

impl SurveyJson {
    fn new(survey: &Survey) -> Self {
        let rows = survey.nodes().iter().map(|status| NodeRowJson {
            summary: status.into(),
            receipt_latency: latency_counts(status.stats()),
        });
        Self {
            nodes: rows.collect(),
            silent: survey.silent().iter().map(Into::into).collect(),
            trees: inspection::trees_in_use(survey)
                .map(|it| inspection::TreeJson::new(it, survey))
                .collect(),
            publishers: survey.publishers().iter().copied().map(AsString).collect(),
            subscribers: survey.subscribers().subscribers().to_vec(),
            subscribers_cut: survey.subscribers().is_cut(),
        }
    }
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
    let (node, timeout) = (context.node()?, silence_timeout(&context));
    let survey =
        async { node.survey(topic.as_deref(), timeout).await.map(|it| SurveyJson::new(&it)) };
    let survey_json = surveys.get(topic.clone(), survey).await?;
    let subscriber = |it: &Subscriber| SubscriberRowJson {
        subscriber: subscriber_json(it, &rights),
        tree: it.tree().into(),
    };
    let cluster = ClusterJson {
        own: AsString(node.id()),
        cut_off: history.is_cut_off(node),
        survey_json: &survey_json,
        subscribers: survey_json.subscribers.iter().map(subscriber).collect(),
        receipt_latency_bounds_ms: &latency_bounds().map(millis),
        links: node.peers().iter().map(Into::into).collect(),
        events: history.entries(),
    };
    Ok(Json(cluster).into_response())
}
