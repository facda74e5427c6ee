//! One event stream: its session, and the events that were sent and may not have arrived.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
};

use axum::response::sse::Event;
use futures_util::StreamExt;
use rootcast::NodeId;
use rootcast_clock::Instant;
use rootcast_formats::json::{AsString, EventJson};
use serde::Deserialize;

use super::not_evaluable::NotEvaluableReports;
use crate::{
    Rights, footprint,
    http::{json, query::DurationParam},
    session::{ClientSubscription, Session, SessionEvent},
};

/// More than the buffers between two ends of a TCP connection usually hold.
const MAX_BUFFERED_BYTES: usize = 16 << 20;
/// What an event costs beside its payload and its headers.
const OVERHEAD: usize = 256;

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubscribeQuery {
    pub topic: Vec<String>,
    pub filter: Option<String>,
    pub since: Option<DurationParam>,
    pub from: Option<AsString<NodeId>>,
    /// If false, the stream ends with its connection.
    resume: Option<bool>,
    /// Whether to report how often the filter was not evaluable.
    #[serde(default)]
    not_evaluable: bool,
}

/// The sums over all event streams, which share `resume_bytes`.
#[derive(Default)]
pub(super) struct BufferTotals {
    streams: AtomicUsize,
    bytes: AtomicUsize,
}

/// Its events are numbered from 1.
pub(super) struct EventStream {
    subscription: ClientSubscription,
    session: Session,
    query: SubscribeQuery,
    not_evaluable: Option<NotEvaluableReports>,
    /// Events are kept as they came, so that streams share their payloads.
    buffered: VecDeque<BufferedEvent>,
    buffered_bytes: usize,
    totals: Arc<BufferTotals>,
    /// The last event that the present connection has been given.
    sent: u64,
    /// The last event that has left the buffer.
    forgotten: u64,
    /// Incremented for each new connection. Only the latest connection may read.
    pub generation: u64,
    waker: Option<Waker>,
}

struct BufferedEvent {
    event: SessionEvent,
    cost: usize,
    sent_at: Instant,
}

impl EventStream {
    pub fn new(
        session: Session,
        subscription: ClientSubscription,
        query: SubscribeQuery,
        begins_with_gap: bool,
        totals: Arc<BufferTotals>,
    ) -> Self {
        totals.streams.fetch_add(1, Relaxed);
        Self {
            subscription,
            session,
            not_evaluable: (query.not_evaluable && query.filter.is_some())
                .then(NotEvaluableReports::new),
            query,
            buffered: VecDeque::new(),
            buffered_bytes: 0,
            totals,
            sent: 0,
            // An event that was never buffered is sent as a gap.
            forgotten: begins_with_gap.into(),
            generation: 0,
            waker: None,
        }
    }

    /// Hands the stream to a new connection, and wakes the old one so that it ends. Returns false
    /// unless the call is the one that opened the stream, and the stream has had event `last_seen`.
    pub fn resume(&mut self, last_seen: u64, query: &SubscribeQuery, rights: &Rights) -> bool {
        let last = self.forgotten + self.buffered.len() as u64;
        if self.query != *query || self.rights() != rights || last_seen > last {
            return false;
        }
        self.subscription.set_connected(true);
        (self.generation, self.sent) = (self.generation + 1, last_seen);
        self.waker.take().into_iter().for_each(Waker::wake);
        true
    }

    /// Returns whether the client may resume it.
    pub fn disconnect(&self) -> bool {
        self.subscription.set_connected(false);
        self.query.resume != Some(false)
    }

    pub fn rights(&self) -> &Rights {
        self.session.rights()
    }

    /// The next report of messages for which the filter was not evaluable.
    pub fn poll_report(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        let total = || self.subscription.not_evaluable();
        self.not_evaluable.as_mut().map_or(Poll::Pending, |reports| reports.poll(cx, total))
    }

    /// The number and the JSON of the next event for the present connection.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<(u64, String)>> {
        self.waker.get_or_insert_with(|| cx.waker().clone());
        let text = if self.sent < self.forgotten {
            json::write(&EventJson::Gap { publisher: None, missed: None }, 0)
        } else if let Some(kept) = self.buffered.get_mut((self.sent - self.forgotten) as usize) {
            kept.sent_at = Instant::now();
            json::write(&json::of_event(&kept.event), kept.cost)
        } else if let Some(event) = ready!(self.subscription.poll_next_unpin(cx)) {
            let size = event.message().map_or(0, |message| footprint::of_content(message));
            let text = json::write(&json::of_event(&event), size);
            let cost = text.len().max(size) + OVERHEAD;
            self.buffered.push_back(BufferedEvent { event, cost, sent_at: Instant::now() });
            self.buffered_bytes += cost;
            self.totals.bytes.fetch_add(cost, Relaxed);
            text
        } else {
            return Poll::Ready(None);
        };
        // One gap stands for all the forgotten events.
        self.sent = self.forgotten.max(self.sent + 1);
        self.trim();
        Poll::Ready(Some((self.sent, text)))
    }

    /// Forgets the oldest of the events that were sent. A stream is held to its share only once all
    /// together are past their limit, so idle ones take nothing from a busy one.
    pub fn trim(&mut self) {
        let (limits, totals) = (&self.session.context().limits, &self.totals);
        // A connection may have been dead for the client timeout before that is noticed.
        let (now, age) = (Instant::now(), limits.resume_time + limits.client_timeout);
        let share = limits.resume_bytes / totals.streams.load(Relaxed);
        while self.forgotten < self.sent
            && let Some(oldest) = self.buffered.pop_front_if(|oldest| {
                self.buffered_bytes > MAX_BUFFERED_BYTES
                    || self.buffered_bytes > share
                        && totals.bytes.load(Relaxed) > limits.resume_bytes
                    || now - oldest.sent_at > age
            })
        {
            self.buffered_bytes -= oldest.cost;
            totals.bytes.fetch_sub(oldest.cost, Relaxed);
            self.forgotten += 1;
        }
        if self.buffered.len() < self.buffered.capacity() / 4 {
            self.buffered.shrink_to(self.buffered.len() * 2);
        }
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        self.totals.streams.fetch_sub(1, Relaxed);
        self.totals.bytes.fetch_sub(self.buffered_bytes, Relaxed);
    }
}
