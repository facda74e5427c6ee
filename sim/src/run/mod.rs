//! Running a scenario: the cluster forms, carries traffic under faults, and settles.

mod applications;
mod faults;
mod figures;
mod forming;
mod outcome;
mod play;
mod plots;
mod settling;
mod trace_file;
mod variety;

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

use rootcast_engine::{RarePaths, Time};

use crate::{Cluster, Findings, Scenario, meter::Totals};
pub use outcome::{Latencies, Load, Place, Plots, Receipts, Slice, Struck, Summary, Tree};
use play::Play;

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// What it is doing.
    pub stage: &'static str,
    /// How much of that is done, from 0 to 1.
    pub done: f64,
}

/// A run that is over.
#[derive(Debug)]
pub struct Run {
    /// Its figures.
    pub summary: Summary,
    /// The rare paths that its engines took.
    pub rare: RarePaths,
    /// What the checkers found.
    pub findings: Findings,
    /// The cluster as it was left.
    pub cluster: Cluster,
    course: Course,
}

/// What is known of a run besides its trace.
#[derive(Debug, Default)]
struct Course {
    traffic: Range<Time>,
    /// The meter's sums at the start and at the end of the traffic.
    totals: [Totals; 2],
    faults: Vec<Struck>,
}

/// Runs a scenario. One seed gives the same run every time.
pub fn run(scenario: &Scenario, seed: u64, mut progress: impl FnMut(Progress)) -> Run {
    let mut play = Play::new(scenario, seed, &mut progress);
    // A broken invariant is a finding too, and must not take the other runs of a sweep with it.
    let played = catch_unwind(AssertUnwindSafe(|| {
        play.form()?;
        play.carry_traffic();
        Ok(play.settle())
    }));
    let played = played.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(format!("a panic: {}", text.or(panic.downcast_ref().copied()).unwrap_or_default()))
    });
    let Play { cluster, course, .. } = play;
    let findings = played.unwrap_or_else(|fault| {
        let mut findings = crate::check(cluster.trace(), &cluster.settings);
        findings.violations.insert(0, fault);
        Findings { debts: Vec::new(), ..findings }
    });
    let (summary, rare) = (Summary::default(), cluster.rare_paths());
    let mut run = Run { summary, rare, findings, cluster, course };
    run.summary = run.sum_up(scenario, seed);
    run
}
