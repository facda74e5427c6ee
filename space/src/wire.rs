//! The wire format between a client and a store's leader.
//!
//! A client that waits for a tuple or a change makes two calls in turn: one that looks, and
//! [`Op::AwaitWakeup`], which the leader holds until it is worth looking again.
//!
//! A reply is a [`SpaceAnswer`]. If the call named no version of its space, the answer is followed
//! by the number of the version that was used.
//!
//! Answers and changes are also stored. Variants are encoded by index, so a new one goes last.

mod check;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_store_client::wire::CallId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ChangeKind, Error, ErrorKind, Operation, Right, Tuple, Type, bounded, template::WireTemplate,
};

/// The number of the store's service that keeps spaces. Any replica can be asked for an `Option` of a
/// name, and answers with the list of its spaces that have that name, or of all.
pub(crate) const SPACE_SERVICE: u8 = 2;

pub(crate) type ClientId = [u8; 16];
/// Major and minor.
pub(crate) type VersionNumber = (u32, u32);
/// A tuple with its id.
pub(crate) type FoundTuple = (i64, WireTuple);
pub(crate) type Signature = (Vec<Type>, u64);

/// A tuple's fields before and after a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TupleChange {
    pub id: i64,
    pub before: Option<Bytes>,
    pub after: Option<Bytes>,
    pub is_expiry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogPosition {
    /// Tells one space's log from any other, and from its own before a restore.
    pub history: u64,
    pub offset: u64,
    /// The serial of the version that a watch reads there.
    pub serial: u16,
}

/// Identifies the lease of a wait, a watch, an iterator or a transaction: its client, and the
/// number that the client gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct LeaseId(pub ClientId, pub u64);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SpaceRequest {
    /// Every repeat has the same. A client has a caller of its own for each call that is under way.
    pub call_id: CallId,
    /// Whether an earlier copy may have run, or may still arrive.
    pub is_repeat: bool,
    pub client: ClientId,
    pub node: NodeId,
    pub login: Option<Login>,
    pub space: String,
    /// `None` is the latest.
    pub version: Option<VersionNumber>,
    pub op: Op,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Op {
    List,
    Stats,
    /// Only these two register a user that the store does not know.
    Create {
        registers: bool,
    },
    Open {
        registers: bool,
    },
    /// An operation on tuples, with the lease number of its transaction if it has one.
    Tuples(Option<u64>, TupleOp),
    Begin(u64),
    /// Makes a transaction that has only taken tuples outlast its leader.
    Prepare(u64),
    Commit(u64),
    Renew(u64),
    EndLease(u64),
    /// Is answered once the wait or the watch of this number should look again, or after a second.
    AwaitWakeup(u64),
    Page {
        template: WireTemplate,
        after: i64,
        limit: u64,
        iterator: Option<u64>,
    },
    Watch {
        lease_number: u64,
        template: WireTemplate,
        #[serde(deserialize_with = "bounded::items")]
        kinds: Vec<ChangeKind>,
        after: Option<LogPosition>,
    },
    /// Puts back what this caller's take of this number removed, as nobody has received it.
    UndoTake(u64),
    /// This caller has the answer to its last take, so the store need not keep the tuples.
    ForgetTake,
    Versions,
    CreateVersion(Option<VersionNumber>, String),
    Describe(String),
    Signatures,
    Activity {
        after: u64,
    },
    Grant {
        user: String,
        right: Right,
        is_given: bool,
    },
    Grants,
    Users,
    RemoveUser(String),
    SetPassword(Login),
    /// Is answered with `Working` while a scan runs for that call.
    Progress(CallId),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum TupleOp {
    Write(#[serde(deserialize_with = "bounded::items")] Vec<WireTuple>),
    /// Writes only if nothing matches.
    WriteUnless(WireTuple, WireTemplate),
    /// Updates the tuple of this id only if it matches.
    Update(i64, WireTuple, WireTemplate),
    Read(WireTemplate, Cardinality),
    Take(WireTemplate, Cardinality),
    Delete(WireTemplate, Cardinality),
    Count(WireTemplate),
    /// Undoes a transaction's removal of these tuples.
    Release(#[serde(deserialize_with = "bounded::items")] Vec<i64>),
}

/// How many matches a call is for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cardinality {
    One,
    /// One match. If there is none, the lease with this number joins the wait queue.
    Waiting(u64),
    /// The oldest, as many as fit one answer.
    UpTo(u64),
    All,
    /// The one match. Several are refused.
    Only,
}

/// A tuple's fields, and its time to live in milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WireTuple(pub Bytes, pub Option<u64>);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SpaceAnswer {
    Refused(ErrorKind, String),
    /// Nothing was done, but a retry may succeed. Carries the error to report if none does.
    Retry(ErrorKind, String),
    Done,
    Ids(#[serde(deserialize_with = "bounded::items")] Vec<i64>),
    Found(#[serde(deserialize_with = "bounded::items")] Vec<FoundTuple>),
    Count(u64),
    Version(VersionNumber),
    Page {
        #[serde(deserialize_with = "bounded::items")]
        found: Vec<FoundTuple>,
        is_last: bool,
    },
    Changes {
        /// Each with the position after it. `None` is a gap.
        #[serde(deserialize_with = "bounded::items")]
        events: Vec<(Option<TupleChange>, LogPosition)>,
        position: LogPosition,
        has_more: bool,
    },
    Versions(#[serde(deserialize_with = "bounded::items")] Vec<VersionInfo>),
    Grants(#[serde(deserialize_with = "bounded::items")] Vec<(String, Right)>),
    /// The leader's node, and its store's spaces.
    Names(NodeId, #[serde(deserialize_with = "bounded::items")] Vec<String>),
    Signatures(#[serde(deserialize_with = "bounded::items")] Vec<Signature>),
    Activity(#[serde(deserialize_with = "bounded::items")] Vec<Activity>),
    Users(#[serde(deserialize_with = "bounded::items")] Vec<User>),
    Stats(#[serde(deserialize_with = "bounded::items")] Vec<SpaceStats>),
    /// A change of many tuples is under way, which is this call's or one that it waits for. The client
    /// repeats the call, and its timeout begins anew.
    Working,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SpaceStats {
    /// `None` for the sums over all spaces of a store that has rights on.
    pub name: Option<String>,
    pub tuples: u64,
    pub waits: u64,
    pub watches: u64,
    pub transactions: u64,
    /// In the order of [`Operation::ALL`].
    pub operations: [u64; Operation::ALL.len()],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct User {
    pub name: String,
    pub is_admin: bool,
    pub is_configured: bool,
    pub is_spectator: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct VersionInfo {
    pub number: VersionNumber,
    pub author: Option<String>,
    pub description: String,
    /// In milliseconds since 1970.
    pub created: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub number: u64,
    pub node: NodeId,
    pub user: Option<String>,
    pub operation: Operation,
    pub count: u64,
    pub sample: Option<Bytes>,
}

impl Op {
    /// Whether doing it twice would differ from doing it once.
    pub fn changes(&self) -> bool {
        match self {
            Self::Tuples(_, op) => !matches!(op, TupleOp::Read(..) | TupleOp::Count(_)),
            Self::Create { .. } | Self::CreateVersion(..) | Self::Commit(_) => true,
            Self::Describe(_) | Self::Grant { .. } | Self::UndoTake(_) => true,
            Self::RemoveUser(_) | Self::SetPassword(_) | Self::ForgetTake => true,
            _ => false,
        }
    }
}

impl From<Error> for SpaceAnswer {
    fn from(error: Error) -> Self {
        Self::Refused(error.kind(), error.to_string())
    }
}

impl From<&Tuple> for WireTuple {
    fn from(tuple: &Tuple) -> Self {
        let millis = |ttl: Duration| ttl.as_nanos().div_ceil(1_000_000).try_into();
        Self(tuple.bytes.clone(), tuple.ttl.map(|ttl| millis(ttl).unwrap_or(u64::MAX)))
    }
}

impl From<WireTuple> for Tuple {
    fn from(WireTuple(bytes, ttl): WireTuple) -> Self {
        Self { bytes, ttl: ttl.map(Duration::from_millis) }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("every list has a known length")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

pub(crate) fn encode_reply(answer: &SpaceAnswer, version: Option<VersionNumber>) -> Vec<u8> {
    match version {
        Some(number) => encode(&(answer, number)),
        None => encode(answer),
    }
}

pub(crate) fn decode_reply(bytes: &[u8]) -> Option<(SpaceAnswer, Option<VersionNumber>)> {
    let (answer, rest) = postcard::take_from_bytes(bytes).ok()?;
    Some((answer, decode(rest)))
}

/// The system's generator fails only where no node could have made its key either.
pub(crate) fn random_id() -> [u8; 16] {
    let mut id = [0; 16];
    getrandom::fill(&mut id).expect("the system has a source of randomness");
    id
}
