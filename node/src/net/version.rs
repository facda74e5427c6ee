//! How nodes of different protocol versions tell each other so. None of this may ever change.
//!
//! Each side offers two ALPN names: `rootcast/N`, and after it `rootcast/version`. If the second is
//! agreed, the dialler opens a bidirectional stream, writes its version in four big-endian bytes and
//! finishes. The acceptor closes the connection with code 2 and its own version in decimal.

use quinn::crypto::rustls::HandshakeData;
use rootcast_engine::{PROTOCOL_VERSION, admission::AdmissionRefusal};

use super::refusal::HandshakeError;

const FALLBACK: &[u8] = b"rootcast/version";

pub(super) fn alpn_names() -> Vec<Vec<u8>> {
    vec![format!("rootcast/{PROTOCOL_VERSION}").into_bytes(), FALLBACK.to_vec()]
}

/// Passes at once if both sides speak this version.
pub(super) async fn agree(quic: &quinn::Connection) -> Result<(), HandshakeError> {
    let data = quic.handshake_data().and_then(|data| data.downcast::<HandshakeData>().ok());
    if data.and_then(|data| data.protocol).is_some_and(|name| name != FALLBACK) {
        return Ok(());
    }
    if quic.side().is_client() {
        let (mut stream, _unanswered) = quic.open_bi().await?;
        let written = stream.write_all(&PROTOCOL_VERSION.to_be_bytes()).await;
        written.ok().and_then(|()| stream.finish().ok());
        return Err(quic.closed().await.into());
    }
    let (_unanswered, mut stream) = quic.accept_bi().await?;
    let mut theirs = [0; 4];
    stream.read_exact(&mut theirs).await.map_err(|_| HandshakeError::broken(quic))?;
    Err(HandshakeError::Refusing(AdmissionRefusal::Version(u32::from_be_bytes(theirs))))
}
