//! Reads and takes that wait, and the order in which they are served.

use std::time::Duration;

use futures_util::future::join_all;
use rootcast_space::{Client, Type, template, tuple};

use crate::harness::*;

#[tokio::test]
async fn a_wait_ends_with_nothing_at_its_time_and_leaves_nothing_reserved() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    assert_eq!(space.take_within(&all, Duration::ZERO).await, Ok(None));
    assert_eq!(space.take_within(&all, Duration::from_millis(20)).await, Ok(None));
    space.write(&tuple![1]).await.unwrap();
    assert_eq!(tuples(space.take_within(&all, Duration::ZERO).await.unwrap()), [tuple![1]]);
}

#[tokio::test]
async fn takers_are_served_in_the_order_that_they_came_and_every_reader_sees_the_first() {
    let server = TestServer::new().await;
    let (space, numbers) = (server.space().await, template![Type::Int]);
    let (mut takers, mut readers) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        takers.push(start_and_suspend(&space, space.take_within(&numbers, Duration::MAX)).await);
        readers.push(start_and_suspend(&space, space.read_within(&numbers, TIMEOUT)).await);
    }
    let written = Vec::from_iter((0..5).map(|n| tuple![n]));
    space.write_all([&tuple!["other"]].into_iter().chain(&written)).await.unwrap();
    // The last in the queue polls first.
    let taken = with_timeout(join_all(takers.into_iter().rev())).await;
    assert_eq!(tuples(taken.into_iter().rev().flat_map(Result::unwrap)), written);
    for reader in readers {
        assert_eq!(tuples(reader.await.unwrap()), [tuple![0]]);
    }
}

#[tokio::test]
async fn takes_that_do_not_wait_do_not_jump_the_queue() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    let waiter = start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await;
    space.write_all(&[tuple![1], tuple![2]]).await.unwrap();
    assert_eq!(tuples(space.take_up_to(&all, 9).await.unwrap()), [tuple![2]]);
    let plain_take = start_and_suspend(&space, space.take(&all)).await;
    assert_eq!(tuples(waiter.await.unwrap()), [tuple![1]]);
    assert_eq!(plain_take.await, Ok(None));
}

#[tokio::test]
async fn an_update_leaves_a_tuple_to_its_waiter_for_as_long_as_it_matches() {
    let server = TestServer::new().await;
    let (space, numbers, all) = (server.space().await, template![Type::Int], template![]);
    for (updated, is_for_first) in [(tuple![2], true), (tuple!["two"], false)] {
        let first = start_and_suspend(&space, space.take_within(&numbers, TIMEOUT)).await;
        let second = start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await;
        space.update(space.write(&tuple![1]).await.unwrap(), &updated).await.unwrap();
        let (served, waiting) = if is_for_first { (first, second) } else { (second, first) };
        let waiting = start_and_suspend(&space, waiting).await;
        assert_eq!(tuples(served.await.unwrap()), [updated]);
        space.write(&tuple![3]).await.unwrap();
        assert_eq!(tuples(waiting.await.unwrap()), [tuple![3]]);
    }
}

#[tokio::test]
async fn what_was_reserved_for_a_dead_or_cancelled_waiter_goes_to_the_next() {
    let server = TestServer::new().await;
    let (node, space, all) = (server.guest().await, server.space().await, template![]);
    let crashing = Client::new(&node).open(NAME).await.unwrap();
    let _dead = start_and_suspend(&crashing, crashing.take_within(&all, TIMEOUT)).await;
    let cancelled = start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await;
    let next = start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await;
    node.abort().await;
    space.write(&tuple![1]).await.unwrap();
    drop(cancelled);
    assert_eq!(tuples(next.await.unwrap()), [tuple![1]]);
    assert_eq!(contents(&space).await, []);
}

#[tokio::test]
async fn a_wait_goes_on_across_a_restart_of_its_host() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    let waiter = start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await;
    let _server = server.restart().await;
    space.write(&tuple![1]).await.unwrap();
    assert_eq!(tuples(waiter.await.unwrap()), [tuple![1]]);
}
