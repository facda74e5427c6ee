//! The seeds, which are the join addresses: what each resolves to, the result of the last attempt
//! on it, and the lock and the wake-up around the engine's [`JoinStatus`].

use std::{
    net::SocketAddr,
    sync::{Mutex, MutexGuard},
};

use rootcast_engine::{Settings, Time, admission::JoinStatus};
use tokio::sync::Notify;

use super::{Endpoint, HostPort, refusal::HandshakeError};
use crate::support::{clock::Clock, lock};

struct SeedAttempt {
    result: String,
    /// Where it was answered, if it was.
    answered_at: Option<SocketAddr>,
}

struct SeedEntry {
    address: HostPort,
    last_attempt: Mutex<SeedAttempt>,
}

/// A seed is identified by its index in the list.
pub(crate) struct Seeds {
    list: Vec<SeedEntry>,
    open: bool,
    advertised: Option<SocketAddr>,
    join_status: Mutex<JoinStatus>,
    /// The time of `join_status`.
    pub(crate) clock: Clock,
    pub(crate) join_changed: Notify,
}

impl Seeds {
    /// Unless `open`, only loopback addresses are ever dialled. The first to admit the node must
    /// reach it at `advertised`.
    pub(crate) fn new(
        addresses: Vec<HostPort>,
        open: bool,
        advertised: Option<SocketAddr>,
        settings: &Settings,
    ) -> Self {
        let untried = |address| {
            let result = HandshakeError::Silent.to_string();
            SeedEntry { address, last_attempt: SeedAttempt { result, answered_at: None }.into() }
        };
        let list = addresses.into_iter().map(untried).collect();
        let join_status = JoinStatus::new(settings).into();
        Self {
            list,
            open,
            advertised,
            join_status,
            clock: Clock::start(),
            join_changed: Notify::new(),
        }
    }

    pub(super) fn advertised(&self) -> Option<SocketAddr> {
        self.advertised
    }

    pub(crate) fn join_status(&self) -> MutexGuard<'_, JoinStatus> {
        lock(&self.join_status)
    }

    /// Gives the join status an input, and wakes the start that waits on it.
    pub(super) fn update_join<T>(&self, input: impl FnOnce(&mut JoinStatus, Time) -> T) -> T {
        let result = input(&mut self.join_status(), self.clock.now());
        self.join_changed.notify_waiters();
        result
    }

    pub(super) fn name(&self, seed: usize) -> String {
        self.list[seed].address.to_string()
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    /// The addresses of a seed that may be dialled from `endpoint`.
    pub(super) async fn resolve(&self, seed: usize, endpoint: &Endpoint) -> Vec<SocketAddr> {
        let address = &self.list[seed].address;
        let mut found = address.resolve().await.unwrap_or_else(|error| {
            self.record(seed, error);
            Vec::new()
        });
        if !self.open {
            let allowed = |addr| address.check_loopback(addr).map_err(|e| self.record(seed, e));
            found.retain(|addr| allowed(*addr).is_ok());
        }
        // An address of the other IP version is kept, so that its error is reported, only if there
        // is no usable one.
        if found.iter().any(|addr| endpoint.can_reach(*addr)) {
            found.retain(|addr| endpoint.can_reach(*addr));
        }
        found
    }

    pub(super) fn record(&self, seed: usize, result: impl ToString) {
        let (seed, result) = (&self.list[seed], result.to_string());
        tracing::debug!(address = %seed.address, "join address: {result}");
        *lock(&seed.last_attempt) = SeedAttempt { result, answered_at: None };
    }

    /// Records an answer. If the seed has already answered at this address, the [more detailed
    /// result](Self::record_at) is kept.
    pub(super) fn record_answer(&self, seed: usize, addr: SocketAddr, result: &str) {
        let last_attempt = &self.list[seed].last_attempt;
        if lock(last_attempt).answered_at != Some(addr) {
            self.record(seed, result);
            lock(last_attempt).answered_at = Some(addr);
        }
    }

    /// Records a more detailed result for the seeds that have answered at `addr`.
    pub(super) fn record_at(&self, addr: SocketAddr, result: &str) {
        let tries = self.list.iter().map(|seed| lock(&seed.last_attempt));
        for mut last_attempt in tries.filter(|it| it.answered_at == Some(addr)) {
            last_attempt.result = result.into();
        }
    }

    /// Each address, and the result of the last attempt on it.
    pub(crate) fn attempts(&self) -> Vec<(String, String)> {
        let attempt =
            |seed: &SeedEntry| (seed.address.to_string(), lock(&seed.last_attempt).result.clone());
        self.list.iter().map(attempt).collect()
    }
}
