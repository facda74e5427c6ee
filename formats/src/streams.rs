//! The JSON of stores and streams. docs/cli-stream.md describes each field.

use rootcast::NodeId;
use rootcast_store::{Role, StoreStatus};
use rootcast_stream::{ConsumerInfo, StreamInfo};
use serde::Serialize;

use crate::{
    inspection::whole_millis,
    json::{AsString, TimeJson},
};

/// A store, with its replicas.
#[derive(Serialize)]
pub struct StoreJson {
    name: String,
    has_leader: bool,
    replicas: Vec<ReplicaJson>,
}

impl From<&StoreStatus> for StoreJson {
    fn from(store: &StoreStatus) -> Self {
        let replicas = ReplicaJson::all_of(store).collect();
        Self { name: store.name.clone(), has_leader: store.has_leader(), replicas }
    }
}

/// One replica of a store.
#[derive(Serialize)]
pub struct ReplicaJson {
    store: String,
    id: AsString<NodeId>,
    role: AsString<Role>,
    behind: Option<u64>,
    name: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    full: bool,
}

impl ReplicaJson {
    /// All of a store's.
    pub fn all_of(store: &StoreStatus) -> impl Iterator<Item = Self> {
        store.replicas.iter().map(|replica| Self {
            store: store.name.clone(),
            id: AsString(replica.id),
            role: AsString(replica.role),
            behind: replica.behind,
            name: replica.name.clone(),
            full: replica.is_full,
        })
    }
}

/// A stream, with its consumers.
#[derive(Serialize)]
pub struct StreamJson {
    name: String,
    store: String,
    patterns: Vec<String>,
    messages: u64,
    bytes: u64,
    first: u64,
    last: u64,
    max_age_ms: Option<u64>,
    max_bytes: Option<u64>,
    latest: bool,
    key_window_ms: u64,
    created: TimeJson,
    consumers: Vec<ConsumerJson>,
    outages: Vec<OutageJson>,
}

#[derive(Serialize)]
struct ConsumerJson {
    name: String,
    pending: u64,
    parked: u64,
    workers: usize,
    filter: Option<String>,
}

#[derive(Serialize)]
struct OutageJson {
    from: TimeJson,
    to: TimeJson,
}

impl From<StreamInfo> for StreamJson {
    fn from(stream: StreamInfo) -> Self {
        let StreamInfo { name, store, config, messages, bytes, first, last, .. } = stream;
        let consumer = |ConsumerInfo { name, pending, parked, workers, filter, .. }| ConsumerJson {
            name,
            pending,
            parked,
            workers,
            filter,
        };
        let outages = stream
            .outages
            .iter()
            .map(|it| OutageJson { from: TimeJson(it.start), to: TimeJson(it.end) });
        Self {
            name,
            store,
            patterns: config.patterns,
            messages,
            bytes,
            first,
            last,
            max_age_ms: config.max_age.map(whole_millis),
            max_bytes: config.max_bytes,
            latest: config.keeps_latest,
            key_window_ms: whole_millis(config.key_window),
            created: TimeJson(stream.created),
            consumers: stream.consumers.into_iter().map(consumer).collect(),
            outages: outages.collect(),
        }
    }
}
