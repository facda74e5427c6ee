//! Watches and callbacks: what they see, in which order, and what they are told that they missed.

use std::time::Duration;

use rootcast_space::{ChangeKind, Event, Store, Type, template, tuple};
use tokio::sync::mpsc;

use crate::harness::*;

#[tokio::test]
async fn a_watch_has_the_changes_that_it_asked_for_with_the_tuple_before_and_after() {
    let server = TestServer::new().await;
    let (space, numbers) = (server.space().await, template![Type::Int]);
    space.write(&tuple![0]).await.unwrap();
    let other_version = space.switch(space.version()).await.unwrap();
    space.create_version(None, "").await.unwrap();
    let mut all = space.watch(&numbers, ChangeKind::ALL).await.unwrap();
    let mut updates = space.watch(&numbers, &[ChangeKind::Update]).await.unwrap();
    other_version.write(&tuple![9]).await.unwrap();
    let id = space.write_all(&[tuple!["unwanted"], tuple![1]]).await.unwrap()[1];
    space.update(id, &tuple!["one"]).await.unwrap();
    space.take(&template!["one"]).await.unwrap();
    space.take(&template![0]).await.unwrap();

    let update = (Some(tuple![1]), Some(tuple!["one"]));
    assert_eq!(change(&mut all).await, (None, Some(tuple![1])));
    assert_eq!(change(&mut all).await, update);
    assert_eq!(change(&mut all).await, (Some(tuple![0]), None));
    assert_eq!(change(&mut updates).await, update);
}

#[tokio::test]
async fn a_watch_sees_only_what_is_committed_and_misses_nothing_across_a_restart() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let mut watch = space.watch(&template![], ChangeKind::ALL).await.unwrap();
    let (aborted, committed) = (space.begin().await.unwrap(), space.begin().await.unwrap());
    aborted.write(&tuple!["never"]).await.unwrap();
    committed.write(&tuple![1]).await.unwrap();
    space.write(&tuple![0]).await.unwrap();
    aborted.abort().await.unwrap();
    committed.commit().await.unwrap();
    let _server = server.restart().await;
    space.write_all(&Vec::from_iter((2..500).map(|n| tuple![n]))).await.unwrap();
    for n in 0..500 {
        assert_eq!(change(&mut watch).await, (None, Some(tuple![n])));
    }
}

#[tokio::test]
async fn a_callback_is_called_in_order_past_a_panic_until_it_is_cancelled() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let (sender, mut calls) = mpsc::unbounded_channel();
    let callback = move |event| {
        let Ok(Event::Change(change)) = event else { return };
        assert_ne!(change.after(), Some(&tuple!["panics once"]));
        sender.send(change.id()).unwrap();
    };
    let id = space.on_change(&template![], ChangeKind::ALL, callback).await.unwrap();
    let ids = space.write_all(&[tuple![1], tuple!["panics once"], tuple![2]]).await.unwrap();
    assert_eq!(
        [with_timeout(calls.recv()).await, with_timeout(calls.recv()).await],
        [Some(ids[0]), Some(ids[2])]
    );
    assert!(space.cancel(id) && !space.cancel(id));
    space.write(&tuple![3]).await.unwrap();
    assert_eq!(with_timeout(calls.recv()).await, None);
}

#[tokio::test]
async fn a_watch_that_falls_behind_the_log_has_a_gap_and_goes_on() {
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let mut watch = space.watch(&template![Type::Int], ChangeKind::ALL).await.unwrap();
    let large = tuple![&vec![0; MIB - 4][..]];
    let id = space.write_all([&tuple![1], &large]).await.unwrap()[1];
    for _ in 0..32 {
        space.update(id, &large).await.unwrap();
    }
    space.write(&tuple![2]).await.unwrap();
    assert!(matches!(with_timeout(watch.next()).await, Some(Ok(Event::Gap { .. }))));
    assert_eq!(change(&mut watch).await, (None, Some(tuple![2])));
}

#[tokio::test]
async fn a_watch_has_a_gap_when_its_host_goes_back_to_a_backup() {
    let server = TestServer::new().await;
    let (space, backup) = (server.space().await, tempfile::tempdir().unwrap());
    let mut watch = space.watch(&template![], ChangeKind::ALL).await.unwrap();
    Store::backup(&server.folder, &backup).unwrap();
    space.write(&tuple!["undone"]).await.unwrap();
    let _server = TestServer::resume((server.stop().await.0, backup)).await;
    assert!(matches!(with_timeout(watch.next()).await, Some(Ok(Event::Gap { .. }))));
}

#[tokio::test]
async fn an_expiry_is_a_delete_that_says_so_even_after_a_restart() {
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let mut watch = space.watch(&template![], &[ChangeKind::Delete]).await.unwrap();
    space.write(&tuple!["taken"].with_ttl(Duration::from_secs(3600))).await.unwrap();
    space.take(&template!["taken"]).await.unwrap().unwrap();
    space.write(&tuple!["expired"].with_ttl(Duration::from_millis(1))).await.unwrap();
    let _server = server.restart().await;
    for (name, is_expiry) in [("taken", false), ("expired", true)] {
        let change = next_change(&mut watch).await;
        assert_eq!((change.before(), change.is_expiry()), (Some(&tuple![name]), is_expiry));
    }
}

#[tokio::test]
async fn a_watch_goes_on_from_a_position_which_passes_what_does_not_match() {
    let server = TestServer::new().await;
    let (space, wanted) = (server.space().await, template!["a", 1]);
    let mut watch = space.watch(&wanted, ChangeKind::ALL).await.unwrap();
    let start = watch.position();
    space.write(&tuple!["other"]).await.unwrap();
    with_timeout(async {
        while watch.position() == start {
            assert!(tokio::time::timeout(LEASE / 20, watch.next()).await.is_err());
        }
    })
    .await;
    let ids = space.write_all(&[tuple!["a", 1], tuple!["a", 1]]).await.unwrap();
    assert_eq!(next_change(&mut watch).await.id(), ids[0]);

    let _server = server.restart().await;
    let mut resumed = space.watch_from(&wanted, ChangeKind::ALL, watch.position()).await.unwrap();
    assert_eq!(next_change(&mut resumed).await.id(), ids[1]);
}
