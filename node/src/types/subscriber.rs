//! One subscription somewhere in the cluster, as an operator sees it.

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::id::NodeId;

/// A subscription, a worker or a responder, from [`Node::subscribers`](crate::Node::subscribers).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscriber {
    pub(crate) node: NodeId,
    pub(crate) name: Arc<str>,
    pub(crate) number: u64,
    pub(crate) pattern: String,
    pub(crate) tree: String,
    pub(crate) queue: Option<String>,
    pub(crate) client: Option<String>,
    pub(crate) is_responder: bool,
    pub(crate) never_slows: bool,
    pub(crate) behind: Option<u64>,
    pub(crate) lag: Duration,
    pub(crate) state: SubscriberState,
}

impl Subscriber {
    /// The node that has it.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// That node's [name](crate::Builder::name).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Tells it from the node's other subscriptions.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The first of its patterns that matches what was asked about.
    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    /// The [name](crate::Tree::name) of the tree that it is in.
    pub fn tree(&self) -> &str {
        &self.tree
    }

    /// Its queue group.
    pub fn queue(&self) -> Option<&str> {
        self.queue.as_deref()
    }

    /// [Whom it serves](crate::Interest::client), such as a client of a gateway.
    pub fn client(&self) -> Option<&str> {
        self.client.as_deref()
    }

    /// Whether it answers requests, and gets no published messages.
    pub fn is_responder(&self) -> bool {
        self.is_responder
    }

    /// How many messages it has yet to read, or `None` if its node is absent.
    ///
    /// Messages that have not reached its node are counted unfiltered, so with a filter or a pattern
    /// this may be too high. For a worker or a responder, only those that wait at its node count.
    pub fn behind(&self) -> Option<u64> {
        self.behind
    }

    /// The age of the oldest of those messages. If its node is absent, for how long that is known.
    pub fn lag(&self) -> Duration {
        self.lag
    }

    /// Whether it keeps up.
    pub fn state(&self) -> SubscriberState {
        self.state
    }
}

/// Whether a [`Subscriber`] keeps up. A worse state is the greater. It is displayed in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SubscriberState {
    /// It is at most 2 s behind.
    Ok,
    /// It is more than 2 s behind.
    Slow,
    /// It has had messages to read for the stall timeout, and has read none.
    Stalled,
    /// Its node has stopped answering within the last ten minutes, or it is
    /// [unattended](crate::Subscription::set_unattended).
    Absent,
}

impl SubscriberState {
    pub(crate) fn is_behind(self) -> bool {
        matches!(self, Self::Slow | Self::Stalled)
    }
}

impl fmt::Display for SubscriberState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Slow => "slow",
            Self::Stalled => "stalled",
            Self::Absent => "absent",
        })
    }
}
