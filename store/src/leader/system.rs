//! The store's own service: its settings, its status, and replicas that come and go.

use std::sync::Arc;

use rootcast_base::NodeId;
use rootcast_store_client::wire::{MAX_REPLICAS, decode, encode};
use tokio::time::Instant;

use super::membership::{MembershipGoal, StoreSettings};
use crate::{
    ErrorKind,
    error::Result,
    group::Group,
    records::{Membership, ReplicaId, ReplicaNode},
    service::{ReadState, ServiceCall, ServiceLeader, Transaction, answers::AnswerSweep},
    system_calls::{JoinAnswer, RemoveAnswer, ReplicaReport, Role, SystemCall},
};

const SETTINGS: &[u8] = b"S";
/// A replica that was retired before so many others could join again, as a learner.
const MAX_RETIRED: usize = 256;
const MAX_VOTERS: u8 = 5;

pub(super) struct SystemLeader {
    group: Arc<Group>,
    goal: Arc<MembershipGoal>,
    settings: StoreSettings,
    /// Whether this round has changed the settings.
    has_changed: bool,
    /// The settings that the previous round has written.
    written: Option<StoreSettings>,
    sweep: AnswerSweep,
}

impl SystemLeader {
    pub fn new(
        group: &Arc<Group>,
        goal: &Arc<MembershipGoal>,
        system: &mut Transaction<'_>,
    ) -> Result<Self> {
        let stored =
            system.get(SETTINGS)?.and_then(|row| decode(&row)).map(|(settings, _)| settings);
        let (group, goal, sweep) =
            (group.clone(), goal.clone(), AnswerSweep::new(system.instant()));
        let settings = stored.clone().unwrap_or_default();
        let mut leader = Self { group, goal, settings, has_changed: false, written: None, sweep };
        match stored {
            Some(settings) => leader.goal.set_settings(settings),
            None => {
                leader.settings.wanted_voters = leader.group.raft.voter_ids().count() as u8;
                leader.save_settings(system);
            }
        }
        Ok(leader)
    }

    fn save_settings(&mut self, system: &mut Transaction<'_>) {
        system.put(SETTINGS, encode(&self.settings));
        self.has_changed = true;
    }

    fn status(&self) -> Vec<ReplicaReport> {
        let (group, membership) = (&self.group, self.group.membership());
        let report = |(replica, node): (&ReplicaId, &ReplicaNode)| ReplicaReport {
            node: node.clone(),
            role: match *replica {
                it if it == group.identity.replica => Role::Leader,
                it if !group.is_reachable(it) => Role::Unreachable,
                it if membership.is_voter(it) => Role::Follower,
                _ => Role::Learner,
            },
            behind: group.committed().saturating_sub(group.matched_by(*replica)),
            is_full: group.room_of(*replica) == 0,
        };
        membership.nodes.iter().map(report).collect()
    }

    fn join(
        &mut self,
        system: &mut Transaction<'_>,
        replica: ReplicaId,
        node: ReplicaNode,
        wanted_voters: u8,
    ) -> JoinAnswer {
        let membership = self.group.membership();
        if self.settings.is_retired(replica) {
            let is_member = self
                .group
                .with_metrics(|it| it.committed_membership_config.get_node(&replica).is_some());
            return if is_member { JoinAnswer::Leaving } else { JoinAnswer::Retired };
        } else if !membership.nodes.contains_key(&replica) && membership.nodes.len() >= MAX_REPLICAS
        {
            return JoinAnswer::NoPlace;
        }
        if wanted_voters > self.settings.wanted_voters {
            self.settings.wanted_voters = wanted_voters.min(MAX_VOTERS);
            self.save_settings(system);
        }
        let voters =
            Vec::from_iter(membership.nodes.iter().filter(|(id, _)| membership.is_voter(**id)));
        let is_needed = voters.len() < self.settings.wanted_voters.into()
            || voters.iter().any(|(_, voter)| voter.id == node.id);
        let is_voter = membership.is_voter(replica) && membership.voters.len() == 1;
        self.goal.add_candidate(replica, node);
        if is_needed && !is_voter { JoinAnswer::CatchingUp } else { JoinAnswer::Settled }
    }

    fn retire(&mut self, system: &mut Transaction<'_>, node: NodeId) -> RemoveAnswer {
        let membership = self.group.membership();
        // A repeat of the call finds its replicas retired already, and must succeed too.
        let active = membership.nodes.keys().copied().filter(|it| !self.settings.is_retired(*it));
        let (leaving, staying): (Vec<_>, Vec<_>) =
            active.partition(|it| membership.nodes[it].id == node);
        if leaving.is_empty() && !self.settings.retired.iter().any(|(_, retired)| *retired == node)
        {
            return Err((ErrorKind::NotFound, format!("it has no replica on node {node}")));
        }
        if leaving.iter().any(|it| membership.is_voter(*it)) {
            self.check_majority(&membership, &staying)?;
        }
        self.settings.retired.extend(leaving.into_iter().map(|replica| (replica, node)));
        self.settings.retired.drain(..self.settings.retired.len().saturating_sub(MAX_RETIRED));
        self.save_settings(system);
        Ok(())
    }

    fn check_majority(&self, membership: &Membership, staying: &[ReplicaId]) -> RemoveAnswer {
        let voters = staying.iter().filter(|it| membership.is_voter(**it));
        let (count, able) =
            (voters.clone().count(), voters.filter(|it| self.group.keeps_up(**it)).count());
        match count {
            0 => Err((ErrorKind::Conflict, "that is its only voter".into())),
            _ if able * 2 <= count => Err((
                ErrorKind::Conflict,
                format!(
                    "it would have no majority, since only {able} of the other {count} voters can be reached and have caught up"
                ),
            )),
            _ => Ok(()),
        }
    }
}

impl ServiceLeader for SystemLeader {
    fn decide(&mut self, system: &mut Transaction<'_>, call: ServiceCall) -> Result<()> {
        let group = self.group.clone();
        match decode(call.body()).map(|(call, _)| call) {
            None => call.refuse("the call is malformed, or of a newer release"),
            Some(SystemCall::Status) => system.answer(call, vec![encode(&self.status())]),
            Some(SystemCall::Join { epoch, .. }) if epoch != system.epoch() => {
                system.answer(call, vec![encode(&JoinAnswer::OtherEpoch)]);
            }
            Some(SystemCall::Join { replica, node, wanted_voters, .. }) => {
                let answer = self.join(system, replica, node, wanted_voters);
                system.answer_later(call, async move {
                    group.services_caught_up().await;
                    vec![encode(&answer)]
                });
            }
            Some(SystemCall::Remove(node)) => {
                let answer = self.retire(system, node);
                let has_left = move |group: &Group| {
                    group.with_metrics(|it| {
                        it.committed_membership_config.nodes().all(|it| it.1.id != node)
                    })
                };
                system.answer_later(call, async move {
                    if answer.is_ok() {
                        group.until(has_left).await;
                    }
                    vec![encode(&answer)]
                });
            }
        }
        Ok(())
    }

    fn advance(&mut self, system: &mut Transaction<'_>) -> Result<Option<Instant>> {
        // The membership follows only settings that are committed, which the next round shows.
        let written = std::mem::take(&mut self.has_changed).then(|| self.settings.clone());
        if let Some(committed) = std::mem::replace(&mut self.written, written) {
            self.goal.set_settings(committed);
        }
        let due = self.sweep.advance(system)?;
        Ok(Some(if self.written.is_some() { system.instant() } else { due }))
    }
}
