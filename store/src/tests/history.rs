//! What clients have asked and been told, and whether that is linearizable.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

use super::registers::{Action, Outcome};
use crate::lock;

#[derive(Clone, Debug)]
struct Record {
    register: u8,
    action: Action,
    began: i64,
    /// `None` if it is not answered, and so may take effect at any time or never.
    end: Option<(i64, Outcome)>,
}

/// Its clock counts calls and answers, which all happen on one thread.
#[derive(Clone, Default)]
pub struct History(Arc<Mutex<(i64, Vec<Record>)>>);

impl History {
    /// Returns the call's number.
    pub fn begin(&self, register: u8, action: Action) -> usize {
        let (clock, records) = &mut *lock(&self.0);
        *clock += 1;
        records.push(Record { register, action, began: *clock, end: None });
        records.len() - 1
    }

    pub fn end(&self, call: usize, outcome: Outcome) {
        let (clock, records) = &mut *lock(&self.0);
        *clock += 1;
        records[call].end = Some((*clock, outcome));
    }

    pub fn counts(&self) -> BTreeMap<&'static str, u64> {
        let mut counts = BTreeMap::new();
        for record in &lock(&self.0).1 {
            let kind = match record.end {
                None => "operations given up",
                Some((_, Outcome::Full)) => "operations refused for full disks",
                Some(_) if record.action.is_read() => "operations that read",
                Some(_) => "operations that write",
            };
            *counts.entry(kind).or_default() += 1;
        }
        counts
    }

    pub fn check(&self) {
        let mut registers = BTreeMap::<u8, Vec<Operation<Register>>>::new();
        for Record { register, action, began, end } in lock(&self.0).1.clone() {
            let (ended, outcome) = end.unzip();
            if outcome.is_some() || !action.is_read() {
                registers.entry(register).or_default().push(Operation {
                    client_id: None,
                    call_time: began,
                    return_time: ended.unwrap_or(i64::MAX),
                    op: (action, outcome),
                    metadata: None,
                });
            }
        }
        for (register, operations) in registers {
            match check_operations_timeout(&operations, Duration::from_secs(60)) {
                CheckResult::Ok => {}
                CheckResult::Unknown => panic!("register {register} takes too long to check"),
                CheckResult::Illegal => {
                    let line = |it: &Operation<Register>| {
                        format!("\n{}..{} {:?}", it.call_time, it.return_time, it.op)
                    };
                    let lines = String::from_iter(operations.iter().map(line));
                    panic!("{NOT_LINEARIZABLE}, on register {register}:{lines}");
                }
            }
        }
    }
}

pub const NOT_LINEARIZABLE: &str = "the history is not linearizable";

#[derive(Clone)]
struct Register;

impl Model for Register {
    type State = Vec<u32>;
    type Op = (Action, Option<Outcome>);
    type Metadata = ();

    fn init() -> Vec<u32> {
        Vec::new()
    }

    fn step(list: &Vec<u32>, (action, outcome): &Self::Op) -> (bool, Vec<u32>) {
        match outcome {
            Some(Outcome::Full) => (action.needs_room(), list.clone()),
            Some(Outcome::Found(found)) => (found == list, action.applied_to(list)),
            None => (true, action.applied_to(list)),
        }
    }
}
