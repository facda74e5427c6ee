//! When each version is next looked at for tuples that have expired. No call finds such a tuple anyway, so
//! a look that comes late only delays a watch.

use std::collections::{BTreeMap, BTreeSet};

use crate::rows::keys::VersionId;

#[derive(Default)]
pub(super) struct ExpirySchedule {
    by_version: BTreeMap<VersionId, i64>,
    by_time: BTreeSet<(i64, VersionId)>,
}

impl ExpirySchedule {
    /// Has a version looked at by this time.
    pub fn note(&mut self, version_id: VersionId, time: i64) {
        let due = self.by_version.entry(version_id).or_insert(i64::MAX);
        if time < *due {
            self.by_time.remove(&(std::mem::replace(due, time), version_id));
            self.by_time.insert((time, version_id));
        }
    }

    pub fn next(&self) -> Option<i64> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: i64) -> Option<VersionId> {
        self.next().filter(|time| *time <= now)?;
        let (_, version_id) = self.by_time.pop_first()?;
        self.by_version.remove(&version_id);
        Some(version_id)
    }
}
