//! The tokens that are in force, and their replacement while clients are connected.

use std::sync::Mutex;

use crate::{Rights, Token, lock};

/// One [`Rights`] for each token. With no tokens it has one, which allows everything.
pub(crate) struct TokenTable(Mutex<Vec<Rights>>);

impl TokenTable {
    pub fn new(tokens: Vec<Token>) -> Self {
        let table = Self(Mutex::default());
        table.replace(tokens);
        table
    }

    /// `None` if there are tokens, and the secret is that of none of them.
    pub fn authenticate(&self, secret: Option<&str>) -> Option<Rights> {
        let hash = secret.map(|secret| blake3::hash(secret.as_bytes()));
        lock(&self.0).iter().find(|rights| rights.are_for(hash)).cloned()
    }

    /// Revokes the rights that these tokens do not continue.
    pub fn replace(&self, tokens: Vec<Token>) {
        let mut in_force = lock(&self.0);
        let mut former = std::mem::take(&mut *in_force);
        let is_open = tokens.is_empty();
        for token in tokens.into_iter().map(Some).chain(is_open.then_some(None)) {
            let kept = former.iter().position(|rights| rights.can_become(token.as_ref()));
            let rights = kept.map(|index| former.swap_remove(index)).unwrap_or_default();
            rights.set(token);
            in_force.push(rights);
        }
        former.iter().for_each(Rights::revoke);
    }
}
