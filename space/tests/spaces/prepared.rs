//! The prepared transactions in which `Union::hold` holds its tuples.

use std::future::pending;

use rootcast_space::{Client, ErrorKind, HeldTuples, Space, Union, template, tuple};

use crate::harness::*;

/// Holds the three oldest of four tuples.
async fn hold_three(space: &Space) -> HeldTuples {
    space.write_all(&[tuple![1], tuple![2], tuple![3], tuple![4]]).await.unwrap();
    let (union, oldest) = (Union::from_iter([space.clone()]), template![].first());
    union.hold(&oldest, 3, None, pending()).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_restart_frees_only_what_was_released_also_in_a_new_version() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let held = hold_three(&space).await;
    held.transaction.release(&[held.entries[2].id()]).await.unwrap();
    space.create_version(None, "").await.unwrap();
    let server = server.restart().await;

    let (copy, released) = (server.space().await, [tuple![3], tuple![4]]);
    let other = copy.begin().await.unwrap();
    assert_eq!(tuples(other.take_all(&template![]).await.unwrap()), released);
    other.abort().await.unwrap();
    held.transaction.commit().await.unwrap();
    assert_eq!(contents(&copy).await, released);
}

#[tokio::test]
async fn the_tuples_of_an_aborted_transaction_stay_free_after_a_restart() {
    let server = TestServer::new().await;
    hold_three(&server.space().await).await.transaction.abort().await.unwrap();
    let server = server.restart().await;
    assert_eq!(server.space().await.take_all(&template![]).await.unwrap().len(), 4);
}

#[tokio::test]
async fn a_restored_transaction_ends_with_its_lease_if_its_client_has_gone() {
    let server = TestServer::new().await;
    let guest = server.guest().await;
    let space = Client::new(&guest).open(NAME).await.unwrap();
    let _held = hold_three(&space).await;
    guest.abort().await;
    let server = server.restart().await;
    let taken = server.space().await.take_within(&template![1], TIMEOUT).await.unwrap();
    assert_eq!(tuples(taken), [tuple![1]]);
}

#[tokio::test]
async fn a_release_outside_the_transaction_fails() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let held = hold_three(&space).await;
    assert_eq!(kind(space.release(&[held.entries[0].id()]).await), ErrorKind::Aborted);
}

#[tokio::test]
async fn a_prepared_transaction_takes_nothing_more() {
    let server = TestServer::new().await;
    let held = hold_three(&server.space().await).await;
    assert_eq!(kind(held.transaction.take(&template![]).await), ErrorKind::Invalid);
}
