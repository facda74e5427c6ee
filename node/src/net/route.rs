//! Which connection carries the frames for one peer.
//!
//! Frames take the newest connection that is not retired. When two peers have several, they may
//! disagree on which is newest, so only the one with the lower id retires the others at once. The
//! other follows its choice, and waits a while before it retires what that peer has forgotten.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use rootcast_engine::{Time, Transmit};

use super::outbox::Outbox;

/// A resend up to this size is always sent. It costs one packet, and that packet makes QUIC find a
/// loss sooner than its own timer would.
const CHEAP_RESEND: usize = 512;

#[derive(Default)]
pub(super) struct Route {
    /// The connections, oldest first, with the address that each was made to or from.
    open: Vec<(Arc<Outbox>, SocketAddr)>,
    /// Frames for a connection that is still being dialled.
    waiting: Option<Arc<Outbox>>,
    pub(super) dialling: bool,
    /// Every frame from this time on went into the outbox now in use. `None` before its first frame.
    whole_since: Option<Time>,
}

impl Route {
    /// Queues a frame on the connection in use, or else for the dial in progress, or drops it.
    pub(super) fn send(&mut self, now: Time, transmit: Transmit) {
        let outbox = match self.open.last() {
            Some((outbox, _)) => outbox,
            None if self.dialling => self.waiting.get_or_insert_default(),
            None => return,
        };
        let whole_since = *self.whole_since.get_or_insert(now);
        let large = transmit.head.len() + transmit.body.len() > CHEAP_RESEND;
        if large && transmit.copy_of.is_some_and(|original| original >= whole_since) {
            // QUIC is still delivering the original, and a copy would only slow it.
            return;
        }
        if !outbox.push(transmit) {
            self.whole_since = Some(now + Duration::from_micros(1));
        }
    }

    /// Takes a new connection into use. Returns its outbox, and that of the one which it replaces.
    pub(super) fn add(&mut self, address: SocketAddr) -> (Arc<Outbox>, Option<Arc<Outbox>>) {
        self.prune();
        let replaced = self.open.last().map(|(outbox, _)| outbox.clone());
        let outbox = self.waiting.take().unwrap_or_else(|| {
            self.whole_since = None;
            Arc::default()
        });
        self.open.push((outbox.clone(), address));
        (outbox, replaced)
    }

    /// The dial is over. Frames that still wait for it are dropped.
    pub(super) fn end_dial(&mut self) {
        self.dialling = false;
        if self.waiting.take().is_some() {
            self.whole_since = None;
        }
    }

    /// Retires every connection. Frames that wait for a dial still go out if it succeeds.
    pub(super) fn retire(&mut self) {
        self.open.iter().for_each(|(outbox, _)| outbox.retire());
        self.prune();
    }

    /// Forgets the connections that either side has retired.
    pub(super) fn prune(&mut self) {
        while self.open.pop_if(|(outbox, _)| outbox.is_retired()).is_some() {
            self.whole_since = None;
        }
        if self.open.len() > 1 {
            let newest = self.open.pop();
            self.open.retain(|(outbox, _)| !outbox.is_retired());
            self.open.extend(newest);
        }
    }

    /// The peer's address on the connection in use.
    pub(super) fn address(&self) -> Option<SocketAddr> {
        self.open.last().filter(|(outbox, _)| !outbox.is_retired()).map(|(_, address)| *address)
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
    use futures_util::FutureExt;
    use rootcast_engine::{Contact, Lane, NodeId};

    use super::*;

    const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 1);

    fn second(n: u64) -> Time {
        Time::ZERO + Duration::from_secs(n)
    }

    fn frame(size: usize, copy_of: Option<Time>) -> Transmit {
        let to = Contact { id: NodeId::new(1), addr: None };
        Transmit { to, lane: Lane::Bulk, head: vec![], body: Bytes::from(vec![0; size]), copy_of }
    }

    fn take_count(outbox: &Outbox) -> usize {
        outbox.take(Lane::Bulk).now_or_never().flatten().map_or(0, |taken| taken.frames)
    }

    #[test]
    fn a_large_resend_is_skipped_only_on_the_connection_that_took_the_original() {
        let mut route = Route::default();
        let (first, _) = route.add(ADDRESS);
        route.send(second(1), frame(1000, None));
        route.send(second(2), frame(1000, Some(second(1))));
        assert_eq!(take_count(&first), 1);

        route.send(second(2), frame(CHEAP_RESEND, Some(second(1))));
        assert_eq!(take_count(&first), 1);

        let (newer, _) = route.add(ADDRESS);
        route.send(second(3), frame(1000, Some(second(1))));
        assert_eq!((take_count(&first), take_count(&newer)), (0, 1));
    }

    #[test]
    fn a_full_lane_drops_frames_and_then_takes_their_resends() {
        let mut route = Route::default();
        let (outbox, _) = route.add(ADDRESS);
        (0..20).for_each(|_| route.send(second(1), frame(1 << 20, None)));
        assert_eq!(take_count(&outbox), 16);

        route.send(second(2), frame(1 << 20, Some(second(1))));
        assert_eq!(take_count(&outbox), 1);
    }

    #[test]
    fn frames_for_a_failed_dial_are_dropped_and_their_resends_are_not() {
        let mut route = Route { dialling: true, ..Route::default() };
        route.send(second(1), frame(1000, None));
        route.end_dial();

        route.dialling = true;
        route.send(second(3), frame(1000, Some(second(1))));
        assert_eq!(take_count(&route.add(ADDRESS).0), 1);
    }

    #[test]
    fn frames_fall_back_to_the_older_connection_when_the_peer_retires_the_newer() {
        let mut route = Route::default();
        let (older, _) = route.add(ADDRESS);
        route.add(ADDRESS).0.retire();
        route.prune();
        route.send(second(1), frame(1, None));
        assert_eq!(take_count(&older), 1);
    }
}
