//! The stored form of prepared transactions.

use serde::{Deserialize, Serialize};

use super::{SpaceVersionId, Store, StoreResult, damaged};
use crate::wire::{self, ClientId, LeaseId};

/// All that a host needs to open a prepared transaction again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prepared {
    pub version_id: SpaceVersionId,
    pub user: Option<String>,
    /// Whether it moves to each new latest version.
    pub follows: bool,
    /// The tuples that it has taken.
    pub ids: Vec<i64>,
}

impl Store {
    pub(crate) fn prepared(&self) -> StoreResult<Vec<(LeaseId, Prepared)>> {
        let sql = "SELECT client, number, takes FROM prepared";
        let rows = self.all(sql, [], |row| <(ClientId, i64, Vec<u8>)>::try_from(row))?;
        let decode = |(client, number, takes): (_, i64, Vec<u8>)| match wire::decode(&takes) {
            Some(prepared) => Ok((LeaseId(client, number.cast_unsigned()), prepared)),
            None => Err(damaged("a prepared transaction cannot be read")),
        };
        rows.into_iter().map(decode).collect()
    }

    /// With `None` the transaction has ended.
    pub(super) fn set_prepared(
        &self,
        LeaseId(client, number): LeaseId,
        prepared: Option<&Prepared>,
    ) -> StoreResult<()> {
        let number = number.cast_signed();
        match prepared.map(wire::encode) {
            Some(takes) => {
                self.execute("REPLACE INTO prepared VALUES (?1, ?2, ?3)", (client, number, takes))
            }
            None => {
                let sql = "DELETE FROM prepared WHERE client = ?1 AND number = ?2";
                self.execute(sql, (client, number))
            }
        }
    }
}
