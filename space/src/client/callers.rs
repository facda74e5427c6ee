//! The ids of a client's calls. The store keeps each caller's last answer, so every call that is under way
//! has a caller of its own.

use std::sync::{
    Mutex,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rootcast_store_client::wire::CallId;

use crate::{lock, wire::random_id};

#[derive(Default)]
pub(super) struct Callers {
    idle: Mutex<Vec<u128>>,
    last_number: AtomicU64,
}

impl Callers {
    /// No two calls or leases of a client have the same.
    pub fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    pub fn begin(&self) -> CallId {
        let caller = lock(&self.idle).pop().unwrap_or_else(|| u128::from_be_bytes(random_id()));
        CallId { caller, number: self.next_number() }
    }

    /// The same caller's next call.
    pub fn after(&self, id: CallId) -> CallId {
        CallId { number: self.next_number(), ..id }
    }

    /// Frees the caller of a call that has its answer. That of any other is never used again, since the
    /// store may still be at work on its call.
    pub fn end(&self, id: CallId) {
        lock(&self.idle).push(id.caller);
    }
}
