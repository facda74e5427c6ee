//! A description of the queue groups that count in one tree, which another node can take over.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rootcast_base::{Time, bounded};
use serde::{Deserialize, Serialize};

use crate::{
    interest::entry::InterestSpec,
    wire::{CHUNK_BYTES, EncodedGroups, encode},
};

/// The most that one tree remembers of groups with no worker, and the most that a snapshot lists,
/// in bytes as [`cost`] counts them.
pub(super) const MAX_BYTES: usize = 64 << 10;
/// A store may have a thousand streams in one tree, so their entries count for this fraction of
/// their size.
const STREAM_DISCOUNT: usize = 16;
/// The size of the entries in one part, which leaves room for the other fields.
const PART_BYTES: usize = CHUNK_BYTES - 64;
/// No entry has less than 32 bytes.
const MAX_ENTRIES: usize = PART_BYTES / 32;

/// More than an entry's encoding takes.
fn size(spec: &InterestSpec) -> usize {
    let stream =
        spec.role.stream().map(|it| it.store.id.len() + it.store.name.len() + it.name.len());
    spec.size() + stream.or(spec.role.group().map(|name| name.len())).unwrap_or(0)
}

/// What an entry counts against [`MAX_BYTES`].
pub(super) fn cost(spec: &InterestSpec) -> usize {
    size(spec).div_ceil(if spec.role.stream().is_some() { STREAM_DISCOUNT } else { 1 })
}

/// Whether an entry is small enough to be listed: it must fit one control message.
pub(super) fn is_listable(spec: &InterestSpec) -> bool {
    size(spec) <= PART_BYTES
}

/// `T` is a deadline on this node's clock or, on the wire, the time that remains until it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
pub(crate) struct GroupSnapshot<T = Time> {
    /// Workers' entries without their addresses. One with no deadline still has a worker.
    #[serde(deserialize_with = "bounded::list::<MAX_ENTRIES, _, _>")]
    pub(super) entries: Vec<(Arc<InterestSpec>, Option<T>)>,
    /// The digest of the entries that have workers, if they are too large to be listed.
    pub(super) unlisted: Option<u64>,
    pub(super) overflow: Option<Overflow<T>>,
}

/// Stands for lingering entries that are past the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Overflow<T> {
    pub until: T,
    /// The digest of all workers' entries before these left. If the tree has that digest again,
    /// they are all back.
    pub digest: Option<u64>,
}

impl<T: Copy> GroupSnapshot<T> {
    fn map<U>(&self, convert: impl Fn(T) -> U) -> GroupSnapshot<U> {
        let entries = self.entries.iter().map(|(spec, until)| (spec.clone(), until.map(&convert)));
        let overflow =
            self.overflow.map(|it| Overflow { until: convert(it.until), digest: it.digest });
        GroupSnapshot { entries: entries.collect(), unlisted: self.unlisted, overflow }
    }
}

impl GroupSnapshot {
    /// The form that can be sent, in parts that each fit a control message. The parts can be taken
    /// over one by one.
    pub fn to_wire(&self, now: Time) -> Vec<EncodedGroups> {
        let mut part = self.map(|until| until - now);
        let (mut parts, mut filled) = (Vec::new(), 0);
        for entry in std::mem::take(&mut part.entries) {
            if filled + size(&entry.0) > PART_BYTES {
                let entries = std::mem::take(&mut part.entries);
                parts.push(GroupSnapshot { entries, unlisted: None, overflow: None });
                filled = 0;
            }
            filled += size(&entry.0);
            part.entries.push(entry);
        }
        parts.push(part);
        parts.iter().map(|part| EncodedGroups(encode(part, Vec::new()).into())).collect()
    }

    /// A part that has arrived `now`. An unreadable one is an overflow, which is safe.
    pub fn from_wire(part: &EncodedGroups, now: Time) -> Self {
        let part = postcard::from_bytes(&part.0).unwrap_or_else(|_| {
            let overflow = Some(Overflow { until: Duration::MAX, digest: None });
            GroupSnapshot { entries: Vec::new(), unlisted: None, overflow }
        });
        part.map(|remaining| now + remaining)
    }

    /// What it has beyond an earlier snapshot, if nothing else has changed.
    pub fn added_since(&self, earlier: &Self) -> Option<Self> {
        let known = BTreeSet::from_iter(&earlier.entries);
        let entries = Vec::from_iter(self.entries.iter().filter(|it| !known.contains(it)).cloned());
        let has_only_grown = entries.len() + known.len() == self.entries.len()
            && (self.unlisted, self.overflow) == (earlier.unlisted, earlier.overflow);
        has_only_grown.then_some(Self { entries, unlisted: None, overflow: None })
    }

    pub(super) fn is_within_limit(&self) -> bool {
        self.entries.iter().all(|(spec, _)| is_listable(spec))
            && self.entries.iter().map(|(spec, _)| cost(spec)).sum::<usize>() <= MAX_BYTES
    }

    /// Only the groups that have no worker.
    pub(super) fn lingering(&self) -> Self {
        let entries = self.entries.iter().filter(|(_, until)| until.is_some()).cloned();
        Self { entries: entries.collect(), unlisted: None, overflow: self.overflow }
    }
}
