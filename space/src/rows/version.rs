//! Access to the rows of one version, which takes account of the job that works on it.

use bytes::Bytes;
use rootcast_store::service::ReadState;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    KeyRange, Map, RowResult, encode,
    keys::{JobId, VersionId},
    load,
};

/// Work on a version that takes many rounds. A new leader finishes or undoes it from this record.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum JobRecord {
    /// What this job has staged is not visible.
    Staging(JobId),
    /// It is visible, and the rows still have what it has replaced.
    Committed(JobId),
    /// The rows before `next` have been copied to `target`.
    Copying { target: VersionId, next: Vec<u8> },
}

/// The tuples that one step of a job has staged.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StagedIds {
    pub new: Vec<i64>,
    pub existing: Vec<i64>,
}

/// One version's rows. Its functions take the rest of a key, after the version.
pub(crate) struct VersionRows {
    pub id: VersionId,
    job: Option<JobRecord>,
}

impl VersionRows {
    /// It is valid until the version's job takes its next step.
    pub fn open(map: &dyn ReadState, id: VersionId) -> RowResult<Self> {
        Ok(Self { id, job: load(map, &id.job())? })
    }

    pub fn set_job(map: &mut dyn Map, id: VersionId, job: Option<JobRecord>) -> Self {
        match &job {
            Some(job) => map.put(&id.job(), encode(job)),
            None => map.delete(&id.job()),
        }
        Self { id, job }
    }

    /// The job whose staged changes are not visible.
    pub fn uncommitted_job(&self) -> Option<JobId> {
        if let Some(JobRecord::Staging(job)) = self.job { Some(job) } else { None }
    }

    pub fn load<T: DeserializeOwned>(
        &self,
        map: &dyn ReadState,
        rest: &[u8],
    ) -> RowResult<Option<T>> {
        load(map, &self.id.row(rest))
    }

    pub fn under(&self, rest: &[u8]) -> KeyRange {
        KeyRange::under(&self.id.row(rest))
    }

    /// `None` deletes the row. A copy that is under way gets the write too, if it has passed the row.
    pub fn write(&self, map: &mut dyn Map, rest: &[u8], value: Option<Bytes>) {
        let copy = match &self.job {
            Some(JobRecord::Copying { target, next }) if rest < &next[..] => Some(*target),
            _ => None,
        };
        for key in [self.id].into_iter().chain(copy).map(|version| version.row(rest)) {
            match value.clone() {
                Some(value) => map.put(&key, value),
                None => map.delete(&key),
            }
        }
    }
}
