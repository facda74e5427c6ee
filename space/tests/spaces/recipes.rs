//! The recipes for counters and keys in `docs/spaces.md`.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;
use rootcast::{BlockingNode, Node};
use rootcast_space::{ChangeKind, Client, Error, Event, Host, Space, Store, Type, template, tuple};

use crate::harness::*;

async fn add_one(space: &Space) -> Result<(), Error> {
    let transaction = space.begin().await?;
    if let Some(old) = transaction.take_within(&template!["visits", Type::Int], TIMEOUT).await? {
        let visits = old.get(1).and_then(|field| field.as_i64()).unwrap_or(0);
        transaction.write(&tuple!["visits", visits + 1]).await?;
    }
    transaction.commit().await
}

#[tokio::test]
async fn a_key_is_created_once_loses_no_change_and_is_mirrored() {
    let server = TestServer::new().await;
    let (space, keys) = (server.space().await, template!["visits", Type::Int]);
    let visit =
        async || space.write_unless(&tuple!["visits", 0], &keys).await.and(add_one(&space).await);
    let mut watch = space.watch(&keys, ChangeKind::ALL).await.unwrap();
    with_timeout(try_join_all((0..4).map(|_| visit()))).await.unwrap();
    let entries = space.read_all(&keys).await.unwrap();
    let mut copy = BTreeMap::from_iter(entries.iter().map(|it| (it.id(), it.tuple().clone())));
    with_timeout(try_join_all((0..4).map(|_| visit()))).await.unwrap();
    assert_eq!(contents(&space).await, [tuple!["visits", 8]]);

    // The first write, and a take and a write for each visit.
    for _ in 0..17 {
        let change = next_change(&mut watch).await;
        match change.after() {
            Some(tuple) => copy.insert(change.id(), tuple.clone()),
            None => copy.remove(&change.id()),
        };
    }
    assert_eq!(Vec::from_iter(copy.into_values()), [tuple!["visits", 8]]);
}

#[test]
fn a_program_without_async_waits_for_a_watch_with_a_limit() {
    let folder = tempfile::tempdir().unwrap();
    let bus = BlockingNode::start(Node::builder().listen("127.0.0.1:0")).unwrap();
    let host = Host::builder(Store::open(&folder).unwrap()).space(NAME);
    let _host = bus.wait(host.start(bus.node())).unwrap().unwrap();
    let space = bus.wait(Client::new(bus.node()).open(NAME)).unwrap().unwrap();
    let mut watch = bus.wait(space.watch(&template![], ChangeKind::ALL)).unwrap().unwrap();
    let mut next = |limit| bus.wait(async { tokio::time::timeout(limit, watch.next()).await });
    assert!(next(Duration::ZERO).unwrap().is_err());
    bus.wait(space.write(&tuple![1])).unwrap().unwrap();
    assert!(matches!(next(TIMEOUT), Ok(Ok(Some(Ok(Event::Change(_)))))));
}
