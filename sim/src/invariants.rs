//! Decides when to check an engine's invariants. A check costs about as much as twenty steps, so a
//! node is checked after some of its steps, at a crash and at the end. A run that finds a broken invariant is repeated,
//! with a check after each step since the last good one. That finds the step that broke it.

use rootcast_engine::{Engine, Time};

use crate::trace::SimNode;

/// The steps between two checks of a node, and how many more for each of its trees.
const STEPS: usize = 100;
const STEPS_PER_TREE: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct InvariantChecks {
    /// For each node, the steps until its next check, and the time of its last good one.
    nodes: Vec<(usize, Time)>,
    /// The node whose every step is checked, and from when on.
    pub suspect: Option<(SimNode, Time)>,
}

impl InvariantChecks {
    pub fn after_step(&mut self, node: SimNode, engine: &Engine, now: Time) {
        self.nodes.resize(self.nodes.len().max(node.0 + 1), (0, Time::ZERO));
        let (steps, _) = &mut self.nodes[node.0];
        *steps = steps.saturating_sub(1);
        if *steps == 0 || self.suspect.is_some_and(|(it, from)| it == node && from <= now) {
            self.check(node, engine, now);
        }
    }

    /// Panics if an invariant is broken, and makes the node the suspect.
    pub fn check(&mut self, node: SimNode, engine: &Engine, now: Time) {
        let (steps, good_at) = &mut self.nodes[node.0];
        if let Err(error) = engine.check_invariants() {
            self.suspect = Some((node, *good_at));
            panic!("node {} broke an invariant after {:?}: {error}", node.0, now - Time::ZERO);
        }
        (*steps, *good_at) = (STEPS + STEPS_PER_TREE * engine.tree_count(), now);
    }
}
