//! The stored answer of a take outside a transaction, which holds the tuples until its client has them.

use super::{
    activity::Deed,
    state::{State, given_up},
    tuples::Place,
};
use crate::{
    Operation,
    store::{Change, Outcome, Row},
    wire::{self, Answer, Draft, Stamp},
};

impl State {
    /// Puts back what a take removed, with its ids and expiry.
    pub fn undo_take(&mut self, take: Stamp, place: Place) -> Outcome<Answer> {
        let shelf = place.shelf;
        if let Some((answer, at)) = self.store.answer_to(take)?
            && let Some(Answer::Found(found)) = wire::decode(&answer)
        {
            for (id, Draft(fields, left)) in found {
                // A copy of an older version may have brought it back.
                if self.store.row(shelf, id)?.is_some() {
                    continue;
                }
                let row =
                    Row { id, fields, expires: left.map(|left| at.saturating_add_unsigned(left)) };
                self.put(shelf, (id, None, Some(row.fields.clone())), row.expires)?;
                self.recent.note(shelf, place.caller, Deed::new(Operation::Write, 1, &row));
                let former = self.store.late_place(shelf, id)?;
                // A page may have passed its place while it was out.
                if former.unwrap_or(id) <= self.transactions.paged(shelf) {
                    self.place_last(shelf, id, at)?;
                } else if let Some(place) = former {
                    self.store.apply(&Change::Late { shelf, id, place, at })?;
                }
            }
        }
        self.forget_take(take, place)
    }

    /// Its answer becomes a refusal, so that a copy of the take which comes late takes nothing.
    pub fn forget_take(&mut self, take: Stamp, place: Place) -> Outcome<Answer> {
        let answer = wire::encode(&Answer::from(given_up())).into();
        self.store.apply(&Change::Answer { stamp: take, at: place.now, answer })?;
        Ok(Answer::Done)
    }
}
