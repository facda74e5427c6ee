//! The call by which a publisher appends a batch of messages to a store's streams.
//!
//! The body is [`APPEND`], an [`AppendHeader`] and then each [`AppendedMessage`], all in `postcard`.
//! The leader gives each message to every stream whose patterns match it. The answer is a list of
//! [`OutcomeRun`]s, which cover the messages in order.

use std::time::Duration;

use rootcast_base::{Incarnation, NodeId};
use serde::{Deserialize, Serialize};

/// The number of the service that keeps streams.
pub const STREAM_SERVICE: u8 = 1;
/// The first byte of an append's body.
pub const APPEND: u8 = 0;
/// The longest key of a message, in bytes.
pub const MAX_KEY: usize = 1024;
/// The most messages in one append.
pub const MAX_MESSAGES: usize = 32_768;
/// The most that one append adds to a store. A message counts once for each stream that takes it, with up
/// to [`COPY_OVERHEAD`] more.
pub const MAX_STORED_BYTES: usize = 60 << 20;
/// What the rows of one stream's copy of a message take besides the message.
pub const COPY_OVERHEAD: usize = 512;
/// A publisher does not repeat an append that is older than this, because the store keeps its answer
/// for only twice as long.
pub const REPEAT_WINDOW: Duration = Duration::from_secs(3600);

/// Who appends, and what it has had to drop since its last append.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AppendHeader {
    /// The publisher's node.
    pub publisher: NodeId,
    /// That node's incarnation.
    pub incarnation: Incarnation,
    /// Each stream that has missed messages before this batch, with how many if that is known.
    pub missed: Vec<(String, Option<u64>)>,
}

/// One message of an append.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AppendedMessage<'a> {
    /// Its number at its publisher, which is part of its id.
    pub number: u64,
    /// Its topic.
    pub topic: &'a str,
    /// A stream stores one message for a key.
    pub key: Option<&'a str>,
    /// Its headers, subject and target, as they travel.
    #[serde(serialize_with = "as_bytes")]
    pub envelope: &'a [u8],
    /// Its payload.
    #[serde(serialize_with = "as_bytes")]
    pub payload: &'a [u8],
}

/// Serializes a slice with one copy. serde would otherwise take it byte by byte.
pub fn as_bytes<S: serde::Serializer>(bytes: &&[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bytes(bytes)
}

/// What became of some consecutive messages of an append.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutcomeRun {
    /// How many they are.
    pub count: u32,
    /// What became of each.
    pub outcome: AppendOutcome,
}

/// What a store did with a message. A message that is refused is in none of the store's streams.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AppendOutcome {
    /// Every matching stream has it, and there is one.
    Stored,
    /// Every matching stream had it already, under its key.
    Repeat,
    /// No stream of this store takes its topic.
    NoStream,
    /// This stream has its key, with another topic or payload.
    KeyReused(String),
    /// This stream takes it, but the store's disks are full.
    StoreFull(String),
    /// This stream and others take it, and with their copies the append would pass [`MAX_STORED_BYTES`].
    TooManyCopies(String),
}
