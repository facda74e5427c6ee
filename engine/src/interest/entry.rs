//! Interest entries: what subscriptions want, in the form in which it travels.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rootcast_base::{Incarnation, MAX_STORE_NAME, NodeId, bounded};
use rootcast_filter::{Constraint, Pattern};
use rootcast_reliability::SubscriptionId;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{context::Context, topic::TopicLimits};

/// One way for a message to pass a subscription's filter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Predicate {
    /// Messages on other topics fail it, unless they are universal.
    #[serde(deserialize_with = "read_optional_pattern")]
    pub cares: Option<Pattern>,
    /// What the remaining messages must satisfy.
    pub rule: Rule,
}

impl Predicate {
    /// Every message passes.
    pub const ALL: Self = Self { cares: None, rule: Rule::All };

    /// The size that an entry with this predicate counts against the limits, besides its pattern.
    pub(crate) fn size(&self) -> usize {
        let rule = match &self.rule {
            Rule::All => 0,
            Rule::Constraint(constraint) => constraint.as_str().len(),
            Rule::Opaque(bytes) => bytes.len(),
        };
        InterestSpec::OVERHEAD + rule + self.cares.as_ref().map_or(0, |cares| cares.as_str().len())
    }
}

impl From<Constraint> for Predicate {
    fn from(constraint: Constraint) -> Self {
        Self { cares: None, rule: Rule::Constraint(constraint) }
    }
}

/// What a [`Predicate`] asks of a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rule {
    /// Nothing.
    All,
    /// That this constraint is true.
    Constraint(Constraint),
    /// A rule that only the library can run. A message passes unless its
    /// [`FilterVerdicts`](crate::FilterVerdicts) reject it.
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
    /// It reads every message too, and its predicates reach publishers unmerged.
    Watcher,
    /// It shares the messages with the others of its group.
    Worker {
        /// The group's name.
        #[serde(deserialize_with = "bounded::text::<{ Role::MAX_GROUP }, _, _>")]
        group: Arc<str>,
    },
    /// It answers requests.
    Responder {
        /// The queue group that it shares the requests with.
        #[serde(deserialize_with = "read_optional_group")]
        group: Option<Arc<str>>,
    },
    /// It stands for one replica of a stream. It gets nothing, since publishers call the store.
    Stream(Arc<StreamRef>),
}

/// Names a store.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StoreRef {
    /// Tells it from any other store of that name.
    pub id: [u8; 16],
    /// Its name.
    #[serde(deserialize_with = "bounded::text::<MAX_STORE_NAME, _, _>")]
    pub name: Arc<str>,
}

/// Names a stream.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamRef {
    /// The store that has it.
    pub store: StoreRef,
    /// Its name there.
    #[serde(deserialize_with = "bounded::text::<MAX_STORE_NAME, _, _>")]
    pub name: Arc<str>,
}

impl Role {
    /// The longest name of a group, in bytes.
    pub const MAX_GROUP: usize = 256;
    /// Stands for the lingering groups that a tree has no room to list.
    pub(crate) const UNKNOWN_GROUP: &str = "";

    /// Whether it gets its messages from the tree's flows, and not as tasks.
    pub fn reads(&self) -> bool {
        matches!(self, Self::Reader | Self::Watcher)
    }

    pub(crate) fn works(&self) -> bool {
        matches!(self, Self::Worker { .. })
    }

    pub(crate) fn responds(&self) -> bool {
        matches!(self, Self::Responder { .. })
    }

    pub(crate) fn stream(&self) -> Option<&StreamRef> {
        if let Self::Stream(stream) = self { Some(stream) } else { None }
    }

    /// Whether its entries linger after the last subscription that has them has gone.
    pub(crate) fn lingers(&self) -> bool {
        matches!(self, Self::Worker { .. } | Self::Stream(_))
    }

    /// Its queue group.
    pub fn group(&self) -> Option<&Arc<str>> {
        match self {
            Self::Worker { group } | Self::Responder { group: Some(group) } => Some(group),
            Self::Reader | Self::Watcher | Self::Responder { group: None } | Self::Stream(_) => {
                None
            }
        }
    }
}

/// Names a subscription in the whole cluster. A subscription whose interest carries its address is
/// called *named*: a trigger, a worker, a responder or a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SubscriptionAddress {
    /// Its node.
    pub node: NodeId,
    /// The node's incarnation.
    pub incarnation: Incarnation,
    /// The subscription's id in that incarnation.
    pub subscription: SubscriptionId,
}

impl SubscriptionAddress {
    /// The address of one of this node's subscriptions.
    pub(crate) fn of(subscription: SubscriptionId, cx: &Context) -> Self {
        Self { node: cx.me.id, incarnation: cx.incarnation, subscription }
    }
}

/// A subscription's options, besides its topics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubscribeOptions {
    /// A message must pass one of them.
    pub predicates: Vec<Predicate>,
    /// What it does with the messages that pass.
    pub role: Role,
    /// It also gets the retained messages of up to this age.
    pub since: Duration,
    /// It does not get what its node publishes with this session. Zero is no session.
    pub session: u64,
    /// When its queue is full it is left behind at once. Only for a role that reads.
    pub never_slows: bool,
}

impl Default for SubscribeOptions {
    fn default() -> Self {
        let (predicates, role) = (vec![Predicate::ALL], Role::Reader);
        Self { predicates, role, since: Duration::ZERO, session: 0, never_slows: false }
    }
}

/// Whom an interest entry belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum InterestOwner {
    Reader(SubscriptionId),
    Child(NodeId),
    /// The whole tree, as a publisher sees it.
    Root,
}

/// One entry in the interest list of a node and its subtree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum InterestEntry {
    /// Every message is read.
    Everything,
    /// Send every message, since readers have too many entries to list.
    TooMany,
    Matching(Arc<InterestSpec>),
}

/// The messages on a pattern that pass a predicate.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct InterestSpec {
    #[serde(deserialize_with = "read_pattern")]
    pub pattern: Pattern,
    pub predicate: Predicate,
    pub role: Role,
    /// A reader has none, so that equal entries merge. A worker's or a stream's entry with none
    /// is a lingering one.
    pub address: Option<SubscriptionAddress>,
}

impl InterestSpec {
    /// The approximate size of one in memory, besides its texts.
    const OVERHEAD: usize = 32;

    /// Whether it may reject a published message that its pattern matches.
    pub fn is_filter(&self) -> bool {
        (self.role.reads() || self.role.works()) && self.predicate != Predicate::ALL
    }

    /// The stream that takes its messages. A stream that is deleted first changes its predicate to
    /// one that passes nothing, and then takes none and does not linger.
    pub fn stream(&self) -> Option<&StreamRef> {
        self.role.stream().filter(|_| self.predicate == Predicate::ALL)
    }

    /// Whether it lingers after the last subscription that has it has gone.
    pub fn may_linger(&self) -> bool {
        self.role.works() || self.stream().is_some()
    }

    pub fn without_address(&self) -> Arc<Self> {
        let Self { pattern, predicate, role, .. } = self;
        let (pattern, predicate, role) = (pattern.clone(), predicate.clone(), role.clone());
        Arc::new(Self { pattern, predicate, role, address: None })
    }

    /// Whether it is a reader's, and so may be widened.
    pub fn may_widen(&self) -> bool {
        self.address.is_none() && !self.role.lingers()
    }

    pub fn constraint(&self) -> Option<&Constraint> {
        match &self.predicate.rule {
            Rule::Constraint(constraint) => Some(constraint),
            Rule::All | Rule::Opaque(_) => None,
        }
    }

    /// The size that it counts against the limits.
    pub fn size(&self) -> usize {
        self.pattern.as_str().len() + self.predicate.size()
    }
}

fn read_pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Pattern, D::Error> {
    TopicLimits::WIRE.pattern(<&str>::deserialize(from)?).map_err(Error::custom)
}

fn read_optional_pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Pattern>, D::Error> {
    let text = Option::<&str>::deserialize(from)?;
    text.map(|text| TopicLimits::WIRE.pattern(text)).transpose().map_err(Error::custom)
}

fn read_optional_group<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Arc<str>>, D::Error> {
    Ok(Option::<bounded::Text<{ Role::MAX_GROUP }>>::deserialize(from)?.map(|name| name.0.into()))
}
