//! What replicas tell each other beside Raft's own fields.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use rootcast_base::NodeId;
use tokio::time::Instant;

use crate::{
    lock,
    records::{Membership, ReplicaId},
};

#[derive(Default)]
pub(crate) struct ReplicationStatus {
    followers: Mutex<BTreeMap<ReplicaId, FollowerStatus>>,
    replicated: AtomicU64,
    /// The replicas that were found on another node than the membership lists, with both nodes.
    moved: Mutex<BTreeMap<ReplicaId, (NodeId, NodeId)>>,
}

#[derive(Clone, Copy)]
struct FollowerStatus {
    heard_at: Instant,
    room: u64,
    clock: u64,
}

impl ReplicationStatus {
    pub(super) fn note_response(&self, from: ReplicaId, room: u64, clock: u64) {
        lock(&self.followers)
            .insert(from, FollowerStatus { heard_at: Instant::now(), room, clock });
    }

    /// How long ago a follower last answered this replica as its leader.
    pub fn silence_of(&self, replica: ReplicaId) -> Duration {
        lock(&self.followers).get(&replica).map_or(Duration::MAX, |it| it.heard_at.elapsed())
    }

    /// How many bytes of new data a follower last said that it can take.
    pub fn room_of(&self, replica: ReplicaId) -> Option<u64> {
        lock(&self.followers).get(&replica).map(|it| it.room)
    }

    /// What a follower's wall clock shows now, going by its last answer.
    pub fn clock_of(&self, replica: ReplicaId) -> Option<u64> {
        let follower = *lock(&self.followers).get(&replica)?;
        Some(follower.clock.saturating_add(follower.heard_at.elapsed().as_millis() as u64))
    }

    pub fn note_move(&self, replica: ReplicaId, listed: NodeId, found: NodeId) {
        lock(&self.moved).insert(replica, (listed, found));
    }

    /// Where to call a replica that the membership lists on this node.
    pub fn node_of(&self, replica: ReplicaId, listed: NodeId) -> NodeId {
        lock(&self.moved).get(&replica).filter(|it| it.0 == listed).map_or(listed, |it| it.1)
    }

    pub fn forget_all_but(&self, membership: &Membership) {
        lock(&self.followers).retain(|replica, _| membership.nodes.contains_key(replica));
    }

    /// Every replica has the entries before this index, as far as the leader has said.
    pub fn replicated(&self) -> u64 {
        self.replicated.load(Relaxed)
    }

    pub fn set_replicated(&self, index: u64) {
        self.replicated.store(index, Relaxed);
    }
}
