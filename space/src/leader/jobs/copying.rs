//! Copying a version's rows in the order of their keys. What changes behind the copy is
//! [written to both](VersionRows::write), so the two are equal when it reaches the end.

use rootcast_store::service::key_after;

use super::ROWS_PER_STEP;
use crate::{
    Error,
    leader::round::Round,
    rows::{
        RowResult,
        catalogue::VersionRecord,
        keys::VersionId,
        version::{JobRecord, VersionRows},
    },
};

/// Above the rest of every key.
const END: &[u8] = &[u8::MAX];

pub(in crate::leader) struct Copying {
    pub name: String,
    pub target: VersionId,
    pub record: VersionRecord,
    next: Vec<u8>,
}

impl Copying {
    pub fn new(name: &str, target: VersionId, record: VersionRecord) -> Self {
        Self { name: name.into(), target, record, next: Vec::new() }
    }

    pub(super) fn step(
        &mut self,
        round: &mut dyn Round,
        source: &VersionRows,
    ) -> RowResult<Result<bool, Error>> {
        let rows = round.rows(source.under(&[]).from(&self.next).bounds(), ROWS_PER_STEP * 128)?;
        if let Err(full) =
            round.require_room(rows.len() / 4 + 1, rows.iter().map(|it| it.1.len()).sum())
        {
            return Ok(Err(full));
        }
        let prefix = source.id.row(&[]).len();
        self.next = rows.last().map_or(END.into(), |(key, _)| key_after(&key[prefix..]));
        for (key, value) in rows {
            round.put(&self.target.row(&key[prefix..]), value);
        }
        let record = JobRecord::Copying { target: self.target, next: self.next.clone() };
        VersionRows::set_job(round, source.id, Some(record));
        Ok(Ok(self.next == END))
    }
}
