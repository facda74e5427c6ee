//! The data folder: what is refused, and backups.

use std::{fs, time::Duration};

use rootcast_space::{ErrorKind, Store, Template, Type, template, tuple};
use tempfile::TempDir;

use crate::harness::*;

async fn filled() -> TempDir {
    let server = TestServer::new().await;
    let tuples = Vec::from_iter((0..10).map(|n| tuple!["a needle", n].with_ttl(TIMEOUT * 60)));
    server.local_space().await.write_all(&tuples).await.unwrap();
    server.stop().await.1
}

#[tokio::test]
async fn a_folder_has_one_host() {
    let server = TestServer::new().await;
    assert_eq!(kind(Store::open(&server.folder)), ErrorKind::InUse);
}

#[tokio::test]
async fn a_lost_database_is_not_made_anew() {
    let whole = filled().await;
    let files = fs::read_dir(&whole).unwrap().map(|it| it.unwrap().file_name());
    let databases = Vec::from_iter(files.filter(|it| it.to_string_lossy().ends_with(".db")));
    assert!(!databases.is_empty());
    for name in databases {
        let copy = copy_folder(&whole);
        fs::remove_file(copy.path().join(&name)).unwrap();
        let error = Store::open(&copy).unwrap_err();
        assert!(error.to_string().contains("missing"), "{name:?}: {error}");
    }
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
    let copy = intercept(&stopped, &mut take).await;
    let server = TestServer::resume(stopped).await;
    deliver(&server.node, &copy).await;

    Store::backup(&server.folder, &backup).unwrap();
    let text = text_of_files(&backup);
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
    let stopped = server.stop().await;
    let mut take = Box::pin(space.take(&all));
    let copy = intercept(&stopped, &mut take).await;
    let server = TestServer::resume(stopped).await;
    assert!(deliver(&server.node, &copy).await.len() > 100_000);
    take.await.unwrap().unwrap();
    with_timeout(async { while deliver(&server.node, &copy).await.len() > 1000 {} }).await;
}

#[tokio::test]
async fn a_backup_is_read_without_a_file_being_made_beside_it() {
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    Store::backup(filled().await, &first).unwrap();
    fs::remove_file(first.path().join("lock")).unwrap();
    let files = fs::read_dir(&first).unwrap().count();
    Store::backup(&first, &second).unwrap();
    assert_eq!(fs::read_dir(&first).unwrap().count(), files);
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
