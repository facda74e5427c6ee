//! How the names of a cluster and of a node cross the wire.
//!
//! A dialler speaks before the acceptor has proved the secret, so a name is sent encrypted, once
//! under each secret of its sender. It is padded first, so that an unauthenticated peer does not
//! learn its length.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use super::names::NameKind;

/// A name, encrypted under each of its sender's keys. With no name there are none.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct EncryptedName(Vec<Vec<u8>>);

impl EncryptedName {
    /// A key may be used for one name of each kind, since the kind is the nonce.
    pub(super) fn new(kind: NameKind, name: &str, keys: &[blake3::Hash]) -> Self {
        let encrypt = |key| {
            let mut text = name.as_bytes().to_vec();
            text.resize(kind.max_bytes(), 0);
            let sealed = cipher(key).seal_in_place_append_tag(nonce(kind), Aad::empty(), &mut text);
            sealed.expect("a name is far shorter than the cipher's limit");
            text
        };
        if name.is_empty() { Self::default() } else { Self(keys.iter().map(encrypt).collect()) }
    }

    /// `None` means that there is a name, and that none of the keys fits it.
    pub(super) fn decrypt(&self, kind: NameKind, keys: &[blake3::Hash]) -> Option<String> {
        if self.0.is_empty() {
            return Some(String::new());
        }
        let decrypt = |key, mut text: Vec<u8>| {
            let padded = cipher(key).open_in_place(nonce(kind), Aad::empty(), &mut text).ok()?;
            padded.split(|byte| *byte == 0).next().map(|bytes| kind.read(bytes))
        };
        keys.iter().find_map(|key| self.0.iter().find_map(|text| decrypt(key, text.clone())))
    }
}

fn cipher(key: &blake3::Hash) -> LessSafeKey {
    let key = UnboundKey::new(&CHACHA20_POLY1305, key.as_bytes());
    LessSafeKey::new(key.expect("a hash is as long as the cipher's key"))
}

fn nonce(kind: NameKind) -> Nonce {
    Nonce::assume_unique_for_key([kind as u8; NONCE_LEN])
}
