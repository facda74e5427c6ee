//! A cluster's name, and how it crosses the wire.
//!
//! A dialler speaks before the acceptor has proved the secret, so a name is sent encrypted, once
//! under each secret of its sender. It is padded first, so that an unauthenticated peer does not
//! learn its length.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use rootcast_engine::admission::ClusterName;
use serde::{Deserialize, Serialize};

use crate::Error;

const MAX_BYTES: usize = 64;

/// A name, encrypted under each of its sender's keys. With no name there are none.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct EncryptedName(Vec<Vec<u8>>);

pub(crate) fn check_cluster_name(name: String) -> Result<ClusterName, Error> {
    let flaw = match name.len() {
        0 => "is empty".into(),
        length if length > MAX_BYTES => format!("has {length} bytes"),
        _ if name.contains(char::is_control) => "has a control character".into(),
        _ => return Ok(ClusterName(name)),
    };
    let reason = format!("a cluster name is 1 to {MAX_BYTES} bytes of text, but this one {flaw}");
    Err(Error::BadSettings { names: vec!["cluster"], reason })
}

/// A name that a peer sent, truncated to the maximum length.
pub(super) fn name_from_peer(bytes: &[u8]) -> ClusterName {
    ClusterName(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]).into_owned())
}

impl EncryptedName {
    /// No key may be used for anything else, since the nonce is fixed.
    pub(super) fn new(ClusterName(name): &ClusterName, keys: &[blake3::Hash]) -> Self {
        let encrypt = |key| {
            let mut text = name.clone().into_bytes();
            text.resize(MAX_BYTES, 0);
            let sealed = cipher(key).seal_in_place_append_tag(nonce(), Aad::empty(), &mut text);
            sealed.expect("a name is far shorter than the cipher's limit");
            text
        };
        if name.is_empty() { Self::default() } else { Self(keys.iter().map(encrypt).collect()) }
    }

    /// `None` means that there is a name, and that none of the keys fits it.
    pub(super) fn decrypt(&self, keys: &[blake3::Hash]) -> Option<ClusterName> {
        if self.0.is_empty() {
            return Some(ClusterName::default());
        }
        let decrypt = |key, mut text: Vec<u8>| {
            let padded = cipher(key).open_in_place(nonce(), Aad::empty(), &mut text).ok()?;
            padded.split(|byte| *byte == 0).next().map(name_from_peer)
        };
        keys.iter().find_map(|key| self.0.iter().find_map(|text| decrypt(key, text.clone())))
    }
}

fn cipher(key: &blake3::Hash) -> LessSafeKey {
    let key = UnboundKey::new(&CHACHA20_POLY1305, key.as_bytes());
    LessSafeKey::new(key.expect("a hash is as long as the cipher's key"))
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key(Default::default())
}
