//! The stream service on every replica. Each one announces all streams in their topics' trees, so
//! publishers need to learn nothing there when the leader changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use rootcast::{
    Node,
    internal::{self, StreamAnnouncement},
};
use rootcast_store::{
    Error,
    service::{LocalState, Service, ServiceLeader, Transaction},
};
use rootcast_store_client::append::STREAM_SERVICE;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    leader::StreamLeader,
    rows::{CATALOGUE_VERSION, definitions, read_row},
    wire::{Definition, StreamId},
};

/// While the store is busy, the definitions are looked at this often, unless a call waits for them.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// What lets a [`Replica`](rootcast_store::Replica) on this node keep streams.
pub fn service(node: &Node) -> Arc<dyn Service> {
    Arc::new(StreamService { node: node.clone(), announcer: Arc::default() })
}

struct StreamService {
    node: Node,
    announcer: Arc<AnnouncerStatus>,
}

#[derive(Default)]
struct AnnouncerStatus {
    progress: watch::Sender<AnnouncerProgress>,
    hurry: Notify,
}

#[derive(Default)]
struct AnnouncerProgress {
    /// The version of the definitions that it has read.
    version: Option<u64>,
    /// Which of those are not in force yet.
    pending: BTreeSet<StreamId>,
}

impl AnnouncerStatus {
    /// Waits until the definitions of this version are read, and one stream is in force, or all are.
    async fn in_force(self: Arc<Self>, version: u64, stream: Option<StreamId>) {
        self.hurry.notify_one();
        let is_done = |progress: &AnnouncerProgress| {
            let is_pending =
                stream.map_or(!progress.pending.is_empty(), |it| progress.pending.contains(&it));
            progress.version >= Some(version) && !is_pending
        };
        self.progress.subscribe().wait_for(is_done).await.ok();
    }
}

async fn catalogue_version(state: &LocalState) -> Result<u64, Error> {
    state.read(|state| Ok(read_row(&state, CATALOGUE_VERSION)?.unwrap_or(0))).await
}

impl Service for StreamService {
    fn number(&self) -> u8 {
        STREAM_SERVICE
    }

    fn lead(&self, transaction: &mut Transaction<'_>) -> Result<Box<dyn ServiceLeader>, Error> {
        let announcer = self.announcer.clone();
        let in_force =
            move |version, stream| Box::pin(announcer.clone().in_force(version, Some(stream))) as _;
        Ok(Box::new(StreamLeader::load(transaction, self.node.clone(), Box::new(in_force))?))
    }

    fn follow(self: Arc<Self>, state: LocalState) -> BoxFuture<'static, ()> {
        self.announcer.progress.send_replace(AnnouncerProgress::default());
        // After an error the replica stops.
        Box::pin(async move { drop(self.announce_all(state).await) })
    }

    fn caught_up(self: Arc<Self>, state: LocalState) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let version = catalogue_version(&state).await.unwrap_or(u64::MAX);
            self.announcer.clone().in_force(version, None).await;
        })
    }
}

impl StreamService {
    async fn announce_all(self: Arc<Self>, mut state: LocalState) -> Result<(), Error> {
        let mut announcements = BTreeMap::<StreamId, AbortOnDropHandle<StreamAnnouncement>>::new();
        loop {
            let version = catalogue_version(&state).await?;
            if self.announcer.progress.borrow().version != Some(version) {
                let current = state.read(|state| definitions(&state)).await?;
                let ids = BTreeSet::from_iter(current.iter().map(|it| it.id));
                for (_, deleted) in announcements.extract_if(.., |id, _| !ids.contains(id)) {
                    deleted.abort();
                    deleted.await.into_iter().for_each(StreamAnnouncement::withdraw);
                }
                let new = Vec::from_iter(
                    current.into_iter().filter(|it| !announcements.contains_key(&it.id)),
                );
                self.announcer.progress.send_modify(|progress| {
                    progress.version = Some(version);
                    progress.pending.retain(|id| ids.contains(id));
                    progress.pending.extend(new.iter().map(|it| it.id));
                });
                for definition in new {
                    let (id, announced) =
                        (definition.id, self.clone().announce(state.clone(), definition));
                    announcements.insert(id, AbortOnDropHandle::new(tokio::spawn(announced)));
                }
            }
            timeout(CHECK_INTERVAL, self.announcer.hurry.notified()).await.ok();
            state.changed().await;
        }
    }

    async fn announce(
        self: Arc<Self>,
        state: LocalState,
        definition: Definition,
    ) -> StreamAnnouncement {
        let (name, patterns) = (&definition.name, Vec::from_iter(definition.config.patterns));
        loop {
            match internal::announce_stream(&self.node, state.store(), name, &patterns).await {
                Ok(announcement) => {
                    self.announcer.progress.send_modify(|it| _ = it.pending.remove(&definition.id));
                    return announcement;
                }
                Err(rootcast::Error::ShutDown) => return std::future::pending().await,
                Err(error) => {
                    tracing::warn!("publishers cannot be told of the stream {name:?}: {error}")
                }
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
}
