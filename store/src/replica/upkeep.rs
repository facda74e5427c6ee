//! The background work of every running replica: purging its log, and checking its files.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{database::CheckProgress, group::Group, raft_types::RaftLogId};

const PURGE_HEARTBEATS: u32 = 5;
/// About the most that one purge deletes, so that it does not hold the writer up.
const PURGE_ENTRIES: u64 = 4096;
const PURGE_BYTES: u64 = 256 << 20;
/// A log of this size is always kept for a replica that is behind.
const MIN_KEPT_BYTES: u64 = 64 << 20;
const CHECK_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// An entry is purged once every replica has it. For one that is behind, the log is kept until the disk
/// is short of room. Unless that one is catching up, it is kept only until it is half of the database, when a snapshot is no larger.
pub(super) async fn purge_log(group: &Group) -> Infallible {
    let (room, mut is_behind) = (group.disk.folder().room().clone(), false);
    loop {
        let holder = room.clone();
        if !room.has_reserve() {
            group.disk.platform().blocking(move || holder.hold_reserve()).await;
        }
        sleep(group.timing.heartbeat * if is_behind { 1 } else { PURGE_HEARTBEATS }).await;
        if group.is_in_touch() {
            group.note_quorum();
        }
        if group.own_term().is_some() {
            let matched = group.membership().nodes.into_keys().map(|it| group.matched_by(it)).min();
            group.replication.set_replicated(matched.unwrap_or(0));
        }
        let count = |id: Option<RaftLogId>| id.map_or(0, |id| id.index() + 1);
        let (purged, applied) = group.with_metrics(|it| (count(it.purged), count(it.last_applied)));
        let mut end = group.replication.replicated().min(applied);
        if end < applied && is_too_long(group).await {
            end = end.max(purged + (applied - purged.min(applied)).div_ceil(4));
        }
        let entry_bytes = (group.disk.log_bytes() / applied.saturating_sub(purged).max(1)).max(1);
        let step = (PURGE_BYTES / entry_bytes).clamp(1, PURGE_ENTRIES);
        is_behind = end > purged + step;
        if end > purged {
            // Raft purges only what its last snapshot covers, so this may take two passes.
            group.raft.trigger().snapshot().await.ok();
            group.raft.trigger().purge_log(end.min(purged + step) - 1).await.ok();
        }
    }
}

async fn is_too_long(group: &Group) -> bool {
    let (bytes, oldest) = (group.disk.log_bytes(), group.replication.replicated());
    let is_catching_up =
        |it| group.matched_by(it) <= oldest && group.is_reachable(it) && group.room_of(it) > 0;
    let is_needed =
        || group.own_term().is_some() && group.membership().nodes.into_keys().any(is_catching_up);
    bytes > group.disk.folder().room().for_log()
        || (bytes > MIN_KEPT_BYTES
            && !is_needed()
            && group.disk.read(|view| view.size()).await.is_ok_and(|size| size < 2 * bytes))
}

/// Reads all data after each start and once a day, so that damage is found before a second copy is
/// lost. It rests for three quarters of the time. Damage stops the replica.
pub(super) async fn check_files(group: &Group) -> Infallible {
    loop {
        let mut progress = Some(CheckProgress::START);
        while let Some(step) = progress {
            let began = Instant::now();
            progress = group.disk.read(move |view| step.step(&view)).await.ok().flatten();
            sleep((began.elapsed() * 3).min(Duration::from_secs(1))).await;
        }
        sleep(CHECK_INTERVAL).await;
    }
}
