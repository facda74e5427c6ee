//! The workers that the gateway runs for clients that fetch a consumer's jobs in separate calls.
//!
//! A fetch has a worker to itself until all its jobs are settled, so the store sees one worker for each
//! client that is waiting or working, and a lone client gets its jobs in order. The worker then waits a
//! moment for the next fetch.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use rootcast_stream::{Stream, Worker};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;

use crate::{lock, shutdown::Shutdown};

/// It is short, because the store counts an idle worker when it decides whether another is alone.
const MAX_IDLE: Duration = Duration::from_secs(2);

/// Dropping it gives its open jobs back, which counts as no failure.
pub(super) struct ClientWorker {
    pub worker: Worker,
    pub stream: Stream,
    pub consumer: String,
    pub params: WorkerParams,
    pub _permit: OwnedSemaphorePermit,
}

/// What must be the same for a fetch to take over an idle worker.
#[derive(PartialEq)]
pub(super) struct WorkerParams {
    pub filter: Option<String>,
    pub max_prefetch: usize,
}

/// A stream's name and a consumer's.
type ConsumerKey = (String, String);

pub(super) struct IdleWorkers {
    table: Mutex<IdleTable>,
    shutdown: Shutdown,
}

#[derive(Default)]
struct IdleTable {
    /// No list is empty, and each has its latest last.
    by_consumer: HashMap<ConsumerKey, Vec<IdleWorker>>,
    last_number: u64,
}

struct IdleWorker {
    worker: ClientWorker,
    number: u64,
    _expiry: AbortOnDropHandle<()>,
}

impl IdleWorkers {
    pub fn new(shutdown: Shutdown) -> Self {
        Self { table: Mutex::default(), shutdown }
    }

    pub fn put(self: &Arc<Self>, worker: ClientWorker) {
        let key = (worker.stream.name().to_owned(), worker.consumer.clone());
        let mut table = lock(&self.table);
        table.last_number += 1;
        let number = table.last_number;
        let expiry = tokio::spawn(self.clone().expire(key.clone(), number));
        let idle = IdleWorker { worker, number, _expiry: AbortOnDropHandle::new(expiry) };
        table.by_consumer.entry(key).or_default().push(idle);
    }

    /// The one that became idle last, so that any others expire.
    pub fn take(&self, stream: &str, consumer: &str) -> Option<ClientWorker> {
        let key = (stream.to_owned(), consumer.to_owned());
        self.change(&key, Vec::pop).flatten().map(|idle| idle.worker)
    }

    /// Stops the workers of a stream, or of one of its consumers.
    pub fn forget(&self, stream: &str, consumer: Option<&str>) {
        let is_named = |key: &ConsumerKey| key.0 == stream && consumer.is_none_or(|it| it == key.1);
        lock(&self.table).by_consumer.retain(|key, _| !is_named(key));
    }

    /// Returns once their stores have all that they had to report.
    pub async fn close_all(&self) {
        let all = std::mem::take(&mut lock(&self.table).by_consumer);
        join_all(all.into_values().flatten().map(|idle| idle.worker.worker.close())).await;
    }

    async fn expire(self: Arc<Self>, key: ConsumerKey, number: u64) {
        self.shutdown.closing.run_until_cancelled(rootcast_clock::sleep(MAX_IDLE)).await;
        self.change(&key, |list| list.retain(|idle| idle.number != number));
    }

    fn change<T>(
        &self,
        key: &ConsumerKey,
        change: impl FnOnce(&mut Vec<IdleWorker>) -> T,
    ) -> Option<T> {
        let mut table = lock(&self.table);
        let list = table.by_consumer.get_mut(key)?;
        let result = change(list);
        if list.is_empty() {
            table.by_consumer.remove(key);
        }
        Some(result)
    }
}
