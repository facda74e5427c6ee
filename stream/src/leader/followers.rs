//! Reads, and those among them that wait at the end of a stream.

use std::{collections::HashMap, time::Duration};

use rootcast_filter::Constraint;
use rootcast_store::service::{ServiceCall, Transaction};
use tokio::time::Instant;

use super::catalogue::StreamState;
use crate::{
    config::parse_filter,
    queries,
    wire::{ReadRequest, Refusal, StartAt, StreamId},
};

/// A read waits this long at most, so that its reader finds out if this leader is cut off.
const MAX_WAIT: Duration = Duration::from_secs(20);

type Read = (StartAt, Option<Constraint>, usize);

#[derive(Default)]
pub(super) struct Followers {
    waiting: HashMap<StreamId, Vec<(ServiceCall, Read)>>,
    answer_all_at: Option<Instant>,
}

fn answer(transaction: &mut Transaction<'_>, stream: StreamId, (call, read): (ServiceCall, Read)) {
    transaction.answer_by_reading(call, move |state| queries::read(state, stream, read));
}

impl Followers {
    pub fn read(
        &mut self,
        transaction: &mut Transaction<'_>,
        call: ServiceCall,
        stream: &StreamState,
        request: ReadRequest,
    ) {
        let (id, head) = (stream.definition.id, stream.head);
        let read = match parse_filter(request.filter.as_deref()) {
            Ok(filter) => (request.start, filter, request.max_bytes),
            Err(error) => return transaction.answer(call, Refusal::from(error).into_answer()),
        };
        match request.start {
            StartAt::Resume { stream, epoch, next }
                if request.should_wait
                    && (stream, epoch) == (id, head.epoch)
                    && next >= head.end =>
            {
                self.waiting.entry(id).or_default().push((call, read));
                self.answer_all_at.get_or_insert(transaction.instant() + MAX_WAIT);
            }
            _ => answer(transaction, id, (call, read)),
        }
    }

    /// A stream has changed, or was deleted.
    pub fn wake(&mut self, transaction: &mut Transaction<'_>, stream: StreamId) {
        self.waiting
            .remove(&stream)
            .into_iter()
            .flatten()
            .for_each(|read| answer(transaction, stream, read));
    }

    pub fn advance(&mut self, transaction: &mut Transaction<'_>) -> Option<Instant> {
        if self.answer_all_at.take_if(|at| *at <= transaction.instant()).is_some() {
            Vec::from_iter(self.waiting.keys().copied())
                .into_iter()
                .for_each(|it| self.wake(transaction, it));
        }
        self.answer_all_at
    }
}
