//! All of a gateway's event streams, and the handing of each from one connection to the next.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    pin::Pin,
    str::FromStr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use axum::response::sse::Event;
use rootcast_clock::{Instant, sleep_until};
use tokio::{runtime::Handle, task::AbortHandle};

use super::{SubscribeQuery, stream::EventStream};
use crate::{GatewayState, Problem, Rights, state::lock};

/// How often the buffers of idle event streams are trimmed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Random, so that no client can guess another's, and a restarted gateway knows none.
type StreamKey = u128;

#[derive(Clone, Copy)]
pub(super) struct EventId(StreamKey, u64);

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}-{}", self.0, self.1)
    }
}

impl FromStr for EventId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, number) = text.split_once('-').unwrap_or_default();
        Ok(Self(StreamKey::from_str_radix(key, 16)?, number.parse()?))
    }
}

/// The table is locked before any stream.
#[derive(Default)]
pub(crate) struct EventStreams {
    table: Mutex<StreamTable>,
    count: AtomicUsize,
    pub(super) buffered_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct StreamTable {
    all: HashMap<StreamKey, StreamEntry>,
    dropped: BTreeSet<(Instant, StreamKey)>,
    is_swept: bool,
}

struct StreamEntry {
    stream: Arc<Mutex<EventStream>>,
    /// When its connection went, and the timer that ends it.
    dropped: Option<(Instant, AbortHandle)>,
}

impl StreamTable {
    fn stop_timer(&mut self, key: StreamKey) {
        if let Some((at, timer)) = self.all.get_mut(&key).and_then(|entry| entry.dropped.take()) {
            self.dropped.remove(&(at, key));
            timer.abort();
        }
    }
}

impl EventStreams {
    pub(super) fn add(state: &GatewayState, stream: EventStream) -> Result<StreamReader, Problem> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(Problem::unavailable)?;
        let (key, stream) = (StreamKey::from_be_bytes(key), Arc::new(Mutex::new(stream)));
        let streams = &state.0.streams;
        let mut table = lock(&streams.table);
        table.all.insert(key, StreamEntry { stream: stream.clone(), dropped: None });
        if !std::mem::replace(&mut table.is_swept, true) {
            tokio::spawn(state.0.closing.clone().run_until_cancelled_owned(sweep(state.clone())));
        }
        streams.count.fetch_add(1, Relaxed);
        Ok(StreamReader::new(state, stream, 0, EventId(key, 0)))
    }

    /// This also takes the stream over from a connection whose end the gateway has not noticed yet.
    pub(super) fn resume(
        state: &GatewayState,
        last_seen: EventId,
        query: &SubscribeQuery,
        rights: &Rights,
    ) -> Option<StreamReader> {
        let mut table = lock(&state.0.streams.table);
        let shared = table.all.get(&last_seen.0)?.stream.clone();
        let mut stream = lock(&shared);
        if (&stream.owner.0, &stream.owner.1) != (query, rights) || last_seen.1 > stream.last() {
            return None;
        }
        table.stop_timer(last_seen.0);
        stream.set_connected(true);
        (stream.generation, stream.sent) = (stream.generation + 1, last_seen.1);
        stream.waker.take().into_iter().for_each(Waker::wake);
        Some(StreamReader::new(state, shared.clone(), stream.generation, last_seen))
    }

    /// Returns whether there was a dropped stream to forget.
    pub fn forget_oldest_dropped(&self) -> bool {
        let mut table = lock(&self.table);
        table.dropped.first().copied().map(|(_, key)| self.forget(&mut table, key)).is_some()
    }

    fn forget(&self, table: &mut StreamTable, key: StreamKey) {
        table.stop_timer(key);
        table.all.remove(&key);
        self.count.fetch_sub(1, Relaxed);
    }
}

/// This task ends with the last event stream, so an unused gateway never wakes.
async fn sweep(state: GatewayState) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let mut table = lock(&state.0.streams.table);
        table.all.values().for_each(|it| lock(&it.stream).trim(&state.0.limits, table.all.len()));
        if table.all.is_empty() {
            table.is_swept = false;
            return;
        }
    }
}

/// One connection's handle on an event stream. Dropping it starts the stream's `resume_time`.
pub(super) struct StreamReader {
    state: GatewayState,
    runtime: Handle,
    stream: Arc<Mutex<EventStream>>,
    generation: u64,
    last_seen: EventId,
}

impl StreamReader {
    fn new(
        state: &GatewayState,
        stream: Arc<Mutex<EventStream>>,
        generation: u64,
        last_seen: EventId,
    ) -> Self {
        Self { state: state.clone(), runtime: Handle::current(), stream, generation, last_seen }
    }

    pub fn position(&self) -> EventId {
        self.last_seen
    }
}

impl futures_util::Stream for StreamReader {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let Self { state, stream, generation, last_seen, .. } = self.get_mut();
        let mut stream = lock(stream);
        if stream.generation != *generation {
            return Poll::Ready(None);
        }
        stream.waker.get_or_insert_with(|| cx.waker().clone());
        let Some((number, text)) = ready!(stream.poll_after(last_seen.1, cx)) else {
            return Poll::Ready(None);
        };
        (last_seen.1, stream.sent) = (number, number);
        stream.trim(&state.0.limits, state.0.streams.count.load(Relaxed));
        Poll::Ready(Some(Event::default().id(last_seen.to_string()).data(text)))
    }
}

impl Drop for StreamReader {
    fn drop(&mut self) {
        let mut table = lock(&self.state.0.streams.table);
        let stream = lock(&self.stream);
        if stream.generation != self.generation {
            return;
        }
        stream.set_connected(false);
        let is_resumable = stream.owner.0.resume != Some(false);
        drop(stream);
        if !is_resumable {
            return self.state.0.streams.forget(&mut table, self.last_seen.0);
        }
        let (state, key, at) = (self.state.clone(), self.last_seen.0, Instant::now());
        let timer = self.runtime.spawn(async move {
            let expiry = sleep_until(at + state.0.limits.resume_time);
            state.0.closing.run_until_cancelled(expiry).await;
            let mut table = lock(&state.0.streams.table);
            // It may have been resumed while this waited for the lock.
            if table.dropped.contains(&(at, key)) {
                state.0.streams.forget(&mut table, key);
            }
        });
        if let Some(entry) = table.all.get_mut(&key) {
            entry.dropped = Some((at, timer.abort_handle()));
            table.dropped.insert((at, key));
        }
        // Each dropped stream has a queue, and holds no connection slot that would limit their number.
        if table.dropped.len() > self.state.0.limits.max_connections {
            drop(table);
            self.state.0.streams.forget_oldest_dropped();
        }
    }
}
