//! Keeps the store at its number of voters, without an operator. It makes one change at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Mutex,
    time::Duration,
};

use openraft::ChangeMembers;
use rootcast_base::NodeId;
use rootcast_store_client::wire::MAX_REPLICAS;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    group::Group,
    lock,
    records::{Membership, ReplicaId, ReplicaNode},
};

/// A voter that is unreachable for so long is replaced if there is a spare, and a learner is dropped.
const REPLACE_AFTER: Duration = Duration::from_secs(60);
/// How many heartbeats apart the membership is checked.
const CHECK_HEARTBEATS: u32 = 5;

/// The replicated settings of a store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct StoreSettings {
    pub wanted_voters: u8,
    pub retired: Vec<(ReplicaId, NodeId)>,
}

impl StoreSettings {
    pub fn is_retired(&self, replica: ReplicaId) -> bool {
        self.retired.iter().any(|(retired, _)| *retired == replica)
    }
}

/// What the membership should become, as the leader's rounds have decided.
#[derive(Default)]
pub(super) struct MembershipGoal {
    settings: Mutex<Option<StoreSettings>>,
    /// The replicas that have asked to join. They ask again until they are members.
    candidates: Mutex<BTreeMap<ReplicaId, ReplicaNode>>,
    changed: Notify,
}

impl MembershipGoal {
    pub fn set_settings(&self, settings: StoreSettings) {
        *lock(&self.settings) = Some(settings);
        self.changed.notify_one();
    }

    pub fn add_candidate(&self, replica: ReplicaId, node: ReplicaNode) {
        let mut candidates = lock(&self.candidates);
        if candidates.len() < MAX_REPLICAS {
            candidates.insert(replica, node);
        }
        self.changed.notify_one();
    }
}

type MembershipChange = ChangeMembers<ReplicaId, ReplicaNode>;

/// What the leader has seen of the replicas at its checks.
struct Observations<'a> {
    group: &'a Group,
    /// For how long each has been unreachable. Only checks count, so a leader that was itself stopped
    /// blames nobody.
    absences: BTreeMap<ReplicaId, Duration>,
    /// A replica has caught up if it has what was committed at the previous check.
    committed: u64,
}

pub(super) async fn maintain(group: &Group, goal: &MembershipGoal) -> Infallible {
    let interval = group.timing.heartbeat * CHECK_HEARTBEATS;
    let mut seen = Observations { group, absences: BTreeMap::new(), committed: group.committed() };
    let mut next_check = Instant::now() + interval;
    loop {
        timeout_at(next_check, goal.changed.notified()).await.ok();
        if Instant::now() >= next_check {
            next_check = Instant::now() + interval;
            seen.count_absences(interval);
        }
        let Some(settings) = lock(&goal.settings).clone() else { continue };
        while let Some((change, reason)) = seen.next_change(&settings, goal) {
            if group.raft.change_membership(change, false).await.is_err() {
                sleep(group.timing.heartbeat).await;
                break;
            }
            tracing::info!(store = group.identity.name, "{reason}");
        }
        seen.committed = group.committed();
    }
}

impl Observations<'_> {
    fn count_absences(&mut self, interval: Duration) {
        let membership = self.group.membership();
        self.group.replication.forget_all_but(&membership);
        let absent = membership.nodes.into_keys().filter(|it| !self.group.is_reachable(*it));
        let longer = |replica| {
            (replica, self.absences.get(&replica).copied().unwrap_or_default() + interval)
        };
        self.absences = absent.map(longer).collect();
    }

    fn is_lost(&self, replica: ReplicaId) -> bool {
        self.absences.get(&replica).is_some_and(|absence| *absence >= REPLACE_AFTER)
            && !self.group.is_reachable(replica)
    }

    fn next_change(
        &self,
        settings: &StoreSettings,
        goal: &MembershipGoal,
    ) -> Option<(MembershipChange, String)> {
        let membership = self.group.membership();
        let Membership { voters, nodes } = &membership;
        let [voters] = &voters[..] else {
            return Some((
                ChangeMembers::AddVoterIds(BTreeSet::new()),
                "a change of voters is complete".into(),
            ));
        };
        let is_dropped = |it: &ReplicaId| {
            settings.is_retired(*it) || (!voters.contains(it) && self.is_lost(*it))
        };
        if let Some((replica, node)) = nodes.iter().find(|(replica, _)| is_dropped(replica)) {
            let change = if voters.contains(replica) {
                ChangeMembers::RemoveVoters
            } else {
                ChangeMembers::RemoveNodes
            };
            return Some((
                change([*replica].into()),
                format!("the replica on {} is removed", node.name),
            ));
        }
        while let Some((replica, node)) = lock(&goal.candidates).pop_first() {
            let is_new = !nodes.contains_key(&replica) && nodes.len() < MAX_REPLICAS;
            if !settings.is_retired(replica)
                && (is_new || nodes.get(&replica).is_some_and(|it| *it != node))
            {
                let reason = format!("a replica is on {}", node.name);
                return Some((ChangeMembers::SetNodes([(replica, node)].into()), reason));
            }
        }
        let has_caught_up = |it: ReplicaId| {
            self.group.is_reachable(it) && self.group.matched_by(it) >= self.committed.max(1)
        };
        let mut spares = nodes.iter().filter(|(it, _)| !voters.contains(it) && has_caught_up(**it));
        spares.find_map(|(spare, node)| {
            let replaced = match voters.iter().find(|it| nodes[it].id == node.id) {
                // A node has one replica, so one of the two is about to be unreachable.
                Some(former) if self.group.is_reachable(*former) => return None,
                Some(former) => Some(former),
                None if voters.len() < settings.wanted_voters.into() => None,
                None => Some(voters.iter().find(|it| self.is_lost(**it))?),
            };
            let staying = voters.iter().filter(|it| Some(*it) != replaced);
            let change = ChangeMembers::ReplaceAllVoters(staying.chain([spare]).copied().collect());
            Some((change, format!("the replica on {} votes", node.name)))
        })
    }
}
