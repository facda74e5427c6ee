//! Turning the first release's database into a store of one replica.
//!
//! The old database is the truth until it is deleted, and that is done only once the store is synced. While
//! the file `migrating` exists, the store has never run, so a migration that was interrupted can be begun
//! anew.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::Path,
};

use bytes::Bytes;
use rootcast_store::{DataFolder, LockedFolder, NewStore};
use rusqlite::Connection;

use super::{
    audit::{audit, each},
    first_format::{self, FILE, FolderResult, SIDE_FILES, damaged, refuse},
    now,
};
use crate::{
    Error,
    rows::{
        catalogue::{Counters, SpaceRecord, UserRecord, VersionRecord, WHOLE_STORE},
        counts, encode,
        index::TupleList,
        keys::VersionId,
        memory::MemoryMap,
        tuples::{StoredTuple, TupleRow},
        version::VersionRows,
    },
    wire::SPACE_SERVICE,
};

const MARK: &str = "migrating";
/// No store has this epoch, so the first leader takes it for a restore.
const EPOCH_OF_A_BACKUP: u64 = 0;

/// Does nothing to a folder that is migrated already.
pub(super) fn migrate_in_place(path: &Path, locked: &LockedFolder) -> FolderResult<()> {
    let mark = path.join(MARK);
    if first_format::is_in(path) {
        if DataFolder::exists(path) && !mark.exists() {
            return Err(refuse(format_args!(
                "it has both a store and a {FILE} of the first release; move one of the two to another folder"
            )));
        }
        let db = first_format::open(path)?;
        audit(&db)?;
        File::create(&mark)?;
        sync_folder(path)?;
        locked.discard_store()?;
        copy(&db, locked.new_store(SPACE_SERVICE)?, false)?;
        drop(db);
        fs::remove_file(path.join(FILE))?;
        sync_folder(path)?;
    }
    if mark.exists() {
        SIDE_FILES.iter().for_each(|file| drop(fs::remove_file(path.join(file))));
        fs::remove_file(mark)?;
        sync_folder(path)?;
    }
    Ok(())
}

/// Makes a backup, which is of the present format.
pub(super) fn migrate_copy(from: &Path, to: &Path) -> Result<(), Error> {
    let db = first_format::open(from)?;
    audit(&db)?;
    let locked = super::lock(to)?;
    Ok(copy(&db, locked.new_store(SPACE_SERVICE).map_err(crate::error::from_store_error)?, true)?)
}

fn sync_folder(path: &Path) -> FolderResult<()> {
    if cfg!(unix) {
        File::open(path)?.sync_all()?;
    }
    Ok(())
}

/// Tuples that have expired are left out.
fn copy(db: &Connection, mut store: NewStore, is_backup: bool) -> FolderResult<()> {
    let catalogue = &mut MemoryMap::default();
    let versions = copy_catalogue(db, catalogue, is_backup)?;
    let sql = format!(
        "SELECT shelf, id, expires, fields FROM tuples INDEXED BY by_id
         WHERE expires ISNULL OR expires > {} ORDER BY shelf, id",
        now()
    );
    each(db, &sql, |row| {
        let (shelf, id, expires, fields): (i64, i64, _, Vec<u8>) = row.try_into()?;
        let version_id = *versions.get(&shelf).ok_or_else(|| damaged("a tuple has no version"))?;
        let rows = VersionRows::open(catalogue, version_id)?;
        counts::add(catalogue, &rows, &fields, 1, None)?;
        let stored = StoredTuple::plain(Some(TupleRow {
            id,
            fields: fields.into(),
            expires,
            page_key: None,
        }));
        store.put(&version_id.row(TupleList::all().entry(id).as_bytes()), encode(&stored))?;
        for key in stored.index_keys() {
            store.put(&version_id.row(key.as_bytes()), Bytes::new())?;
        }
        Ok(())
    })?;
    catalogue.0.iter().try_for_each(|(key, value)| store.put(key, value.clone()))?;
    Ok(store.finish()?)
}

/// Returns the new id of each version.
fn copy_catalogue(
    db: &Connection,
    map: &mut MemoryMap,
    is_backup: bool,
) -> FolderResult<BTreeMap<i64, VersionId>> {
    let (store_id, last_tuple): (Vec<u8>, i64) =
        db.query_row("SELECT id, last_tuple FROM store", [], |row| row.try_into())?;
    let epoch = (is_backup || store_id.is_empty()).then_some(EPOCH_OF_A_BACKUP);
    Counters::update(map, |it| (it.tuple, it.epoch) = (last_tuple, epoch))?;
    each(db, "SELECT name, password_hash FROM users", |row| {
        Ok(UserRecord::add(map, &row.get::<_, String>(0)?, row.get(1)?).map(drop)?)
    })?;
    let mut versions = BTreeMap::new();
    let sql =
        "SELECT id, space, major, minor, author, description, created FROM shelves ORDER BY id";
    each(db, sql, |row| {
        let (shelf, name, major, minor, author, description, created): (
            _,
            String,
            _,
            _,
            Option<String>,
            _,
            _,
        ) = row.try_into()?;
        let space = match SpaceRecord::load(map, &name)? {
            Some(space) => space,
            None => SpaceRecord::empty(Counters::take_space_id(map)?),
        };
        let author = author.map_or(Ok(None), |name| UserRecord::load(map, &name))?.map(|it| it.id);
        let (number, serial) = ((major, minor), space.versions);
        space.add_version(
            map,
            &name,
            &VersionRecord { number, serial, author, description, created },
        );
        versions.insert(shelf, space.version_id(serial));
        Ok(())
    })?;
    each(db, "SELECT space, user, kind FROM grants", |row| {
        let (space, name, right): (String, String, String) = row.try_into()?;
        let space = SpaceRecord::load(map, &space)?
            .map(|it| it.id)
            .or(space.is_empty().then_some(WHOLE_STORE));
        let (space, mut user) = space
            .zip(UserRecord::load(map, &name)?)
            .ok_or_else(|| damaged("a grant has no user or no space"))?;
        user.rights.insert((space, right.parse().map_err(damaged)?));
        user.save(map, &name);
        Ok(())
    })?;
    Ok(versions)
}
