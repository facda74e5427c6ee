//! A lock's holder, its lease and its fencing number.

use std::time::Duration;

use futures_util::future::try_join_all;
use rootcast_space::{ErrorKind, template};

use crate::harness::*;

#[tokio::test]
async fn a_lock_has_one_holder_and_each_has_a_higher_fencing_number() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let tries = try_join_all((0..8).map(|_| space.try_lock("a", TIMEOUT))).await.unwrap();
    let [first] = <[_; 1]>::try_from(Vec::from_iter(tries.into_iter().flatten())).unwrap();
    assert!(space.try_lock("b", TIMEOUT).await.unwrap().is_some());

    let waiter = start_and_suspend(&space, space.lock("a", TIMEOUT * 2)).await;
    let number = first.fencing_number();
    first.release().await.unwrap();
    let second = with_timeout(waiter).await.unwrap();
    assert!(second.is_held() && second.fencing_number() > number);
    drop(second);
    assert!(with_timeout(space.lock("a", TIMEOUT)).await.is_ok());
    assert_eq!(kind(space.try_lock("c", Duration::from_millis(999)).await), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_holder_keeps_its_lock_past_its_lease_and_learns_that_it_is_gone() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let lock = space.lock("a", LEASE * 2).await.unwrap();
    assert!(tokio::time::timeout(LEASE * 3, space.lock("a", LEASE)).await.is_err());
    assert!(lock.is_held());
    space.delete(&template!["lock", "a"]).await.unwrap();
    with_timeout(lock.lost()).await;
    assert!(!lock.is_held());
}

#[tokio::test]
async fn a_holder_that_cannot_renew_gives_up_before_another_gets_the_lock() {
    let server = TestServer::new().await;
    let node = server.guest().await;
    let space = rootcast_space::Client::new(&node).open(NAME).await.unwrap();
    let first = space.lock("a", LEASE).await.unwrap();
    node.abort().await;
    let second = with_timeout(server.space().await.lock("a", LEASE)).await.unwrap();
    assert!(!first.is_held() && second.fencing_number() > first.fencing_number());
}
