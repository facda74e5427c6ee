//! Frames to and from peers, over QUIC.
//!
//! This layer proves who a peer is and moves its frames, and may lose any of them. It knows nothing
//! of what they say.

mod address;
mod congestion;
mod connection;
mod endpoint;
mod framing;
mod identity;
mod network;
mod outbox;
mod route;
mod seeds;
mod tasks;
#[cfg(test)]
mod tests;
mod tls;
mod traffic;
mod trains;

pub(crate) use address::Address;
pub(crate) use connection::Receiver;
pub(crate) use endpoint::Endpoint;
pub(crate) use identity::Identity;
pub(crate) use network::Network;
pub(crate) use seeds::Seeds;
pub(crate) use tasks::Tasks;
pub(crate) use traffic::{Traffic, TrafficCounts};
