//! Short-lived publishers: guests that start, publish a few messages and end, as `rootcast pub` does.

use rand::{RngExt, seq::IndexedRandom};

use super::runner::{ActiveFaults, Runner, ScriptAction};
use crate::{MessageSpec, SimNode};

/// The share of them that crash, and do not leave in order.
const CRASH_CHANCE: f64 = 0.1;

impl Runner<'_> {
    pub fn plan_short_lived_publisher(&mut self) {
        if let Some(pause) = self.scenario.short_lived_pause {
            self.plan_exponential(pause, ScriptAction::StartShortLived);
        }
    }

    pub fn start_short_lived(&mut self) {
        let join_list = self.join_list(SimNode(0));
        self.cluster.add_guest(&join_list);
        // A node that counts as down is never restarted.
        self.active_faults.push(ActiveFaults { down: 1, ..ActiveFaults::default() });
        self.plan_short_lived_publisher();
    }

    /// If a node that has just joined is a short-lived publisher, has it publish and end.
    pub fn run_short_lived(&mut self, node: SimNode) {
        if node.0 < self.scenario.nodes || !self.cluster.is_ready(node) {
            return;
        }
        if let Some(scope) = self.applications.topics.choose(&mut self.random) {
            for _ in 0..self.random.random_range(1..4) {
                let attributes = self.scenario.workload.map(|it| it.attributes(&mut self.random));
                let attributes = attributes.unwrap_or_default();
                let message = MessageSpec { attributes, ..MessageSpec::new(scope, 64) };
                _ = self.cluster.publish_with(node, message);
            }
        }
        if self.random.random_bool(CRASH_CHANCE) {
            let life = self.scenario.settings.heartbeat.mul_f64(self.random.random());
            self.script.add(self.cluster.now() + life, ScriptAction::Crash(node));
        } else {
            self.cluster.leave(node);
        }
    }
}
