//! TLS 1.3 with raw public keys (RFC 7250) on both sides.
//!
//! There are no certificates and no authorities. A handshake proves that the peer holds the key
//! that its id is the hash of; nothing more.

use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rootcast_engine::NodeId;
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, PeerIncompatible, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{
        CryptoProvider, WebPkiSupportedAlgorithms,
        ring::{self, cipher_suite::TLS13_AES_128_GCM_SHA256, kx_group::X25519},
        verify_tls13_signature_with_raw_key,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};

use super::{
    identity::{NodeIdentity, id_of},
    version::alpn_names,
};

/// The provider is always passed, since the embedding program may bring another as the default.
#[derive(Clone)]
pub(super) struct Tls {
    provider: Arc<CryptoProvider>,
    key: Arc<CertifiedKey>,
}

impl Tls {
    #[allow(deprecated, reason = "rustls marks ring only for having no post-quantum key exchange")]
    pub(super) fn new(identity: &NodeIdentity) -> Self {
        // A handshake with P-384, which a server would pick, takes several times as long. These two
        // are as strong as the keys that it proves.
        let mut provider = CryptoProvider { kx_groups: vec![X25519], ..ring::default_provider() };
        provider.cipher_suites.sort_by_key(|suite| *suite != TLS13_AES_128_GCM_SHA256);
        Self { provider: Arc::new(provider), key: identity.key() }
    }

    pub(super) fn server(&self) -> QuicServerConfig {
        let key = AlwaysResolvesServerRawPublicKeys::new(self.key.clone());
        let mut config = rustls::ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .expect("ring supports TLS 1.3")
            .with_client_cert_verifier(self.verifier(None))
            .with_cert_resolver(Arc::new(key));
        config.alpn_protocols = alpn_names();
        // Every handshake proves the key afresh.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config.try_into().expect("ring has QUIC's initial cipher suite")
    }

    /// For a dial that `expected` must answer, or anyone if that is `None`.
    pub(super) fn client(&self, expected: Option<NodeId>) -> QuicClientConfig {
        let key = AlwaysResolvesClientRawPublicKeys::new(self.key.clone());
        let mut config = rustls::ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .expect("ring supports TLS 1.3")
            .dangerous()
            .with_custom_certificate_verifier(self.verifier(expected))
            .with_client_cert_resolver(Arc::new(key));
        config.alpn_protocols = alpn_names();
        config.resumption = Resumption::disabled();
        config.enable_sni = false;
        config.try_into().expect("ring has QUIC's initial cipher suite")
    }

    fn verifier(&self, expected: Option<NodeId>) -> Arc<KeyVerifier> {
        let algorithms = self.provider.signature_verification_algorithms;
        Arc::new(KeyVerifier { expected, algorithms })
    }
}

/// The id that the peer proved in the handshake.
pub(super) fn peer_id(connection: &quinn::Connection) -> Option<NodeId> {
    id_of(connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?.first()?)
}

#[derive(Debug)]
struct KeyVerifier {
    expected: Option<NodeId>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl KeyVerifier {
    fn check_key(&self, key: &[u8]) -> Result<(), rustls::Error> {
        let id = id_of(key).ok_or(CertificateError::BadEncoding)?;
        match self.expected {
            Some(expected) if expected != id => Err(CertificateError::NotValidForName.into()),
            _ => Ok(()),
        }
    }

    fn check_signature(
        &self,
        message: &[u8],
        key: &[u8],
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }
}

impl ServerCertVerifier for KeyVerifier {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check_key(key).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(PeerIncompatible::Tls13RequiredForQuic.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(message, key, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

impl ClientCertVerifier for KeyVerifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.check_key(key).map(|()| ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(PeerIncompatible::Tls13RequiredForQuic.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(message, key, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
