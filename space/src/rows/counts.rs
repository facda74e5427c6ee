//! How many tuples a version has, in all and of each signature.

use rootcast_store::service::ReadState;
use serde::{Deserialize, Serialize};

use super::{Map, RowResult, decode, encode, hashes, keys::JobId, version::VersionRows};
use crate::{Type, tuple::fields, wire::Signature};

const TOTAL: &[u8] = b"n";
const BY_SIGNATURE: &[u8] = b"c";
const MAX_SIGNATURES: usize = 1000;
const READ_BYTES: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
struct TupleCount {
    /// Empty for the total.
    types: Vec<Type>,
    committed: i64,
    /// What a job adds once it is committed.
    staged: Option<(JobId, i64)>,
}

impl TupleCount {
    fn settled(mut self, rows: &VersionRows) -> Self {
        let committed = self.staged.take_if(|(job, _)| Some(*job) != rows.uncommitted_job());
        self.committed += committed.map_or(0, |(_, added)| added);
        self
    }
}

/// Counts a tuple `added` more times, at once or when a `job` is committed.
pub(crate) fn add(
    map: &mut dyn Map,
    rows: &VersionRows,
    tuple: &[u8],
    added: i64,
    job: Option<JobId>,
) -> RowResult<()> {
    let types = Vec::from_iter(fields(tuple).map(|field| field.kind()));
    let key = [BY_SIGNATURE, &hashes::of_types(types.iter().copied())].concat();
    for (key, types) in [(TOTAL, Vec::new()), (&key[..], types)] {
        let new = TupleCount { types, ..TupleCount::default() };
        let mut count = rows.load::<TupleCount>(map, key)?.unwrap_or(new).settled(rows);
        match job {
            Some(job) => count.staged.get_or_insert((job, 0)).1 += added,
            None => count.committed += added,
        }
        count.staged.take_if(|(_, added)| *added == 0);
        let is_needed = count.committed != 0 || count.staged.is_some();
        rows.write(map, key, is_needed.then(|| encode(&count)));
    }
    Ok(())
}

/// It includes the tuples that have expired and are not removed yet.
pub(crate) fn total(map: &dyn ReadState, rows: &VersionRows) -> RowResult<u64> {
    let count = rows.load::<TupleCount>(map, TOTAL)?.unwrap_or_default();
    Ok(count.settled(rows).committed.try_into().unwrap_or(0))
}

/// The commonest first.
pub(crate) fn signatures(map: &dyn ReadState, rows: &VersionRows) -> RowResult<Vec<Signature>> {
    let (mut signatures, mut from) = (Vec::<Signature>::new(), Vec::new());
    loop {
        let part = map.rows(rows.under(BY_SIGNATURE).from(&from).bounds(), READ_BYTES)?;
        let Some((last, _)) = part.last() else { return Ok(signatures) };
        from = [&last[last.len() - size_of::<hashes::Hash>()..], &[0]].concat();
        for (_, row) in part {
            let TupleCount { types, committed, .. } = decode::<TupleCount>(&row)?.settled(rows);
            signatures.extend((committed > 0).then_some((types, committed.unsigned_abs())));
        }
        signatures.sort_by(|one, other| other.1.cmp(&one.1).then_with(|| one.0.cmp(&other.0)));
        signatures.truncate(MAX_SIGNATURES);
    }
}
