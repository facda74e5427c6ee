//! The data folder: what is refused, a store that fails while it is served, and backups.

use std::{fs, path::PathBuf, time::Duration};

use rootcast_space::{ErrorKind, Store, Template, Type, template, tuple};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::harness::*;

fn file(folder: &TempDir) -> PathBuf {
    folder.path().join("spaces.db")
}

async fn filled() -> TempDir {
    let server = TestServer::new().await;
    let tuples = Vec::from_iter((0..10).map(|n| tuple!["a needle", n].with_ttl(TIMEOUT * 60)));
    server.local_space().await.write_all(&tuples).await.unwrap();
    server.stop().await.1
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
    assert!(fs::read(file(&folder)).unwrap() == bytes && !file(&backup).exists());
}

#[tokio::test]
async fn a_store_that_is_newer_foreign_or_cut_short_is_refused_untouched() {
    let whole = filled().await;
    // The last bytes of SQLite's `user_version` and `application_id`.
    assert_refused(&whole, "format 2", |bytes| bytes[63] = 2);
    assert_refused(&whole, "not a store", |bytes| bytes[71] = 0);
    assert_refused(&whole, "damaged", |bytes| *bytes = b"some notes\n".repeat(500));
    assert_refused(&whole, "empty", Vec::clear);
    assert_refused(&whole, "damaged", |bytes| bytes.truncate(bytes.len() / 2));
}

#[tokio::test]
async fn a_flipped_bit_in_a_tuple_or_any_index_is_refused_untouched() {
    let whole = filled().await;
    let indexes = ["id", "draw", "lead_id", "lead_draw", "pair", "signature", "expiry"];
    for name in indexes.map(|name| format!("by_{name}")).into_iter().chain(["tuples".into()]) {
        let page = page_of(&whole, &name);
        assert_refused(&whole, "damaged", |bytes| bytes[page.start] ^= 0x40);
        assert_refused(&whole, "damaged", |bytes| bytes[page.end - 2] ^= 4);
    }
}

#[tokio::test]
async fn a_folder_has_one_host_and_a_lost_file_is_not_made_anew_beside_its_journal() {
    let server = TestServer::new().await;
    assert!(Store::open(&server.folder).unwrap_err().to_string().contains("another host"));
    let copy = copy_folder(&server.folder);
    fs::remove_file(file(&copy)).unwrap();
    assert!(Store::open(&copy).unwrap_err().to_string().contains("missing"));
}

#[tokio::test]
async fn what_was_acknowledged_is_in_the_files_as_a_kill_would_leave_them() {
    let server = TestServer::new().await;
    let space = server.space().await;
    space.write_all(&[tuple![1], tuple![2]]).await.unwrap();
    space.take(&template![1]).await.unwrap();
    let open = space.begin().await.unwrap();
    open.take(&template![2]).await.unwrap();
    let copy = TestServer::on(copy_folder(&server.folder)).await;
    assert_eq!(contents(&copy.space().await).await, [tuple![2]]);
}

#[tokio::test]
async fn a_call_that_the_store_fails_halfway_through_changes_nothing() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    space.write(&tuple![1]).await.unwrap();
    let db = Connection::open(file(&server.folder)).unwrap();
    let refuse = "CREATE TRIGGER t BEFORE INSERT ON answers BEGIN SELECT raise(FAIL, 'no'); END";
    db.execute_batch(refuse).unwrap();
    assert_eq!(kind(space.take(&all).await), ErrorKind::Storage);
    assert_eq!(kind(space.write(&tuple![2]).await), ErrorKind::Storage);
    assert_eq!(contents(&space).await, [tuple![1]]);
    db.execute_batch("DROP TRIGGER t").unwrap();
    assert_eq!(*space.take(&all).await.unwrap().unwrap(), tuple![1]);
}

#[tokio::test]
async fn a_backup_under_load_is_of_one_moment_and_is_another_host() {
    let server = TestServer::new().await;
    let (space, backup) = (server.space().await, tempfile::tempdir().unwrap());
    let pair = [tuple![1], tuple!["one"]];
    space.write_all(&pair).await.unwrap();
    let (from, to) = (server.folder.path().to_owned(), backup.path().to_owned());
    let copying = tokio::task::spawn_blocking(move || Store::backup(from, to));
    let writing = async {
        while !copying.is_finished() {
            space.write_all(&pair).await.unwrap();
        }
    };
    with_timeout(writing).await;
    copying.await.unwrap().unwrap();
    assert!(Store::backup(&server.folder, &backup).unwrap_err().to_string().contains("already"));

    let restored = TestServer::on(backup).await;
    assert_ne!(restored.node.id(), server.node.id());
    let space = restored.space().await;
    let numbers = space.count(&template![Type::Int]).await.unwrap();
    assert!(numbers > 0 && space.count(&template![Type::String]).await == Ok(numbers));
}

#[tokio::test]
async fn a_backup_has_no_text_of_a_tuple_that_is_gone_and_a_repeated_take_takes_no_other() {
    let server = TestServer::new().await;
    let (space, backup) = (server.space().await, tempfile::tempdir().unwrap());
    let long = "a secret ".repeat(2000);
    let written = [tuple!["a secret"], tuple![&long], tuple!["a secret", 1], tuple!["a needle"]];
    let ids = space.write_all(&written).await.unwrap();
    space.delete(&Template::by_id(ids[1])).await.unwrap();
    space.update(ids[2], &tuple!["updated"]).await.unwrap();
    space.write(&tuple!["a secret", 2].with_ttl(Duration::ZERO)).await.unwrap();
    let (stopped, oldest) = (server.stop().await, template![].first());
    let mut take = Box::pin(space.take(&oldest));
    let copy = intercept(&stopped.0, &mut take).await;
    let server = TestServer::resume(stopped).await;
    deliver(&server.node, &copy).await;

    Store::backup(&server.folder, &backup).unwrap();
    let files = fs::read_dir(&backup).unwrap().flat_map(|it| fs::read(it.unwrap().path()).unwrap());
    let text = String::from_utf8_lossy(&Vec::from_iter(files)).into_owned();
    assert!(text.contains("a needle") && !text.contains("secret"));
    let server = TestServer::on(backup).await;
    deliver(&server.node, &copy).await;
    assert_eq!(contents(&server.space().await).await, [tuple!["updated"], tuple!["a needle"]]);
}

#[tokio::test]
async fn a_host_keeps_no_copy_of_a_large_take_for_a_client_that_makes_no_further_call() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    space.write(&tuple![&"x".repeat(100_000)]).await.unwrap();
    space.take(&all).await.unwrap().unwrap();
    let db = Connection::open(file(&server.folder)).unwrap();
    let kept =
        || db.query_row("SELECT sum(length(answer)) FROM answers", [], |row| row.get::<_, i64>(0));
    with_timeout(async {
        while kept().unwrap() > 1000 {
            assert_eq!(space.count(&all).await, Ok(0));
        }
    })
    .await;
}

#[tokio::test]
async fn a_backup_is_read_without_a_file_being_made_beside_it() {
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    Store::backup(filled().await, &first).unwrap();
    fs::remove_file(first.path().join("lock")).unwrap();
    Store::backup(&first, &second).unwrap();
    assert_eq!(fs::read_dir(&first).unwrap().count(), 1);
    let restored = TestServer::on(second).await;
    assert_eq!(contents(&restored.space().await).await.len(), 10);
}

#[tokio::test]
async fn no_id_is_given_again_after_a_restore_even_of_one_backup_twice() {
    let server = TestServer::new().await;
    let (space, backup) = (server.local_space().await, tempfile::tempdir().unwrap());
    Store::backup(&server.folder, &backup).unwrap();
    let mut last = space.write(&tuple!["lost"]).await.unwrap();
    for _ in 0..2 {
        let restored = TestServer::on(copy_folder(&backup)).await;
        let space = restored.local_space().await;
        let id = space.write(&tuple!["new"]).await.unwrap();
        assert!(id > last && i64::from(id) < 1 << 53, "{id} after {last}");
        assert_eq!(space.update(last, &tuple!["stale"]).await, Ok(false));
        let _restarted = restored.restart().await;
        last = space.write(&tuple!["next"]).await.unwrap();
        assert_eq!(last, (i64::from(id) + 1).into());
    }
}

#[tokio::test]
async fn ids_that_are_ahead_of_the_clock_skip_too() {
    let (folder, backup) = (filled().await, tempfile::tempdir().unwrap());
    let db = Connection::open(file(&folder)).unwrap();
    db.execute("UPDATE store SET last_tuple = 1 << 52", []).unwrap();
    Store::backup(&folder, &backup).unwrap();
    let restored = TestServer::on(backup).await;
    let id = restored.local_space().await.write(&tuple![1]).await.unwrap();
    assert_eq!(i64::from(id), (1 << 52) + (1 << 32) + 1);
}
