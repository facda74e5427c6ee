//! What a backup has of each row. It holds no text of tuples that were taken, deleted, replaced or have
//! expired, which the logs, the stored answers and unsettled rows still have.

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_store::service::answers;

use super::{
    decode, encode,
    index::TupleList,
    keys::{self, JobId, VersionId},
    tuples::StoredTuple,
    version::JobRecord,
};
use crate::{
    ErrorKind, Field, Tuple,
    tuple::fields,
    wire::{self, SpaceAnswer},
};

/// It must get the rows in the order of their keys.
pub(crate) struct BackupFilter {
    now: i64,
    uncommitted: BTreeMap<VersionId, JobId>,
}

impl BackupFilter {
    pub fn new(now: i64) -> Self {
        Self { now, uncommitted: BTreeMap::new() }
    }

    /// The value that the backup is to have, if any.
    pub fn filter(&mut self, key: &[u8], value: Bytes) -> Option<Bytes> {
        let left_out = [keys::LOG_ENTRIES, keys::STAGED_LOGS, keys::PREPARED];
        if left_out.iter().any(|prefix| key.starts_with(prefix)) {
            return None;
        } else if let Some((version, _)) = key.strip_prefix(keys::JOBS).and_then(VersionId::split)
            && let Ok(JobRecord::Staging(job)) = decode(&value)
        {
            self.uncommitted.insert(version, job);
        }
        let changed = answers::rewrite(key, &value, without_tuples);
        Some(changed.or_else(|| self.without_gone_forms(key, &value)).unwrap_or(value))
    }

    /// A form that is gone keeps its types, so the restored store counts and removes it as usual.
    fn without_gone_forms(&self, key: &[u8], value: &[u8]) -> Option<Bytes> {
        let (version, rest) = VersionId::of_row(key)?;
        rest.strip_prefix(TupleList::all().entries().as_bytes())?;
        let mut stored = decode::<StoredTuple>(value).ok()?;
        let kept = stored.visible(self.uncommitted.get(&version).copied()).cloned();
        let kept = kept.filter(|row| row.is_live(self.now));
        let is_kept = |fields: &Bytes| kept.as_ref().is_some_and(|it| it.fields == fields);
        for form in stored.forms_mut().filter(|form| !is_kept(&form.fields)) {
            form.fields = Tuple::new(fields(&form.fields).map(|it| Field::Blank(it.kind()))).bytes;
            form.expires = Some(0);
        }
        Some(encode(&stored))
    }
}

/// A take's answer becomes a refusal, so that a repeat of the take takes nothing.
fn without_tuples(answer: Bytes) -> Bytes {
    let why = "the take was done before the host went back to a backup, which lacks what it took";
    match wire::decode(&answer) {
        Some(SpaceAnswer::Found(found)) if !found.is_empty() => {
            encode(&SpaceAnswer::from(ErrorKind::OutcomeUnknown.because(why)))
        }
        _ => answer,
    }
}
