//! Churn and faults. They may overlap: a node is back only when no fault affects it any longer.

use rand::{RngExt, seq::IndexedRandom};
use rootcast_engine::admission::AdmissionRefusal::*;

use super::{
    InjectedFault,
    runner::{ActiveFaults, Runner, ScriptAction},
};
use crate::{Cut, FaultKind, FaultSpec, SimCluster, SimNode};

impl Runner<'_> {
    pub fn plan_faults(&mut self) {
        let start = self.log.traffic.start;
        for (index, fault) in self.scenario.faults.iter().enumerate() {
            self.script.add(start + fault.at, ScriptAction::InjectFault(index));
        }
        self.cluster.nodes().for_each(|node| self.plan_churn(node));
        for _ in 0..self.scenario.workload.map_or(0, |it| it.refused_starts) {
            let at = start + self.scenario.duration.mul_f64(self.random.random());
            self.script.add(at, ScriptAction::RestartRefused);
        }
        for _ in 0..self.scenario.founder_restarts {
            let at = start + self.scenario.duration.mul_f64(self.random.random());
            self.script.add(at, ScriptAction::RestartFounder);
        }
        self.script.add(start, ScriptAction::RefreshJoinLists);
    }

    fn plan_churn(&mut self, node: SimNode) {
        if let Some(churn) = self.scenario.churn {
            let median = if self.active_faults[node.0].is_churned { churn.off } else { churn.on };
            self.plan_exponential(median, ScriptAction::Churn(node));
        }
    }

    pub fn churn(&mut self, node: SimNode) {
        self.active_faults[node.0].is_churned ^= true;
        if self.active_faults[node.0].is_churned {
            self.cluster.crash(node);
        }
        self.restart_if_free(node);
        self.plan_churn(node);
    }

    /// Brings back the nodes that churn has down.
    pub fn end_churn(&mut self) {
        for node in self.cluster.nodes() {
            if std::mem::take(&mut self.active_faults[node.0].is_churned) {
                self.restart_if_free(node);
            }
        }
    }

    /// Restarts a random node. Some of its seeds refuse it, or all, and a member may be its own seed.
    pub fn restart_refused(&mut self) {
        let Some(node) = self.pick(SimCluster::is_ready) else { return };
        self.cluster.crash(node);
        let (mut join_list, random) = (self.join_list(node), &mut self.random);
        let kinds = [
            WrongSecret,
            Barred,
            Full("".into()),
            Full("".into()),
            KeyInUse,
            IncompatibleSettings("".into()),
        ];
        let chance = if random.random() { 1.0 } else { 0.5 };
        let refusals = join_list.iter().filter_map(|seed| {
            Some((*seed, kinds.choose(random)?.clone())).filter(|_| random.random_bool(chance))
        });
        let refusals = refusals.collect();
        let full_until =
            self.cluster.now() + self.scenario.settings.kill_time().mul_f64(random.random());
        join_list.extend((self.cluster.is_member(node) && random.random()).then_some(node));
        self.cluster.restart_refused(node, &join_list, refusals, full_until);
    }

    pub fn restart_founder(&mut self) {
        if let Some(node) = self.pick(|cluster, it| cluster.is_member(it) && cluster.is_ready(it)) {
            self.cluster.restart(node, &[]);
        }
    }

    pub fn restart_if_free(&mut self, node: SimNode) {
        if let ActiveFaults { is_churned: false, down: 0, .. } = self.active_faults[node.0] {
            // One that is still leaving is cut short.
            self.cluster.crash(node);
            let join_list = self.join_list(node);
            self.cluster.restart(node, &join_list);
        }
    }

    fn victims(&mut self, fault: &FaultSpec) -> Vec<SimNode> {
        let cluster = &self.cluster;
        let mut victims = if fault.kind == FaultKind::CrashRoots {
            Vec::from_iter(self.applications.topics.iter().filter_map(|it| cluster.root_of(it)))
        } else {
            let is_eligible = |node: &SimNode| match fault.kind {
                FaultKind::Cut(_) | FaultKind::Stall => true,
                FaultKind::Leave => cluster.is_ready(*node),
                _ => cluster.engine(*node).is_some(),
            };
            let count = ((fault.fraction * self.scenario.nodes as f64).round() as usize).max(1);
            let eligible = Vec::from_iter(cluster.nodes().filter(is_eligible));
            eligible.sample(&mut self.random, count).copied().collect()
        };
        victims.sort_unstable();
        victims.dedup();
        victims
    }

    pub fn inject_fault(&mut self, index: usize) {
        let fault = self.scenario.faults[index];
        let (nodes, kind, now) = (self.victims(&fault), fault.kind, self.cluster.now());
        let (mut cut, mut until) = (None, Some(self.log.traffic.end));
        match kind {
            FaultKind::Crash | FaultKind::CrashRoots | FaultKind::Leave => {
                let stop =
                    if kind == FaultKind::Leave { SimCluster::leave } else { SimCluster::crash };
                nodes.iter().for_each(|node| self.active_faults[node.0].down += 1);
                nodes.iter().for_each(|node| stop(&mut self.cluster, *node));
                until = None;
            }
            FaultKind::Freeze | FaultKind::Sleep => {
                nodes.iter().for_each(|node| self.active_faults[node.0].frozen += 1);
                nodes.iter().for_each(|node| self.cluster.freeze(*node));
            }
            FaultKind::Stall => {
                nodes.iter().for_each(|node| self.active_faults[node.0].stalled += 1);
                nodes.iter().for_each(|node| self.sync_subscriptions(*node));
            }
            FaultKind::Cut(direction) => cut = Some(self.cluster.cut(&nodes, direction)),
        }
        let until = fault.lasting.map(|lasting| now + lasting).or(until);
        let since_start = until.map(|until| until - self.log.traffic.start);
        let injected = InjectedFault { kind, nodes: nodes.len(), at: fault.at, until: since_start };
        if let Some(until) = until {
            self.script.add(until, ScriptAction::UndoFault(self.log.faults.len(), nodes, cut));
        }
        self.log.faults.push(injected);
    }

    pub fn undo_fault(&mut self, injected: usize, nodes: &[SimNode], cut: Option<Cut>) {
        cut.into_iter().for_each(|cut| self.cluster.heal(cut));
        for &node in nodes {
            let active = &mut self.active_faults[node.0];
            match self.log.faults[injected].kind {
                FaultKind::Crash | FaultKind::CrashRoots | FaultKind::Leave => {
                    active.down -= 1;
                    self.restart_if_free(node);
                }
                kind @ (FaultKind::Freeze | FaultKind::Sleep) => {
                    active.frozen -= 1;
                    if kind == FaultKind::Sleep {
                        self.cluster.drop_waiting_frames(node);
                    }
                    if active.frozen == 0 {
                        self.cluster.thaw(node);
                    }
                }
                FaultKind::Stall => active.stalled -= 1,
                FaultKind::Cut(_) => {}
            }
            self.sync_subscriptions(node);
        }
    }
}
