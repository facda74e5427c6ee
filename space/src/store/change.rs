//! The log. A change holds all that was decided, such as ids, times and random choices, so applying
//! the same changes in order gives the same tables anywhere. The log lacks only the text of answers.

use bytes::Bytes;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Fault, Outcome, Prepared, Shelf, Store, damaged, keys};
use crate::{
    Right,
    wire::{self, Changed, ClientId, Handle, Number, Stamp, VersionInfo},
};

/// What a row of the log costs beside its change.
const OVERHEAD: i64 = 32;

/// Stores hold these by number, so a new one goes last.
#[derive(Serialize, Deserialize)]
pub(crate) enum Change {
    Tuple {
        shelf: Shelf,
        changed: Changed,
        /// When it will expire. A removal has this only if it is that expiry.
        expires: Option<i64>,
    },
    /// A new version, which with nothing to copy is a new space.
    Shelf {
        space: String,
        info: VersionInfo,
        copy_of: Option<Shelf>,
    },
    Describe(Shelf, String),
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
    Answer {
        stamp: Stamp,
        at: i64,
        answer: Bytes,
    },
    /// Also the places of late tuples that have been removed.
    ForgetAnswers {
        before: i64,
    },
    /// With its rights, and its name on the versions that it created.
    RemoveUser(String),
    /// Gives a tuple a place in [the order of pages](super::paging) other than its id.
    Late {
        shelf: Shelf,
        id: i64,
        place: i64,
        at: i64,
    },
    /// With `None` that transaction has ended.
    Prepared {
        client: ClientId,
        number: u64,
        prepared: Option<Prepared>,
    },
}

/// The entry of the log at which a version became the latest of its space.
pub(crate) struct NewVersion {
    pub position: i64,
    pub number: Number,
    pub copy_of: Option<Shelf>,
}

impl Store {
    pub(crate) fn apply(&mut self, change: &Change) -> Outcome<()> {
        self.before_change()?;
        let bytes = match change {
            // That of a take has its tuples, which the log has already.
            Change::Answer { stamp, at, .. } => {
                wire::encode(&Change::Answer { stamp: *stamp, at: *at, answer: Bytes::new() })
            }
            _ => wire::encode(change),
        };
        self.position += bytes.len() as i64 + OVERHEAD;
        let shelf = if let Change::Tuple { shelf, .. } = change { Some(shelf.0) } else { None };
        self.execute("INSERT INTO log VALUES (?1, ?2, ?3)", params![self.position, shelf, bytes])?;
        match change {
            Change::Tuple { shelf, changed, expires } => {
                self.change_tuple(*shelf, changed, *expires)
            }
            Change::Shelf { space, info, copy_of } => self.add_shelf(space, info, *copy_of),
            Change::Describe(shelf, text) => {
                self.execute("UPDATE shelves SET description = ?2 WHERE id = ?1", (shelf.0, text))
            }
            Change::User { name, password_hash } => {
                self.execute("REPLACE INTO users VALUES (?1, ?2)", (name, password_hash))
            }
            Change::Grant { space, user, right, is_given } => {
                let sql = match is_given {
                    true => "REPLACE INTO grants VALUES (?1, ?2, ?3)",
                    false => "DELETE FROM grants WHERE space = ?1 AND user = ?2 AND kind = ?3",
                };
                self.execute(sql, (space, user, right.to_string()))
            }
            Change::Answer { stamp, at, answer } => {
                let (number, floor) = (stamp.number.cast_signed(), stamp.floor.cast_signed());
                let sql = "DELETE FROM answers WHERE client = ?1 AND number < ?2";
                self.execute(sql, (stamp.client, floor))?;
                let row = (stamp.client, number, floor, at, &answer[..]);
                self.execute("REPLACE INTO answers VALUES (?1, ?2, ?3, ?4, ?5)", row)
            }
            Change::ForgetAnswers { before } => {
                self.execute("DELETE FROM late_tuples WHERE is_removed AND at < ?1", [before])?;
                self.execute("DELETE FROM answers WHERE at < ?1", [before])
            }
            Change::Late { shelf, id, place, at } => {
                let sql = "REPLACE INTO late_tuples VALUES (?1, ?2, ?3, ?4, 0)";
                self.execute(sql, (shelf.0, id, place, at))
            }
            Change::Prepared { client, number, prepared } => {
                self.set_prepared(Handle(*client, *number), prepared.as_ref())
            }
            Change::RemoveUser(name) => {
                self.execute("DELETE FROM users WHERE name = ?1", [name])?;
                self.execute("DELETE FROM grants WHERE user = ?1", [name])?;
                self.execute("UPDATE shelves SET author = NULL WHERE author = ?1", [name])
            }
        }
    }

    fn change_tuple(&self, shelf: Shelf, changed: &Changed, expires: Option<i64>) -> Outcome<()> {
        let (id, before, after) = changed;
        if before.is_some() {
            self.execute("DELETE FROM tuples WHERE shelf = ?1 AND id = ?2", (shelf.0, id))?;
        }
        let Some(fields) = after else {
            let sql = "UPDATE late_tuples SET is_removed = 1 WHERE shelf = ?1 AND id = ?2";
            return self.execute(sql, (shelf.0, id));
        };
        let (lead, pair, signature) = keys::of_tuple(fields);
        let row =
            (shelf.0, id, keys::draw(*id, fields), expires, lead, pair, signature, &fields[..]);
        self.execute("INSERT INTO tuples VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)", row)
    }

    fn add_shelf(&self, space: &str, info: &VersionInfo, copy_of: Option<Shelf>) -> Outcome<()> {
        let VersionInfo { number: (major, minor), author, description, created } = info;
        let row = (space, major, minor, author, description, created);
        self.execute("INSERT INTO shelves VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)", row)?;
        let Some(source) = copy_of else { return Ok(()) };
        let shelves = (self.db.last_insert_rowid(), source.0);
        let sql = "INSERT INTO tuples SELECT ?1, id, draw, expires, lead, pair, signature, fields
                   FROM tuples INDEXED BY by_id WHERE shelf = ?2";
        self.execute(sql, shelves)?;
        let sql = "INSERT INTO late_tuples SELECT ?1, id, place, at, is_removed
                   FROM late_tuples WHERE shelf = ?2";
        self.execute(sql, shelves)
    }

    /// Drops the changes up to a position.
    pub(super) fn trim_log(&self, up_to: i64) -> Outcome<()> {
        self.execute("DELETE FROM log WHERE position <= ?1", [up_to])
    }

    /// The log has all that follows this position.
    pub(crate) fn log_start(&self) -> Outcome<i64> {
        let sql = "SELECT position - length(change) - ?1 FROM log ORDER BY position LIMIT 1";
        Ok(self.one(sql, [OVERHEAD], |row| row.get(0))?.unwrap_or(self.position))
    }

    /// Gives `visit` the changes to a shelf's tuples between two positions, the second included,
    /// and whether each is an expiry.
    pub(crate) fn replay(
        &self,
        shelf: Shelf,
        (after, up_to): (i64, i64),
        mut visit: impl FnMut(Changed, bool),
    ) -> Outcome<()> {
        let sql = "SELECT change FROM log WHERE position > ?1 AND position <= ?2 AND shelf = ?3
                   ORDER BY position";
        for bytes in self.all(sql, (after, up_to, shelf.0), |row| row.get::<_, Vec<u8>>(0))? {
            let Some(Change::Tuple { changed, expires, .. }) = wire::decode(&bytes) else {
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
        latest: Number,
        (after, up_to): (i64, i64),
    ) -> Outcome<Option<NewVersion>> {
        let sql = "SELECT position, change FROM log
                   WHERE position > ?1 AND position <= ?2 AND shelf IS NULL ORDER BY position";
        let entries = self.all(sql, (after, up_to), |row| <(i64, Vec<u8>)>::try_from(row))?;
        for (position, bytes) in entries {
            let change = wire::decode(&bytes).ok_or_else(unreadable)?;
            if let Change::Shelf { space, info: VersionInfo { number, .. }, copy_of } = change
                && space == name
                && number > latest
            {
                return Ok(Some(NewVersion { position, number, copy_of }));
            }
        }
        Ok(None)
    }

    /// What was said to a call before, and when.
    pub(crate) fn answer_to(&self, stamp: Stamp) -> Outcome<Option<(Vec<u8>, i64)>> {
        let sql = "SELECT answer, at FROM answers WHERE client = ?1 AND number = ?2";
        self.one(sql, (stamp.client, stamp.number.cast_signed()), |row| row.try_into())
    }

    /// Whether its client has done with a call, so that its answer may be forgotten. Floors only rise.
    pub(crate) fn is_stale(&self, stamp: Stamp) -> Outcome<bool> {
        let sql = "SELECT floor FROM answers WHERE client = ?1 ORDER BY number DESC LIMIT 1";
        let floor = self.one(sql, [stamp.client], |row| row.get::<_, i64>(0))?;
        Ok(floor > Some(stamp.number.cast_signed()))
    }

    /// Whether [`Change::ForgetAnswers`] would drop anything.
    pub(crate) fn has_answers_before(&self, time: i64) -> Outcome<bool> {
        let sql = "SELECT 1 FROM answers WHERE at < ?1
                   UNION ALL SELECT 1 FROM late_tuples WHERE is_removed AND at < ?1";
        Ok(self.one(sql, [time], |_| Ok(()))?.is_some())
    }
}

fn unreadable() -> Fault {
    damaged("a change in its log cannot be read")
}
