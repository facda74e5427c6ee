//! Monitoring routes: health, metrics, and the cluster as the dashboard draws it.

mod cluster;
mod history;
mod latency;
mod metrics;
mod surveys;

use axum::{Router, extract::State, routing::get};
use rootcast::{Node, PeerState};

use crate::{GatewayState, Problem};
use history::PeerHistory;
use surveys::Surveys;

/// What these routes keep between requests.
#[derive(Default)]
pub(crate) struct InspectState {
    history: PeerHistory,
    surveys: Surveys,
}

pub(crate) fn routes() -> Router<GatewayState> {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .route("/v1/cluster", get(cluster::describe))
}

/// Called once, on the gateway's runtime, when the node has joined.
pub(crate) fn watch(state: &GatewayState, node: &Node) {
    let (own, node, mut events) = (state.clone(), node.clone(), node.peer_events());
    state.0.inspect.history.look_for_members(&node);
    let watching = async move {
        while let Some(event) = events.next().await {
            own.0.inspect.history.record(event, &node);
        }
    };
    state.0.tasks.spawn(state.0.closing.clone().run_until_cancelled_owned(watching));
}

async fn health(State(state): State<GatewayState>) -> Result<&'static str, Problem> {
    state.0.drain.check()?;
    match is_cut_off(&state, state.node()?) {
        true => Err(Problem::unavailable("the node has lost all the members that it knew")),
        false => Ok("ok\n"),
    }
}

/// Guests never count, because they come and go, and route to no other node.
fn is_cut_off(state: &GatewayState, node: &Node) -> bool {
    state.0.inspect.history.has_known_members()
        && !node.peers().iter().any(|it| it.addr().is_some() && it.state() == PeerState::Alive)
}
