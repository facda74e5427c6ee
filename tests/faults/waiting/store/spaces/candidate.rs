//! A program that stands for election through a lock.
//!
//! Each holder appends its fencing number to a file that all share. A holder reads that file and then asks
//! `Lock::is_held`, again and again. If it still holds the lock after it has read a higher number, then two
//! have held it at once, or the numbers have fallen. No clocks are compared.

use std::{fs, io::Write, time::Duration};

use rootcast_space::Lock;
use tokio::time::sleep;

use super::program::{self, Program, ProgramContext};
use crate::waiting::store::cluster::StoreCluster;

const LEASE: Duration = Duration::from_secs(3);
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// One that has resigned stays out for this long, so that both others get a turn.
const RESIGNATION: Duration = Duration::from_secs(1);

/// One holder's time with the lock.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub fencing_number: i64,
    pub machine: usize,
}

/// Starts one beside a replica. Any command makes it resign, if it holds the lock.
#[track_caller]
pub fn start(store: &StoreCluster, machine: usize, file: &str) -> Program {
    let argument = format!("{machine} {file}");
    Program::start(module_path!(), store, &store.replicas[machine].machine, &argument)
}

pub fn terms(file: &str) -> Vec<Term> {
    let term = |line: &str| {
        let (number, machine) = line.strip_suffix('\n')?.split_once(' ').unwrap();
        Some(Term { fencing_number: number.parse().unwrap(), machine: machine.parse().unwrap() })
    };
    fs::read_to_string(file).unwrap().split_inclusive('\n').filter_map(term).collect()
}

/// Returns once the lock is lost.
async fn hold(lock: &Lock, file: &str) {
    loop {
        let (own, terms) = (lock.fencing_number(), terms(file));
        if !lock.is_held() {
            return eprintln!("lost {own}.");
        }
        assert!(terms.iter().all(|it| it.fencing_number <= own), "{own} is held after {terms:?}");
        sleep(CHECK_INTERVAL).await;
    }
}

#[test]
#[ignore = "other tests run it as a program"]
fn program() {
    program::run(async |ProgramContext { space, argument, mut commands }| {
        let (machine, file) = argument.split_once(' ').unwrap();
        let mut appender = fs::File::options().append(true).open(file).unwrap();
        loop {
            let lock = tokio::select! {
                lock = space.lock("leader", LEASE) => lock.unwrap(),
                () = async { while commands.recv().await.is_some() {} } => return,
            };
            appender
                .write_all(format!("{} {machine}\n", lock.fencing_number()).as_bytes())
                .unwrap();
            tokio::select! {
                () = hold(&lock, file) => {}
                command = commands.recv() => {
                    lock.release().await.unwrap();
                    let Some(_) = command else { return };
                    sleep(RESIGNATION).await;
                }
            }
        }
    });
}
