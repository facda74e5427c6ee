//! Looks for damage before the data is needed. A check goes in steps, each on a view of its own, so
//! that it never keeps an old version of the database alive for long.

use super::{
    log,
    meta::{LogState, MetaRecord},
    snapshot::{END_OF_KEYS, key_after},
    state,
    view::View,
};
use crate::error::{Result, SqlResult, damaged};

const STEP_BYTES: usize = 4 << 20;

/// What a check looks at next.
#[derive(Clone, Debug)]
pub(crate) enum CheckProgress {
    Log(u64),
    State(Vec<u8>),
    Digest,
}

impl CheckProgress {
    pub const START: Self = Self::Log(0);

    /// `None` if all is checked, and whole.
    pub fn step(self, view: &View) -> Result<Option<Self>> {
        Ok(match self {
            Self::Log(next) => {
                let log = LogState::read(view.db())?;
                let (next, end) =
                    (next.max(log.first_index()), log.last.map_or(0, |id| id.index + 1));
                match view.entries(next..end, STEP_BYTES)?.as_slice() {
                    [] if next >= end => Some(Self::State(Vec::new())),
                    entries @ [first, ..] if first.id.index == next => {
                        Some(Self::Log(next + entries.len() as u64))
                    }
                    _ => return Err(log::missing(next)),
                }
            }
            Self::State(from) => {
                let rows = state::read(view.db(), &from[..]..END_OF_KEYS, STEP_BYTES)?;
                if !rows.iter().map(|row| &row.key[..]).is_sorted()
                    || rows.iter().any(|row| row.key < from)
                {
                    return Err(damaged("the rows of the state are out of order"));
                }
                Some(rows.last().map_or(Self::Digest, |row| Self::State(key_after(&row.key))))
            }
            Self::Digest if state::digest(view.db())? == view.applied().digest => None,
            Self::Digest => return Err(damaged("rows of the state are missing")),
        })
    }
}

/// All steps at once, and SQLite's own check of its pages.
pub(super) fn check_whole(view: &View) -> Result<()> {
    let verdict: String =
        view.db().query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)).sql()?;
    if verdict != "ok" {
        return Err(damaged(verdict.replace('\n', " ")));
    }
    let mut progress = Some(CheckProgress::START);
    while let Some(step) = progress {
        progress = step.step(view)?;
    }
    Ok(())
}
