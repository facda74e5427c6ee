//! Running a scenario: the cluster forms, carries traffic under faults, and settles.

mod applications;
mod faults;
mod forming;
mod group_outages;
mod plots;
mod results;
mod runner;
mod settling;
mod short_lived;
mod summary;
mod trace_file;
mod traffic;
mod workload;

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

use rootcast_engine::{RarePaths, Time};

use crate::{
    CheckFindings, Scenario, SimCluster, SimNode, TraceEvent, TraceRecord, meter::MeterTotals,
};
pub use results::{
    InjectedFault, Latencies, NodeLoad, Plots, ReceiptCounts, RunSummary, TimeSlice, TreeSnapshot,
    TreeVertex,
};
use runner::Runner;

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct RunProgress {
    /// What it is doing.
    pub stage: &'static str,
    /// How much of that is done, from 0 to 1.
    pub done: f64,
}

/// A run that is over.
#[derive(Debug)]
pub struct SimRun {
    /// Its figures.
    pub summary: RunSummary,
    /// The rare paths that its engines took.
    pub rare: RarePaths,
    /// What the checkers found.
    pub findings: CheckFindings,
    /// The cluster as it was left.
    pub cluster: SimCluster,
    log: RunLog,
}

/// What is known of a run besides its trace.
#[derive(Debug, Default)]
struct RunLog {
    traffic: Range<Time>,
    /// The meter's sums at the start and at the end of the traffic.
    totals: [MeterTotals; 2],
    faults: Vec<InjectedFault>,
}

/// Runs a scenario. One seed gives the same run every time.
pub fn run(scenario: &Scenario, seed: u64, mut progress: impl FnMut(RunProgress)) -> SimRun {
    let first = run_once(scenario, seed, None, &mut progress);
    match first.cluster.invariants.suspect {
        None => first,
        suspect => run_once(scenario, seed, suspect, &mut progress),
    }
}

/// The invariants of a `suspect` are checked after each of its steps, from that time on.
fn run_once(
    scenario: &Scenario,
    seed: u64,
    suspect: Option<(SimNode, Time)>,
    progress: &mut dyn FnMut(RunProgress),
) -> SimRun {
    let mut runner = Runner::new(scenario, seed, progress);
    runner.cluster.invariants.suspect = suspect;
    // A broken invariant is a finding too, and must not take the other runs of a sweep with it.
    let result = catch_unwind(AssertUnwindSafe(|| {
        runner.form()?;
        runner.run_traffic();
        let findings = runner.settle();
        runner.cluster.check_invariants();
        Ok(findings)
    }));
    let result = result.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(format!("a panic: {}", text.or(panic.downcast_ref().copied()).unwrap_or_default()))
    });
    let Runner { cluster, log, .. } = runner;
    let mut findings = result.unwrap_or_else(|fault| {
        let mut findings = crate::check(cluster.trace(), &cluster.settings);
        findings.violations.insert(0, fault);
        CheckFindings { outstanding: Vec::new(), ..findings }
    });
    if let Some(scribe) = &cluster.scribe {
        let needs_no_replay = |record: &&TraceRecord| match record.event {
            TraceEvent::Delivered(to, message, _) => {
                scribe.has_reached(message, cluster.node_of(to))
            }
            _ => true,
        };
        let trace = Vec::from_iter(cluster.trace().iter().filter(needs_no_replay).cloned());
        findings.messages = crate::check(&trace, &cluster.settings).messages;
    }
    let (summary, rare) = (RunSummary::default(), cluster.rare_paths());
    let mut run = SimRun { summary, rare, findings, cluster, log };
    run.summary = run.summarize(scenario, seed);
    run
}
