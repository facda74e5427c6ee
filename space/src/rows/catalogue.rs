//! The rows that describe a store's spaces, versions, users and settings.

use std::{collections::BTreeSet, time::Duration};

use rootcast_store::service::ReadState;
use serde::{Deserialize, Serialize};

use super::{
    KeyRange, Map, RowResult, encode,
    keys::{self, SpaceId, VersionId},
    load, load_all,
};
use crate::{
    Right,
    wire::{LeaseId, VersionInfo, VersionNumber},
};

/// The space under which the rights for the whole store are kept.
pub(crate) const WHOLE_STORE: SpaceId = SpaceId(0);

/// The last of each kind of id that was given out.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    /// This includes the ids of uncommitted writes, and page keys.
    pub tuple: i64,
    pub space: u16,
    pub user: u64,
    pub job: u64,
    /// How many users there are.
    pub users: usize,
    /// The store's epoch when a leader last began. `None` if no other copy can have given out ids.
    pub epoch: Option<u64>,
    /// Drawn anew in each epoch, so that a watch notices a restore.
    pub history: u64,
}

/// What a replica has been configured with. It is stored, so that it holds under any leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub has_rights: bool,
    pub admins: BTreeSet<String>,
    pub spectators: BTreeSet<String>,
    pub lease: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SpaceRecord {
    pub id: SpaceId,
    /// How many versions it has.
    pub versions: u16,
    /// The number and the serial of the highest.
    pub latest: (VersionNumber, u16),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct VersionRecord {
    pub number: VersionNumber,
    pub serial: u16,
    /// A user's id, so that a removed user's name is gone at once.
    pub author: Option<u64>,
    pub description: String,
    pub created: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UserRecord {
    pub id: u64,
    pub password_hash: String,
    pub rights: BTreeSet<(SpaceId, Right)>,
}

/// All that a leader needs to open a prepared transaction again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prepared {
    pub lease_id: LeaseId,
    pub version_id: VersionId,
    pub user: Option<String>,
    /// Whether it moves to each new latest version.
    pub follows: bool,
    /// The tuples that it has taken.
    pub ids: Vec<i64>,
}

impl Counters {
    pub fn load(map: &dyn ReadState) -> RowResult<Self> {
        Ok(load(map, keys::COUNTERS)?.unwrap_or_default())
    }

    pub fn update<T>(map: &mut dyn Map, change: impl FnOnce(&mut Self) -> T) -> RowResult<T> {
        let mut counters = Self::load(map)?;
        let outcome = change(&mut counters);
        map.put(keys::COUNTERS, encode(&counters));
        Ok(outcome)
    }

    pub fn take_space_id(map: &mut dyn Map) -> RowResult<SpaceId> {
        Self::update(map, |it| {
            it.space += 1;
            SpaceId(it.space)
        })
    }

    /// Gives out so many tuple ids, and returns the first.
    pub fn take_tuple_ids(map: &mut dyn Map, count: usize) -> RowResult<i64> {
        Self::update(map, |it| {
            let first = it.tuple + 1;
            it.tuple += count as i64;
            first
        })
    }
}

impl Default for Settings {
    fn default() -> Self {
        let (admins, spectators) = Default::default();
        Self { has_rights: false, admins, spectators, lease: Duration::from_secs(10) }
    }
}

impl SpaceRecord {
    pub fn load(map: &dyn ReadState, name: &str) -> RowResult<Option<Self>> {
        load(map, &keys::space(name))
    }

    /// Before its first version.
    pub fn empty(id: SpaceId) -> Self {
        Self { id, versions: 0, latest: Default::default() }
    }

    /// By name.
    pub fn all(map: &dyn ReadState) -> RowResult<Vec<(String, Self)>> {
        named(map, keys::SPACES)
    }

    pub fn version_id(&self, serial: u16) -> VersionId {
        VersionId { space: self.id, serial }
    }

    /// The version of this number or, with `None`, the latest.
    pub fn find_version(
        &self,
        map: &dyn ReadState,
        number: Option<VersionNumber>,
    ) -> RowResult<Option<(VersionId, VersionNumber)>> {
        let found = match number {
            None => Some(self.latest),
            Some(number) => {
                VersionRecord::load(map, self.id, number)?.map(|it| (number, it.serial))
            }
        };
        Ok(found.map(|(number, serial)| (self.version_id(serial), number)))
    }

    /// Stores the space with one more version, whose serial is `self.versions`.
    pub fn add_version(mut self, map: &mut dyn Map, name: &str, version: &VersionRecord) {
        self.latest = self.latest.max((version.number, version.serial));
        self.versions += 1;
        map.put(&keys::space(name), encode(&self));
        version.save(map, self.id);
    }

    /// From the first to the latest.
    pub fn version_infos(&self, map: &dyn ReadState) -> RowResult<Vec<VersionInfo>> {
        let describe = |(_, VersionRecord { number, author, description, created, .. })| {
            let author = author.map_or(Ok(None), |id| load(map, &keys::user_name(id)))?;
            Ok(VersionInfo { number, author, description, created })
        };
        load_all(map, &self.id.versions())?.into_iter().map(describe).collect()
    }
}

impl VersionRecord {
    pub fn load(
        map: &dyn ReadState,
        space: SpaceId,
        number: VersionNumber,
    ) -> RowResult<Option<Self>> {
        load(map, &space.version(number))
    }

    pub fn save(&self, map: &mut dyn Map, space: SpaceId) {
        map.put(&space.version(self.number), encode(self));
    }
}

impl UserRecord {
    pub fn load(map: &dyn ReadState, name: &str) -> RowResult<Option<Self>> {
        load(map, &keys::user(name))
    }

    /// By name.
    pub fn all(map: &dyn ReadState) -> RowResult<Vec<(String, Self)>> {
        named(map, keys::USERS)
    }

    /// Stores a new user, which has no right.
    pub fn add(map: &mut dyn Map, name: &str, password_hash: String) -> RowResult<Self> {
        let id = Counters::update(map, |it| {
            (it.user, it.users) = (it.user + 1, it.users + 1);
            it.user
        })?;
        let user = Self { id, password_hash, rights: BTreeSet::new() };
        map.put(&keys::user_name(id), encode(&name));
        user.save(map, name);
        Ok(user)
    }

    pub fn save(&self, map: &mut dyn Map, name: &str) {
        map.put(&keys::user(name), encode(self));
    }

    pub fn remove(self, map: &mut dyn Map, name: &str) -> RowResult<()> {
        map.delete(&keys::user(name));
        map.delete(&keys::user_name(self.id));
        Counters::update(map, |it| it.users -= 1)
    }
}

/// The names of all spaces, in order.
pub(crate) fn space_names(map: &dyn ReadState) -> RowResult<Vec<String>> {
    let keys = map.keys(KeyRange::under(keys::SPACES).bounds(), usize::MAX)?;
    Ok(keys.iter().map(|key| String::from_utf8_lossy(&key[keys::SPACES.len()..]).into()).collect())
}

fn named<T: serde::de::DeserializeOwned>(
    map: &dyn ReadState,
    prefix: &[u8],
) -> RowResult<Vec<(String, T)>> {
    let records = load_all(map, prefix)?.into_iter();
    Ok(records.map(|(name, record)| (String::from_utf8_lossy(&name).into(), record)).collect())
}
