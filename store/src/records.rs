//! The values that replicas store and send each other. None is a type of openraft's, so an upgrade of
//! that library changes neither the files nor the messages.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use bytes::Bytes;
use rootcast_base::NodeId;
use rootcast_store_client::wire::StoreId;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Raft's id of a replica. It belongs to one set of files: an emptied folder gets a new one.
pub(crate) type ReplicaId = u64;

/// Whose files a folder holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub name: String,
    pub replica: ReplicaId,
    /// `None` until the replica has founded or found its store. Its folder then counts as empty.
    pub store: Option<StoreId>,
    pub epoch: u64,
    /// Set in a backup, and by `recover`. The next start makes it the only replica, of a new epoch.
    pub is_restored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct EntryId {
    pub term: u64,
    pub index: u64,
}

impl EntryId {
    /// The entry that lists a store's founders.
    pub const FIRST: Self = Self { term: 0, index: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Vote {
    pub term: u64,
    pub candidate: ReplicaId,
    /// Whether a majority has granted it.
    pub is_committed: bool,
}

/// The node that a replica runs on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReplicaNode {
    pub id: NodeId,
    pub name: String,
}

/// openraft's test suite asks for one.
impl Default for ReplicaNode {
    fn default() -> Self {
        Self { id: NodeId::new(0), name: String::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Membership {
    /// One set, or the old and the new during a change.
    pub voters: Vec<BTreeSet<ReplicaId>>,
    /// Voters and learners.
    pub nodes: BTreeMap<ReplicaId, ReplicaNode>,
}

/// One entry of the log. `V` is the form of its values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry<V = Value> {
    pub id: EntryId,
    pub payload: EntryPayload<V>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum EntryPayload<V> {
    Blank,
    Membership(Membership),
    Change(Change<V>),
}

/// The effects that a leader has decided on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Change<V = Value> {
    /// The version of the state that it was decided on. On any other version it has no effect.
    pub base: u64,
    /// The store's time, in milliseconds since 1970. It never goes back.
    pub time: u64,
    /// Whether it adds users' data, so that a replica whose disk is full must not take it.
    pub needs_room: bool,
    /// Each key with its new value, or `None` to delete it.
    pub writes: Vec<(Bytes, Option<V>)>,
}

/// A value, with the checksum that the leader made of it and its key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Value {
    pub bytes: Bytes,
    pub checksum: u64,
}

/// How far a replica has applied its log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Applied {
    pub last: Option<EntryId>,
    pub membership: Membership,
    pub membership_entry: Option<EntryId>,
    /// How many changes have taken effect.
    pub version: u64,
    pub time: u64,
    /// The wrapping sum of all rows' checksums, which shows a lost row.
    pub digest: u64,
}

pub(crate) fn checksum(key: &[u8], value: &[u8]) -> u64 {
    xxh3_64_with_seed(value, xxh3_64(key))
}

impl Value {
    pub fn new(key: &[u8], bytes: Bytes) -> Self {
        Self { checksum: checksum(key, &bytes), bytes }
    }
}

impl Membership {
    pub fn is_voter(&self, replica: ReplicaId) -> bool {
        self.voters.iter().any(|voters| voters.contains(&replica))
    }

    /// Whether no other replica could have this one's data.
    pub fn has_only(&self, replica: ReplicaId) -> bool {
        self.is_voter(replica) && self.voters.iter().flatten().all(|voter| *voter == replica)
    }
}

impl<V> Entry<V> {
    pub fn is_membership(&self) -> bool {
        matches!(self.payload, EntryPayload::Membership(_))
    }

    /// Returns whether it takes effect on a state of this version, and makes that the next state's.
    pub fn advance(&self, version: &mut u64) -> bool {
        let EntryPayload::Change(change) = &self.payload else { return true };
        let has_effect = change.base == *version;
        *version += u64::from(has_effect);
        has_effect
    }

    pub fn writes(&self) -> &[(Bytes, Option<V>)] {
        match &self.payload {
            EntryPayload::Change(change) => &change.writes,
            EntryPayload::Blank | EntryPayload::Membership(_) => &[],
        }
    }

    /// The same entry with another form of each value, which is made from its position and key.
    pub fn map_values<W, E>(
        &self,
        mut convert: impl FnMut(usize, &Bytes, &V) -> Result<W, E>,
    ) -> Result<Entry<W>, E> {
        let payload = match &self.payload {
            EntryPayload::Blank => EntryPayload::Blank,
            EntryPayload::Membership(membership) => EntryPayload::Membership(membership.clone()),
            EntryPayload::Change(Change { base, time, needs_room, writes }) => {
                let writes = writes.iter().enumerate().map(|(position, (key, value))| {
                    let value = value.as_ref().map(|value| convert(position, key, value));
                    Ok((key.clone(), value.transpose()?))
                });
                let writes = writes.collect::<Result<_, E>>()?;
                EntryPayload::Change(Change {
                    base: *base,
                    time: *time,
                    needs_room: *needs_room,
                    writes,
                })
            }
        };
        Ok(Entry { id: self.id, payload })
    }

    /// About how many bytes it takes, given the length of each value.
    pub fn size_by(&self, length: impl Fn(&V) -> usize) -> usize {
        const OVERHEAD: usize = 64;
        let size =
            |(key, value): &(Bytes, Option<V>)| key.len() + value.as_ref().map_or(0, &length);
        OVERHEAD + self.writes().iter().map(|write| OVERHEAD + size(write)).sum::<usize>()
    }
}

impl Entry {
    pub fn size(&self) -> usize {
        self.size_by(|value| value.bytes.len())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} writes on version {}", self.writes.len(), self.base)
    }
}
