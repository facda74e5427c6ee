//! What a peer may ask on a bidirectional stream of an admitted connection.

use std::sync::Arc;

use quinn::{Connection, SendStream};
use serde::{Deserialize, Serialize};

use super::{
    Admission, FrameHandler,
    admitted_peers::PeerIncarnation,
    dial_back::{self, DialBack},
    exchange,
    proof::ChannelBinding,
};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum PeerRequest {
    /// The answer is yes or no.
    DialBack(DialBack),
    /// The answer is the proofs of the secrets that the node holds now.
    Prove,
    /// Only on a channel: a call to a store follows.
    Call,
}

/// Answers a peer for as long as the connection lasts. It dials back once at most in each way, so
/// that a peer cannot use this node to flood another host. The pings that check for a duplicate key
/// arrive this way too, and only need to be accepted.
pub(super) async fn serve<R: FrameHandler>(
    admission: Arc<Admission<R>>,
    peer: PeerIncarnation,
    quic: Connection,
) {
    let mut may_ask = [!peer.is_guest; 2];
    while let Ok((mut send, mut receive)) = quic.accept_bi().await {
        match exchange::read(&quic, &mut receive).await {
            Ok(PeerRequest::DialBack(request)) => {
                // Boxed, or every connection would reserve memory for a handshake's future.
                let is_found = std::mem::take(&mut may_ask[usize::from(request.as_stranger)])
                    && Box::pin(dial_back::dial(&admission, peer, request)).await;
                exchange::write(&quic, &mut send, &is_found).await.ok();
            }
            Ok(PeerRequest::Prove) => prove(&admission, &quic, &mut send).await,
            Ok(PeerRequest::Call) | Err(_) => {}
        }
    }
}

/// Answers [`PeerRequest::Prove`].
pub(super) async fn prove<R>(admission: &Admission<R>, quic: &Connection, send: &mut SendStream) {
    let secrets = admission.secrets.borrow().clone();
    if let Some(binding) = ChannelBinding::new(secrets, quic) {
        exchange::write(quic, send, &binding.prove()).await.ok();
    }
}
