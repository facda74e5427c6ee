//! Handles that follow the latest version, and those that are pinned to one.

use futures_util::future::join_all;
use rootcast_space::{ChangeKind, ErrorKind, Event, Type, Version, template, tuple};

use crate::harness::*;

const FIRST: Version = Version::new(1, 0);

#[tokio::test]
async fn a_handle_or_a_union_follows_the_latest_and_a_pinned_one_stays() {
    let server = TestServer::new().await;
    let (space, admin) = (server.space().await, server.local_space().await);
    let union = server.local().open_union([NAME]).await.unwrap();
    let pinned = space.switch(FIRST).await.unwrap();
    space.write(&tuple!["both"]).await.unwrap();
    let unnamed = admin.create_version(None, "").await.unwrap();
    let named = admin.create_version(Some(Version::new(2, 0)), "").await.unwrap();
    admin.create_version(None, "").await.unwrap();
    assert_eq!(admin.version(), Version::new(2, 1));

    space.write(&tuple!["latest"]).await.unwrap();
    assert_eq!((space.version(), pinned.version()), (Version::new(2, 1), FIRST));
    assert_eq!(union.count(&template![]).await, Ok(2));
    assert_eq!(contents(&unnamed).await, [tuple!["both"], tuple!["latest"]]);
    assert_eq!(
        [contents(&pinned).await, contents(&named).await],
        [[tuple!["both"]], [tuple!["both"]]]
    );
}

#[tokio::test]
async fn a_job_that_is_held_while_the_copy_is_made_is_neither_done_twice_nor_lost() {
    let server = TestServer::new().await;
    let (space, jobs) = (server.local_space().await, template!["job", Type::Int].first());
    space.write_all(&[tuple!["job", 1], tuple!["job", 2]]).await.unwrap();
    let (done, failed) = (space.begin().await.unwrap(), space.begin().await.unwrap());
    done.take(&jobs).await.unwrap().unwrap();
    failed.take(&jobs).await.unwrap().unwrap();
    space.create_version(None, "").await.unwrap();
    assert_eq!(space.take(&jobs).await, Ok(None));
    done.write(&tuple!["done", 1]).await.unwrap();
    done.commit().await.unwrap();
    failed.abort().await.unwrap();
    assert_eq!(contents(&space).await, [tuple!["job", 2], tuple!["done", 1]]);
}

#[tokio::test]
async fn waits_keep_their_order_and_what_is_reserved_for_them() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    let mut takers = Vec::new();
    for _ in 0..3 {
        takers.push(start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await);
    }
    space.write(&tuple![0]).await.unwrap();
    space.create_version(None, "").await.unwrap();
    space.write_all(&[tuple![1], tuple![2]]).await.unwrap();
    let taken = with_timeout(join_all(takers.into_iter().rev())).await;
    assert_eq!(tuples(taken.into_iter().flat_map(Result::unwrap)), [2, 1, 0].map(|n| tuple![n]));
    assert_eq!(contents(&space).await, []);
}

#[tokio::test]
async fn a_wait_gets_the_copy_of_a_tuple_that_a_pinned_transaction_holds() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    space.write(&tuple![1]).await.unwrap();
    let pinned = space.switch(FIRST).await.unwrap().begin().await.unwrap();
    pinned.take(&all).await.unwrap().unwrap();
    let waiter = start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await;
    space.create_version(None, "").await.unwrap();
    assert_eq!(tuples(waiter.await.unwrap()), [tuple![1]]);
    pinned.commit().await.unwrap();
}

#[tokio::test]
async fn a_watch_has_the_changes_of_each_version_while_that_was_the_latest() {
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let pinned = space.switch(FIRST).await.unwrap();
    let mut watch = space.watch(&template![], ChangeKind::ALL).await.unwrap();
    let mut pinned_watch = pinned.watch(&template![], ChangeKind::ALL).await.unwrap();
    space.write(&tuple![0]).await.unwrap();
    for number in 1..3 {
        space.create_version(Some(Version::new(number + 1, 0)), "").await.unwrap();
        pinned.create_version(Some(Version::new(1, number)), "not the latest").await.unwrap();
        pinned.write(&tuple!["old"]).await.unwrap();
        space.write(&tuple![number]).await.unwrap();
    }
    let _server = server.restart().await;
    for number in 0..3 {
        assert_eq!(change(&mut watch).await, (None, Some(tuple![number])));
    }
    for tuple in [tuple![0], tuple!["old"], tuple!["old"]] {
        assert_eq!(change(&mut pinned_watch).await, (None, Some(tuple)));
    }
}

#[tokio::test]
async fn an_iterator_keeps_its_snapshot() {
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let written = [tuple![1], tuple![2], tuple![3]];
    space.write_all(&written).await.unwrap();
    let mut entries = space.iter(&template![], 1).await.unwrap();
    space.create_version(None, "").await.unwrap();
    space.delete_all(&template![]).await.unwrap();
    for tuple in written {
        assert_eq!(tuples(entries.next_entry().await.unwrap()), [tuple]);
    }
}

#[tokio::test]
async fn going_back_to_an_older_version_aborts_transactions_and_gives_watches_a_gap() {
    let server = TestServer::new().await;
    let (space, old) = (server.local_space().await, template!["only old"]);
    space.write_all(&[tuple!["count", 1], tuple!["only old"]]).await.unwrap();
    space.create_version(None, "").await.unwrap();
    space.delete_all(&template![]).await.unwrap();
    let mut watch = space.watch(&template![], ChangeKind::ALL).await.unwrap();
    space.write(&tuple!["count", 5]).await.unwrap();
    let adding = space.begin().await.unwrap();
    adding.take(&template!["count", 5]).await.unwrap().unwrap();
    adding.write(&tuple!["count", 6]).await.unwrap();
    let waiter = start_and_suspend(&space, space.take_within(&old, TIMEOUT)).await;

    space.switch(FIRST).await.unwrap().create_version(None, "").await.unwrap();
    assert_eq!(kind(adding.commit().await), ErrorKind::Aborted);
    assert_eq!(tuples(waiter.await.unwrap()), [tuple!["only old"]]);
    assert_eq!(contents(&space).await, [tuple!["count", 1]]);
    assert_eq!(change(&mut watch).await, (None, Some(tuple!["count", 5])));
    assert!(matches!(with_timeout(watch.next()).await, Some(Ok(Event::Gap { .. }))));
    assert_eq!(change(&mut watch).await, (Some(tuple!["only old"]), None));
}
