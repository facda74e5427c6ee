//! The bodies of requests between replicas. A response is an `Option`, which is `None` if the replica
//! did not take the request.

use rootcast_base::NodeId;
use rootcast_store_client::{
    Lane, Network, TransferProgress,
    wire::{Request, StoreId, decode, encode},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    database::SnapshotRow,
    records::{Applied, Entry, EntryId, Membership, ReplicaId, Vote},
};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ReplicaRequest {
    /// Asks an empty replica to found a store with nobody else for a while. The response is its id and
    /// its node.
    Reserve,
    Raft(Addressee, RaftRequest),
    /// Asks which replica runs on a node. The response is an [`Addressee`].
    Identify,
}

/// A request is for one replica of one epoch of one store, whichever replica its node now has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Addressee {
    pub store: StoreId,
    pub epoch: u64,
    pub replica: ReplicaId,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RaftRequest {
    Append {
        vote: Vote,
        previous: Option<EntryId>,
        entries: Vec<Entry>,
        committed: Option<EntryId>,
        /// Every replica has the entries before this index.
        replicated: u64,
    },
    Vote {
        vote: Vote,
        last: Option<EntryId>,
        transfer_from: Option<Vote>,
        is_pre_vote: bool,
        /// The first entry's membership, if the candidate has no other entry.
        founders: Option<Membership>,
    },
    TransferLeader {
        from: Vote,
        to: ReplicaId,
        last: Option<EntryId>,
    },
    /// The number names the transfer.
    Snapshot(u64, SnapshotStep),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum SnapshotStep {
    Begin {
        applied: Applied,
        bytes: u64,
    },
    /// With its number. The response to this and to `Begin` says whether it was taken.
    Part(u64, Vec<SnapshotRow>),
    /// The response is the receiver's vote.
    End(Vote),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct AppendResponse {
    pub outcome: AppendOutcome,
    /// How many bytes of new data the replica can take.
    pub room: u64,
    /// Its wall clock, in milliseconds since 1970.
    pub clock: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum AppendOutcome {
    Synced(Option<EntryId>),
    Conflict(EntryId),
    HigherVote(Vote),
    NoRoom,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct VoteResponse {
    pub vote: Vote,
    pub is_granted: bool,
    pub last: Option<EntryId>,
}

/// `None` if the replica was not reached, or did not take the request.
pub(crate) async fn call_replica<T: DeserializeOwned>(
    network: &dyn Network,
    to: (NodeId, &str),
    lane: Lane,
    request: ReplicaRequest,
    progress: TransferProgress,
) -> Option<T> {
    let parts = vec![encode(&Request::Replication), encode(&request)];
    drop(request);
    decode(&network.call(to, lane, parts, progress).await.ok()?)?.0
}
