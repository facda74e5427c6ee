//! The dial-back: a joiner asks a seed to dial it at the address that it means to advertise.

use std::net::SocketAddr;

use quinn::Connection;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    Admission, Endpoint, FrameHandler,
    admitted_peers::{MAX_KEY_CONFLICT_WAIT, PeerIncarnation},
    exchange,
    peer_requests::PeerRequest,
    refusal::HandshakeError,
};

/// A "no" makes `start` fail, so one unlucky handshake must not be enough for it.
const TRIES: u32 = 2;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct DialBack {
    pub address: SocketAddr,
    /// Whether to dial from a port that the joiner has sent nothing to. A firewall or NAT that lets
    /// only answers in then stops the dial, as it would any other member's.
    pub as_stranger: bool,
}

pub(super) async fn request(
    endpoint: &Endpoint,
    quic: &Connection,
    request: DialBack,
) -> Result<(), HandshakeError> {
    let longest_try = endpoint.dial_timeout() * 2 + MAX_KEY_CONFLICT_WAIT;
    let answer =
        timeout(longest_try * TRIES, exchange::ask(quic, &PeerRequest::DialBack(request))).await;
    match answer.map_err(|_| HandshakeError::Silent)?? {
        true => Ok(()),
        false => Err(HandshakeError::Unreachable(request.address)),
    }
}

/// Warns if only the members that this one has dialled can reach it.
pub(super) async fn warn_if_hidden(endpoint: Endpoint, quic: Connection, address: SocketAddr) {
    let answer = request(&endpoint, &quic, DialBack { address, as_stranger: true }).await;
    if let Err(HandshakeError::Unreachable(_)) = answer {
        tracing::warn!(
            "other members cannot dial this one at {address}, so they reach it slowly or not at \
             all; run it as a guest, with no --listen, or give --advertise an address that a \
             firewall or NAT lets through"
        );
    }
}

/// Whether the peer answers at the address.
pub(super) async fn dial<R: FrameHandler>(
    admission: &Admission<R>,
    peer: PeerIncarnation,
    DialBack { address, as_stranger }: DialBack,
) -> bool {
    for _ in 0..TRIES {
        let is_found = match as_stranger {
            true => admission.endpoint.reaches_from_new_port(address, peer.id).await,
            false => admission.is_reachable_at(peer, address).await,
        };
        if is_found {
            return true;
        }
    }
    false
}
