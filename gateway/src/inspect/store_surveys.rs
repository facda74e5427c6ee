//! What the stores last said of their replicas and their contents, for the metrics and the dashboard.
//!
//! The two are asked for apart. Replicas are cheap to list and must be current. Listing thousands of
//! consumers is work for a store's leader, so the longer that takes, the less often it is done.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use rootcast::NodeId;
use rootcast_clock::{Instant, timeout};
use rootcast_space::SpaceStats;
use rootcast_store::{Role, StoreStatus};
use rootcast_stream::StreamInfo;

use super::{
    cache::silence_timeout,
    latest::{Answer, Latest},
};
use crate::{ClientError, Rights, SessionContext, session::StoreClients};

const FRESH_FOR: Duration = Duration::from_secs(1);
/// A list of streams is fresh for so many times as long as it took, up to the limit.
const LIST_PAUSE_FACTOR: u32 = 10;
const MAX_LIST_PAUSE: Duration = Duration::from_secs(10);
/// For how long a store that has lost all its replicas is still shown.
const REMEMBER_LOST: Duration = Duration::from_secs(600);

/// Each store, and when a replica of it last answered.
type Stores = Vec<(StoreStatus, Instant)>;
/// By the name of their store.
type Contents = BTreeMap<String, StoreContents>;

/// Each part is `None` if the store has not listed it.
struct StoreContents {
    streams: Option<Vec<StreamInfo>>,
    spaces: Option<Vec<SpaceStats>>,
}

/// Which stores a survey is of.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    /// Those that have a replica on the gateway's node.
    Own,
    Cluster,
}

#[derive(Default)]
pub(super) struct StoreSurveys {
    stores: Latest<Stores>,
    own_contents: Latest<Contents>,
    all_contents: Latest<Contents>,
}

/// What one client may see of the latest answers.
pub(super) struct StoreSurvey {
    stores: Arc<Answer<Stores>>,
    contents: Option<Arc<Answer<Contents>>>,
    /// If set, only the stores with a replica on this node count.
    host: Option<NodeId>,
    rights: Rights,
}

impl StoreSurvey {
    pub fn stores(&self) -> impl Iterator<Item = &StoreStatus> {
        let may_see = self.rights.may_see_stores().is_ok();
        self.in_scope().filter(move |_| may_see)
    }

    fn in_scope(&self) -> impl Iterator<Item = &StoreStatus> {
        self.stores.value.iter().map(|(store, _)| store).filter(|store| is_on(store, self.host))
    }

    /// `None` if the store has no leader, or has not listed them yet.
    pub fn streams_of(&self, store: &StoreStatus) -> Option<impl Iterator<Item = &StreamInfo>> {
        let streams = self.contents_of(store)?.streams.as_ref()?;
        Some(streams.iter().filter(|stream| self.rights.sees_stream(&stream.name)))
    }

    /// Each with the name of its store.
    pub fn spaces(&self) -> impl Iterator<Item = (&str, &SpaceStats)> {
        self.in_scope().filter(|_| self.rights.may_use_spaces().is_ok()).flat_map(|store| {
            let spaces = self.contents_of(store).and_then(|it| it.spaces.as_ref());
            spaces.into_iter().flatten().map(|space| (&*store.name, space))
        })
    }

    fn contents_of(&self, store: &StoreStatus) -> Option<&StoreContents> {
        self.contents.as_ref().filter(|_| store.has_leader())?.value.get(&store.name)
    }

    pub fn streams(&self) -> impl Iterator<Item = &StreamInfo> {
        self.stores().filter_map(|store| self.streams_of(store)).flatten()
    }

    /// Of its oldest part.
    pub fn age(&self) -> Duration {
        self.contents.iter().map(|it| it.at).fold(self.stores.at, Instant::min).elapsed()
    }
}

fn is_on(store: &StoreStatus, host: Option<NodeId>) -> bool {
    host.is_none_or(|host| store.replicas.iter().any(|replica| replica.id == host))
}

impl StoreSurveys {
    /// Waits as long as a survey of nodes does, and then makes do with the answers that it has. `None`
    /// if there are none yet.
    pub async fn get(
        self: &Arc<Self>,
        context: &SessionContext,
        rights: &Rights,
        scope: Scope,
    ) -> Result<Option<StoreSurvey>, ClientError> {
        rights.may_see_stores().or_else(|_| rights.may_use_spaces())?;
        let (clients, shutdown) = (context.clients()?, &context.shutdown);
        let (contents, host) = match scope {
            Scope::Own => (&self.own_contents, Some(context.node()?.id())),
            Scope::Cluster => (&self.all_contents, None),
        };
        let (this, own_clients, own_shutdown) = (self.clone(), clients.clone(), shutdown.clone());
        let list = async move {
            this.stores
                .refresh(&own_shutdown, find_stores(own_clients.clone(), this.stores.get()))
                .await;
            list_contents(&own_clients, this.stores.get(), host).await
        };
        let refreshing = async {
            tokio::join!(
                self.stores.refresh(shutdown, find_stores(clients.clone(), self.stores.get())),
                contents.refresh(shutdown, list),
            )
        };
        let _ = timeout(silence_timeout(context), refreshing).await;
        let survey =
            |stores| StoreSurvey { stores, contents: contents.get(), host, rights: rights.clone() };
        Ok(self.stores.get().map(survey))
    }
}

/// A store that was in the `last` answer and has gone stays for a while, with every replica unreachable.
async fn find_stores(
    clients: StoreClients,
    last: Option<Arc<Answer<Stores>>>,
) -> (Stores, Duration) {
    let live = clients.stores.list().await;
    let live = live.inspect_err(|error| tracing::debug!(%error, "the stores cannot be listed"));
    let mut stores = Vec::from_iter(live.into_iter().flatten().map(|it| (it, Instant::now())));
    for (store, seen_at) in last.iter().flat_map(|last| &last.value) {
        if seen_at.elapsed() < REMEMBER_LOST && stores.iter().all(|(it, _)| it.name != store.name) {
            let mut lost = store.clone();
            lost.replicas
                .iter_mut()
                .for_each(|it| (it.role, it.behind) = (Role::Unreachable, None));
            stores.push((lost, *seen_at));
        }
    }
    stores.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
    (stores, FRESH_FOR)
}

async fn list_contents(
    clients: &StoreClients,
    stores: Option<Arc<Answer<Stores>>>,
    host: Option<NodeId>,
) -> (Contents, Duration) {
    let began = Instant::now();
    let names = stores.iter().flat_map(|it| &it.value);
    let names = names.filter(|(it, _)| it.has_leader() && is_on(it, host));
    let names = Vec::from_iter(names.map(|(store, _)| store.name.clone()));
    let list = async |name: String| {
        let (streams, spaces) =
            tokio::join!(clients.streams.list_in(&name), clients.spaces.stats(&name));
        (name, StoreContents { streams: streams.ok(), spaces: spaces.ok() })
    };
    let listed = join_all(names.into_iter().map(list)).await;
    (
        listed.into_iter().collect(),
        (began.elapsed() * LIST_PAUSE_FACTOR).clamp(FRESH_FOR, MAX_LIST_PAUSE),
    )
}
