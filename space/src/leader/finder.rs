//! The matches that one call may use: the committed tuples that no other holds, and its transaction's own.
//!
//! A search that spends its budget asks for a scan. When the call comes back, the matches are those that
//! the scan found, as they have changed since.

use std::cell::Cell;

use fastrand::Rng;

use super::{
    call::{CallContext, CallResult, Need},
    jobs::Staging,
    round::Round,
    transactions::Transactions,
    waiters::Waiters,
};
use crate::{
    limits::{MAX_BATCH_BYTES, MAX_ITEMS, OVERHEAD},
    rows::{
        scan::{Scan, ScanGoal},
        search::{Budget, CANDIDATE_COST, Draw, Search, SearchEnd},
        tuples::{TupleRow, TupleSlot},
        version::VersionRows,
    },
    template::WireTemplate,
};

/// What the searches of one round may spend together.
pub(super) const ROUND_BUDGET: usize = 4096 * CANDIDATE_COST;
/// What one search may spend when that is used up, and otherwise.
const SEARCH_BUDGET: [usize; 2] = [160 * CANDIDATE_COST, 1024 * CANDIDATE_COST];
/// A scan collects so many more matches than its call wants, since some may be held or gone by then.
const SPARE_MATCHES: usize = 256;

pub(super) struct Finder<'a> {
    pub round: &'a dyn Round,
    pub rows: VersionRows,
    pub cx: CallContext<'a>,
    pub template: &'a WireTemplate,
    /// Whether the call removes what it finds.
    pub removes: bool,
    pub transactions: &'a Transactions,
    pub staging: Option<&'a Staging>,
    pub waiters: &'a Waiters,
    /// What is left of [`ROUND_BUDGET`].
    pub round_budget: &'a Cell<usize>,
}

/// As many rows as one answer holds.
pub(super) struct AnswerRows {
    pub rows: Vec<TupleRow>,
    limit: usize,
    bytes: usize,
}

impl AnswerRows {
    pub fn up_to(limit: u64) -> Self {
        Self { rows: Vec::new(), limit: limit.min(MAX_ITEMS as u64) as usize, bytes: 0 }
    }

    /// Returns whether there was room.
    pub fn add(&mut self, row: TupleRow) -> bool {
        self.bytes += row.fields.len() + OVERHEAD;
        let has_room = self.rows.len() < self.limit && self.bytes <= MAX_BATCH_BYTES;
        self.rows.extend(has_room.then_some(row));
        has_room
    }

    /// A scan that finds enough to fill it, and `spare` more.
    pub fn goal(&self, spare: usize) -> ScanGoal {
        ScanGoal::Rows { count: self.limit + spare, bytes: MAX_BATCH_BYTES }
    }
}

/// Runs a search with its share of the round's budget.
pub(super) fn with_budget<T>(
    round_budget: &Cell<usize>,
    search: impl FnOnce(&mut Budget) -> T,
) -> T {
    let granted = round_budget.get().clamp(SEARCH_BUDGET[0], SEARCH_BUDGET[1]);
    let mut budget = Budget(granted);
    let outcome = search(&mut budget);
    round_budget.set(round_budget.get().saturating_sub(granted - budget.0));
    outcome
}

impl Finder<'_> {
    /// One match, and whether any was skipped because it is reserved.
    pub fn pick(&self, random: u64) -> CallResult<(Option<TupleRow>, bool)> {
        if self.template.wants_oldest {
            let (mut rows, has_skipped) = self.oldest_free(1)?;
            return Ok((rows.pop(), has_skipped));
        }
        let (random, mut has_skipped) = (&mut Rng::with_seed(random), false);
        let mut is_free = |id| {
            has_skipped |= self.is_reserved(id);
            !self.is_reserved(id)
        };
        let draw = |budget: &mut Budget| {
            self.search().draw(random, budget, &mut |id| is_free(id) && self.is_available(id))
        };
        // With matches of its own, a fair choice needs them all.
        let is_simple = self.scanned().is_none() && self.own_matches().next().is_none();
        let row =
            match if is_simple { with_budget(self.round_budget, draw)? } else { Draw::Unknown } {
                Draw::Found(row) => Some(row),
                Draw::Nothing => None,
                Draw::Unknown => {
                    let mut ids = self.all_ids()?;
                    ids.retain(|id| is_free(*id));
                    random.choice(ids).map_or(Ok(None), |id| self.row(id))?
                }
            };
        Ok((row, has_skipped))
    }

    /// The oldest matches that fit one answer, and whether any was skipped because it is reserved.
    pub fn oldest_free(&self, limit: u64) -> CallResult<(Vec<TupleRow>, bool)> {
        let (mut page, mut has_skipped) = (AnswerRows::up_to(limit), false);
        self.oldest_first(page.goal(SPARE_MATCHES), |row| {
            has_skipped |= self.is_reserved(row.id);
            self.is_reserved(row.id) || page.add(row) && (page.rows.len() as u64) < limit
        })?;
        Ok((page.rows, has_skipped))
    }

    /// All matches, unless they pass the size of one answer.
    pub fn all(&self) -> CallResult<Option<Vec<TupleRow>>> {
        let mut all = AnswerRows::up_to(u64::MAX);
        Ok(self.oldest_first(all.goal(0), |row| all.add(row))?.then_some(all.rows))
    }

    /// The ids of all matches, in order.
    pub fn all_ids(&self) -> CallResult<Vec<i64>> {
        let now = self.cx.now;
        let mut ids = match self.scanned().filter(|(scan, _)| matches!(scan.goal, ScanGoal::Ids)) {
            Some((scan, ticket)) => {
                let changes = ticket.changes();
                let found = scan
                    .found
                    .ids
                    .iter()
                    .filter(|(id, expires)| *expires > now && !changes.contains_key(id));
                let changed = changes.values().flatten().filter(|row| row.is_live(now));
                Vec::from_iter(found.map(|(id, _)| *id).chain(changed.map(|row| row.id)))
            }
            None => {
                let mut ids = Vec::new();
                self.search_within_round(ScanGoal::Ids, &mut |row| {
                    ids.push(row.id);
                    true
                })?;
                ids
            }
        };
        if self.removes || self.cx.transaction.is_some() {
            ids.retain(|id| self.is_available(*id));
        }
        ids.extend(self.own_matches().map(|row| row.id));
        ids.sort();
        Ok(ids)
    }

    /// The tuple with this id, as the call sees it.
    pub fn row(&self, id: i64) -> CallResult<Option<TupleRow>> {
        Ok(match self.transactions.own_rows(self.cx.transaction, Some(id)).next() {
            Some(own) => Some(own.clone()),
            None => TupleSlot::load(self.round, &self.rows, id)?.row().cloned(),
        })
    }

    /// Whether no other transaction or job holds a tuple.
    pub fn may_change(&self, id: i64) -> bool {
        let holder = self.transactions.holder(self.cx.version_id, id);
        holder.is_none_or(|it| Some(it) == self.cx.transaction) && !self.is_staged(id)
    }

    pub fn own_matches(&self) -> impl Iterator<Item = &TupleRow> {
        let rows = self.transactions.own_rows(self.cx.transaction, self.template.id);
        rows.filter(|row| row.is_live(self.cx.now) && self.template.matches(row.id, &row.fields))
    }

    /// Gives `visit` the matches for as long as it returns `true`, and returns whether it had them all.
    fn oldest_first(
        &self,
        goal: ScanGoal,
        mut visit: impl FnMut(TupleRow) -> bool,
    ) -> CallResult<bool> {
        let mut own = self.own_matches().cloned().peekable();
        let wants_more = self.committed(goal, &mut |row| {
            std::iter::from_fn(|| own.next_if(|own| own.id < row.id)).all(&mut visit)
                && (!self.is_available(row.id) || visit(row))
        })?;
        Ok(wants_more && own.all(visit))
    }

    /// The same for the committed matches alone.
    fn committed(
        &self,
        goal: ScanGoal,
        visit: &mut dyn FnMut(TupleRow) -> bool,
    ) -> CallResult<bool> {
        let Some((scan @ Scan { goal: ScanGoal::Rows { count, bytes }, found, .. }, ticket)) =
            self.scanned()
        else {
            return self.search_within_round(goal, visit);
        };
        let changes = ticket.changes();
        let reached = found.rows.last().filter(|_| !found.is_complete).map_or(i64::MAX, |it| it.id);
        let unchanged = found.rows.iter().filter(|row| !changes.contains_key(&row.id));
        let mut rows =
            Vec::from_iter(unchanged.chain(changes.range(..=reached).flat_map(|it| it.1)));
        rows.sort_by_key(|row| row.id);
        let wants_more =
            rows.into_iter().filter(|row| row.is_live(self.cx.now)).cloned().all(visit);
        if wants_more && !scan.found.is_complete {
            let more =
                ScanGoal::Rows { count: count.saturating_mul(4), bytes: bytes.saturating_mul(2) };
            return Err(self.need_scan(more).into());
        }
        Ok(wants_more)
    }

    fn search_within_round(
        &self,
        goal: ScanGoal,
        visit: &mut dyn FnMut(TupleRow) -> bool,
    ) -> CallResult<bool> {
        match with_budget(self.round_budget, |budget| self.search().oldest_first(0, budget, visit))?
        {
            SearchEnd::Paused(_) => Err(self.need_scan(goal).into()),
            end => Ok(end == SearchEnd::Exhausted),
        }
    }

    fn search(&self) -> Search<'_> {
        Search { map: self.round, rows: &self.rows, template: self.template, now: self.cx.now }
    }

    /// A search for an id is never long, so a scan is not its own.
    fn scanned(&self) -> Option<(&Scan, &super::scans::ScanTicket)> {
        self.cx.scanned.filter(|_| self.template.id.is_none())
    }

    fn need_scan(&self, goal: ScanGoal) -> Need {
        Need::Scan(Scan::new(self.cx.version_id, self.template, self.cx.now, goal).into(), None)
    }

    fn is_reserved(&self, id: i64) -> bool {
        self.removes && self.waiters.is_reserved(self.cx.version_id, id)
    }

    fn is_staged(&self, id: i64) -> bool {
        self.staging.is_some_and(|staging| staging.locks(id))
    }

    /// Whether this call may use the committed form of a tuple. If a transaction has locked the tuple,
    /// that transaction sees its own change instead, and others may read the committed form but not
    /// remove it.
    fn is_available(&self, id: i64) -> bool {
        match self.transactions.holder(self.cx.version_id, id) {
            None => !(self.removes && self.is_staged(id)),
            holder => !self.removes && holder != self.cx.transaction,
        }
    }
}
