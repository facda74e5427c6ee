//! Reading a service's part of the state.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use rootcast_store_client::wire::StoreId;
use tokio::sync::watch;

use crate::{Error, database::View, lock, storage::Disk};

/// About what a row takes in memory besides its value.
const ROW_OVERHEAD: usize = 128;

/// The lowest key that is above `key`.
pub fn key_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

pub(crate) fn full_key(service: u8, key: &[u8]) -> Vec<u8> {
    [&[service], key].concat()
}

/// A service's map, at one moment.
pub trait ReadState {
    /// The value of a key.
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, Error>;

    /// The first `limit` keys in a range. It reads no value.
    fn keys(&self, range: Range<&[u8]>, limit: usize) -> Result<Vec<Bytes>, Error>;

    /// The first key in a range, and its value.
    fn first(&self, range: Range<&[u8]>) -> Result<Option<(Bytes, Bytes)>, Error> {
        let Some(key) = self.keys(range, 1)?.pop() else { return Ok(None) };
        Ok(self.get(&key)?.map(|value| (key, value)))
    }

    /// The first rows in a range, of at most about `max_bytes`. That is at least one, if there is one.
    fn rows(&self, range: Range<&[u8]>, max_bytes: usize) -> Result<Vec<(Bytes, Bytes)>, Error> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for key in self.keys(range, max_bytes / ROW_OVERHEAD + 1)? {
            let value = self.get(&key)?.unwrap_or_default();
            bytes += ROW_OVERHEAD + value.len();
            rows.push((key, value));
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(rows)
    }
}

/// A service's map as it was applied on this replica. Writes go on while it is read.
#[derive(Clone, Copy)]
pub struct StateSnapshot<'a> {
    pub(crate) view: &'a View,
    pub(crate) service: u8,
}

impl ReadState for StateSnapshot<'_> {
    fn rows(&self, range: Range<&[u8]>, max_bytes: usize) -> Result<Vec<(Bytes, Bytes)>, Error> {
        let [start, end] = [range.start, range.end].map(|key| full_key(self.service, key));
        let rows = self.view.rows(&start[..]..&end[..], max_bytes)?;
        Ok(rows.into_iter().map(|(key, value)| (key.slice(1..), value)).collect())
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, Error> {
        Ok(self.first(key..&key_after(key))?.map(|(_, value)| value))
    }

    fn keys(&self, range: Range<&[u8]>, limit: usize) -> Result<Vec<Bytes>, Error> {
        let [start, end] = [range.start, range.end].map(|key| full_key(self.service, key));
        Ok(self
            .view
            .keys(&start[..]..&end[..], limit)?
            .into_iter()
            .map(|key| key.slice(1..))
            .collect())
    }

    fn first(&self, range: Range<&[u8]>) -> Result<Option<(Bytes, Bytes)>, Error> {
        Ok(self.rows(range, 1)?.pop())
    }
}

/// A service's map on this replica, which may be behind the leader's.
#[derive(Clone)]
pub struct LocalState {
    disk: Disk,
    service: u8,
    store: (Arc<str>, StoreId),
    versions: watch::Receiver<u64>,
}

impl LocalState {
    pub(crate) fn new(disk: &Disk, service: u8, store: (&str, StoreId)) -> Self {
        Self {
            disk: disk.clone(),
            service,
            store: (store.0.into(), store.1),
            versions: disk.versions(),
        }
    }

    /// The store's name and id.
    pub fn store(&self) -> (&str, StoreId) {
        (&self.store.0, self.store.1)
    }

    /// Waits until any service's map has changed since this last returned.
    pub async fn changed(&mut self) {
        // `disk` keeps the sender alive.
        self.versions.changed().await.ok();
    }

    /// Runs `work` on a thread that may block. If it fails, the replica stops.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(StateSnapshot<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let service = self.service;
        self.disk.read_applied(move |view| work(StateSnapshot { view: &view, service })).await
    }
}

/// A snapshot that lasts for several reads. The write-ahead log only grows while it is open.
#[derive(Clone)]
pub struct OpenSnapshot {
    disk: Disk,
    service: u8,
    view: Arc<Mutex<View>>,
}

impl OpenSnapshot {
    /// It has all that this replica has applied.
    pub async fn of(state: &LocalState) -> Result<Self, Error> {
        let view = Arc::new(Mutex::new(state.disk.read_applied(Ok).await?));
        Ok(Self { disk: state.disk.clone(), service: state.service, view })
    }

    /// As [`LocalState::read`].
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(StateSnapshot<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (service, view) = (self.service, self.view.clone());
        let read = move || work(StateSnapshot { view: &lock(&view), service });
        self.disk.platform().blocking(read).await.inspect_err(|error| self.disk.fail(error))
    }
}
