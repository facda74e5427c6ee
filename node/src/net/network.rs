//! A node's connections to all its peers: dialling, accepting, replacing and closing them.
//!
//! Each operation that waits runs in a task of its own, and reports back with one [`NetworkEvent`].
//! No call here waits on a peer.

mod seed_dialling;

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use rootcast_engine::{
    Contact, NodeId, PathReport, Settings, Time, Transmit, admission::AdmissionRefusal,
};
use tokio::{sync::mpsc, time::timeout};

use super::{
    Admission, Channels, FrameHandler, Seeds, Tasks, TrafficMeter,
    address::{canonical, remote},
    admission::{AcceptResult, Admitted, DialResult},
    connection::{Connection, MAX_SEND_WINDOW},
    handshakes::HandshakeLimiter,
    own_ip::{IpChange, OwnIp},
    peer_connections::PeerConnections,
    peer_requests,
    redials::Redials,
    refusal::{HandshakeError, RefusalLog},
    rotation::close_if_revoked,
};
use seed_dialling::SeedDialResult;

/// How long the peer with the higher id leaves a replaced connection for the other to retire.
const RETIRE_DELAY: Duration = Duration::from_secs(3);
/// How long a closing node waits for its last frames to leave, and then for its close packets. The
/// engine has had every ack that it needs by then, so a far peer's round trip is not waited for.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(30);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(20);
/// How many peers may be dialled at a time. Other nodes supply the addresses, and could supply any
/// number.
const MAX_DIALS: usize = 256;

enum NetworkEvent {
    Accepted(SocketAddr, Result<AcceptResult, HandshakeError>),
    Dialled(NodeId, SocketAddr, Result<DialResult, HandshakeError>),
    Resolved {
        seed: usize,
        found: Vec<SocketAddr>,
    },
    SeedDialled {
        seed: usize,
        addr: SocketAddr,
        outcome: Result<SeedDialResult, HandshakeError>,
    },
    /// A dialler decides last, so its refusal ends a connection that the other side has in use.
    Ended(NodeId, Option<(SocketAddr, AdmissionRefusal)>),
}

pub(crate) struct QuicNetwork<R> {
    admission: Arc<Admission<R>>,
    channels: Arc<Channels<R>>,
    tasks: Tasks,
    traffic: Arc<TrafficMeter>,
    max_frame: usize,
    peers: HashMap<NodeId, PeerConnections>,
    /// The connections whose tasks run, retired ones included.
    quics: HashMap<NodeId, Vec<quinn::Connection>>,
    dials: usize,
    redials: Redials,
    /// Only for a member that listens on every address, and advertises none.
    own_ip: Option<OwnIp>,
    handshakes: HandshakeLimiter,
    refusals: RefusalLog,
    seeds: Arc<Seeds>,
    resolving: HashSet<usize>,
    dialling_seeds: HashSet<SocketAddr>,
    /// Bounded by the number of tasks, each of which reports once.
    events: mpsc::UnboundedReceiver<NetworkEvent>,
    event_sender: mpsc::UnboundedSender<NetworkEvent>,
}

impl<R: FrameHandler> QuicNetwork<R> {
    pub(crate) fn new(
        admission: Admission<R>,
        seeds: Arc<Seeds>,
        settings: &Settings,
        tasks: &Tasks,
    ) -> Self {
        let (event_sender, events) = mpsc::unbounded_channel();
        let endpoint = &admission.endpoint;
        let is_wildcard = endpoint.listens() && endpoint.local_addr().ip().is_unspecified();
        let admission = Arc::new(admission);
        Self {
            own_ip: (is_wildcard && seeds.advertised().is_none()).then(OwnIp::default),
            redials: Redials::default(),
            channels: Arc::new(Channels::new(&admission, settings, tasks)),
            admission,
            tasks: tasks.clone(),
            traffic: Arc::default(),
            max_frame: settings.max_frame,
            peers: HashMap::new(),
            quics: HashMap::new(),
            dials: 0,
            handshakes: HandshakeLimiter::new(settings),
            refusals: RefusalLog::default(),
            seeds,
            resolving: HashSet::new(),
            dialling_seeds: HashSet::new(),
            events,
            event_sender,
        }
    }

    pub(crate) fn traffic(&self) -> Arc<TrafficMeter> {
        self.traffic.clone()
    }

    pub(crate) fn channels(&self) -> Arc<Channels<R>> {
        self.channels.clone()
    }

    /// Queues a frame, and dials if there is no connection. If it cannot dial, the frame is dropped.
    pub(crate) fn send(&mut self, now: Time, transmit: Transmit) {
        let to = transmit.to;
        if let Some(connections) = self.peers.get_mut(&to.id) {
            connections.prune();
            if connections.is_connected() {
                return connections.send(now, transmit);
            }
        }
        self.dial(to);
        if let Some(connections) = self.peers.get_mut(&to.id) {
            connections.send(now, transmit);
        }
    }

    /// Makes a new connection to a member, unless one is being made. Any old one serves until then.
    pub(crate) fn dial(&mut self, Contact { id, addr }: Contact) {
        let Some(addr) = addr.filter(|_| self.dials < MAX_DIALS) else { return };
        let connections = self.peers.get(&id);
        if connections.is_some_and(|it| it.dialling) {
            return;
        }
        let has_connection = connections.is_some_and(PeerConnections::is_connected);
        let Some(effort) = self.redials.admit((addr, Some(id)), has_connection) else { return };
        self.peers.entry(id).or_default().dialling = true;
        self.dials += 1;
        let admission = self.admission.clone();
        self.spawn_reporting(async move {
            NetworkEvent::Dialled(id, addr, admission.dial(addr, Some(id), effort).await)
        });
    }

    /// Whether this member has a new IP address to announce.
    pub(crate) fn check_own_ip(&mut self, now: Time) -> Option<IpChange> {
        self.own_ip.as_mut()?.check(now)
    }

    /// What a peer's connections know, also of packets that complete no frame.
    pub(crate) fn path_to(&self, peer: NodeId) -> PathReport {
        let mut report = PathReport::default();
        for quic in self.quics.get(&peer).into_iter().flatten() {
            // QUIC frames are counted once their packet has been decrypted, so they cannot be forged.
            let (frames, queue_delay) =
                (quic.stats().frame_rx, quic.rtt().saturating_sub(quic.min_rtt()));
            report.packets += frames.acks + frames.stream + frames.ping;
            report.queue_delay = report.queue_delay.max(queue_delay);
        }
        report
    }

    /// Closes the connection to a peer once what is queued has gone.
    pub(crate) fn disconnect(&mut self, peer: NodeId) {
        if let Some(connections) = self.peers.get_mut(&peer) {
            connections.retire();
        }
    }

    /// Handles the next task's report or incoming connection. Cancel-safe.
    pub(crate) async fn progress(&mut self) {
        tokio::select! {
            biased;
            Some(event) = self.events.recv() => self.handle(event),
            Some(incoming) = self.admission.endpoint.incoming() => self.accept(incoming),
        }
    }

    /// Gives queued frames a moment to arrive, and closes every connection.
    pub(crate) async fn close(&mut self) {
        let emptied = async {
            while self.traffic.counts().connections > 0
                || self.peers.values().any(PeerConnections::is_waiting)
            {
                self.peers.values_mut().for_each(PeerConnections::retire);
                if let Some(event) = self.events.recv().await {
                    self.handle(event);
                }
            }
        };
        timeout(DRAIN_TIMEOUT, emptied).await.ok();
        timeout(CLOSE_TIMEOUT, self.admission.endpoint.close()).await.ok();
    }

    fn accept(&mut self, incoming: quinn::Incoming) {
        if let Some(incoming) = self.handshakes.begin(incoming, &self.admission.endpoint) {
            let (admission, from) = (self.admission.clone(), canonical(incoming.remote_address()));
            self.spawn_reporting(async move {
                NetworkEvent::Accepted(from, admission.accept(incoming).await)
            });
        }
    }

    fn handle(&mut self, event: NetworkEvent) {
        match event {
            NetworkEvent::Accepted(from, outcome) => {
                self.handshakes.end();
                match outcome {
                    Ok(AcceptResult::Frames(admitted)) => self.start_connection(admitted),
                    Ok(AcceptResult::Channel(admitted)) => self.channels.accept(admitted),
                    Ok(AcceptResult::Finished) => {}
                    // A dialler's refusal is ignored, since anyone can dial a member and send one.
                    Err(HandshakeError::Refused(_)) => {}
                    Err(error) => self.failed(from, error),
                }
            }
            NetworkEvent::Dialled(peer, addr, outcome) => {
                self.dials -= 1;
                match outcome {
                    Ok(DialResult::Peer { admitted, .. }) => self.start_connection(admitted),
                    Ok(DialResult::Itself) => {}
                    Err(HandshakeError::Silent) => self.redials.note_silence((addr, Some(peer))),
                    Err(error) => self.failed(addr, error),
                }
                self.peers.entry(peer).or_default().end_dial();
                self.remove_if_unused(peer);
            }
            NetworkEvent::Resolved { seed, found } => {
                self.resolving.remove(&seed);
                found.into_iter().for_each(|addr| self.dial_seed(seed, addr));
            }
            NetworkEvent::SeedDialled { seed, addr, outcome } => {
                self.handle_seed_dial(seed, addr, outcome)
            }
            NetworkEvent::Ended(peer, refusal) => {
                self.traffic.lock().connections -= 1;
                if let Entry::Occupied(mut quics) = self.quics.entry(peer) {
                    quics.get_mut().retain(|quic| quic.close_reason().is_none());
                    if quics.get().is_empty() {
                        quics.remove();
                    }
                }
                self.remove_if_unused(peer);
                if let Some((address, refusal)) = refusal {
                    self.failed(address, HandshakeError::Refused(refusal));
                }
            }
        }
    }

    fn failed(&mut self, address: SocketAddr, error: HandshakeError) {
        match error {
            HandshakeError::Refused(refusal) => {
                let by = address.to_string();
                if !self.seeds.update_join(|status, _| status.handle_refusal(by, &refusal)) {
                    self.refusals.received(address, &refusal);
                }
            }
            HandshakeError::Refusing(refusal) => self.refusals.given(address, &refusal),
            _ => tracing::debug!(%address, %error, "a handshake failed"),
        }
    }

    /// Takes a connection into use. Its frames are read only from here on, so whatever answers them
    /// finds the connection.
    fn start_connection(&mut self, admitted: Admitted) {
        let Admitted { peer: remote_peer, quic, permit, name, common_secrets } = admitted;
        let (peer, address) = (remote_peer.id, remote(&quic));
        tracing::debug!(%peer, name, %address, side = ?quic.side(), "connected");
        self.admission.handler.set_peer_name(peer, &name);
        self.redials.note_answer(address, peer);
        self.own_ip.iter_mut().for_each(|own_ip| own_ip.note_peer(address));
        let (queues, replaced) = self.peers.entry(peer).or_default().add(address);
        match replaced {
            Some(replaced) if self.admission.endpoint.id() < peer => replaced.retire(),
            Some(replaced) => {
                let newer = queues.clone();
                self.tasks.spawn(async move {
                    if timeout(RETIRE_DELAY, newer.retired()).await.is_err() {
                        replaced.retire();
                    }
                });
            }
            None => {}
        }

        self.traffic.lock().connections += 1;
        self.quics.entry(peer).or_default().push(quic.clone());
        // A task of its own, so that it is not polled with every frame.
        let (admission, served) = (self.admission.clone(), quic.clone());
        self.tasks.spawn(async move {
            let (secrets, wait) =
                (admission.secrets.subscribe(), admission.endpoint.dial_timeout() * 2);
            tokio::select! {
                () = close_if_revoked(&served, common_secrets, secrets, wait) => {}
                () = peer_requests::serve(admission, remote_peer, served.clone()) => {}
            }
        });
        let (handler, traffic) = (self.admission.handler.clone(), self.traffic.clone());
        let (max_frame, send_window) = (self.max_frame, MAX_SEND_WINDOW.into());
        self.spawn_reporting(async move {
            let connection = Connection {
                peer,
                name,
                is_member: !remote_peer.is_guest,
                quic,
                queues,
                handler,
                traffic,
                max_frame,
                send_window,
            };
            let refusal = connection.run().await;
            drop(permit);
            NetworkEvent::Ended(peer, refusal.map(|refusal| (address, refusal)))
        });
    }

    fn remove_if_unused(&mut self, peer: NodeId) {
        if let Some(connections) = self.peers.get_mut(&peer) {
            connections.prune();
            if !connections.is_connected() && !connections.dialling {
                self.peers.remove(&peer);
            }
        }
    }

    fn spawn_reporting(&self, task: impl Future<Output = NetworkEvent> + Send + 'static) {
        let event_sender = self.event_sender.clone();
        // It fails only when the node has stopped.
        self.tasks.spawn(async move { drop(event_sender.send(task.await)) });
    }
}

impl<R> Drop for QuicNetwork<R> {
    fn drop(&mut self) {
        self.traffic.lock().connections = 0;
    }
}
