//! A log of the recent calls that read or changed tuples. It is only for display, so it is not
//! stored.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use rootcast_base::NodeId;

use crate::{
    Operation,
    rows::{
        keys::{SpaceId, VersionId},
        tuples::TupleRow,
    },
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

/// Who has made a call.
#[derive(Clone)]
pub(super) struct Actor {
    pub node: NodeId,
    pub user: Option<String>,
}

struct ActivityEntry {
    version_id: VersionId,
    number: u64,
    node: NodeId,
    user: Option<String>,
    record: ActivityRecord,
}

pub(super) struct ActivityLog {
    entries: VecDeque<ActivityEntry>,
    last: u64,
    /// To how many tuples of each space each operation was done.
    totals: BTreeMap<SpaceId, [u64; Operation::ALL.len()]>,
}

impl ActivityLog {
    /// Numbers begin at the time in microseconds, so that they still rise under a new leader.
    pub fn new(now: i64) -> Self {
        let last = now.unsigned_abs().saturating_mul(1000);
        Self { entries: VecDeque::new(), last, totals: BTreeMap::new() }
    }

    pub fn push(&mut self, version_id: VersionId, actor: Actor, record: ActivityRecord) {
        self.last += 1;
        self.totals.entry(version_id.space).or_default()[record.operation as usize] += record.count;
        let (number, Actor { node, user }) = (self.last, actor);
        self.entries.push_back(ActivityEntry { version_id, number, node, user, record });
        self.entries.drain(..self.entries.len().saturating_sub(MAX_ENTRIES));
    }

    pub fn forget_user(&mut self, name: &str) {
        for entry in &mut self.entries {
            entry.user.take_if(|user| user == name);
        }
    }

    pub fn totals(&self, space: SpaceId) -> [u64; Operation::ALL.len()] {
        self.totals.get(&space).copied().unwrap_or_default()
    }

    pub fn after(&self, version_id: VersionId, after: u64) -> Vec<Activity> {
        let matching = self
            .entries
            .iter()
            .filter(|entry| entry.version_id == version_id && entry.number > after);
        let describe =
            |ActivityEntry { number, node, user, record, .. }: &ActivityEntry| Activity {
                number: *number,
                node: *node,
                user: user.clone(),
                operation: record.operation,
                count: record.count,
                sample: record.sample.clone(),
            };
        matching.map(describe).collect()
    }
}
