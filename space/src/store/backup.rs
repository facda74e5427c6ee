//! Copying a store. A backup is written row by row, so it holds nothing of the tuples that have been
//! removed: their text is in the original's log, in its stored answers and in its free pages.

use std::{fs::File, path::Path};

use rusqlite::{Connection, OpenFlags, params_from_iter, types::ValueRef};

use super::{
    FILE, Store, StoreResult,
    folder::{LOCK, create, has_journal, inspect, lock, open_to_inspect, with_context},
    now,
};
use crate::{
    Error, ErrorKind,
    wire::{self, SpaceAnswer},
};

impl Store {
    /// Checks the store in `folder` and copies it, as it is at one moment, to a folder that has no
    /// store. A host may be serving it, and it may be on read-only media. It blocks until the copy is on disk.
    ///
    /// The key is left out, so that a cluster can tell the copy's host from the original's, and so is
    /// every tuple that has been removed or has expired. Once the copy is opened, its new tuples get
    /// ids far above those that the original has given since.
    pub fn backup(folder: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<(), Error> {
        let (folder, to) = (folder.as_ref(), to.as_ref());
        let (source, _lock) = open_source(folder)
            .map_err(|failure| with_context("read the store in", folder, failure))?;
        let copied = lock(to).and_then(|_lock| create(to, |copy| fill(&source, copy)));
        copied.map_err(|failure| with_context("write a backup to", to, failure))
    }
}

/// A reader of a store that has passed its checks, and the lock that it may need.
fn open_source(folder: &Path) -> StoreResult<(Connection, Option<File>)> {
    let mut source = (open_to_inspect(folder)?, None);
    // SQLite makes two files beside a store to read it, unless it is told that nobody writes to it.
    if source.0.query_row("PRAGMA schema_version", [], |_| Ok(())).is_err() && !has_journal(folder)
    {
        let lock = File::open(folder.join(LOCK)).ok();
        if lock.as_ref().is_none_or(|lock| lock.try_lock_shared().is_ok()) {
            source = (open_immutable(folder)?, lock);
        }
    }
    inspect(&source.0).map(|()| source)
}

fn open_immutable(folder: &Path) -> StoreResult<Connection> {
    let file = std::path::absolute(folder.join(FILE))?;
    let escaped = file.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}"));
    let uri = format!("file:{}?immutable=1", String::from_iter(escaped));
    Ok(Connection::open_with_flags(
        uri,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?)
}

fn fill(source: &Connection, copy: &Connection) -> StoreResult<()> {
    // One read transaction for all tables, as a host may be writing.
    let (source, copy) = (source.unchecked_transaction()?, copy.unchecked_transaction()?);
    let mut schema =
        source.prepare("SELECT name, sql FROM sqlite_schema WHERE type = ?1 AND sql NOTNULL")?;
    let mut definitions = |kind: &str| -> rusqlite::Result<Vec<(String, String)>> {
        schema.query_map([kind], |row| row.try_into())?.collect()
    };
    for (table, sql) in definitions("table")? {
        copy.execute(&sql, [])?;
        copy_rows(&source, &copy, &table)?;
    }
    // Indexes are built last, which is quicker than keeping them up to date.
    for (_, sql) in definitions("index")? {
        copy.execute(&sql, [])?;
    }
    // Clear the store id. The copy's history diverges from the original's, which a watch must
    // notice.
    copy.execute("UPDATE store SET id = x''", [])?;
    Ok(copy.commit()?)
}

fn copy_rows(source: &Connection, copy: &Connection, table: &str) -> StoreResult<()> {
    let condition = match table {
        "log" | "prepared" => return Ok(()),
        "tuples" => format!("expires ISNULL OR expires > {}", now()),
        _ => "true".into(),
    };
    let name = format!("\"{}\"", table.replace('"', "\"\""));
    let mut select = source.prepare(&format!("SELECT * FROM {name} WHERE {condition}"))?;
    let columns = select.column_count();
    let marks = vec!["?"; columns].join(", ");
    let mut insert = copy.prepare(&format!("INSERT INTO {name} VALUES ({marks})"))?;
    // A take's answer holds tuples, so it becomes a refusal. A repeat of the take then takes
    // nothing.
    let why = "the take was done before the host went back to a backup, which lacks what it took";
    let refusal = wire::encode(&SpaceAnswer::from(ErrorKind::OutcomeUnknown.because(why)));
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let mut values = (0..columns).map(|at| row.get_ref(at)).collect::<Result<Vec<_>, _>>()?;
        if let ("answers", [.., ValueRef::Blob(answer)]) = (table, &mut values[..])
            && matches!(wire::decode(answer), Some(SpaceAnswer::Found(found)) if !found.is_empty())
        {
            *answer = &refusal;
        }
        insert.execute(params_from_iter(values))?;
    }
    Ok(())
}
