//! The wire format between a client and a host: requests, replies and wake-ups.
//!
//! No request waits at the host, since a node has only so many in flight. A client that waits polls
//! again when the host sends it a wake-up, and once a second in case that was lost.
//!
//! A reply is a [`SpaceAnswer`]. If the call named no version of its space, the answer is followed
//! by the number of the version that was used.
//!
//! Answers are also stored. Variants are encoded by index, so a new one goes last.

mod check;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use rootcast::NodeId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ChangeKind, Error, ErrorKind, Operation, Right, Tuple, Type, bounded, template::WireTemplate,
};

/// The topic on which every host answers. All `$space/` topics are part of the wire format:
/// `named/` is the host of one space, `host/` the host on one node, and `bell/` one client's
/// wake-ups.
pub(crate) const HOSTS: &str = "$space/hosts";

/// The topic has the name's hash, so that a name may hold characters that a topic may not.
pub(crate) fn space_topic(name: &str) -> String {
    format!("$space/named/{:.32}", blake3::hash(name.as_bytes()).to_hex().as_str())
}

pub(crate) fn host_topic(host: NodeId) -> String {
    format!("$space/host/{host}")
}

/// A wake-up's payload is the number of the lease to poll.
pub(crate) fn wakeup_topic(client: ClientId) -> String {
    format!("$space/bell/{:032x}", u128::from_be_bytes(client))
}

pub(crate) type ClientId = [u8; 16];
/// Major and minor.
pub(crate) type VersionNumber = (u32, u32);
/// A tuple with its id.
pub(crate) type FoundTuple = (i64, WireTuple);
/// An id, and the fields before and after.
pub(crate) type TupleChange = (i64, Option<Bytes>, Option<Bytes>);
pub(crate) type Signature = (Vec<Type>, u64);
/// A store's id, and a position in its log.
pub(crate) type LogPosition = ([u8; 16], i64);

/// Identifies the lease of a wait, a watch, an iterator or a transaction: its client, and the
/// number that the client gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LeaseId(pub ClientId, pub u64);

/// Identifies one call. Every retry has the same id, so the host can deduplicate.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SpaceCallId {
    pub client: ClientId,
    pub number: u64,
    /// The client has finished all its calls below this number, so the host can drop their answers.
    pub floor: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SpaceRequest {
    pub call_id: SpaceCallId,
    /// Whether this is a retry. An earlier copy may have run, or may still arrive.
    pub is_repeat: bool,
    pub login: Option<Login>,
    pub space: String,
    /// `None` is the latest.
    pub version: Option<VersionNumber>,
    pub op: Op,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Op {
    /// Asks which store answers for the name. It needs no login.
    Probe,
    List,
    Create,
    /// Registers a user that the host does not know, as `Create` does and no other call.
    Open,
    /// An operation on tuples, with the lease number of its transaction if it has one.
    Tuples(Option<u64>, TupleOp),
    Begin(u64),
    Commit(u64),
    Renew(u64),
    EndLease(u64),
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
    Versions,
    CreateVersion(Option<VersionNumber>, String),
    Describe(String),
    Grant {
        user: String,
        right: Right,
        is_given: bool,
    },
    Grants,
    Signatures,
    Activity {
        after: u64,
    },
    /// As `Open` and `Create`, but they refuse a user that the host does not know.
    OpenAsKnownUser,
    CreateAsKnownUser,
    /// As `Watch`, on whichever version was the latest at each position of the log.
    WatchLatest {
        lease_number: u64,
        template: WireTemplate,
        #[serde(deserialize_with = "bounded::items")]
        kinds: Vec<ChangeKind>,
        after: Option<(LogPosition, VersionNumber)>,
    },
    Users,
    RemoveUser(String),
    /// The RPC server replaces the password with its hash before the store thread gets the call.
    SetPassword(Login),
    /// Puts back what the client's take of this number removed, as nobody has received it.
    UndoTake(u64),
    /// The client has the answer to its take of this number, so the host need not keep the tuples.
    ForgetTake(u64),
    /// Makes a transaction that has only taken tuples outlast a restart of the host.
    Prepare(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum TupleOp {
    Write(#[serde(deserialize_with = "bounded::items")] Vec<WireTuple>),
    Update(i64, WireTuple),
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
        has_gap: bool,
        /// Each with whether it is an expiry.
        #[serde(deserialize_with = "bounded::items")]
        changes: Vec<(TupleChange, bool)>,
        position: LogPosition,
        has_more: bool,
    },
    Versions(#[serde(deserialize_with = "bounded::items")] Vec<VersionInfo>),
    Grants(#[serde(deserialize_with = "bounded::items")] Vec<(String, Right)>),
    Names(#[serde(deserialize_with = "bounded::items")] Vec<String>),
    Signatures(#[serde(deserialize_with = "bounded::items")] Vec<Signature>),
    Activity(#[serde(deserialize_with = "bounded::items")] Vec<Activity>),
    Store([u8; 16]),
    /// This copy of the call failed, and the host cannot tell what an earlier one did.
    Indeterminate(ErrorKind, String),
    /// As `Changes`, with the version that was the latest at `position`.
    LatestChanges {
        has_gap: bool,
        #[serde(deserialize_with = "bounded::items")]
        changes: Vec<(TupleChange, bool)>,
        position: (LogPosition, VersionNumber),
        has_more: bool,
    },
    Users(#[serde(deserialize_with = "bounded::items")] Vec<User>),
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
    pub node: String,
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
            Self::Create | Self::CreateAsKnownUser | Self::CreateVersion(..) => true,
            Self::Commit(_) => true,
            Self::Describe(_) | Self::Grant { .. } | Self::UndoTake(_) => true,
            Self::RemoveUser(_) | Self::SetPassword(_) | Self::ForgetTake(_) => true,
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
