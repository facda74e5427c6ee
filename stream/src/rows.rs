//! The stored format: the keys of the stream service's map, and the values in `postcard`. Numbers in
//! keys are eight big-endian bytes.
//!
//! | Key | Value |
//! |---|---|
//! | `D` name | A stream's [`Definition`] |
//! | `V` | A number that rises with each change of the definitions |
//! | `S` stream `c` last sequence number | A [run](crate::run) |
//! | `S` stream `h` | The stream's [`Head`] |
//! | `S` stream `k` hash of a key | A [`KeyRow`] |
//! | `S` stream `n` name | A [`ConsumerRow`] |
//! | `S` stream `p` consumer, sequence number | A parked message, as a run |
//! | `S` stream `r` consumer, sequence number | The same, once it is to be retried |
//! | `S` stream `t` hash of a topic | The sequence number and size of its latest message |
//! | `E` time, stream, sequence number | The hashes of keys that expire then |
//! | `G` prefix | Nothing. The rows with that prefix are being deleted. |

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_store::{Error, ErrorKind, service::ReadState};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    run::Run,
    wire::{ConsumerId, Definition, StreamId, WorkerId},
};

pub(crate) const DEFINITIONS: &[u8] = b"D";
pub(crate) const CATALOGUE_VERSION: &[u8] = b"V";
pub(crate) const KEY_EXPIRIES: &[u8] = b"E";
pub(crate) const GARBAGE: &[u8] = b"G";

pub(crate) type Hash = [u8; 16];

pub(crate) fn hash(parts: &[&[u8]]) -> Hash {
    let (mut hasher, mut hash) = (blake3::Hasher::new(), Hash::default());
    for part in parts {
        hasher.update(&(part.len() as u64).to_be_bytes()).update(part);
    }
    hasher.finalize_xof().fill(&mut hash);
    hash
}

/// The lowest key that is above all keys with this prefix.
pub(crate) fn prefix_end(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    while end.pop_if(|last| *last == u8::MAX).is_some() {}
    end.last_mut().into_iter().for_each(|last| *last += 1);
    end
}

pub(crate) fn with_number(prefix: &[u8], number: u64) -> Vec<u8> {
    [prefix, &number.to_be_bytes()].concat()
}

/// The number at the end of a key.
pub(crate) fn last_number(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub(crate) fn definition_key(name: &str) -> Vec<u8> {
    [DEFINITIONS, name.as_bytes()].concat()
}

/// The keys of one stream's rows.
#[derive(Clone, Copy)]
pub(crate) struct StreamKeys(pub StreamId);

impl StreamKeys {
    pub fn all(self) -> Vec<u8> {
        with_number(b"S", self.0)
    }

    fn of(self, kind: u8, rest: &[u8]) -> Vec<u8> {
        [b"S", &self.0.to_be_bytes()[..], &[kind], rest].concat()
    }

    pub fn run(self, last: u64) -> Vec<u8> {
        self.of(b'c', &last.to_be_bytes())
    }

    pub fn head(self) -> Vec<u8> {
        self.of(b'h', &[])
    }

    pub fn key(self, key: &Hash) -> Vec<u8> {
        self.of(b'k', key)
    }

    pub fn consumer(self, name: &str) -> Vec<u8> {
        self.of(b'n', name.as_bytes())
    }

    /// A prefix, as is the next.
    pub fn parked(self, consumer: ConsumerId) -> Vec<u8> {
        self.of(b'p', &consumer.to_be_bytes())
    }

    pub fn requeued(self, consumer: ConsumerId) -> Vec<u8> {
        self.of(b'r', &consumer.to_be_bytes())
    }

    pub fn latest(self, topic: &str) -> Vec<u8> {
        self.of(b't', &hash(&[topic.as_bytes()]))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The limits have removed every message before this sequence number.
    pub start: u64,
    /// When the last message that they removed was stored.
    pub trimmed_time: Option<u64>,
    /// The sequence number of the last stored gap that they removed, or 0.
    pub trimmed_gap: u64,
    /// The sequence number of the next message.
    pub end: u64,
    pub messages: u64,
    pub bytes: u64,
    /// No message is older than this. `None` if there is no run.
    pub oldest_time: Option<u64>,
    pub consumers: u64,
    /// How many messages were refused since the last that was stored. They are a gap before the next.
    pub refused: u64,
    /// Whether messages are replaced, so that not every sequence number has one.
    pub is_sparse: bool,
    /// The store's epoch, and `end` when that began. An earlier epoch may have given the numbers from
    /// there on to other messages.
    pub epoch: u64,
    pub epoch_start: u64,
}

impl Head {
    /// How many messages the limits have removed from this sequence number on, if that is known.
    pub fn trimmed_from(&self, sequence: u64) -> Option<u64> {
        (sequence > self.trimmed_gap && !self.is_sparse)
            .then(|| self.start.saturating_sub(sequence))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct KeyRow {
    /// The hash of the message's topic and payload.
    pub content: Hash,
    pub expires: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ConsumerRow {
    pub id: ConsumerId,
    pub filter: Option<String>,
    /// Every message before this is open, parked, confirmed, or did not pass the filter.
    pub next: u64,
    /// The store's epoch when a worker last used it.
    pub epoch: u64,
    pub open: BTreeMap<u64, OpenMessage>,
    pub parked: u64,
    /// How many messages that were parked are to be retried, and are not confirmed yet.
    pub requeued: u64,
}

/// What has been handed to a worker at least once, or is a gap that will be.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct OpenMessage {
    pub source: MessageSource,
    pub holder: Option<WorkerId>,
    pub is_redelivered: bool,
    pub failures: u8,
    /// It is not handed out before this time.
    pub retry_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MessageSource {
    Stream,
    Requeued,
    /// It stands for so many messages that the consumer will never get.
    Missed(Option<u64>),
}

/// A row has passed its checksum, so this is a row that a later release wrote.
pub(crate) fn unreadable() -> Error {
    ErrorKind::Storage.because("a stream's row cannot be read; it may be of a newer release")
}

pub(crate) fn decode_row<T: DeserializeOwned>(row: &[u8]) -> Result<T, Error> {
    postcard::from_bytes(row).map_err(|_| unreadable())
}

pub(crate) fn decode_run(row: &Bytes) -> Result<Run, Error> {
    Run::decode(row).ok_or_else(unreadable)
}

pub(crate) fn read_row<T: DeserializeOwned>(
    state: &impl ReadState,
    key: &[u8],
) -> Result<Option<T>, Error> {
    state.get(key)?.map(|row| decode_row(&row)).transpose()
}

/// The keys with a prefix that end in a number from `from` on.
pub(crate) fn numbered_keys(
    state: &impl ReadState,
    prefix: &[u8],
    from: u64,
    limit: usize,
) -> Result<Vec<Bytes>, Error> {
    state.keys(&with_number(prefix, from)[..]..&prefix_end(prefix), limit)
}

/// The run that holds `sequence`, or else the next.
pub(crate) fn run_at(
    state: &impl ReadState,
    stream: StreamId,
    sequence: u64,
) -> Result<Option<Run>, Error> {
    let keys = StreamKeys(stream);
    state
        .first(&keys.run(sequence)[..]..&keys.run(u64::MAX))?
        .map(|(_, row)| decode_run(&row))
        .transpose()
}

pub(crate) fn definitions(state: &impl ReadState) -> Result<Vec<Definition>, Error> {
    let keys = state.keys(DEFINITIONS..&prefix_end(DEFINITIONS), usize::MAX)?;
    keys.iter().map(|key| read_row(state, key)?.ok_or_else(unreadable)).collect()
}
