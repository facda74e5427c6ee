//! A cluster's name, and how it crosses the wire.
//!
//! A dialler speaks before the acceptor has proved the secret, so a name is sent encrypted, once
//! under each secret of its sender. It is padded first, so that an unauthenticated peer does not
//! learn its length.

use std::fmt;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Error;

const MAX_BYTES: usize = 64;

/// The name of a node's cluster, which is empty if the node was given none. It may come from the
/// network, so it is displayed in quotes and escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(Deserialize))]
pub(crate) struct ClusterName(String);

/// A name, encrypted under each of its sender's keys. With no name there are none.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct EncryptedName(Vec<Vec<u8>>);

impl ClusterName {
    pub(crate) fn new(name: String) -> Result<Self, Error> {
        let flaw = match name.len() {
            0 => "is empty".into(),
            length if length > MAX_BYTES => format!("has {length} bytes"),
            _ if name.contains(char::is_control) => "has a control character".into(),
            _ => return Ok(Self(name)),
        };
        let reason =
            format!("a cluster name is 1 to {MAX_BYTES} bytes of text, but this one {flaw}");
        Err(Error::BadSettings { names: vec!["cluster"], reason })
    }

    /// A name that a peer sent, truncated to the maximum length.
    pub(super) fn from_peer(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]).into_owned())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    /// No key may be used for anything else, since the nonce is fixed.
    pub(super) fn encrypt(&self, keys: &[blake3::Hash]) -> EncryptedName {
        let encrypt = |key| {
            let mut text = self.0.clone().into_bytes();
            text.resize(MAX_BYTES, 0);
            let sealed = cipher(key).seal_in_place_append_tag(nonce(), Aad::empty(), &mut text);
            sealed.expect("a name is far shorter than the cipher's limit");
            text
        };
        match self.0.is_empty() {
            true => EncryptedName::default(),
            false => EncryptedName(keys.iter().map(encrypt).collect()),
        }
    }
}

impl EncryptedName {
    /// `None` means that there is a name, and that none of the keys fits it.
    pub(super) fn decrypt(&self, keys: &[blake3::Hash]) -> Option<ClusterName> {
        if self.0.is_empty() {
            return Some(ClusterName::default());
        }
        let decrypt = |key, mut text: Vec<u8>| {
            let padded = cipher(key).open_in_place(nonce(), Aad::empty(), &mut text).ok()?;
            padded.split(|byte| *byte == 0).next().map(ClusterName::from_peer)
        };
        keys.iter().find_map(|key| self.0.iter().find_map(|text| decrypt(key, text.clone())))
    }

    /// Reads the field at the end of a message, where it may be absent.
    pub(super) fn or_absent<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::deserialize(from).unwrap_or_default())
    }
}

fn cipher(key: &blake3::Hash) -> LessSafeKey {
    let key = UnboundKey::new(&CHACHA20_POLY1305, key.as_bytes());
    LessSafeKey::new(key.expect("a hash is as long as the cipher's key"))
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key(Default::default())
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.is_empty() {
            true => f.write_str("a cluster with no name"),
            false => write!(f, "the cluster {:?}", self.0),
        }
    }
}
