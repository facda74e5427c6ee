//! Seeing inside: health, metrics, and the cluster as the dashboard draws it.

mod cluster;
mod history;
mod metrics;
pub mod shapes;
mod surveys;

use axum::{Router, extract::State, routing::get};
use rootcast::{Node, PeerState};

use crate::{Problem, Site};
use history::History;
use surveys::Surveys;

/// What these routes keep between requests.
#[derive(Default)]
pub(crate) struct Insight {
    history: History,
    surveys: Surveys,
}

pub(crate) fn routes() -> Router<Site> {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .route("/v1/cluster", get(cluster::describe))
}

/// Called once, on the gateway's runtime, when the node has joined.
pub(crate) fn watch(site: &Site, node: &Node) {
    let (own, node, mut events) = (site.clone(), node.clone(), node.peer_events());
    site.0.insight.history.look_for_members(&node);
    let watching = async move {
        while let Some(event) = events.next().await {
            own.0.insight.history.record(event, &node);
        }
    };
    site.0.tasks.spawn(site.0.closing.clone().run_until_cancelled_owned(watching));
}

async fn health(State(site): State<Site>) -> Result<&'static str, Problem> {
    site.0.drain.check()?;
    match is_cut_off(&site, site.node()?) {
        true => Err(Problem::unavailable("the node has lost all the members that it knew")),
        false => Ok("ok\n"),
    }
}

/// Guests never count: they come and go, and lead to nobody.
fn is_cut_off(site: &Site, node: &Node) -> bool {
    site.0.insight.history.has_known_members()
        && !node.peers().iter().any(|it| it.addr().is_some() && it.state() == PeerState::Alive)
}
