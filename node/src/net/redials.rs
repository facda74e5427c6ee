//! Keeps the cost of dialling peers that are gone low.
//!
//! A dial that nobody answers sends eleven full packets. So a peer that has been silent is dialled
//! with a single packet, and the more such peers there are, the less often each is dialled.

use std::{
    collections::HashMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use rootcast_engine::NodeId;

use super::endpoint::DialEffort;

/// How many silent peers are remembered.
const MAX_SILENT: usize = 4096;
/// The pause between two dials to a silent peer is this, times the number that are wanted.
const PAUSE: Duration = Duration::from_millis(500);
/// For how long a peer counts as wanted after a dial was asked for.
const WANTED_FOR: Duration = Duration::from_secs(5);
/// While more than this many are wanted, many have failed at once, and no redial is a full one.
const FEW: u32 = 3;

/// An address, and who must answer there. At a seed anyone may.
pub(super) type DialTarget = (SocketAddr, Option<NodeId>);

#[derive(Default)]
pub(super) struct Redials(HashMap<DialTarget, SilentPeer>);

#[derive(Default)]
struct SilentPeer {
    /// When a dial first got no answer.
    silent_since: Option<Instant>,
    wanted_at: Option<Instant>,
    dialled_at: Option<Instant>,
}

fn is_within(span: Duration, time: Option<Instant>) -> bool {
    time.is_some_and(|time| time.elapsed() < span)
}

impl Redials {
    fn entry(&mut self, target: DialTarget) -> &mut SilentPeer {
        if self.0.len() >= MAX_SILENT {
            self.0.clear();
        }
        self.0.entry(target).or_default()
    }

    pub fn note_silence(&mut self, target: DialTarget) {
        self.entry(target).silent_since.get_or_insert_with(Instant::now);
    }

    /// If the peer was silent, a split may have healed, and the others are worth a dial at once.
    pub fn note_answer(&mut self, addr: SocketAddr, peer: NodeId) {
        self.0.remove(&(addr, None));
        if self.0.remove(&(addr, Some(peer))).is_some() {
            self.0.values_mut().for_each(|peer| peer.dialled_at = None);
        }
    }

    /// A seed gets full dials for `patience` after it has fallen silent.
    pub fn effort_for_seed(&self, addr: SocketAddr, patience: Duration) -> DialEffort {
        match self.0.get(&(addr, None)).and_then(|seed| seed.silent_since) {
            Some(since) if since.elapsed() >= patience => DialEffort::OnePacket,
            _ => DialEffort::Full,
        }
    }

    /// How to dial a peer, or `None` if it is silent and its turn has not come. One that
    /// `has_connection` is dialled only because it does not answer on that.
    pub fn admit(&mut self, target: DialTarget, has_connection: bool) -> Option<DialEffort> {
        if !has_connection && !self.0.contains_key(&target) {
            return Some(DialEffort::Full);
        }
        self.entry(target).wanted_at = Some(Instant::now());
        let wanted =
            self.0.values().filter(|it| is_within(WANTED_FOR, it.wanted_at)).count() as u32;
        let peer = self.entry(target);
        if is_within(PAUSE * wanted, peer.dialled_at) {
            return None;
        }
        peer.dialled_at = peer.wanted_at;
        let is_full = peer.silent_since.is_none() && wanted <= FEW;
        Some(if is_full { DialEffort::Full } else { DialEffort::OnePacket })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_silent_peer_gets_one_packet_and_then_waits_until_any_answers() {
        let addr = |port| SocketAddr::from(([10, 0, 0, 1], port));
        let target = |port| (addr(port), Some(NodeId::new(1)));
        let mut redials = Redials::default();
        (0..20).for_each(|port| redials.note_silence(target(port)));
        for expected in [Some(DialEffort::OnePacket), None] {
            (0..20).for_each(|port| assert_eq!(redials.admit(target(port), false), expected));
        }
        let successor = (addr(0), Some(NodeId::new(2)));
        assert_eq!(redials.admit(successor, false), Some(DialEffort::Full));

        redials.note_answer(addr(0), NodeId::new(1));
        assert_eq!(redials.admit(target(0), false), Some(DialEffort::Full));
        assert_eq!(redials.admit(target(1), false), Some(DialEffort::OnePacket));
    }
}
