//! Frames to and from peers, over QUIC.
//!
//! This layer proves who a peer is, decides whether it gets in, and moves its frames, any of which
//! it may lose. It knows nothing of what they say. It also carries the calls to stores, on
//! connections of their own.
//!
//! Its timers, and quinn's, stop while the machine sleeps. No promise rests on them: the engine's
//! clock decides when a link has lapsed, and a peer that has dropped a connection answers the next
//! packet on it with a stateless reset.

mod address;
mod admission;
mod admitted_peers;
mod channel;
mod channels;
mod congestion;
mod connection;
mod dial_back;
mod encrypted_name;
mod endpoint;
mod exchange;
mod fair_queue;
mod framing;
mod gso;
mod handshakes;
mod identity;
mod key_file;
mod names;
mod network;
mod own_ip;
mod packet_size;
mod peer_connections;
mod peer_requests;
mod proof;
#[cfg(test)]
mod recorded;
mod redials;
mod refusal;
mod rotation;
mod route;
mod secret;
mod seeds;
mod send_queues;
mod served_stores;
mod strays;
mod tasks;
#[cfg(test)]
mod tests;
mod text_file;
mod tls;
mod traffic;
mod version;

pub(crate) use address::HostPort;
pub(crate) use admission::{Admission, Credentials};
pub(crate) use channels::Channels;
pub(crate) use connection::FrameHandler;
pub(crate) use endpoint::Endpoint;
pub(crate) use identity::{NodeIdentity, random};
pub(crate) use key_file::KeyFile;
pub(crate) use names::{NameKind, default_node_name};
pub(crate) use network::QuicNetwork;
pub(crate) use own_ip::IpChange;
pub(crate) use refusal::join_error;
pub(crate) use secret::gather_secrets;
pub use secret::{ParseSecretError, Secret};
pub(crate) use seeds::Seeds;
pub(crate) use served_stores::join_parts;
pub(crate) use tasks::Tasks;
pub(crate) use traffic::TrafficMeter;
