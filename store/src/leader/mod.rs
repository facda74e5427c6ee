//! What only the leader does: deciding on calls, and changing the membership.

mod hand_over;
mod membership;
mod rounds;
mod system;

use std::{convert::Infallible, sync::Arc};

use openraft::ReadPolicy;
use tokio::{sync::mpsc, time::sleep};

use crate::{group::Group, service::ServiceCall};
use membership::MembershipGoal;

/// Serves `calls` whenever this replica leads. At other times it drops them, so that their callers
/// repeat them elsewhere.
pub(crate) async fn serve(group: Arc<Group>, mut calls: mpsc::Receiver<ServiceCall>) -> Infallible {
    loop {
        tokio::select! {
            biased;
            () = group.until(|group| group.own_term().is_some()) => {}
            Some(_) = calls.recv() => continue,
        }
        tokio::select! {
            biased;
            () = lead(&group, &mut calls) => {}
            never = hand_over::watch_disk(&group) => match never {},
        }
        while calls.try_recv().is_ok() {}
        sleep(group.timing.heartbeat / 8).await;
    }
}

/// Returns when this replica cannot be sure that it leads.
async fn lead(group: &Arc<Group>, calls: &mut mpsc::Receiver<ServiceCall>) {
    let Some(term) = confirmed_term(group).await else { return };
    group.note_quorum();
    let goal = Arc::new(MembershipGoal::default());
    tokio::select! {
        biased;
        () = lose_quorum(group, term) => {}
        () = rounds::run(group, term, &goal, calls) => {}
        never = membership::maintain(group, &goal) => match never {},
    }
}

/// Asks a majority whether this replica still leads, and waits until it has applied all that was
/// committed. Returns the term in which it does.
async fn confirmed_term(group: &Group) -> Option<u64> {
    let confirmed = group.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.ok()?;
    Some(**confirmed.committed_leader_id())
}

async fn lose_quorum(group: &Group, term: u64) {
    // The metrics may not show the quorum that has just answered.
    sleep(group.timing.heartbeat).await;
    group.until(|group| group.own_term() != Some(term) || !group.is_in_touch()).await;
}
