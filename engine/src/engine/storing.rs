//! The driver's side of stored streams: it takes each [`Event::Append`] to its store.

use rootcast_base::Time;
use rootcast_reliability::MessageNumber;

use super::{Engine, Event};
use crate::{interest::StoreRef, services::StoreOutcome};

impl Engine {
    /// Takes a store's answer to the batch of this number: each outcome, in order, with the number
    /// of messages that it is for. `None` says that there will be no answer, and that the store may
    /// have the batch all the same.
    pub fn handle_append_answer(
        &mut self,
        now: Time,
        batch: (&StoreRef, u64),
        outcomes: Option<&[(u32, StoreOutcome)]>,
    ) {
        self.observe(now);
        self.services.streams.handle_answer(batch, outcomes, &self.cx);
    }

    /// More of this batch, or of its answer, has crossed the network.
    pub fn note_append_progress(&mut self, now: Time, batch: (&StoreRef, u64)) {
        self.observe(now);
        self.services.streams.note_progress(batch, self.cx.now);
    }

    /// A stream whose store this message waits for or, with no number, any message does.
    pub fn awaited_stream(&self, number: Option<MessageNumber>) -> Option<&str> {
        self.services.streams.awaited_stream(number).map(|stream| &**stream)
    }

    /// The next event. A receipt is first merged with what its messages' stores have said, which
    /// may hold it back.
    pub(super) fn next_event(&mut self, now: Time) -> Option<Event> {
        loop {
            self.advance(now);
            let streams = &mut self.services.streams;
            match self.events.pop_front()? {
                Event::Settled(receipt, group) if streams.intercepts(&receipt) => {
                    let merged = streams.merge(receipt, group, &self.cx);
                    merged.into_iter().rev().for_each(|event| self.events.push_front(event.into()));
                    self.has_input |= streams.has_unrouted();
                }
                event => return Some(event),
            }
        }
    }
}
