//! Queue groups whose workers all leave together and come back, as in a redeployment.

use rand::RngExt;
use rootcast_engine::Role;

use super::{
    runner::{Runner, ScriptAction},
    workload::GROUPS,
};
use crate::MixedWorkload;

impl Runner<'_> {
    /// Plans one outage of each group.
    pub fn plan_group_outages(&mut self) {
        let Some(MixedWorkload { group_outage: Some(longest), .. }) = self.scenario.workload else {
            return;
        };
        // A stream of their own, so that these draws do not shift the others.
        let mut random = self.random.clone();
        random.set_stream(20);
        for group in GROUPS {
            let start = self.log.traffic.start + self.scenario.duration.mul_f64(random.random());
            let end = start + longest.mul_f64(random.random());
            self.script.add(start, ScriptAction::SetGroupAway(group, true));
            self.script.add(end, ScriptAction::SetGroupAway(group, false));
        }
    }

    pub fn set_group_away(&mut self, group: &str, is_away: bool) {
        let role = Role::Worker { group: group.into() };
        let workers = self.applications.subscribers.iter_mut().filter(|it| it.spec.role == role);
        let nodes = Vec::from_iter(workers.map(|worker| {
            worker.is_away = is_away;
            worker.node
        }));
        nodes.into_iter().for_each(|node| self.sync_subscriptions(node));
    }
}
