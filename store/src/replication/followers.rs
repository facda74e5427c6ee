//! What replicas tell each other beside Raft's own fields.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    lock,
    records::{Membership, ReplicaId},
};

#[derive(Default)]
pub(crate) struct ReplicationStatus {
    followers: Mutex<BTreeMap<ReplicaId, FollowerStatus>>,
    replicated: AtomicU64,
}

#[derive(Clone, Copy)]
struct FollowerStatus {
    heard_at: Instant,
    room: u64,
}

impl ReplicationStatus {
    pub(super) fn note_response(&self, from: ReplicaId, room: u64) {
        lock(&self.followers).insert(from, FollowerStatus { heard_at: Instant::now(), room });
    }

    /// How long ago a follower last answered this replica as its leader.
    pub fn silence_of(&self, replica: ReplicaId) -> Duration {
        lock(&self.followers).get(&replica).map_or(Duration::MAX, |it| it.heard_at.elapsed())
    }

    /// How many bytes of new data a follower last said that it can take.
    pub fn room_of(&self, replica: ReplicaId) -> Option<u64> {
        lock(&self.followers).get(&replica).map(|it| it.room)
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
