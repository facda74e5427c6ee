//! Stray packets: those that were meant for an earlier process at this node's address.
//!
//! They tell a member that has started alone that a cluster may be running without it. A peer that
//! still has its old connection sends packets with a connection id that this process never issued.
//! One that dials anew expects the old node id, and rejects this node's key.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use quinn::{ConnectionError, TransportErrorCode};
use quinn_proto::{ConnectionId, ConnectionIdGenerator, InvalidCid, RandomConnectionIdGenerator};
use rustls::AlertDescription;
use tokio::{sync::Notify, time::timeout};

use super::refusal::HandshakeError;
use crate::support::lock;

/// How many issued connection ids are remembered. A late packet with any other counts as stray.
const MAX_ISSUED: usize = 1 << 16;

pub(crate) struct StrayDetector {
    /// `None` once the watch is over.
    issued: Mutex<Option<HashSet<ConnectionId>>>,
    seen: Notify,
}

impl StrayDetector {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { issued: Mutex::new(Some(HashSet::new())), seen: Notify::new() })
    }

    /// Calls `report` after stray packets for as long as `span`, and then detects no more.
    pub(crate) async fn watch(self: Arc<Self>, span: Duration, report: impl Fn()) {
        let reporting = async {
            loop {
                self.seen.notified().await;
                report();
            }
        };
        timeout(span, reporting).await.ok();
        *lock(&self.issued) = None;
    }

    /// Looks at why a dial to this node has failed.
    pub(super) fn handle_failed_accept(&self, error: &HandshakeError) {
        let wrong_key = TransportErrorCode::crypto(AlertDescription::BadCertificate.into());
        if let HandshakeError::Failed(ConnectionError::ConnectionClosed(close)) = error
            && close.error_code == wrong_key
        {
            self.seen.notify_one();
        }
    }
}

/// Random connection ids, which a [`StrayDetector`] is told of.
pub(super) struct WatchedConnectionIds {
    pub(super) random: RandomConnectionIdGenerator,
    pub(super) detector: Arc<StrayDetector>,
}

impl ConnectionIdGenerator for WatchedConnectionIds {
    fn generate_cid(&mut self) -> ConnectionId {
        let id = self.random.generate_cid();
        if let Some(issued) = lock(&self.detector.issued).as_mut()
            && issued.len() < MAX_ISSUED
        {
            issued.insert(id);
        }
        id
    }

    /// quinn asks only about a packet that matches no connection and starts none. Every id is valid,
    /// so that the sender gets a stateless reset.
    fn validate(&self, id: &ConnectionId) -> Result<(), InvalidCid> {
        if lock(&self.detector.issued).as_ref().is_some_and(|issued| !issued.contains(id)) {
            self.detector.seen.notify_one();
        }
        Ok(())
    }

    fn cid_len(&self) -> usize {
        self.random.cid_len()
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        self.random.cid_lifetime()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_late_packet_of_this_process_is_not_stray_and_one_of_another_is() {
        let (random, detector) = (RandomConnectionIdGenerator::new(8), StrayDetector::new());
        let mut ids = WatchedConnectionIds { random, detector: detector.clone() };
        let own = ids.generate_cid();
        for (id, is_stray) in [(own, false), (ids.random.generate_cid(), true)] {
            assert!(ids.validate(&id).is_ok());
            assert_eq!(detector.seen.notified().now_or_never().is_some(), is_stray);
        }
    }
}
