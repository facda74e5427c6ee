//! A node's Ed25519 key, and the id that follows from it.

use std::sync::Arc;

use ring::{
    hmac,
    rand::{SecureRandom, SystemRandom},
};
use rootcast_engine::NodeId;
use rustls::{crypto::ring::sign::any_eddsa_type, sign::CertifiedKey};

use crate::Error;

/// What comes before the 32 bytes of an Ed25519 key in its SubjectPublicKeyInfo (RFC 8410).
pub(super) const ED25519_PREFIX: [u8; 12] =
    [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];
/// What comes before the 32 bytes of a private one in PKCS#8. This is version 1, since OpenSSL 3.0
/// cannot read the version 2 that ring writes.
const PKCS8_PREFIX: [u8; 16] =
    [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

pub(crate) struct NodeIdentity {
    id: NodeId,
    key: Arc<CertifiedKey>,
    reset_key: Arc<hmac::Key>,
}

impl NodeIdentity {
    pub(crate) fn generate() -> Result<Self, Error> {
        Self::from_pkcs8(&new_pkcs8()?).ok_or_else(|| Error::setup("the new key is unusable"))
    }

    pub(super) fn from_pkcs8(document: &[u8]) -> Option<Self> {
        let private = any_eddsa_type(&document.into()).ok()?;
        let public = private.public_key()?.to_vec();
        let id = id_of(&public)?;
        let key = Arc::new(CertifiedKey::new(vec![public.into()], private));
        let reset_key = blake3::derive_key("rootcast stateless reset key", document);
        Some(Self { id, key, reset_key: Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &reset_key)) })
    }

    pub(crate) fn id(&self) -> NodeId {
        self.id
    }

    /// The key as rustls takes it, with the raw public key in place of a certificate.
    pub(super) fn key(&self) -> Arc<CertifiedKey> {
        self.key.clone()
    }

    /// The same at every start, so that a restarted node can end its previous incarnation's
    /// connections with a stateless reset.
    pub(super) fn reset_key(&self) -> Arc<hmac::Key> {
        self.reset_key.clone()
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| Error::setup("the system gave no random numbers"))
}

pub(super) fn new_pkcs8() -> Result<Vec<u8>, Error> {
    Ok([&PKCS8_PREFIX[..], &random::<32>()?].concat())
}

/// The id that belongs to a SubjectPublicKeyInfo, or `None` if that holds no Ed25519 key.
pub(super) fn id_of(public_key_info: &[u8]) -> Option<NodeId> {
    let key: &[u8; 32] = public_key_info.strip_prefix(&ED25519_PREFIX)?.try_into().ok()?;
    Some(NodeId::new(u128::from_be_bytes(*blake3::hash(key).as_bytes().first_chunk()?)))
}
