//! Churn and faults. They may overlap: a node is back only when nothing holds it any longer.

use rand::seq::IndexedRandom;

use super::{
    Struck,
    play::{Action, Play},
};
use crate::{Cluster, Cut, Fault, FaultKind, Node};

/// What is being done to one node, and by how many faults.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hold {
    is_churned: bool,
    down: u32,
    frozen: u32,
    pub stalled: u32,
}

impl Play<'_> {
    pub fn plan_faults(&mut self) {
        let start = self.course.traffic.start;
        for (index, fault) in self.scenario.faults.iter().enumerate() {
            self.script.add(start + fault.at, Action::Strike(index));
        }
        self.cluster.nodes().for_each(|node| self.plan_churn(node));
        self.script.add(start, Action::Attend);
    }

    fn plan_churn(&mut self, node: Node) {
        if let Some(churn) = self.scenario.churn {
            let median = if self.holds[node.0].is_churned { churn.off } else { churn.on };
            self.plan_by_chance(median, Action::Churn(node));
        }
    }

    pub fn churn(&mut self, node: Node) {
        self.holds[node.0].is_churned ^= true;
        if self.holds[node.0].is_churned {
            self.cluster.crash(node);
        }
        self.restart_if_free(node);
        self.plan_churn(node);
    }

    /// Brings back the nodes that churn has down.
    pub fn end_churn(&mut self) {
        for node in self.cluster.nodes() {
            if std::mem::take(&mut self.holds[node.0].is_churned) {
                self.restart_if_free(node);
            }
        }
    }

    fn restart_if_free(&mut self, node: Node) {
        if let Hold { is_churned: false, down: 0, .. } = self.holds[node.0] {
            // One that is still leaving is cut short.
            self.cluster.crash(node);
            let join_list = self.join_list(node);
            self.cluster.restart(node, &join_list);
        }
    }

    fn victims(&mut self, fault: &Fault) -> Vec<Node> {
        let cluster = &self.cluster;
        let mut victims = if fault.kind == FaultKind::CrashRoots {
            Vec::from_iter(self.applications.topics.iter().filter_map(|it| cluster.root_of(it)))
        } else {
            let is_fit = |node: &Node| match fault.kind {
                FaultKind::Cut(_) | FaultKind::Stall => true,
                FaultKind::Leave => cluster.is_ready(*node),
                _ => cluster.engine(*node).is_some(),
            };
            let count = ((fault.fraction * self.scenario.nodes as f64).round() as usize).max(1);
            let fit = Vec::from_iter(cluster.nodes().filter(is_fit));
            fit.sample(&mut self.random, count).copied().collect()
        };
        victims.sort_unstable();
        victims.dedup();
        victims
    }

    pub fn strike(&mut self, index: usize) {
        let fault = self.scenario.faults[index];
        let (nodes, kind, now) = (self.victims(&fault), fault.kind, self.cluster.now());
        let (mut cut, mut until) = (None, Some(self.course.traffic.end));
        match kind {
            FaultKind::Crash | FaultKind::CrashRoots | FaultKind::Leave => {
                let stop = if kind == FaultKind::Leave { Cluster::leave } else { Cluster::crash };
                nodes.iter().for_each(|node| self.holds[node.0].down += 1);
                nodes.iter().for_each(|node| stop(&mut self.cluster, *node));
                until = None;
            }
            FaultKind::Freeze => {
                nodes.iter().for_each(|node| self.holds[node.0].frozen += 1);
                nodes.iter().for_each(|node| self.cluster.freeze(*node));
            }
            FaultKind::Stall => {
                nodes.iter().for_each(|node| self.holds[node.0].stalled += 1);
                nodes.iter().for_each(|node| self.resume(*node));
            }
            FaultKind::Cut(direction) => cut = Some(self.cluster.cut(&nodes, direction)),
        }
        let until = fault.lasting.map(|lasting| now + lasting).or(until);
        let since_start = until.map(|until| until - self.course.traffic.start);
        let struck = Struck { kind, nodes: nodes.len(), at: fault.at, until: since_start };
        if let Some(until) = until {
            self.script.add(until, Action::Undo(self.course.faults.len(), nodes, cut));
        }
        self.course.faults.push(struck);
    }

    pub fn undo(&mut self, struck: usize, nodes: &[Node], cut: Option<Cut>) {
        cut.into_iter().for_each(|cut| self.cluster.mend(cut));
        for &node in nodes {
            let hold = &mut self.holds[node.0];
            match self.course.faults[struck].kind {
                FaultKind::Crash | FaultKind::CrashRoots | FaultKind::Leave => {
                    hold.down -= 1;
                    self.restart_if_free(node);
                }
                FaultKind::Freeze => {
                    hold.frozen -= 1;
                    if hold.frozen == 0 {
                        self.cluster.thaw(node);
                    }
                }
                FaultKind::Stall => hold.stalled -= 1,
                FaultKind::Cut(_) => {}
            }
            self.resume(node);
        }
    }
}
