//! The join addresses: what they resolve to now, and what came of the last try at each.

use std::{net::SocketAddr, sync::Mutex, time::Duration};

use rootcast_engine::Settings;

use super::{Address, Endpoint, endpoint::HandshakeError, outlook::Outlook};
use crate::state::lock;

/// How long the other join addresses have after one has refused, unless paths are long.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

struct Try {
    result: String,
    /// Where it was answered, if it was.
    answered_at: Option<SocketAddr>,
}

struct Seed {
    address: Address,
    last_try: Mutex<Try>,
}

/// A seed is named by its place in the list.
pub(crate) struct Seeds {
    list: Vec<Seed>,
    open: bool,
    advertised: Option<SocketAddr>,
    outlook: Outlook,
}

impl Seeds {
    /// Unless `open`, only loopback addresses are ever dialled. The first to admit the node must
    /// reach it at `advertised`.
    pub(crate) fn new(
        addresses: Vec<Address>,
        open: bool,
        advertised: Option<SocketAddr>,
        settings: &Settings,
    ) -> Self {
        let untried =
            || Mutex::new(Try { result: HandshakeError::Silent.to_string(), answered_at: None });
        let list = addresses.into_iter().map(|address| Seed { address, last_try: untried() });
        let patience = settings.max_resend_timeout.saturating_mul(4).max(LEAST_PATIENCE);
        Self { list: list.collect(), open, advertised, outlook: Outlook::new(patience) }
    }

    pub(super) fn advertised(&self) -> Option<SocketAddr> {
        self.advertised
    }

    pub(crate) fn outlook(&self) -> &Outlook {
        &self.outlook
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
        // An address of the other IP version is worth a word only if there is no better one.
        if found.iter().any(|addr| endpoint.can_reach(*addr)) {
            found.retain(|addr| endpoint.can_reach(*addr));
        }
        found
    }

    pub(super) fn record(&self, seed: usize, result: impl ToString) {
        let (seed, result) = (&self.list[seed], result.to_string());
        tracing::debug!(address = %seed.address, "join address: {result}");
        *lock(&seed.last_try) = Try { result, answered_at: None };
    }

    /// What was last recorded [at](Self::record_at) this address stands, for it says more.
    pub(super) fn record_answer(&self, seed: usize, addr: SocketAddr, result: &str) {
        let last_try = &self.list[seed].last_try;
        if lock(last_try).answered_at != Some(addr) {
            self.record(seed, result);
            lock(last_try).answered_at = Some(addr);
        }
    }

    /// Says more of the seeds that have answered at `addr`.
    pub(super) fn record_at(&self, addr: SocketAddr, result: &impl ToString) {
        let tries = self.list.iter().map(|seed| lock(&seed.last_try));
        for mut last_try in tries.filter(|it| it.answered_at == Some(addr)) {
            last_try.result = result.to_string();
        }
    }

    /// Each address, and what came of the last try at it.
    pub(crate) fn attempts(&self) -> Vec<(String, String)> {
        let attempt = |seed: &Seed| (seed.address.to_string(), lock(&seed.last_try).result.clone());
        self.list.iter().map(attempt).collect()
    }
}
