//! Keeps a running replica a member of its store. Whenever it hears from no leader, it asks to join.

use futures_util::{FutureExt, StreamExt};
use rootcast_base::NodeId;
use rootcast_store_client::{
    Call, Lane, StoreClient, describe_replicas,
    wire::{decode, encode},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::phase::RequestHandler;
use crate::{
    group::Group,
    replication::{Addressee, ReplicaRequest, call_replica},
    service::SYSTEM_SERVICE,
    system_calls::{JoinAnswer, SystemCall},
};

/// How many heartbeats apart a replica looks for a later epoch of its store.
const SEARCH_HEARTBEATS: u32 = 100;
/// The same while it hears from no leader.
const LEADERLESS_SEARCH_HEARTBEATS: u32 = 10;
/// For how many heartbeats a replica that is about to vote delays being ready.
const CATCH_UP_HEARTBEATS: u32 = 30;

/// Why a replica is no member any more.
pub(super) enum Departure {
    Retired,
    /// The store was restored or recovered without it, and a leader of this epoch has answered.
    Superseded(u64),
}

pub(super) async fn stay_member(
    group: &Group,
    handler: &RequestHandler,
    wanted_voters: u8,
    is_ready: &watch::Sender<bool>,
) -> Departure {
    let client = StoreClient::new(handler.network.clone(), &handler.name, group.store);
    let has_seen_later_epoch = watch::Sender::new(false);
    tokio::select! {
        biased;
        departure = join_when_needed(group, handler, &client, (wanted_voters, is_ready), &has_seen_later_epoch) => departure,
        never = search(group, handler, &client, &has_seen_later_epoch) => match never {},
    }
}

async fn join_when_needed(
    group: &Group,
    handler: &RequestHandler,
    client: &StoreClient,
    (wanted_voters, is_ready): (u8, &watch::Sender<bool>),
    has_seen_later_epoch: &watch::Sender<bool>,
) -> Departure {
    let (replica, epoch, node) = (group.identity.replica, group.identity.epoch, handler.own_node());
    let body =
        vec![encode(&SystemCall::Join { replica, epoch, node: node.clone(), wanted_voters })];
    let join = Call { service: SYSTEM_SERVICE, id: None, body };
    let (heartbeat, mut ready_by, mut is_settled) = (group.timing.heartbeat, None, false);
    loop {
        let is_member =
            group.is_in_touch() && group.membership().nodes.get(&replica) == Some(&node);
        if is_settled && is_member && !has_seen_later_epoch.send_replace(false) {
            sleep(heartbeat * 5).await;
            continue;
        }
        client.learn(node.id, &group.describe());
        if let Ok(answer) = client.call(&join, &Default::default()).await {
            match decode(&answer.body).map(|(answer, _)| answer) {
                Some(JoinAnswer::Retired) => return Departure::Retired,
                Some(JoinAnswer::OtherEpoch) if answer.epoch > epoch => {
                    return Departure::Superseded(answer.epoch);
                }
                Some(answer @ (JoinAnswer::Settled | JoinAnswer::CatchingUp)) => {
                    let ready_by =
                        *ready_by.get_or_insert(Instant::now() + heartbeat * CATCH_UP_HEARTBEATS);
                    is_settled =
                        (answer == JoinAnswer::Settled && is_member) || ready_by <= Instant::now();
                }
                Some(JoinAnswer::NoPlace) => {
                    tracing::warn!(
                        "the store {:?} has as many replicas as it may have",
                        handler.name
                    );
                    sleep(heartbeat * SEARCH_HEARTBEATS).await;
                }
                Some(JoinAnswer::Leaving | JoinAnswer::OtherEpoch) | None => {}
            }
        }
        if is_settled && !*is_ready.borrow() {
            group.services_caught_up().map(|()| is_ready.send_replace(true)).await;
        }
        sleep(if is_settled { heartbeat } else { heartbeat / 4 }).await;
    }
}

/// Also keeps the other replicas' addresses known, which an election needs.
async fn search(
    group: &Group,
    handler: &RequestHandler,
    client: &StoreClient,
    has_seen_later_epoch: &watch::Sender<bool>,
) -> std::convert::Infallible {
    let mut has_warned = false;
    loop {
        let mut descriptions = describe_replicas(&*handler.network);
        while let Some(description) = descriptions.next().await {
            let Some((node, other)) = description.ok().filter(|(_, it)| it.name == handler.name)
            else {
                continue;
            };
            client.learn(node, &other);
            if other.store == Some(group.store) && other.rank.epoch > group.identity.epoch {
                has_seen_later_epoch.send_replace(true);
            } else if other.store == Some(group.store) {
                find_moved(group, handler, node).await;
            } else if other.store.is_some_and(|it| it != group.store)
                && !std::mem::replace(&mut has_warned, true)
            {
                tracing::warn!(
                    "node {node} has another store that is also named {:?}; stop one of them",
                    handler.name
                );
            }
        }
        let pause = group.timing.heartbeat * LEADERLESS_SEARCH_HEARTBEATS;
        sleep(pause).await;
        let rest = group.timing.heartbeat * SEARCH_HEARTBEATS - pause;
        timeout(rest, group.until(|group| !group.is_in_touch())).await.ok();
    }
}

/// A replica that restarts on a new node tells the leader. If a majority does so at once there is no
/// leader, and they have to find each other to elect one.
async fn find_moved(group: &Group, handler: &RequestHandler, node: NodeId) {
    if group.is_in_touch() || node == handler.network.id() {
        return;
    }
    let (to, request) = ((node, &*handler.name), ReplicaRequest::Identify);
    if let Some(found @ Addressee { replica, .. }) =
        call_replica(&*handler.network, to, Lane::Control, request, Default::default()).await
        && found == (Addressee { replica, ..group.addressee() })
        && let Some(listed) = group.membership().nodes.get(&replica)
    {
        group.replication.note_move(replica, listed.id, node);
    }
}
