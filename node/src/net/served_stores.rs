//! The handlers of the stores that this member serves.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use rootcast_engine::NodeId;
use rootcast_store_client::{CallHandler, Parts};
use tokio_util::sync::CancellationToken;

use crate::support::{
    lock,
    panics::{catch_panic, catch_panic_async},
};

#[derive(Default)]
pub(super) struct ServedStores(Mutex<HashMap<String, StoreHandler>>);

#[derive(Clone)]
pub(crate) struct StoreHandler {
    handler: CallHandler,
    ended: CancellationToken,
}

/// A store is served until this is dropped, which also ends its open calls.
pub(crate) struct ServedStore {
    stores: Arc<ServedStores>,
    name: String,
    pub(crate) handler: StoreHandler,
}

impl ServedStores {
    /// `None` if the name is served already. Calls also end once `ended` is cancelled.
    pub(super) fn insert(
        self: &Arc<Self>,
        name: &str,
        handler: CallHandler,
        ended: CancellationToken,
    ) -> Option<ServedStore> {
        let mut stores = lock(&self.0);
        let Entry::Vacant(entry) = stores.entry(name.into()) else { return None };
        let handler = entry.insert(StoreHandler { handler, ended }).clone();
        Some(ServedStore { stores: self.clone(), name: name.into(), handler })
    }

    pub(super) fn get(&self, name: &str) -> Option<StoreHandler> {
        lock(&self.0).get(name).cloned()
    }
}

impl StoreHandler {
    /// `None` if the store is no longer served, or its handler has panicked.
    pub(crate) async fn answer(&self, from: NodeId, request: Bytes) -> Option<Parts> {
        let answering = async {
            let call = catch_panic("a store's handler", || (self.handler)(from, request));
            catch_panic_async("a store's handler", call).await
        };
        tokio::select! {
            biased;
            () = self.ended.cancelled() => None,
            response = answering => response,
        }
    }
}

impl Drop for ServedStore {
    fn drop(&mut self) {
        lock(&self.stores.0).remove(&self.name);
        self.handler.ended.cancel();
    }
}

/// A message in one piece. It is copied only if it has several.
pub(crate) fn join_parts(mut parts: Parts) -> Bytes {
    parts.retain(|part| !part.is_empty());
    if parts.len() == 1 { parts.swap_remove(0) } else { parts.concat().into() }
}
