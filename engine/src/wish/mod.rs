//! What subscriptions want, in the form in which it travels: up the subscribers' tree, merged at each
//! hop, and down the advertisers' tree to the publishers.

mod change;
mod heard;
mod hooks;
mod index;
mod read;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, bounded};
use rootcast_filter::{Constraint, Pattern};
use rootcast_reliability::SubscriptionId;
use serde::{Deserialize, Serialize};

pub(crate) use change::{Change, Piece, Pieces};
pub(crate) use heard::Heard;
pub use hooks::{Hook, HookId, Screening};
pub(crate) use index::{Letter, Wants};

/// One way for a message to pass a subscription's filter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Test {
    /// Messages on other topics fail it, unless they are universal.
    #[serde(deserialize_with = "read::optional_pattern")]
    pub cares: Option<Pattern>,
    /// What is asked of the rest.
    pub rule: Rule,
}

impl Test {
    /// Every message passes.
    pub const ALL: Self = Self { cares: None, rule: Rule::All };

    /// What a wish with this test counts for against the limits, besides its pattern.
    pub(crate) fn size(&self) -> usize {
        let rule = match &self.rule {
            Rule::All => 0,
            Rule::Constraint(constraint) => constraint.as_str().len(),
            Rule::Opaque(bytes) => bytes.len(),
        };
        Want::OVERHEAD + rule + self.cares.as_ref().map_or(0, |cares| cares.as_str().len())
    }
}

impl From<Constraint> for Test {
    fn from(constraint: Constraint) -> Self {
        Self { cares: None, rule: Rule::Constraint(constraint) }
    }
}

/// What a [`Test`] asks of a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    /// Nothing.
    All,
    /// That this is true.
    Constraint(Constraint),
    /// Something that only the library can run. Every message passes that no [`Screening`] rules out.
    Opaque(#[serde(deserialize_with = "bounded::bytes::<{ Rule::MAX_OPAQUE }, _, _>")] Bytes),
}

impl Rule {
    /// The longest opaque rule.
    pub const MAX_OPAQUE: usize = 96 << 10;
}

/// What a subscription does with what it matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    /// It reads every message.
    #[default]
    Reader,
    /// It does so too, and its tests reach publishers unmerged.
    Watcher,
    /// It shares the messages with the others of its group.
    Worker {
        /// The group's name.
        #[serde(deserialize_with = "bounded::text::<{ Role::MAX_GROUP }, _, _>")]
        group: Arc<str>,
    },
    /// It answers requests.
    Responder {
        /// Those that it shares them with.
        #[serde(deserialize_with = "read::optional_group")]
        group: Option<Arc<str>>,
    },
}

impl Role {
    /// The longest name of a group, in bytes.
    pub const MAX_GROUP: usize = 256;

    /// Whether it gets its messages from the tree's streams, and not as tasks.
    pub fn reads(&self) -> bool {
        matches!(self, Self::Reader | Self::Watcher)
    }

    pub(crate) fn works(&self) -> bool {
        matches!(self, Self::Worker { .. })
    }

    pub(crate) fn responds(&self) -> bool {
        matches!(self, Self::Responder { .. })
    }

    pub(crate) fn group(&self) -> Option<&Arc<str>> {
        match self {
            Self::Worker { group } | Self::Responder { group: Some(group) } => Some(group),
            Self::Reader | Self::Watcher | Self::Responder { group: None } => None,
        }
    }
}

/// Names a subscription in the whole cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seat {
    /// Its node.
    pub node: NodeId,
    /// In which run.
    pub incarnation: Incarnation,
    /// Which of that run's it is.
    pub subscription: SubscriptionId,
}

/// All that is asked of a subscription besides its topics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    /// A message must pass one of them.
    pub tests: Vec<Test>,
    /// What it does with those.
    pub role: Role,
    /// It also gets what is retained from so long ago.
    pub since: Duration,
    /// It does not get what its node publishes with this session. Zero is no session.
    pub session: u64,
    /// When its queue is full it is left behind at once. Only for a role that reads.
    pub never_slows: bool,
}

impl Default for Order {
    fn default() -> Self {
        let (tests, role) = (vec![Test::ALL], Role::Reader);
        Self { tests, role, since: Duration::ZERO, session: 0, never_slows: false }
    }
}

/// One entry of what a node, with all below it, wants of a tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Wish {
    /// Every message is read.
    Everything,
    /// Send every message, since there are too many readers' wishes to list.
    TooMany,
    Some(Arc<Want>),
}

/// The messages on a pattern that pass a test.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Want {
    #[serde(deserialize_with = "read::pattern")]
    pub pattern: Pattern,
    pub test: Test,
    pub role: Role,
    /// A reader has none, so that equal wishes merge.
    pub seat: Option<Seat>,
}

impl Want {
    /// About what keeping one takes, besides its texts.
    const OVERHEAD: usize = 32;

    /// Whether it may reject a published message that its pattern matches.
    pub fn is_filter(&self) -> bool {
        !self.role.responds() && self.test != Test::ALL
    }

    pub fn constraint(&self) -> Option<&Constraint> {
        match &self.test.rule {
            Rule::Constraint(constraint) => Some(constraint),
            Rule::All | Rule::Opaque(_) => None,
        }
    }

    /// What it counts for against the limits.
    pub fn size(&self) -> usize {
        Self::size_of(&self.pattern, &self.test)
    }

    pub fn size_of(pattern: &Pattern, test: &Test) -> usize {
        pattern.as_str().len() + test.size()
    }
}
