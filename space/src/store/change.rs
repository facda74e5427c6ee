//! The log. A change holds all that was decided, such as ids, times and random choices, so applying
//! the same changes in order gives the same tables anywhere. The log lacks only the text of answers.

use bytes::Bytes;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Prepared, SpaceVersionId, Store, StoreError, StoreResult, damaged, keys};
use crate::{
    Right,
    wire::{self, ClientId, LeaseId, SpaceCallId, TupleChange, VersionInfo, VersionNumber},
};

/// The bytes that a row of the log counts in addition to its change.
const OVERHEAD: i64 = 32;

/// An entry of the log. Variants are stored by index, so a new one goes last.
#[derive(Serialize, Deserialize)]
pub(crate) enum StoreChange {
    Tuple {
        version_id: SpaceVersionId,
        changed: TupleChange,
        /// When the tuple will expire. On a removal, it is set only if the removal is that expiry.
        expires: Option<i64>,
    },
    /// A new version. With nothing to copy, it is the first version of a new space.
    CreateVersion {
        space: String,
        info: VersionInfo,
        copy_of: Option<SpaceVersionId>,
    },
    Describe(SpaceVersionId, String),
    User {
        name: String,
        password_hash: String,
    },
    Grant {
        space: String,
        user: String,
        right: Right,
        is_given: bool,
    },
    SaveAnswer {
        call_id: SpaceCallId,
        at: i64,
        answer: Bytes,
    },
    /// Drops old answers, and the page keys of late tuples that have been removed.
    ForgetAnswers {
        before: i64,
    },
    /// Removes a user, its rights, and its name on the versions that it created.
    RemoveUser(String),
    /// Gives a tuple a [page key](super::paging) other than its id.
    Late {
        version_id: SpaceVersionId,
        id: i64,
        page_key: i64,
        at: i64,
    },
    /// Saves a prepared transaction. `None` means that it has ended.
    Prepared {
        client: ClientId,
        number: u64,
        prepared: Option<Prepared>,
    },
}

/// The entry of the log at which a version became the latest of its space.
pub(crate) struct NewVersion {
    pub position: i64,
    pub number: VersionNumber,
    pub copy_of: Option<SpaceVersionId>,
}

impl Store {
    pub(crate) fn apply(&mut self, change: &StoreChange) -> StoreResult<()> {
        self.before_change()?;
        let bytes = match change {
            // The answer's bytes are not logged. A take's answer holds tuples that the log has
            // already.
            StoreChange::SaveAnswer { call_id, at, .. } => wire::encode(&StoreChange::SaveAnswer {
                call_id: *call_id,
                at: *at,
                answer: Bytes::new(),
            }),
            _ => wire::encode(change),
        };
        self.position += bytes.len() as i64 + OVERHEAD;
        let version_id = match change {
            StoreChange::Tuple { version_id, .. } => Some(version_id.0),
            _ => None,
        };
        self.execute(
            "INSERT INTO log VALUES (?1, ?2, ?3)",
            params![self.position, version_id, bytes],
        )?;
        match change {
            StoreChange::Tuple { version_id, changed, expires } => {
                self.change_tuple(*version_id, changed, *expires)
            }
            StoreChange::CreateVersion { space, info, copy_of } => {
                self.add_version(space, info, *copy_of)
            }
            StoreChange::Describe(version_id, text) => self
                .execute("UPDATE shelves SET description = ?2 WHERE id = ?1", (version_id.0, text)),
            StoreChange::User { name, password_hash } => {
                self.execute("REPLACE INTO users VALUES (?1, ?2)", (name, password_hash))
            }
            StoreChange::Grant { space, user, right, is_given } => {
                let sql = match is_given {
                    true => "REPLACE INTO grants VALUES (?1, ?2, ?3)",
                    false => "DELETE FROM grants WHERE space = ?1 AND user = ?2 AND kind = ?3",
                };
                self.execute(sql, (space, user, right.to_string()))
            }
            StoreChange::SaveAnswer { call_id, at, answer } => {
                let (number, floor) = (call_id.number.cast_signed(), call_id.floor.cast_signed());
                let sql = "DELETE FROM answers WHERE client = ?1 AND number < ?2";
                self.execute(sql, (call_id.client, floor))?;
                let row = (call_id.client, number, floor, at, &answer[..]);
                self.execute("REPLACE INTO answers VALUES (?1, ?2, ?3, ?4, ?5)", row)
            }
            StoreChange::ForgetAnswers { before } => {
                self.execute("DELETE FROM late_tuples WHERE is_removed AND at < ?1", [before])?;
                self.execute("DELETE FROM answers WHERE at < ?1", [before])
            }
            StoreChange::Late { version_id, id, page_key, at } => {
                let sql = "REPLACE INTO late_tuples VALUES (?1, ?2, ?3, ?4, 0)";
                self.execute(sql, (version_id.0, id, page_key, at))
            }
            StoreChange::Prepared { client, number, prepared } => {
                self.set_prepared(LeaseId(*client, *number), prepared.as_ref())
            }
            StoreChange::RemoveUser(name) => {
                self.execute("DELETE FROM users WHERE name = ?1", [name])?;
                self.execute("DELETE FROM grants WHERE user = ?1", [name])?;
                self.execute("UPDATE shelves SET author = NULL WHERE author = ?1", [name])
            }
        }
    }

    fn change_tuple(
        &self,
        version_id: SpaceVersionId,
        changed: &TupleChange,
        expires: Option<i64>,
    ) -> StoreResult<()> {
        let (id, before, after) = changed;
        if before.is_some() {
            self.execute("DELETE FROM tuples WHERE shelf = ?1 AND id = ?2", (version_id.0, id))?;
        }
        let Some(fields) = after else {
            let sql = "UPDATE late_tuples SET is_removed = 1 WHERE shelf = ?1 AND id = ?2";
            return self.execute(sql, (version_id.0, id));
        };
        let (first_field, pair, signature) = keys::of_tuple(fields);
        let row = (
            version_id.0,
            id,
            keys::checksum(*id, fields),
            expires,
            first_field,
            pair,
            signature,
            &fields[..],
        );
        self.execute("INSERT INTO tuples VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)", row)
    }

    fn add_version(
        &self,
        space: &str,
        info: &VersionInfo,
        copy_of: Option<SpaceVersionId>,
    ) -> StoreResult<()> {
        let VersionInfo { number: (major, minor), author, description, created } = info;
        let row = (space, major, minor, author, description, created);
        self.execute("INSERT INTO shelves VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)", row)?;
        let Some(source) = copy_of else { return Ok(()) };
        let version_ids = (self.db.last_insert_rowid(), source.0);
        let sql = "INSERT INTO tuples SELECT ?1, id, draw, expires, lead, pair, signature, fields
                   FROM tuples INDEXED BY by_id WHERE shelf = ?2";
        self.execute(sql, version_ids)?;
        let sql = "INSERT INTO late_tuples SELECT ?1, id, place, at, is_removed
                   FROM late_tuples WHERE shelf = ?2";
        self.execute(sql, version_ids)
    }

    /// Drops the changes up to a position.
    pub(super) fn trim_log(&self, up_to: i64) -> StoreResult<()> {
        self.execute("DELETE FROM log WHERE position <= ?1", [up_to])
    }

    /// The log has all that follows this position.
    pub(crate) fn log_start(&self) -> StoreResult<i64> {
        let sql = "SELECT position - length(change) - ?1 FROM log ORDER BY position LIMIT 1";
        Ok(self.one(sql, [OVERHEAD], |row| row.get(0))?.unwrap_or(self.position))
    }

    /// Gives `visit` the changes to a space version's tuples between two positions, the second
    /// included, and whether each is an expiry.
    pub(crate) fn read_changes(
        &self,
        version_id: SpaceVersionId,
        (after, up_to): (i64, i64),
        mut visit: impl FnMut(TupleChange, bool),
    ) -> StoreResult<()> {
        let sql = "SELECT change FROM log WHERE position > ?1 AND position <= ?2 AND shelf = ?3
                   ORDER BY position";
        for bytes in self.all(sql, (after, up_to, version_id.0), |row| row.get::<_, Vec<u8>>(0))? {
            let Some(StoreChange::Tuple { changed, expires, .. }) = wire::decode(&bytes) else {
                return Err(unreadable());
            };
            let is_expiry = changed.2.is_none() && expires.is_some();
            visit(changed, is_expiry);
        }
        Ok(())
    }

    /// The first version of a space above `latest` that was created between two positions, the
    /// second included.
    pub(crate) fn next_version(
        &self,
        name: &str,
        latest: VersionNumber,
        (after, up_to): (i64, i64),
    ) -> StoreResult<Option<NewVersion>> {
        let sql = "SELECT position, change FROM log
                   WHERE position > ?1 AND position <= ?2 AND shelf IS NULL ORDER BY position";
        let entries = self.all(sql, (after, up_to), |row| <(i64, Vec<u8>)>::try_from(row))?;
        for (position, bytes) in entries {
            let change = wire::decode(&bytes).ok_or_else(unreadable)?;
            if let StoreChange::CreateVersion { space, info: VersionInfo { number, .. }, copy_of } =
                change
                && space == name
                && number > latest
            {
                return Ok(Some(NewVersion { position, number, copy_of }));
            }
        }
        Ok(None)
    }

    /// The stored answer to a call, and when it was given.
    pub(crate) fn answer_to(&self, call_id: SpaceCallId) -> StoreResult<Option<(Vec<u8>, i64)>> {
        let sql = "SELECT answer, at FROM answers WHERE client = ?1 AND number = ?2";
        self.one(sql, (call_id.client, call_id.number.cast_signed()), |row| row.try_into())
    }

    /// Whether a call is below its client's floor, so that its answer may have been dropped. Floors
    /// only rise.
    pub(crate) fn is_stale(&self, call_id: SpaceCallId) -> StoreResult<bool> {
        let sql = "SELECT floor FROM answers WHERE client = ?1 ORDER BY number DESC LIMIT 1";
        let floor = self.one(sql, [call_id.client], |row| row.get::<_, i64>(0))?;
        Ok(floor > Some(call_id.number.cast_signed()))
    }

    /// Whether [`StoreChange::ForgetAnswers`] would drop anything.
    pub(crate) fn has_answers_before(&self, time: i64) -> StoreResult<bool> {
        let sql = "SELECT 1 FROM answers WHERE at < ?1
                   UNION ALL SELECT 1 FROM late_tuples WHERE is_removed AND at < ?1";
        Ok(self.one(sql, [time], |_| Ok(()))?.is_some())
    }
}

fn unreadable() -> StoreError {
    damaged("a change in its log cannot be read")
}
