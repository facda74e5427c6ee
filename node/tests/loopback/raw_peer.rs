//! A peer made of bare QUIC, which says what a test tells it to. It spells out the wire format of
//! admission by itself, so a change to that fails these tests.

use std::{net::SocketAddr, sync::Arc};

use quinn::{
    Connection, ConnectionError, Endpoint,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use ring::{rand::SystemRandom, signature::Ed25519KeyPair};
use rootcast::Secret;
use rootcast_engine::{HandshakeSettings, PROTOCOL_VERSION, Settings};
use rustls::{
    DigitallySignedStruct, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::{CertifiedKey, SigningKey},
};

use super::cluster::with_timeout;

/// An empty list of encrypted names.
/// Neither a cluster's name nor a node's.
const NO_NAMES: [u8; 2] = [0; 2];

#[derive(Debug)]
struct AnyKey;

impl ServerCertVerifier for AnyKey {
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

impl ClientCertVerifier for AnyKey {
    fn root_hint_subjects(&self) -> &[rustls::DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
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

pub fn new_key() -> Arc<dyn SigningKey> {
    let document = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
    rustls::crypto::ring::sign::any_eddsa_type(&document.as_ref().into()).unwrap()
}

#[allow(deprecated, reason = "the same provider as the node's")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(Clone)]
pub struct RawPeer {
    /// The newest first.
    pub versions: Vec<u32>,
    pub presented_key: Arc<dyn SigningKey>,
    pub signs_with: Arc<dyn SigningKey>,
}

impl RawPeer {
    pub fn new() -> Self {
        let key = new_key();
        Self { versions: vec![PROTOCOL_VERSION], presented_key: key.clone(), signs_with: key }
    }

    fn key(&self) -> Arc<CertifiedKey> {
        let public = self.presented_key.public_key().unwrap().to_vec();
        Arc::new(CertifiedKey::new(vec![public.into()], self.signs_with.clone()))
    }

    fn alpn(&self) -> Vec<Vec<u8>> {
        let names = self.versions.iter().map(|version| format!("rootcast/{version}").into());
        names.chain(["rootcast/version".into()]).collect()
    }

    pub async fn dial(&self, node: SocketAddr) -> Result<Connection, ConnectionError> {
        let key = AlwaysResolvesClientRawPublicKeys::new(self.key());
        let mut tls = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyKey))
            .with_client_cert_resolver(Arc::new(key));
        tls.alpn_protocols = self.alpn();
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let endpoint = Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
        with_timeout(endpoint.connect_with(config, node, "rootcast").unwrap()).await
    }

    /// Gets itself admitted by a node that has no secret.
    pub async fn connect_admitted(&self, node: SocketAddr) -> Connection {
        let connection = self.dial(node).await.unwrap();
        exchange(&connection, &hello([None; 2])).await.expect("it was refused");
        connection
    }

    /// Answers each dial: `respond` gets the connection and the first message, and may give a reply.
    pub fn listen(
        &self,
        respond: impl Fn(&Connection, Vec<u8>) -> Option<Vec<u8>> + Send + 'static,
    ) -> SocketAddr {
        let mut tls = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(Arc::new(AnyKey))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.key())));
        tls.alpn_protocols = self.alpn();
        let tls = Arc::new(QuicServerConfig::try_from(tls).unwrap());
        let config = quinn::ServerConfig::with_crypto(tls);
        let endpoint = Endpoint::server(config, "127.0.0.1:0".parse().unwrap()).unwrap();
        let address = endpoint.local_addr().unwrap();
        tokio::spawn(async move {
            let mut kept = Vec::new();
            while let Some(incoming) = endpoint.accept().await {
                let Ok(connection) = incoming.await else { continue };
                let Ok((mut send, mut receive)) = connection.accept_bi().await else { continue };
                let Ok(message) = receive.read_to_end(1024).await else { continue };
                if let Some(reply) = respond(&connection, message) {
                    send.write_all(&reply).await.ok();
                }
                kept.push(connection);
            }
        });
        address
    }
}

pub type Proofs = [Option<[u8; 32]>; 2];

/// An incarnation, whether it is a guest's, and the handshake settings.
fn description() -> (u64, bool, HandshakeSettings) {
    (7, false, Settings::lan().for_handshake())
}

pub fn hello(proofs: Proofs) -> Vec<u8> {
    postcard::to_allocvec(&(proofs, description(), 0u8, NO_NAMES)).unwrap()
}

pub fn welcome(proofs: Proofs, seen_at: SocketAddr) -> Vec<u8> {
    postcard::to_allocvec(&(proofs, description(), seen_at, NO_NAMES)).unwrap()
}

/// The proofs in a hello or a welcome.
pub fn proofs_in(message: &[u8]) -> Proofs {
    postcard::from_bytes(message).unwrap()
}

pub fn prove(secret: &Secret, connection: &Connection, role: &str) -> Proofs {
    let key = blake3::Hash::from_hex(secret.reveal()).unwrap();
    let mut exported = [0; 32];
    connection.export_keying_material(&mut exported, b"EXPORTER-rootcast-admission", b"").unwrap();
    [Some(blake3::keyed_hash(key.as_bytes(), &[&exported, role.as_bytes()].concat()).into()), None]
}

/// Sends one message, and returns the answer or else how the node closed the connection.
pub async fn exchange(connection: &Connection, message: &[u8]) -> Result<Vec<u8>, (u64, String)> {
    let (mut send, mut receive) = with_timeout(connection.open_bi()).await.unwrap();
    send.write_all(message).await.ok();
    send.finish().ok();
    match with_timeout(receive.read_to_end(1024)).await {
        Ok(answer) if !answer.is_empty() => Ok(answer),
        _ => Err(close_reason(connection).await),
    }
}

/// The code and the reason with which the node closes a connection.
pub async fn close_reason(connection: &Connection) -> (u64, String) {
    match with_timeout(connection.closed()).await {
        ConnectionError::ApplicationClosed(close) => {
            (close.error_code.into_inner(), String::from_utf8_lossy(&close.reason).into_owned())
        }
        other => panic!("the node did not close the connection: {other}"),
    }
}
