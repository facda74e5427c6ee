//! Who the peers are, and what is believed of each.

use std::time::Duration;

use rootcast_base::{Contact, NodeId, Time};

use super::{Links, Liveness};
use crate::link::PeerState;

/// What is known of one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerInfo {
    /// Who and where.
    pub contact: Contact,
    /// Whether it answers.
    pub state: PeerState,
    /// The round trip, once measured.
    pub round_trip: Option<Duration>,
}

impl<M: Clone> Links<M> {
    /// Everyone to whom there is a link, and who is neither doomed nor gone.
    pub fn contacts(&self) -> Vec<Contact> {
        let alive = self.links.values().filter(|link| link.is_alive());
        let mut contacts = Vec::from_iter(alive.map(|link| link.contact));
        contacts.sort_unstable_by_key(|contact| contact.id);
        contacts
    }

    /// What is known of a peer that has answered at some time and has not left.
    pub fn peer(&self, id: NodeId) -> Option<PeerInfo> {
        let Some(link) = self.links.get(&id).filter(|link| link.is_announced) else {
            let (contact, _) = *self.killed.peek(&id)?;
            return Some(PeerInfo { contact, state: PeerState::Killed, round_trip: None });
        };
        let state = match link.liveness {
            Liveness::Alive => PeerState::Alive,
            Liveness::Doomed { .. } => PeerState::Doomed,
            Liveness::Barred => PeerState::Killed,
            Liveness::Left { .. } => return None,
        };
        Some(PeerInfo { contact: link.contact, state, round_trip: self.round_trip(id) })
    }

    /// The peers that are watched, each as often as it is, in no order.
    pub fn watched(&self) -> impl Iterator<Item = NodeId> {
        self.links.iter().flat_map(|(id, link)| std::iter::repeat_n(*id, link.watchers as usize))
    }

    /// When a peer was killed, unless it has answered since.
    pub fn killed_at(&self, id: NodeId) -> Option<Time> {
        self.killed.peek(&id).map(|(_, at)| *at)
    }

    /// The peers that are alive or doomed.
    pub fn peers(&self) -> Vec<PeerInfo> {
        let known = self.links.keys().filter_map(|id| self.peer(*id));
        let mut peers = Vec::from_iter(known.filter(|peer| peer.state != PeerState::Killed));
        peers.sort_unstable_by_key(|peer| peer.contact.id);
        peers
    }

    /// Whether there is a link with a peer that has neither left nor been killed.
    pub fn knows(&self, id: NodeId) -> bool {
        self.links.get(&id).is_some_and(|link| link.is_alive())
            || self.peer(id).is_some_and(|peer| peer.state == PeerState::Doomed)
    }
}
