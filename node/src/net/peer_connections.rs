//! Which connection carries the frames for one peer.
//!
//! Frames take the newest connection that is not retired. When two peers have several, they may
//! disagree on which is newest, so only the one with the lower id retires the others at once. The
//! other follows its choice, and after a delay retires any that the first has left open.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use rootcast_engine::{Time, Transmit};

use super::send_queues::{PushResult, SendQueues};

/// A resend up to this size is always sent. It costs one packet, and that packet makes QUIC find a
/// loss sooner than its own timer would.
const CHEAP_RESEND: usize = 512;

#[derive(Default)]
pub(super) struct PeerConnections {
    /// The connections, oldest first, with the address that each was made to or from.
    open: Vec<(Arc<SendQueues>, SocketAddr)>,
    /// Frames for a connection that is still being dialled.
    waiting: Option<Arc<SendQueues>>,
    pub(super) dialling: bool,
    /// Every frame from this time on went into the queues now in use. `None` before its first
    /// frame.
    lossless_since: Option<Time>,
}

impl PeerConnections {
    /// Queues a frame on the connection in use, or else for the dial in progress, or drops it.
    pub(super) fn send(&mut self, now: Time, transmit: Transmit) {
        let queues = match self.open.last() {
            Some((queues, _)) => queues,
            None if self.dialling => self.waiting.get_or_insert_default(),
            None => return,
        };
        let lossless_since = *self.lossless_since.get_or_insert(now);
        let large = transmit.head.len() + transmit.body.len() > CHEAP_RESEND;
        if large && transmit.copy_of.is_some_and(|original| original >= lossless_since) {
            // QUIC is still delivering the original, and a copy would only slow it.
            return;
        }
        match queues.push(transmit) {
            PushResult::Queued => {}
            PushResult::Full => self.lossless_since = Some(now + Duration::from_micros(1)),
            PushResult::Retired(transmit) => {
                self.prune();
                self.send(now, transmit);
            }
        }
    }

    /// Takes a new connection into use. Returns its send queues, and those of the one which it
    /// replaces.
    pub(super) fn add(
        &mut self,
        address: SocketAddr,
    ) -> (Arc<SendQueues>, Option<Arc<SendQueues>>) {
        self.prune();
        let replaced = self.open.last().map(|(queues, _)| queues.clone());
        let queues = self.waiting.take().unwrap_or_else(|| {
            self.lossless_since = None;
            Arc::default()
        });
        self.open.push((queues.clone(), address));
        (queues, replaced)
    }

    /// The dial is over. Frames that still wait for it are dropped.
    pub(super) fn end_dial(&mut self) {
        self.dialling = false;
        if self.waiting.take().is_some() {
            self.lossless_since = None;
        }
    }

    /// Retires every connection. Frames that wait for a dial still go out if it succeeds.
    pub(super) fn retire(&mut self) {
        self.open.iter().for_each(|(queues, _)| queues.retire());
        self.prune();
    }

    /// Forgets the connections that either side has retired.
    pub(super) fn prune(&mut self) {
        while self.open.pop_if(|(queues, _)| queues.is_retired()).is_some() {
            self.lossless_since = None;
        }
        if self.open.len() > 1 {
            let newest = self.open.pop();
            self.open.retain(|(queues, _)| !queues.is_retired());
            self.open.extend(newest);
        }
    }

    /// The peer's address on the connection in use.
    pub(super) fn address(&self) -> Option<SocketAddr> {
        self.open.last().filter(|(queues, _)| !queues.is_retired()).map(|(_, address)| *address)
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether frames wait for a dial.
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use bytes::Bytes;
    use rootcast_engine::{Contact, NodeId, TrafficClass};

    use super::*;

    const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 1);

    fn second(n: u64) -> Time {
        Time::ZERO + Duration::from_secs(n)
    }

    fn frame(size: usize, copy_of: Option<Time>) -> Transmit {
        let to = Contact { id: NodeId::new(1), addr: None };
        let body = Bytes::from(vec![0; size]);
        Transmit { copy_of, ..Transmit::new(to, TrafficClass::Bulk, vec![], body) }
    }

    fn take_count(queues: &SendQueues) -> usize {
        queues.take(TrafficClass::Bulk, usize::MAX, &mut Default::default()).frames
    }

    #[test]
    fn a_large_resend_is_skipped_only_on_the_connection_that_took_the_original() {
        let mut connections = PeerConnections::default();
        let (first, _) = connections.add(ADDRESS);
        connections.send(second(1), frame(1000, None));
        connections.send(second(2), frame(1000, Some(second(1))));
        assert_eq!(take_count(&first), 1);

        connections.send(second(2), frame(CHEAP_RESEND, Some(second(1))));
        assert_eq!(take_count(&first), 1);

        let (newer, _) = connections.add(ADDRESS);
        connections.send(second(3), frame(1000, Some(second(1))));
        assert_eq!((take_count(&first), take_count(&newer)), (0, 1));
    }

    #[test]
    fn a_full_queue_drops_frames_and_then_takes_their_resends() {
        let mut connections = PeerConnections::default();
        let (queues, _) = connections.add(ADDRESS);
        (0..20).for_each(|_| connections.send(second(1), frame(1 << 20, None)));
        assert_eq!(take_count(&queues), 16);

        connections.send(second(2), frame(1 << 20, Some(second(1))));
        assert_eq!(take_count(&queues), 1);
    }

    #[test]
    fn frames_for_a_failed_dial_are_dropped_and_their_resends_are_not() {
        let mut connections = PeerConnections { dialling: true, ..PeerConnections::default() };
        connections.send(second(1), frame(1000, None));
        connections.end_dial();

        connections.dialling = true;
        connections.send(second(3), frame(1000, Some(second(1))));
        assert_eq!(take_count(&connections.add(ADDRESS).0), 1);
    }

    #[test]
    fn frames_fall_back_to_the_older_connection_when_the_peer_retires_the_newer() {
        let mut connections = PeerConnections::default();
        let (older, _) = connections.add(ADDRESS);
        connections.add(ADDRESS).0.retire();
        connections.prune();
        connections.send(second(1), frame(1, None));
        assert_eq!(take_count(&older), 1);
    }
}
