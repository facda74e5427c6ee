//! The messages between a store's replicas and their clients. Each is a `postcard` header, followed
//! by a body of raw bytes.

use std::fmt;

use bytes::Bytes;
use rootcast_base::{NodeId, bounded};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The longest request or response, in bytes.
pub const MAX_MESSAGE: usize = 80 << 20;
/// The longest name of a store or a stream, in bytes.
pub const MAX_NAME: usize = rootcast_base::MAX_STORE_NAME;
/// The most replicas of one store, learners included.
pub const MAX_REPLICAS: usize = 16;

/// Tells a store from any other of the same name. It is drawn when the store is founded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StoreId(pub u128);

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Orders the leaders of one store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeaderRank {
    /// It rises when the store is restored or recovered.
    pub epoch: u64,
    /// Raft's term.
    pub term: u64,
}

/// Names a call, so that a repeat of it gets the first answer and changes nothing.
///
/// A caller has one call open at a time, and numbers its calls upward. The store keeps each
/// caller's last answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallId {
    /// Drawn at random.
    pub caller: u128,
    /// Which of its calls this is.
    pub number: u64,
}

/// The header of a request to a replica.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Asks for the replica's description.
    Describe,
    /// The same, but the answer waits until the replica knows a later leader, or for some seconds.
    AwaitLeader(LeaderRank),
    /// The body is for one of the store's services.
    Call {
        /// The store that the caller means.
        store: StoreId,
        /// Which service.
        service: u8,
        /// `None` if the call may run twice.
        id: Option<CallId>,
        /// Whether a replica that does not lead is to pass the call on.
        should_forward: bool,
        /// Whether an earlier copy of the call may have arrived, or may still.
        is_repeat: bool,
    },
    /// The body is from another replica.
    Replication,
    /// The body is a question that this service answers from the replica's own state. The response is a
    /// description, followed by the answer if the replica runs and has the service.
    Ask(u8),
}

/// The header of a replica's response.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Response {
    /// It also answers a call that this replica cannot serve now, which the caller then repeats.
    Description(ReplicaDescription),
    /// The body is the service's answer.
    Answer {
        /// The store's epoch.
        epoch: u64,
    },
    /// The request is malformed or unknown, and a repeat would not help.
    Refused(String),
}

/// What a replica knows of its store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaDescription {
    /// The store's name.
    #[serde(deserialize_with = "bounded::text::<MAX_NAME, _, _>")]
    pub name: String,
    /// `None` if its folder is empty, or too damaged to tell.
    pub store: Option<StoreId>,
    /// The term is that of `leader`.
    pub rank: LeaderRank,
    /// The last leader that it has heard of.
    pub leader: Option<NodeId>,
    /// The nodes of all replicas.
    #[serde(deserialize_with = "bounded::list::<MAX_REPLICAS, _, _>")]
    pub replicas: Vec<NodeId>,
    /// Set while its folder is empty. It is the number of replicas that it would found a store
    /// with, or 0 if it only waits to join one.
    pub founds_with: Option<u8>,
    /// The numbers of its services.
    #[serde(deserialize_with = "bounded::list::<256, _, _>")]
    pub services: Vec<u8>,
}

/// A value's `postcard` form.
pub fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_allocvec(value).expect("rootcast's own types always serialize").into()
}

/// Splits a message into its header and its body. `None` if the header is malformed.
pub fn decode<T: DeserializeOwned>(message: &Bytes) -> Option<(T, Bytes)> {
    let (header, body) = postcard::take_from_bytes(message).ok()?;
    Some((header, message.slice_ref(body)))
}
