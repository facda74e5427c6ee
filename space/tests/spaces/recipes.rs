//! The recipes for locks, leases and keys in `docs/spaces.md`.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;
use rootcast::{BlockingNode, Node};
use rootcast_space::{
    ChangeKind, Client, Error, Event, Host, Space, Store, Template, TupleId, Type, template, tuple,
};

use crate::harness::*;

async fn try_lock(space: &Space, name: &str, ttl: Duration) -> Result<Option<TupleId>, Error> {
    let id = space.write(&tuple!["lock", name].with_ttl(ttl)).await?;
    let oldest = space.read(&template!["lock", name].first()).await?;
    if oldest.is_some_and(|oldest| oldest.id() == id) {
        return Ok(Some(id));
    }
    space.delete(&Template::by_id(id)).await?;
    Ok(None)
}

async fn create_once(space: &Space) -> Result<(), Error> {
    if let Some(lock) = try_lock(space, "visits", TIMEOUT).await? {
        if space.read(&template!["visits", Type::Int]).await?.is_none() {
            space.write(&tuple!["visits", 0]).await?;
        }
        space.delete(&Template::by_id(lock)).await?;
    }
    Ok(())
}

async fn add_one(space: &Space) -> Result<(), Error> {
    let transaction = space.begin().await?;
    if let Some(old) = transaction.take_within(&template!["visits", Type::Int], TIMEOUT).await? {
        let visits = old.get(1).and_then(|field| field.as_i64()).unwrap_or(0);
        transaction.write(&tuple!["visits", visits + 1]).await?;
    }
    transaction.commit().await
}

#[tokio::test]
async fn a_lock_has_one_holder_whose_id_rises_and_who_learns_of_its_loss() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let tries = try_join_all((0..8).map(|_| try_lock(&space, "a", TIMEOUT))).await.unwrap();
    let [id] = Vec::from_iter(tries.into_iter().flatten())[..] else { panic!("not one holder") };
    let renewal = tuple!["lock", "a"].with_ttl(Duration::from_millis(1));
    let mut watch = space.watch(&template![], &[ChangeKind::Delete]).await.unwrap();
    assert_eq!(space.update(id, &renewal).await, Ok(true));
    with_timeout(watch.next()).await.unwrap().unwrap();
    assert!(try_lock(&space, "a", TIMEOUT).await.unwrap() > Some(id));
    assert_eq!(space.update(id, &renewal).await, Ok(false));
}

#[tokio::test]
async fn a_key_is_created_once_loses_no_change_and_is_mirrored() {
    let server = TestServer::new().await;
    let (space, keys) = (server.space().await, template!["visits", Type::Int]);
    let visit = async || create_once(&space).await.and(add_one(&space).await);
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
