//! What a replica is doing, and how it answers requests meanwhile.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_store_client::{
    Lane, Network, Parts,
    wire::{CallId, LeaderRank, ReplicaDescription, Request, Response, StoreId, decode, encode},
};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, timeout},
};

use crate::{
    group::Group,
    lock,
    records::{Membership, ReplicaId, ReplicaNode},
    replication::{Addressee, RaftReceiver, RaftRequest, ReplicaRequest},
    service::ServiceCall,
};

/// For how many heartbeats an empty replica founds a store with nobody but the node that asked.
const RESERVATION_HEARTBEATS: u32 = 30;
/// For how many heartbeats a request for news of the leader is kept.
const WATCH_HEARTBEATS: u32 = 200;

#[derive(Clone)]
pub(super) enum Phase {
    Empty(Arc<EmptyReplica>),
    /// It has files of a store, and takes no part in it: it is starting, or they are of no use.
    Inactive(Option<StoreId>),
    Running(Arc<RunningReplica>),
}

pub(super) struct EmptyReplica {
    pub replica: ReplicaId,
    pub founds_with: u8,
    reservation: Mutex<Option<(NodeId, Instant)>>,
    /// Set by the first Raft request for this replica, which shows that it is one of a store's founders.
    pub invitation: watch::Sender<Option<FoundStore>>,
}

#[derive(Clone)]
pub(super) struct FoundStore {
    pub store: StoreId,
    pub epoch: u64,
    /// Set until the store has had a leader. Every founder syncs it as the first entry, together with the
    /// store's id, so that the others can elect a leader if any one is lost.
    pub founders: Option<Membership>,
}

impl EmptyReplica {
    pub fn new(replica: ReplicaId, founds_with: u8) -> Self {
        Self {
            replica,
            founds_with,
            reservation: Mutex::default(),
            invitation: watch::Sender::default(),
        }
    }

    /// Returns false if another founder has it.
    pub fn reserve(&self, founder: NodeId, heartbeat: Duration) -> bool {
        let (mut reservation, now) = (lock(&self.reservation), Instant::now());
        let is_free = reservation.is_none_or(|(holder, until)| holder == founder || until <= now);
        if is_free {
            *reservation = Some((founder, now + heartbeat * RESERVATION_HEARTBEATS));
        }
        is_free && self.invitation.borrow().is_none()
    }
}

pub(super) struct RunningReplica {
    pub group: Arc<Group>,
    pub receiver: RaftReceiver,
    pub calls: mpsc::Sender<ServiceCall>,
}

/// Answers the requests for one replica, in whichever phase it is.
pub(super) struct RequestHandler {
    pub name: String,
    pub network: Arc<dyn Network>,
    pub services: Vec<u8>,
    pub phase: watch::Sender<Phase>,
}

impl RequestHandler {
    pub fn own_node(&self) -> ReplicaNode {
        ReplicaNode { id: self.network.id(), name: self.network.name() }
    }

    pub fn heartbeat(&self) -> Duration {
        self.network.timing().heartbeat
    }

    pub fn running(&self) -> Option<Arc<RunningReplica>> {
        match &*self.phase.borrow() {
            Phase::Running(running) => Some(running.clone()),
            Phase::Empty(_) | Phase::Inactive(_) => None,
        }
    }

    pub async fn handle(&self, from: NodeId, request: Bytes) -> Parts {
        let response = match decode(&request) {
            None => Response::Refused("the request is malformed, or of a newer release".into()),
            Some((Request::Describe, _)) => self.describe(),
            Some((Request::AwaitLeader(known), _)) => {
                timeout(self.heartbeat() * WATCH_HEARTBEATS, self.await_leader(known)).await.ok();
                self.describe()
            }
            Some((Request::Replication, body)) => {
                let request = decode(&body).map(|(request, _)| request);
                let response = self.handle_replica(from, request).await;
                return vec![response.unwrap_or_else(|| encode(&None::<()>))];
            }
            Some((Request::Ask(service), question)) => {
                let answer = self.ask(service, question).await.unwrap_or_default();
                return vec![encode(&self.describe()), answer];
            }
            Some((Request::Call { store, service, id, should_forward, is_repeat }, body)) => {
                match self.call(store, (service, id, body), is_repeat, should_forward).await {
                    Some(response) => return response,
                    None => self.describe(),
                }
            }
        };
        vec![encode(&response)]
    }

    fn describe(&self) -> Response {
        let (name, services) = (self.name.clone(), self.services.clone());
        let named = ReplicaDescription { name, services, ..Default::default() };
        Response::Description(match &*self.phase.borrow() {
            Phase::Empty(empty) => {
                ReplicaDescription { founds_with: Some(empty.founds_with), ..named }
            }
            Phase::Inactive(store) => ReplicaDescription { store: *store, ..named },
            Phase::Running(running) => running.group.describe(),
        })
    }

    async fn await_leader(&self, known: LeaderRank) {
        let Some(running) = self.running() else { return };
        let has_news = |group: &Group| {
            let description = group.describe();
            description.leader.is_some() && description.rank > known
        };
        running.group.until(has_news).await;
    }

    async fn ask(&self, number: u8, question: Bytes) -> Option<Bytes> {
        let group = self.running()?.group.clone();
        let service = group.services.iter().find(|it| it.number() == number)?.clone();
        Some(service.answer_locally(group.local_state(number), question).await)
    }

    /// `None` if this replica cannot answer for the store now.
    async fn call(
        &self,
        store: StoreId,
        (service, id, body): (u8, Option<CallId>, Bytes),
        is_repeat: bool,
        should_forward: bool,
    ) -> Option<Parts> {
        let running = self.running().filter(|running| running.group.store == store)?;
        let group = &running.group;
        if group.own_term().is_none() {
            let leader = group.describe().leader.filter(|_| should_forward)?;
            let header = Request::Call { store, service, id, should_forward: false, is_repeat };
            let request = vec![encode(&header), body];
            let response =
                self.network.call((leader, &self.name), Lane::Client, request, Default::default());
            let response = response.await.ok()?;
            return (!matches!(decode(&response)?.0, Response::Description(_)))
                .then(|| vec![response]);
        }
        let (responder, answer) = oneshot::channel();
        let call = ServiceCall { service, id, is_repeat, body, outcome: None, responder };
        running.calls.send(call).await.ok()?;
        Some(match answer.await.ok()? {
            Ok(answer) => {
                [vec![encode(&Response::Answer { epoch: group.identity.epoch })], answer].concat()
            }
            Err(reason) => vec![encode(&Response::Refused(reason))],
        })
    }

    async fn handle_replica(&self, from: NodeId, request: Option<ReplicaRequest>) -> Option<Bytes> {
        let phase = self.phase.borrow().clone();
        match (request?, phase) {
            (ReplicaRequest::Reserve, Phase::Empty(empty)) => {
                let is_reserved = empty.reserve(from, self.heartbeat());
                is_reserved.then(|| encode(&Some((empty.replica, self.own_node()))))
            }
            (ReplicaRequest::Raft(to, request), Phase::Empty(empty))
                if to.replica == empty.replica =>
            {
                let founders = match &request {
                    RaftRequest::Vote { founders, .. } => founders.clone(),
                    _ => None,
                };
                let found = FoundStore { store: to.store, epoch: to.epoch, founders };
                empty.invitation.send_modify(|invitation| _ = invitation.get_or_insert(found));
                let mut phases = self.phase.subscribe();
                let started = phases.wait_for(|phase| matches!(phase, Phase::Running(_)));
                timeout(self.heartbeat() * 5, async { started.await.map(drop) })
                    .await
                    .ok()?
                    .ok()?;
                self.handle_raft(to, request).await
            }
            (ReplicaRequest::Raft(to, request), _) => self.handle_raft(to, request).await,
            (ReplicaRequest::Identify, Phase::Running(running)) => {
                Some(encode(&Some(running.group.addressee())))
            }
            (ReplicaRequest::Reserve | ReplicaRequest::Identify, _) => None,
        }
    }

    async fn handle_raft(&self, to: Addressee, request: RaftRequest) -> Option<Bytes> {
        let running = self.running()?;
        if to == running.group.addressee() { running.receiver.handle(request).await } else { None }
    }
}
