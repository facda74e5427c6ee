//! From a request's token to the client's rights, or to its session.

use std::{borrow::Cow, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequestParts, Request, State},
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;

use super::{admission::ConnectionSlot, problem::Problem};
use crate::{Rights, SessionContext, session::Session};

/// For a request whose `Authorization` is taken, by the user of a space or by a proxy.
const TOKEN_HEADER: &str = "rootcast-token";

impl FromRequestParts<Arc<SessionContext>> for Rights {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        context: &Arc<SessionContext>,
    ) -> Result<Self, Problem> {
        if let Some(rights) = parts.extensions.get::<Self>() {
            return Ok(rights.clone());
        }
        let token = token(parts);
        let why = match token {
            Some(_) => "the token is not known; in a query it must be percent-encoded",
            None => {
                "this needs a token, as `Authorization: Bearer TOKEN` or as `token=` in the query"
            }
        };
        let refusal = || Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
        context.tokens.authenticate(token.as_deref()).ok_or_else(refusal)
    }
}

impl FromRequestParts<Arc<SessionContext>> for Session {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        context: &Arc<SessionContext>,
    ) -> Result<Self, Problem> {
        let rights = Rights::from_request_parts(parts, context).await?;
        let slot = parts.extensions.get::<ConnectionSlot>();
        let slot = slot.ok_or_else(|| Problem::internal("the request has no connection"))?;
        Ok(Self::new(context.clone(), rights, slot.address))
    }
}

/// Ends a request that is waiting, or an event stream, when its token is revoked.
pub(crate) async fn end_if_revoked(
    State(context): State<Arc<SessionContext>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    let rights = Rights::from_request_parts(&mut parts, &context).await?;
    parts.extensions.insert(rights.clone());
    let response = tokio::select! {
        biased;
        response = next.run(Request::from_parts(parts, body)) => response,
        () = rights.revoked() => {
            let why = "the token was revoked during the call, which may have taken effect";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "outcome_unknown", why));
        }
    };
    Ok(response.map(|body| match body.size_hint().exact() {
        Some(_) => body,
        None => Body::from_stream(body.into_data_stream().take_until(rights.revoked())),
    }))
}

/// The token may be in the query, because a browser cannot set headers on an `EventSource` or a
/// `WebSocket`.
fn token(parts: &Parts) -> Option<Cow<'_, str>> {
    let in_own_header = || Some(parts.headers.get(TOKEN_HEADER)?.to_str().ok()?.trim());
    credentials(parts, "bearer").or_else(in_own_header).map(Cow::from).or_else(|| {
        let mut query = form_urlencoded::parse(parts.uri.query()?.as_bytes());
        query.find(|(name, _)| name == "token").map(|(_, token)| token)
    })
}

/// The value of `Authorization`, if it has this scheme.
pub(crate) fn credentials<'a>(parts: &'a Parts, scheme: &str) -> Option<&'a str> {
    let (given, value) = parts.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| value.trim())
}
