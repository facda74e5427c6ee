//! What a sweep adds up to.

use std::fmt;

use rootcast_sim::{Rare, RarePaths, RunSummary};

#[derive(Default)]
pub struct SweepTotals {
    pub runs: u64,
    pub broken: u64,
    expected: u64,
    delivered: u64,
    /// How many runs reached each rare path. Only a swarm counts them.
    reached: Vec<(Rare, u64)>,
}

impl SweepTotals {
    pub fn new(is_swarm: bool) -> Self {
        let paths = if is_swarm { Rare::ALL } else { &[] };
        Self { reached: paths.iter().map(|path| (*path, 0)).collect(), ..Self::default() }
    }

    pub fn add(&mut self, summary: &RunSummary, rare: &RarePaths) {
        self.runs += 1;
        self.broken += u64::from(!summary.violations.is_empty());
        self.expected += summary.expected;
        self.delivered += summary.delivered;
        for (path, runs) in &mut self.reached {
            *runs += u64::from(rare.contains(*path));
        }
    }
}

impl fmt::Display for SweepTotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { runs, broken, expected, delivered, ref reached } = *self;
        if !reached.is_empty() {
            writeln!(f, "runs that reached each rare path:")?;
            let mut missed = Vec::new();
            for (path, runs) in reached {
                match runs {
                    0 => missed.push(format!("{path:?}")),
                    _ => writeln!(f, "{runs:>8}  {path:?}")?,
                }
            }
            if missed.is_empty() {
                writeln!(f, "all {} rare paths were reached", reached.len())?;
            } else {
                writeln!(f, "no run reached: {}", missed.join(", "))?;
            }
        }
        write!(f, "runs={runs} broken={broken} expected={expected} delivered={delivered}")
    }
}
