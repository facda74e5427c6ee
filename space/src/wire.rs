//! What a client and a host say to each other: a request, its reply, and a bell.
//!
//! No request waits at the host, since a node has only so many in flight. A client that waits asks
//! again when the host rings its bell, and once a second in case that was lost.
//!
//! A reply is an [`Answer`]. If the call named no version of its space, the number of the version
//! that it was done on follows that.
//!
//! Answers are also stored. Variants are numbered, so a new one goes last.

#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use rootcast::NodeId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ChangeKind, Error, ErrorKind, Operation, Right, Tuple, Type, bounded, template::Wanted,
};

/// Every host answers on it.
pub(crate) const HOSTS: &str = "$space/hosts";

/// By its hash, so that a name may hold what a topic may not.
pub(crate) fn space_topic(name: &str) -> String {
    format!("$space/named/{:.32}", blake3::hash(name.as_bytes()).to_hex().as_str())
}

pub(crate) fn host_topic(host: NodeId) -> String {
    format!("$space/host/{host}")
}

/// The payload is the number of the handle to ask about.
pub(crate) fn bell_topic(client: ClientId) -> String {
    format!("$space/bell/{:032x}", u128::from_be_bytes(client))
}

pub(crate) type ClientId = [u8; 16];
/// Major and minor.
pub(crate) type Number = (u32, u32);
/// With its id.
pub(crate) type Found = (i64, Draft);
/// An id, and the fields before and after.
pub(crate) type Changed = (i64, Option<Bytes>, Option<Bytes>);
pub(crate) type Signature = (Vec<Type>, u64);
/// A store's id, and a place in its log.
pub(crate) type Position = ([u8; 16], i64);

/// A wait, a watch, an iterator or a transaction, numbered by its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Handle(pub ClientId, pub u64);

/// Names one call, however often it is sent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub client: ClientId,
    pub number: u64,
    /// The client has done with all its calls below this.
    pub floor: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ask {
    pub stamp: Stamp,
    /// An earlier copy may still come.
    pub is_repeat: bool,
    pub login: Option<Login>,
    pub space: String,
    /// `None` is the latest.
    pub version: Option<Number>,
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
    /// With the transaction that it is in.
    Tuples(Option<u64>, TupleOp),
    Begin(u64),
    Commit(u64),
    Renew(u64),
    Release(u64),
    Page {
        wanted: Wanted,
        after: i64,
        limit: u64,
        iterator: Option<u64>,
    },
    Watch {
        handle: u64,
        wanted: Wanted,
        #[serde(deserialize_with = "bounded::items")]
        kinds: Vec<ChangeKind>,
        after: Option<Position>,
    },
    Versions,
    CreateVersion(Option<Number>, String),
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
        handle: u64,
        wanted: Wanted,
        #[serde(deserialize_with = "bounded::items")]
        kinds: Vec<ChangeKind>,
        after: Option<(Position, Number)>,
    },
    Users,
    RemoveUser(String),
    /// The door replaces the password with its hash before the store's thread gets the call.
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
    Write(#[serde(deserialize_with = "bounded::items")] Vec<Draft>),
    Update(i64, Draft),
    Read(Wanted, Extent),
    Take(Wanted, Extent),
    Delete(Wanted, Extent),
    Count(Wanted),
    /// Undoes a transaction's removal of these tuples.
    Release(#[serde(deserialize_with = "bounded::items")] Vec<i64>),
}

/// How many matches a call is for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Extent {
    One,
    /// If there is none, the handle is queued for one.
    Waiting(u64),
    /// The oldest, as many as fit one answer.
    UpTo(u64),
    All,
    /// The one match. Several are refused.
    Only,
}

/// A tuple's fields, and its time to live in milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Draft(pub Bytes, pub Option<u64>);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Refused(ErrorKind, String),
    /// Nothing was done, and may be in a moment. With what to say if it never is.
    Again(ErrorKind, String),
    Done,
    Ids(#[serde(deserialize_with = "bounded::items")] Vec<i64>),
    Found(#[serde(deserialize_with = "bounded::items")] Vec<Found>),
    Count(u64),
    Version(Number),
    Page {
        #[serde(deserialize_with = "bounded::items")]
        found: Vec<Found>,
        is_last: bool,
    },
    Changes {
        has_gap: bool,
        /// Each with whether it is an expiry.
        #[serde(deserialize_with = "bounded::items")]
        changes: Vec<(Changed, bool)>,
        position: Position,
        has_more: bool,
    },
    Versions(#[serde(deserialize_with = "bounded::items")] Vec<VersionInfo>),
    Grants(#[serde(deserialize_with = "bounded::items")] Vec<(String, Right)>),
    Names(#[serde(deserialize_with = "bounded::items")] Vec<String>),
    Signatures(#[serde(deserialize_with = "bounded::items")] Vec<Signature>),
    Activity(#[serde(deserialize_with = "bounded::items")] Vec<Activity>),
    Store([u8; 16]),
    /// This copy of the call failed, and the host cannot tell what an earlier one did.
    Unsure(ErrorKind, String),
    /// As `Changes`, with the version that was the latest at `position`.
    LatestChanges {
        has_gap: bool,
        #[serde(deserialize_with = "bounded::items")]
        changes: Vec<(Changed, bool)>,
        position: (Position, Number),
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
    pub number: Number,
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

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self::Refused(error.kind(), error.to_string())
    }
}

impl From<&Tuple> for Draft {
    fn from(tuple: &Tuple) -> Self {
        let millis = |ttl: Duration| ttl.as_nanos().div_ceil(1_000_000).try_into();
        Self(tuple.bytes.clone(), tuple.ttl.map(|ttl| millis(ttl).unwrap_or(u64::MAX)))
    }
}

impl From<Draft> for Tuple {
    fn from(Draft(bytes, ttl): Draft) -> Self {
        Self { bytes, ttl: ttl.map(Duration::from_millis) }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("every list has a known length")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

pub(crate) fn encode_reply(answer: &Answer, version: Option<Number>) -> Vec<u8> {
    match version {
        Some(number) => encode(&(answer, number)),
        None => encode(answer),
    }
}

pub(crate) fn decode_reply(bytes: &[u8]) -> Option<(Answer, Option<Number>)> {
    let (answer, rest) = postcard::take_from_bytes(bytes).ok()?;
    Some((answer, decode(rest)))
}

/// The system's generator fails only where no node could have made its key either.
pub(crate) fn random_id() -> [u8; 16] {
    let mut id = [0; 16];
    getrandom::fill(&mut id).expect("the system has a source of randomness");
    id
}
