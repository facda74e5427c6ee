//! All of a gateway's streams, and the handing of each from one connection to the next.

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

use super::{Wanted, stream::Stream};
use crate::{Problem, Rights, Site, site::lock};

/// How often streams that send nothing let go of what they keep.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Random, so that no client can guess another's, and a restarted gateway knows none.
type Key = u128;

#[derive(Clone, Copy)]
pub(super) struct EventId(Key, u64);

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}-{}", self.0, self.1)
    }
}

impl FromStr for EventId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, number) = text.split_once('-').unwrap_or_default();
        Ok(Self(Key::from_str_radix(key, 16)?, number.parse()?))
    }
}

/// The table is locked before any stream.
#[derive(Default)]
pub(crate) struct Streams {
    table: Mutex<Table>,
    count: AtomicUsize,
    pub(super) kept_bytes: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Table {
    all: HashMap<Key, Entry>,
    dropped: BTreeSet<(Instant, Key)>,
    is_swept: bool,
}

struct Entry {
    stream: Arc<Mutex<Stream>>,
    /// When its connection went, and the timer that ends it.
    dropped: Option<(Instant, AbortHandle)>,
}

impl Table {
    fn stop_timer(&mut self, key: Key) {
        if let Some((at, timer)) = self.all.get_mut(&key).and_then(|entry| entry.dropped.take()) {
            self.dropped.remove(&(at, key));
            timer.abort();
        }
    }
}

impl Streams {
    pub(super) fn add(site: &Site, stream: Stream) -> Result<Reader, Problem> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(Problem::unavailable)?;
        let (key, stream) = (Key::from_be_bytes(key), Arc::new(Mutex::new(stream)));
        let streams = &site.0.streams;
        let mut table = lock(&streams.table);
        table.all.insert(key, Entry { stream: stream.clone(), dropped: None });
        if !std::mem::replace(&mut table.is_swept, true) {
            tokio::spawn(site.0.closing.clone().run_until_cancelled_owned(sweep(site.clone())));
        }
        streams.count.fetch_add(1, Relaxed);
        Ok(Reader::new(site, stream, 0, EventId(key, 0)))
    }

    /// Also takes it from a connection whose end the gateway has not noticed yet.
    pub(super) fn resume(
        site: &Site,
        had: EventId,
        wanted: &Wanted,
        rights: &Rights,
    ) -> Option<Reader> {
        let mut table = lock(&site.0.streams.table);
        let shared = table.all.get(&had.0)?.stream.clone();
        let mut stream = lock(&shared);
        if (&stream.owner.0, &stream.owner.1) != (wanted, rights) || had.1 > stream.last() {
            return None;
        }
        table.stop_timer(had.0);
        stream.set_connected(true);
        (stream.turn, stream.sent) = (stream.turn + 1, had.1);
        stream.waker.take().into_iter().for_each(Waker::wake);
        Some(Reader::new(site, shared.clone(), stream.turn, had))
    }

    /// Returns whether there was one.
    pub fn forget_oldest_dropped(&self) -> bool {
        let mut table = lock(&self.table);
        table.dropped.first().copied().map(|(_, key)| self.forget(&mut table, key)).is_some()
    }

    fn forget(&self, table: &mut Table, key: Key) {
        table.stop_timer(key);
        table.all.remove(&key);
        self.count.fetch_sub(1, Relaxed);
    }
}

/// It ends with the last stream, so an unused gateway never wakes.
async fn sweep(site: Site) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let mut table = lock(&site.0.streams.table);
        table.all.values().for_each(|it| lock(&it.stream).trim(&site.0.limits, table.all.len()));
        if table.all.is_empty() {
            table.is_swept = false;
            return;
        }
    }
}

/// One connection's hold on a stream. Dropping it starts the time in which that can be resumed.
pub(super) struct Reader {
    site: Site,
    runtime: Handle,
    stream: Arc<Mutex<Stream>>,
    turn: u64,
    had: EventId,
}

impl Reader {
    fn new(site: &Site, stream: Arc<Mutex<Stream>>, turn: u64, had: EventId) -> Self {
        Self { site: site.clone(), runtime: Handle::current(), stream, turn, had }
    }

    pub fn position(&self) -> EventId {
        self.had
    }
}

impl futures_util::Stream for Reader {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let Self { site, stream, turn, had, .. } = self.get_mut();
        let mut stream = lock(stream);
        if stream.turn != *turn {
            return Poll::Ready(None);
        }
        stream.waker.get_or_insert_with(|| cx.waker().clone());
        let Some((number, text)) = ready!(stream.poll_after(had.1, cx)) else {
            return Poll::Ready(None);
        };
        (had.1, stream.sent) = (number, number);
        stream.trim(&site.0.limits, site.0.streams.count.load(Relaxed));
        Poll::Ready(Some(Event::default().id(had.to_string()).data(text)))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut table = lock(&self.site.0.streams.table);
        let stream = lock(&self.stream);
        if stream.turn != self.turn {
            return;
        }
        stream.set_connected(false);
        let is_resumable = stream.owner.0.resume != Some(false);
        drop(stream);
        if !is_resumable {
            return self.site.0.streams.forget(&mut table, self.had.0);
        }
        let (site, key, at) = (self.site.clone(), self.had.0, Instant::now());
        let timer = self.runtime.spawn(async move {
            let expiry = sleep_until(at + site.0.limits.resume_time);
            site.0.closing.run_until_cancelled(expiry).await;
            let mut table = lock(&site.0.streams.table);
            // It may have been resumed while this waited for the lock.
            if table.dropped.contains(&(at, key)) {
                site.0.streams.forget(&mut table, key);
            }
        });
        if let Some(entry) = table.all.get_mut(&key) {
            entry.dropped = Some((at, timer.abort_handle()));
            table.dropped.insert((at, key));
        }
        // Each has a queue, and no connection to limit their number.
        if table.dropped.len() > self.site.0.limits.max_connections {
            drop(table);
            self.site.0.streams.forget_oldest_dropped();
        }
    }
}
