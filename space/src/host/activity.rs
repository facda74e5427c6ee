//! A log of the recent calls that read or changed tuples. It is only for display, so it is not
//! stored.

use std::collections::VecDeque;

use bytes::Bytes;
use rootcast::NodeId;

use super::call::Caller;
use crate::{
    Operation,
    store::{self, SpaceVersionId, TupleRow},
    wire::Activity,
};

const MAX_ENTRIES: usize = 1000;
const MAX_SAMPLE: usize = 256;

pub(super) struct ActivityRecord {
    operation: Operation,
    count: u64,
    first_id: i64,
    sample: Option<Bytes>,
}

impl ActivityRecord {
    pub fn new(operation: Operation, count: usize, first: &TupleRow) -> Self {
        let sample = (first.fields.len() <= MAX_SAMPLE).then(|| first.fields.clone());
        Self { operation, count: count as u64, first_id: first.id, sample }
    }

    /// Subtracts released tuples from a transaction's take and delete records, the newest first.
    pub fn discount(records: &mut Vec<Self>, released: &[i64]) {
        let mut left = released.len() as u64;
        for record in records.iter_mut().rev() {
            if matches!(record.operation, Operation::Take | Operation::Delete) {
                let count = left.min(record.count);
                (record.count, left) = (record.count - count, left - count);
                record.sample.take_if(|_| released.contains(&record.first_id));
            }
        }
        records.retain(|record| record.count > 0);
    }
}

struct ActivityEntry {
    version_id: SpaceVersionId,
    number: u64,
    node: NodeId,
    user: Option<String>,
    record: ActivityRecord,
}

pub(super) struct ActivityLog {
    entries: VecDeque<ActivityEntry>,
    last: u64,
    committed: u64,
}

impl ActivityLog {
    /// Numbers begin at the time in microseconds, so that they still rise after a restart.
    pub fn new() -> Self {
        let last = store::now().unsigned_abs().saturating_mul(1000);
        Self { entries: VecDeque::new(), last, committed: last }
    }

    pub fn push(&mut self, version_id: SpaceVersionId, caller: &Caller, record: ActivityRecord) {
        self.last += 1;
        let (number, node, user) = (self.last, caller.node, caller.user.clone());
        self.entries.push_back(ActivityEntry { version_id, number, node, user, record });
        self.entries.drain(..self.entries.len().saturating_sub(MAX_ENTRIES));
    }

    pub fn forget_user(&mut self, name: &str) {
        for entry in &mut self.entries {
            entry.user.take_if(|user| user == name);
        }
    }

    pub fn commit(&mut self) {
        self.committed = self.last;
    }

    pub fn undo(&mut self) {
        self.entries.retain(|entry| entry.number <= self.committed);
    }

    pub fn after(&self, version_id: SpaceVersionId, after: u64) -> Vec<Activity> {
        let matching = self
            .entries
            .iter()
            .filter(|entry| entry.version_id == version_id && entry.number > after);
        let describe =
            |ActivityEntry { number, node, user, record, .. }: &ActivityEntry| Activity {
                number: *number,
                node: node.to_string(),
                user: user.clone(),
                operation: record.operation,
                count: record.count,
                sample: record.sample.clone(),
            };
        matching.map(describe).collect()
    }
}
