//! Runs the seeded trial for a range of seeds on all cores, and exits 1 if a promise is broken.
//!
//! ```text
//! cargo run --release -p rootcast-sim --example sweep -- FIRST END [NODES]
//! ```
//!
//! With a single seed, it prints every violation, and the trace too if `TRACE` is set.

use std::{
    error::Error,
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use rootcast_sim::trial;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|text| text.parse());
    let (first, end, nodes) = match numbers.collect::<Result<Vec<u64>, _>>()?[..] {
        [first, end] => (first, end, 200),
        [first, end, nodes] => (first, end, nodes as usize),
        _ => return Err("usage: sweep FIRST END [NODES]".into()),
    };
    let (next, broken, delivered) = (AtomicU64::new(first), AtomicU64::new(0), AtomicU64::new(0));
    let shown = if end == first + 1 { usize::MAX } else { 1 };
    let run = |seed| {
        let (cluster, report) = trial(seed, nodes);
        if shown > 1 && std::env::var_os("TRACE").is_some() {
            cluster.trace().iter().for_each(|record| println!("{:?} {:?}", record.at, record.seen));
        }
        for violation in report.violations.iter().take(shown) {
            println!("seed {seed}: {violation} (of {})", report.violations.len());
        }
        broken.fetch_add(u64::from(!report.violations.is_empty()), Relaxed);
        delivered.fetch_add(report.delivered as u64, Relaxed);
    };
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        for _ in 0..cores {
            let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            scope.spawn(move || seeds.take_while(|seed| *seed < end).for_each(run));
        }
    });
    let (broken, delivered) = (broken.into_inner(), delivered.into_inner());
    let seeds = end.saturating_sub(first);
    println!(
        "{seeds} seeds of {nodes} nodes: {delivered} owed deliveries made, {broken} seeds broke a promise"
    );
    Ok(ExitCode::from(u8::from(broken > 0)))
}
