//! Reading in parts: pages of a space or of a snapshot, and stretches of the log. The client says
//! where it is each time, so a repeat gets the same part.

use super::{
    state::State,
    tuples::{Batch, Place},
    waiters::{Watched, is_watched},
};
use crate::{
    ErrorKind,
    limits::{MAX_ITERATORS, past},
    store::{Outcome, Shelf},
    template::Wanted,
    wire::{Answer, Changed, Handle, Number, Position},
};

/// How much of the log one call looks through. With the largest change it still fits an answer.
const STRETCH: i64 = 1 << 20;

impl State {
    pub fn page(
        &mut self,
        wanted: &Wanted,
        (after, limit): (i64, u64),
        place: Place,
    ) -> Outcome<Answer> {
        let mut last = self.store.late_place(place.shelf, after)?.unwrap_or(after);
        let mut batch = Batch::up_to(limit);
        let is_last =
            self.store.in_page_order((place.shelf, wanted, place.now), last, |at, row| {
                let has_room = batch.add(row);
                last = if has_room { at } else { last };
                has_room
            })?;
        self.transactions.note_page(place.shelf, last.min(self.store.last_tuple));
        Ok(batch.into_page(is_last, place))
    }

    /// A page of an iterator's snapshot.
    pub fn window(
        &mut self,
        handle: Handle,
        wanted: &Wanted,
        (after, limit): (i64, u64),
        place: Place,
    ) -> Outcome<Answer> {
        if after == 0 && self.iterators.get(handle).is_none() {
            if self.iterators.len() >= MAX_ITERATORS {
                return Err(past("the host's open iterators would be", MAX_ITERATORS).into());
            }
            let Some(snapshot) = self.store.snapshot(place.space, place.version, place.now)? else {
                return Ok(Answer::Again(
                    ErrorKind::Timeout,
                    "the version is being created".into(),
                ));
            };
            self.iterators.insert(handle, place.holder(), snapshot);
        }
        let Some(snapshot) = self.iterators.get(handle) else {
            let why = "the iterator is over: its client was silent, or the host restarted";
            return Err(ErrorKind::Aborted.because(why).into());
        };
        let mut batch = Batch::up_to(limit);
        let is_last = snapshot.search(wanted).oldest_first(after, |row| batch.add(row))?;
        // Any later page may have to be repeated, so then the client closes it.
        if is_last && after == 0 {
            self.iterators.remove(handle);
        } else {
            self.iterators.renew(handle);
        }
        Ok(batch.into_page(is_last, place))
    }

    pub fn watch(
        &mut self,
        handle: Handle,
        watched: Watched,
        after: Option<Position>,
        place: Place,
    ) -> Outcome<Answer> {
        let ((from, has_gap), end) = (self.resume(after)?, self.store.position);
        let up_to = end.min(from + STRETCH);
        let changes = self.changes(place.shelf, &watched, (from, up_to))?;
        if up_to == end {
            self.waiters.watch(handle, place.holder(), place.shelf, watched)?;
        }
        let position = (self.store.id, up_to);
        Ok(Answer::Changes { has_gap, changes, position, has_more: up_to < end })
    }

    /// Reads a version's changes up to where another became the latest, and that one's from there.
    /// If the new one is no copy of the old, other tuples have taken the place of all: that is a gap.
    pub fn watch_latest(
        &mut self,
        handle: Handle,
        watched: Watched,
        after: Option<(Position, Number)>,
        (place, latest): (Place, Number),
    ) -> Outcome<Answer> {
        let (mut from, mut has_gap) = self.resume(after.map(|(position, _)| position))?;
        let (mut version, end) =
            (after.map_or(latest, |(_, version)| version), self.store.position);
        let shelf = match self.store.shelf(place.space, Some(version))? {
            Some((shelf, _)) if !has_gap || version == latest => shelf,
            // The log no longer says where the latest version began.
            _ => {
                (from, version, has_gap) = (end, latest, true);
                place.shelf
            }
        };
        let mut up_to = end.min(from + STRETCH);
        if version != latest
            && let Some(next) = self.store.next_version(place.space, version, (from, up_to))?
        {
            // The step to it is an answer of its own, so that a gap comes after the old changes.
            if from < next.position - 1 {
                up_to = next.position - 1;
            } else {
                (up_to, version, has_gap) =
                    (next.position, next.number, next.copy_of != Some(shelf));
            }
        }
        let changes = self.changes(shelf, &watched, (from, up_to))?;
        if up_to == end {
            self.waiters.watch(handle, place.holder(), place.shelf, watched)?;
        }
        let position = ((self.store.id, up_to), version);
        Ok(Answer::LatestChanges { has_gap, changes, position, has_more: up_to < end })
    }

    /// Where a watch goes on in the log, and whether it has missed any of that.
    fn resume(&self, after: Option<Position>) -> Outcome<(i64, bool)> {
        let (start, end) = (self.store.log_start()?, self.store.position);
        Ok(match after {
            None => (end, false),
            Some((store, position)) if store != self.store.id || position > end => (end, true),
            Some((_, position)) => (position.max(start), position < start),
        })
    }

    fn changes(
        &self,
        shelf: Shelf,
        watched: &Watched,
        range: (i64, i64),
    ) -> Outcome<Vec<(Changed, bool)>> {
        let mut changes = Vec::new();
        self.store.replay(shelf, range, |changed, is_expiry| {
            changes.extend(is_watched(watched, &changed).then_some((changed, is_expiry)));
        })?;
        Ok(changes)
    }
}
