//! The end of a run: the faults stop, and everything that is still owed must come.

use super::play::Play;
use crate::{Findings, Node, check};

/// Debts are looked for at pauses that double, from one grace up to this many.
const LONGEST_PAUSE_GRACES: u32 = 8;

const LAST_REQUESTS: usize = 4;

impl Play<'_> {
    /// Returns once nothing is owed, or when it has been for longer than any promise allows.
    pub fn settle(&mut self) -> Findings {
        self.tell("settling", 0.0);
        self.cluster.set_conditions(self.scenario.network.without_faults());
        self.end_churn();
        let undone = self.course.faults.iter().filter_map(|fault| fault.until).max();
        self.play_until(
            self.cluster.now().max(self.course.traffic.start + undone.unwrap_or_default()),
        );

        let findings = self.await_payment();
        if !self.scenario.has_last_round || !findings.debts.is_empty() {
            return findings;
        }
        // With all calm again, these messages must have exact receipts.
        self.play_for(self.scenario.settings.kill_time());
        self.publish_once_more();
        (0..LAST_REQUESTS).for_each(|_| self.ask_now());
        self.await_payment()
    }

    fn await_payment(&mut self) -> Findings {
        let (settings, start) = (&self.scenario.settings, self.cluster.now());
        let patience = settings.retention_age + settings.kill_time() * 4;
        let (mut pause, mut delivered_at, mut delivered) = (settings.grace, start, 0);
        loop {
            self.play_for(pause);
            let findings = self.findings();
            let now = self.cluster.now();
            // A backlog behind a slow link takes as long as it takes.
            if std::mem::replace(&mut delivered, findings.owed().delivered) < delivered {
                delivered_at = now;
            }
            if findings.debts.is_empty() || now - delivered_at >= patience {
                return findings;
            }
            self.tell("settling", (now - start).div_duration_f64(patience).min(1.0));
            pause = (pause * 2).min(settings.grace * LONGEST_PAUSE_GRACES);
        }
    }

    fn findings(&self) -> Findings {
        let cluster = &self.cluster;
        let mut findings = check(cluster.trace(), &cluster.settings);
        let is_outside = |node: &Node| cluster.engine(*node).is_some() && !cluster.is_ready(*node);
        let has_way_in = |node: &Node| cluster.is_member(*node) || !findings.is_deserted;
        let outside = Vec::from_iter(cluster.nodes().filter(is_outside).filter(has_way_in));
        findings.debts.extend(
            outside.iter().map(|node| format!("node {} has neither joined nor left", node.0)),
        );
        if !cluster.is_one_ring() {
            findings.debts.insert(0, "the members are not one ring".into());
        }
        findings
    }
}
