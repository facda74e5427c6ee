//! How hosts tell a client to ask again. It subscribes when it first waits, and never waits for that.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use rootcast::Event;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{Space, link::Link, lock};
use crate::{limits::RENEWAL, wire};

type Table = Mutex<HashMap<u64, Arc<Notify>>>;

#[derive(Default)]
pub(super) struct Bells {
    table: Arc<Table>,
    listening: OnceLock<AbortOnDropHandle<()>>,
}

/// Rings for one wait or watch, which has a handle for each of its spaces.
pub(super) struct Bell {
    entries: Vec<(Arc<Table>, u64)>,
    rung: Arc<Notify>,
}

impl Bell {
    pub fn new<'a>(handles: impl IntoIterator<Item = (&'a Space, u64)>) -> Self {
        let mut bell = Self { entries: Vec::new(), rung: Arc::default() };
        for (space, handle) in handles {
            let Link { node, id, bells: Bells { table, listening }, .. } = &*space.client.link;
            lock(table).insert(handle, bell.rung.clone());
            bell.entries.push((table.clone(), handle));
            listening.get_or_init(|| {
                let listening = listen(node.clone(), wire::bell_topic(*id), table.clone());
                AbortOnDropHandle::new(tokio::spawn(listening))
            });
        }
        bell
    }

    /// Returns when it rings, or has rung, or it is time to ask anyway.
    pub async fn rings(&self) {
        let _ = rootcast_clock::timeout(RENEWAL, self.rung.notified()).await;
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.entries.iter().for_each(|(table, handle)| drop(lock(table).remove(handle)));
    }
}

async fn listen(node: rootcast::Node, topic: String, table: Arc<Table>) {
    let Ok(mut events) = node.subscribe(&topic).await else { return };
    let ring_all = || lock(&table).values().for_each(|bell| bell.notify_one());
    ring_all();
    while let Some(event) = events.next().await {
        let Event::Message(message) = event else {
            ring_all();
            continue;
        };
        let handle = message.payload()[..].try_into().map_or(0, u64::from_be_bytes);
        lock(&table).get(&handle).inspect(|bell| bell.notify_one());
    }
}
