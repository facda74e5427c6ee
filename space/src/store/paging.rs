//! The order of pages, in which no tuple ever appears behind a page that has been read.
//!
//! Tuples are ordered by page key, which is normally the id. But a transaction assigns ids before
//! it commits, and a page may pass them meanwhile. Such a tuple is late: it keeps its id, and takes
//! the next unused id as its page key.

use super::{SpaceVersionId, Store, StoreResult, TupleRow};
use crate::template::WireTemplate;

impl Store {
    /// The page key of a tuple that is late, or was when it was removed.
    pub(crate) fn late_page_key(
        &self,
        version_id: SpaceVersionId,
        id: i64,
    ) -> StoreResult<Option<i64>> {
        let sql = "SELECT place FROM late_tuples WHERE shelf = ?1 AND id = ?2";
        self.one(sql, (version_id.0, id), |row| row.get(0))
    }

    /// Gives `visit` the matches after a page key, each with its own key, for as long as it returns
    /// `true`. Returns whether it had them all.
    pub(crate) fn in_page_order(
        &self,
        (version_id, template, now): (SpaceVersionId, &WireTemplate, i64),
        after: i64,
        mut visit: impl FnMut(i64, TupleRow) -> bool,
    ) -> StoreResult<bool> {
        let mut late = self.next_late(version_id, after)?;
        let has_late = late.is_some();
        // Visits the late tuples that come before a row, and then that. `None` is the end.
        let mut advance = |next: Option<TupleRow>| -> StoreResult<bool> {
            let before = next.as_ref().map_or(i64::MAX, |row| row.id);
            while let Some((page_key, id)) = late.filter(|(page_key, _)| *page_key < before) {
                late = self.next_late(version_id, page_key)?;
                let row = self
                    .row(version_id, id)?
                    .filter(|it| it.is_live(now) && template.matches(id, &it.fields));
                if row.is_some_and(|row| !visit(page_key, row)) {
                    return Ok(false);
                }
            }
            let Some(row) = next else { return Ok(true) };
            Ok(has_late && self.late_page_key(version_id, row.id)?.is_some() || visit(row.id, row))
        };
        let mut wants_more = Ok(true);
        self.search(version_id, template, now).oldest_first(after, |row| {
            wants_more = advance(Some(row));
            matches!(wants_more, Ok(true))
        })?;
        Ok(wants_more? && advance(None)?)
    }

    /// The page key and the id of the first late tuple after a page key.
    fn next_late(&self, version_id: SpaceVersionId, after: i64) -> StoreResult<Option<(i64, i64)>> {
        let sql = "SELECT place, id FROM late_tuples INDEXED BY late_by_place
                   WHERE shelf = ?1 AND place > ?2 AND is_removed = 0 ORDER BY place LIMIT 1";
        self.one(sql, (version_id.0, after), |row| row.try_into())
    }
}
