//! Monitoring routes: health, metrics, topics and subscribers, and the cluster and its stores as the
//! dashboard draws them.

mod cache;
mod cluster;
mod exposition;
mod history;
mod latency;
mod latest;
mod metrics;
mod store_metrics;
mod store_overview;
mod store_surveys;
mod usage;
mod usage_metrics;

use std::sync::Arc;

use axum::{Extension, Router, extract::State, routing::get};

pub(crate) use self::history::PeerHistory;
use self::{cluster::Surveys, store_surveys::StoreSurveys, usage::UsageLists};
use crate::{Problem, SessionContext};

pub(crate) fn routes(history: Arc<PeerHistory>) -> Router<Arc<SessionContext>> {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .route("/v1/cluster", get(cluster::describe).layer(Extension(Arc::<Surveys>::default())))
        .route("/metrics/cluster", get(usage_metrics::scrape_cluster))
        .route("/v1/topics", get(usage::topics))
        .route("/v1/subscribers", get(usage::subscribers))
        .route("/v1/streams/overview", get(store_overview::describe))
        .route_layer(Extension(Arc::<StoreSurveys>::default()))
        .route_layer(Extension(Arc::<UsageLists>::default()))
        .route_layer(Extension(history))
}

async fn health(
    State(context): State<Arc<SessionContext>>,
    Extension(history): Extension<Arc<PeerHistory>>,
) -> Result<&'static str, Problem> {
    // A node that refuses new work is not healthy.
    let _work = context.shutdown.admit()?;
    match history.is_cut_off(context.node()?) {
        true => Err(Problem::unavailable("the node has lost all the members that it knew")),
        false => Ok("ok\n"),
    }
}
