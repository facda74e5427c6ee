//! The end of a run: the faults stop, and everything that is still owed must come.

use super::runner::Runner;
use crate::{CheckFindings, SimNode, check};

/// The checkers run at pauses that double, from one grace up to this many.
const LONGEST_PAUSE_GRACES: u32 = 8;

const LAST_REQUESTS: usize = 4;

impl Runner<'_> {
    /// Returns once nothing is owed, or once something is overdue by every promise.
    pub fn settle(&mut self) -> CheckFindings {
        self.report_progress("settling", 0.0);
        self.cluster.set_conditions(self.scenario.network.without_faults());
        self.end_churn();
        let undone = self.log.faults.iter().filter_map(|fault| fault.until).max();
        self.run_until(self.cluster.now().max(self.log.traffic.start + undone.unwrap_or_default()));

        let findings = self.await_outstanding();
        if !self.scenario.has_last_round || !findings.outstanding.is_empty() {
            return findings;
        }
        // With the cluster stable again, these messages must have exact receipts.
        self.run_for(self.scenario.settings.kill_time());
        if self.cluster.has_custom_code {
            // A publisher with triggers may have to learn its topic's audience again.
            self.publish_once_more();
            self.run_for(self.scenario.settings.grace);
        }
        self.publish_once_more();
        (0..LAST_REQUESTS).for_each(|_| self.send_request_now());
        self.await_outstanding()
    }

    fn await_outstanding(&mut self) -> CheckFindings {
        let (settings, start) = (&self.scenario.settings, self.cluster.now());
        let timeout = settings.retention_age + settings.kill_time() * 4;
        let (mut pause, mut delivered_at, mut delivered) = (settings.grace, start, 0);
        loop {
            self.run_for(pause);
            let findings = self.findings();
            let now = self.cluster.now();
            // A backlog behind a slow link takes as long as it takes.
            if std::mem::replace(&mut delivered, findings.owed().delivered) < delivered {
                delivered_at = now;
            }
            if findings.outstanding.is_empty() || now - delivered_at >= timeout {
                return findings;
            }
            self.report_progress("settling", (now - start).div_duration_f64(timeout).min(1.0));
            pause = (pause * 2).min(settings.grace * LONGEST_PAUSE_GRACES);
        }
    }

    fn findings(&self) -> CheckFindings {
        let cluster = &self.cluster;
        let mut findings = check(cluster.trace(), &cluster.settings);
        let is_outside =
            |node: &SimNode| cluster.engine(*node).is_some() && !cluster.is_ready(*node);
        let has_way_in = |node: &SimNode| cluster.is_member(*node) || !findings.is_cluster_lost;
        let outside = Vec::from_iter(cluster.nodes().filter(is_outside).filter(has_way_in));
        findings.outstanding.extend(
            outside.iter().map(|node| format!("node {} has neither joined nor left", node.0)),
        );
        if !cluster.is_one_ring() {
            findings.outstanding.insert(0, "the members are not one ring".into());
        }
        findings
    }
}
