//! Undoing a take outside a transaction. The take's stored answer holds its tuples until the client has
//! them. The undo's answer replaces it, so a late copy of the take then takes nothing.

use super::{
    activity::ActivityRecord,
    call::{CallContext, CallResult},
    jobs::ChangeSet,
    round::Round,
    state::SpaceLeader,
};
use crate::{
    Operation,
    rows::tuples::TupleRow,
    wire::{self, SpaceAnswer, WireTuple},
};

impl SpaceLeader {
    /// Puts back what a take removed, with its ids and expiry.
    pub(super) fn undo_take(
        &mut self,
        round: &mut dyn Round,
        number: u64,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let Some(take) = round.stored_answer(cx.call_id)?.filter(|it| it.number == number) else {
            return Ok(SpaceAnswer::Done);
        };
        let Some(SpaceAnswer::Found(found)) = wire::decode(&take.answer) else {
            return Ok(SpaceAnswer::Done);
        };
        let row = |(id, WireTuple(fields, left)): wire::FoundTuple| {
            let expires = left.map(|left| take.time.saturating_add(left).cast_signed());
            TupleRow { id, fields, expires, page_key: None }
        };
        let rows = Vec::from_iter(found.into_iter().map(row));
        let activity = rows.first().map(|it| ActivityRecord::new(Operation::Write, rows.len(), it));
        let set = ChangeSet {
            are_restored: true,
            activity: Vec::from_iter(activity),
            ..ChangeSet::of_new(rows)
        };
        let method =
            self.method_for(round, (set.changes.len(), set.bytes), [].into_iter(), cx.version_id)?;
        self.apply(round, (set, method), SpaceAnswer::Done, cx)
    }
}
