//! Looking for damage in a whole database of the first release, in time that is linear in its size.

use std::hash::{DefaultHasher, Hash, Hasher};

use rusqlite::{Connection, Row};

use super::first_format::{FolderResult, damaged};
use crate::rows::hashes;

/// Only `integrity_check` compares a table with its indexes, and it is too slow for `tuples`.
const CHECKS: [&str; 3] =
    ["PRAGMA quick_check(1)", "PRAGMA integrity_check(shelves)", "PRAGMA integrity_check(answers)"];

const TUPLES: &str =
    "SELECT rowid, shelf, id, draw, expires, lead, pair, signature, fields FROM tuples NOT INDEXED";

/// For each index: a query for all its contents, and which columns of [`TUPLES`] those are.
const INDEXES: [(&str, &[usize]); 7] = [
    ("SELECT rowid, shelf, id FROM tuples INDEXED BY by_id", &[0, 1, 2]),
    ("SELECT rowid, shelf, draw FROM tuples INDEXED BY by_draw", &[0, 1, 3]),
    ("SELECT rowid, shelf, lead, id FROM tuples INDEXED BY by_lead_id", &[0, 1, 5, 2]),
    ("SELECT rowid, shelf, lead, draw FROM tuples INDEXED BY by_lead_draw", &[0, 1, 5, 3]),
    ("SELECT rowid, shelf, pair FROM tuples INDEXED BY by_pair WHERE pair NOTNULL", &[0, 1, 6]),
    ("SELECT rowid, shelf, signature, id FROM tuples INDEXED BY by_signature", &[0, 1, 7, 2]),
    ("SELECT rowid, expires FROM tuples INDEXED BY by_expiry WHERE expires NOTNULL", &[0, 4]),
];

pub(super) fn audit(db: &Connection) -> FolderResult<()> {
    for check in CHECKS {
        let result = db.query_row(check, [], |row| row.get::<_, String>(0))?;
        if result != "ok" {
            return Err(damaged(result.replace('\n', " ")));
        }
    }
    let last_tuple: i64 = db.query_row("SELECT last_tuple FROM store", [], |row| row.get(0))?;
    // Each row is XORed in once from the table and once from the index, so they must cancel out.
    let mut balances = [0; INDEXES.len()];
    each(db, TUPLES, |row| {
        let (id, fields) = (row.get(2)?, row.get_ref(8)?.as_blob().map_err(damaged)?);
        if row.get::<_, i64>(3)? != checksum(id, fields) || id > last_tuple {
            return Err(damaged(format_args!("tuple {id} fails its checksum")));
        }
        for (balance, (_, columns)) in balances.iter_mut().zip(INDEXES) {
            *balance ^= digest(row, columns.iter().copied())?;
        }
        Ok(())
    })?;
    for (balance, (sql, columns)) in balances.iter_mut().zip(INDEXES) {
        each(db, sql, |row| digest(row, 0..columns.len()).map(|digest| *balance ^= digest))?;
    }
    (balances == [0; INDEXES.len()]).then_some(()).ok_or_else(|| damaged("its indexes disagree"))
}

fn checksum(id: i64, fields: &[u8]) -> i64 {
    i64::from_le_bytes(hashes::of_bytes(&[&id.to_le_bytes(), fields].concat()))
}

pub(super) fn each(
    db: &Connection,
    sql: &str,
    mut visit: impl FnMut(&Row) -> FolderResult<()>,
) -> FolderResult<()> {
    let mut statement = db.prepare(sql)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

/// Zero if a column is null, since no index has such a row.
fn digest(row: &Row, columns: impl Iterator<Item = usize>) -> FolderResult<u64> {
    let mut hasher = DefaultHasher::new();
    for column in columns {
        let Some(value) = row.get::<_, Option<i64>>(column)? else { return Ok(0) };
        value.hash(&mut hasher);
    }
    Ok(hasher.finish())
}
