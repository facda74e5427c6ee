//! Tokens, and what the bearer of each may do.

use std::{
    fmt,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use rootcast_base::excerpt;
use tokio_util::sync::CancellationToken;

use crate::{ClientError, StreamNames};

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
    /// The streams that it may read, if it may also subscribe to all their patterns.
    pub read_streams: StreamNames,
    /// The streams whose consumers it may create and work for, on the same condition.
    pub consume_streams: StreamNames,
    /// The streams that it may create and delete, and whose consumers it may delete.
    pub manage_streams: StreamNames,
    /// Whether it may remove the replicas of any store.
    pub manage_stores: bool,
}

/// What a client asks to do with a stream.
#[derive(Clone, Copy)]
pub(crate) enum StreamAction {
    /// To know of it, with its size and its consumers. Any right to it allows that.
    See,
    Read,
    Consume,
    /// To list or retry parked messages, which both its workers and its managers may.
    Repair,
    Manage,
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
        Ok(Self {
            hash,
            label,
            publish,
            subscribe,
            direct,
            dashboard,
            spaces,
            read_streams: StreamNames::default(),
            consume_streams: StreamNames::default(),
            manage_streams: StreamNames::default(),
            manage_stores: false,
        })
    }

    /// Whether two tokens have the same secret, whatever their rights.
    pub fn has_secret_of(&self, other: &Self) -> bool {
        self.hash == other.hash
    }

    /// Whether it allows all that a client of the other may have open. The rights to publish and to
    /// manage are checked for each call, and so need not be kept.
    fn continues(&self, other: &Self) -> bool {
        let is_covered = |pattern: &String| self.subscribe.iter().any(|own| covers(own, pattern));
        self.has_secret_of(other)
            && other.subscribe.iter().all(is_covered)
            && self.direct >= other.direct
            && self.spaces >= other.spaces
            && self.read_streams.is_superset(&other.read_streams)
            && self.consume_streams.is_superset(&other.consume_streams)
    }

    fn allows(&self, action: StreamAction, stream: &str) -> bool {
        let (read, consume, manage) =
            (&self.read_streams, &self.consume_streams, &self.manage_streams);
        let granting: &[&StreamNames] = match action {
            StreamAction::See => &[read, consume, manage],
            StreamAction::Read => &[read],
            StreamAction::Consume => &[consume],
            StreamAction::Repair => &[consume, manage],
            StreamAction::Manage => &[manage],
        };
        granting.iter().any(|names| names.contains(stream))
    }

    fn has_stream_rights(&self) -> bool {
        [&self.read_streams, &self.consume_streams, &self.manage_streams]
            .iter()
            .any(|it| !it.is_empty())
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

    pub(crate) fn may_use_stream(
        &self,
        action: StreamAction,
        name: &str,
    ) -> Result<(), ClientError> {
        let verb = match action {
            StreamAction::See => "see",
            StreamAction::Read => "read",
            StreamAction::Consume => "consume",
            StreamAction::Repair => "consume or manage",
            StreamAction::Manage => "manage",
        };
        let is_granted = |token: &Token| token.allows(action, name);
        self.require(is_granted, format_args!("{verb} the stream \"{}\"", excerpt(name)))
    }

    /// Whether a list may show the stream.
    pub(crate) fn sees_stream(&self, name: &str) -> bool {
        self.grants(|token| token.allows(StreamAction::See, name))
    }

    pub(crate) fn may_list_streams(&self) -> Result<(), ClientError> {
        self.require(Token::has_stream_rights, format_args!("see any stream"))
    }

    pub(crate) fn may_see_stores(&self) -> Result<(), ClientError> {
        self.require(
            |token| token.manage_stores || token.dashboard && token.has_stream_rights(),
            format_args!(
                "see stores; that takes `dashboard` with a right to a stream, or `manage_stores`"
            ),
        )
    }

    pub(crate) fn may_manage_stores(&self) -> Result<(), ClientError> {
        self.require(|token| token.manage_stores, format_args!("manage stores"))
    }

    /// Fails unless it may see the dashboard and the metrics.
    pub fn may_inspect(&self) -> Result<(), ClientError> {
        self.require(|token| token.dashboard, format_args!("see the dashboard or the metrics"))
    }

    fn grants(&self, is_granted: impl Fn(&Token) -> bool) -> bool {
        !self.is_revoked() && self.token().as_ref().is_none_or(is_granted)
    }

    fn require(
        &self,
        is_granted: impl Fn(&Token) -> bool,
        action: fmt::Arguments<'_>,
    ) -> Result<(), ClientError> {
        match self.grants(is_granted) {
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
