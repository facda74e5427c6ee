//! The calls to a store itself, and their answers.

use rootcast_base::NodeId;
use serde::{Deserialize, Serialize};

use crate::{
    ErrorKind,
    records::{ReplicaId, ReplicaNode},
};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SystemCall {
    /// The answer is a list of [`ReplicaReport`]s.
    Status,
    /// The answer is a [`RemoveAnswer`].
    Remove(NodeId),
    /// A replica asks to be a member, or to be known by this node. The answer is a [`JoinAnswer`].
    Join {
        replica: ReplicaId,
        epoch: u64,
        node: ReplicaNode,
        /// How many voters it was told that the store should have, or 0.
        wanted_voters: u8,
    },
}

pub(crate) type RemoveAnswer = Result<(), (ErrorKind, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum JoinAnswer {
    /// It is a voter, or the store needs none.
    Settled,
    /// It will be a voter once it has caught up.
    CatchingUp,
    /// It is retired, but the change that removes it may still need its acknowledgement.
    Leaving,
    Retired,
    /// Its files are of another epoch.
    OtherEpoch,
    /// The store has as many replicas as it may have.
    NoPlace,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReplicaReport {
    pub node: ReplicaNode,
    pub role: Role,
    pub behind: u64,
    pub is_full: bool,
}

/// What a replica does in its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Role {
    /// It decides on every call.
    Leader,
    /// It votes, and its copy counts towards a majority.
    Follower,
    /// It keeps a copy and does not vote. It is catching up, or is a spare.
    Learner,
    /// It has not answered for about a second.
    Unreachable,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Leader => "leader",
            Self::Follower => "follower",
            Self::Learner => "learner",
            Self::Unreachable => "unreachable",
        })
    }
}
