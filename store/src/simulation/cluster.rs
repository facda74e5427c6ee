//! The hosts of one store and its clients, stepped together.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    fmt::{Display, Write},
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc, Once,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use futures_util::FutureExt;
use rand::{RngExt, SeedableRng};
use rootcast_base::NodeId;
use rootcast_store_client::Network;
use tempfile::TempDir;
use tokio::{runtime::Runtime, task::JoinHandle};

use super::{
    Random, ServiceFactory, TICKS_PER_HEARTBEAT,
    files::{Records, contents_of},
    host::{Host, Stop, new_runtime, run_for_a_tick},
    machine::Machine,
    network::Links,
};
use crate::{
    platform::PlantedFault,
    records::{Membership, ReplicaId},
    seeded_runtime::SeededRuntime,
};

/// A host's address is its index, and clients have those from this one on.
const FIRST_CLIENT: usize = 100;
/// For how many heartbeats a condition is awaited.
const PATIENCE: u64 = 600;
/// A smaller disk makes for more checkpoints, and keeps less log for a replica that is behind.
const DISK_BYTES: [u64; 3] = [256 << 10, 8 << 20, 48 << 20];

thread_local! {
    /// A runtime hides the panics of its tasks.
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

fn watch_for_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.set(true);
            previous(panic);
        }));
    });
    HAS_PANICKED.set(false);
}

pub struct Cluster {
    pub hosts: Vec<Host>,
    pub links: Links,
    pub random: Random,
    /// The replicas whose files were wiped, or damaged and not found whole since.
    pub lost: BTreeSet<ReplicaId>,
    /// How often each kind of event has occurred.
    counts: BTreeMap<String, u64>,
    pub planted: Option<PlantedFault>,
    seed: u64,
    service: ServiceFactory,
    ticks: Arc<AtomicU64>,
    disk_bytes: u64,
    /// All clients run on it.
    clients: Runtime,
    client_addresses: Vec<usize>,
    /// The records of the replica that was seen to have applied the most.
    latest: Option<Records>,
    events: String,
    root: TempDir,
}

impl Cluster {
    pub fn new(seed: u64, service: ServiceFactory) -> Self {
        watch_for_panics();
        let mut random = Random::seed_from_u64(seed);
        SeededRuntime::seed_this_thread(random.random());
        Self {
            hosts: Vec::new(),
            links: Links::new(random.random()),
            lost: BTreeSet::new(),
            counts: BTreeMap::new(),
            planted: None,
            seed,
            service,
            ticks: Arc::default(),
            disk_bytes: DISK_BYTES[seed as usize % DISK_BYTES.len()],
            clients: new_runtime(),
            client_addresses: Vec::new(),
            latest: None,
            events: String::new(),
            root: tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap(),
            random,
        }
    }

    /// In heartbeats.
    pub fn now(&self) -> u64 {
        self.ticks.load(Relaxed) / TICKS_PER_HEARTBEAT
    }

    pub fn count(&mut self, kind: impl Display, times: u64) {
        *self.counts.entry(kind.to_string()).or_default() += times;
    }

    /// All counts, with those that the hosts keep.
    pub fn final_counts(&mut self) -> BTreeMap<String, u64> {
        let (mut snapshots, mut set_aside) = (0, 0);
        for host in &self.hosts {
            snapshots += host.machine().snapshots_installed;
            set_aside += host.set_aside().len() as u64;
        }
        self.count("snapshots installed", snapshots);
        self.count("sets of files set aside", set_aside);
        let last_entry = self.latest.as_ref().and_then(|it| it.applied.last);
        self.count("terms", last_entry.map_or(0, |id| id.term));
        self.count("heartbeats", self.now());
        std::mem::take(&mut self.counts)
    }

    /// The events are shown if the test fails.
    pub fn note(&mut self, event: impl Display) {
        let now = self.now();
        writeln!(self.events, "{now:>5} {event}").unwrap();
    }

    pub fn new_node_id(&mut self) -> NodeId {
        NodeId::new(self.random.random())
    }

    pub fn new_folder(&mut self) -> PathBuf {
        self.root.path().join(format!("{:x}", self.random.random::<u64>()))
    }

    /// It is not started.
    pub fn add_host(&mut self, wanted_voters: u8) -> usize {
        let machine =
            Machine::new(self.random.random(), self.ticks.clone(), self.disk_bytes, self.planted);
        let host = Host::new(self.new_node_id(), self.new_folder(), wanted_voters, machine);
        self.hosts.push(host);
        self.hosts.len() - 1
    }

    pub fn add_client(&mut self) -> (usize, Arc<dyn Network>) {
        let (address, node) = (FIRST_CLIENT + self.client_addresses.len(), self.new_node_id());
        self.client_addresses.push(address);
        (address, self.links.attach(address, node, self.clients.handle()))
    }

    pub fn addresses(&self) -> Vec<usize> {
        (0..self.hosts.len()).chain(self.client_addresses.iter().copied()).collect()
    }

    /// Does nothing if it runs.
    pub fn start(&mut self, index: usize) {
        if self.hosts[index].is_running() {
            return;
        }
        let before = self.hosts[index].records.clone();
        let is_whole = self.hosts[index].start(index, &mut self.links, self.service);
        self.note(format_args!(
            "host {index} starts, {}",
            if is_whole { "whole" } else { "damaged" }
        ));
        self.count("starts with damaged files", u64::from(!is_whole));
        self.hosts[index].read_records();
        if let Some((before, now)) = before.zip(self.hosts[index].records.as_ref()) {
            assert_eq!(now.identity.replica, before.identity.replica, "host {index} is new");
            assert!(now.log.syncs >= before.log.syncs, "host {index} has forgotten a sync");
            self.lost.remove(&now.identity.replica);
        }
    }

    pub fn stop(&mut self, index: usize, how: Stop) {
        self.look_at(index);
        let has_lost_tail = self.hosts[index].stop(how, &mut self.random);
        self.links.set_silent(index, true);
        self.note(format_args!("host {index} stops: {how:?}"));
        self.count("unsynced tails lost", has_lost_tail.into());
    }

    pub fn pause(&mut self, index: usize) {
        self.hosts[index].pause();
        self.links.set_silent(index, true);
        self.note(format_args!("host {index} is paused"));
    }

    pub fn resume(&mut self, index: usize, does_clock_jump: bool) {
        if self.hosts[index].is_paused() {
            self.hosts[index].resume(does_clock_jump);
            self.links.set_silent(index, false);
            self.note(format_args!("host {index} resumes"));
        }
    }

    /// From now on, its replica's files do not count.
    pub fn write_off(&mut self, index: usize) {
        self.look_at(index);
        self.lost.extend(self.hosts[index].records.as_ref().map(|it| it.identity.replica));
        self.check_damaged_files_are_kept(index);
        self.hosts[index].damaged_files.clear();
    }

    /// Stops a host and empties its folder.
    pub fn wipe(&mut self, index: usize) {
        self.stop(index, Stop::Crash);
        self.write_off(index);
        self.count("sets of files set aside", self.hosts[index].set_aside().len() as u64);
        fs::remove_dir_all(&self.hosts[index].folder).ok();
        self.hosts[index].records = None;
        self.note(format_args!("host {index} is wiped"));
    }

    pub fn check_damaged_files_are_kept(&self, index: usize) {
        let host = &self.hosts[index];
        let has_them = |folder: &Path| {
            let files = contents_of(folder);
            host.damaged_files.iter().all(|(name, bytes)| files.get(name) == Some(bytes))
        };
        assert!(
            host.damaged_files.is_empty()
                || host.set_aside().iter().chain([&host.folder]).any(|it| has_them(it)),
            "host {index} has changed or deleted its damaged files"
        );
    }

    /// Cuts the links between these addresses and all others.
    pub fn isolate(&mut self, side: &[usize]) {
        for other in self.addresses().into_iter().filter(|it| !side.contains(it)) {
            for address in side {
                self.links.cut(*address, other);
                self.links.cut(other, *address);
            }
        }
        self.note(format_args!("{side:?} are cut off"));
    }

    pub fn run_ticks(&mut self, ticks: u64) {
        for _ in 0..ticks {
            self.ticks.fetch_add(1, Relaxed);
            self.links.step();
            for (index, host) in self.hosts.iter_mut().enumerate().filter(|it| it.1.is_running()) {
                host.step();
                if !host.is_running() {
                    self.links.set_silent(index, true);
                }
            }
            run_for_a_tick(&self.clients);
            assert!(!HAS_PANICKED.get(), "a task has panicked");
        }
    }

    pub fn run(&mut self, heartbeats: u64) {
        self.run_ticks(heartbeats * TICKS_PER_HEARTBEAT);
    }

    pub fn run_until(&mut self, what: &str, mut condition: impl FnMut(&mut Self) -> bool) {
        let began = self.now();
        while !condition(self) {
            assert!(self.now() < began + PATIENCE, "waited in vain until {what}");
            // A condition may open every database.
            self.run(1 + (self.now() - began) / 4);
        }
    }

    /// Runs a client's work in the background.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.clients.spawn(work)
    }

    pub fn finish<T>(&mut self, what: &str, work: JoinHandle<T>) -> T {
        self.run_until(what, |_| work.is_finished());
        work.now_or_never().unwrap().unwrap()
    }

    fn look_at(&mut self, index: usize) {
        self.hosts[index].read_records();
        let Some(records) = &self.hosts[index].records else { return };
        let Some(store) = records.identity.store else { return };
        let progress = |it: &Records| (it.identity.epoch, it.applied.last);
        let latest = self.latest.get_or_insert_with(|| records.clone());
        assert_eq!(Some(store), latest.identity.store, "host {index} has a second store");
        if progress(records) > progress(latest) {
            let old = std::mem::replace(latest, records.clone()).applied.membership;
            let new = records.applied.membership.clone();
            for voter in old.nodes.keys().filter(|it| old.is_voter(**it) && !new.is_voter(**it)) {
                let files = if self.lost.contains(voter) { "lost" } else { "whole" };
                self.count(format_args!("voters replaced or removed, with {files} files"), 1);
            }
        }
    }

    /// Brings the hosts' records up to date, and checks that there is only one store.
    pub fn look(&mut self) {
        (0..self.hosts.len()).for_each(|index| self.look_at(index));
    }

    /// The last that is known to be committed. Like the two that follow, it is as of the last
    /// [`look`](Self::look).
    pub fn membership(&self) -> Membership {
        self.latest.as_ref().map(|it| it.applied.membership.clone()).unwrap_or_default()
    }

    pub fn replica_on(&self, index: usize) -> Option<ReplicaId> {
        self.hosts[index].records.as_ref().map(|it| it.identity.replica)
    }

    /// The host that has won the latest election.
    pub fn leader(&self) -> Option<usize> {
        let rank = |(index, host): (usize, &Host)| {
            let Records { identity, log, .. } = host.records.as_ref()?;
            let vote = log.vote.filter(|it| it.is_committed && it.candidate == identity.replica)?;
            Some((identity.epoch, vote.term, index))
        };
        self.hosts.iter().enumerate().filter_map(rank).max().map(|(.., index)| index)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() && self.planted.is_none() {
            eprintln!("seed {}, at heartbeat {}:\n{}", self.seed, self.now(), self.events);
            for (index, host) in self.hosts.iter().enumerate() {
                let (is_running, exit, records) = (host.is_running(), &host.exit, &host.records);
                eprintln!(
                    "host {index} on {}: runs {is_running}, {exit:?}, {records:?}",
                    host.node
                );
            }
        }
    }
}
