//! From a request's token to the client's rights, or to its session.

use std::{borrow::Cow, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};

use super::problem::Problem;
use crate::{Rights, SessionContext, session::Session};

type State = Arc<SessionContext>;

impl FromRequestParts<State> for Rights {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, context: &State) -> Result<Self, Problem> {
        let token = token(parts);
        let why = match token {
            Some(_) => "the token is not known; in a query it must be percent-encoded",
            None => {
                "this needs a token, as `Authorization: Bearer TOKEN` or as `token=` in the query"
            }
        };
        let refusal = || Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
        context.authenticate(token.as_deref()).ok_or_else(refusal)
    }
}

impl FromRequestParts<State> for Session {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, context: &State) -> Result<Self, Problem> {
        Ok(Self::new(context.clone(), Rights::from_request_parts(parts, context).await?))
    }
}

/// The token may be in the query, because a browser cannot set headers on an `EventSource` or a
/// `WebSocket`.
fn token(parts: &Parts) -> Option<Cow<'_, str>> {
    credentials(parts, "bearer").map(Cow::from).or_else(|| {
        let mut query = form_urlencoded::parse(parts.uri.query()?.as_bytes());
        query.find(|(name, _)| name == "token").map(|(_, token)| token)
    })
}

/// The value of `Authorization`, if it has this scheme.
pub(crate) fn credentials<'a>(parts: &'a Parts, scheme: &str) -> Option<&'a str> {
    let (given, value) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| value.trim())
}
