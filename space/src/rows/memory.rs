//! Rows in memory.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use rootcast_store::service::ReadState;

use super::{Map, RowResult};

#[derive(Clone, Default)]
pub(crate) struct MemoryMap(pub BTreeMap<Bytes, Bytes>);

impl ReadState for MemoryMap {
    fn get(&self, key: &[u8]) -> RowResult<Option<Bytes>> {
        Ok(self.0.get(key).cloned())
    }

    fn keys(&self, range: Range<&[u8]>, limit: usize) -> RowResult<Vec<Bytes>> {
        let keys = self.0.range(Bytes::copy_from_slice(range.start)..).map(|(key, _)| key);
        Ok(keys.take_while(|key| key[..] < *range.end).take(limit).cloned().collect())
    }
}

impl Map for MemoryMap {
    fn put(&mut self, key: &[u8], value: Bytes) {
        self.0.insert(Bytes::copy_from_slice(key), value);
    }

    fn delete(&mut self, key: &[u8]) {
        self.0.remove(key);
    }
}
