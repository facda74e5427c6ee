//! Reading in parts: pages of a space, and of an iterator's snapshot. The client sends its position with
//! each call, so a repeat gets the same part.

use super::{
    call::{CallContext, CallResult, Need},
    finder::{AnswerRows, with_budget},
    round::Round,
    state::SpaceLeader,
};
use crate::{
    ErrorKind,
    limits::{MAX_ITERATORS, check_count},
    rows::{
        catalogue::Counters,
        scan::{Scan, ScanResult},
        tuples::TupleSlot,
        version::VersionRows,
    },
    template::WireTemplate,
    wire::{LeaseId, SpaceAnswer},
};

impl SpaceLeader {
    pub(super) fn page(
        &mut self,
        round: &dyn Round,
        template: &WireTemplate,
        (after, limit): (i64, u64),
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let (version_id, mut page) = (cx.version_id, AnswerRows::up_to(limit));
        let rows = VersionRows::open(round, version_id)?;
        let staged_from = self.jobs.staging(version_id).and_then(|it| it.page_limit());
        let page_limit = staged_from.unwrap_or(Counters::load(round)?.tuple);
        let after = TupleSlot::load(round, &rows, after)?.page_key(round)?.unwrap_or(after);
        let goal = page.goal(0);
        let new_scan = || Scan {
            after,
            page_limit: Some(page_limit),
            ..Scan::new(version_id, template, cx.now, goal)
        };
        let mut fresh = new_scan();
        // A scan's snapshot is later than its limit, and may have nothing but what lies beyond.
        let is_usable = |scan: &&Scan| {
            scan.found
                .rows
                .first()
                .is_none_or(|first| Some(first.page_position()) <= scan.page_limit)
        };
        let scan = match cx.scanned.map(|(scan, _)| scan) {
            Some(scan) if is_usable(&scan) => scan,
            Some(_) if staged_from.is_some() => return Err(Need::Turn.into()),
            _ if with_budget(&self.round_budget, |it| fresh.advance(round, it))? => {
                Some(&fresh).filter(is_usable).ok_or(Need::Turn)?
            }
            _ => {
                // From here on, no tuple is committed at a position that this page may pass.
                self.pages.record(version_id, page_limit);
                return Err(Need::Scan(new_scan().into(), None).into());
            }
        };
        let is_last = fill(&mut page, &scan.found, scan.page_limit.unwrap_or(i64::MAX));
        page.rows.last().inspect(|last| self.pages.record(version_id, last.page_position()));
        Ok(answer(page, is_last, cx))
    }

    /// A page of an iterator's snapshot.
    pub(super) fn iterator_page(
        &mut self,
        lease_id: LeaseId,
        template: &WireTemplate,
        (after, limit): (i64, u64),
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        if after == 0 && self.iterators.get(lease_id).is_none() {
            check_count("the host's open iterators would be", self.iterators.len(), MAX_ITERATORS)?;
            self.iterators.insert(lease_id, cx.holder(), Default::default());
        }
        let Some(snapshot) = self.iterators.renew(lease_id).cloned() else {
            let why =
                "the iterator is over: its client was silent, or the host restarted or failed over";
            return Err(ErrorKind::Aborted.because(why).into());
        };
        let mut page = AnswerRows::up_to(limit);
        let Some((scan, _)) = cx.scanned else {
            let scan = Scan { after, ..Scan::new(cx.version_id, template, cx.now, page.goal(0)) };
            return Err(Need::Scan(scan.into(), Some(snapshot)).into());
        };
        let is_last = fill(&mut page, &scan.found, i64::MAX);
        // The client may have to repeat a later page, so it closes a multi-page iterator itself.
        if is_last && after == 0 {
            self.iterators.remove(lease_id);
        }
        Ok(answer(page, is_last, cx))
    }
}

/// Adds the rows up to a position, and returns whether they are the last matches.
fn fill(page: &mut AnswerRows, found: &ScanResult, limit: i64) -> bool {
    found.rows.iter().all(|row| row.page_position() <= limit && page.add(row.clone()))
        && found.is_complete
}

fn answer(page: AnswerRows, is_last: bool, cx: CallContext) -> SpaceAnswer {
    SpaceAnswer::Page {
        found: page.rows.into_iter().map(|row| row.found(cx.now)).collect(),
        is_last,
    }
}
