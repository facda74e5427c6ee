//! Peers that speak QUIC but not the protocol. Each loses its connection, and nobody else anything.

use std::sync::Arc;

use quinn::{Connection, ConnectionError, crypto::rustls::QuicClientConfig};
use ring::{rand::SystemRandom, signature::Ed25519KeyPair};
use rootcast::{Node, ReceiptStatus::Complete};
use rootcast_engine::PROTOCOL_VERSION;
use rustls::{
    DigitallySignedStruct, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::{CertifiedKey, SigningKey},
};

use crate::cluster::*;

#[derive(Debug)]
struct AnyServer;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        unreachable!("QUIC is TLS 1.3")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

fn new_key() -> Arc<dyn SigningKey> {
    let document = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
    rustls::crypto::ring::sign::any_eddsa_type(&document.as_ref().into()).unwrap()
}

struct Stranger {
    version: u32,
    shows: Arc<dyn SigningKey>,
    signs_with: Arc<dyn SigningKey>,
}

impl Stranger {
    fn new() -> Self {
        let key = new_key();
        Self { version: PROTOCOL_VERSION, shows: key.clone(), signs_with: key }
    }

    async fn dial(self, node: &Node) -> Result<Connection, ConnectionError> {
        let public = self.shows.public_key().unwrap().to_vec();
        let key = Arc::new(CertifiedKey::new(vec![public.into()], self.signs_with));
        #[allow(deprecated, reason = "the same provider as the node's")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyServer))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key)));
        tls.alpn_protocols = vec![format!("rootcast/{}", self.version).into_bytes()];
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let endpoint = quinn::Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
        soon(endpoint.connect_with(config, address(node), "rootcast").unwrap()).await
    }
}

/// Sends `bytes` to a member of a working cluster, and returns why that closed the connection.
async fn reason_for_closing_after(bytes: &[u8]) -> String {
    let [a, b] = members().await;
    let (mut subscription, mut events) = (subscribe(&a).await, a.peer_events());
    assert_eq!(publish(&b, numbered(0, 4)).await, (Complete, 1));

    let connection = Stranger::new().dial(&a).await.unwrap();
    let mut stream = connection.open_uni().await.unwrap();
    stream.write_all(bytes).await.unwrap();
    let ConnectionError::ApplicationClosed(close) = soon(connection.closed()).await else {
        panic!("the node did not close the connection");
    };
    assert_eq!(close.error_code.into_inner(), 1);

    assert_eq!(publish(&b, numbered(1, 4)).await, (Complete, 1));
    expect_numbers(&mut subscription, 0..2).await;
    until(|| a.stats().connections() == 1).await;
    a.abort().await;
    while let Some(event) = events.next().await {
        assert_eq!((event.peer(), event.kind()), (b.id(), rootcast::PeerEventKind::Joined));
    }
    String::from_utf8_lossy(&close.reason).into_owned()
}

#[tokio::test]
async fn a_frame_that_does_not_decode_closes_only_its_own_connection() {
    let garbage = [&20u32.to_be_bytes()[..], &[0xff; 20]].concat();
    let empty = 0u32.to_be_bytes();
    for bytes in [&garbage[..], &empty] {
        assert_ne!(reason_for_closing_after(bytes).await, "");
    }
}

#[tokio::test]
async fn a_frame_past_the_limit_is_refused_before_it_is_sent() {
    let reason = reason_for_closing_after(&u32::MAX.to_be_bytes()).await;
    assert!(reason.starts_with("a frame of 4294967295 bytes is past the limit"), "{reason}");
}

#[tokio::test]
async fn another_protocol_version_is_refused_in_the_handshake() {
    let node = first_member().await;
    let stranger = Stranger { version: PROTOCOL_VERSION + 1, ..Stranger::new() };
    assert!(matches!(stranger.dial(&node).await, Err(ConnectionError::ConnectionClosed(_))));
}

#[tokio::test]
async fn a_public_key_without_its_private_key_is_refused_in_the_handshake() {
    let node = first_member().await;
    // In TLS 1.3 the client is done before the server has checked its signature.
    let error = match (Stranger { shows: new_key(), ..Stranger::new() }).dial(&node).await {
        Ok(connection) => soon(connection.closed()).await,
        Err(error) => error,
    };
    assert!(matches!(error, ConnectionError::ConnectionClosed(_)), "{error}");
    assert_eq!(node.stats().connections(), 0);
}
