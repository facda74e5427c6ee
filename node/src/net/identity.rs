//! A node's Ed25519 key, and the id that follows from it.

use std::sync::Arc;

use ring::{rand::SystemRandom, signature::Ed25519KeyPair};
use rootcast_engine::NodeId;
use rustls::{crypto::ring::sign::any_eddsa_type, sign::CertifiedKey};

use crate::Error;

/// What comes before the 32 bytes of an Ed25519 key in its SubjectPublicKeyInfo (RFC 8410).
const ED25519_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];

pub(crate) struct Identity {
    id: NodeId,
    key: Arc<CertifiedKey>,
}

impl Identity {
    pub(crate) fn generate() -> Result<Self, Error> {
        let document = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new());
        let document = document.map_err(|_| Error::setup("the system gave no random numbers"))?;
        Self::from_pkcs8(document.as_ref()).ok_or_else(|| Error::setup("the new key is unusable"))
    }

    fn from_pkcs8(document: &[u8]) -> Option<Self> {
        let private = any_eddsa_type(&document.into()).ok()?;
        let public = private.public_key()?.to_vec();
        let id = id_of(&public)?;
        Some(Self { id, key: Arc::new(CertifiedKey::new(vec![public.into()], private)) })
    }

    pub(crate) fn id(&self) -> NodeId {
        self.id
    }

    /// The key as rustls takes it, with the raw public key in place of a certificate.
    pub(super) fn key(&self) -> Arc<CertifiedKey> {
        self.key.clone()
    }
}

/// The id that belongs to a SubjectPublicKeyInfo, or `None` if that holds no Ed25519 key.
pub(super) fn id_of(public_key_info: &[u8]) -> Option<NodeId> {
    let key: &[u8; 32] = public_key_info.strip_prefix(&ED25519_PREFIX)?.try_into().ok()?;
    Some(NodeId::new(u128::from_be_bytes(*blake3::hash(key).as_bytes().first_chunk()?)))
}
