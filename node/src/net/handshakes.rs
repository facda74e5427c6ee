//! Limits concurrent handshakes with unauthenticated peers. It decides before any state or key is
//! created for a handshake.

use quinn::Incoming;
use rootcast_engine::Settings;

use super::Endpoint;

pub(super) struct HandshakeLimiter {
    /// A handshake counts from its first packet to the end of admission.
    in_progress: usize,
    limit: usize,
    /// A refused connection lingers in quinn for some round trips, whose length the peer controls.
    lingering_limit: usize,
}

impl HandshakeLimiter {
    pub(super) fn new(settings: &Settings) -> Self {
        let limit = settings.max_handshakes;
        let lingering_limit = settings.max_connections.saturating_add(limit).saturating_mul(8);
        Self { in_progress: 0, limit, lingering_limit }
    }

    /// Counts a new handshake, or ignores it or answers it with a Retry. A dialler that is ignored
    /// sends its packet again.
    pub(super) fn begin(&mut self, incoming: Incoming, endpoint: &Endpoint) -> Option<Incoming> {
        if self.in_progress >= self.limit || endpoint.connections() >= self.lingering_limit {
            incoming.ignore();
            return None;
        }
        // Forged addresses can take only the first quarter of the limit.
        if self.in_progress >= self.limit.div_ceil(4) && !incoming.remote_address_validated() {
            incoming.retry().unwrap_or_else(|error| error.into_incoming().ignore());
            return None;
        }
        self.in_progress += 1;
        Some(incoming)
    }

    pub(super) fn end(&mut self) {
        self.in_progress -= 1;
    }
}
