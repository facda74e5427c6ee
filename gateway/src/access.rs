//! Tokens, and what the bearer of each may do.

use std::{fmt, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};
use rootcast_base::excerpt;

use crate::{GatewayState, Problem};

/// A shorter token could be guessed, because attempts are not rate-limited.
const MIN_TOKEN: usize = 16;

/// A secret, and the rights that it gives. It starts with none.
#[derive(Clone, PartialEq)]
pub struct Token {
    /// Hashes compare in constant time, and tell nothing of the secret's length.
    hash: blake3::Hash,
    /// Patterns of the topics that it may publish and make requests on.
    pub publish: Vec<String>,
    /// Patterns within which it may subscribe and respond.
    pub subscribe: Vec<String>,
    /// Whether it may send direct messages as the node, and read the node's.
    pub direct: bool,
    /// Whether it may see the dashboard and the metrics.
    pub dashboard: bool,
    /// Whether it may call on tuple spaces, as far as their hosts let the user.
    pub spaces: bool,
}

impl Token {
    /// The error says what is wrong with the secret, and never quotes it.
    pub fn new(secret: &str) -> Result<Self, String> {
        if secret.len() < MIN_TOKEN || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "a token has at least {MIN_TOKEN} ASCII characters and no spaces; \
                 `rootcast secret` prints a good one"
            ));
        }
        let (publish, subscribe, direct, dashboard, spaces) = Default::default();
        Ok(Self {
            hash: blake3::hash(secret.as_bytes()),
            publish,
            subscribe,
            direct,
            dashboard,
            spaces,
        })
    }

    /// Whether they have one secret, whatever their rights.
    pub fn has_secret_of(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

/// What one client may do: what its token grants, or everything if the gateway has no tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Rights(Option<Arc<Token>>);

impl Rights {
    pub(crate) fn may_publish(&self, topic: &str) -> Result<(), Problem> {
        let is_granted = |token: &Token| token.publish.iter().any(|own| covers(own, topic));
        self.require(is_granted, format_args!("publish on \"{}\"", excerpt(topic)))
    }

    pub(crate) fn may_subscribe(&self, pattern: &str) -> Result<(), Problem> {
        let is_granted = |token: &Token| token.subscribe.iter().any(|own| covers(own, pattern));
        self.require(is_granted, format_args!("subscribe to \"{}\"", excerpt(pattern)))
    }

    pub(crate) fn may_use_direct(&self) -> Result<(), Problem> {
        self.require(|token| token.direct, format_args!("use direct messages"))
    }

    pub(crate) fn may_use_spaces(&self) -> Result<(), Problem> {
        self.require(|token| token.spaces, format_args!("use tuple spaces"))
    }

    /// Fails unless it may see the dashboard and the metrics.
    pub fn may_inspect(&self) -> Result<(), Problem> {
        self.require(|token| token.dashboard, format_args!("see the dashboard or the metrics"))
    }

    fn require(
        &self,
        is_granted: impl Fn(&Token) -> bool,
        action: fmt::Arguments<'_>,
    ) -> Result<(), Problem> {
        match self.0.as_deref().is_none_or(is_granted) {
            true => Ok(()),
            false => Err(Problem::forbidden(format_args!("this token may not {action}"))),
        }
    }
}

impl FromRequestParts<GatewayState> for Rights {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &GatewayState) -> Result<Self, Problem> {
        if state.tokens().is_empty() {
            return Ok(Self(None));
        }
        let refuse = |why| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
        let presented = presented_token(parts).ok_or_else(|| {
            refuse(
                "this needs a token, as `Authorization: Bearer TOKEN` or as `token=` in the query",
            )
        })?;
        let token = state.tokens().iter().find(|token| token.hash == presented);
        Ok(Self(Some(
            token
                .ok_or_else(|| {
                    refuse("the token is not known; in a query it must be percent-encoded")
                })?
                .clone(),
        )))
    }
}

/// The token may be in the query, because a browser cannot set headers on an `EventSource` or a
/// `WebSocket`.
fn presented_token(parts: &Parts) -> Option<blake3::Hash> {
    let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    if let Some((scheme, token)) = header.and_then(|header| header.split_once(' '))
        && scheme.eq_ignore_ascii_case("bearer")
    {
        return Some(blake3::hash(token.trim().as_bytes()));
    }
    let mut query = form_urlencoded::parse(parts.uri.query()?.as_bytes());
    query.find(|(name, _)| name == "token").map(|(_, token)| blake3::hash(token.as_bytes()))
}

/// Whether `wide` matches every topic that `narrow`, a topic or a pattern, does.
pub(crate) fn covers(wide: &str, narrow: &str) -> bool {
    let mut levels = narrow.split('/');
    for own in wide.split('/') {
        match (own, levels.next()) {
            ("**", Some(_)) => return true,
            ("*", Some(level)) if level != "**" => {}
            (own, Some(level)) if own == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_grant_covers_only_patterns_that_match_nothing_beyond_it() {
        for (wide, within, beyond) in [
            ("a/*", &["a/b", "a/*", "a/"][..], &["a", "a/**", "*/b", "a/b/c", "**"][..]),
            ("a/**", &["a/b", "a/**", "a/*/c"], &["a", "*/b", "**", "ab/c"]),
            ("a/b", &["a/b"], &["a/*", "A/b", "a/b/"]),
            ("**", &["a", "**", "/"], &[]),
        ] {
            assert!(within.iter().all(|narrow| covers(wide, narrow)), "{wide}");
            assert!(!beyond.iter().any(|narrow| covers(wide, narrow)), "{wide}");
        }
    }
}
