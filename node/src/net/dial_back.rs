//! The dial-back: a joiner asks a seed to dial it at the address that it means to advertise.
//!
//! The request is an address on a bidirectional stream of an admitted connection, and the answer is
//! yes or no.

use std::{net::SocketAddr, sync::Arc};

use quinn::Connection;
use tokio::time::timeout;

use super::{
    Admission, Endpoint, FrameHandler,
    admitted_peers::{MAX_KEY_CONFLICT_WAIT, PeerIncarnation},
    exchange,
    refusal::HandshakeError,
};

/// A "no" makes `start` fail, so one unlucky handshake must not be enough for it.
const TRIES: u32 = 2;

pub(super) async fn request(
    endpoint: &Endpoint,
    quic: &Connection,
    address: SocketAddr,
) -> Result<(), HandshakeError> {
    let longest_try = endpoint.dial_timeout() * 2 + MAX_KEY_CONFLICT_WAIT;
    let answer = timeout(longest_try * TRIES, exchange::ask(quic, &address)).await;
    match answer.map_err(|_| HandshakeError::Silent)?? {
        true => Ok(()),
        false => Err(HandshakeError::Unreachable(address)),
    }
}

/// Takes a peer's bidirectional streams for as long as the connection lasts. It dials back once at
/// most, so that a peer cannot use this node to flood another host. The pings that check for a
/// duplicate key arrive this way too, and only need to be accepted.
pub(super) async fn serve<R: FrameHandler>(
    admission: Arc<Admission<R>>,
    peer: PeerIncarnation,
    quic: Connection,
) {
    let mut may_ask = !peer.is_guest;
    while let Ok((mut send, mut receive)) = quic.accept_bi().await {
        let Ok(address) = exchange::read(&quic, &mut receive).await else { continue };
        let mut is_found = false;
        if std::mem::take(&mut may_ask) {
            for _ in 0..TRIES {
                // Boxed, or every connection would reserve memory for a handshake's future.
                is_found = is_found || Box::pin(admission.is_reachable_at(peer, address)).await;
            }
        }
        exchange::write(&quic, &mut send, &is_found).await.ok();
    }
}
