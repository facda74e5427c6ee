//! The in-memory network. As on QUIC, a call outlasts a short outage, has no time limit while its peer
//! is alive, and fails once the peer has been silent for the doom time.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use rand::{RngExt, SeedableRng};
use rootcast_base::NodeId;
use rootcast_store_client::{
    CallHandler, Lane, Network, Parts, Serving, Timing, TransferProgress, Unreachable,
};
use tokio::{runtime::Handle, sync::mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::{HEARTBEAT, Random, TICKS_PER_HEARTBEAT};
use crate::lock;

const DOOM_TICKS: u64 = 15 * TICKS_PER_HEARTBEAT;
/// After so long a silence, the ring has forgotten a node, and a broadcast is complete without it.
const FORGET_TICKS: u64 = 2 * DOOM_TICKS;

type Response = Result<(NodeId, Bytes), Unreachable>;
/// A request, with its addressee unless it is a broadcast.
type Outgoing = (Option<NodeId>, Bytes, mpsc::UnboundedSender<Response>);

/// One process's access to the network.
pub struct Endpoint {
    node: NodeId,
    runtime: Handle,
    outbox: Mutex<Vec<Outgoing>>,
    handler: Arc<Mutex<Option<CallHandler>>>,
}

struct StopServing(Arc<Mutex<Option<CallHandler>>>);

impl Drop for StopServing {
    fn drop(&mut self) {
        lock(&self.0).take();
    }
}

impl Endpoint {
    fn send(&self, to: Option<NodeId>, request: Bytes) -> BoxStream<'static, Response> {
        let (sender, mut responses) = mpsc::unbounded_channel();
        lock(&self.outbox).push((to, request, sender));
        stream::poll_fn(move |context| responses.poll_recv(context)).boxed()
    }
}

impl Network for Endpoint {
    fn id(&self) -> NodeId {
        self.node
    }

    fn name(&self) -> String {
        self.node.to_string()
    }

    fn timing(&self) -> Timing {
        Timing { heartbeat: HEARTBEAT, stall_timeout: Duration::from_secs(30) }
    }

    fn call(
        &self,
        (to, _): (NodeId, &str),
        _: Lane,
        request: Parts,
        _: TransferProgress,
    ) -> BoxFuture<'static, Result<Bytes, Unreachable>> {
        let mut responses = self.send(Some(to), request.concat().into());
        Box::pin(async move { Ok(responses.next().await.ok_or(Unreachable)??.1) })
    }

    fn broadcast(&self, request: Bytes) -> BoxStream<'static, Response> {
        self.send(None, request)
    }

    fn serve(&self, _: &str, handler: CallHandler) -> BoxFuture<'static, Result<Serving, String>> {
        *lock(&self.handler) = Some(handler);
        let serving: Serving = Box::new(StopServing(self.handler.clone()));
        Box::pin(async { Ok(serving) })
    }
}

/// The last process that was started at an address.
struct Attachment {
    endpoint: Arc<Endpoint>,
    started: u64,
    /// Since when it is stopped or paused.
    silent_since: Option<u64>,
}

struct OpenCall {
    from: usize,
    /// `None` if no process has the node's id.
    to: Option<usize>,
    node: NodeId,
    stage: Stage,
    /// When the message of this stage arrives.
    due: u64,
    heard_at: u64,
    responder: mpsc::UnboundedSender<Response>,
}

enum Stage {
    Request(Bytes),
    Handling(AbortOnDropHandle<Parts>),
    Response(Bytes),
    Failing,
}

/// The links between addresses, and all calls on them. Its times are in ticks.
pub struct Links {
    attachments: BTreeMap<usize, Attachment>,
    /// Each direction that carries nothing, and since when.
    cuts: BTreeMap<(usize, usize), u64>,
    calls: Vec<OpenCall>,
    random: Random,
    now: u64,
    pub max_delay: u64,
    /// The share of messages that are lost with their call, and also of those that come very late.
    pub loss: f64,
}

impl Links {
    pub fn new(seed: u64) -> Self {
        let (attachments, cuts, calls) = Default::default();
        let random = Random::seed_from_u64(seed);
        Self { attachments, cuts, calls, random, now: 0, max_delay: 1, loss: 0.0 }
    }

    pub fn attach(&mut self, address: usize, node: NodeId, runtime: &Handle) -> Arc<Endpoint> {
        let (outbox, handler) = Default::default();
        let endpoint = Arc::new(Endpoint { node, runtime: runtime.clone(), outbox, handler });
        let attachment =
            Attachment { endpoint: endpoint.clone(), started: self.now, silent_since: None };
        self.attachments.insert(address, attachment);
        endpoint
    }

    pub fn set_silent(&mut self, address: usize, is_silent: bool) {
        if let Some(Attachment { silent_since, .. }) = self.attachments.get_mut(&address) {
            *silent_since = is_silent.then(|| silent_since.unwrap_or(self.now));
        }
    }

    pub fn cut(&mut self, from: usize, to: usize) {
        if from != to {
            self.cuts.entry((from, to)).or_insert(self.now);
        }
    }

    pub fn mend(&mut self) {
        self.cuts.clear();
    }

    pub fn step(&mut self) {
        self.now += 1;
        let take = |(from, it): (&usize, &Attachment)| {
            let (from, mut outbox) = (*from, std::mem::take(&mut *lock(&it.endpoint.outbox)));
            // The order in which a process's tasks have run is not all from the seed.
            outbox.sort_by_key(|(to, request, _)| (*to, request.clone()));
            outbox.into_iter().map(move |request| (from, request))
        };
        for (from, (node, request, responder)) in
            Vec::from_iter(self.attachments.iter().flat_map(take))
        {
            for (to, node) in self.addressees(from, node) {
                let (stage, due) = self.transmit(Stage::Request(request.clone()));
                let (heard_at, responder) = (self.now, responder.clone());
                self.calls.push(OpenCall { from, to, node, stage, due, heard_at, responder });
            }
        }
        let mut calls = std::mem::take(&mut self.calls);
        calls.retain_mut(|call| self.advance(call));
        self.calls = calls;
    }

    fn addressees(&self, from: usize, node: Option<NodeId>) -> Vec<(Option<usize>, NodeId)> {
        let all = self.attachments.iter().map(|(address, it)| (*address, it.endpoint.node));
        match node {
            Some(node) => vec![(all.into_iter().find(|it| it.1 == node).map(|it| it.0), node)],
            None => {
                all.filter(|it| self.is_listed(from, it.0)).map(|it| (Some(it.0), it.1)).collect()
            }
        }
    }

    /// Whether one node's view of the ring has a replica on another.
    fn is_listed(&self, from: usize, to: usize) -> bool {
        let (caller, other) = (&self.attachments[&from], &self.attachments[&to]);
        let cuts = [(from, to), (to, from)].map(|link| self.cuts.get(&link).copied());
        match cuts.into_iter().chain([other.silent_since]).flatten().min() {
            Some(since) => {
                since > caller.started.max(other.started) && self.now < since + FORGET_TICKS
            }
            None => lock(&other.endpoint.handler).is_some(),
        }
    }

    fn transmit(&mut self, message: Stage) -> (Stage, u64) {
        let (stage, max_delay) = match self.random.random::<f64>() {
            draw if draw < self.loss => (Stage::Failing, DOOM_TICKS),
            draw if draw < 2.0 * self.loss => (message, DOOM_TICKS),
            _ => (message, self.max_delay),
        };
        (stage, self.now + self.random.random_range(0..=max_delay))
    }

    /// Returns whether the call is still open.
    fn advance(&mut self, call: &mut OpenCall) -> bool {
        let is_awake = |to: &usize| {
            let peer = &self.attachments[to];
            peer.silent_since.is_none() && peer.endpoint.node == call.node
        };
        let peer = call.to.filter(is_awake);
        let can_send = peer.filter(|to| !self.cuts.contains_key(&(call.from, *to)));
        let can_receive = peer.filter(|to| !self.cuts.contains_key(&(*to, call.from)));
        if can_send.and(can_receive).is_some() {
            call.heard_at = self.now;
        }
        let is_due = call.due <= self.now;
        let response = match &mut call.stage {
            _ if call.heard_at + DOOM_TICKS < self.now => Err(Unreachable),
            Stage::Failing if is_due => Err(Unreachable),
            Stage::Response(response) if is_due && can_receive.is_some() => {
                Ok((call.node, response.clone()))
            }
            // It arrives even if its caller has gone meanwhile.
            Stage::Request(request) => {
                if let Some(to) = can_send.filter(|_| is_due) {
                    let [caller, peer] = [call.from, to].map(|it| &self.attachments[&it].endpoint);
                    call.stage = lock(&peer.handler).as_ref().map_or(Stage::Failing, |handler| {
                        let handling = peer.runtime.spawn(handler(caller.node, request.clone()));
                        Stage::Handling(AbortOnDropHandle::new(handling))
                    });
                }
                return true;
            }
            Stage::Handling(handling) if handling.is_finished() => {
                let response = handling.now_or_never().and_then(Result::ok);
                let response = response.map(|parts| Stage::Response(parts.concat().into()));
                (call.stage, call.due) = self.transmit(response.unwrap_or(Stage::Failing));
                return self.advance(call);
            }
            _ => return !call.responder.is_closed(),
        };
        call.responder.send(response).ok();
        false
    }
}
