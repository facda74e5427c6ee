//! One stream: its subscription, and the events that were sent and may not have arrived.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
};

use futures_util::StreamExt;
use rootcast::{Event, Subscription};
use rootcast_clock::Instant;

use super::Wanted;
use crate::{
    Limits, Rights, footprint,
    from::is_from,
    json::{self, Arrival},
    site::Room,
};

/// More than the buffers between two ends of a TCP connection usually hold.
const MAX_KEPT_BYTES: usize = 16 << 20;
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
    /// The sum of that over all streams.
    total: Arc<AtomicUsize>,
    /// The last event that its present connection has been given.
    pub sent: u64,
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
        (room, total): (Room, Arc<AtomicUsize>),
        is_lost: bool,
    ) -> Self {
        let (kept, kept_bytes, sent, turn, waker) = Default::default();
        let forgotten = is_lost.into();
        Self {
            subscription,
            owner,
            _room: room,
            kept,
            kept_bytes,
            total,
            sent,
            forgotten,
            turn,
            waker,
        }
    }

    /// While it has no connection, the messages that it gets must not count as delivered.
    pub fn set_connected(&self, is_connected: bool) {
        self.subscription.set_unattended(!is_connected);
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
            let size = match &event {
                Event::Message(message) => footprint::of_content(message),
                _ => 0,
            };
            let Some(arrival) = Arrival::of(&event).filter(|_| is_from(&event, self.owner.0.from))
            else {
                continue;
            };
            let text = json::write(&arrival, size);
            let cost = text.len().max(size) + OVERHEAD;
            self.kept.push_back(Kept { event, cost, sent_at: Instant::now() });
            self.kept_bytes += cost;
            self.total.fetch_add(cost, Relaxed);
            return Poll::Ready(Some((had + 1, text)));
        }
        Poll::Ready(None)
    }

    /// Forgets the oldest of what was sent. A stream is held to its share only once all together are
    /// past their limit, so idle ones take nothing from a busy one.
    pub fn trim(&mut self, limits: &Limits, streams: usize) {
        // A connection may have been dead for the client timeout before that is noticed.
        let (now, age) = (Instant::now(), limits.resume_time + limits.client_timeout);
        let share = limits.resume_bytes / streams.max(1);
        while self.forgotten < self.sent
            && let Some(oldest) = self.kept.pop_front_if(|oldest| {
                self.kept_bytes > MAX_KEPT_BYTES
                    || self.kept_bytes > share && self.total.load(Relaxed) > limits.resume_bytes
                    || now - oldest.sent_at > age
            })
        {
            self.kept_bytes -= oldest.cost;
            self.total.fetch_sub(oldest.cost, Relaxed);
            self.forgotten += 1;
        }
        if self.kept.len() < self.kept.capacity() / 4 {
            self.kept.shrink_to(self.kept.len() * 2);
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.total.fetch_sub(self.kept_bytes, Relaxed);
    }
}
