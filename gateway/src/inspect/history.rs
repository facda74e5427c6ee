//! What has lately happened to the node's peers.

use std::{
    collections::VecDeque,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rootcast::{Node, NodeId, PeerEvent, PeerEventKind};
use rootcast_clock::Instant;
use rootcast_formats::inspection::whole_millis;
use serde::Serialize;

use crate::{json::AsString, state::lock};

const MAX_EVENTS: usize = 100;

#[derive(Default)]
pub(super) struct PeerHistory {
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
}

impl PeerHistory {
    pub fn record(&self, event: PeerEvent, node: &Node) {
        self.look_for_members(node);
        let mut events = lock(&self.events);
        let seq = events.back().map_or(0, |(seq, ..)| *seq) + event.missed() + 1;
        if events.len() == MAX_EVENTS {
            events.pop_front();
        }
        events.push_back((seq, Instant::now(), event));
    }

    pub fn look_for_members(&self, node: &Node) {
        let knows_one = || node.peers().iter().any(|it| it.addr().is_some());
        if !self.has_known_members() && knows_one() {
            self.has_known_members.store(true, Relaxed);
        }
    }

    pub fn has_known_members(&self) -> bool {
        self.has_known_members.load(Relaxed)
    }

    /// The oldest first.
    pub fn entries(&self) -> Vec<PeerEventJson> {
        let entry = |(seq, at, event): &(u64, Instant, PeerEvent)| PeerEventJson {
            seq: *seq,
            age_ms: whole_millis(at.elapsed()),
            r#type: AsString(event.kind()),
            peer: AsString(event.peer()),
        };
        lock(&self.events).iter().map(entry).collect()
    }
}
