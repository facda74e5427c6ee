//! Watches the processes that are never killed for leaks.
//!
//! Faults make every metric jitter, so it compares a typical value of the first third of the run after
//! the warm-up with that of the last.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    harness::Process,
    slot::{ProcessSlot, ROLES},
};

/// Retention fills for two minutes. A run too short for that warms up for half its length.
const WARM_UP: Duration = Duration::from_secs(120);

struct Metric {
    name: &'static str,
    read: fn(&Process) -> Option<u64>,
    /// Which percentile of its samples is typical, for a member and for a guest.
    percentiles: [usize; 2],
    /// The most that it may grow to from an early value.
    ceiling: fn(u64) -> u64,
}

const METRICS: [Metric; 4] = [
    // The allocator keeps the pages of the worst burst so far.
    Metric {
        name: "KiB",
        percentiles: [50, 50],
        read: |it| Some(it.anonymous_bytes() / 1024),
        ceiling: |kib| kib + 2048,
    },
    Metric {
        name: "threads",
        percentiles: [50, 50],
        read: |it| Some(it.threads()),
        ceiling: |count| count,
    },
    Metric {
        name: "descriptors",
        percentiles: [50, 50],
        read: |it| Some(it.descriptors()),
        ceiling: |count| count,
    },
    // Each connection has three tasks. A member's guests and children come and go. A guest dials
    // its fallback peers after a fault and keeps those links for the idle timeout, which is about
    // half of the time here, so its median jumps between two levels. A leak would raise the lower
    // one.
    Metric {
        name: "tasks",
        percentiles: [50, 10],
        read: Process::tasks,
        ceiling: |count| count + 12,
    },
];

#[derive(Default)]
pub struct Growth {
    /// By process and metric.
    samples: BTreeMap<(usize, &'static str), Vec<(Duration, u64)>>,
}

impl Growth {
    pub fn sample(&mut self, at: Duration, slots: &[ProcessSlot]) {
        for slot in slots.iter().filter(|slot| !slot.role.killable) {
            for metric in &METRICS {
                let value = slot.process().and_then(metric.read).map(|value| (at, value));
                self.samples.entry((slot.index, metric.name)).or_default().extend(value);
            }
        }
    }

    pub fn assert_flat(&self, length: Duration) {
        let warm = WARM_UP.min(length / 2);
        let third = (length - warm) / 3;
        let mut grown = Vec::new();
        for (index, role) in ROLES.iter().enumerate().filter(|(_, role)| !role.killable) {
            print!(
                "{index:2} {} {:?}:",
                if role.member { "member" } else { "guest" },
                role.workload
            );
            for Metric { name, percentiles, ceiling, .. } in METRICS {
                let rank = percentiles[usize::from(!role.member)];
                let [early, middle, late] = [0, 1, 2].map(|part| {
                    let span = warm + third * part..warm + third * (part + 1);
                    let samples = self.samples[&(index, name)].iter();
                    percentile(
                        rank,
                        samples.filter(|(at, _)| span.contains(at)).map(|(_, value)| *value),
                    )
                });
                print!(" {early}/{middle}/{late} {name}");
                if late > ceiling(early) {
                    grown.push(format!("{name} of {index} from {early} to {late}"));
                }
            }
            println!();
        }
        assert!(grown.is_empty(), "not flat: {grown:?}");
    }
}

fn percentile(rank: usize, values: impl Iterator<Item = u64>) -> u64 {
    let mut values = Vec::from_iter(values);
    values.sort();
    *values.get(values.len() * rank / 100).expect("the metric was sampled")
}
