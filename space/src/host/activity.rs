//! The last calls that met tuples, for people to look at. Nothing rests on it, so it is not stored.

use std::collections::VecDeque;

use bytes::Bytes;
use rootcast::NodeId;

use super::state::Caller;
use crate::{
    Operation,
    store::{self, Row, Shelf},
    wire::Activity,
};

const KEPT: usize = 1000;
const MAX_SAMPLE: usize = 256;

pub(super) struct Deed {
    operation: Operation,
    count: u64,
    first_id: i64,
    sample: Option<Bytes>,
}

impl Deed {
    pub fn new(operation: Operation, count: usize, first: &Row) -> Self {
        let sample = (first.fields.len() <= MAX_SAMPLE).then(|| first.fields.clone());
        Self { operation, count: count as u64, first_id: first.id, sample }
    }

    /// Takes released tuples out of a transaction's removals, the last removals first.
    pub fn discount(deeds: &mut Vec<Self>, released: &[i64]) {
        let mut left = released.len() as u64;
        for deed in deeds.iter_mut().rev() {
            if matches!(deed.operation, Operation::Take | Operation::Delete) {
                let count = left.min(deed.count);
                (deed.count, left) = (deed.count - count, left - count);
                deed.sample.take_if(|_| released.contains(&deed.first_id));
            }
        }
        deeds.retain(|deed| deed.count > 0);
    }
}

struct Noted {
    shelf: Shelf,
    number: u64,
    node: NodeId,
    user: Option<String>,
    deed: Deed,
}

pub(super) struct Recent {
    kept: VecDeque<Noted>,
    last: u64,
    committed: u64,
}

impl Recent {
    /// Numbers begin at the time in microseconds, so that they still rise after a restart.
    pub fn new() -> Self {
        let last = store::now().unsigned_abs().saturating_mul(1000);
        Self { kept: VecDeque::new(), last, committed: last }
    }

    pub fn note(&mut self, shelf: Shelf, caller: &Caller, deed: Deed) {
        self.last += 1;
        let (number, node, user) = (self.last, caller.node, caller.user.clone());
        self.kept.push_back(Noted { shelf, number, node, user, deed });
        self.kept.drain(..self.kept.len().saturating_sub(KEPT));
    }

    pub fn forget_user(&mut self, name: &str) {
        for noted in &mut self.kept {
            noted.user.take_if(|user| user == name);
        }
    }

    pub fn settle(&mut self) {
        self.committed = self.last;
    }

    pub fn undo(&mut self) {
        self.kept.retain(|noted| noted.number <= self.committed);
    }

    pub fn after(&self, shelf: Shelf, after: u64) -> Vec<Activity> {
        let wanted = self.kept.iter().filter(|noted| noted.shelf == shelf && noted.number > after);
        let describe = |Noted { number, node, user, deed, .. }: &Noted| Activity {
            number: *number,
            node: node.to_string(),
            user: user.clone(),
            operation: deed.operation,
            count: deed.count,
            sample: deed.sample.clone(),
        };
        wanted.map(describe).collect()
    }
}
