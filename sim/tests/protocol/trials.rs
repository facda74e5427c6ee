//! A few dozen of the seeded trials. The `sweep` example runs any number.

use rootcast_sim::trial;

fn run(seeds: std::ops::Range<u64>, nodes: usize) {
    let mut exact_receipts = 0;
    for seed in seeds {
        let (_, report) = trial(seed, nodes);
        let replay = format!(
            "cargo run --release -p rootcast-sim --example sweep -- {seed} {} {nodes}",
            seed + 1
        );
        assert!(report.violations.is_empty(), "{}\nto replay it: {replay}", report.violations[0]);
        assert!(report.expected > 0, "{replay}");
        exact_receipts += report.exact_receipts;
    }
    assert!(exact_receipts > 0, "no trial was ever calm enough to ask for exact receipts");
}

#[test]
fn two_hundred_engines_keep_the_promises_with_the_first_dozen_seeds() {
    run(0..12, 200);
}

#[test]
fn two_hundred_engines_keep_the_promises_with_the_second_dozen_seeds() {
    run(12..24, 200);
}

#[test]
fn twenty_engines_keep_the_promises() {
    run(0..36, 20);
}

#[test]
fn one_seed_gives_the_same_run_every_time() {
    assert!(trial(7, 30).0.trace() == trial(7, 30).0.trace());
}
