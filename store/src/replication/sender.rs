//! openraft's network: sends its requests to one replica.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{
    Stream, StreamExt,
    future::BoxFuture,
    stream::{BoxStream, unfold},
};
use openraft::{
    RaftNetworkFactory, RaftNetworkV2,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{RPCOption, stream_append_sequential},
    raft::{
        self, AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse,
        TransferLeaderRequest, TransferLeaderResponse, VoteRequest,
    },
    type_config::alias::SnapshotOf,
};
use rootcast_base::NodeId;
use rootcast_store_client::{Lane, Network, TransferProgress, wire::StoreId};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    followers::ReplicationStatus,
    messages::{
        Addressee, AppendOutcome, AppendResponse, RaftRequest, ReplicaRequest, SnapshotStep,
        VoteResponse, call_replica,
    },
};
use crate::{
    database::{SnapshotCursor, SnapshotRow, View},
    raft_types::{RaftTypes, RaftVote},
    records::{Entry, EntryId, EntryPayload, Membership, ReplicaId, ReplicaNode, Vote},
    storage::{Disk, SnapshotData},
};

const PART_ATTEMPTS: usize = 20;
/// After so many stall timeouts without progress, a snapshot's transfer ends. While it lasts, the
/// sender's write-ahead log only grows.
const SNAPSHOT_STALL_TIMEOUTS: u32 = 6;
const LARGE_REQUEST: usize = 4 << 10;
/// For how many heartbeats a replica that has refused entries is sent no large request.
const REFUSAL_HEARTBEATS: u32 = 100;

type RpcResult<T> = Result<T, RPCError<RaftTypes>>;

#[derive(Clone)]
pub(crate) struct RaftSenders {
    pub network: Arc<dyn Network>,
    pub name: Arc<str>,
    pub store: StoreId,
    pub epoch: u64,
    pub disk: Disk,
    pub status: Arc<ReplicationStatus>,
}

pub(crate) struct RaftSender {
    common: RaftSenders,
    to: Addressee,
    node: NodeId,
    /// When it last failed to take entries.
    refused_at: Option<Instant>,
}

impl RaftNetworkFactory<RaftTypes> for RaftSenders {
    type Network = RaftSender;

    async fn new_client(&mut self, replica: ReplicaId, node: &ReplicaNode) -> RaftSender {
        let to = Addressee { store: self.store, epoch: self.epoch, replica };
        RaftSender { common: self.clone(), to, node: node.id, refused_at: None }
    }
}

fn unreachable(why: &str) -> Unreachable<RaftTypes> {
    Unreachable::from_string(why)
}

/// A request with no entries only announces a commit, and so does the next request. It is left out if
/// that comes within `delay`, which halves the calls of a busy store.
fn merge_announcements(
    requests: impl Stream<Item = AppendEntriesRequest<RaftTypes>> + Send + Unpin + 'static,
    delay: Duration,
) -> BoxStream<'static, AppendEntriesRequest<RaftTypes>> {
    Box::pin(unfold(requests.fuse(), move |mut requests| async move {
        let (mut request, deadline) = (requests.next().await?, Instant::now() + delay);
        while request.entries.is_empty()
            && let Ok(Some(next)) = timeout_at(deadline, requests.next()).await
        {
            request = next;
        }
        Some((request, requests))
    }))
}

impl RaftSender {
    async fn call<T: DeserializeOwned>(
        &self,
        lane: Lane,
        request: RaftRequest,
    ) -> Result<T, Unreachable<RaftTypes>> {
        self.call_with_progress(lane, request, TransferProgress::default()).await
    }

    async fn call_with_progress<T: DeserializeOwned>(
        &self,
        lane: Lane,
        request: RaftRequest,
        progress: TransferProgress,
    ) -> Result<T, Unreachable<RaftTypes>> {
        let node = self.common.status.node_of(self.to.replica, self.node);
        let (to, request) = ((node, &*self.common.name), ReplicaRequest::Raft(self.to, request));
        let response = call_replica(&*self.common.network, to, lane, request, progress).await;
        response.ok_or_else(|| unreachable("it did not take the request"))
    }

    async fn request_vote(
        &self,
        request: VoteRequest<RaftTypes>,
        is_pre_vote: bool,
    ) -> RpcResult<raft::VoteResponse<RaftTypes>> {
        let last = request.last_log_id.map(EntryId::from);
        let request = RaftRequest::Vote {
            vote: request.vote.into(),
            last,
            founders: if last == Some(EntryId::FIRST) { self.founders().await } else { None },
            transfer_from: request.leadership_transfer_from.map(Into::into),
            is_pre_vote,
        };
        let VoteResponse { vote, is_granted, last } = self.call(Lane::Control, request).await?;
        Ok(raft::VoteResponse::new(RaftVote::from(vote), last.map(Into::into), is_granted))
    }

    async fn founders(&self) -> Option<Membership> {
        match self.common.disk.read(|view| view.entries(0..1, 1)).await.ok()?.pop()?.payload {
            EntryPayload::Membership(founders) => Some(founders),
            EntryPayload::Blank | EntryPayload::Change(_) => None,
        }
    }

    /// Returns whether the replica has taken a step. One whose disk hangs has not.
    async fn send_step(
        &self,
        transfer: u64,
        step: SnapshotStep,
    ) -> Result<bool, Unreachable<RaftTypes>> {
        let (request, progress) =
            (RaftRequest::Snapshot(transfer, step), TransferProgress::default());
        let limit = self.common.network.timing().stall_timeout * SNAPSHOT_STALL_TIMEOUTS;
        tokio::select! {
            biased;
            is_taken = self.call_with_progress(Lane::Snapshot, request, progress.clone()) => is_taken,
            () = progress.stalled(limit, self.heartbeat() * 5) => Ok(false),
        }
    }

    /// A long transfer must outlast a connection that breaks.
    async fn send_part(
        &self,
        (transfer, number): (u64, u64),
        rows: Vec<SnapshotRow>,
    ) -> Result<(), Unreachable<RaftTypes>> {
        for _ in 0..PART_ATTEMPTS {
            match self.send_step(transfer, SnapshotStep::Part(number, rows.clone())).await {
                Ok(true) => return Ok(()),
                Ok(false) => break,
                Err(_) => sleep(self.heartbeat() * 5).await,
            }
        }
        Err(unreachable("it did not take a part of the snapshot"))
    }

    fn heartbeat(&self) -> Duration {
        self.common.network.timing().heartbeat
    }

    /// Raft repeats a request several times a second. A large one is kept back, so that it does not fill the
    /// path, unless the replica's answers to heartbeats show that it may take it.
    fn may_take(&self, entries: &[Entry]) -> bool {
        let (status, replica) = (&self.common.status, self.to.replica);
        let is_large = entries.iter().map(Entry::size).sum::<usize>() > LARGE_REQUEST;
        let has_refused =
            self.refused_at.is_some_and(|at| at.elapsed() < self.heartbeat() * REFUSAL_HEARTBEATS);
        let has_recovered =
            status.silence_of(replica) < self.heartbeat() * 2 && status.room_of(replica) > Some(0);
        !is_large || !has_refused || has_recovered
    }

    /// The next part is read while the last is on its way.
    async fn send_snapshot(
        &self,
        vote: Vote,
        view: Box<View>,
    ) -> Result<Vote, Unreachable<RaftTypes>> {
        let disk = &self.common.disk;
        let transfer = disk.platform().random();
        let read = |view: Box<View>, mut cursor: SnapshotCursor| async move {
            let part = move || view.snapshot_part(&mut cursor).map(|rows| (view, cursor, rows));
            let part = disk.platform().blocking(part).await.inspect_err(|error| disk.fail(error));
            part.map_err(|_| unreachable("the snapshot cannot be read"))
        };
        let begin = SnapshotStep::Begin {
            applied: view.applied().clone(),
            bytes: view.size().unwrap_or(0),
        };
        if !self.send_step(transfer, begin).await? {
            return Err(unreachable("it does not take the snapshot"));
        }
        let (mut view, mut cursor, mut rows) = read(view, SnapshotCursor::default()).await?;
        let mut number = 0;
        while !rows.is_empty() {
            let sent = self.send_part((transfer, number), rows);
            ((), (view, cursor, rows)) = tokio::try_join!(sent, read(view, cursor))?;
            number += 1;
        }
        drop(view);
        self.call(Lane::Snapshot, RaftRequest::Snapshot(transfer, SnapshotStep::End(vote))).await
    }
}

impl RaftNetworkV2<RaftTypes> for RaftSender {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<RaftTypes>,
        _: RPCOption,
    ) -> RpcResult<AppendResult<RaftTypes>> {
        let sent = request.prev_log_id..=request.last_log_id();
        let lane = if request.entries.is_empty() { Lane::Control } else { Lane::Log };
        let entries = Vec::from_iter(request.entries.into_iter().map(Entry::from));
        if !self.may_take(&entries) {
            return Err(unreachable("it has lately refused entries").into());
        }
        let request = RaftRequest::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries,
            committed: request.leader_commit.map(Into::into),
            replicated: self.common.status.replicated(),
        };
        let response = self.call::<AppendResponse>(lane, request).await;
        if lane == Lane::Log {
            let is_taken =
                response.as_ref().is_ok_and(|it| !matches!(it.outcome, AppendOutcome::NoRoom));
            self.refused_at = (!is_taken).then(Instant::now);
        }
        let AppendResponse { outcome, room, clock } = response?;
        self.common.status.note_response(self.to.replica, room, clock);
        match outcome {
            AppendOutcome::Synced(last) if sent.contains(&last.map(Into::into)) => {
                Ok(Ok(last.map(Into::into)))
            }
            AppendOutcome::Synced(_) => {
                Err(unreachable("it acknowledged what was not sent").into())
            }
            AppendOutcome::Conflict(id) => {
                Ok(Err(AppendError::Conflict { log_id: id.into(), hint: None }))
            }
            AppendOutcome::HigherVote(vote) => Ok(Err(AppendError::HigherVote(vote.into()))),
            AppendOutcome::NoRoom => Err(unreachable("its disk is full").into()),
        }
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, RpcResult<BoxStream<'s, RpcResult<AppendResult<RaftTypes>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<RaftTypes>> + Send + Unpin + 'static,
    {
        let requests = merge_announcements(requests, self.heartbeat() / 10);
        stream_append_sequential(self, requests, option)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> RpcResult<raft::VoteResponse<RaftTypes>> {
        self.request_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<RaftTypes>,
        _: RPCOption,
    ) -> RpcResult<raft::VoteResponse<RaftTypes>> {
        self.request_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: RaftVote,
        snapshot: SnapshotOf<RaftTypes, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<RaftTypes>, StreamingError<RaftTypes>> {
        let SnapshotData::Local(view) = snapshot.snapshot else {
            return Err(unreachable("only the local state is sent").into());
        };
        tokio::select! {
            biased;
            closed = pin!(cancel) => Err(closed.into()),
            vote = self.send_snapshot(vote.into(), view) => Ok(SnapshotResponse { vote: vote?.into() }),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<RaftTypes>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<RaftTypes>> {
        let (from, to) = ((*request.from_leader()).into(), *request.to_node_id());
        let last = request.last_log_id().copied().map(Into::into);
        Ok(self
            .call(Lane::Control, RaftRequest::TransferLeader { from, to, last })
            .await
            .map(Ok)?)
    }
}
