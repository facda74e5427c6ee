//! The order of pages, in which no tuple ever appears behind a page that has been read.
//!
//! A tuple's place in that order is its id. But a transaction gives ids before it commits, and a page
//! may pass them meanwhile. Such a tuple is late: it keeps its id, and takes the next unused id as its place.

use super::{Outcome, Row, Shelf, Store};
use crate::template::Wanted;

impl Store {
    /// The place of a tuple that is late, or was when it was removed.
    pub(crate) fn late_place(&self, shelf: Shelf, id: i64) -> Outcome<Option<i64>> {
        let sql = "SELECT place FROM late_tuples WHERE shelf = ?1 AND id = ?2";
        self.one(sql, (shelf.0, id), |row| row.get(0))
    }

    /// Gives `visit` the matches after a place, each with its own, for as long as it returns `true`.
    /// Returns whether it had them all.
    pub(crate) fn in_page_order(
        &self,
        (shelf, wanted, now): (Shelf, &Wanted, i64),
        after: i64,
        mut visit: impl FnMut(i64, Row) -> bool,
    ) -> Outcome<bool> {
        let mut late = self.next_late(shelf, after)?;
        let has_late = late.is_some();
        // Visits the late tuples that come before a row, and then that. `None` is the end.
        let mut advance = |next: Option<Row>| -> Outcome<bool> {
            let before = next.as_ref().map_or(i64::MAX, |row| row.id);
            while let Some((place, id)) = late.filter(|(place, _)| *place < before) {
                late = self.next_late(shelf, place)?;
                let row = self
                    .row(shelf, id)?
                    .filter(|it| it.is_live(now) && wanted.matches(id, &it.fields));
                if row.is_some_and(|row| !visit(place, row)) {
                    return Ok(false);
                }
            }
            let Some(row) = next else { return Ok(true) };
            Ok(has_late && self.late_place(shelf, row.id)?.is_some() || visit(row.id, row))
        };
        let mut wants_more = Ok(true);
        self.search(shelf, wanted, now).oldest_first(after, |row| {
            wants_more = advance(Some(row));
            matches!(wants_more, Ok(true))
        })?;
        Ok(wants_more? && advance(None)?)
    }

    /// The place and the id of the first late tuple after a place.
    fn next_late(&self, shelf: Shelf, after: i64) -> Outcome<Option<(i64, i64)>> {
        let sql = "SELECT place, id FROM late_tuples INDEXED BY late_by_place
                   WHERE shelf = ?1 AND place > ?2 AND is_removed = 0 ORDER BY place LIMIT 1";
        self.one(sql, (shelf.0, after), |row| row.try_into())
    }
}
