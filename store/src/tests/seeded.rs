//! The seeded fault test. `ROOTCAST_STORE_SEEDS=0..2000` runs a range of seeds, and
//! `ROOTCAST_STORE_SEEDS=7` one. With `--nocapture` it prints how often each fault and repair occurred.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use rand::RngExt;
use tokio_util::sync::CancellationToken;

use super::{
    caller::{Caller, LEDGER, REGISTERS},
    history::{History, NOT_LINEARIZABLE},
    registers::{Action, Outcome, registers},
};
use crate::{
    platform::PlantedFault,
    simulation::{EventCounts, Fault, FaultRun, run_seeds},
};

fn run(seed: u64, planted: Option<PlantedFault>, only: Option<&[Fault]>) -> EventCounts {
    let (mut run, history) = (FaultRun::new(seed, registers), History::default());
    (run.cluster.planted, run.only) = (planted, only.map(Vec::from));
    let outcome = catch_unwind(AssertUnwindSafe(|| simulate(&mut run, &history)));
    // If clients were told something wrong, that says more than the assertion that failed later.
    history.check();
    let mut counts = outcome.unwrap_or_else(|panic| resume_unwind(panic));
    counts.extend(history.counts().into_iter().map(|(kind, times)| (kind.into(), times)));
    counts
}

fn simulate(run: &mut FaultRun, history: &History) -> EventCounts {
    let ([last, callers @ ..], stopping) =
        ([(); 5].map(|()| Caller::new(&mut run.cluster, history)), CancellationToken::new());
    let reader = callers[0].client.clone();
    let workers = callers.map(|caller| {
        let seed = run.cluster.random.random();
        let does_write = caller.client.address != reader.address;
        run.spawn(caller.work(seed, does_write, stopping.clone()))
    });
    run.run_faults(&reader);
    stopping.cancel();
    workers.into_iter().for_each(|worker| run.finish("every call has ended", worker));
    assert_ne!(last.call(&mut run.cluster, LEDGER, Action::Append(0)), Outcome::Full);
    (0..REGISTERS).for_each(|register| drop(last.call(&mut run.cluster, register, Action::Read)));
    run.settle()
}

#[test]
fn a_store_keeps_its_promises_under_random_faults() {
    run_seeds(0..20, |seed| run(seed, None, None));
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
