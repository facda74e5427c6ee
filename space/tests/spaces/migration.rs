//! A folder of the first release: what is refused, and a migration that is interrupted.

use std::{fs, path::PathBuf};

use rootcast_space::{ErrorKind, Store, tuple};
use rootcast_store::DataFolder;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{
    fixture::{FORMAT_1, assert_is_whole},
    harness::*,
};

fn file(folder: &TempDir) -> PathBuf {
    folder.path().join("spaces.db")
}

/// The bytes of the one page that a small table or index has.
fn page_of(folder: &TempDir, name: &str) -> std::ops::Range<usize> {
    let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?1";
    let db = Connection::open(file(folder)).unwrap();
    let (page, size): (u32, u32) = db.query_row(sql, [name], |row| row.try_into()).unwrap();
    ((page - 1) * size) as usize..(page * size) as usize
}

#[track_caller]
fn assert_refused(whole: &TempDir, message: &str, corrupt: impl FnOnce(&mut Vec<u8>)) {
    let (folder, backup) = (copy_folder(whole), tempfile::tempdir().unwrap());
    let mut bytes = fs::read(file(&folder)).unwrap();
    corrupt(&mut bytes);
    fs::write(file(&folder), &bytes).unwrap();
    for error in [Store::open(&folder).unwrap_err(), Store::backup(&folder, &backup).unwrap_err()] {
        assert!(
            error.kind() == ErrorKind::Storage && error.to_string().contains(message),
            "{error}"
        );
    }
    assert!(fs::read(file(&folder)).unwrap() == bytes && !DataFolder::exists(backup.path()));
    assert!(!DataFolder::exists(folder.path()));
}

#[test]
fn a_store_that_is_newer_foreign_or_cut_short_is_refused_untouched() {
    let whole = copy_folder(FORMAT_1);
    // The last bytes of SQLite's `user_version` and `application_id`.
    assert_refused(&whole, "format 2", |bytes| bytes[63] = 2);
    assert_refused(&whole, "not a store", |bytes| bytes[71] = 0);
    assert_refused(&whole, "damaged", |bytes| *bytes = b"some notes\n".repeat(500));
    assert_refused(&whole, "empty", Vec::clear);
    assert_refused(&whole, "damaged", |bytes| bytes.truncate(bytes.len() / 2));
}

#[test]
fn a_flipped_bit_in_a_tuple_or_any_index_is_refused_untouched() {
    let whole = copy_folder(FORMAT_1);
    let indexes = ["id", "draw", "lead_id", "lead_draw", "pair", "signature", "expiry"];
    for name in indexes.map(|name| format!("by_{name}")).into_iter().chain(["tuples".into()]) {
        let page = page_of(&whole, &name);
        assert_refused(&whole, "damaged", |bytes| bytes[page.start] ^= 0x40);
        assert_refused(&whole, "damaged", |bytes| bytes[page.end - 2] ^= 4);
    }
}

#[test]
fn a_lost_file_is_not_made_anew_beside_its_journal() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("spaces.db-wal"), "changes").unwrap();
    assert!(Store::open(&folder).unwrap_err().to_string().contains("missing"));
}

fn migrated() -> TempDir {
    let folder = copy_folder(FORMAT_1);
    Store::open(&folder).unwrap();
    assert!(!file(&folder).exists());
    folder
}

fn put_back_old_file(folder: &TempDir) {
    fs::copy(format!("{FORMAT_1}/spaces.db"), file(folder)).unwrap();
}

#[tokio::test]
async fn a_migration_that_was_interrupted_at_any_step_is_finished() {
    // Each with how much of the new files was written, and whether the old one is still there.
    for (percent, has_old_file) in [(0, true), (50, true), (100, true), (100, false)] {
        let folder = migrated();
        for path in fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()) {
            let bytes = fs::read(&path).unwrap();
            fs::write(path, &bytes[..bytes.len() * percent / 100]).unwrap();
        }
        fs::write(folder.path().join("migrating"), "").unwrap();
        if has_old_file {
            put_back_old_file(&folder);
        }
        assert_eq!(assert_is_whole(folder).await, 10);
    }
}

#[tokio::test]
async fn an_old_file_that_is_put_beside_a_store_replaces_nothing() {
    let folder = migrated();
    put_back_old_file(&folder);
    let error = Store::open(&folder).unwrap_err();
    assert!(error.to_string().contains("move one of the two"), "{error}");
    fs::remove_file(file(&folder)).unwrap();
    assert_is_whole(folder).await;
}

#[tokio::test]
async fn a_backup_leaves_the_old_folder_as_it_is() {
    let (folder, backup) = (copy_folder(FORMAT_1), tempfile::tempdir().unwrap());
    Store::backup(&folder, &backup).unwrap();
    assert!(fs::read(file(&folder)).unwrap() == fs::read(format!("{FORMAT_1}/spaces.db")).unwrap());
    assert!(assert_is_whole(backup).await > 1 << 32);
}

#[tokio::test]
async fn ids_that_are_ahead_of_the_clock_skip_too() {
    let (folder, backup) = (copy_folder(FORMAT_1), tempfile::tempdir().unwrap());
    let db = Connection::open(file(&folder)).unwrap();
    db.execute("UPDATE store SET last_tuple = 1 << 52", []).unwrap();
    drop(db);
    Store::backup(&folder, &backup).unwrap();
    let restored = TestServer::on(backup).await;
    let id = restored.local_space().await.write(&tuple![1]).await.unwrap();
    assert_eq!(i64::from(id), (1 << 52) + (1 << 32) + 1);
}
