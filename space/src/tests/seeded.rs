//! The store's seeded fault test, on a space. `ROOTCAST_STORE_SEEDS=0..300` runs a range of seeds, and
//! `ROOTCAST_STORE_SEEDS=7` one. With `--nocapture` it prints how often each kind of event occurred.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, Mutex},
};

use rootcast_store::{
    service::Service,
    simulation::{EventCounts, FaultRun, run_seeds},
};
use rootcast_store_client::Network;
use tokio_util::sync::CancellationToken;

use super::{
    caller::{Caller, SPACE},
    checks::{Conditions, check},
    workloads::{batches, locks, queues, reads, watches},
};
use crate::{leader::Configuration, lock, service::SpaceService};

const DEFAULT_SEEDS: Range<u64> = 2..12;
/// Each occurs in at least one of the default seeds.
const EXPECTED_EVENTS: [&str; 28] = [
    "batches replaced in a transaction",
    "batches taken",
    "batches written",
    "calls repeated after a timeout",
    "calls told that a job is at work",
    "changes watched",
    "counts by a scan",
    "expiries watched",
    "gaps in watches",
    "late aborts in a later transaction",
    "late commits in a later transaction",
    "late copies sent beside a later call",
    "locks acquired",
    "locks found held",
    "locks lost by their holder",
    "locks released",
    "locks renewed",
    "reads",
    "runs whose leases were checked",
    "takes",
    "takes after a wait",
    "takes cancelled and undone",
    "transactions aborted by the store",
    "transactions aborted by their client",
    "transactions committed",
    "transactions prepared",
    "writes",
    "writes refused on full disks",
];

fn spaces(network: Arc<dyn Network>) -> Arc<dyn Service> {
    SpaceService::new(
        network,
        Configuration { spaces: [SPACE.into()].into(), ..Default::default() },
    )
}

fn run(seed: u64) -> EventCounts {
    let (mut run, history) = (FaultRun::new(seed, spaces), Arc::default());
    let [stop_work, stop_watches] = [(); 2].map(|()| CancellationToken::new());
    let [mut last, reader, a, b, c, d, e, f, g, h, i] =
        [(); 11].map(|()| Caller::new(run.client(), seed, &history, &stop_work));
    let readers_client = reader.client.clone();
    let workers = [
        run.spawn(reads::count_and_read(reader)),
        run.spawn(queues::produce(a)),
        run.spawn(queues::take_tasks(b)),
        run.spawn(queues::take_tasks_in_transactions(c)),
        run.spawn(queues::take_tasks_in_transactions(d)),
        run.spawn(queues::wait_for_messages(e)),
        run.spawn(queues::cancel_takes(f)),
        run.spawn(batches::write_and_take(g)),
        run.spawn(locks::compete(h)),
        run.spawn(locks::compete(i)),
    ];
    // The slow one falls far enough behind for a trimmed log to leave it a gap.
    let watchers = [4, 600].map(|max_pause| {
        let caller = Caller::new(run.client(), seed, &history, &stop_watches);
        run.spawn(watches::follow(caller, max_pause))
    });

    run.run_faults(&readers_client);
    stop_work.cancel();
    workers.into_iter().for_each(|worker| run.finish("every call has ended", worker));
    let reading = run.spawn(async move {
        locks::clear(&mut last).await;
        reads::read_final_contents(&mut last).await;
    });
    run.finish("the final contents are read", reading);
    stop_watches.cancel();
    watchers.into_iter().for_each(|watcher| run.finish("every watch has caught up", watcher));

    let (mut counts, history) = (run.settle(), lock(&history));
    let conditions = conditions_of(&counts);
    check(&history, conditions).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
    counts.extend(history.counts.clone());
    let were_leases_checked = !conditions.may_most_clocks_be_wrong;
    counts.insert("runs whose leases were checked".into(), were_leases_checked.into());
    counts
}

fn conditions_of(counts: &EventCounts) -> Conditions {
    let faults = |name: &str| counts.get(&format!("fault {name}")).copied().unwrap_or(0);
    let had_one_voter = counts.keys().any(|kind| kind.starts_with("runs from 1 to"));
    Conditions {
        were_disks_full: faults("FullDisks") + faults("FallBehind") > 0,
        // Each step makes one more clock wrong at most.
        may_most_clocks_be_wrong: faults("ClockStep") >= if had_one_voter { 1 } else { 2 },
    }
}

#[test]
fn a_space_keeps_its_promises_under_random_faults() {
    let (seeds, occurred) = (Mutex::new(Vec::new()), Mutex::new(BTreeSet::new()));
    run_seeds(DEFAULT_SEEDS, |seed| {
        let counts = run(seed);
        lock(&seeds).push(seed);
        lock(&occurred).extend(counts.iter().filter(|it| *it.1 > 0).map(|it| it.0.clone()));
        counts
    });
    if DEFAULT_SEEDS.into_iter().all(|seed| lock(&seeds).contains(&seed)) {
        let missing = EXPECTED_EVENTS.into_iter().filter(|it| !lock(&occurred).contains(*it));
        assert_eq!(Vec::from_iter(missing), [""; 0], "no seed has had these events");
    }
}
