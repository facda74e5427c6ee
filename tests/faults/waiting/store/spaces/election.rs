//! Three services hold an election through a lock. Each shares a machine with a replica of the lock's
//! store, and each machine in turn fails while its service holds the lock.

use std::time::Instant;

use rustix::process::Signal;

use super::{
    candidate::{self, Term},
    fault::Fault,
    program::Program,
};
use crate::{
    harness::TIMEOUT,
    waiting::store::cluster::{StoreCluster, until},
};

struct Election {
    candidates: [Program; 3],
    file: String,
    store: StoreCluster,
}

impl Election {
    fn new() -> Self {
        let mut store = StoreCluster::unfounded();
        store.start(&[0, 1, 2]);
        store.ok("space create s");
        let file = store.hub.machines[0].file("terms", "");
        let candidates = [0, 1, 2].map(|machine| candidate::start(&store, machine, &file));
        Self { candidates, file, store }
    }

    /// Waits until the latest term is a wanted one.
    #[track_caller]
    fn term(&self, is_wanted: impl Fn(&Term) -> bool) -> Term {
        let mut latest = None;
        until("a new holder", TIMEOUT, || {
            for candidate in &self.candidates {
                let transcript = candidate.process.transcript();
                assert!(!transcript.notes().concat().contains("panicked"), "{transcript}");
            }
            latest = candidate::terms(&self.file).pop().filter(&is_wanted);
            latest.is_some()
        });
        latest.unwrap()
    }

    /// Has holders resign until this machine's service holds the lock.
    #[track_caller]
    fn elect(&mut self, machine: usize) -> Term {
        let (began, mut term) = (Instant::now(), self.term(|_| true));
        while term.machine != machine {
            assert!(began.elapsed() < TIMEOUT, "the service on {machine} never gets the lock");
            self.candidates[term.machine].send("resign");
            term = self.term(|it| it.fencing_number != term.fencing_number);
        }
        term
    }

    fn lose(&mut self, machine: usize, fault: Fault) {
        let (old, began) = (self.elect(machine), Instant::now());
        match fault {
            Fault::Kill => self.candidates[machine].process.signal(Signal::KILL),
            Fault::Stop => self.candidates[machine].process.signal(Signal::STOP),
            Fault::Cut => {}
        }
        fault.begin(&mut self.store, machine);
        self.term(|it| it.machine != machine);
        println!("{fault:?} of a lock's holder: another had it within {:.1?}", began.elapsed());
        match fault {
            Fault::Kill => {
                self.candidates[machine] = candidate::start(&self.store, machine, &self.file)
            }
            Fault::Stop => self.candidates[machine].process.signal(Signal::CONT),
            Fault::Cut => {}
        }
        if fault != Fault::Kill {
            self.candidates[machine]
                .process
                .wait_for_note(&format!("lost {}.", old.fencing_number));
        }
        fault.end(&mut self.store, machine);
    }
}

fn lose_each_machine(fault: Fault) {
    let mut election = Election::new();
    for machine in 0..3 {
        election.lose(machine, fault);
    }
    // A service that has come back can hold it again.
    election.elect(2);
    for candidate in election.candidates {
        candidate.finish();
    }
    let terms = candidate::terms(&election.file);
    assert!(terms.is_sorted_by(|a, b| a.fencing_number < b.fencing_number), "{terms:?}");
}

#[test]
fn a_lock_has_one_holder_at_a_time_while_each_machine_is_killed() {
    lose_each_machine(Fault::Kill);
}

#[test]
fn a_lock_has_one_holder_at_a_time_while_each_machine_is_stopped() {
    lose_each_machine(Fault::Stop);
}

#[test]
fn a_lock_has_one_holder_at_a_time_while_each_machine_is_cut_off() {
    lose_each_machine(Fault::Cut);
}
