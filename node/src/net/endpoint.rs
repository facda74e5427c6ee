//! A node's one UDP socket, the QUIC parameters on it, and handshakes in both directions.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use quinn::{
    AckFrequencyConfig, ClientConfig, Connection, EndpointConfig, Incoming, MtuDiscoveryConfig,
    ServerConfig, TokioRuntime, TransportConfig, VarInt,
};
use quinn_proto::RandomConnectionIdGenerator;
use rootcast_engine::{NodeId, Settings};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::time::timeout;

use super::{
    NodeIdentity, Tasks,
    address::canonical,
    congestion::FlooredCubicFactory,
    connection::MAX_SEND_WINDOW,
    packet_size::{MAX_PACKET, PacketSizes},
    refusal::HandshakeError,
    strays::{StrayDetector, WatchedConnectionIds},
    tls::{self, Tls},
};
use crate::Error;

/// How much longer than an unused link a silent connection lasts, so that the engine ends it first.
const IDLE_MARGIN: Duration = Duration::from_secs(5);
/// A dial is given up after this many of the longest waits for an ack, within these bounds. QUIC
/// doubles its wait after each lost packet, so by then a fresh dial is quicker.
const DIAL_RESENDS: u32 = 6;
const MIN_DIAL_TIMEOUT: Duration = Duration::from_millis(1500);
const MAX_DIAL_TIMEOUT: Duration = Duration::from_secs(60);
/// quinn's 20 ms would tell only one of a restarted node's many peers at a time.
const RESET_INTERVAL: Duration = Duration::from_millis(1);
/// What quinn may hold of a dial that has not been looked at, beyond its first packet.
const INCOMING_BUFFER: u64 = 4 << 10;
/// How many such dials it may hold at least, so that a burst is not dropped unseen.
const MIN_INCOMING: usize = 64;
/// What a peer may send before it is admitted. It is the first congestion window, so costs no time.
const PRE_ADMISSION_WINDOW: u32 = 32 << 10;
const SERVER_NAME: &str = "rootcast";
const CONNECTION_ID_BYTES: usize = 4;
const SOCKET_BUFFER: usize = 4 << 20;
const STREAM_WINDOW: u32 = 2 << 20;

/// How many packets a dial may send before it has an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DialEffort {
    /// A lost first packet is sent again after 30 ms. On a long path that wastes a few packets.
    Full,
    OnePacket,
}

/// A connection, and who is proved to be at its other end.
type Handshake = Result<(NodeId, Connection), HandshakeError>;

async fn within(limit: Duration, handshake: quinn::Connecting) -> Handshake {
    let connection = timeout(limit, handshake).await.map_err(|_| HandshakeError::Silent)??;
    Ok((tls::peer_id(&connection).ok_or(HandshakeError::Anonymous)?, connection))
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    quic: quinn::Endpoint,
    id: NodeId,
    local_addr: SocketAddr,
    dial_timeout: Duration,
    tls: Tls,
    server: Option<ServerConfig>,
    idle_timeout: Duration,
    strays: Arc<StrayDetector>,
}

impl Endpoint {
    /// Binds `listen` and accepts connections there, or for a guest binds any port and accepts none.
    pub(crate) fn bind(
        listen: Option<SocketAddr>,
        identity: &NodeIdentity,
        settings: &Settings,
        tasks: &Tasks,
    ) -> Result<Self, Error> {
        let (tls, strays) = (Tls::new(identity), StrayDetector::new());
        let server = listen.map(|_| server_config(&tls, settings));
        let bind = |address| {
            let open = || {
                let socket = open_socket(address)?;
                let local_addr = socket.local_addr()?;
                let runtime = Arc::new(tasks.clone());
                let config = endpoint_config(identity, strays.clone());
                Ok((quinn::Endpoint::new(config, server.clone(), socket, runtime)?, local_addr))
            };
            open().map_err(|cause| Error::Bind { address, cause })
        };
        let (quic, local_addr) = match listen {
            Some(address) => bind(address)?,
            // Both IP versions where the host has them.
            None => bind((Ipv6Addr::UNSPECIFIED, 0).into())
                .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, 0).into()))?,
        };
        let dial_timeout = settings.max_resend_timeout.saturating_mul(DIAL_RESENDS);
        let dial_timeout = dial_timeout.clamp(MIN_DIAL_TIMEOUT, MAX_DIAL_TIMEOUT);
        let (id, idle_timeout) = (identity.id(), settings.idle_timeout.saturating_add(IDLE_MARGIN));
        Ok(Self { quic, id, local_addr, dial_timeout, tls, server, idle_timeout, strays })
    }

    pub(crate) fn strays(&self) -> Arc<StrayDetector> {
        self.strays.clone()
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    pub(super) fn id(&self) -> NodeId {
        self.id
    }

    pub(super) fn listens(&self) -> bool {
        self.server.is_some()
    }

    pub(super) fn dial_timeout(&self) -> Duration {
        self.dial_timeout
    }

    /// How many connections quinn keeps state for, in whatever stage.
    pub(super) fn connections(&self) -> usize {
        self.quic.open_connections()
    }

    /// Connects to `addr`, where `expected` must answer, or anyone if that is `None`.
    pub(super) async fn dial(
        &self,
        addr: SocketAddr,
        expected: Option<NodeId>,
        effort: DialEffort,
    ) -> Handshake {
        if !self.can_reach(addr) {
            return Err(HandshakeError::OtherFamily);
        }
        let config = self.client_config(addr, expected, effort);
        within(self.dial_timeout, self.quic.connect_with(config, addr, SERVER_NAME)?).await
    }

    /// Whether a peer answers a dial from a socket that it has never sent to.
    pub(super) async fn reaches_from_new_port(&self, addr: SocketAddr, peer: NodeId) -> bool {
        let dialling = async {
            let socket = UdpSocket::bind((self.local_addr.ip(), 0)).ok()?;
            let (config, runtime) = (EndpointConfig::default(), Arc::new(TokioRuntime));
            let quic = quinn::Endpoint::new(config, None, socket, runtime).ok()?;
            let config = self.client_config(addr, Some(peer), DialEffort::Full);
            within(self.dial_timeout, quic.connect_with(config, addr, SERVER_NAME).ok()?).await.ok()
        };
        dialling.await.is_some()
    }

    fn client_config(
        &self,
        addr: SocketAddr,
        expected: Option<NodeId>,
        effort: DialEffort,
    ) -> ClientConfig {
        let mut transport = self.transport_to(addr);
        if effort == DialEffort::OnePacket {
            // QUIC resends after three times this, which is after the dial's end.
            transport.initial_rtt(self.dial_timeout / 2);
        }
        let mut config = ClientConfig::new(Arc::new(self.tls.client(expected)));
        config.transport_config(transport.into());
        config
    }

    pub(super) async fn accept(&self, incoming: Incoming) -> Handshake {
        let mut config = self.server.clone().ok_or(HandshakeError::Silent)?;
        config.transport_config(self.transport_to(incoming.remote_address()).into());
        // A dialler counts as connected one flight before this side, so this side must wait longer.
        let handshake = within(self.dial_timeout * 3, incoming.accept_with(config.into())?).await;
        handshake.inspect_err(|error| self.strays.handle_failed_accept(error))
    }

    fn transport_to(&self, addr: SocketAddr) -> TransportConfig {
        transport(PacketSizes::to(addr), self.idle_timeout)
    }

    pub(super) fn can_reach(&self, addr: SocketAddr) -> bool {
        let dual_stack = self.local_addr.ip() == Ipv6Addr::UNSPECIFIED;
        dual_stack || canonical(addr).is_ipv4() == self.local_addr.is_ipv4()
    }

    pub(super) async fn incoming(&self) -> Option<Incoming> {
        self.quic.accept().await
    }

    /// Closes every connection, and waits until the peers have had time to hear of it.
    pub(super) async fn close(&self) {
        self.quic.close(VarInt::from_u32(0), b"");
        self.quic.wait_idle().await;
    }
}

/// Raises the flow-control and stream limits for a peer that has been admitted.
pub(super) fn raise_limits(quic: &Connection) {
    // Well above a stream's window, so that bulk can never use up control's.
    quic.set_receive_window(VarInt::from_u32(4 * STREAM_WINDOW));
    // So that the next exchange need not wait for the admission stream to be released.
    quic.set_max_concurrent_bi_streams(VarInt::from_u32(2));
}

fn server_config(tls: &Tls, settings: &Settings) -> ServerConfig {
    let mut config = ServerConfig::with_crypto(Arc::new(tls.server()));
    let max_incoming = settings.max_handshakes.max(MIN_INCOMING);
    config
        // A guest behind NAT may be given another port at any time.
        .migration(true)
        .max_incoming(max_incoming)
        .incoming_buffer_size(INCOMING_BUFFER)
        .incoming_buffer_size_total(INCOMING_BUFFER.saturating_mul(max_incoming as u64));
    config
}

fn endpoint_config(identity: &NodeIdentity, strays: Arc<StrayDetector>) -> EndpointConfig {
    let mut config = EndpointConfig::new(identity.reset_key());
    config.min_reset_interval(RESET_INTERVAL);
    config.max_udp_payload_size(MAX_PACKET).expect("it is within QUIC's bounds");
    // Every packet carries a connection id, and a quiet link's packets carry little else. Random ones
    // also need no key of their own to be recognised after a restart.
    let random = RandomConnectionIdGenerator::new(CONNECTION_ID_BYTES);
    config
        .cid_generator(move || Box::new(WatchedConnectionIds { random, detector: strays.clone() }));
    config
}

fn open_socket(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
    if address.ip() == Ipv6Addr::UNSPECIFIED {
        socket.set_only_v6(false)?;
    }
    // Linux silently caps the size, and other systems return an error. A smaller buffer only costs
    // speed.
    let enlarged = socket.set_recv_buffer_size(SOCKET_BUFFER);
    if let Err(error) = enlarged.and(socket.set_send_buffer_size(SOCKET_BUFFER)) {
        tracing::debug!(%error, "could not enlarge the UDP buffers");
    }
    socket.bind(&address.into())?;
    Ok(socket.into())
}

fn transport(sizes: PacketSizes, idle_timeout: Duration) -> TransportConfig {
    // The peer's ack delay is part of every retransmission timeout, and at QUIC's 25 ms a few losses
    // in a row would add up to a doom. Much less, and acks would miss the packets that they ride on.
    let mut acks = AckFrequencyConfig::default();
    acks.max_ack_delay(Some(Duration::from_millis(10))).reordering_threshold(VarInt::from_u32(1));

    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(sizes.largest);

    let mut config = TransportConfig::default();
    config
        // One stream for each traffic class, and one for admission.
        .max_concurrent_uni_streams(VarInt::from_u32(2))
        .max_concurrent_bidi_streams(VarInt::from_u32(1))
        .datagram_receive_buffer_size(None)
        .stream_receive_window(VarInt::from_u32(STREAM_WINDOW))
        .receive_window(VarInt::from_u32(PRE_ADMISSION_WINDOW))
        .send_window(MAX_SEND_WINDOW)
        // The engine sends heartbeats on the links that matter.
        .keep_alive_interval(None)
        .max_idle_timeout(idle_timeout.try_into().ok())
        .initial_rtt(Duration::from_millis(10))
        .ack_frequency_config(Some(acks))
        .congestion_controller_factory(Arc::new(FlooredCubicFactory))
        .initial_mtu(sizes.initial)
        .mtu_discovery_config(Some(discovery))
        .enable_segmentation_offload(true);
    config
}
