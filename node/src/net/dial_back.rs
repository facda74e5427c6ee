//! The dial-back: a joiner asks a seed to dial it at the address that it means to advertise.
//!
//! The request is a [`DialBack`] on a bidirectional stream of an admitted connection, and the answer
//! is yes or no.

use std::{net::SocketAddr, sync::Arc};

use quinn::Connection;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    Admission, Endpoint, FrameHandler,
    admitted_peers::{MAX_KEY_CONFLICT_WAIT, PeerIncarnation},
    exchange,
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
    let answer = timeout(longest_try * TRIES, exchange::ask(quic, &request)).await;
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

/// Takes a peer's bidirectional streams for as long as the connection lasts. It dials back once at
/// most in each way, so that a peer cannot use this node to flood another host. The pings that check
/// for a duplicate key arrive this way too, and only need to be accepted.
pub(super) async fn serve<R: FrameHandler>(
    admission: Arc<Admission<R>>,
    peer: PeerIncarnation,
    quic: Connection,
) {
    let mut may_ask = [!peer.is_guest; 2];
    while let Ok((mut send, mut receive)) = quic.accept_bi().await {
        let Ok(request) = exchange::read::<DialBack>(&quic, &mut receive).await else { continue };
        let mut is_found = false;
        if std::mem::take(&mut may_ask[usize::from(request.as_stranger)]) {
            for _ in 0..TRIES {
                // Boxed, or every connection would reserve memory for a handshake's future.
                is_found = is_found || Box::pin(dial(&admission, peer, request)).await;
            }
        }
        exchange::write(&quic, &mut send, &is_found).await.ok();
    }
}

async fn dial<R: FrameHandler>(
    admission: &Admission<R>,
    peer: PeerIncarnation,
    DialBack { address, as_stranger }: DialBack,
) -> bool {
    match as_stranger {
        true => admission.endpoint.reaches_from_new_port(address, peer.id).await,
        false => admission.is_reachable_at(peer, address).await,
    }
}
