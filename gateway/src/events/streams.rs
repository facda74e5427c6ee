//! All of a gateway's event streams, and the handing of each from one connection to the next.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    pin::Pin,
    str::FromStr,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::response::sse::Event;
use rootcast_clock::{Instant, sleep_until};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::stream::{BufferTotals, EventStream, SubscribeQuery};
use crate::{
    Limits, Problem, Rights, lock,
    session::{ClientSubscription, Session},
    shutdown::Shutdown,
};

/// How often the buffers of idle event streams are trimmed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Random, so that no client can guess another's, and a restarted gateway knows none.
type StreamKey = u128;

/// A stream, and the number of one of its events.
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

pub(crate) struct EventStreams {
    /// It is locked before any stream.
    table: Mutex<StreamTable>,
    totals: Arc<BufferTotals>,
    limits: Limits,
    shutdown: Shutdown,
    runtime: Handle,
}

#[derive(Default)]
struct StreamTable {
    /// Each stream, and when it last lost its connection.
    all: HashMap<StreamKey, (Arc<Mutex<EventStream>>, Option<Instant>)>,
    /// The streams that have no connection, the oldest first, each with the timer that ends it.
    dropped: BTreeMap<(Instant, StreamKey), AbortOnDropHandle<()>>,
    is_swept: bool,
}

impl StreamTable {
    fn forget_oldest_dropped(&mut self) -> bool {
        self.dropped.pop_first().and_then(|((_, key), _)| self.all.remove(&key)).is_some()
    }
}

impl EventStreams {
    pub fn new(limits: Limits, shutdown: Shutdown) -> Self {
        let (table, totals) = Default::default();
        Self { table, totals, limits, shutdown, runtime: Handle::current() }
    }

    pub(super) fn add(
        self: Arc<Self>,
        session: Session,
        subscription: ClientSubscription,
        query: SubscribeQuery,
        begins_with_gap: bool,
    ) -> Result<StreamReader, Problem> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(Problem::unavailable)?;
        let (key, totals) = (StreamKey::from_be_bytes(key), self.totals.clone());
        let stream = EventStream::new(session, subscription, query, begins_with_gap, totals);
        let (stream, mut table) = (Arc::new(Mutex::new(stream)), lock(&self.table));
        table.all.insert(key, (stream.clone(), None));
        if !std::mem::replace(&mut table.is_swept, true) {
            self.shutdown.spawn(self.clone().sweep());
        }
        Ok(StreamReader { streams: self.clone(), stream, generation: 0, start: EventId(key, 0) })
    }

    /// This also takes the stream over from a connection whose end the gateway has not noticed yet.
    pub(super) fn resume(
        self: &Arc<Self>,
        start @ EventId(key, number): EventId,
        query: &SubscribeQuery,
        rights: &Rights,
    ) -> Option<StreamReader> {
        let mut table = lock(&self.table);
        let (stream, dropped_at) = table.all.get(&key)?.clone();
        let mut locked = lock(&stream);
        let generation = locked.resume(number, query, rights).then_some(locked.generation)?;
        dropped_at.and_then(|at| table.dropped.remove(&(at, key)));
        Some(StreamReader { streams: self.clone(), stream: stream.clone(), generation, start })
    }

    /// Returns whether there was a stream without a connection to forget.
    pub fn forget_oldest_dropped(&self) -> bool {
        lock(&self.table).forget_oldest_dropped()
    }

    /// This task ends with the last event stream, so an unused gateway never wakes.
    async fn sweep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let mut table = lock(&self.table);
            table.all.values().for_each(|(stream, _)| lock(stream).trim());
            if table.all.is_empty() {
                table.is_swept = false;
                return;
            }
        }
    }

    async fn expire(self: Arc<Self>, at: Instant, key: StreamKey, rights: Rights) {
        tokio::select! {
            () = sleep_until(at + self.limits.resume_time) => {}
            () = rights.revoked() => {}
            () = self.shutdown.closing.cancelled() => {}
        }
        let mut table = lock(&self.table);
        // It may have been resumed while this waited for the lock.
        if table.dropped.remove(&(at, key)).is_some() {
            table.all.remove(&key);
        }
    }
}

/// One connection's handle on an event stream. Dropping it starts the stream's `resume_time`.
pub(super) struct StreamReader {
    streams: Arc<EventStreams>,
    stream: Arc<Mutex<EventStream>>,
    generation: u64,
    /// The event after which this connection begins.
    pub start: EventId,
}

impl futures_util::Stream for StreamReader {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let mut stream = lock(&self.stream);
        if stream.generation != self.generation {
            return Poll::Ready(None);
        }
        if let Poll::Ready(report) = stream.poll_report(cx) {
            return Poll::Ready(Some(report));
        }
        Poll::Ready(ready!(stream.poll_next(cx)).map(|(number, text)| {
            Event::default().id(EventId(self.start.0, number).to_string()).data(text)
        }))
    }
}

impl Drop for StreamReader {
    fn drop(&mut self) {
        let (streams, key, at) = (&self.streams, self.start.0, Instant::now());
        let mut table = lock(&streams.table);
        let stream = lock(&self.stream);
        if stream.generation != self.generation {
            return;
        }
        if !stream.disconnect() {
            table.all.remove(&key);
            return;
        }
        let rights = stream.rights().clone();
        drop(stream);
        table.all.insert(key, (self.stream.clone(), Some(at)));
        let timer = streams.runtime.spawn(streams.clone().expire(at, key, rights));
        table.dropped.insert((at, key), AbortOnDropHandle::new(timer));
        // Each dropped stream has a queue, and holds no connection slot that would limit their number.
        if table.dropped.len() > streams.limits.max_connections {
            table.forget_oldest_dropped();
        }
    }
}
