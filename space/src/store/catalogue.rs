//! Reading the spaces, versions, users and rights.

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::{Store, StoreResult, damaged};
use crate::{
    Right,
    wire::{VersionInfo, VersionNumber},
};

/// The space name under which the rights for the whole host are stored.
pub(crate) const HOST: &str = "";

/// Identifies one version of one space: a row of the table `shelves`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct SpaceVersionId(pub(super) i64);

pub(super) fn find_version_in(
    db: &Connection,
    space: &str,
    number: Option<VersionNumber>,
) -> StoreResult<Option<(SpaceVersionId, VersionNumber)>> {
    const LATEST: &str = "SELECT id, major, minor FROM shelves WHERE space = ?1
                          ORDER BY major DESC, minor DESC LIMIT 1";
    const NUMBERED: &str =
        "SELECT id, major, minor FROM shelves WHERE space = ?1 AND major = ?2 AND minor = ?3";
    let read = |row: &rusqlite::Row| Ok((SpaceVersionId(row.get(0)?), (row.get(1)?, row.get(2)?)));
    let found = match number {
        None => db.prepare_cached(LATEST)?.query_row([space], read),
        Some((major, minor)) => db.prepare_cached(NUMBERED)?.query_row((space, major, minor), read),
    };
    Ok(found.optional()?)
}

impl Store {
    pub(crate) fn spaces(&self) -> StoreResult<Vec<String>> {
        self.all("SELECT DISTINCT space FROM shelves ORDER BY space", [], |row| row.get(0))
    }

    /// That version of a space, or with `None` its latest.
    pub(crate) fn find_version(
        &self,
        space: &str,
        number: Option<VersionNumber>,
    ) -> StoreResult<Option<(SpaceVersionId, VersionNumber)>> {
        find_version_in(&self.db, space, number)
    }

    /// From the first to the latest.
    pub(crate) fn versions(&self, space: &str) -> StoreResult<Vec<VersionInfo>> {
        let sql = "SELECT major, minor, author, description, created FROM shelves WHERE space = ?1
                   ORDER BY major, minor";
        self.all(sql, [space], |row| {
            let (major, minor, author, description, created) = row.try_into()?;
            Ok(VersionInfo { number: (major, minor), author, description, created })
        })
    }

    /// How many tuples it has, and how many bytes their fields take.
    pub(crate) fn version_size(&self, version_id: SpaceVersionId) -> StoreResult<(usize, usize)> {
        let sql = "SELECT count(*), ifnull(sum(length(fields)), 0) FROM tuples WHERE shelf = ?1";
        let size =
            self.one(sql, [version_id.0], |row| <(i64, i64)>::try_from(row))?.unwrap_or_default();
        Ok((size.0 as usize, size.1 as usize))
    }

    pub(crate) fn password_hash(&self, user: &str) -> StoreResult<Option<String>> {
        self.one("SELECT password_hash FROM users WHERE name = ?1", [user], |row| row.get(0))
    }

    pub(crate) fn users(&self) -> StoreResult<Vec<String>> {
        self.all("SELECT name FROM users ORDER BY name", [], |row| row.get(0))
    }

    pub(crate) fn user_count(&self) -> StoreResult<usize> {
        let count = self.one("SELECT count(*) FROM users", [], |row| row.get::<_, i64>(0))?;
        Ok(count.unwrap_or(0) as usize)
    }

    pub(crate) fn has_right(&self, space: &str, user: &str, right: Right) -> StoreResult<bool> {
        let sql = "SELECT 1 FROM grants WHERE space = ?1 AND user = ?2 AND kind = ?3";
        Ok(self.one(sql, (space, user, right.to_string()), |_| Ok(()))?.is_some())
    }

    pub(crate) fn grants(&self, space: &str) -> StoreResult<Vec<(String, Right)>> {
        let sql = "SELECT user, kind FROM grants WHERE space = ?1";
        let rows = self.all(sql, [space], |row| <(String, String)>::try_from(row))?;
        rows.into_iter().map(|(user, right)| Ok((user, right.parse().map_err(damaged)?))).collect()
    }
}
