//! Undoing and confirming a take outside a transaction. The take's stored answer holds its tuples
//! until the client has them.

use super::{
    activity::ActivityRecord,
    call::CallContext,
    state::{HostState, given_up},
};
use crate::{
    Operation,
    store::{StoreChange, StoreResult, TupleRow},
    wire::{self, SpaceAnswer, SpaceCallId, WireTuple},
};

impl HostState {
    /// Puts back what a take removed, with its ids and expiry.
    pub fn undo_take(&mut self, take: SpaceCallId, cx: CallContext) -> StoreResult<SpaceAnswer> {
        let version_id = cx.version_id;
        if let Some((answer, at)) = self.store.answer_to(take)?
            && let Some(SpaceAnswer::Found(found)) = wire::decode(&answer)
        {
            for (id, WireTuple(fields, left)) in found {
                // A copy of an older version may have brought it back.
                if self.store.row(version_id, id)?.is_some() {
                    continue;
                }
                let row = TupleRow {
                    id,
                    fields,
                    expires: left.map(|left| at.saturating_add_unsigned(left)),
                };
                self.put(version_id, (id, None, Some(row.fields.clone())), row.expires)?;
                self.activity.push(
                    version_id,
                    cx.caller,
                    ActivityRecord::new(Operation::Write, 1, &row),
                );
                let former = self.store.late_page_key(version_id, id)?;
                // A page may have passed the tuple's page key while it was taken.
                if former.unwrap_or(id) <= self.transactions.paged(version_id) {
                    self.move_to_last_page(version_id, id, at)?;
                } else if let Some(page_key) = former {
                    self.store.apply(&StoreChange::Late { version_id, id, page_key, at })?;
                }
            }
        }
        self.forget_take(take, cx)
    }

    /// Replaces the take's stored answer with a refusal, so that a late copy of the take takes
    /// nothing.
    pub fn forget_take(&mut self, take: SpaceCallId, cx: CallContext) -> StoreResult<SpaceAnswer> {
        let answer = wire::encode(&SpaceAnswer::from(given_up())).into();
        self.apply(StoreChange::SaveAnswer { call_id: take, at: cx.now, answer })
    }
}
