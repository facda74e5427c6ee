//! The seeded fault test. `ROOTCAST_STORE_SEEDS=0..2000` runs a range of seeds, and
//! `ROOTCAST_STORE_SEEDS=7` one. With `--nocapture` it prints how often each fault and repair occurred.

use std::{
    collections::BTreeMap,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::Instant,
};

use rand::{RngExt, seq::IndexedRandom};
use tokio_util::sync::CancellationToken;

use super::{
    caller::{Caller, LEDGER, REGISTERS},
    checks::settle,
    faults::{Fault, FaultInjector},
    history::{History, NOT_LINEARIZABLE},
    registers::{Action, Outcome},
    simulation::Cluster,
};
use crate::platform::PlantedFault;

const DEFAULT_SEEDS: Range<u64> = 0..20;
const HEARTBEATS_OF_FAULTS: u64 = 120;

type Counts = BTreeMap<String, u64>;

fn run(seed: u64, planted: Option<PlantedFault>, only: Option<&[Fault]>) -> Counts {
    let (mut cluster, history) = (Cluster::new(seed), History::default());
    cluster.planted = planted;
    let outcome = catch_unwind(AssertUnwindSafe(|| simulate(&mut cluster, &history, only)));
    // If clients were told something wrong, that says more than the assertion that failed later.
    history.check();
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
    history.counts().into_iter().for_each(|(kind, times)| cluster.count(kind, times));
    cluster.final_counts()
}

/// Without `only`, each seed draws its kinds of faults, so that some seeds have much of a few kinds.
fn simulate(cluster: &mut Cluster, history: &History, only: Option<&[Fault]>) {
    let voters =
        if only.is_some() { 3 } else { *[1, 3, 3, 3, 5].choose(&mut cluster.random).unwrap() };
    // Damage has many forms, and is often not allowed.
    let mut kinds = [&Fault::ALL[..], &[Fault::Damage; 3], &[Fault::Remove]].concat();
    kinds.retain(|_| cluster.random.random_bool(0.4));
    kinds.extend((voters == 1 || kinds.is_empty()).then_some(Fault::Grow));
    let (kinds, max_gap) = (only.unwrap_or(&kinds), cluster.random.random_range(60..300));

    for _ in 0..voters {
        let host = cluster.add_host(voters);
        cluster.start(host);
    }
    let ([operator, callers @ ..], stopping) =
        ([(); 5].map(|()| Caller::new(cluster, history)), CancellationToken::new());
    let reader = callers[0].address;
    let workers = callers.map(|caller| {
        let (seed, does_write) = (cluster.random.random(), caller.address != reader);
        cluster.spawn(caller.work(seed, does_write, stopping.clone()))
    });
    let mut faults = FaultInjector::new(voters, operator.clone(), reader);
    let mut gap = cluster.random.random_range(0..max_gap);
    while cluster.now() < HEARTBEATS_OF_FAULTS {
        while gap == 0 {
            faults.inject(cluster, kinds);
            // Faults that overlap may hide the one that is looked for.
            gap = if only.is_some() { 450 } else { cluster.random.random_range(0..max_gap) };
        }
        gap -= 1;
        cluster.run_ticks(1);
        faults.advance(cluster);
    }

    faults.heal(cluster);
    stopping.cancel();
    workers.into_iter().for_each(|worker| cluster.finish("every call has ended", worker));
    assert_ne!(operator.call(cluster, LEDGER, Action::Append(0)), Outcome::Full);
    (0..REGISTERS).for_each(|register| drop(operator.call(cluster, register, Action::Read)));
    settle(cluster, faults.voters);
    cluster.count(format_args!("runs from {voters} to {} voters", faults.voters), 1);
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("ROOTCAST_STORE_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("ROOTCAST_STORE_SEEDS is N or FROM..TO");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn a_store_keeps_its_promises_under_random_faults() {
    let (began, mut totals, mut failed) = (Instant::now(), Counts::new(), Vec::new());
    for seed in seeds() {
        match catch_unwind(|| run(seed, None, None)) {
            Ok(counts) => counts.into_iter().for_each(|(kind, times)| {
                *totals.entry(kind).or_default() += times;
            }),
            Err(_) => failed.push(seed),
        }
    }
    println!("seeds {:?} took {:.1?}, and {} failed", seeds(), began.elapsed(), failed.len());
    totals.iter().for_each(|(kind, times)| println!("{times:>9} {kind}"));
    assert!(
        failed.is_empty(),
        "these seeds fail; replay one with ROOTCAST_STORE_SEEDS: {failed:?}"
    );
}

fn assert_is_found(planted: PlantedFault, faults: &[Fault]) {
    let breaks_history = |seed: &u64| {
        let panic = catch_unwind(|| run(*seed, Some(planted), Some(faults))).err();
        let message = panic.and_then(|panic| panic.downcast::<String>().ok());
        message.is_some_and(|message| message.starts_with(NOT_LINEARIZABLE))
    };
    let seed = (0..20).find(breaks_history).expect("no seed has found the planted fault");
    println!("seed {seed} finds {planted:?}");
}

#[test]
fn the_checks_find_an_acknowledgement_before_the_sync() {
    assert_is_found(PlantedFault::AckBeforeSync, &[Fault::PowerLossOfAllWhileWriting]);
}

#[test]
fn the_checks_find_a_read_without_a_quorum() {
    assert_is_found(PlantedFault::ReadWithoutQuorum, &[Fault::FreezeLeader]);
}
