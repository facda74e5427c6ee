//! Everything that a call can fail with.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use rootcast_engine::{Refusal, TopicError, abridge, custom_filters::EditError, excerpt};

use super::id::{ConstraintId, NodeId};

/// The longest path that Linux takes.
const MAX_PATH_BYTES: usize = 4096;
/// How much is kept of each end of a reason that is too long.
const REASON_END_BYTES: usize = 150;

/// Any error of the application's, as a handler or a custom filter returns it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. Its text is complete: it includes the cause, and says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address is not `HOST:PORT`, or cannot serve as what it was given for.
    #[error("bad address {address:?}: {reason}")]
    #[non_exhaustive]
    BadAddress {
        /// The address as it was given, or its start if it is too long for one.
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
        /// The file as it was given, or the start of a name that is too long for one.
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
        /// Why: the secret, the cluster's name, the protocol version, the settings, or a barred id.
        reason: String,
    },

    /// Another live node has this node's key. The other node keeps running.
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
        /// Each join address, and the result of the last attempt on it.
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
    #[error("bad topic: {reason}")]
    #[non_exhaustive]
    BadTopic {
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

    /// The headers, subject or target are past a limit. Nothing was sent.
    #[error("bad headers: {reason}")]
    #[non_exhaustive]
    BadHeaders {
        /// The limit.
        reason: String,
    },

    /// A message's key is empty or too long. Nothing was sent.
    #[error("the message's key has {size} bytes, and must have 1 to {limit}")]
    #[non_exhaustive]
    BadKey {
        /// The key's length in bytes.
        size: usize,
        /// The longest key allowed.
        limit: usize,
    },

    /// A value cannot be written as JSON, or a payload does not fit the type that it is read as.
    #[error("bad payload: {reason}")]
    #[non_exhaustive]
    BadPayload {
        /// What does not fit, and where.
        reason: String,
    },

    /// A constraint is malformed, too long or too deep.
    #[error("bad constraint, at character {position}: {reason}")]
    #[non_exhaustive]
    BadConstraint {
        /// Where, in characters from 1.
        position: usize,
        /// What is wrong there.
        reason: String,
    },

    /// The parts of an [`Interest`](crate::Interest) or an [`Edit`](crate::Edit) do not go together, or
    /// a custom filter is unknown or refuses what it was given.
    #[error("{reason}")]
    #[non_exhaustive]
    BadInterest {
        /// What is wrong.
        reason: String,
    },

    /// The filter has no constraint with this id. Nothing was changed.
    #[error("the filter has no constraint {id}")]
    #[non_exhaustive]
    NoSuchConstraint {
        /// The id as it was given.
        id: ConstraintId,
    },

    /// The filter, counted once for each pattern, would be too large. Nothing was changed.
    #[error("the filter is larger than {limit} bytes, which is the limit (`max_filter_bytes`)")]
    #[non_exhaustive]
    FilterTooLarge {
        /// The most bytes allowed.
        limit: usize,
    },

    /// The topic or prefix has as many triggers, workers and responders as it may.
    #[error("there are {limit} triggers, workers and responders, which is the limit (`max_named`)")]
    #[non_exhaustive]
    TooManyNamed {
        /// The most that this node's settings allow. The tree's root applies its own.
        limit: usize,
    },

    /// The session has this pattern already.
    #[error("the session already subscribes to {pattern:?}")]
    #[non_exhaustive]
    AlreadySubscribed {
        /// The pattern.
        pattern: String,
    },

    /// The subscription or responder has been dropped.
    #[error("the subscription has ended")]
    Unsubscribed,

    /// [`Node::try_publish`](crate::Node::try_publish) would have had to wait. Nothing was published.
    #[error("the message cannot be published without waiting; try again later")]
    WouldWait,

    /// No responder's pattern and filter match the request.
    #[error("no responder matches the request")]
    NoResponder,

    /// More than one responder matches a request for one. None was asked.
    #[error("{count} responders match the request; ask them all, or put them in a queue group")]
    #[non_exhaustive]
    SeveralResponders {
        /// How many, with a queue group as one.
        count: usize,
    },

    /// The responder answered with an error.
    #[error("the responder failed: {}", causes.join(": "))]
    #[non_exhaustive]
    ResponderFailed {
        /// Its node.
        responder: NodeId,
        /// The error's text, then that of its cause, and so on.
        causes: Vec<String>,
    },

    /// The responder crashed, left or dropped the request. It may have acted on it.
    #[error("responder {responder} was lost before it answered; it may have acted on the request")]
    #[non_exhaustive]
    ResponderLost {
        /// Its node.
        responder: NodeId,
    },

    /// What was waited for did not come in time. A request may have been acted on all the same.
    #[error("timed out after {timeout:?} waiting for {awaited}")]
    #[non_exhaustive]
    Timeout {
        /// How long the call waited.
        timeout: Duration,
        /// What it waited for, in words.
        awaited: String,
    },

    /// A [`BlockingNode`](crate::BlockingNode) call was made on a thread of a tokio runtime.
    #[error("a blocking call cannot be made inside a tokio runtime; await the node's own instead")]
    InsideRuntime,

    /// A custom filter or a trigger tried to publish or to make a request.
    #[error("a custom filter or a trigger cannot publish; hand the message to another task")]
    InsideFilter,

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

    /// This node is leaving or has stopped. What was under way may have taken effect: a request may
    /// have been acted on, and a message whose receipt was pending may have arrived.
    #[error("this node has shut down")]
    ShutDown,
}

impl Error {
    pub(crate) fn setup(reason: impl ToString) -> Self {
        Self::Setup { reason: reason.to_string() }
    }

    pub(crate) fn timeout(timeout: Duration, awaited: impl ToString) -> Self {
        Self::Timeout { timeout, awaited: awaited.to_string() }
    }

    pub(crate) fn bad_file(path: &Path, reason: String) -> Self {
        let path = match path.as_os_str().len() {
            ..=MAX_PATH_BYTES => path.to_owned(),
            _ => excerpt(&path.to_string_lossy()).to_string().into(),
        };
        Self::BadFile { path, reason }
    }

    pub(crate) fn bad_payload(reason: impl ToString) -> Self {
        Self::BadPayload { reason: abridged(&reason) }
    }

    pub(crate) fn bad_interest(reason: impl ToString) -> Self {
        Self::BadInterest { reason: abridged(&reason) }
    }

    pub(crate) fn bad_topic(error: TopicError) -> Self {
        Self::BadTopic { reason: error.to_string() }
    }

    pub(crate) fn bad_edit(error: EditError) -> Self {
        match error {
            EditError::Constraint(it) => {
                Self::BadConstraint { position: it.position, reason: it.reason }
            }
            EditError::Topic(error) => Self::bad_topic(error),
            EditError::NoSuchConstraint(id) => Self::NoSuchConstraint { id: ConstraintId(id) },
            EditError::BesideCustomFilter => {
                Self::bad_interest("a custom filter has no constraints, values or topics beside it")
            }
            EditError::Invalid(reason) => Self::bad_interest(reason),
            EditError::Refused(refusal) => Self::refused(refusal),
        }
    }

    pub(crate) fn envelope_too_large(size: usize, limit: usize) -> Self {
        let reason =
            format!("with subject and target they take {size} bytes, and may take {limit}");
        Self::BadHeaders { reason }
    }

    /// `Killed` only refuses a direct message. `begin_send` handles that itself, to name the peer.
    pub(crate) fn refused(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full | Refusal::Saturated => Self::WouldWait,
            Refusal::TooLarge { size, limit } => Self::PayloadTooLarge { size, limit },
            Refusal::EnvelopeTooLarge { size, limit } => Self::envelope_too_large(size, limit),
            Refusal::FilterTooLarge { limit } => Self::FilterTooLarge { limit },
            Refusal::TooManyTopics { limit } => Self::TooManyTopics { limit },
            Refusal::Killed | Refusal::Leaving => Self::ShutDown,
        }
    }

    /// The engine's answer as the caller gets it, or `None` if the call must wait for room.
    pub(crate) fn unless_full<T>(answer: Result<T, Refusal>) -> Option<Result<T, Self>> {
        (!matches!(answer, Err(Refusal::Full))).then(|| answer.map_err(Self::refused))
    }
}

/// Leaves out the middle of a long reason. serde quotes all of a text that does not fit its type, and
/// says only after it what was expected.
pub(crate) fn abridged(reason: &impl ToString) -> String {
    abridge(&reason.to_string(), REASON_END_BYTES, REASON_END_BYTES)
}

fn list(attempts: &[(String, String)]) -> String {
    let each = attempts.iter().map(|(address, result)| format!("{address} ({result})"));
    each.collect::<Vec<_>>().join(", ")
}
