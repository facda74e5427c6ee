//! Work that is too large for one round: a change of many tuples, and a copy of a version. A *job* does it
//! in steps, while other calls go on, and one last write makes it visible.
//!
//! A space has one job at a time. The jobs of all spaces take turns, one step in each round.

mod copying;
mod staging;

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_store_client::wire::CallId;

pub(super) use self::{
    copying::Copying,
    staging::{ChangeSet, Staging, plan},
};
use super::round::Round;
use crate::{
    Error,
    rows::{
        KeyRange, Map, RowResult, decode, delete_some,
        keys::{self, JobId, SpaceId, VersionId},
        load_all,
        tuples::TupleSlot,
        version::{JobRecord, StagedIds, VersionRows},
    },
};

/// How many rows one step writes or deletes, where that is all that it does.
const ROWS_PER_STEP: usize = 1024;
/// How much of a job's lists of ids one step reads to settle them.
const SETTLED_ID_BYTES: usize = 16 << 10;

pub(super) struct Jobs {
    by_space: BTreeMap<SpaceId, Job>,
    last_turn: SpaceId,
}

struct Job {
    version_id: VersionId,
    phase: Phase,
}

enum Phase {
    /// With the call that it does, and the answer that this is to get.
    Working {
        call_id: CallId,
        answer: Bytes,
        work: Work,
        is_ready: bool,
    },
    /// It removes the forms that a job has replaced or, if that was not committed, those that it staged.
    Settling {
        job: JobId,
        is_committed: bool,
    },
    DroppingCopy(VersionId),
}

pub(super) enum Work {
    Staging(Box<Staging>),
    Copying(Box<Copying>),
}

/// A job has become visible, or has failed with no effect.
pub(super) struct JobEnd {
    pub version_id: VersionId,
    pub call_id: CallId,
    pub outcome: Result<Bytes, Error>,
    pub work: Work,
}

impl Jobs {
    /// The jobs of an earlier leader are settled if they were committed, and are undone if not.
    pub fn load(map: &mut dyn Map) -> RowResult<Self> {
        let mut by_space = BTreeMap::new();
        for (key, record) in load_all(map, keys::JOBS)? {
            let Some((version_id, _)) = VersionId::split(&key) else { continue };
            let phase = match record {
                JobRecord::Staging(job) => Phase::Settling { job, is_committed: false },
                JobRecord::Committed(job) => Phase::Settling { job, is_committed: true },
                JobRecord::Copying { target, .. } => drop_copy(map, version_id, target),
            };
            by_space.insert(version_id.space, Job { version_id, phase });
        }
        Ok(Self { by_space, last_turn: SpaceId::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.by_space.is_empty()
    }

    pub fn is_busy(&self, space: SpaceId) -> bool {
        self.by_space.contains_key(&space)
    }

    /// Whether a job has yet to answer this caller.
    pub fn has_call_of(&self, caller: u128) -> bool {
        let is_own = |it: &Job| matches!(it.phase, Phase::Working { call_id, .. } if call_id.caller == caller);
        self.by_space.values().any(is_own)
    }

    /// Whether a job waits only for the space's scans to end.
    pub fn is_ready(&self, space: SpaceId) -> bool {
        matches!(
            self.by_space.get(&space),
            Some(Job { phase: Phase::Working { is_ready: true, .. }, .. })
        )
    }

    pub fn staging(&self, version_id: VersionId) -> Option<&Staging> {
        match self.by_space.get(&version_id.space).filter(|it| it.version_id == version_id)?.phase {
            Phase::Working { work: Work::Staging(ref staging), .. } => Some(staging),
            _ => None,
        }
    }

    /// The space must not be busy.
    pub fn start(&mut self, version_id: VersionId, call_id: CallId, answer: Bytes, work: Work) {
        let phase = Phase::Working { call_id, answer, work, is_ready: false };
        self.by_space.insert(version_id.space, Job { version_id, phase });
    }

    /// The next space whose job can take a step.
    pub fn next_turn(&self, has_scan: impl Fn(SpaceId) -> bool) -> Option<SpaceId> {
        let all = self.by_space.keys().copied().filter(|it| !(self.is_ready(*it) && has_scan(*it)));
        all.min_by_key(|space| (*space <= self.last_turn, *space))
    }

    pub fn step(
        &mut self,
        round: &mut dyn Round,
        space: SpaceId,
        may_commit: bool,
    ) -> RowResult<Option<JobEnd>> {
        self.last_turn = space;
        let Some(Job { version_id, phase }) = self.by_space.remove(&space) else { return Ok(None) };
        let rows = VersionRows::open(round, version_id)?;
        let (next, end) = match phase {
            Phase::Working { call_id, answer, mut work, .. } => match work.step(round, &rows)? {
                Ok(is_ready) if !(is_ready && may_commit) => {
                    (Some(Phase::Working { call_id, answer, work, is_ready }), None)
                }
                done => {
                    let next = work.end(round, version_id, done.is_ok());
                    (
                        next,
                        Some(JobEnd { version_id, call_id, outcome: done.map(|_| answer), work }),
                    )
                }
            },
            Phase::Settling { job, is_committed } => {
                (settle_some(round, &rows, job, is_committed)?.then_some(phase), None)
            }
            Phase::DroppingCopy(target) => {
                (delete_some(round, &target.row(&[]), ROWS_PER_STEP)?.then_some(phase), None)
            }
        };
        match next {
            Some(phase) => _ = self.by_space.insert(space, Job { version_id, phase }),
            None => _ = VersionRows::set_job(round, version_id, None),
        }
        Ok(end)
    }
}

impl Work {
    /// Returns whether all is written. The inner error is a full disk.
    fn step(
        &mut self,
        round: &mut dyn Round,
        rows: &VersionRows,
    ) -> RowResult<Result<bool, Error>> {
        match self {
            Self::Staging(staging) => staging.step(round, rows),
            Self::Copying(copying) => copying.step(round, rows),
        }
    }

    /// Returns what is left to do.
    fn end(&self, map: &mut dyn Map, version_id: VersionId, is_committed: bool) -> Option<Phase> {
        match self {
            Self::Staging(staging) => {
                if is_committed {
                    VersionRows::set_job(map, version_id, Some(JobRecord::Committed(staging.id)));
                }
                Some(Phase::Settling { job: staging.id, is_committed })
            }
            Self::Copying(_) if is_committed => None,
            Self::Copying(copying) => Some(drop_copy(map, version_id, copying.target)),
        }
    }
}

/// Stops passing the source's writes on to the copy.
fn drop_copy(map: &mut dyn Map, source: VersionId, target: VersionId) -> Phase {
    VersionRows::set_job(map, source, Some(JobRecord::Copying { target, next: Vec::new() }));
    Phase::DroppingCopy(target)
}

/// Returns whether it has more to do.
fn settle_some(
    round: &mut dyn Round,
    rows: &VersionRows,
    job: JobId,
    is_committed: bool,
) -> RowResult<bool> {
    let (now, mut settled) = (round.time(), 0);
    let steps = round.rows(KeyRange::under(&job.staged_ids()).bounds(), SETTLED_ID_BYTES)?;
    if steps.is_empty() {
        return Ok(!is_committed && delete_some(round, &job.log_parts(), 16)?);
    }
    for (key, ids) in steps {
        if settled >= staging::TUPLES_PER_STEP / 2 {
            break;
        }
        let StagedIds { new, existing } = decode(&ids)?;
        // A new tuple that is committed has no other form.
        for id in existing.into_iter().chain(new.into_iter().filter(|_| !is_committed)) {
            let slot = TupleSlot::load(round, rows, id)?;
            settled += 1 + slot.size() / staging::BYTES_PER_TUPLE;
            slot.settle(round, now)?;
        }
        round.delete(&key);
        settled += 1;
    }
    Ok(true)
}
