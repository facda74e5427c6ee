//! One event stream: its subscription, and the events that were sent and may not have arrived.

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

use super::SubscribeQuery;
use crate::{
    Limits, Rights, footprint,
    from::is_from,
    json::{self, EventJson},
    state::Permit,
};

/// More than the buffers between two ends of a TCP connection usually hold.
const MAX_BUFFERED_BYTES: usize = 16 << 20;
/// What an event costs beside its payload and its headers.
const OVERHEAD: usize = 256;

pub(super) struct EventStream {
    subscription: Subscription,
    /// Only the same call with the same token resumes it.
    pub owner: (SubscribeQuery, Rights),
    _permit: Permit,
    /// Events are kept as they came, so that streams share their payloads.
    buffered: VecDeque<BufferedEvent>,
    buffered_bytes: usize,
    /// The sum of `buffered_bytes` over all event streams.
    total: Arc<AtomicUsize>,
    /// The last event that its present connection has been given.
    pub sent: u64,
    /// The number of the last event that has left the buffer. Events are numbered from 1.
    forgotten: u64,
    /// Incremented for each new connection. Only the latest connection may read.
    pub generation: u64,
    pub waker: Option<Waker>,
}

struct BufferedEvent {
    event: Event,
    cost: usize,
    sent_at: Instant,
}

impl EventStream {
    pub fn new(
        subscription: Subscription,
        owner: (SubscribeQuery, Rights),
        (permit, total): (Permit, Arc<AtomicUsize>),
        is_lost: bool,
    ) -> Self {
        let (buffered, buffered_bytes, sent, generation, waker) = Default::default();
        let forgotten = is_lost.into();
        Self {
            subscription,
            owner,
            _permit: permit,
            buffered,
            buffered_bytes,
            total,
            sent,
            forgotten,
            generation,
            waker,
        }
    }

    /// While it has no connection, the messages that it gets must not count as delivered.
    pub fn set_connected(&self, is_connected: bool) {
        self.subscription.set_unattended(!is_connected);
    }

    pub fn last(&self) -> u64 {
        self.forgotten + self.buffered.len() as u64
    }

    /// The number and the JSON of what follows event `last_seen`, which is at most
    /// [`last`](Self::last).
    pub fn poll_after(
        &mut self,
        last_seen: u64,
        cx: &mut Context<'_>,
    ) -> Poll<Option<(u64, String)>> {
        let Some(index) = last_seen.checked_sub(self.forgotten) else {
            return Poll::Ready(Some((self.forgotten, json::write(&EventJson::UNKNOWN_GAP, 0))));
        };
        if let Some(buffered) = self.buffered.get_mut(index as usize) {
            buffered.sent_at = Instant::now();
            return Poll::Ready(Some((
                last_seen + 1,
                json::write(&EventJson::of(&buffered.event), buffered.cost),
            )));
        }
        while let Some(event) = ready!(self.subscription.poll_next_unpin(cx)) {
            let size = match &event {
                Event::Message(message) => footprint::of_content(message),
                _ => 0,
            };
            let Some(event_json) =
                EventJson::of(&event).filter(|_| is_from(&event, self.owner.0.from))
            else {
                continue;
            };
            let text = json::write(&event_json, size);
            let cost = text.len().max(size) + OVERHEAD;
            self.buffered.push_back(BufferedEvent { event, cost, sent_at: Instant::now() });
            self.buffered_bytes += cost;
            self.total.fetch_add(cost, Relaxed);
            return Poll::Ready(Some((last_seen + 1, text)));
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
            && let Some(oldest) = self.buffered.pop_front_if(|oldest| {
                self.buffered_bytes > MAX_BUFFERED_BYTES
                    || self.buffered_bytes > share && self.total.load(Relaxed) > limits.resume_bytes
                    || now - oldest.sent_at > age
            })
        {
            self.buffered_bytes -= oldest.cost;
            self.total.fetch_sub(oldest.cost, Relaxed);
            self.forgotten += 1;
        }
        if self.buffered.len() < self.buffered.capacity() / 4 {
            self.buffered.shrink_to(self.buffered.len() * 2);
        }
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        self.total.fetch_sub(self.buffered_bytes, Relaxed);
    }
}
