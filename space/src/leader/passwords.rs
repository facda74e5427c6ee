//! The passwords that have been verified. Argon2 is slow on purpose, so each is kept as a fast keyed hash.

use std::{collections::HashMap, sync::Mutex};

use crate::{lock, wire::Login};

pub(crate) struct VerifiedPasswords {
    key: [u8; 32],
    /// By user: the fast hash, and the stored hash that the password was checked against.
    by_user: Mutex<HashMap<String, (blake3::Hash, String)>>,
}

impl VerifiedPasswords {
    pub fn new(random: &[u8]) -> Self {
        Self { key: blake3::hash(random).into(), by_user: Mutex::default() }
    }

    pub fn matches(&self, login: &Login, stored_hash: &str) -> bool {
        let fast_hash = blake3::keyed_hash(&self.key, login.password.as_bytes());
        lock(&self.by_user)
            .get(&login.user)
            .is_some_and(|it| it.0 == fast_hash && it.1 == stored_hash)
    }

    pub fn remember(&self, login: &Login, stored_hash: &str) {
        let fast_hash = blake3::keyed_hash(&self.key, login.password.as_bytes());
        lock(&self.by_user).insert(login.user.clone(), (fast_hash, stored_hash.into()));
    }

    pub fn forget(&self, user: &str) {
        lock(&self.by_user).remove(user);
    }
}
