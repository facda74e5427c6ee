//! A node's connections to all its peers: dialling, accepting, replacing and closing them.
//!
//! Whatever waits does so in a task of its own, and reports back with one piece of [`News`]. No
//! call here waits on a peer.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use rootcast_engine::{Contact, NodeId, PeerState, Time, Transmit};
use tokio::{sync::mpsc, time::timeout};

use super::{
    Endpoint, Receiver, Seeds, Tasks, Traffic,
    address::canonical,
    connection::Connection,
    endpoint::{Established, HandshakeError},
    route::Route,
};

/// How long the peer with the higher id leaves a replaced connection for the other to retire.
const STANDBY: Duration = Duration::from_secs(3);
/// How long a closing node waits for its last frames to be acknowledged, and then for word of the
/// close to leave. Only a peer that does not answer makes it wait that long.
const LAST_FRAMES: Duration = Duration::from_millis(500);
const LAST_PACKETS: Duration = Duration::from_millis(20);
/// Handshakes with strangers that may be in progress. One more is ignored, and its sender retries.
const MAX_ACCEPTING: usize = 1024;

type Handshake = Result<Established, HandshakeError>;

enum News {
    Accepted(Handshake),
    Dialled(NodeId, Handshake),
    Resolved { seed: usize, found: Vec<SocketAddr> },
    Knocked { seed: usize, addr: SocketAddr, handshake: Handshake },
    Ended(NodeId),
}

pub(crate) struct Network<R> {
    endpoint: Endpoint,
    receiver: Arc<R>,
    tasks: Tasks,
    traffic: Arc<Traffic>,
    max_frame: usize,
    routes: HashMap<NodeId, Route>,
    accepting: usize,
    seeds: Arc<Seeds>,
    resolving: HashSet<usize>,
    knocking: HashSet<SocketAddr>,
    /// Bounded by the number of tasks, each of which reports once.
    news: mpsc::UnboundedReceiver<News>,
    reporter: mpsc::UnboundedSender<News>,
}

impl<R: Receiver> Network<R> {
    pub(crate) fn new(
        endpoint: Endpoint,
        seeds: Arc<Seeds>,
        receiver: Arc<R>,
        max_frame: usize,
        tasks: &Tasks,
    ) -> Self {
        let (reporter, news) = mpsc::unbounded_channel();
        Self {
            endpoint,
            receiver,
            tasks: tasks.clone(),
            traffic: Arc::default(),
            max_frame,
            routes: HashMap::new(),
            accepting: 0,
            seeds,
            resolving: HashSet::new(),
            knocking: HashSet::new(),
            news,
            reporter,
        }
    }

    pub(crate) fn traffic(&self) -> Arc<Traffic> {
        self.traffic.clone()
    }

    /// Queues a frame, and dials if there is no connection. One that has no way to go is dropped.
    pub(crate) fn send(&mut self, now: Time, transmit: Transmit) {
        let to = transmit.to;
        if let Some(route) = self.routes.get_mut(&to.id) {
            route.prune();
            if route.is_connected() {
                return route.send(now, transmit);
            }
        }
        self.dial(to);
        if let Some(route) = self.routes.get_mut(&to.id) {
            route.send(now, transmit);
        }
    }

    /// Makes a new connection to a member, unless one is being made. Any old one serves until then.
    pub(crate) fn dial(&mut self, Contact { id, addr }: Contact) {
        let Some(addr) = addr else { return };
        if !std::mem::replace(&mut self.routes.entry(id).or_default().dialling, true) {
            let endpoint = self.endpoint.clone();
            self.report(async move { News::Dialled(id, endpoint.dial(addr, Some(id)).await) });
        }
    }

    /// Closes the connection to a peer once what is queued has gone.
    pub(crate) fn disconnect(&mut self, peer: NodeId) {
        if let Some(route) = self.routes.get_mut(&peer) {
            route.retire();
        }
    }

    /// Resolves the join addresses anew, and tells the receiver who answers at each.
    pub(crate) fn knock(&mut self) {
        for seed in 0..self.seeds.len() {
            if self.resolving.insert(seed) {
                let (seeds, endpoint) = (self.seeds.clone(), self.endpoint.clone());
                self.report(async move {
                    News::Resolved { seed, found: seeds.resolve(seed, &endpoint).await }
                });
            }
        }
    }

    /// Waits for one thing to happen, and deals with it. Cancel-safe.
    pub(crate) async fn progress(&mut self) {
        tokio::select! {
            biased;
            Some(news) = self.news.recv() => self.handle(news),
            Some(incoming) = self.endpoint.incoming() => self.accept(incoming),
        }
    }

    /// Gives queued frames a moment to arrive, and closes every connection.
    pub(crate) async fn close(&mut self) {
        let emptied = async {
            while self.traffic.counts().connections > 0
                || self.routes.values().any(Route::is_waiting)
            {
                self.routes.values_mut().for_each(Route::retire);
                if let Some(news) = self.news.recv().await {
                    self.handle(news);
                }
            }
        };
        timeout(LAST_FRAMES, emptied).await.ok();
        timeout(LAST_PACKETS, self.endpoint.close()).await.ok();
    }

    fn accept(&mut self, incoming: quinn::Incoming) {
        if self.accepting >= MAX_ACCEPTING {
            return incoming.ignore();
        }
        self.accepting += 1;
        self.report(async move { News::Accepted(Established::accept(incoming).await) });
    }

    fn handle(&mut self, news: News) {
        match news {
            News::Accepted(handshake) => {
                self.accepting -= 1;
                match handshake {
                    Ok(established) => self.adopt(established),
                    Err(error) => tracing::debug!(%error, "an incoming handshake failed"),
                }
            }
            News::Dialled(peer, handshake) => {
                match handshake {
                    Ok(established) => self.adopt(established),
                    Err(error) => tracing::debug!(%peer, %error, "a dial failed"),
                }
                self.routes.entry(peer).or_default().end_dial();
                self.tidy(peer);
            }
            News::Resolved { seed, found } => {
                self.resolving.remove(&seed);
                found.into_iter().for_each(|addr| self.knock_at(seed, addr));
            }
            News::Knocked { seed, addr, handshake } => {
                self.knocking.remove(&addr);
                match handshake {
                    Ok(established) => {
                        let id = established.peer;
                        self.adopt(established);
                        self.seed_answered(seed, id, addr);
                    }
                    Err(error) => self.seeds.record(seed, error),
                }
            }
            News::Ended(peer) => {
                self.traffic.lock().connections -= 1;
                self.tidy(peer);
            }
        }
    }

    fn knock_at(&mut self, seed: usize, addr: SocketAddr) {
        // A connection to a peer that has fallen silent says nothing of who is at its address now.
        let answers = |id| matches!(self.receiver.peer_state(id), None | Some(PeerState::Alive));
        let mut routes = self.routes.iter();
        let known = routes.find(|(id, route)| route.address() == Some(addr) && answers(**id));
        if let Some((id, _)) = known {
            self.seed_answered(seed, *id, addr);
        } else if self.knocking.insert(addr) {
            let endpoint = self.endpoint.clone();
            self.report(async move {
                News::Knocked { seed, addr, handshake: endpoint.dial(addr, None).await }
            });
        }
    }

    fn seed_answered(&self, seed: usize, id: NodeId, addr: SocketAddr) {
        let who = if id == self.endpoint.id() { "this node itself" } else { "answered" };
        self.seeds.record(seed, who);
        self.receiver.seed_answered(Contact { id, addr: Some(addr) });
    }

    /// Takes a connection into use. Its frames are read only from here on, so whatever answers
    /// them finds a route.
    fn adopt(&mut self, Established { peer, connection: quic }: Established) {
        if peer == self.endpoint.id() {
            return;
        }
        let address = canonical(quic.remote_address());
        tracing::debug!(%peer, %address, side = ?quic.side(), "connected");
        let (outbox, replaced) = self.routes.entry(peer).or_default().add(address);
        match replaced {
            Some(replaced) if self.endpoint.id() < peer => replaced.retire(),
            Some(replaced) => {
                let newer = outbox.clone();
                self.tasks.spawn(async move {
                    if timeout(STANDBY, newer.retired()).await.is_err() {
                        replaced.retire();
                    }
                });
            }
            None => {}
        }

        self.traffic.lock().connections += 1;
        let (receiver, traffic) = (self.receiver.clone(), self.traffic.clone());
        let max_frame = self.max_frame;
        self.report(async move {
            Connection { peer, quic, outbox, receiver, traffic, max_frame }.run().await;
            News::Ended(peer)
        });
    }

    fn tidy(&mut self, peer: NodeId) {
        if let Some(route) = self.routes.get_mut(&peer) {
            route.prune();
            if !route.is_connected() && !route.dialling {
                self.routes.remove(&peer);
            }
        }
    }

    fn report(&self, task: impl Future<Output = News> + Send + 'static) {
        let reporter = self.reporter.clone();
        // It fails only when the node has stopped.
        self.tasks.spawn(async move { drop(reporter.send(task.await)) });
    }
}

impl<R> Drop for Network<R> {
    fn drop(&mut self) {
        self.traffic.lock().connections = 0;
    }
}
