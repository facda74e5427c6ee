//! What one node asks another in an inquiry, in its wire format. A node ignores a question that it
//! does not know.

use bytes::Bytes;
use rootcast_engine::{Pattern, Scope, Selection};
use serde::{Deserialize, Serialize};

use super::usage::SubscriptionSummary;

/// The most rows that a list of topics or subscribers may be asked for.
pub(crate) const MAX_ROWS: usize = 10_000;

/// Each but the last is answered with a [report](super::report::StatusReport).
#[derive(Serialize, Deserialize)]
pub(crate) enum Question {
    Status,
    /// Also the node's positions in the trees of this topic or pattern, and its subscriptions to it.
    Trees {
        pattern: String,
        limit: usize,
    },
    /// The subscriptions that overlap a pattern.
    Subscribers {
        pattern: String,
        limit: usize,
    },
    /// The subscriptions that are slow or stalled, and that publishers wait for.
    SlowSubscribers,
    /// The node's busiest topics within a pattern, and its first subscriptions there by name.
    Topics {
        pattern: String,
        limit: usize,
    },
    /// What the node does with each of these topics.
    Counts(Vec<String>),
    /// The asker's subscriptions, to be remembered if it fails.
    Roster {
        subscriptions: Vec<SubscriptionSummary>,
        is_cut: bool,
    },
}

impl Question {
    pub(crate) fn encode(&self) -> Bytes {
        postcard::to_allocvec(self).expect("a question encodes into a vector").into()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::take_from_bytes(bytes).ok().map(|(question, _)| question)
    }
}

/// For a topic, its own tree and then those of its prefixes. For a pattern, the tree that it joins.
pub(crate) fn trees_of(pattern: Pattern) -> Vec<Scope> {
    match Selection::from_iter([pattern]).scope() {
        Scope::Topic(topic) => topic.scopes().collect(),
        other => vec![other.clone()],
    }
}

pub(crate) fn everything() -> Pattern {
    Pattern::new("**").expect("that is a pattern")
}
