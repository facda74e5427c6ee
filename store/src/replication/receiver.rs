//! Gives another replica's requests to Raft.

use std::sync::Arc;

use bytes::Bytes;
use openraft::{
    Snapshot,
    raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest},
};
use rootcast_store_client::wire::encode;

use super::{
    followers::ReplicationStatus,
    incoming_snapshot::IncomingSnapshot,
    messages::{AppendOutcome, AppendResponse, RaftRequest, SnapshotStep, VoteResponse},
};
use crate::{
    database::MAX_WRITES,
    records::{Entry, EntryId, EntryPayload, Vote},
    storage::{Disk, Raft, SnapshotData},
};

pub(crate) struct RaftReceiver {
    raft: Raft,
    disk: Disk,
    status: Arc<ReplicationStatus>,
    incoming: IncomingSnapshot,
}

/// Whether entries follow `previous` without a hole, and fit the database.
fn are_well_formed(previous: Option<EntryId>, entries: &[Entry]) -> bool {
    let mut previous = previous;
    entries.iter().all(|entry| {
        let before = previous.replace(entry.id);
        before.map_or(Some(0), |id| id.index.checked_add(1)) == Some(entry.id.index)
            && before.is_none_or(|id| id.term <= entry.id.term)
            && entry.writes().len() <= MAX_WRITES
    })
}

impl RaftReceiver {
    pub fn new(raft: Raft, disk: Disk, status: Arc<ReplicationStatus>) -> Self {
        Self { raft, incoming: IncomingSnapshot::new(disk.clone()), disk, status }
    }

    /// The encoded response, or `None` if the request was not taken.
    pub async fn handle(&self, request: RaftRequest) -> Option<Bytes> {
        Some(match request {
            RaftRequest::Append { vote, previous, entries, committed, replicated } => {
                let has_entries = !entries.is_empty();
                let outcome = self.append(vote, previous, entries, committed).await?;
                if has_entries && matches!(outcome, AppendOutcome::Synced(_)) {
                    self.incoming.discard().await;
                }
                if !matches!(outcome, AppendOutcome::HigherVote(_)) {
                    self.status.set_replicated(replicated);
                }
                encode(&Some(AppendResponse {
                    outcome,
                    room: self.disk.folder().room().for_new_data(),
                    clock: self.disk.platform().wall_clock(),
                }))
            }
            RaftRequest::Vote { vote, last, transfer_from, is_pre_vote, .. } => {
                let request = VoteRequest {
                    vote: vote.into(),
                    last_log_id: last.map(Into::into),
                    leadership_transfer_from: transfer_from.map(Into::into),
                };
                let response = match is_pre_vote {
                    true => self.raft.pre_vote(request).await.ok()?,
                    false => self.raft.vote(request).await.ok()?,
                };
                let (vote, last) = (response.vote.into(), response.last_log_id.map(Into::into));
                encode(&Some(VoteResponse { vote, is_granted: response.vote_granted, last }))
            }
            RaftRequest::TransferLeader { from, to, last } => {
                let request = TransferLeaderRequest::new(from.into(), to, last.map(Into::into));
                encode(&Some(self.raft.handle_transfer_leader(request).await.ok()?.ok()?))
            }
            RaftRequest::Snapshot(transfer, step) => self.receive_snapshot(transfer, step).await?,
        })
    }

    async fn append(
        &self,
        vote: Vote,
        previous: Option<EntryId>,
        entries: Vec<Entry>,
        committed: Option<EntryId>,
    ) -> Option<AppendOutcome> {
        if !vote.is_committed || !are_well_formed(previous, &entries) {
            return None;
        }
        let needs_room =
            |entry: &&Entry| matches!(&entry.payload, EntryPayload::Change(it) if it.needs_room);
        let new_bytes: usize = entries.iter().filter(needs_room).map(Entry::size).sum();
        if new_bytes > 0 && !self.disk.folder().room().make_room_for_entries(new_bytes as u64) {
            return Some(AppendOutcome::NoRoom);
        }
        let request = AppendEntriesRequest {
            vote: vote.into(),
            prev_log_id: previous.map(Into::into),
            entries: entries.into_iter().map(Into::into).collect(),
            leader_commit: committed.map(Into::into),
        };
        Some(match self.raft.append_entries(request).await.ok()? {
            Ok(last) => AppendOutcome::Synced(last.map(Into::into)),
            Err(AppendError::Conflict { log_id, .. }) => AppendOutcome::Conflict(log_id.into()),
            Err(AppendError::HigherVote(vote)) => AppendOutcome::HigherVote(vote.into()),
        })
    }

    async fn receive_snapshot(&self, transfer: u64, step: SnapshotStep) -> Option<Bytes> {
        let is_taken = match step {
            SnapshotStep::Begin { applied, bytes } => {
                self.incoming.begin(transfer, applied, bytes).await
            }
            SnapshotStep::Part(number, rows) => self.incoming.add(transfer, number, rows).await,
            SnapshotStep::End(vote) => {
                let staged = self.incoming.finish(transfer).await.filter(|_| vote.is_committed)?;
                let snapshot = Snapshot {
                    meta: staged.applied().into(),
                    snapshot: SnapshotData::Received(staged.into()),
                };
                let response = self.raft.install_full_snapshot(vote.into(), snapshot).await.ok()?;
                return Some(encode(&Some(Vote::from(response.vote))));
            }
        };
        Some(encode(&Some(is_taken)))
    }
}
