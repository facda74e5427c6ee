//! Tokens, and what the bearer of each may do.

use std::{
    fmt,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use rootcast_base::excerpt;
use tokio_util::sync::CancellationToken;

use crate::ClientError;

/// A shorter token could be guessed, because attempts are not rate-limited.
const MIN_TOKEN: usize = 16;

/// A secret, and the rights that it gives. It starts with none.
#[derive(Clone, PartialEq)]
pub struct Token {
    /// Hashes compare in constant time, and tell nothing of the secret's length.
    hash: blake3::Hash,
    /// What its clients show as, in place of the secret. The default has four digits of its hash.
    pub label: String,
    /// Patterns of the topics that it may publish and make requests on.
    pub publish: Vec<String>,
    /// Patterns within which it may subscribe and respond.
    pub subscribe: Vec<String>,
    /// Whether it may send direct messages as the node, and read the node's.
    pub direct: bool,
    /// Whether it may see the dashboard and the metrics.
    pub dashboard: bool,
    /// Whether it may use tuple spaces. Their hosts still check the rights of the user.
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
        let hash = blake3::hash(secret.as_bytes());
        let label = format!("token {}", &hash.to_hex()[..4]);
        Ok(Self { hash, label, publish, subscribe, direct, dashboard, spaces })
    }

    /// Whether two tokens have the same secret, whatever their rights.
    pub fn has_secret_of(&self, other: &Self) -> bool {
        self.hash == other.hash
    }

    /// Whether it allows all that a client of the other may have open. The right to publish is
    /// checked for each message, and so need not be kept.
    fn continues(&self, other: &Self) -> bool {
        let is_covered = |pattern: &String| self.subscribe.iter().any(|own| covers(own, pattern));
        self.has_secret_of(other)
            && other.subscribe.iter().all(is_covered)
            && self.direct >= other.direct
            && self.spaces >= other.spaces
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

/// What a client may do: what its token grants, or everything if the gateway has no tokens. All
/// clients of one token share it, and it follows the token through a reload until it is revoked.
#[derive(Clone, Debug, Default)]
pub struct Rights(Arc<Grant>);

#[derive(Debug, Default)]
struct Grant {
    token: RwLock<Option<Token>>,
    revoked: CancellationToken,
}

impl PartialEq for Rights {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Rights {
    fn token(&self) -> RwLockReadGuard<'_, Option<Token>> {
        self.0.token.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether they are those of a client that has given the secret with this hash, or none.
    pub(crate) fn are_for(&self, hash: Option<blake3::Hash>) -> bool {
        self.token().as_ref().is_none_or(|token| Some(token.hash) == hash)
    }

    /// Whether their clients may stay connected under this token, or under none.
    pub(crate) fn can_become(&self, token: Option<&Token>) -> bool {
        match (token, self.token().as_ref()) {
            (Some(new), Some(old)) => new.continues(old),
            (new, old) => new.is_none() && old.is_none(),
        }
    }

    pub(crate) fn set(&self, token: Option<Token>) {
        *self.0.token.write().unwrap_or_else(PoisonError::into_inner) = token;
    }

    pub(crate) fn revoke(&self) {
        self.0.revoked.cancel();
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.0.revoked.is_cancelled()
    }

    /// Completes when they are revoked.
    pub(crate) fn revoked(&self) -> impl Future<Output = ()> + use<> {
        // A child, so that the clients of one token do not share a lock each time that they poll.
        self.0.revoked.child_token().cancelled_owned()
    }

    pub(crate) fn label(&self) -> Option<String> {
        self.token().as_ref().map(|token| token.label.clone())
    }

    /// Fails unless it may publish on the topic.
    pub fn may_publish(&self, topic: &str) -> Result<(), ClientError> {
        let is_granted = |token: &Token| token.publish.iter().any(|own| covers(own, topic));
        self.require(is_granted, format_args!("publish on \"{}\"", excerpt(topic)))
    }

    pub(crate) fn may_subscribe(&self, pattern: &str) -> Result<(), ClientError> {
        let is_granted = |token: &Token| token.subscribe.iter().any(|own| covers(own, pattern));
        self.require(is_granted, format_args!("subscribe to \"{}\"", excerpt(pattern)))
    }

    pub(crate) fn may_use_direct(&self) -> Result<(), ClientError> {
        self.require(|token| token.direct, format_args!("use direct messages"))
    }

    pub(crate) fn may_use_spaces(&self) -> Result<(), ClientError> {
        self.require(|token| token.spaces, format_args!("use tuple spaces"))
    }

    /// Fails unless it may see the dashboard and the metrics.
    pub fn may_inspect(&self) -> Result<(), ClientError> {
        self.require(|token| token.dashboard, format_args!("see the dashboard or the metrics"))
    }

    fn require(
        &self,
        is_granted: impl Fn(&Token) -> bool,
        action: fmt::Arguments<'_>,
    ) -> Result<(), ClientError> {
        match !self.is_revoked() && self.token().as_ref().is_none_or(is_granted) {
            true => Ok(()),
            false => Err(ClientError::Forbidden(action.to_string())),
        }
    }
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
