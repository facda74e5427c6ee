//! A leader whose disk is full or hangs still sends heartbeats, so nobody would call an election. It
//! hands over to another replica by itself.

use std::convert::Infallible;

use tokio::time::sleep;

use crate::group::Group;

const CHECK_HEARTBEATS: u32 = 5;

pub(super) async fn watch_disk(group: &Group) -> Infallible {
    loop {
        sleep(group.timing.heartbeat * CHECK_HEARTBEATS).await;
        if_full(group).await;
        if_stuck(group, group.disk.flush()).await.ok();
    }
}

/// A full leader would refuse what the others have room for.
async fn if_full(group: &Group) {
    let has_room = |replica| group.room_of(replica) > 16 << 20;
    if group.room_of(group.identity.replica) < 1 << 20
        && group.raft.voter_ids().filter(|it| has_room(*it)).count() * 2
            > group.raft.voter_ids().count()
        && let Some(successor) = group.best_successor(has_room)
    {
        group.raft.trigger().transfer_leader(successor).await.ok();
    }
}

/// Waits for work on the disk, and hands over if that takes half of the stall timeout. The successor
/// must have synced the whole log, or its disk may be as slow.
pub(super) async fn if_stuck<T>(group: &Group, work: impl Future<Output = T>) -> T {
    let hand_over = async {
        sleep(group.timing.stall_timeout / 2).await;
        loop {
            let last = group.with_metrics(|it| it.last_log_index);
            if let Some(successor) = group.best_successor(|it| Some(group.matched_by(it)) > last) {
                tracing::warn!("this replica's disk does not answer, so another takes the lead");
                group.raft.trigger().transfer_leader(successor).await.ok();
                sleep(group.max_silence()).await;
            }
            sleep(group.timing.heartbeat).await;
        }
    };
    tokio::select! {
        biased;
        result = work => result,
        never = hand_over => never,
    }
}
