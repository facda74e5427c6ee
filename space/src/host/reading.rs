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
    wire::{Answer, Handle, Position},
};

/// How much of the log one call looks through. With the largest change it still fits an answer.
const STRETCH: i64 = 1 << 20;

impl State {
    pub fn page(
        &mut self,
        wanted: &Wanted,
        (after, limit): (i64, u64),
        iterator: Option<u64>,
        place: Place,
    ) -> Outcome<Answer> {
        let handle = iterator.map(|number| place.caller.handle(number));
        if let Some(handle) = handle.filter(|handle| self.iterators.renew(*handle).is_none()) {
            if after > 0 {
                let why = "the iterator is over: its client was silent, or the host restarted";
                return Err(ErrorKind::Aborted.because(why).into());
            } else if self.iterators.len() >= MAX_ITERATORS {
                return Err(past("the host's open iterators would be", MAX_ITERATORS).into());
            }
            self.iterators.insert(handle, self.store.snapshot(place.now)?);
        }
        let search = match handle.and_then(|handle| self.iterators.get(handle)) {
            Some(snapshot) => snapshot.search(place.shelf, wanted),
            None => self.store.search(place.shelf, wanted, place.now),
        };
        let mut batch = Batch::up_to(limit);
        let is_last = search.oldest_first(after, |row| batch.add(row))?;
        // Any later page may have to be repeated, so then the client closes it.
        if let Some(handle) = handle.filter(|_| is_last && after == 0) {
            self.iterators.remove(handle);
        } else if let Some(handle) = handle {
            // The search may have outlasted the lease.
            self.iterators.renew(handle);
        }
        let found = batch.rows.into_iter().map(|row| row.found(place.now)).collect();
        Ok(Answer::Page { found, is_last })
    }

    pub fn watch(
        &mut self,
        handle: Handle,
        watched: Watched,
        after: Option<Position>,
        shelf: Shelf,
    ) -> Outcome<Answer> {
        let (store, start, end) = (self.store.id, self.store.log_start(), self.store.position);
        let (from, has_gap) = match after {
            None => (end, false),
            Some((other, position)) if other != store || position > end => (end, true),
            Some((_, position)) => (position.max(start), position < start),
        };
        let (up_to, mut changes) = (end.min(from + STRETCH), Vec::new());
        let keep = |changed, is_expiry| {
            changes.extend(is_watched(&watched, &changed).then_some((changed, is_expiry)))
        };
        self.store.replay(shelf, (from, up_to), keep)?;
        if up_to == end {
            self.waiters.watch(handle, shelf, watched)?;
        }
        Ok(Answer::Changes { has_gap, changes, position: (store, up_to), has_more: up_to < end })
    }
}
