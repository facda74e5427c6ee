//! The join addresses: what they resolve to now, and the result of the last attempt on each.

use std::{net::SocketAddr, sync::Mutex, time::Duration};

use rootcast_engine::Settings;

use super::{Endpoint, HostPort, endpoint::HandshakeError, join_status::JoinStatus};
use crate::state::lock;

/// How long the other join addresses have after one has refused, unless paths are long.
const MIN_REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);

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
    join_status: JoinStatus,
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
        let untried = || {
            Mutex::new(SeedAttempt {
                result: HandshakeError::Silent.to_string(),
                answered_at: None,
            })
        };
        let list =
            addresses.into_iter().map(|address| SeedEntry { address, last_attempt: untried() });
        let refusal_timeout =
            settings.max_resend_timeout.saturating_mul(4).max(MIN_REFUSAL_TIMEOUT);
        Self {
            list: list.collect(),
            open,
            advertised,
            join_status: JoinStatus::new(refusal_timeout),
        }
    }

    pub(super) fn advertised(&self) -> Option<SocketAddr> {
        self.advertised
    }

    pub(crate) fn join_status(&self) -> &JoinStatus {
        &self.join_status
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
    pub(super) fn record_at(&self, addr: SocketAddr, result: &impl ToString) {
        let tries = self.list.iter().map(|seed| lock(&seed.last_attempt));
        for mut last_attempt in tries.filter(|it| it.answered_at == Some(addr)) {
            last_attempt.result = result.to_string();
        }
    }

    /// Each address, and the result of the last attempt on it.
    pub(crate) fn attempts(&self) -> Vec<(String, String)> {
        let attempt =
            |seed: &SeedEntry| (seed.address.to_string(), lock(&seed.last_attempt).result.clone());
        self.list.iter().map(attempt).collect()
    }
}
