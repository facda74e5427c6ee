//! A store whose replicas share one state in memory, and whose leader the test appoints.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use futures_util::future::{BoxFuture, try_join_all};
use rootcast::{Bytes, Node, internal::*};
use rootcast_engine::{NodeId, Pattern};
use rootcast_store_client::{
    Parts, Serving,
    append::{APPEND, AppendHeader, AppendOutcome, AppendedMessage, OutcomeRun, STREAM_SERVICE},
    wire::{CallId, LeaderRank, ReplicaDescription, Request, Response, StoreId, decode, encode},
};
use tokio::sync::watch;

use crate::cluster::with_timeout;

pub struct FakeStore {
    name: String,
    replicas: Vec<NodeId>,
    leadership: watch::Sender<(LeaderRank, Option<NodeId>)>,
    /// While it is false, appends wait.
    pub is_answering: watch::Sender<bool>,
    state: Mutex<StoreState>,
}

#[derive(Default)]
pub struct StoreState {
    streams: Vec<(String, Vec<Pattern>)>,
    keys: HashMap<String, Vec<u8>>,
    answers: HashMap<u128, (u64, Bytes)>,
    pub is_full: bool,
    /// The topic and the payload of each message that was stored.
    pub log: Vec<(String, Vec<u8>)>,
    /// What publishers have reported, each with the length of the log then.
    pub missed: Vec<(usize, String, Option<u64>)>,
    pub longest_append: usize,
}

impl FakeStore {
    /// The first node leads.
    pub async fn serve(name: &str, nodes: &[Node]) -> (Arc<Self>, Vec<Serving>) {
        let replicas = Vec::from_iter(nodes.iter().map(|node| raw_node_id(node.id())));
        let leadership = watch::Sender::new((LeaderRank { epoch: 0, term: 1 }, Some(replicas[0])));
        let (name, is_answering, state) = (name.into(), watch::Sender::new(true), Mutex::default());
        let store = Arc::new(Self { name, replicas, leadership, is_answering, state });
        let serving = nodes.iter().map(|node| {
            let (this, me) = (store.clone(), raw_node_id(node.id()));
            let handler = move |_, request| -> BoxFuture<'static, Parts> {
                Box::pin(this.clone().answer(me, request))
            };
            store_network(node).serve(&store.name, Arc::new(handler))
        });
        let serving = with_timeout(try_join_all(serving)).await.unwrap();
        (store, serving)
    }

    fn id(&self) -> StoreId {
        StoreId(self.name.bytes().fold(0, |id, byte| id << 8 | u128::from(byte)))
    }

    pub fn state(&self) -> MutexGuard<'_, StoreState> {
        self.state.lock().unwrap()
    }

    pub async fn create(
        &self,
        nodes: &[Node],
        stream: &str,
        patterns: &[&str],
    ) -> Vec<StreamAnnouncement> {
        let parsed = patterns.iter().map(|it| Pattern::new(it).unwrap()).collect();
        self.state().streams.push((stream.into(), parsed));
        let patterns = Vec::from_iter(patterns.iter().map(ToString::to_string));
        let announce = |node| announce_stream(node, (&self.name, self.id()), stream, &patterns);
        with_timeout(try_join_all(nodes.iter().map(announce))).await.unwrap()
    }

    pub fn elect(&self, leader: &Node) {
        self.leadership.send_modify(|(rank, it)| {
            (rank.term, *it) = (rank.term + 1, Some(raw_node_id(leader.id())));
        });
    }

    async fn answer(self: Arc<Self>, me: NodeId, request: Bytes) -> Parts {
        match decode(&request).unwrap() {
            (Request::AwaitLeader(known), _) => {
                self.leadership.subscribe().wait_for(|(rank, _)| *rank > known).await.ok();
            }
            (Request::Call { store, service, id, .. }, body) => {
                assert_eq!((store, service, body[0]), (self.id(), STREAM_SERVICE, APPEND));
                self.is_answering.subscribe().wait_for(|it| *it).await.ok();
                if self.leadership.borrow().1 == Some(me) {
                    let answer = self.state().append(id.unwrap(), &body[1..]);
                    return vec![encode(&Response::Answer { epoch: 0 }), answer];
                }
            }
            (Request::Describe | Request::Replication | Request::Ask(_), _) => {}
        }
        let ((rank, leader), replicas) = (*self.leadership.borrow(), self.replicas.clone());
        let (name, store) = (self.name.clone(), Some(self.id()));
        let description =
            ReplicaDescription { name, store, rank, leader, replicas, ..Default::default() };
        vec![encode(&Response::Description(description))]
    }
}

impl StoreState {
    fn append(&mut self, id: CallId, body: &[u8]) -> Bytes {
        if let Some((number, answer)) = self.answers.get(&id.caller).filter(|it| it.0 >= id.number)
        {
            assert_eq!(*number, id.number);
            return answer.clone();
        }
        self.longest_append = self.longest_append.max(body.len());
        let (header, mut rest) = postcard::take_from_bytes::<AppendHeader>(body).unwrap();
        let position = self.log.len();
        self.missed.extend(header.missed.into_iter().map(|(name, count)| (position, name, count)));
        let mut runs = Vec::<OutcomeRun>::new();
        while !rest.is_empty() {
            let message;
            (message, rest) = postcard::take_from_bytes(rest).unwrap();
            match (self.store(message), runs.last_mut()) {
                (outcome, Some(last)) if last.outcome == outcome => last.count += 1,
                (outcome, _) => runs.push(OutcomeRun { count: 1, outcome }),
            }
        }
        self.answers.insert(id.caller, (id.number, encode(&runs)));
        encode(&runs)
    }

    fn store(&mut self, message: AppendedMessage<'_>) -> AppendOutcome {
        let AppendedMessage { topic, key, payload, .. } = message;
        let takes_it = |it: &&(_, Vec<Pattern>)| it.1.iter().any(|it| it.matches(topic));
        let Some((stream, _)) = self.streams.iter().find(takes_it) else {
            return AppendOutcome::NoStream;
        };
        match key.and_then(|key| self.keys.get(key)) {
            _ if self.is_full => AppendOutcome::StoreFull(stream.clone()),
            Some(first) if first == payload => AppendOutcome::Repeat,
            Some(_) => AppendOutcome::KeyReused(stream.clone()),
            None => {
                self.keys.extend(key.map(|key| (key.into(), payload.into())));
                self.log.push((topic.into(), payload.into()));
                AppendOutcome::Stored
            }
        }
    }
}
