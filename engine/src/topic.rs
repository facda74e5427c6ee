//! Topics, and the trees that a message on one may be wanted in.

use std::{fmt, sync::Arc};

use rootcast_base::NodeId;
use rootcast_filter::{MisplacedWildcard, Pattern};
use rootcast_overlay::Key;

/// The topic name of a batch of service messages. That of direct messages is empty.
pub(crate) const SERVICES: &str = "$";

/// How large a topic may be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TopicLimits {
    pub bytes: usize,
    pub levels: usize,
    /// Whether topics that start with `$` are among them.
    pub has_reserved: bool,
}

impl TopicLimits {
    /// What every node reads, whatever its settings allow its own application.
    pub const WIRE: Self = Self { bytes: 16 << 10, levels: 128, has_reserved: true };

    /// What holds for topics and patterns alike.
    pub fn check(self, name: &str) -> Result<(), TopicError> {
        match (name.len(), name.split('/').count()) {
            (0, _) => Err(TopicError::Empty),
            (bytes, _) if bytes > self.bytes => {
                Err(TopicError::TooLong { bytes, limit: self.bytes })
            }
            (_, levels) if levels > self.levels => {
                Err(TopicError::TooDeep { levels, limit: self.levels })
            }
            _ if is_reserved(name) && !self.has_reserved => Err(TopicError::Reserved),
            _ => Ok(()),
        }
    }

    pub fn pattern(self, text: &str) -> Result<Pattern, TopicError> {
        self.check(text)?;
        Ok(Pattern::new(text)?)
    }
}

/// A UTF-8 path, split at `/` and compared exactly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(Arc<str>);

/// Why a text is not a topic, or not a pattern.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    /// It is empty.
    #[error("a topic cannot be empty")]
    Empty,
    /// It has too many bytes.
    #[error("the topic has {bytes} bytes, and the limit (`max_topic_bytes`) is {limit}")]
    TooLong {
        /// How many it has.
        bytes: usize,
        /// How many it may have.
        limit: usize,
    },
    /// It has too many levels.
    #[error("the topic has {levels} levels, and the limit (`max_topic_levels`) is {limit}")]
    TooDeep {
        /// How many it has.
        levels: usize,
        /// How many it may have.
        limit: usize,
    },
    /// One of its levels is `*` or `**`.
    #[error("`*` and `**` are reserved for patterns, and cannot be a level of a topic")]
    Wildcard,
    /// It is meant as a pattern, and has a `**` before its end.
    #[error(transparent)]
    Pattern(#[from] MisplacedWildcard),
    /// It starts with `$`.
    #[error("topics that start with `$` are rootcast's own")]
    Reserved,
    /// It should start with `$`.
    #[error("a reserved topic is `$` and a name")]
    NotReserved,
}

impl Topic {
    /// Checks a name that any node may have used. An application's own go through
    /// [`Settings::topic`](crate::Settings::topic).
    pub fn new(name: &str) -> Result<Self, TopicError> {
        Self::within(name, TopicLimits::WIRE)
    }

    pub(crate) fn within(name: &str, limits: TopicLimits) -> Result<Self, TopicError> {
        Self::check(name, limits).map(|()| Self(name.into()))
    }

    /// One of rootcast's own topics, which start with `$` and which no setting limits.
    pub fn reserved(name: &str) -> Result<Self, TopicError> {
        let is_own = is_reserved(name) && name != SERVICES;
        if is_own { Self::new(name) } else { Err(TopicError::NotReserved) }
    }

    /// As [`new`](Self::new), without a copy.
    pub(crate) fn shared(name: &Arc<str>) -> Result<Self, TopicError> {
        Self::check(name, TopicLimits::WIRE).map(|()| Self(name.clone()))
    }

    fn check(name: &str, limits: TopicLimits) -> Result<(), TopicError> {
        limits.check(name)?;
        match name.split('/').any(|level| level == "*" || level == "**") {
            true => Err(TopicError::Wildcard),
            false => Ok(()),
        }
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn shared_name(&self) -> &Arc<str> {
        &self.0
    }

    /// Its own tree, and those of its prefixes from the longest to the empty one.
    pub fn scopes(&self) -> impl Iterator<Item = Scope> {
        let under = Vec::from_iter(prefixes(&self.0).map(|prefix| Scope::Under(prefix.into())));
        [Scope::Topic(self.clone())].into_iter().chain(under.into_iter().rev())
    }

    /// The keys of its own tree and of the trees of its prefixes, in that order.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        let prefixes = prefixes(&self.0).map(|prefix| hash(PREFIX, prefix));
        [hash(EXACT, &self.0)].into_iter().chain(prefixes)
    }
}

fn is_reserved(name: &str) -> bool {
    name.starts_with('$')
}

/// A topic's prefixes, from the empty one to the longest that ends in `/`. A reserved topic has
/// none, so no pattern hears of it.
pub(crate) fn prefixes(topic: &str) -> impl Iterator<Item = &str> {
    let ends = topic.match_indices('/').map(|(slash, _)| slash + 1);
    [0].into_iter().chain(ends).filter(|_| !is_reserved(topic)).map(|end| &topic[..end])
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What one tree carries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The messages on one topic.
    Topic(Topic),
    /// The messages on every topic that starts with this prefix, which is empty or ends in `/`.
    Under(Arc<str>),
    /// The direct messages for one node. Its key is that node's id, so a member is the root of its
    /// own, and a guest is found through the member closest to its id.
    Inbox(NodeId),
}

impl Scope {
    /// Where on the ring its tree is rooted.
    pub fn key(&self) -> Key {
        match self {
            Self::Topic(topic) => hash(EXACT, topic.as_str()),
            Self::Under(prefix) => hash(PREFIX, prefix),
            Self::Inbox(node) => (*node).into(),
        }
    }

    /// The topic of this name, if it is one of the scope's.
    pub(crate) fn topic_of(&self, name: &Arc<str>) -> Option<Topic> {
        match self {
            Self::Topic(topic) => (topic.0 == *name).then(|| topic.clone()),
            Self::Under(prefix) if name.starts_with(&**prefix) && !is_reserved(name) => {
                Topic::shared(name).ok()
            }
            Self::Under(_) | Self::Inbox(_) => None,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(topic) => topic.fmt(f),
            Self::Under(prefix) => write!(f, "{prefix}**"),
            Self::Inbox(_) => f.write_str("an inbox"),
        }
    }
}

const EXACT: u8 = b't';
const PREFIX: u8 = b'p';

fn hash(kind: u8, name: &str) -> Key {
    let mut bits = [0; 16];
    blake3::Hasher::new().update(&[kind]).update(name.as_bytes()).finalize_xof().fill(&mut bits);
    Key::new(u128::from_be_bytes(bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_at_each_limit_is_taken_and_one_past_it_is_not() {
        assert!(Topic::new(&"a".repeat(16_384)).is_ok());
        let too_long = TopicError::TooLong { bytes: 16_385, limit: 16_384 };
        assert_eq!(Topic::new(&"a".repeat(16_385)), Err(too_long));
        assert!(Topic::new(&"/".repeat(127)).is_ok());
        assert_eq!(
            Topic::new(&"/".repeat(128)),
            Err(TopicError::TooDeep { levels: 129, limit: 128 })
        );
    }

    #[test]
    fn only_whole_levels_are_wildcards() {
        assert!(Topic::new("a*/b$").is_ok());
        let refused =
            ["", "a/*", "**", "$sys"].map(|name| crate::Settings::lan().topic(name).unwrap_err());
        use TopicError::*;
        assert_eq!(refused, [Empty, Wildcard, Wildcard, Reserved]);
    }

    #[test]
    fn a_message_goes_to_the_trees_of_its_topic_and_of_each_prefix() {
        let topic = Topic::new("/a/b").unwrap();
        let prefixes = ["", "/", "/a/"].map(|prefix| Scope::Under(prefix.into()).key());
        let keys = Vec::from_iter(topic.keys());
        assert_eq!((keys[0], &keys[1..]), (Scope::Topic(topic).key(), &prefixes[..]));
    }
}
