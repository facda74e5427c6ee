//! Spaces as rows of a store's ordered map. Nothing here keeps state of its own, or reads a clock.
//!
//! [`keys`] lists the rows. Times are the store's, in milliseconds since 1970.

// The layers, from the bottom up.
pub(crate) mod hashes;
pub(crate) mod keys;
pub(crate) mod memory;

pub(crate) mod catalogue;
pub(crate) mod log;
pub(crate) mod version;

pub(crate) mod counts;
pub(crate) mod index;
pub(crate) mod tuples;

pub(crate) mod search;

pub(crate) mod backup;
pub(crate) mod scan;

use std::ops::Range;

use bytes::Bytes;
use rootcast_store::{ErrorKind, service::ReadState};
use serde::{Serialize, de::DeserializeOwned};

use crate::wire;

/// An error means that the replica's files cannot be relied on, and stops it.
pub(crate) type RowResult<T> = Result<T, rootcast_store::Error>;

/// A map whose reads see its writes.
pub(crate) trait Map: ReadState {
    fn put(&mut self, key: &[u8], value: Bytes);

    fn delete(&mut self, key: &[u8]);
}

pub(crate) fn decode<T: DeserializeOwned>(row: &[u8]) -> RowResult<T> {
    wire::decode(row).ok_or_else(|| ErrorKind::Storage.because("a row of a space cannot be read"))
}

pub(crate) fn encode(record: &impl Serialize) -> Bytes {
    wire::encode(record).into()
}

pub(crate) fn load<T: DeserializeOwned>(map: &dyn ReadState, key: &[u8]) -> RowResult<Option<T>> {
    map.get(key)?.map(|row| decode(&row)).transpose()
}

/// The keys that begin with a prefix.
pub(crate) struct KeyRange {
    start: Vec<u8>,
    end: Vec<u8>,
}

impl KeyRange {
    /// The first byte of `prefix` is a letter.
    pub fn under(prefix: &[u8]) -> Self {
        let mut end = prefix.to_vec();
        while end.pop_if(|last| *last == u8::MAX).is_some() {}
        end.last_mut().into_iter().for_each(|last| *last += 1);
        Self { start: prefix.into(), end }
    }

    /// Those whose rest after the prefix is not below `rest`.
    pub fn from(mut self, rest: &[u8]) -> Self {
        self.start.extend_from_slice(rest);
        self
    }

    pub fn bounds(&self) -> Range<&[u8]> {
        &self.start[..]..&self.end[..]
    }
}

/// All records under a prefix, each with the rest of its key. It is for those whose number has a limit.
pub(crate) fn load_all<T: DeserializeOwned>(
    map: &dyn ReadState,
    prefix: &[u8],
) -> RowResult<Vec<(Bytes, T)>> {
    let rows = map.rows(KeyRange::under(prefix).bounds(), usize::MAX)?;
    rows.into_iter().map(|(key, row)| Ok((key.slice(prefix.len()..), decode(&row)?))).collect()
}

/// Deletes the first `limit` rows under a prefix, and returns whether there were any.
pub(crate) fn delete_some(map: &mut dyn Map, prefix: &[u8], limit: usize) -> RowResult<bool> {
    let keys = map.keys(KeyRange::under(prefix).bounds(), limit)?;
    keys.iter().for_each(|key| map.delete(key));
    Ok(!keys.is_empty())
}
