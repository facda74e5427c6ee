//! Seeing inside: health, metrics, and the cluster as the dashboard draws it.

use axum::{Router, extract::State, routing::get};
use rootcast::Node;

use crate::Site;

pub(crate) fn routes() -> Router<Site> {
    Router::new()
        .route("/healthz", get(async |State(site): State<Site>| site.node().map(|_| "ok\n")))
}

/// Called once, on the gateway's runtime, when the node has joined.
pub(crate) fn watch(site: &Site, node: &Node) {
    tracing::debug!(node = %node.id(), load = ?site.load(), lan = ?site.0.settings, "attached");
}
