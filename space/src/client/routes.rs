//! Which store a call goes to. Every replica is asked through the ring, and what they say is kept.

use std::{
    collections::{BTreeMap, HashMap},
    panic::{RefUnwindSafe, UnwindSafe},
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, future::OptionFuture};
use rootcast_base::NodeId;
use rootcast_clock::{Instant, sleep};
use rootcast_store_client::{Network, StoreClient, ask_replicas, wire::StoreId};

use crate::{
    Error, ErrorKind,
    error::invalid,
    lock,
    wire::{self, SPACE_SERVICE},
};

/// A route that is in use is checked this often, so that a second store with the name is noticed.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// Once one replica has a name, the others get this many heartbeats to answer.
const PATIENCE_HEARTBEATS: u32 = 2;

/// What a call is for.
#[derive(Clone)]
pub(super) enum Target {
    Space(Arc<str>),
    /// The store that has a replica on this node.
    Node(NodeId),
    /// The store of this name or, with `None`, the only one.
    Store(Option<String>),
    Known(StoreClient),
}

pub(super) struct Routes {
    network: Arc<dyn Network>,
    stores: Mutex<HashMap<StoreId, StoreClient>>,
    /// By the name of the space, with when each was last checked.
    spaces: Mutex<HashMap<Arc<str>, (StoreClient, Instant)>>,
}

// A panic leaves no route half updated. These keep `Client` and `Space` unwind-safe.
impl RefUnwindSafe for Routes {}
impl RefUnwindSafe for Target {}
impl UnwindSafe for Target {}

impl Routes {
    pub fn new(network: Arc<dyn Network>) -> Arc<Self> {
        Arc::new(Self { network, stores: Mutex::default(), spaces: Mutex::default() })
    }

    /// The store that was last found for a target.
    pub fn known(self: &Arc<Self>, target: &Target) -> Option<StoreClient> {
        let name = match target {
            Target::Space(name) => name,
            Target::Known(store) => return Some(store.clone()),
            Target::Node(_) | Target::Store(_) => return None,
        };
        let mut spaces = lock(&self.spaces);
        let (store, checked_at) = spaces.get_mut(name)?;
        if checked_at.elapsed() >= CHECK_INTERVAL {
            *checked_at = Instant::now();
            let (routes, target) = (self.clone(), target.clone());
            tokio::spawn(async move { routes.find(&target).await });
        }
        Some(store.clone())
    }

    pub fn forget(&self, target: &Target) {
        if let Target::Space(name) = target {
            lock(&self.spaces).remove(name);
        }
    }

    /// Asks the replicas once.
    pub async fn find(&self, target: &Target) -> Result<StoreClient, Error> {
        let found = match target {
            Target::Known(store) => return Ok(store.clone()),
            Target::Space(name) => self.stores(name, |_, _, names| !names.is_empty()).await,
            Target::Node(wanted) => self.stores("", |node, _, _| node == *wanted).await,
            Target::Store(Some(wanted)) => self.stores("", |_, store, _| store == wanted).await,
            Target::Store(None) => self.all().await,
        };
        let only = <[_; 1]>::try_from(found).map(|[only]| only);
        let only = only.map_err(|found| not_one(target, &found));
        match (target, &only) {
            (Target::Space(name), Ok(store)) => {
                lock(&self.spaces).insert(name.clone(), (store.clone(), Instant::now()));
            }
            _ => self.forget(target),
        }
        only
    }

    /// Every live store that keeps spaces.
    pub async fn all(&self) -> Vec<StoreClient> {
        // No space has the empty name, so the answers are short.
        self.ask("", |_, _, _| true, None).await
    }

    async fn stores(
        &self,
        name: &str,
        is_wanted: impl Fn(NodeId, &str, &[String]) -> bool,
    ) -> Vec<StoreClient> {
        self.ask(name, is_wanted, Some(self.network.timing().heartbeat * PATIENCE_HEARTBEATS)).await
    }

    /// The stores of the replicas that are wanted, given their node, their store's name and whether they
    /// have the space. After the first, it waits only so long.
    async fn ask(
        &self,
        space: &str,
        is_wanted: impl Fn(NodeId, &str, &[String]) -> bool,
        patience: Option<Duration>,
    ) -> Vec<StoreClient> {
        let mut answers = ask_replicas(&*self.network, SPACE_SERVICE, &wire::encode(&Some(space)));
        let (mut found, mut impatience) = (BTreeMap::new(), pin!(OptionFuture::from(None)));
        loop {
            let answer = tokio::select! {
                biased;
                answer = answers.next() => answer,
                Some(()) = &mut impatience => None,
            };
            let Some((node, replica, names)) = answer else { return found.into_values().collect() };
            let names = wire::decode::<Vec<String>>(&names).unwrap_or_default();
            if let Some(id) = replica.store.filter(|_| is_wanted(node, &replica.name, &names)) {
                if found.is_empty() {
                    impatience.set(patience.map(sleep).into());
                }
                let store = self.client_of(id, &replica.name);
                store.learn(node, &replica);
                found.insert(id, store);
            }
        }
    }

    /// A store that was made without a name may have been given one since.
    fn client_of(&self, id: StoreId, name: &str) -> StoreClient {
        let (mut stores, new) =
            (lock(&self.stores), || StoreClient::new(self.network.clone(), name, id));
        let known = stores.entry(id).or_insert_with(new);
        if known.name() != name {
            *known = new();
        }
        known.clone()
    }
}

pub(super) fn no_host(space: &str) -> Error {
    ErrorKind::NoHost.because(format_args!("no live host has the space {space:?}"))
}

fn not_one(target: &Target, found: &[StoreClient]) -> Error {
    let (count, names) =
        (found.len(), Vec::from_iter(found.iter().map(StoreClient::name)).join(", "));
    match (target, count) {
        (Target::Space(name), 0) => no_host(name),
        (Target::Space(name), _) => ErrorKind::SeveralHosts.because(format_args!(
            "{count} live hosts have the space {name:?}, the stores {names}; stop all but one"
        )),
        (Target::Node(node), 0) => {
            ErrorKind::NoHost.because(format!("no host of spaces runs on the node {node}"))
        }
        (Target::Store(Some(name)), 0) => {
            ErrorKind::NoHost.because(format!("no live store is named {name:?}"))
        }
        (Target::Store(Some(name)), _) => ErrorKind::SeveralHosts.because(format!(
            "several stores are named {name:?}; stop the replicas of all but one"
        )),
        (_, 0) => ErrorKind::NoHost.because("the cluster has no live store"),
        _ => invalid(format_args!("there are several stores, so name one of them: {names}")),
    }
}
