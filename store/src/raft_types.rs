//! openraft's types for a store, and their conversion to and from [the stored ones](crate::records).

use openraft::{
    impls::leader_id_std::LeaderId,
    type_config::alias::{CommittedLeaderIdOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf},
    vote::RaftLeaderId,
};

use crate::records::{
    Applied, Change, Entry, EntryId, EntryPayload, Membership, ReplicaId, ReplicaNode, Vote,
};

#[cfg(not(any(test, feature = "simulation")))]
type Runtime = openraft::TokioRuntime;
#[cfg(any(test, feature = "simulation"))]
type Runtime = crate::seeded_runtime::SeededRuntime;

openraft::declare_raft_types!(
    /// The response to a change says whether it took effect.
    pub(crate) RaftTypes:
        D = Change,
        R = bool,
        NodeId = ReplicaId,
        Node = ReplicaNode,
        LeaderId = LeaderId<u64, ReplicaId>,
        AsyncRuntime = Runtime,
);

// Not `EntryOf` and `VoteOf`: the compiler takes a `From` for an associated type to conflict with any
// `impl<T> From<T>` in a crate that uses this one.
pub(crate) type RaftEntry = openraft::impls::Entry<
    CommittedLeaderIdOf<RaftTypes>,
    openraft::EntryPayload<Change, RaftMembership>,
>;
pub(crate) type RaftVote = openraft::impls::Vote<LeaderId<u64, ReplicaId>>;
pub(crate) type RaftLogId = LogIdOf<RaftTypes>;
pub(crate) type RaftMembership = openraft::Membership<ReplicaId, ReplicaNode>;
pub(crate) type RaftMetrics = openraft::RaftMetrics<RaftTypes>;

impl From<RaftLogId> for EntryId {
    fn from(id: RaftLogId) -> Self {
        Self { term: **id.committed_leader_id(), index: id.index() }
    }
}

impl From<EntryId> for RaftLogId {
    fn from(EntryId { term, index }: EntryId) -> Self {
        Self::new(LeaderId::<u64, ReplicaId>::new(term, 0).to_committed(), index)
    }
}

impl From<RaftVote> for Vote {
    fn from(vote: RaftVote) -> Self {
        let leader = vote.leader_id;
        Self { term: leader.term(), candidate: *leader.node_id(), is_committed: vote.committed }
    }
}

impl From<Vote> for RaftVote {
    fn from(vote: Vote) -> Self {
        Self { leader_id: LeaderId::new(vote.term, vote.candidate), committed: vote.is_committed }
    }
}

impl From<&RaftMembership> for Membership {
    fn from(membership: &RaftMembership) -> Self {
        let nodes = membership.nodes().map(|(id, node)| (*id, node.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), nodes }
    }
}

impl From<Membership> for RaftMembership {
    fn from(Membership { voters, nodes }: Membership) -> Self {
        Self::new(voters, nodes).unwrap_or_default()
    }
}

impl From<RaftEntry> for Entry {
    fn from(entry: RaftEntry) -> Self {
        let payload = match entry.payload {
            openraft::EntryPayload::Blank => EntryPayload::Blank,
            openraft::EntryPayload::Normal(change) => EntryPayload::Change(change),
            openraft::EntryPayload::Membership(it) => EntryPayload::Membership((&it).into()),
        };
        Self { id: entry.log_id.into(), payload }
    }
}

impl From<Entry> for RaftEntry {
    fn from(entry: Entry) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => openraft::EntryPayload::Blank,
            EntryPayload::Change(change) => openraft::EntryPayload::Normal(change),
            EntryPayload::Membership(it) => openraft::EntryPayload::Membership(it.into()),
        };
        Self { log_id: entry.id.into(), payload }
    }
}

impl From<&Applied> for SnapshotMetaOf<RaftTypes> {
    fn from(applied: &Applied) -> Self {
        let last_membership = StoredMembershipOf::<RaftTypes>::new(
            applied.membership_entry.map(Into::into),
            applied.membership.clone().into(),
        );
        Self { last_log_id: applied.last.map(Into::into), last_membership }
    }
}
