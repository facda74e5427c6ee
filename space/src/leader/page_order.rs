//! The order of pages, in which no tuple ever appears behind a page that has been read.
//!
//! Tuples are ordered by id. But a transaction gets its ids before it commits, and a page may pass them
//! meanwhile. Such a tuple is *late*: it keeps its id, and takes the next unused id as its page key.

use std::collections::BTreeMap;

use crate::rows::{Map, RowResult, catalogue::Counters, keys::VersionId, tuples::TupleRow};

pub(super) struct PageOrder {
    /// Under an earlier leader, pages may have reached any id that was given out by then.
    earlier: i64,
    reached: BTreeMap<VersionId, i64>,
}

impl PageOrder {
    pub fn new(last_tuple: i64) -> Self {
        Self { earlier: last_tuple, reached: BTreeMap::new() }
    }

    /// The furthest position that a page of this version may have reached.
    pub fn reached(&self, version_id: VersionId) -> i64 {
        self.reached.get(&version_id).copied().unwrap_or(self.earlier)
    }

    pub fn record(&mut self, version_id: VersionId, position: i64) {
        self.reached.insert(version_id, position.max(self.reached(version_id)));
    }
}

/// Makes a new tuple late if a page has `reached` its position.
pub(super) fn place(map: &mut dyn Map, row: &mut TupleRow, reached: i64) -> RowResult<()> {
    if row.page_position() <= reached {
        row.page_key = Some(Counters::take_tuple_ids(map, 1)?);
    }
    Ok(())
}
