//! Everything that a call can fail with.

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use crate::NodeId;

/// Why a call failed. Its text is whole: it includes the cause, and says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address is not `HOST:PORT`, or cannot serve as what it was given for.
    #[error("bad address {address:?}: {reason}")]
    #[non_exhaustive]
    BadAddress {
        /// The address as it was given.
        address: String,
        /// What is wrong with it.
        reason: String,
    },

    /// The builder was given neither an address to listen on nor one to join.
    #[error("a node needs an address to listen on, or one to join")]
    NoAddress,

    /// An address other than loopback was given with neither a secret nor
    /// [`Builder::open`](crate::Builder::open).
    #[error(
        "{address} is not a loopback address, and anyone who can reach it could join the cluster; \
         give the node a secret, or set `open` to allow that"
    )]
    #[non_exhaustive]
    NeedsOpen {
        /// The address as it was given.
        address: String,
    },

    /// A key file or a secret file cannot be used. It has not been changed.
    #[error("cannot use {}: {reason}", path.display())]
    #[non_exhaustive]
    BadFile {
        /// The file as it was given.
        path: PathBuf,
        /// What is wrong with it. This never quotes the file.
        reason: String,
    },

    /// The UDP socket could not be opened, most often because the port is in use.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Bind {
        /// The address that was asked for.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },

    /// The process lacks something that a node needs, such as a tokio runtime or random numbers.
    #[error("cannot start a node: {reason}")]
    #[non_exhaustive]
    Setup {
        /// What is lacking.
        reason: String,
    },

    /// A join address refused the node and no other admitted it, or its settings do not fit a
    /// member's. Trying again will not help.
    #[error("{address} refused this node: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The join address as it was given, or the member's.
        address: String,
        /// Why: the secret, the protocol version, the settings, or a barred id.
        reason: String,
    },

    /// Another live node has this node's key. That one goes on.
    #[error(
        "another live node has the key of node {id}: {evidence}; each node needs a key file of \
         its own"
    )]
    #[non_exhaustive]
    KeyInUse {
        /// The id that both would have.
        id: NodeId,
        /// How the other was noticed.
        evidence: String,
    },

    /// A join address admitted the member, but could not dial it back.
    #[error(
        "{tried_by} cannot reach this node at {address}; set `advertise` to an address that peers \
         can dial over UDP, or leave out `listen` to be a guest"
    )]
    #[non_exhaustive]
    Unreachable {
        /// The address that the member advertises.
        address: SocketAddr,
        /// The join address, as it was given.
        tried_by: String,
    },

    /// The node had not joined when the join timeout passed.
    #[error("could not join within {timeout:?}: {}", list(attempts))]
    #[non_exhaustive]
    JoinFailed {
        /// Each join address, and what came of the last try at it.
        attempts: Vec<(String, String)>,
        /// How long the node tried.
        timeout: Duration,
    },

    /// A setting is out of range, or some contradict each other.
    #[error("{reason}")]
    #[non_exhaustive]
    BadSettings {
        /// The settings that take part.
        names: Vec<&'static str>,
        /// What is wrong, with their values.
        reason: String,
    },

    /// The text is not a topic, or not a pattern.
    #[error("invalid topic: {reason}")]
    #[non_exhaustive]
    InvalidTopic {
        /// The rule that it breaks.
        reason: String,
    },

    /// The payload is longer than [`Node::max_payload`](crate::Node::max_payload). Nothing was sent.
    #[error("the payload is {size} bytes, and the limit (`max_payload`) is {limit}")]
    #[non_exhaustive]
    PayloadTooLarge {
        /// The payload's length in bytes.
        size: usize,
        /// The longest payload allowed.
        limit: usize,
    },

    /// The node already subscribes to or publishes on as many topics as it may.
    #[error("the node already uses {limit} topics, which is the limit (`max_topics`)")]
    #[non_exhaustive]
    TooManyTopics {
        /// The most topics allowed.
        limit: usize,
    },

    /// No node in the cluster has this id. The direct message did not arrive, and will not.
    #[error("there is no node {peer} in the cluster; the message did not arrive")]
    #[non_exhaustive]
    NoSuchNode {
        /// Who the message was for.
        peer: NodeId,
    },

    /// The peer was silent for so long that it was killed. The direct message was not sent.
    #[error("node {peer} stopped answering and was killed; the message was not sent")]
    #[non_exhaustive]
    PeerKilled {
        /// Who the message was for.
        peer: NodeId,
    },

    /// The peer did not confirm a direct message, which may or may not have arrived.
    #[error("node {peer} did not confirm the message; it may have arrived")]
    #[non_exhaustive]
    Unconfirmed {
        /// Who the message was for.
        peer: NodeId,
    },

    /// The node is leaving or has stopped.
    #[error("the node has shut down")]
    ShutDown,
}

impl Error {
    pub(crate) fn setup(reason: impl ToString) -> Self {
        Self::Setup { reason: reason.to_string() }
    }
}

fn list(attempts: &[(String, String)]) -> String {
    let each = attempts.iter().map(|(address, result)| format!("{address} ({result})"));
    each.collect::<Vec<_>>().join(", ")
}
