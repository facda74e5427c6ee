//! One machine with a data folder, and the replica's process on it.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::{Arc, MutexGuard},
};

use futures_util::FutureExt;
use rand::RngExt;
use rootcast_base::NodeId;
use tokio::{runtime::Runtime, sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{
    Random, STORE_NAME, ServiceFactory, TICK,
    files::{Records, StoreFile, Tables, contents_of},
    machine::{Machine, MachineState},
    network::Links,
};
use crate::{
    Error, ReplicaExit,
    database::{Folder, Opened},
    lock,
    replica::ReplicaTask,
};

pub fn new_runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub fn run_for_a_tick(runtime: &Runtime) {
    runtime.block_on(async { tokio::time::sleep(TICK).await });
}

/// How a process is ended from outside. Either way, writes that it has queued are lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Crash,
    /// What it has written and not synced may be lost too.
    PowerLoss,
}

struct Process {
    runtime: Runtime,
    task: JoinHandle<Result<ReplicaExit, Error>>,
    readiness: watch::Receiver<bool>,
    stopping: CancellationToken,
    /// How many ticks it has missed, while it is paused.
    paused_for: Option<u32>,
}

pub struct Host {
    pub node: NodeId,
    pub folder: PathBuf,
    /// What its next process is told of the number of voters, or 0.
    pub wanted_voters: u8,
    /// How its last process has ended by itself.
    pub exit: Option<Result<ReplicaExit, Error>>,
    /// Its database when that was last looked at. `None` if it is wiped or known to be damaged.
    pub records: Option<Records>,
    /// The databases and logs that a start has found damaged.
    pub damaged_files: BTreeMap<PathBuf, Vec<u8>>,
    machine: Arc<Machine>,
    process: Option<Process>,
}

impl Host {
    pub(super) fn new(node: NodeId, folder: PathBuf, wanted_voters: u8, machine: Machine) -> Self {
        let (exit, records, damaged_files, process) = Default::default();
        let machine = Arc::new(machine);
        Self { node, folder, wanted_voters, exit, records, damaged_files, machine, process }
    }

    pub fn machine(&self) -> MutexGuard<'_, MachineState> {
        lock(&self.machine.state)
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.process.as_ref().is_some_and(|it| it.paused_for.is_some())
    }

    pub fn is_shutting_down(&self) -> bool {
        self.process.as_ref().is_some_and(|it| it.stopping.is_cancelled())
    }

    pub fn is_ready(&self) -> bool {
        self.process.as_ref().is_some_and(|it| *it.readiness.borrow())
    }

    pub fn is_empty(&self) -> bool {
        self.damaged_files.is_empty()
            && self.records.as_ref().is_none_or(|it| it.identity.store.is_none())
    }

    fn database(&self) -> Option<PathBuf> {
        self.machine().synced.as_ref().map(|(database, _)| database.clone())
    }

    pub(super) fn read_records(&mut self) {
        if let Some(records) = self.database().and_then(|database| Records::read(&database)) {
            self.records = Some(records);
        }
    }

    pub fn tables(&self) -> Tables {
        Tables::read(&self.database().expect("it runs")).unwrap()
    }

    /// The folders into which it has moved files.
    pub fn set_aside(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().map(|it| it.unwrap().path());
        paths.filter(|path| path.is_dir()).collect()
    }

    /// Returns whether its files are whole.
    pub(super) fn start(
        &mut self,
        address: usize,
        links: &mut Links,
        service: ServiceFactory,
    ) -> bool {
        let folder = Folder::lock(&self.folder, self.machine.clone()).unwrap();
        let opened = folder.open(STORE_NAME).unwrap();
        let is_whole = matches!(opened, Opened::Whole(_));
        if !is_whole {
            let mut files = contents_of(&self.folder);
            files.retain(|name, _| StoreFile::ALL[..2].iter().any(|it| it.has_name(name)));
            (self.damaged_files, self.records) = (files, None);
        }
        let (runtime, stopping) = (new_runtime(), CancellationToken::new());
        let (is_ready, readiness) = watch::channel(false);
        let network = links.attach(address, self.node, runtime.handle());
        let task = ReplicaTask {
            name: STORE_NAME.into(),
            folder,
            wanted_voters: self.wanted_voters,
            services: vec![service(network.clone())],
            network,
            is_ready,
            stopping: stopping.clone(),
        };
        let task = runtime.spawn(task.run(opened));
        self.process = Some(Process { runtime, task, readiness, stopping, paused_for: None });
        self.exit = None;
        is_whole
    }

    pub(super) fn step(&mut self) {
        let Some(process) = &mut self.process else { return };
        match &mut process.paused_for {
            Some(ticks) => *ticks += 1,
            None => run_for_a_tick(&process.runtime),
        }
        if process.task.is_finished() {
            self.exit = (&mut process.task).now_or_never().map(Result::unwrap);
            self.read_records();
            self.process = None;
            self.machine().synced = None;
        }
    }

    /// Asks the replica to stop in order.
    pub fn shut_down(&self) {
        self.process.iter().for_each(|process| process.stopping.cancel());
    }

    pub(super) fn pause(&mut self) {
        self.process.iter_mut().for_each(|process| _ = process.paused_for.get_or_insert(0));
    }

    pub(super) fn resume(&mut self, does_clock_jump: bool) {
        if let Some(process) = &mut self.process
            && let Some(ticks) = process.paused_for.take().filter(|_| does_clock_jump)
        {
            process.runtime.block_on(tokio::time::advance(TICK * ticks));
        }
    }

    /// Returns whether some of the write-ahead log is lost.
    pub(super) fn stop(&mut self, how: Stop, random: &mut Random) -> bool {
        let synced = self.machine().synced.take().filter(|(database, _)| database.exists());
        let Some(process) = self.process.take() else { return false };
        let mut files = contents_of(&self.folder);
        let cut = synced.filter(|_| how == Stop::PowerLoss).and_then(|(database, synced)| {
            let name = PathBuf::from(database.with_extension("db-wal").file_name()?);
            Some((name, synced.unsynced_cut(&database, random)? as usize))
        });
        if let Some((name, length)) = &cut {
            let log = files.get_mut(name).unwrap();
            match random.random() {
                true => log.truncate(*length),
                false => log[*length..].fill(0),
            }
        }
        // This closes the database in order, which a process that dies does not.
        drop(process);
        for (name, bytes) in files {
            fs::write(self.folder.join(name), bytes).unwrap();
        }
        cut.is_some()
    }
}
