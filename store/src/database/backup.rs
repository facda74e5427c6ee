//! Making a folder that starts as the only replica of its store: a copy, or the survivor itself.

use std::{path::Path, sync::Arc};

use super::{
    folder::{Folder, Opened, Purpose, current_generation, database_file, holds_store, inspect},
    mark::SyncMark,
    meta::{LogState, MetaRecord},
    writer::Operation,
};
use crate::{
    error::{Error, ErrorKind, Result},
    platform::Platform,
    records::Identity,
};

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

/// The source may be in use. The copy includes the entries that it has not applied yet.
pub(crate) fn backup(from: &Path, to: &Path, platform: Arc<dyn Platform>) -> Result<()> {
    if !holds_store(from) {
        return Err(no_store());
    }
    let from = std::path::absolute(from)?;
    let mark = SyncMark::read(&from)?;
    let view =
        inspect(&database_file(&from, current_generation(&from)?.unwrap_or(0)), mark.as_ref())?;
    let identity = restored(Identity::read(view.db())?, LogState::read(view.db())?)?;
    if holds_store(to) {
        return Err(
            ErrorKind::Storage.because(format_args!("{} has a store already", to.display()))
        );
    }
    let to = Folder::lock(to, platform)?;
    to.stage_copy(&view)?.finish(&identity, Some(view.db()), &database_file(to.path(), 1))?;
    to.set_mark(SyncMark::first(&identity))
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
