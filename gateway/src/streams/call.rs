//! The parts that the requests on stores and streams share.

use std::{str::FromStr, sync::Arc, time::Duration};

use axum::{extract::FromRequestParts, http::request::Parts};
use rootcast_base::excerpt;
use rootcast_stream::Start;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Problem, SessionContext,
    http::query::{self, DurationParam},
    session::{Session, StreamSession},
};

/// A client, and the part of its query that is the route's own.
pub(super) struct StreamCall<T>(pub StreamSession, pub T);

#[derive(Deserialize)]
struct SharedParams {
    timeout: Option<DurationParam>,
}

impl<T: DeserializeOwned> FromRequestParts<Arc<SessionContext>> for StreamCall<T> {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        context: &Arc<SessionContext>,
    ) -> Result<Self, Problem> {
        let session = Session::from_request_parts(parts, context).await?;
        let SharedParams { timeout } = query::parse(parts, |name| name == "timeout")?;
        let own = query::parse(parts, |name| name != "timeout")?;
        Ok(Self(StreamSession::new(session, timeout.map(Duration::from))?, own))
    }
}

/// `start`, `end`, a sequence number or a time.
pub(super) struct FromParam(pub Start);

impl FromStr for FromParam {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let start = match text {
            "start" => Some(Start::First),
            "end" => Some(Start::End),
            _ => text.parse().map(Start::Sequence).ok(),
        };
        let time = || humantime::parse_rfc3339(text).map(Start::Time).ok();
        start.or_else(time).map(Self).ok_or_else(|| {
            format!(
                "\"{}\" is not `start`, `end`, a sequence number, or a time in UTC such as \
                 2026-01-31T09:00:00Z",
                excerpt(text)
            )
        })
    }
}
