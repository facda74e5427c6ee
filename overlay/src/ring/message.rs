//! What members say to each other, and to their guests, about the ring.

use std::net::SocketAddr;

use rootcast_base::{Age, Contact, NodeId, bounded};
use serde::{Deserialize, Deserializer, Serialize};

use super::{leaf_summary::LeafSummary, table::COLUMNS, unknowns::Unknowns};
use crate::Key;

/// The most contacts in one list, which is more than any routing table of a real ring holds.
pub(super) const MAX_CONTACTS: usize = 256;

fn contacts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Contact>, D::Error> {
    bounded::list::<MAX_CONTACTS, _, _>(from)
}

fn optional_contacts<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Contact>>, D::Error> {
    Ok(Option::<bounded::List<_, MAX_CONTACTS>>::deserialize(from)?.map(|list| list.0))
}

/// A message about membership.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RingMessage {
    /// Routed towards the seeker's id, to find its neighbours in the receiver's ring.
    Find(Find),
    /// The answer of the closest member.
    Found {
        /// Its leaf set.
        #[serde(deserialize_with = "contacts")]
        leaves: Vec<Contact>,
        /// The routing-table rows that were gathered on the way.
        #[serde(deserialize_with = "contacts")]
        rows: Vec<Contact>,
    },
    /// The receiver of a `Find` is looking for a cluster itself.
    NotYet {
        /// Whether it will start one if it finds none.
        may_found: bool,
    },
    /// "I belong in your leaf set, or would like to see it."
    Greet(Greeting),
    /// The answer to a greeting. It follows the handover of the trees whose root the greeter has become.
    Welcome(Greeting),
    /// The answer to a welcome's leaf summary: the leaves that it lacks.
    Leaves(#[serde(deserialize_with = "contacts")] Vec<Contact>),
    /// A joiner has every leaf's welcome, and has passed on the trees that were not its own.
    AllWelcomed,
    /// The sender has doomed this member, which was adjacent to it.
    Lost(NodeId),
    /// This member, a neighbour of the receiver, has fallen silent in mid-flow.
    Overdue(NodeId),
    /// Measures the round trip for the routing table, and may ask for entries of the receiver's.
    TableProbe(Option<RowQuery>),
    /// The answer to a `TableProbe`: the entries that were asked for.
    TableReply(#[serde(deserialize_with = "contacts")] Vec<Contact>),
    /// A guest asks for a host.
    HostRequest(HostLoss),
    /// A host names members for its guest to fail over to.
    FallbackPeers(#[serde(deserialize_with = "contacts")] Vec<Contact>),
    /// A guest has taken another host.
    ReleaseHost,
    /// "Route around me, and move the trees in which I am your parent."
    Leaving,
    /// The last message of a node that leaves.
    Left {
        /// How far it got with its trees.
        handover: Handover,
        /// What it did not know of its trees.
        unknowns: Unknowns<Age>,
    },
    /// Routed to a key's root.
    Lookup(KeyLookup),
    /// A member has as many guests as it may, and names others to try.
    HostFull(#[serde(deserialize_with = "contacts")] Vec<Contact>),
    /// A member is to be dialled at this address from now on.
    Moved(SocketAddr),
}

/// How far a member that left got with handing its trees over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handover {
    /// Its time ran out while some child had not attached elsewhere.
    Unfinished,
    /// It still remembered absent nodes, which its heirs have in their standby copies.
    AbsentRemain,
    /// It had no tree left.
    Finished,
}

/// Which host a guest has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostLoss {
    /// It has just started, or its last host has left in good order.
    None,
    /// The cluster's only member.
    OnlyMember,
    /// One of several members.
    OneOfSeveral,
}

/// What a member would like in one row of its table, by column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowQuery {
    pub(super) row: u8,
    #[serde(deserialize_with = "bounded::list::<COLUMNS, _, _>")]
    pub(super) columns: Vec<(u8, Proximity)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Proximity {
    Any,
    /// A member whose round trip from the receiver is below this many microseconds.
    Within(u32),
}

/// A search for a key's root.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct KeyLookup {
    pub(super) key: Key,
    pub(super) tag: u64,
    pub(super) hops: u8,
}

/// A search for a member's neighbours.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Find {
    pub(super) seeker: Contact,
    /// The routing-table rows gathered so far, if the seeker wants them.
    #[serde(deserialize_with = "optional_contacts")]
    pub(super) rows: Option<Vec<Contact>>,
    pub(super) next_row: u8,
}

/// A member's view of its neighbourhood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub(super) stage: JoinStage,
    /// The leaves that it has or has greeted, if it wants to be told of others.
    pub(super) summary: Option<LeafSummary>,
    /// In a welcome, its leaves that the greeter lacks.
    #[serde(deserialize_with = "contacts")]
    pub(super) leaves: Vec<Contact>,
    /// What it does not know of its trees, if anything.
    pub(super) unknowns: Option<Unknowns<Age>>,
    /// How long ago it lost the receiver, or an earlier incarnation of it, unless they have met since.
    pub(super) lost_you: Option<Age>,
}

/// How far the sender of a greeting has come with its own join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum JoinStage {
    AwaitingWelcomes,
    AllWelcomed,
    Active,
}
