//! One seed of a fault test: a store that is founded, is put through random faults, and recovers.

use std::{
    collections::BTreeMap,
    ops::Range,
    panic::{RefUnwindSafe, catch_unwind},
    time::Instant,
};

use rand::{RngExt, seq::IndexedRandom};
use tokio::task::JoinHandle;

use super::{
    ServiceFactory,
    checks::settle,
    client::SimulatedClient,
    cluster::Cluster,
    faults::{Fault, FaultInjector},
};

const HEARTBEATS_OF_FAULTS: u64 = 120;

/// How often each kind of event has occurred.
pub type EventCounts = BTreeMap<String, u64>;

/// A simulated store, and the faults that it is to meet.
pub struct FaultRun {
    pub(crate) cluster: Cluster,
    /// If set, the store has three voters and meets only these faults, one at a time.
    pub(crate) only: Option<Vec<Fault>>,
    voters: u8,
}

impl FaultRun {
    /// Nothing runs yet.
    pub fn new(seed: u64, service: ServiceFactory) -> Self {
        Self { cluster: Cluster::new(seed, service), only: None, voters: 0 }
    }

    /// One more client.
    pub fn client(&mut self) -> SimulatedClient {
        SimulatedClient::new(&mut self.cluster)
    }

    /// Runs a client's work in the background.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.cluster.spawn(work)
    }

    /// Runs the store until that work is done.
    pub fn finish<T>(&mut self, what: &str, work: JoinHandle<T>) -> T {
        self.cluster.finish(what, work)
    }

    /// Founds the store, causes faults for a while, and ends them all. Each seed draws its kinds of
    /// faults, so that some seeds have much of a few kinds. A frozen leader is cut off with `reader`.
    pub fn run_faults(&mut self, reader: &SimulatedClient) {
        let Self { cluster, only, .. } = self;
        let voters =
            if only.is_some() { 3 } else { *[1, 3, 3, 3, 5].choose(&mut cluster.random).unwrap() };
        // Damage has many forms, and is often not allowed.
        let mut kinds = [&Fault::ALL[..], &[Fault::Damage; 3], &[Fault::Remove]].concat();
        kinds.retain(|_| cluster.random.random_bool(0.4));
        kinds.extend((voters == 1 || kinds.is_empty()).then_some(Fault::Grow));
        let (kinds, max_gap) =
            (only.as_ref().unwrap_or(&kinds), cluster.random.random_range(60..300));

        for _ in 0..voters {
            let host = cluster.add_host(voters);
            cluster.start(host);
        }
        let mut faults = FaultInjector::new(voters, SimulatedClient::new(cluster), reader.address);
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
        cluster.count(format_args!("runs from {voters} to {} voters", faults.voters), 1);
        self.voters = faults.voters;
    }

    /// Waits until the store is whole and idle, and checks that all replicas have the same state.
    pub fn settle(&mut self) -> EventCounts {
        settle(&mut self.cluster, self.voters);
        self.cluster.final_counts()
    }
}

/// Runs a test for each seed, and prints the sum of its counts. `ROOTCAST_STORE_SEEDS=0..2000` replaces
/// the `default` seeds with a range, and `ROOTCAST_STORE_SEEDS=7` with one.
pub fn run_seeds(default: Range<u64>, test: impl Fn(u64) -> EventCounts + RefUnwindSafe) {
    let number = |text: &str| text.parse::<u64>().expect("ROOTCAST_STORE_SEEDS is N or FROM..TO");
    let seeds =
        std::env::var("ROOTCAST_STORE_SEEDS").map_or(default, |text| match text.split_once("..") {
            Some((from, to)) => number(from)..number(to),
            None => number(&text)..number(&text) + 1,
        });
    let (began, mut totals, mut failed) = (Instant::now(), EventCounts::new(), Vec::new());
    for seed in seeds.clone() {
        match catch_unwind(|| test(seed)) {
            Ok(counts) => counts.into_iter().for_each(|(kind, times)| {
                *totals.entry(kind).or_default() += times;
            }),
            Err(_) => failed.push(seed),
        }
    }
    println!("seeds {seeds:?} took {:.1?}, and {} failed", began.elapsed(), failed.len());
    totals.iter().for_each(|(kind, times)| println!("{times:>9} {kind}"));
    assert!(
        failed.is_empty(),
        "these seeds fail; replay one with ROOTCAST_STORE_SEEDS: {failed:?}"
    );
}
