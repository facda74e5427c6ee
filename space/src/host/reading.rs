//! Reading in parts: pages of a space or of a snapshot, and ranges of the log. The client sends its
//! position with each call, so a repeat gets the same part.

use super::{
    call::CallContext,
    state::HostState,
    tuples::AnswerRows,
    waiters::{WatchFilter, is_watched},
};
use crate::{
    ErrorKind,
    limits::{MAX_ITERATORS, check_count},
    store::{SpaceVersionId, StoreResult},
    template::WireTemplate,
    wire::{LeaseId, LogPosition, SpaceAnswer, TupleChange, VersionNumber},
};

/// How many bytes of the log one call scans. With the largest change added, they still fit an
/// answer.
const MAX_LOG_SCAN: i64 = 1 << 20;

impl HostState {
    pub fn page(
        &mut self,
        template: &WireTemplate,
        (after, limit): (i64, u64),
        cx: CallContext,
    ) -> StoreResult<SpaceAnswer> {
        let mut last = self.store.late_page_key(cx.version_id, after)?.unwrap_or(after);
        let mut page = AnswerRows::up_to(limit);
        let is_last =
            self.store.in_page_order((cx.version_id, template, cx.now), last, |at, row| {
                let has_room = page.add(row);
                last = if has_room { at } else { last };
                has_room
            })?;
        self.transactions.record_page(cx.version_id, last.min(self.store.last_tuple));
        Ok(page.into_page(is_last, cx))
    }

    /// A page of an iterator's snapshot.
    pub fn iterator_page(
        &mut self,
        lease_id: LeaseId,
        template: &WireTemplate,
        (after, limit): (i64, u64),
        cx: CallContext,
    ) -> StoreResult<SpaceAnswer> {
        if after == 0 && self.iterators.get(lease_id).is_none() {
            check_count("the host's open iterators would be", self.iterators.len(), MAX_ITERATORS)?;
            let Some(snapshot) = self.store.snapshot(cx.space, cx.version, cx.now)? else {
                return Ok(SpaceAnswer::Retry(
                    ErrorKind::Timeout,
                    "the version is being created".into(),
                ));
            };
            self.iterators.insert(lease_id, cx.holder(), snapshot);
        }
        let Some(snapshot) = self.iterators.get(lease_id) else {
            let why = "the iterator is over: its client was silent, or the host restarted";
            return Err(ErrorKind::Aborted.because(why).into());
        };
        let mut page = AnswerRows::up_to(limit);
        let is_last = snapshot.search(template).oldest_first(after, |row| page.add(row))?;
        // The client may have to repeat a later page, so it closes a multi-page iterator itself.
        if is_last && after == 0 {
            self.iterators.remove(lease_id);
        } else {
            self.iterators.renew(lease_id);
        }
        Ok(page.into_page(is_last, cx))
    }

    pub fn watch(
        &mut self,
        lease_id: LeaseId,
        filter: WatchFilter,
        after: Option<LogPosition>,
        cx: CallContext,
    ) -> StoreResult<SpaceAnswer> {
        let ((from, has_gap), end) = (self.resume(after)?, self.store.position);
        let up_to = end.min(from + MAX_LOG_SCAN);
        let changes = self.changes(cx.version_id, &filter, (from, up_to))?;
        if up_to == end {
            self.waiters.watch(lease_id, cx.holder(), cx.version_id, filter)?;
        }
        let position = (self.store.id, up_to);
        Ok(SpaceAnswer::Changes { has_gap, changes, position, has_more: up_to < end })
    }

    /// Reads a version's changes up to where another became the latest, and that one's from there.
    /// If the new version is not a copy of the old, all tuples were replaced, which is a gap.
    pub fn watch_latest(
        &mut self,
        lease_id: LeaseId,
        filter: WatchFilter,
        after: Option<(LogPosition, VersionNumber)>,
        (cx, latest): (CallContext, VersionNumber),
    ) -> StoreResult<SpaceAnswer> {
        let (mut from, mut has_gap) = self.resume(after.map(|(position, _)| position))?;
        let (mut version, end) =
            (after.map_or(latest, |(_, version)| version), self.store.position);
        let version_id = match self.store.find_version(cx.space, Some(version))? {
            Some((version_id, _)) if !has_gap || version == latest => version_id,
            // The log no longer says where the latest version began.
            _ => {
                (from, version, has_gap) = (end, latest, true);
                cx.version_id
            }
        };
        let mut up_to = end.min(from + MAX_LOG_SCAN);
        if version != latest
            && let Some(next) = self.store.next_version(cx.space, version, (from, up_to))?
        {
            // The switch of version gets its own answer, so that a gap comes after the old changes.
            if from < next.position - 1 {
                up_to = next.position - 1;
            } else {
                (up_to, version, has_gap) =
                    (next.position, next.number, next.copy_of != Some(version_id));
            }
        }
        let changes = self.changes(version_id, &filter, (from, up_to))?;
        if up_to == end {
            self.waiters.watch(lease_id, cx.holder(), cx.version_id, filter)?;
        }
        let position = ((self.store.id, up_to), version);
        Ok(SpaceAnswer::LatestChanges { has_gap, changes, position, has_more: up_to < end })
    }

    /// The log position at which a watch resumes, and whether it has missed any changes.
    fn resume(&self, after: Option<LogPosition>) -> StoreResult<(i64, bool)> {
        let (start, end) = (self.store.log_start()?, self.store.position);
        Ok(match after {
            None => (end, false),
            Some((store, position)) if store != self.store.id || position > end => (end, true),
            Some((_, position)) => (position.max(start), position < start),
        })
    }

    fn changes(
        &self,
        version_id: SpaceVersionId,
        filter: &WatchFilter,
        range: (i64, i64),
    ) -> StoreResult<Vec<(TupleChange, bool)>> {
        let mut changes = Vec::new();
        self.store.read_changes(version_id, range, |changed, is_expiry| {
            changes.extend(is_watched(filter, &changed).then_some((changed, is_expiry)));
        })?;
        Ok(changes)
    }
}
