//! How a replica with an empty folder comes by a store: it finds one, or founds one.
//!
//! A store is founded only if every replica of that name has answered and all are empty. The founder
//! is the lowest node among those that were told how many replicas to have. It first reserves every
//! empty replica that it sees, so two founders that see each other, or a third in common, cannot both
//! succeed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{StreamExt, future::join_all};
use rootcast_base::NodeId;
use rootcast_store_client::{
    Lane, describe_replicas,
    wire::{ReplicaDescription, StoreId},
};
use tokio::time::{Instant, sleep};

use super::phase::{EmptyReplica, FoundStore, RequestHandler};
use crate::{
    platform::Platform,
    records::{Membership, ReplicaId, ReplicaNode},
    replication::{ReplicaRequest, call_replica},
};

/// A replica that has waited this long says why.
const EXPLAIN_AFTER: Duration = Duration::from_secs(5);

/// The replicas of one name that have answered.
pub(super) struct ReplicaCensus {
    pub replicas: Vec<(NodeId, ReplicaDescription)>,
    is_complete: bool,
}

impl ReplicaCensus {
    pub async fn take(handler: &RequestHandler) -> Self {
        let descriptions: Vec<_> = describe_replicas(&*handler.network).collect().await;
        let is_complete = descriptions.iter().all(Result::is_ok);
        let replicas = descriptions.into_iter().flatten().filter(|(_, it)| it.name == handler.name);
        Self { replicas: replicas.collect(), is_complete }
    }

    /// The id and the highest epoch of each store of this name that has had a leader.
    pub fn led_stores(&self) -> BTreeMap<StoreId, u64> {
        let led = self.replicas.iter().filter(|(_, it)| it.leader.is_some());
        let sorted =
            BTreeSet::from_iter(led.filter_map(|(_, it)| Some((it.store?, it.rank.epoch))));
        sorted.into_iter().collect()
    }
}

pub(super) async fn find_or_found(
    handler: &RequestHandler,
    empty: &EmptyReplica,
    platform: &dyn Platform,
) -> FoundStore {
    let invited = async {
        let mut invitations = empty.invitation.subscribe();
        loop {
            if let Some(found) = invitations.borrow_and_update().clone() {
                return found;
            }
            invitations.changed().await.ok();
        }
    };
    let searched = async {
        let (began, mut explained) = (Instant::now(), None);
        loop {
            let obstacle = match attempt(handler, empty, platform).await {
                Ok(found) => return found,
                Err(obstacle) => obstacle,
            };
            let is_slow = began.elapsed() >= EXPLAIN_AFTER;
            if is_slow && explained.replace(obstacle.clone()).as_ref() != Some(&obstacle) {
                tracing::warn!("the store {:?} is not there yet: {obstacle}", handler.name);
            }
            sleep(handler.heartbeat() * if is_slow { 5 } else { 1 }).await;
        }
    };
    tokio::select! {
        biased;
        found = invited => found,
        found = searched => found,
    }
}

/// The error says what is in the way.
async fn attempt(
    handler: &RequestHandler,
    empty: &EmptyReplica,
    platform: &dyn Platform,
) -> Result<FoundStore, String> {
    let census = ReplicaCensus::take(handler).await;
    match Vec::from_iter(census.led_stores())[..] {
        [] => {}
        [(store, epoch)] => return Ok(FoundStore { store, epoch, founders: None }),
        _ => return Err("several stores have this name; stop the replicas of all but one".into()),
    }
    let (me, wanted) = (handler.network.id(), empty.founds_with);
    let counts = census.replicas.iter().map(|(node, it)| Some((*node, it.founds_with?)));
    let Some(counts) = counts.collect::<Option<BTreeMap<_, _>>>() else {
        return Err("another replica has its files, and they have no leader".into());
    };
    if wanted == 0 {
        return Err(
            "this folder is empty, and founds a store only if it is told how many replicas to have"
                .into(),
        );
    } else if let Some(other) = counts.values().find(|count| ![0, wanted].contains(count)) {
        return Err(format!(
            "this member is to found it with {wanted} replicas, and another with {other}"
        ));
    } else if !census.is_complete || !counts.contains_key(&me) {
        return Err("a replica that may have it does not answer".into());
    } else if counts.len() < wanted.into() {
        return Err(format!("{} of its {wanted} replicas have met", counts.len()));
    } else if counts.iter().any(|(node, count)| *node < me && *count == wanted) {
        return Err("another member is to found it".into());
    }
    let founders = reserve(handler, empty, counts.into_keys().filter(|node| *node != me)).await;
    let founders = founders.ok_or("another member is founding it")?;
    let nodes = BTreeMap::from_iter(founders.into_iter().take(wanted.into()));
    let store = StoreId(u128::from(platform.random()) << 64 | u128::from(platform.random()));
    let founders = Membership { voters: vec![nodes.keys().copied().collect()], nodes };
    Ok(FoundStore { store, epoch: 0, founders: Some(founders) })
}

/// This replica, and then the others, if all can be reserved.
async fn reserve(
    handler: &RequestHandler,
    empty: &EmptyReplica,
    others: impl Iterator<Item = NodeId>,
) -> Option<Vec<(ReplicaId, ReplicaNode)>> {
    let own = handler.own_node();
    let reserve_own =
        || empty.reserve(own.id, handler.heartbeat()).then(|| (empty.replica, own.clone()));
    reserve_own()?;
    let ask = |node| {
        call_replica(
            &*handler.network,
            (node, &handler.name),
            Lane::Control,
            ReplicaRequest::Reserve,
            Default::default(),
        )
    };
    let reserved =
        tokio::time::timeout(handler.heartbeat() * 20, join_all(others.map(ask))).await.ok()?;
    [reserve_own()].into_iter().chain(reserved).collect()
}
