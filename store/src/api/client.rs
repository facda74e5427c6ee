//! Finds a cluster's stores, and manages their replicas.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, future::join_all};
use rootcast::{Node, NodeId, internal};
use rootcast_store_client::{
    Answer, Call, CallError, Network, StoreClient, describe_replicas,
    wire::{ReplicaDescription, StoreId, decode, encode},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::{ReplicaStatus, StoreStatus, check_name};
use crate::{
    Error, ErrorKind, Role, lock,
    service::SYSTEM_SERVICE,
    system_calls::{RemoveAnswer, ReplicaReport, SystemCall},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// For how many heartbeats a status waits for a leader, which is longer than an election takes.
const STATUS_HEARTBEATS: u32 = 20;

/// A client of all of a cluster's stores. Clones are cheap.
#[derive(Clone)]
pub struct Client {
    node: Node,
    network: Arc<dyn Network>,
    timeout: Duration,
    /// The stores that the last search found, so that what is known of their leaders is kept.
    known: Arc<Mutex<BTreeMap<StoreId, StoreClient>>>,
}

/// A store, and its replicas that have answered a search.
struct LiveStore {
    client: StoreClient,
    replicas: Vec<(rootcast_base::NodeId, ReplicaDescription)>,
}

impl Client {
    /// A client on a member or a guest.
    pub fn new(node: &Node) -> Self {
        let network = internal::store_network(node);
        Self { node: node.clone(), network, timeout: DEFAULT_TIMEOUT, known: Arc::default() }
    }

    /// How long a call waits for a store, or for its leader, without progress. The default is 10 s.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Every store that has a live replica, by name.
    pub async fn list(&self) -> Result<Vec<StoreStatus>, Error> {
        let stores = self.search(None).await?.0;
        join_all(stores.iter().map(|store| self.status_of(store))).await.into_iter().collect()
    }

    /// The store of this name.
    pub async fn status(&self, name: &str) -> Result<StoreStatus, Error> {
        self.status_of(&self.await_one(Some(name), SYSTEM_SERVICE).await?).await
    }

    /// Retires the replica on a node, and returns once it is no member. It then exits, also if it was
    /// down and comes back. This is refused if the others would have no majority.
    pub async fn remove(&self, name: &str, node: NodeId) -> Result<(), Error> {
        let (store, call) = (
            self.find(Some(name), SYSTEM_SERVICE).await?,
            SystemCall::Remove(internal::raw_node_id(node)),
        );
        let answer: RemoveAnswer = self.call_system(&store, &call).await?;
        answer.map_err(|(kind, why)| {
            kind.because(format_args!("cannot remove a replica of the store {name:?}: {why}"))
        })
    }

    async fn call_system<T: DeserializeOwned>(
        &self,
        store: &StoreClient,
        call: &SystemCall,
    ) -> Result<T, Error> {
        let call = Call { service: SYSTEM_SERVICE, id: None, body: vec![encode(call)] };
        let answer = decode(&self.call(store, &call).await?.body).map(|(answer, _)| answer);
        answer.ok_or_else(|| ErrorKind::Invalid.because("the store's answer cannot be read"))
    }

    async fn status_of(&self, store: &LiveStore) -> Result<StoreStatus, Error> {
        let hasty =
            self.clone().with_timeout(self.timeout.min(self.heartbeat() * STATUS_HEARTBEATS));
        let reports =
            hasty.call_system::<Vec<ReplicaReport>>(&store.client, &SystemCall::Status).await;
        let reported = |ReplicaReport { node, role, behind, is_full }| ReplicaStatus {
            id: internal::node_id(node.id),
            name: Some(node.name),
            role,
            behind: Some(behind),
            is_full,
        };
        let mut replicas = match reports {
            Ok(reports) => reports.into_iter().map(reported).collect(),
            Err(error) if error.kind() == ErrorKind::Timeout => store.replicas_without_leader(),
            Err(error) => return Err(error),
        };
        replicas.sort_by_key(|replica| (replica.role, replica.id));
        Ok(StoreStatus { name: store.client.name().into(), replicas })
    }

    fn heartbeat(&self) -> Duration {
        self.network.timing().heartbeat
    }

    fn check_running(&self) -> Result<(), Error> {
        match internal::is_stopped(&self.node) {
            true => Err(ErrorKind::ShutDown.because("this client's own node has shut down")),
            false => Ok(()),
        }
    }

    /// The stores of a name or of any, and whether every replica has answered.
    async fn search(&self, name: Option<&str>) -> Result<(Vec<LiveStore>, bool), Error> {
        let descriptions: Vec<_> = describe_replicas(&*self.network).collect().await;
        self.check_running()?;
        let is_complete = descriptions.iter().all(Result::is_ok);
        let (mut known, mut found) = (lock(&self.known), BTreeMap::new());
        for (node, description) in descriptions.into_iter().flatten() {
            let Some(id) = description.store else { continue };
            let new = || StoreClient::new(self.network.clone(), &description.name, id);
            let client = known.entry(id).or_insert_with(new).clone();
            client.learn(node, &description);
            let store = found.entry((description.name.clone(), id));
            store
                .or_insert(LiveStore { client, replicas: Vec::new() })
                .replicas
                .push((node, description));
        }
        known.retain(|id, client| !is_complete || found.contains_key(&(client.name().into(), *id)));
        let named =
            found.into_values().filter(|store| name.is_none_or(|name| store.client.name() == name));
        Ok((named.collect(), is_complete))
    }

    /// Waits up to the timeout for at least one store, since one may be starting. With no name, only
    /// those that have the service count.
    async fn await_stores(&self, name: Option<&str>, service: u8) -> Result<Vec<LiveStore>, Error> {
        name.iter().try_for_each(|name| check_name("store", name))?;
        let began = Instant::now();
        loop {
            let (mut stores, _) = self.search(name).await?;
            stores.retain(|store| name.is_some() || store.has_service(service));
            if let Some([twin, _]) =
                stores.array_windows().find(|[one, next]| one.client.name() == next.client.name())
            {
                let name = twin.client.name();
                return Err(ErrorKind::Conflict.because(format_args!(
                    "several stores are named {name:?}; stop the replicas of all but one"
                )));
            } else if !stores.is_empty() {
                return Ok(stores);
            } else if began.elapsed() >= self.timeout {
                return Err(ErrorKind::NoStore.because(match name {
                    Some(name) => format!("no live store is named {name:?}"),
                    None => "the cluster has no live store; restart its replicas or, if it has never had one, run `rootcast store serve main --data DIR --replicas 1`".into(),
                }));
            }
            sleep(self.heartbeat()).await;
        }
    }

    async fn await_one(&self, name: Option<&str>, service: u8) -> Result<LiveStore, Error> {
        <[_; 1]>::try_from(self.await_stores(name, service).await?).map(|[only]| only).map_err(
            |stores| {
                let names =
                    Vec::from_iter(stores.iter().map(|store| store.client.name())).join(", ");
                ErrorKind::Invalid.because(format_args!(
                    "the cluster has several stores, so name one of them: {names}"
                ))
            },
        )
    }
}

/// For rootcast's own crates.
#[doc(hidden)]
impl Client {
    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The store of this name or, with none, the only store that has the service.
    pub async fn find(&self, name: Option<&str>, service: u8) -> Result<StoreClient, Error> {
        Ok(self.await_one(name, service).await?.client)
    }

    /// All stores that have the service. It waits up to the timeout for the first.
    pub async fn find_all(&self, service: u8) -> Result<Vec<StoreClient>, Error> {
        Ok(self.await_stores(None, service).await?.into_iter().map(|store| store.client).collect())
    }

    pub async fn call(&self, store: &StoreClient, call: &Call) -> Result<Answer, Error> {
        let answer = tokio::select! {
            biased;
            answer = store.call_within(call, self.timeout) => answer,
            () = internal::stopped(&self.node) => Err(CallError::Timeout),
        };
        answer.or_else(|error| {
            self.check_running()?;
            let kind =
                if error == CallError::Timeout { ErrorKind::Timeout } else { ErrorKind::Invalid };
            Err(kind.because(format_args!("the store {:?}: {error}", store.name())))
        })
    }
}

impl LiveStore {
    fn has_service(&self, service: u8) -> bool {
        self.replicas.iter().any(|(_, replica)| replica.services.contains(&service))
    }

    fn replicas_without_leader(&self) -> Vec<ReplicaStatus> {
        let live = BTreeSet::from_iter(self.replicas.iter().map(|(node, _)| node));
        let all = live.iter().copied().chain(self.replicas.iter().flat_map(|(_, it)| &it.replicas));
        let status = |node: &rootcast_base::NodeId| {
            let role = if live.contains(node) { Role::Follower } else { Role::Unreachable };
            ReplicaStatus {
                id: internal::node_id(*node),
                name: None,
                role,
                behind: None,
                is_full: false,
            }
        };
        BTreeSet::from_iter(all).into_iter().map(status).collect()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("node", &self.node).field("timeout", &self.timeout).finish()
    }
}
