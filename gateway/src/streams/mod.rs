//! Stores and stored streams over HTTP. Each route translates one command of a
//! [`StreamSession`](crate::session::StreamSession), which checks the client's rights.

mod call;
mod catalogue;
mod consumers;
mod reading;
mod stores;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

use crate::SessionContext;

pub(crate) fn routes() -> Router<Arc<SessionContext>> {
    Router::new()
        .route("/v1/stores", get(stores::status))
        .route("/v1/stores/remove", post(stores::remove))
        .route("/v1/streams", get(catalogue::list).post(catalogue::create))
        .route("/v1/streams/info", get(catalogue::info))
        .route("/v1/streams/delete", post(catalogue::delete))
        .route("/v1/streams/read", get(reading::page))
        .route("/v1/streams/follow", get(reading::follow))
        .route("/v1/streams/fetch", post(consumers::fetch))
        .route("/v1/streams/confirm", post(consumers::confirm))
        .route("/v1/streams/fail", post(consumers::fail))
        .route("/v1/streams/hand-back", post(consumers::hand_back))
        .route("/v1/streams/renew", post(consumers::renew))
        .route("/v1/streams/parked", get(consumers::parked))
        .route("/v1/streams/retry", post(consumers::retry))
        .route("/v1/streams/delete-consumer", post(consumers::delete))
}
