//! The prepared transactions in which the command holds its tuples.

use std::future::pending;

use rootcast_space::{
    Client, ErrorKind, Space, Union,
    patient::{self, Held},
    template, tuple,
};

use crate::site::{NAME, PATIENCE, Site, contents, kind, tuples};

/// Holds the three oldest of four tuples.
async fn hold_three(space: &Space) -> Held {
    space.write_all(&[tuple![1], tuple![2], tuple![3], tuple![4]]).await.unwrap();
    let (union, oldest) = (Union::from_iter([space.clone()]), template![].first());
    patient::hold(&union, &oldest, 3, None, pending()).await.unwrap().unwrap()
}

#[tokio::test]
async fn a_restart_frees_only_what_was_released_also_in_a_new_version() {
    let site = Site::new().await;
    let space = site.space().await;
    let held = hold_three(&space).await;
    held.transaction.release(&[held.entries[2].id()]).await.unwrap();
    space.create_version(None, "").await.unwrap();
    let site = site.restart().await;

    let (copy, released) = (site.space().await, [tuple![3], tuple![4]]);
    let other = copy.begin().await.unwrap();
    assert_eq!(tuples(other.take_all(&template![]).await.unwrap()), released);
    other.abort().await.unwrap();
    held.transaction.commit().await.unwrap();
    assert_eq!(contents(&copy).await, released);
}

#[tokio::test]
async fn what_was_given_back_stays_free_after_a_restart() {
    let site = Site::new().await;
    hold_three(&site.space().await).await.transaction.abort().await.unwrap();
    let site = site.restart().await;
    assert_eq!(site.space().await.take_all(&template![]).await.unwrap().len(), 4);
}

#[tokio::test]
async fn a_restored_transaction_ends_with_its_lease_if_its_client_has_gone() {
    let site = Site::new().await;
    let guest = site.guest().await;
    let space = Client::new(&guest).open(NAME).await.unwrap();
    let _held = hold_three(&space).await;
    guest.abort().await;
    let site = site.restart().await;
    let taken = site.space().await.take_within(&template![1], PATIENCE).await.unwrap();
    assert_eq!(tuples(taken), [tuple![1]]);
}

#[tokio::test]
async fn a_prepared_transaction_takes_nothing_more() {
    let site = Site::new().await;
    let held = hold_three(&site.space().await).await;
    assert_eq!(kind(held.transaction.take(&template![]).await), ErrorKind::Invalid);
}
