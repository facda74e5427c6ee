//! A node's one UDP socket, the QUIC parameters on it, and handshakes in both directions.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use quinn::{
    AckFrequencyConfig, ClientConfig, EndpointConfig, Incoming, MtuDiscoveryConfig, ServerConfig,
    TransportConfig, VarInt,
};
use quinn_proto::RandomConnectionIdGenerator;
use rootcast_engine::{NodeId, Settings};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::time::timeout;

use super::{
    Identity, Tasks,
    address::canonical,
    congestion::FlooredCubicFactory,
    tls::{self, Tls},
};
use crate::Error;

/// How much longer than an unused link a silent connection lasts, so that the engine ends it first.
const IDLE_MARGIN: Duration = Duration::from_secs(5);
/// QUIC doubles its wait after each lost packet, so by now a fresh dial is quicker than this one.
const DIAL_TIMEOUT: Duration = Duration::from_millis(1500);
/// A dialler counts as connected one flight before the side that accepts, which must outwait it.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_ID_BYTES: usize = 4;
const SOCKET_BUFFER: usize = 4 << 20;
const STREAM_WINDOW: u32 = 2 << 20;

/// Why a handshake came to nothing.
#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error("no answer")]
    Silent,
    #[error("this node's socket is of the other IP version")]
    OtherFamily,
    #[error("the peer proved no id")]
    Anonymous,
    #[error(transparent)]
    Undiallable(#[from] quinn::ConnectError),
    #[error(transparent)]
    Failed(#[from] quinn::ConnectionError),
}

/// A connection, and who is proved to be at its other end.
pub(super) struct Established {
    pub(super) peer: NodeId,
    pub(super) connection: quinn::Connection,
}

impl Established {
    async fn within(limit: Duration, handshake: quinn::Connecting) -> Result<Self, HandshakeError> {
        let connection = timeout(limit, handshake).await.map_err(|_| HandshakeError::Silent)??;
        let peer = tls::peer_id(&connection).ok_or(HandshakeError::Anonymous)?;
        Ok(Self { peer, connection })
    }

    pub(super) async fn accept(incoming: Incoming) -> Result<Self, HandshakeError> {
        Self::within(ACCEPT_TIMEOUT, incoming.accept()?).await
    }
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    quic: quinn::Endpoint,
    id: NodeId,
    local_addr: SocketAddr,
    tls: Tls,
    transport: Arc<TransportConfig>,
}

impl Endpoint {
    /// Binds `listen` and accepts connections there, or for a guest binds any port and accepts none.
    pub(crate) fn bind(
        listen: Option<SocketAddr>,
        identity: &Identity,
        settings: &Settings,
        tasks: &Tasks,
    ) -> Result<Self, Error> {
        let (tls, transport) = (Tls::new(identity), Arc::new(transport(settings)));
        let bind = |address| {
            let server = listen.map(|_| {
                let mut config = ServerConfig::with_crypto(Arc::new(tls.server()));
                // A guest behind NAT may be given another port at any time.
                config.transport_config(transport.clone()).migration(true);
                config
            });
            let open = || {
                let socket = open_socket(address)?;
                let local_addr = socket.local_addr()?;
                let runtime = Arc::new(tasks.clone());
                let quic = quinn::Endpoint::new(endpoint_config(), server, socket, runtime);
                Ok((quic?, local_addr))
            };
            open().map_err(|cause| Error::Bind { address, cause })
        };
        let (quic, local_addr) = match listen {
            Some(address) => bind(address)?,
            // Both IP versions where the host has them.
            None => bind((Ipv6Addr::UNSPECIFIED, 0).into())
                .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, 0).into()))?,
        };
        Ok(Self { quic, id: identity.id(), local_addr, tls, transport })
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    pub(super) fn id(&self) -> NodeId {
        self.id
    }

    /// Connects to `addr`, where `expected` must answer, or anyone if that is `None`.
    pub(super) async fn dial(
        &self,
        addr: SocketAddr,
        expected: Option<NodeId>,
    ) -> Result<Established, HandshakeError> {
        if !self.can_reach(addr) {
            return Err(HandshakeError::OtherFamily);
        }
        let mut config = ClientConfig::new(Arc::new(self.tls.client(expected)));
        config.transport_config(self.transport.clone());
        Established::within(DIAL_TIMEOUT, self.quic.connect_with(config, addr, "rootcast")?).await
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

/// Every packet carries a connection id, and a quiet link's packets carry little else.
fn endpoint_config() -> EndpointConfig {
    let mut config = EndpointConfig::default();
    config.cid_generator(|| Box::new(RandomConnectionIdGenerator::new(CONNECTION_ID_BYTES)));
    config
}

fn open_socket(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
    if address.ip() == Ipv6Addr::UNSPECIFIED {
        socket.set_only_v6(false)?;
    }
    // Linux grants what it may without a word; other systems refuse. Less only costs speed.
    let enlarged = socket.set_recv_buffer_size(SOCKET_BUFFER);
    if let Err(error) = enlarged.and(socket.set_send_buffer_size(SOCKET_BUFFER)) {
        tracing::debug!(%error, "could not enlarge the UDP buffers");
    }
    socket.bind(&address.into())?;
    Ok(socket.into())
}

fn transport(settings: &Settings) -> TransportConfig {
    // The peer's ack delay is part of every retransmission timeout, and at QUIC's 25 ms a few losses
    // in a row would add up to a doom. Much less, and acks would miss the packets that they ride on.
    let mut acks = AckFrequencyConfig::default();
    acks.max_ack_delay(Some(Duration::from_millis(10))).reordering_threshold(VarInt::from_u32(1));

    let mut config = TransportConfig::default();
    config
        // One stream for each lane, and nothing else.
        .max_concurrent_uni_streams(VarInt::from_u32(2))
        .max_concurrent_bidi_streams(VarInt::from_u32(0))
        .datagram_receive_buffer_size(None)
        // The connection's windows are well above a stream's, so bulk can never use up control's.
        .stream_receive_window(VarInt::from_u32(STREAM_WINDOW))
        .receive_window(VarInt::from_u32(4 * STREAM_WINDOW))
        .send_window(4 * u64::from(STREAM_WINDOW))
        // The engine sends heartbeats on the links that matter.
        .keep_alive_interval(None)
        .max_idle_timeout(settings.idle_timeout.saturating_add(IDLE_MARGIN).try_into().ok())
        // A lost first packet is sent again after 30 ms. On a long path that wastes a few packets.
        .initial_rtt(Duration::from_millis(10))
        .ack_frequency_config(Some(acks))
        .congestion_controller_factory(Arc::new(FlooredCubicFactory))
        // Start with what every path carries, and probe up to Ethernet's size.
        .initial_mtu(1200)
        .mtu_discovery_config(Some(MtuDiscoveryConfig::default()))
        .enable_segmentation_offload(true);
    config
}
