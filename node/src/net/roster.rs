//! Who has been admitted, so that there are not too many, and never two with one key.
//!
//! It counts peers rather than connections, so that a full node still lets a peer replace its own.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use quinn::Connection;
use rootcast_engine::{Incarnation, NodeId, Settings};
use tokio::time::timeout;

use super::{connection::CLOSE_DONE, exchange::PRIORITY, refusal::Refusal};
use crate::state::lock;

/// Two peers that dial each other and then redial have this many. One more closes the oldest.
const CONNECTIONS_PER_PEER: usize = 4;
/// How long a peer has to show that it lives when another claims its key: this many round trips,
/// within these bounds.
const RIVAL_ROUND_TRIPS: u32 = 4;
const LEAST_RIVAL_WAIT: Duration = Duration::from_millis(300);
pub(super) const MOST_RIVAL_WAIT: Duration = Duration::from_secs(2);

/// One run of a peer.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) id: NodeId,
    pub(super) incarnation: Incarnation,
    pub(super) is_guest: bool,
}

pub(super) struct Roster {
    max_peers: usize,
    max_guests: usize,
    seated: Mutex<Seated>,
}

#[derive(Default)]
struct Seated {
    /// With each peer's connections, oldest first. It has at least one.
    peers: HashMap<NodeId, (Run, Vec<Connection>)>,
    guests: usize,
}

impl Seated {
    fn remove(&mut self, id: NodeId) {
        if let Some((run, connections)) = self.peers.remove(&id) {
            self.guests -= usize::from(run.is_guest);
            connections.iter().for_each(|quic| quic.close(CLOSE_DONE, b""));
        }
    }
}

/// One connection's place in the roster, until it is dropped.
pub(super) struct Seat {
    roster: Arc<Roster>,
    id: NodeId,
    quic: Connection,
}

enum Obstacle {
    Full(String),
    /// Another run with the same key, and a connection to ask it on.
    Rival(Incarnation, Connection),
}

impl Roster {
    pub(super) fn new(settings: &Settings) -> Arc<Self> {
        let max_peers = settings.max_connections;
        // The last quarter is kept for members.
        let max_guests = max_peers - max_peers.div_ceil(4);
        Arc::new(Self { max_peers, max_guests, seated: Mutex::default() })
    }

    /// Finds room for a connection. It waits only if another run of the peer is connected from
    /// another address, to see whether that one still lives.
    pub(super) async fn seat(
        self: &Arc<Self>,
        run: Run,
        quic: &Connection,
    ) -> Result<Seat, Refusal> {
        let mut silent = None;
        loop {
            match self.try_seat(run, quic, silent) {
                Ok(()) => return Ok(Seat { roster: self.clone(), id: run.id, quic: quic.clone() }),
                Err(Obstacle::Full(why)) => return Err(Refusal::Full(why)),
                Err(Obstacle::Rival(incarnation, rival)) => {
                    let wait = rival.rtt() * RIVAL_ROUND_TRIPS;
                    let wait = wait.clamp(LEAST_RIVAL_WAIT, MOST_RIVAL_WAIT);
                    match timeout(wait, ping(&rival)).await {
                        Ok(Some(())) => return Err(Refusal::KeyInUse),
                        // That connection has ended, but the rival may have another.
                        Ok(None) => rival.close(CLOSE_DONE, b""),
                        Err(_) => silent = Some(incarnation),
                    }
                }
            }
        }
    }

    fn try_seat(
        &self,
        run: Run,
        quic: &Connection,
        silent: Option<Incarnation>,
    ) -> Result<(), Obstacle> {
        let mut seated = lock(&self.seated);
        if let Some((known, connections)) = seated.peers.get_mut(&run.id) {
            if known.incarnation == run.incarnation {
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
                    return Err(Obstacle::Rival(known.incarnation, old.clone()));
                }
                _ => seated.remove(run.id),
            }
        }
        // What a node dials itself, it needs.
        if quic.side().is_server() {
            self.check_room(&seated, run).map_err(Obstacle::Full)?;
        }
        seated.guests += usize::from(run.is_guest);
        seated.peers.insert(run.id, (run, vec![quic.clone()]));
        Ok(())
    }

    fn check_room(&self, seated: &Seated, run: Run) -> Result<(), String> {
        let Self { max_peers, max_guests, .. } = *self;
        if seated.peers.len() >= max_peers {
            Err(format!("`max_connections` is {max_peers}"))
        } else if run.is_guest && seated.guests >= max_guests {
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

impl Drop for Seat {
    fn drop(&mut self) {
        let mut seated = lock(&self.roster.seated);
        if let Some((_, connections)) = seated.peers.get_mut(&self.id) {
            connections.retain(|quic| quic.stable_id() != self.quic.stable_id());
            if connections.is_empty() {
                seated.remove(self.id);
            }
        }
    }
}
