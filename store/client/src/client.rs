//! Calls a store's leader, whichever replica that is.
//!
//! An attempt has no timer, so a slow path delays a call and does not break it. While an attempt is
//! open, the client asks the other replicas to tell it of a later leader, and then moves there.

use std::{
    convert::Infallible,
    future::{pending, ready},
    mem,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, future::join_all};
use rootcast_base::NodeId;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use crate::{
    network::{Lane, Network, Parts, TransferProgress, Unreachable},
    wire::{CallId, LeaderRank, ReplicaDescription, Request, Response, StoreId, decode, encode},
};

const FIRST_PAUSE: Duration = Duration::from_millis(5);

/// Asks every replica of every store for its description. An error means that some did not answer.
pub fn describe_replicas(
    network: &dyn Network,
) -> impl Stream<Item = Result<(NodeId, ReplicaDescription), Unreachable>> + Send + Unpin + use<> {
    network.broadcast(encode(&Request::Describe)).map(|response| {
        let (node, response) = response?;
        match decode(&response) {
            Some((Response::Description(description), _)) => Ok((node, description)),
            _ => Err(Unreachable),
        }
    })
}

/// Puts a question to one service on every replica of every store, and yields the answers of those that
/// have it. An answer is from the replica's own state, which may be behind its leader's.
pub fn ask_replicas(
    network: &dyn Network,
    service: u8,
    question: &[u8],
) -> impl Stream<Item = (NodeId, ReplicaDescription, Bytes)> + Send + Unpin + use<> {
    let request = [&encode(&Request::Ask(service))[..], question].concat();
    network.broadcast(request.into()).filter_map(|response| {
        ready(response.ok().and_then(|(node, response)| match decode(&response)? {
            (Response::Description(description), answer) if !answer.is_empty() => {
                Some((node, description, answer))
            }
            _ => None,
        }))
    })
}

/// A call to one of a store's services.
#[derive(Clone, Debug)]
pub struct Call {
    /// Which service.
    pub service: u8,
    /// `None` if the call may run twice.
    pub id: Option<CallId>,
    /// What the service reads.
    pub body: Parts,
}

/// A service's answer.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The epoch of the store that gave it.
    pub epoch: u64,
    /// What the service said.
    pub body: Bytes,
}

/// Why a call has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The call may have taken effect all the same.
    #[error("no leader answered in time; a majority of its replicas may be down")]
    Timeout,
    /// The call has changed nothing.
    #[error("it refused the call: {0}")]
    Refused(String),
}

/// The client of one store. It never calls another store of the same name. Clones share what they
/// learn of the leader.
#[derive(Clone)]
pub struct StoreClient {
    network: Arc<dyn Network>,
    name: Arc<str>,
    id: StoreId,
    known: watch::Sender<KnownReplicas>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct KnownReplicas {
    rank: LeaderRank,
    leader: Option<NodeId>,
    replicas: Vec<NodeId>,
}

impl StoreClient {
    /// A client that finds the replicas at its first call.
    pub fn new(network: Arc<dyn Network>, name: &str, id: StoreId) -> Self {
        Self { network, name: name.into(), id, known: watch::Sender::default() }
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The store's id.
    pub fn id(&self) -> StoreId {
        self.id
    }

    /// The last leader that it has heard of.
    pub fn leader(&self) -> Option<NodeId> {
        self.known.borrow().leader
    }

    /// Takes note of what the replica on a node has said, if it is of this store and is news.
    pub fn learn(&self, from: NodeId, description: &ReplicaDescription) {
        let ReplicaDescription { store, rank, leader, replicas, .. } = description;
        if *store != Some(self.id) {
            return;
        }
        self.known.send_if_modified(|known| {
            let is_news = match leader {
                Some(leader) => *rank > known.rank || (*rank == known.rank && *leader == from),
                None => rank.epoch > known.rank.epoch || known.replicas.is_empty(),
            };
            let rank = LeaderRank { term: leader.map_or(0, |_| rank.term), ..*rank };
            let news = KnownReplicas { rank, leader: *leader, replicas: replicas.clone() };
            is_news && rank >= known.rank && mem::replace(known, news) != *known
        });
    }

    /// As [`call`](Self::call), but it gives up after `timeout` without progress.
    pub async fn call_within(&self, call: &Call, timeout: Duration) -> Result<Answer, CallError> {
        let progress = TransferProgress::default();
        tokio::select! {
            biased;
            answer = self.call(call, &progress) => answer,
            () = progress.stalled(timeout, self.network.timing().heartbeat * 2) => Err(CallError::Timeout),
        }
    }

    /// Repeats a call until a leader answers it, however long that takes.
    pub async fn call(
        &self,
        call: &Call,
        progress: &TransferProgress,
    ) -> Result<Answer, CallError> {
        let (mut changes, mut was_sent) = (self.known.subscribe(), false);
        loop {
            let (known, has_failed) = (changes.borrow_and_update().clone(), Notify::new());
            tokio::select! {
                biased;
                answer = self.call_leader(&known, (call, &mut was_sent), progress, &has_failed) => return answer,
                _ = changes.changed() => {}
                never = self.watch_replicas(&known) => match never {},
                never = self.search_ring(&has_failed) => match never {},
            }
        }
    }

    /// If the leader cannot be reached, every second attempt goes through another replica.
    async fn call_leader(
        &self,
        known: &KnownReplicas,
        (call, was_sent): (&Call, &mut bool),
        progress: &TransferProgress,
        has_failed: &Notify,
    ) -> Result<Answer, CallError> {
        let Some(leader) = known.leader else {
            has_failed.notify_one();
            return pending().await;
        };
        let mut others = known.replicas.iter().copied().filter(|it| *it != leader).cycle();
        let (mut target, mut pause) = (leader, FIRST_PAUSE);
        loop {
            let (service, id, should_forward) = (call.service, call.id, target != leader);
            let (store, is_repeat) = (self.id, mem::replace(was_sent, true));
            let header = encode(&Request::Call { store, service, id, should_forward, is_repeat });
            let request = [header].into_iter().chain(call.body.iter().cloned()).collect();
            let response =
                self.network.call((target, &self.name), Lane::Client, request, progress.clone());
            target = match response.await.map(|response| decode(&response)) {
                Ok(Some((Response::Answer { epoch }, body))) => return Ok(Answer { epoch, body }),
                Ok(Some((Response::Refused(reason), _))) => return Err(CallError::Refused(reason)),
                Ok(None) => return Err(CallError::Refused("its answer cannot be read".into())),
                Ok(Some((Response::Description(description), _))) => {
                    self.learn(target, &description);
                    leader
                }
                Err(Unreachable) if target == leader => others.next().unwrap_or(leader),
                Err(Unreachable) => leader,
            };
            has_failed.notify_one();
            sleep(pause).await;
            pause = (pause * 2).min(self.network.timing().heartbeat);
        }
    }

    /// Most calls are answered before this begins to ask.
    async fn watch_replicas(&self, known: &KnownReplicas) -> Infallible {
        let heartbeat = self.network.timing().heartbeat;
        if known.leader.is_some() {
            sleep(heartbeat * 2).await;
        }
        let watch = |replica: NodeId| async move {
            loop {
                let request = vec![encode(&Request::AwaitLeader(known.rank))];
                let to = (replica, &*self.name);
                let response = self.network.call(to, Lane::Control, request, Default::default());
                if let Ok(Some((Response::Description(description), _))) =
                    response.await.map(|response| decode(&response))
                {
                    self.learn(replica, &description);
                }
                sleep(heartbeat * 2).await;
            }
        };
        let others = known.replicas.iter().copied().filter(|it| Some(*it) != known.leader);
        let _: Vec<Infallible> = join_all(others.map(watch)).await;
        pending().await
    }

    /// Finds the replicas that have moved or are new, once an attempt has failed.
    async fn search_ring(&self, has_failed: &Notify) -> Infallible {
        has_failed.notified().await;
        let heartbeat = self.network.timing().heartbeat;
        let mut pause = heartbeat;
        loop {
            let mut descriptions = describe_replicas(&*self.network);
            while let Some(description) = descriptions.next().await {
                description.iter().for_each(|(node, description)| self.learn(*node, description));
            }
            sleep(pause).await;
            pause = (pause * 2).min(heartbeat * 8);
        }
    }
}

impl std::fmt::Debug for StoreClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StoreClient").field("name", &self.name).field("id", &self.id).finish()
    }
}
