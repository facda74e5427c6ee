//! What a store says of its replicas.

use rootcast::NodeId;

use crate::Role;

/// A store and its replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreStatus {
    /// The store's name.
    pub name: String,
    /// The leader first. If there is none, these are only what the replicas that answered have said: each
    /// of those is listed as a follower, and no lag is known.
    pub replicas: Vec<ReplicaStatus>,
}

impl StoreStatus {
    /// Whether a leader has answered, and a majority has confirmed it.
    pub fn has_leader(&self) -> bool {
        self.replicas.iter().any(|replica| replica.role == Role::Leader)
    }
}

/// One replica, as its store's leader sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaStatus {
    /// The node that it runs on.
    pub id: NodeId,
    /// That node's name, if the store has a leader.
    pub name: Option<String>,
    /// What it does.
    pub role: Role,
    /// How many committed log entries it lacks, if the store has a leader. One entry holds all the
    /// calls that the leader took together.
    pub behind: Option<u64>,
    /// Whether its disk has no room for new data.
    pub is_full: bool,
}
