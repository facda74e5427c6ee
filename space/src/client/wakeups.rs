//! Wake-ups, by which a host tells a client to poll again. The client subscribes to its wake-up
//! topic in the background when it first waits, and never blocks on that subscription.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use rootcast::{Event, Node};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    limits::RENEWAL_INTERVAL,
    lock,
    wire::{self, ClientId},
};

type Notifiers = Mutex<HashMap<u64, Arc<Notify>>>;

pub(super) struct Wakeups {
    node: Node,
    client: ClientId,
    notifiers: Arc<Notifiers>,
    listening: OnceLock<AbortOnDropHandle<()>>,
}

/// Receives the wake-ups for one wait or watch, which has a lease at each of its spaces.
pub(super) struct WakeupListener {
    entries: Vec<(Arc<Notifiers>, u64)>,
    notify: Arc<Notify>,
}

impl Wakeups {
    pub fn new(node: Node, client: ClientId) -> Self {
        Self { node, client, notifiers: Arc::default(), listening: OnceLock::new() }
    }
}

impl WakeupListener {
    pub fn new<'a>(leases: impl IntoIterator<Item = (&'a Wakeups, u64)>) -> Self {
        let mut wakeup = Self { entries: Vec::new(), notify: Arc::default() };
        for (Wakeups { node, client, notifiers, listening }, lease_number) in leases {
            lock(notifiers).insert(lease_number, wakeup.notify.clone());
            wakeup.entries.push((notifiers.clone(), lease_number));
            listening.get_or_init(|| {
                let listening =
                    listen(node.clone(), wire::wakeup_topic(*client), notifiers.clone());
                AbortOnDropHandle::new(tokio::spawn(listening))
            });
        }
        wakeup
    }

    /// Returns on a wake-up, including one that came earlier, or when the next regular poll is due.
    pub async fn wait(&self) {
        let _ = rootcast_clock::timeout(RENEWAL_INTERVAL, self.notify.notified()).await;
    }
}

impl Drop for WakeupListener {
    fn drop(&mut self) {
        self.entries
            .iter()
            .for_each(|(notifiers, lease_number)| drop(lock(notifiers).remove(lease_number)));
    }
}

async fn listen(node: Node, topic: String, notifiers: Arc<Notifiers>) {
    let Ok(mut events) = node.subscribe(&topic).await else { return };
    let wake_all = || lock(&notifiers).values().for_each(|wakeup| wakeup.notify_one());
    wake_all();
    while let Some(event) = events.next().await {
        let Event::Message(message) = event else {
            wake_all();
            continue;
        };
        let lease_number = message.payload()[..].try_into().map_or(0, u64::from_be_bytes);
        lock(&notifiers).get(&lease_number).inspect(|wakeup| wakeup.notify_one());
    }
}
