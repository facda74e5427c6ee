//! The admitted peers. This enforces the connection limits, and that no two live peers share a key.
//!
//! It counts peers rather than connections, so that a full node still lets a peer replace its own.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use quinn::Connection;
use rootcast_engine::{Incarnation, NodeId, Settings, admission::AdmissionRefusal};
use tokio::time::timeout;

use super::{connection::CLOSE_DONE, exchange::PRIORITY};
use crate::support::lock;

/// Two peers that dial each other and then redial have this many. One more closes the oldest.
const CONNECTIONS_PER_PEER: usize = 4;
/// How long a peer has to show that it lives when another claims its key: this many round trips,
/// within these bounds.
const KEY_CONFLICT_ROUND_TRIPS: u32 = 4;
const MIN_KEY_CONFLICT_WAIT: Duration = Duration::from_millis(300);
pub(super) const MAX_KEY_CONFLICT_WAIT: Duration = Duration::from_secs(2);

/// One incarnation of a peer.
#[derive(Clone, Copy)]
pub(super) struct PeerIncarnation {
    pub(super) id: NodeId,
    pub(super) incarnation: Incarnation,
    pub(super) is_guest: bool,
}

pub(super) struct AdmittedPeers {
    max_peers: usize,
    max_guests: usize,
    slots: Mutex<PeerSlots>,
}

#[derive(Default)]
struct PeerSlots {
    /// With each peer's connections, oldest first. It has at least one.
    peers: HashMap<NodeId, (PeerIncarnation, Vec<Connection>)>,
    guests: usize,
}

impl PeerSlots {
    fn remove(&mut self, id: NodeId) {
        if let Some((peer, connections)) = self.peers.remove(&id) {
            self.guests -= usize::from(peer.is_guest);
            connections.iter().for_each(|quic| quic.close(CLOSE_DONE, b""));
        }
    }
}

/// Keeps one connection counted in [`AdmittedPeers`] until it is dropped.
pub(super) struct ConnectionPermit {
    admitted_peers: Arc<AdmittedPeers>,
    id: NodeId,
    quic: Connection,
}

enum PermitError {
    Full(String),
    /// Another incarnation has the same key. It can be pinged on this connection.
    KeyConflict(Incarnation, Connection),
}

impl AdmittedPeers {
    pub(super) fn new(settings: &Settings) -> Arc<Self> {
        let max_peers = settings.max_connections;
        // The last quarter is kept for members.
        let max_guests = max_peers - max_peers.div_ceil(4);
        Arc::new(Self { max_peers, max_guests, slots: Mutex::default() })
    }

    /// Acquires a permit for a connection. It waits only if another incarnation of the peer is
    /// connected from another address, to see whether that one still lives.
    pub(super) async fn acquire(
        self: &Arc<Self>,
        peer: PeerIncarnation,
        quic: &Connection,
    ) -> Result<ConnectionPermit, AdmissionRefusal> {
        let mut silent = None;
        loop {
            match self.try_acquire(peer, quic, silent) {
                Ok(()) => {
                    return Ok(ConnectionPermit {
                        admitted_peers: self.clone(),
                        id: peer.id,
                        quic: quic.clone(),
                    });
                }
                Err(PermitError::Full(why)) => return Err(AdmissionRefusal::Full(why)),
                Err(PermitError::KeyConflict(incarnation, other)) => {
                    let wait = other.rtt() * KEY_CONFLICT_ROUND_TRIPS;
                    let wait = wait.clamp(MIN_KEY_CONFLICT_WAIT, MAX_KEY_CONFLICT_WAIT);
                    match timeout(wait, ping(&other)).await {
                        Ok(Some(())) => return Err(AdmissionRefusal::KeyInUse),
                        // That connection has ended, but the other incarnation may have another.
                        Ok(None) => other.close(CLOSE_DONE, b""),
                        Err(_) => silent = Some(incarnation),
                    }
                }
            }
        }
    }

    fn try_acquire(
        &self,
        peer: PeerIncarnation,
        quic: &Connection,
        silent: Option<Incarnation>,
    ) -> Result<(), PermitError> {
        let mut slots = lock(&self.slots);
        if let Some((known, connections)) = slots.peers.get_mut(&peer.id) {
            if known.incarnation == peer.incarnation {
                if connections.len() == CONNECTIONS_PER_PEER {
                    connections.remove(0).close(CLOSE_DONE, b"");
                }
                connections.push(quic.clone());
                return Ok(());
            }
            // Two processes cannot have one address.
            let is_gone = silent == Some(known.incarnation)
                || connections.iter().any(|old| old.remote_address() == quic.remote_address());
            match connections.iter().rfind(|old| old.close_reason().is_none()) {
                Some(old) if !is_gone => {
                    return Err(PermitError::KeyConflict(known.incarnation, old.clone()));
                }
                _ => slots.remove(peer.id),
            }
        }
        // The limits apply only to incoming connections, because a node needs those that it dials.
        if quic.side().is_server() {
            self.check_room(&slots, peer).map_err(PermitError::Full)?;
        }
        slots.guests += usize::from(peer.is_guest);
        slots.peers.insert(peer.id, (peer, vec![quic.clone()]));
        Ok(())
    }

    fn check_room(&self, slots: &PeerSlots, peer: PeerIncarnation) -> Result<(), String> {
        let Self { max_peers, max_guests, .. } = *self;
        if slots.peers.len() >= max_peers {
            Err(format!("`max_connections` is {max_peers}"))
        } else if peer.is_guest && slots.guests >= max_guests {
            Err(format!("`max_connections` is {max_peers}, of which guests may take {max_guests}"))
        } else {
            Ok(())
        }
    }
}

/// Waits until the peer acknowledges an empty stream, which only the process that has this
/// connection can do. `None` means that the connection has ended.
async fn ping(quic: &Connection) -> Option<()> {
    let (mut stream, _unanswered) = quic.open_bi().await.ok()?;
    stream.set_priority(PRIORITY).ok()?;
    stream.finish().ok()?;
    stream.stopped().await.ok().map(drop)
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut slots = lock(&self.admitted_peers.slots);
        if let Some((_, connections)) = slots.peers.get_mut(&self.id) {
            connections.retain(|quic| quic.stable_id() != self.quic.stable_id());
            if connections.is_empty() {
                slots.remove(self.id);
            }
        }
    }
}
