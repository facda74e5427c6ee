//! The latest peer events, and whether the node is cut off from its cluster.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rootcast::{Node, NodeId, PeerEvent, PeerEventKind, PeerState};
use rootcast_clock::Instant;
use rootcast_formats::{inspection::whole_millis, json::AsString};
use serde::Serialize;

use crate::lock;

const MAX_EVENTS: usize = 100;

#[derive(Default)]
pub(crate) struct PeerHistory {
    /// Each with its number, which counts from 1.
    events: Mutex<VecDeque<(u64, Instant, PeerEvent)>>,
    has_known_members: AtomicBool,
}

#[derive(Serialize)]
pub(super) struct PeerEventJson {
    seq: u64,
    age_ms: u64,
    r#type: AsString<PeerEventKind>,
    peer: AsString<NodeId>,
    name: Option<String>,
}

impl PeerHistory {
    /// Listens from this call on. The future records the events, and ends with the node.
    pub fn record(self: Arc<Self>, node: Node) -> impl Future<Output = ()> {
        let mut peer_events = node.peer_events();
        self.look_for_members(&node);
        async move {
            while let Some(event) = peer_events.next().await {
                self.look_for_members(&node);
                let mut events = lock(&self.events);
                let seq = events.back().map_or(0, |(seq, ..)| *seq) + event.missed() + 1;
                if events.len() == MAX_EVENTS {
                    events.pop_front();
                }
                events.push_back((seq, Instant::now(), event));
            }
        }
    }

    fn look_for_members(&self, node: &Node) {
        let knows_one = || node.peers().iter().any(|it| it.addr().is_some());
        if !self.has_known_members.load(Relaxed) && knows_one() {
            self.has_known_members.store(true, Relaxed);
        }
    }

    /// Whether it has known members and has lost them all. Guests never count, because they route to
    /// no other node.
    pub fn is_cut_off(&self, node: &Node) -> bool {
        self.has_known_members.load(Relaxed)
            && !node.peers().iter().any(|it| it.addr().is_some() && it.state() == PeerState::Alive)
    }

    /// The oldest first.
    pub(super) fn entries(&self) -> Vec<PeerEventJson> {
        let entry = |(seq, at, event): &(u64, Instant, PeerEvent)| PeerEventJson {
            seq: *seq,
            age_ms: whole_millis(at.elapsed()),
            r#type: AsString(event.kind()),
            peer: AsString(event.peer()),
            name: event.name().map(Into::into),
        };
        lock(&self.events).iter().map(entry).collect()
    }
}
