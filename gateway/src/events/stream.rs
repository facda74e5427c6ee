//! One stream: its subscription, and the events that were sent and may not have arrived.

use std::{
    collections::VecDeque,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use futures_util::StreamExt;
use rootcast::{Event, Subscription};
use tokio::time::Instant;

use super::{Wanted, is_from};
use crate::{
    Rights,
    json::{self, Arrival},
    site::Room,
};

/// What an event costs beside its payload and its headers.
const OVERHEAD: usize = 256;

pub(super) struct Stream {
    subscription: Subscription,
    /// Only the same call with the same token resumes it.
    pub owner: (Wanted, Rights),
    _room: Room,
    /// Events are kept as they came, so that streams share their payloads.
    kept: VecDeque<Kept>,
    kept_bytes: usize,
    /// The number of the last event that is no longer kept. The first of all is 1.
    forgotten: u64,
    /// Counts its connections. Only the latest reads.
    pub turn: u64,
    pub waker: Option<Waker>,
}

struct Kept {
    event: Event,
    cost: usize,
    sent_at: Instant,
}

impl Stream {
    pub fn new(
        subscription: Subscription,
        owner: (Wanted, Rights),
        room: Room,
        is_lost: bool,
    ) -> Self {
        let (kept, kept_bytes, turn, waker) = Default::default();
        let forgotten = is_lost.into();
        Self { subscription, owner, _room: room, kept, kept_bytes, forgotten, turn, waker }
    }

    pub fn last(&self) -> u64 {
        self.forgotten + self.kept.len() as u64
    }

    /// The number and the JSON of what follows event `had`, which is at most [`last`](Self::last).
    pub fn poll_after(&mut self, had: u64, cx: &mut Context<'_>) -> Poll<Option<(u64, String)>> {
        let Some(index) = had.checked_sub(self.forgotten) else {
            return Poll::Ready(Some((self.forgotten, json::write(&Arrival::UNKNOWN_GAP, 0))));
        };
        if let Some(kept) = self.kept.get_mut(index as usize) {
            kept.sent_at = Instant::now();
            return Poll::Ready(Some((had + 1, json::write(&Arrival::of(&kept.event), kept.cost))));
        }
        while let Some(event) = ready!(self.subscription.poll_next_unpin(cx)) {
            let size =
                if let Event::Message(message) = &event { message.payload().len() } else { 0 };
            let Some(arrival) = Arrival::of(&event).filter(|_| is_from(&event, self.owner.0.from))
            else {
                continue;
            };
            let text = json::write(&arrival, size);
            let cost = text.len() + OVERHEAD;
            self.kept.push_back(Kept { event, cost, sent_at: Instant::now() });
            self.kept_bytes += cost;
            return Poll::Ready(Some((had + 1, text)));
        }
        Poll::Ready(None)
    }

    /// Of the events up to `sent`, forgets the oldest until the rest are within both limits.
    pub fn trim(&mut self, sent: u64, bytes: usize, age: Duration) {
        let Some(now) = self.kept.back().map(|kept| kept.sent_at) else { return };
        while self.forgotten < sent
            && let Some(oldest) =
                self.kept.pop_front_if(|it| self.kept_bytes > bytes || now - it.sent_at > age)
        {
            self.kept_bytes -= oldest.cost;
            self.forgotten += 1;
        }
    }
}
