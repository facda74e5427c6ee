//! Raft's state machine. The state is in the same database as the log, so the present state always
//! serves as the snapshot, and building one costs nothing.
//!
//! An entry counts as applied once it is queued for the writer. A crash may lose that, as it may lose any
//! write that is not synced, and the entry is then applied again from the log.

use std::io;

use futures_util::{Stream, TryStreamExt};
use openraft::{
    RaftSnapshotBuilder, Snapshot,
    storage::{EntryResponder, RaftStateMachine},
    type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf},
};

use super::disk::Disk;
use crate::{
    database::{StagedSnapshot, View},
    raft_types::{RaftLogId, RaftTypes},
    records::Entry,
};

/// After entries of so many bytes, it waits for the writer.
const MAX_DEFERRED_BYTES: usize = 1 << 20;
/// What each write counts for besides its bytes. The next append waits while the deferred rows are written.
const ROW_COST: usize = 256;

pub(crate) enum SnapshotData {
    /// To be sent.
    Local(Box<View>),
    Received(Box<StagedSnapshot>),
}

#[derive(Clone)]
pub(crate) struct StateMachine {
    disk: Disk,
    deferred_bytes: usize,
}

impl StateMachine {
    pub fn new(disk: Disk) -> Self {
        Self { disk, deferred_bytes: 0 }
    }
}

impl RaftSnapshotBuilder<RaftTypes> for StateMachine {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<RaftTypes, SnapshotData>> {
        let view = self.disk.read_applied(Ok).await.map_err(io::Error::other)?;
        Ok(Snapshot { meta: view.applied().into(), snapshot: SnapshotData::Local(view.into()) })
    }
}

impl RaftStateMachine<RaftTypes> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<RaftLogId>, StoredMembershipOf<RaftTypes>)> {
        let meta = self.build_snapshot().await?.meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<RaftTypes>>> + Unpin + Send,
    {
        let (entries, responders): (Vec<_>, Vec<_>) = entries
            .map_ok(|(entry, responder)| (Entry::from(entry), responder))
            .try_collect()
            .await?;
        let cost = |entry: &Entry| entry.size() + entry.writes().len() * ROW_COST;
        self.deferred_bytes += entries.iter().map(cost).sum::<usize>();
        let changes_membership = entries.iter().any(Entry::is_membership);
        let effects = self.disk.apply(entries);
        if changes_membership {
            self.disk.flush().await.map_err(io::Error::other)?;
        }
        for (responder, has_effect) in responders.into_iter().zip(effects) {
            responder.into_iter().for_each(|responder| responder.send(has_effect));
        }
        if self.deferred_bytes > MAX_DEFERRED_BYTES {
            self.deferred_bytes = 0;
            self.disk.flush().await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<RaftTypes>,
        data: SnapshotData,
    ) -> io::Result<()> {
        let staged = match data {
            SnapshotData::Received(staged) => staged,
            SnapshotData::Local(view) => {
                let folder = self.disk.folder().clone();
                let copy = self.disk.platform().blocking(move || folder.stage_copy(&view));
                copy.await.map_err(io::Error::other)?.into()
            }
        };
        self.disk.install(staged).await.map_err(io::Error::other)
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<RaftTypes, SnapshotData>>> {
        Ok(Some(self.build_snapshot().await?).filter(|it| it.meta.last_log_id.is_some()))
    }
}
