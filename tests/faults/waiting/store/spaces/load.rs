//! A program that writes and takes jobs, with a waiting take and a watch open all the while. It fails if a
//! call does, if a job is not taken exactly once, or if the watch misses or repeats a change.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use rootcast_space::{ChangeKind, Entry, Event, Space, TupleId, Type, Watch, template, tuple};
use tokio::{sync::mpsc::UnboundedReceiver, time::sleep};

use super::program::{self, Program, ProgramContext};
use crate::waiting::store::cluster::StoreCluster;

const INTERVAL: Duration = Duration::from_millis(25);
const LONG_WAIT: Duration = Duration::from_secs(3600);
/// The load counts as going on once each kind of call has ended this many times.
const CALLS_PER_REPORT: usize = 5;

pub struct SpaceLoad {
    program: Program,
    reports: usize,
}

impl SpaceLoad {
    #[track_caller]
    pub fn start(store: &StoreCluster) -> Self {
        let program = Program::start(module_path!(), store, &store.hub.machines[0], "");
        Self { program, reports: 0 }
    }

    /// Waits until the load goes on, and returns how long the longest call since the last time took.
    #[track_caller]
    pub fn longest_call(&mut self) -> String {
        self.reports += 1;
        let start = format!("report {}: ", self.reports);
        self.program.send(&start);
        self.program.process.wait_for_note(&start);
        let notes = self.program.process.transcript().notes();
        notes.iter().find_map(|note| note.strip_prefix(&start)).unwrap().into()
    }

    /// Returns its totals.
    #[track_caller]
    pub fn finish(self) -> String {
        self.program.finish()
    }
}

#[derive(Default)]
struct History {
    written: RefCell<Vec<TupleId>>,
    taken: RefCell<Vec<TupleId>>,
    /// How many takes have ended that do not wait, and how many that do.
    takes: [Cell<usize>; 2],
    longest_call: Cell<Duration>,
    is_ending: Cell<bool>,
}

impl History {
    async fn timed<T>(&self, call: impl Future<Output = T>) -> T {
        let (began, outcome) = (Instant::now(), call.await);
        self.longest_call.update(|longest| longest.max(began.elapsed()));
        outcome
    }

    fn calls(&self) -> [usize; 3] {
        [self.written.borrow().len(), self.takes[0].get(), self.takes[1].get()]
    }

    async fn write(&self, space: &Space) {
        for number in (0_i64..).take_while(|_| !self.is_ending.get()) {
            let id = self.timed(space.write(&tuple!["job", number % 2, number])).await.unwrap();
            self.written.borrow_mut().push(id);
            sleep(INTERVAL).await;
        }
    }

    /// Takes the jobs of both kinds.
    async fn poll(&self, space: &Space) {
        while !self.is_ending.get() {
            let entry = self.timed(space.take(&template!["job", Type::Int, Type::Int])).await;
            self.taken.borrow_mut().extend(entry.unwrap().as_ref().map(Entry::id));
            self.takes[0].update(|count| count + 1);
            sleep(INTERVAL).await;
        }
    }

    /// Competes for the jobs of one kind, until it takes the last job.
    async fn wait(&self, space: &Space) {
        loop {
            let entry = space.take_within(&template![Type::String, 0, Type::Int], LONG_WAIT).await;
            let entry = entry.unwrap().expect("the wait has ended early");
            self.taken.borrow_mut().push(entry.id());
            self.takes[1].update(|count| count + 1);
            if *entry.tuple() == tuple!["last", 0, 0] {
                return;
            }
        }
    }

    async fn report(&self, mut commands: UnboundedReceiver<String>) {
        while let Some(start) = commands.recv().await {
            let wanted = self.calls().map(|count| count + CALLS_PER_REPORT);
            while self.calls().iter().zip(wanted).any(|(count, wanted)| *count < wanted) {
                sleep(INTERVAL).await;
            }
            eprintln!("{start}{:.2?}", self.longest_call.take());
        }
        self.is_ending.set(true);
    }
}

/// The ids that were written and those that were removed, up to the removal of `["end"]`.
async fn follow(mut watch: Watch) -> [Vec<TupleId>; 2] {
    let (mut written, mut removed) = (Vec::new(), Vec::new());
    loop {
        let Event::Change(change) = watch.next().await.unwrap().unwrap() else {
            panic!("the watch has a gap after {} writes", written.len());
        };
        match change.before() {
            None => written.push(change.id()),
            Some(tuple) => {
                removed.push(change.id());
                if *tuple == tuple!["end"] {
                    return [written, removed];
                }
            }
        }
    }
}

#[test]
#[ignore = "other tests run it as a program"]
fn program() {
    program::run(async |ProgramContext { space, commands, .. }| {
        let (history, space) = (History::default(), &space);
        let watch = space.watch(&template![], ChangeKind::ALL).await.unwrap();
        let write = async |tuple| {
            let id = space.write(&tuple).await.unwrap();
            history.written.borrow_mut().push(id);
        };
        let writing = async {
            tokio::join!(history.write(space), history.poll(space), history.report(commands));
            write(tuple!["last", 0, 0]).await;
        };
        let working = async {
            tokio::join!(writing, history.wait(space));
            let rest = space.take_all(&template![]).await.unwrap();
            history.taken.borrow_mut().extend(rest.iter().map(Entry::id));
            write(tuple!["end"]).await;
        };
        // This one wait lasts through every fault.
        let end = template!["end"];
        let ((), end, [seen_written, mut seen_removed]) =
            tokio::join!(working, space.take_within(&end, LONG_WAIT), follow(watch));

        let (written, mut taken) = (history.written.take(), history.taken.take());
        taken.push(end.unwrap().expect("the wait has ended early").id());
        assert!(written.is_sorted_by(|a, b| a < b), "an id was reused: {written:?}");
        taken.sort();
        seen_removed.sort();
        assert_eq!(taken, written, "a tuple was not taken exactly once");
        assert_eq!(seen_written, written, "the watch has other writes");
        assert_eq!(seen_removed, written, "the watch has other removals");
        assert_eq!(space.count(&template![]).await.unwrap(), 0);
        eprintln!("{} tuples were each taken once", written.len());
    });
}
