//! A search that is too long for a round. It runs on a snapshot, in short steps.

use rootcast_store::service::ReadState;

use super::{
    RowResult,
    keys::VersionId,
    search::{Budget, CANDIDATE_COST, Search, SearchEnd},
    tuples::TupleRow,
    version::VersionRows,
};
use crate::{limits::OVERHEAD, template::WireTemplate};

const STEP_BUDGET: usize = 2000 * CANDIDATE_COST;

/// What a scan collects.
#[derive(Clone, Copy)]
pub(crate) enum ScanGoal {
    /// The id and the expiry of every match.
    Ids,
    /// The first matches, until they have passed this many or so many bytes.
    Rows { count: usize, bytes: usize },
}

pub(crate) struct Scan {
    pub version_id: VersionId,
    pub template: WireTemplate,
    pub now: i64,
    /// Set if it goes in the order of pages. Its page may not pass this position.
    pub page_limit: Option<i64>,
    /// It has looked at everything up to this position.
    pub after: i64,
    pub goal: ScanGoal,
    pub found: ScanResult,
}

/// It has either ids or rows.
#[derive(Default)]
pub(crate) struct ScanResult {
    /// A tuple that never expires has `i64::MAX`.
    pub ids: Vec<(i64, i64)>,
    pub rows: Vec<TupleRow>,
    bytes: usize,
    /// Whether there are no more matches.
    pub is_complete: bool,
}

impl Scan {
    /// From the oldest tuple.
    pub fn new(version_id: VersionId, template: &WireTemplate, now: i64, goal: ScanGoal) -> Self {
        let (template, found) = (template.clone(), ScanResult::default());
        Self { version_id, template, now, page_limit: None, after: 0, goal, found }
    }

    /// Takes a few milliseconds, and returns whether the scan is done.
    pub fn step(&mut self, map: &dyn ReadState) -> RowResult<bool> {
        self.advance(map, &mut Budget(STEP_BUDGET))
    }

    pub fn advance(&mut self, map: &dyn ReadState, budget: &mut Budget) -> RowResult<bool> {
        let Self { version_id, template, now, goal, found, .. } = self;
        let rows = &VersionRows::open(map, *version_id)?;
        let search = Search { map, rows, template, now: *now };
        let visit = &mut |row: TupleRow| match *goal {
            ScanGoal::Ids => {
                found.ids.push((row.id, row.expires.unwrap_or(i64::MAX)));
                true
            }
            ScanGoal::Rows { count, bytes } => {
                found.bytes += row.fields.len() + OVERHEAD;
                found.rows.push(row);
                found.rows.len() <= count && found.bytes <= bytes
            }
        };
        let end = match self.page_limit {
            Some(_) => search.in_page_order(self.after, budget, visit)?,
            None => search.oldest_first(self.after, budget, visit)?,
        };
        self.found.is_complete = end == SearchEnd::Exhausted;
        let SearchEnd::Paused(after) = end else { return Ok(true) };
        self.after = after;
        Ok(false)
    }
}
