//! The three records that describe a database.

use rootcast_store_client::wire::encode;
use rusqlite::Connection;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::connection::execute;
use crate::{
    error::{Result, SqlResult, damaged},
    records::{Applied, EntryId, Identity, Vote, checksum},
};

/// The log holds the entries after `purged`, up to `last`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogState {
    pub vote: Option<Vote>,
    pub purged: Option<EntryId>,
    /// The same as `purged` if the log is empty.
    pub last: Option<EntryId>,
    /// The size of the entries, with their blobs.
    pub bytes: u64,
    /// How many transactions have been synced.
    pub syncs: u64,
}

impl LogState {
    pub fn first_index(&self) -> u64 {
        self.purged.map_or(0, |purged| purged.index + 1)
    }
}

pub(super) trait MetaRecord: Serialize + DeserializeOwned {
    const NAME: &str;

    fn read(db: &Connection) -> Result<Self> {
        let mut select =
            db.prepare_cached("SELECT value, checksum FROM meta WHERE name = ?1").sql()?;
        let (value, sum): (Vec<u8>, i64) =
            select.query_row([Self::NAME], |row| row.try_into()).sql()?;
        let is_whole = checksum(Self::NAME.as_bytes(), &value) == sum.cast_unsigned();
        let record = postcard::from_bytes(&value).ok().filter(|_| is_whole);
        record
            .ok_or_else(|| damaged(format_args!("the record {:?} fails its checksum", Self::NAME)))
    }

    fn write(&self, db: &Connection) -> Result<()> {
        let value = encode(self);
        let sum = checksum(Self::NAME.as_bytes(), &value).cast_signed();
        execute(
            db,
            "INSERT OR REPLACE INTO meta VALUES (?1, ?2, ?3)",
            (Self::NAME, &value[..], sum),
        )
    }
}

impl MetaRecord for Identity {
    const NAME: &str = "identity";
}

impl MetaRecord for LogState {
    const NAME: &str = "log";
}

impl MetaRecord for Applied {
    const NAME: &str = "applied";
}
