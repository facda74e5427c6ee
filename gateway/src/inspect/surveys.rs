//! Surveys that pollers share, so that many open dashboards cost the cluster no more than one.
//!
//! A survey runs in the task of the request that began it, so nothing runs while nobody asks. If that
//! client goes away, another that is waiting starts the survey again.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use rootcast::{Node, NodeId, Survey};
use rootcast_clock::Instant;
use rootcast_formats::{inspection, json::AsString};
use serde::Serialize;
use tokio::sync::OnceCell;

use super::latency::latency_counts;
use crate::{Problem, lock};

/// How long a finished survey is served from the cache.
const CACHE_TIME: Duration = Duration::from_millis(400);
/// The most topics that may have a running or cached survey.
const MAX_TOPICS: usize = 16;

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

impl SurveyJson {
    fn new(survey: &Survey) -> Self {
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

type SurveyCell = Arc<OnceCell<(Instant, Arc<SurveyJson>)>>;

#[derive(Default)]
pub(super) struct Surveys(Mutex<HashMap<Option<String>, SurveyCell>>);

impl Surveys {
    pub async fn get(
        &self,
        node: &Node,
        topic: Option<String>,
        timeout: Duration,
    ) -> Result<Arc<SurveyJson>, Problem> {
        let cell = self.cell(topic.clone())?;
        let run = async || {
            let survey = node.survey(topic.as_deref(), timeout).await?;
            Ok::<_, Problem>((Instant::now(), Arc::new(SurveyJson::new(&survey))))
        };
        Ok(cell.get_or_try_init(run).await?.1.clone())
    }

    fn cell(&self, topic: Option<String>) -> Result<SurveyCell, Problem> {
        let mut cells = lock(&self.0);
        cells.retain(|_, cell| match cell.get() {
            Some((ended, _)) => ended.elapsed() < CACHE_TIME,
            None => Arc::strong_count(cell) > 1,
        });
        if cells.len() >= MAX_TOPICS && !cells.contains_key(&topic) {
            return Err(Problem::too_many(format_args!(
                "{MAX_TOPICS} topics are being surveyed; try again in a second"
            )));
        }
        Ok(cells.entry(topic).or_default().clone())
    }
}
