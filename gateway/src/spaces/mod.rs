//! Tuple spaces over HTTP. The gateway is a client of whichever host has the space, and calls it as
//! the user that the request names, so it is the host that checks every right.

mod call;
mod catalogue;
mod commits;
mod problem;
mod responses;
mod transactions;
mod tuples;
mod users;
mod watch;

use std::sync::OnceLock;

use axum::{
    Router,
    routing::{get, post},
};
use futures_util::future::OptionFuture;
use rootcast_space::Client;

use crate::GatewayState;

/// What these routes keep between requests.
#[derive(Default)]
pub(crate) struct Spaces {
    /// One for all users, as a host keeps a record of each client.
    client: OnceLock<Client>,
    transactions: transactions::HttpTransactions,
    commits: commits::Commits,
}

impl Spaces {
    /// Aborts all open transactions, and waits until cancelled takes are undone. Otherwise the
    /// transactions' tuples would stay locked until their leases expire.
    pub async fn abort_and_undo(&self) {
        let undos = OptionFuture::from(self.client.get().map(Client::wait_for_undos));
        tokio::join!(self.transactions.abort_all(), undos);
    }
}

pub(crate) fn routes() -> Router<GatewayState> {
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
        .route("/v1/spaces/begin", post(transactions::begin))
        .route("/v1/spaces/release", post(tuples::release))
        .route("/v1/spaces/commit", post(transactions::commit))
        .route("/v1/spaces/abort", post(transactions::abort))
}
