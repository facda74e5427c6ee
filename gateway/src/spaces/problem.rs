//! The status and the code of each of a space's errors.

use axum::http::StatusCode;
use rootcast_space::{Error, ErrorKind};

use crate::Problem;

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = match error.kind() {
            ErrorKind::Invalid => (StatusCode::BAD_REQUEST, "bad_request"),
            // These codes differ from those for a bad token, so a client knows which credential to
            // fix.
            ErrorKind::Unauthorized => (StatusCode::UNAUTHORIZED, "user_unauthorized"),
            ErrorKind::Forbidden => (StatusCode::FORBIDDEN, "user_forbidden"),
            ErrorKind::NoHost => (StatusCode::NOT_FOUND, "no_host"),
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            ErrorKind::SeveralHosts => (StatusCode::CONFLICT, "several_hosts"),
            ErrorKind::SeveralMatches => (StatusCode::CONFLICT, "several_matches"),
            ErrorKind::Exists => (StatusCode::CONFLICT, "exists"),
            ErrorKind::Locked => (StatusCode::CONFLICT, "locked"),
            ErrorKind::Aborted => return aborted(error),
            ErrorKind::Limit => (StatusCode::UNPROCESSABLE_ENTITY, "limit"),
            ErrorKind::ShutDown => return Self::unavailable(error),
            ErrorKind::Timeout => return Self::timeout(error),
            ErrorKind::OutcomeUnknown => return Self::outcome_unknown(error),
            ErrorKind::Storage => (StatusCode::INSUFFICIENT_STORAGE, "storage"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        Self::new(status, code, error)
    }
}

pub(super) fn aborted(why: impl std::fmt::Display) -> Problem {
    Problem::new(StatusCode::GONE, "aborted", why)
}
