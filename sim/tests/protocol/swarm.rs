//! Whole scenarios, as `rootcast sim` runs them, and a few dozen of the swarm's seeds.

use rootcast_sim::{Rare, RarePaths, Scenario, run, swarm};

use crate::harness::scenario;

fn base() -> Scenario {
    scenario(include_str!("../../../scenarios/swarm.toml"))
}

fn keep_promises(seeds: impl IntoIterator<Item = u64>) -> RarePaths {
    let (mut rare, mut exact_receipts, mut exact_firings) = (RarePaths::default(), 0, 0);
    for seed in seeds {
        let run = run(&swarm(&base(), seed), seed, |_| {});
        let violations = &run.summary.violations;
        assert!(
            violations.is_empty(),
            "{violations:#?}\nreplay: rootcast sim --swarm --seed {seed}"
        );
        rare = rare.union(run.rare);
        exact_receipts += run.findings.exact_receipts;
        exact_firings += run.findings.exact_firings;
    }
    assert!(exact_receipts > 0, "no run was ever stable enough to ask for exact receipts");
    assert!(exact_firings >= 200, "a trigger had to run on only {exact_firings} messages");
    rare
}

#[test]
fn the_swarms_first_seeds_keep_the_promises_and_take_every_rare_path() {
    // Few seeds defer an offer, and 154 is the first.
    let halves = std::thread::scope(|scope| {
        [Vec::from_iter(0..70), (70..140).chain([154]).collect()]
            .map(|seeds| scope.spawn(|| keep_promises(seeds)))
            .map(|it| it.join().unwrap())
    });
    let taken = halves[0].union(halves[1]);
    assert_eq!(
        Vec::from_iter(Rare::ALL.iter().filter(|path| !taken.contains(**path))),
        [&Rare::ALL[0]; 0]
    );
}

#[test]
fn one_seed_gives_the_same_run_every_time_and_another_seed_another() {
    let scenario = swarm(&base(), 9);
    let [first, again, other] = [9, 9, 10].map(|seed| run(&scenario, seed, |_| {}));
    assert!(first.cluster.trace() == again.cluster.trace());
    assert_eq!(first.summary, again.summary);
    assert_ne!(first.summary.digest, other.summary.digest);
}
