//! Tuple spaces over HTTP. The gateway is a client of whichever host has the space. It calls the
//! host as the user that the request names, and the host checks that user's rights.

mod call;
mod catalogue;
mod commits;
mod problem;
mod responses;
mod transactions;
mod tuples;
mod users;
mod watch;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

pub(crate) use self::call::Spaces;

pub(crate) fn routes() -> Router<Arc<Spaces>> {
    Router::new()
        .route("/v1/spaces", get(catalogue::list).post(catalogue::create))
        .route("/v1/spaces/write", post(tuples::write))
        .route("/v1/spaces/update", post(tuples::update))
        .route("/v1/spaces/read", post(tuples::read))
        .route("/v1/spaces/take", post(tuples::take))
        .route("/v1/spaces/delete", post(tuples::delete))
        .route("/v1/spaces/count", post(tuples::count))
        .route("/v1/spaces/page", post(tuples::page))
        .route("/v1/spaces/watch", get(watch::watch))
        .route("/v1/spaces/signatures", get(catalogue::signatures))
        .route("/v1/spaces/activity", get(catalogue::activity))
        .route("/v1/spaces/versions", get(catalogue::versions).post(catalogue::create_version))
        .route("/v1/spaces/describe", post(catalogue::describe))
        .route("/v1/spaces/grants", get(catalogue::grants))
        .route("/v1/spaces/grant", post(catalogue::grant))
        .route("/v1/spaces/revoke", post(catalogue::revoke))
        .route("/v1/spaces/users", get(users::list))
        .route("/v1/spaces/remove-user", post(users::remove))
        .route("/v1/spaces/set-password", post(users::set_password))
        .route("/v1/spaces/begin", post(tuples::begin))
        .route("/v1/spaces/release", post(tuples::release))
        .route("/v1/spaces/commit", post(tuples::commit))
        .route("/v1/spaces/abort", post(tuples::abort))
}
