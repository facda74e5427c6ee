//! Keeps a connection only while its peer holds one of this node's secrets, which may be replaced.
//!
//! The peer proves its secrets again on the same connection, so one that has the new secret notices
//! nothing.

use std::time::Duration;

use quinn::Connection;
use tokio::{sync::watch, time::timeout};

use super::{
    Secret,
    connection::CLOSE_DONE,
    exchange,
    peer_requests::PeerRequest,
    proof::{ChannelBinding, Proofs},
    refusal::refuse,
};

/// Returns when it has closed the connection. `proved` are the secrets that the peer is known to hold.
pub(super) async fn close_if_revoked(
    quic: &Connection,
    mut proved: Vec<Secret>,
    mut secrets: watch::Receiver<Vec<Secret>>,
    answer_timeout: Duration,
) {
    loop {
        let is_unproved =
            |held: &Vec<Secret>| !held.is_empty() && !held.iter().any(|it| proved.contains(it));
        let Ok(held) = secrets.wait_for(is_unproved).await.map(|held| held.clone()) else { return };
        let asking = timeout(answer_timeout, exchange::ask::<Proofs>(quic, &PeerRequest::Prove));
        let proofs = Box::pin(asking).await.ok().and_then(Result::ok);
        match proofs.zip(ChannelBinding::new(held, quic)).map(|(it, binding)| binding.check(&it)) {
            Some(Ok(common)) => proved = common,
            Some(Err(refusal)) => return refuse(quic, &refusal),
            // A peer that is only slow will dial again, and be admitted anew.
            None => return quic.close(CLOSE_DONE, b""),
        }
    }
}
