//! Making a folder that starts as the only replica of its store: a copy, or the survivor itself.

use std::{collections::BTreeMap, fs::File, path::Path, sync::Arc};

use bytes::Bytes;

use super::{
    connection::{format_of, immutable_uri, open_reader, side_files},
    folder::{
        Folder, LOCK, Opened, Purpose, current_generation, database_file, holds_store, inspect,
        inspect_at,
    },
    import::Import,
    log,
    mark::SyncMark,
    meta::{LogState, MetaRecord},
    snapshot::SnapshotCursor,
    view::View,
    writer::Operation,
};
use crate::{
    error::{Error, ErrorKind, Result},
    platform::Platform,
    records::{Applied, EntryPayload, Identity},
};

/// Gets each row in the order of the keys, and returns the value that the copy is to have, if any.
pub(crate) type RowFilter<'a> = &'a mut dyn FnMut(&[u8], Bytes) -> Option<Bytes>;

fn no_store() -> Error {
    ErrorKind::Storage.because("the folder holds no store")
}

/// A replica that has not received its first entry has nothing to restore.
fn restored(identity: Identity, log: LogState) -> Result<Identity> {
    identity
        .store
        .and(log.last)
        .map(|_| Identity { is_restored: true, ..identity })
        .ok_or_else(no_store)
}

/// The source may be in use, or on read-only media. The copy has its whole log applied, since any
/// entry may have been acknowledged.
pub(crate) fn backup(
    from: &Path,
    to: &Path,
    platform: Arc<dyn Platform>,
    filter: RowFilter<'_>,
) -> Result<()> {
    if !holds_store(from) {
        return Err(no_store());
    }
    let (view, _lock) = open_source(&std::path::absolute(from)?)?;
    let identity = restored(Identity::read(view.db())?, LogState::read(view.db())?)?;
    if holds_store(to) {
        return Err(
            ErrorKind::Storage.because(format_args!("{} has a store already", to.display()))
        );
    }
    let (mut applied, mut cursor) = (view.applied().clone(), SnapshotCursor::default());
    let mut unapplied = unapplied_writes(&view, &mut applied)?;
    let mut copy = Import::begin(&Folder::lock(to, platform)?)?;
    loop {
        let part = view.snapshot_part(&mut cursor)?;
        let last = part.last().map(|row| row.key.clone());
        let mut rows =
            BTreeMap::from_iter(part.into_iter().map(|it| (it.key, Some(it.value.bytes))));
        rows.extend(
            unapplied.extract_if(.., |key, _| last.as_ref().is_none_or(|last| key <= last)),
        );
        for (key, value) in rows {
            value.and_then(|it| filter(&key, it)).map_or(Ok(()), |it| copy.add(&key, it))?;
        }
        if last.is_none() {
            return copy.finish(identity, applied.time);
        }
    }
}

/// Where SQLite cannot make its two side files, it reads only if it is told that nobody writes. The
/// lock makes that true, and a folder with no lock file is not in use.
fn open_source(folder: &Path) -> Result<(View, Option<File>)> {
    let file = database_file(folder, current_generation(folder)?.unwrap_or(0));
    let ([write_ahead_log, _], mark) = (side_files(&file), SyncMark::read(folder)?);
    let has_log = write_ahead_log.metadata().is_ok_and(|it| it.len() > 0);
    let lock = File::open(folder.join(LOCK)).ok();
    let is_read_only = || open_reader(&file).is_ok_and(|db| format_of(&db).is_err());
    if !has_log && lock.as_ref().is_none_or(|it| is_read_only() && it.try_lock_shared().is_ok()) {
        return Ok((inspect_at(&file, &immutable_uri(&file), mark.as_ref())?, lock));
    }
    Ok((inspect(&file, mark.as_ref())?, None))
}

/// What the log would still write to each key. It advances `applied` as far as a copy needs it.
fn unapplied_writes(view: &View, applied: &mut Applied) -> Result<BTreeMap<Bytes, Option<Bytes>>> {
    let mut writes = BTreeMap::new();
    log::for_each_after(view.db(), applied.last, |entry| {
        if let (true, EntryPayload::Change(change)) =
            (entry.advance(&mut applied.version), &entry.payload)
        {
            applied.time = change.time;
            let values = change.writes.iter().cloned();
            writes.extend(values.map(|(key, value)| (key, value.map(|it| it.bytes))));
        }
        Ok(())
    })?;
    Ok(writes)
}

pub(crate) fn recover(path: &Path, platform: Arc<dyn Platform>) -> Result<()> {
    if !holds_store(path) {
        return Err(no_store());
    }
    match Folder::lock(path, platform)?.open_existing(Purpose::Recover)? {
        Opened::Damaged(damage) => Err(damage.cause.in_context("its files are damaged")),
        Opened::Whole(mut database) => {
            let identity = restored(database.identity().clone(), database.log())?;
            database.execute([&Operation::SetIdentity(identity)].into_iter())
        }
    }
}
