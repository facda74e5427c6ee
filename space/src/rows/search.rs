//! Finding tuples. The indexes give candidates, and the matcher checks each of them.
//!
//! A search has a [`Budget`]. When that is spent it pauses, and says where to go on.

use fastrand::Rng;
use rootcast_store::service::ReadState;

use super::{
    RowResult, decode,
    index::{self, TupleList, last_two_numbers},
    keys::last_number,
    tuples::{StoredTuple, TupleRow, TupleSlot},
    version::VersionRows,
};
use crate::{
    Field,
    template::{Term, WireTemplate},
};

/// A candidate costs as much as this many bytes of its fields.
pub(crate) const CANDIDATE_COST: usize = 1024;
/// Keys are read in batches that grow from the first size to the second.
const BATCH: [usize; 2] = [16, 256];
/// A random anchor is chosen among this many that follow a random hash. Taking the first would favour
/// those that happen to follow a wide interval.
const ANCHOR_SAMPLE: usize = 24;
/// A random match is chosen among this many candidates from a random anchor on.
const WINDOW: usize = 128;
/// Lists that have too few anchors for a sample are read whole, up to this many ids.
const SHORT_LIST: usize = 2048;

/// How much more work a search may do, in bytes.
pub(crate) struct Budget(pub usize);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SearchEnd {
    /// It has visited every match.
    Exhausted,
    /// The visitor wanted no more.
    Stopped,
    /// The budget is spent. It has looked at everything up to this position.
    Paused(i64),
}

/// The outcome of a search for a random match.
pub(crate) enum Draw {
    Found(TupleRow),
    Nothing,
    /// Matches are rare, or there is none. Only a search of all candidates can tell.
    Unknown,
}

/// The committed tuples of one version that match a template, and have not expired.
pub(crate) struct Search<'a> {
    pub map: &'a dyn ReadState,
    pub rows: &'a VersionRows,
    pub template: &'a WireTemplate,
    pub now: i64,
}

impl Budget {
    fn is_spent(&self) -> bool {
        self.0 == 0
    }

    fn spend(&mut self, candidate: Option<&TupleRow>) {
        let cost = CANDIDATE_COST + candidate.map_or(0, |row| row.fields.len());
        self.0 = self.0.saturating_sub(cost);
    }
}

/// An id, with its row if that was read on the way.
type Candidate = (i64, Option<StoredTuple>);

impl Search<'_> {
    /// Gives `visit` the matches with ids above `after`, for as long as it returns `true`.
    pub fn oldest_first(
        &self,
        mut after: i64,
        budget: &mut Budget,
        visit: &mut dyn FnMut(TupleRow) -> bool,
    ) -> RowResult<SearchEnd> {
        let (lists, mut batch) = (self.lists(), BATCH[0]);
        loop {
            let (candidates, is_last) = self.candidates(lists.as_deref(), after, batch)?;
            for (id, stored) in candidates {
                if budget.is_spent() {
                    return Ok(SearchEnd::Paused(after));
                } else if self.check(id, stored, budget)?.is_some_and(|row| !visit(row)) {
                    return Ok(SearchEnd::Stopped);
                }
                after = id;
            }
            if is_last {
                return Ok(SearchEnd::Exhausted);
            }
            batch = BATCH[1].min(batch * 4);
        }
    }

    /// The same in the order of pages, where a late tuple stands at its page key.
    pub fn in_page_order(
        &self,
        mut after: i64,
        budget: &mut Budget,
        visit: &mut dyn FnMut(TupleRow) -> bool,
    ) -> RowResult<SearchEnd> {
        let lists = self.lists();
        loop {
            let (on_time, is_last) = self.candidates(lists.as_deref(), after, BATCH[1])?;
            let late = self.rows.under(index::LATE).from(&position_after(after));
            let late = self.map.keys(late.bounds(), BATCH[1])?;
            // Each of the two orders is known only as far as it was read.
            let known = [
                on_time.last().filter(|_| !is_last).map(|(id, _)| *id),
                late.get(BATCH[1] - 1).map(|key| last_two_numbers(key).0),
            ];
            let known = known.into_iter().flatten().min();
            let late = late.iter().map(|key| last_two_numbers(key)).map(|(at, id)| (at, id, None));
            let mut all =
                Vec::from_iter(on_time.into_iter().map(|(id, it)| (id, id, it)).chain(late));
            all.retain(|(position, ..)| known.is_none_or(|known| *position <= known));
            all.sort_by_key(|(position, ..)| *position);
            for (position, id, stored) in all {
                if budget.is_spent() {
                    return Ok(SearchEnd::Paused(after));
                }
                let row =
                    self.check(id, stored, budget)?.filter(|it| it.page_position() == position);
                if row.is_some_and(|row| !visit(row)) {
                    return Ok(SearchEnd::Stopped);
                }
                after = position;
            }
            if known.is_none() {
                return Ok(SearchEnd::Exhausted);
            }
        }
    }

    /// One of the matches that pass `is_available`, each about as likely as any other.
    pub fn draw(
        &self,
        random: &mut Rng,
        budget: &mut Budget,
        is_available: &mut dyn FnMut(i64) -> bool,
    ) -> RowResult<Draw> {
        let lists = self.lists().unwrap_or_else(|| vec![TupleList::all()]);
        while !budget.is_spent() {
            let (mut ids, are_all) = match self.template.id {
                Some(id) => (vec![id], true),
                None => self.random_window(&lists, random)?,
            };
            budget.spend(None);
            while !ids.is_empty() {
                let id = ids.swap_remove(random.usize(..ids.len()));
                if budget.is_spent() {
                    return Ok(Draw::Unknown);
                } else if let Some(row) = self.check(id, None, budget)?.filter(|_| is_available(id))
                {
                    return Ok(Draw::Found(row));
                }
            }
            if are_all {
                return Ok(Draw::Nothing);
            }
        }
        Ok(Draw::Unknown)
    }

    /// Some candidates from a random place, and whether they are all.
    fn random_window(&self, lists: &[TupleList], random: &mut Rng) -> RowResult<(Vec<i64>, bool)> {
        let (start, mut anchors) = (random.u32(..), Vec::new());
        for list in lists {
            let all = || self.rows.under(list.anchors().as_bytes());
            let mut keys =
                self.map.keys(all().from(&start.to_be_bytes()).bounds(), ANCHOR_SAMPLE)?;
            keys.extend(self.map.keys(all().bounds(), ANCHOR_SAMPLE - keys.len())?);
            let places = keys.iter().map(|key| last_two_numbers(key));
            anchors.extend(places.map(|(hash, id)| ((hash as u32).wrapping_sub(start), id)));
        }
        anchors.sort_unstable();
        anchors.dedup();
        if anchors.len() < ANCHOR_SAMPLE {
            let ids = self.ids(lists, 0, SHORT_LIST)?;
            let are_all = ids.len() < SHORT_LIST;
            return Ok((ids, are_all));
        }
        let (_, anchor) = anchors[random.usize(..ANCHOR_SAMPLE)];
        let mut ids = self.ids(lists, anchor - 1, WINDOW)?;
        ids.extend(self.ids(lists, 0, WINDOW - ids.len())?);
        Ok((ids, false))
    }

    /// The lists that hold every match between them. `None` if no index narrows the search.
    fn lists(&self) -> Option<Vec<TupleList>> {
        let terms = &self.template.terms;
        // A stored blank matches a value too.
        let forms = |at: usize| match terms.get(at)? {
            Term::Value(value) => Some([value.field(), Field::Blank(value.field().kind())]),
            _ => None,
        };
        match (forms(0), forms(1)) {
            (Some(first), Some(second)) => {
                Some(first.map(|a| second.map(|b| TupleList::of_first_two(a, b))).concat())
            }
            (Some(first), None) => Some(first.map(TupleList::of_first).into()),
            (None, _) if terms.is_empty() => None,
            (None, _) => {
                let types = terms.iter().map(Term::kind).collect::<Option<Vec<_>>>()?;
                Some(vec![TupleList::of_types(types)])
            }
        }
    }

    /// The first `limit` ids of some lists that are above `after`.
    fn ids(&self, lists: &[TupleList], after: i64, limit: usize) -> RowResult<Vec<i64>> {
        let mut ids = Vec::new();
        for list in lists {
            let entries = self.rows.under(list.entries().as_bytes()).from(&position_after(after));
            let keys = self.map.keys(entries.bounds(), limit)?;
            ids.extend(keys.iter().map(|key| last_number(key).cast_signed()));
        }
        ids.sort_unstable();
        ids.dedup();
        ids.truncate(limit);
        Ok(ids)
    }

    /// About `count` candidates above `after`, and whether no more follow.
    fn candidates(
        &self,
        lists: Option<&[TupleList]>,
        after: i64,
        count: usize,
    ) -> RowResult<(Vec<Candidate>, bool)> {
        let ids = match (self.template.id, lists) {
            (Some(id), _) => Vec::from_iter((id > after).then_some(id)),
            (None, Some(lists)) => self.ids(lists, after, count)?,
            (None, None) => {
                let all = self.rows.under(TupleList::all().entries().as_bytes());
                let rows = self.map.rows(all.from(&position_after(after)).bounds(), count * 128)?;
                let is_last = rows.is_empty();
                let candidate = |(key, row): (bytes::Bytes, bytes::Bytes)| {
                    Ok((last_number(&key).cast_signed(), Some(decode(&row)?)))
                };
                return Ok((rows.into_iter().map(candidate).collect::<RowResult<_>>()?, is_last));
            }
        };
        let is_last = ids.len() < count;
        Ok((ids.into_iter().map(|id| (id, None)).collect(), is_last))
    }

    /// A candidate, if it is a match.
    fn check(
        &self,
        id: i64,
        stored: Option<StoredTuple>,
        budget: &mut Budget,
    ) -> RowResult<Option<TupleRow>> {
        let row = match stored {
            Some(stored) => stored.visible(self.rows.uncommitted_job()).cloned(),
            None => TupleSlot::load(self.map, self.rows, id)?.row().cloned(),
        };
        budget.spend(row.as_ref());
        Ok(row.filter(|row| row.is_live(self.now) && self.template.matches(id, &row.fields)))
    }
}

/// Ids and page keys are positive, and a caller may give any number.
fn position_after(position: i64) -> [u8; 8] {
    (position.max(0).cast_unsigned() + 1).to_be_bytes()
}
