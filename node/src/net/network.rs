//! A node's connections to all its peers: dialling, accepting, replacing and closing them.
//!
//! Whatever waits does so in a task of its own, and reports back with one piece of [`News`]. No
//! call here waits on a peer.

mod knocking;

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use rootcast_engine::{Contact, NodeId, Settings, Time, Transmit};
use tokio::{sync::mpsc, time::timeout};

use super::{
    Admission, Receiver, Seeds, Tasks, Traffic,
    address::{canonical, remote},
    admission::{Admitted, Answer},
    connection::Connection,
    dial_back,
    endpoint::HandshakeError,
    handshakes::Handshakes,
    refusal::{Refusal, RefusalLog},
    route::Route,
};
use knocking::Knocked;

/// How long the peer with the higher id leaves a replaced connection for the other to retire.
const STANDBY: Duration = Duration::from_secs(3);
/// How long a closing node waits for its last frames to be acknowledged, and then for word of the
/// close to leave. Only a peer that does not answer makes it wait that long.
const LAST_FRAMES: Duration = Duration::from_millis(500);
const LAST_PACKETS: Duration = Duration::from_millis(20);
/// How many peers may be dialled at a time. Others name the addresses, and could name any number.
const MAX_DIALS: usize = 256;

enum News {
    Accepted(SocketAddr, Result<Option<Admitted>, HandshakeError>),
    Dialled(NodeId, SocketAddr, Result<Answer, HandshakeError>),
    Resolved {
        seed: usize,
        found: Vec<SocketAddr>,
    },
    Knocked {
        seed: usize,
        addr: SocketAddr,
        outcome: Result<Knocked, HandshakeError>,
    },
    /// A dialler decides last, so its refusal ends a connection that the other side has in use.
    Ended(NodeId, Option<(SocketAddr, Refusal)>),
}

pub(crate) struct Network<R> {
    admission: Arc<Admission<R>>,
    tasks: Tasks,
    traffic: Arc<Traffic>,
    max_frame: usize,
    routes: HashMap<NodeId, Route>,
    dials: usize,
    handshakes: Handshakes,
    refusals: RefusalLog,
    seeds: Arc<Seeds>,
    resolving: HashSet<usize>,
    knocking: HashSet<SocketAddr>,
    /// Bounded by the number of tasks, each of which reports once.
    news: mpsc::UnboundedReceiver<News>,
    reporter: mpsc::UnboundedSender<News>,
}

impl<R: Receiver> Network<R> {
    pub(crate) fn new(
        admission: Admission<R>,
        seeds: Arc<Seeds>,
        settings: &Settings,
        tasks: &Tasks,
    ) -> Self {
        let (reporter, news) = mpsc::unbounded_channel();
        Self {
            admission: Arc::new(admission),
            tasks: tasks.clone(),
            traffic: Arc::default(),
            max_frame: settings.max_frame,
            routes: HashMap::new(),
            dials: 0,
            handshakes: Handshakes::new(settings),
            refusals: RefusalLog::default(),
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
        let Some(addr) = addr.filter(|_| self.dials < MAX_DIALS) else { return };
        if !std::mem::replace(&mut self.routes.entry(id).or_default().dialling, true) {
            self.dials += 1;
            let admission = self.admission.clone();
            self.report(
                async move { News::Dialled(id, addr, admission.dial(addr, Some(id)).await) },
            );
        }
    }

    /// Closes the connection to a peer once what is queued has gone.
    pub(crate) fn disconnect(&mut self, peer: NodeId) {
        if let Some(route) = self.routes.get_mut(&peer) {
            route.retire();
        }
    }

    /// Waits for one thing to happen, and deals with it. Cancel-safe.
    pub(crate) async fn progress(&mut self) {
        tokio::select! {
            biased;
            Some(news) = self.news.recv() => self.handle(news),
            Some(incoming) = self.admission.endpoint.incoming() => self.accept(incoming),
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
        timeout(LAST_PACKETS, self.admission.endpoint.close()).await.ok();
    }

    fn accept(&mut self, incoming: quinn::Incoming) {
        if let Some(incoming) = self.handshakes.begin(incoming, &self.admission.endpoint) {
            let (admission, from) = (self.admission.clone(), canonical(incoming.remote_address()));
            self.report(async move { News::Accepted(from, admission.accept(incoming).await) });
        }
    }

    fn handle(&mut self, news: News) {
        match news {
            News::Accepted(from, outcome) => {
                self.handshakes.end();
                match outcome {
                    Ok(Some(admitted)) => self.adopt(admitted),
                    Ok(None) => {}
                    // Anyone can dial a member and say that it refuses.
                    Err(HandshakeError::Refused(_)) => {}
                    Err(error) => self.failed(from, error),
                }
            }
            News::Dialled(peer, addr, outcome) => {
                self.dials -= 1;
                match outcome {
                    Ok(Answer::Peer { admitted, .. }) => self.adopt(admitted),
                    Ok(Answer::Itself) => {}
                    Err(error) => self.failed(addr, error),
                }
                self.routes.entry(peer).or_default().end_dial();
                self.tidy(peer);
            }
            News::Resolved { seed, found } => {
                self.resolving.remove(&seed);
                found.into_iter().for_each(|addr| self.knock_at(seed, addr));
            }
            News::Knocked { seed, addr, outcome } => self.knocked(seed, addr, outcome),
            News::Ended(peer, refusal) => {
                self.traffic.lock().connections -= 1;
                self.tidy(peer);
                if let Some((address, refusal)) = refusal {
                    self.failed(address, HandshakeError::Refused(refusal));
                }
            }
        }
    }

    fn failed(&mut self, address: SocketAddr, error: HandshakeError) {
        match error {
            HandshakeError::Refused(refusal)
                if refusal.is_veto() && self.seeds.outlook().note_veto(address, &refusal) => {}
            HandshakeError::Refused(refusal) => self.refusals.received(address, &refusal),
            HandshakeError::Refusing(refusal) => self.refusals.given(address, &refusal),
            _ => tracing::debug!(%address, %error, "a handshake failed"),
        }
    }

    /// Takes a connection into use. Its frames are read only from here on, so whatever answers
    /// them finds a route.
    fn adopt(&mut self, Admitted { peer: run, quic, seat }: Admitted) {
        let (peer, address) = (run.id, remote(&quic));
        tracing::debug!(%peer, %address, side = ?quic.side(), "connected");
        let (outbox, replaced) = self.routes.entry(peer).or_default().add(address);
        match replaced {
            Some(replaced) if self.admission.endpoint.id() < peer => replaced.retire(),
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
        // A task of its own, so that it is not polled with every frame.
        self.tasks.spawn(dial_back::serve(self.admission.clone(), run, quic.clone()));
        let (receiver, traffic) = (self.admission.receiver.clone(), self.traffic.clone());
        let max_frame = self.max_frame;
        self.report(async move {
            let refusal =
                Connection { peer, quic, outbox, receiver, traffic, max_frame }.run().await;
            drop(seat);
            News::Ended(peer, refusal.map(|refusal| (address, refusal)))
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
