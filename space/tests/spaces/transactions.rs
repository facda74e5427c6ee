//! Transactions, and their level of isolation: read committed.

use std::time::Duration;

use futures_util::FutureExt;
use rootcast_space::{Client, ErrorKind, Right, Space, Template, template, tuple};

use crate::harness::*;

#[tokio::test]
async fn others_see_nothing_before_the_commit_and_all_after_it() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let before = [tuple!["taken"], tuple!["old"]];
    let ids = space.write_all(&before).await.unwrap();
    for commits in [false, true] {
        let own = space.begin().await.unwrap();
        own.take(&template!["taken"]).await.unwrap().unwrap();
        own.update(ids[1], &tuple!["updated"]).await.unwrap();
        let new = own.write_all(&[tuple!["draft"], tuple!["passing"]]).await.unwrap();
        assert_eq!(own.update(new[0], &tuple!["written"]).await, Ok(true));
        assert_eq!(own.delete_all(&template!["passing"]).await, Ok(1));
        assert_eq!(own.read(&Template::by_id(ids[0])).await, Ok(None));
        let after = [tuple!["updated"], tuple!["written"]];
        assert_eq!(contents(&own).await, after);
        assert_eq!(contents(&space).await, before);
        if commits { own.commit().await } else { own.abort().await }.unwrap();
        assert_eq!(&contents(&space).await, if commits { &after } else { &before });
    }
}

#[tokio::test]
async fn a_read_is_not_repeatable_as_it_sees_each_commit() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let id = space.write(&tuple![1]).await.unwrap();
    let own = space.begin().await.unwrap();
    assert_eq!(contents(&own).await, [tuple![1]]);
    assert_eq!(space.update(id, &tuple![2]).await, Ok(true));
    space.write(&tuple![3]).await.unwrap();
    assert_eq!(contents(&own).await, [tuple![2], tuple![3]]);
    own.commit().await.unwrap();
}

#[tokio::test]
async fn what_a_transaction_holds_is_skipped_and_only_an_update_of_it_waits() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    let id = space.write(&tuple!["held"]).await.unwrap();
    let (own, other) = (space.begin().await.unwrap(), space.begin().await.unwrap());
    own.update(id, &tuple!["first"]).await.unwrap();
    assert_eq!(other.take(&all).await, Ok(None));
    assert_eq!(space.delete_all(&all).await, Ok(0));
    space.write(&tuple!["unrelated"]).await.unwrap();
    assert_eq!(tuples(space.take_all(&all).await.unwrap()), [tuple!["unrelated"]]);

    let second = tuple!["second"];
    let short_timeout =
        server.local().with_timeout(Duration::from_millis(50)).open(NAME).await.unwrap();
    assert_eq!(kind(short_timeout.update(id, &second).await), ErrorKind::Locked);
    let update = start_and_suspend(&space, space.update(id, &second)).await;
    own.commit().await.unwrap();
    assert_eq!(update.await, Ok(true));
    assert_eq!(contents(&space).await, [second]);
}

#[tokio::test]
async fn taking_and_writing_back_loses_no_increment() {
    let server = TestServer::new().await;
    let space = server.space().await;
    space.write(&tuple![""]).await.unwrap();
    let count = async || {
        for _ in 0..10 {
            let own = space.begin().await.unwrap();
            let counter = own.take_within(&template![], TIMEOUT).await.unwrap().unwrap();
            let marks = counter.get(0).unwrap().to_string().replace('"', "") + "|";
            own.write(&tuple![&marks]).await.unwrap();
            own.commit().await.unwrap();
        }
    };
    tokio::join!(count(), count(), count());
    assert_eq!(contents(&space).await, [tuple![&"|".repeat(30)]]);
}

#[tokio::test]
async fn a_transaction_whose_client_dies_is_aborted_and_an_idle_one_is_not() {
    let server = TestServer::with(|host| host.lease(LEASE)).await;
    let (node, space) = (server.guest().await, server.space().await);
    space.write(&tuple!["job"]).await.unwrap();
    let idle = space.begin().await.unwrap();
    let crashing = Client::new(&node).open(NAME).await.unwrap().begin().await.unwrap();
    crashing.take(&template!["job"]).await.unwrap().unwrap();
    crashing.write(&tuple!["half done"]).await.unwrap();
    node.abort().await;
    assert!(gets_job(&space).await);
    assert_eq!(contents(&space).await, []);
    idle.commit().await.unwrap();
}

async fn gets_job(space: &Space) -> bool {
    space.take_within(&template!["job"], TIMEOUT).await.unwrap().is_some()
}

#[tokio::test]
async fn a_transaction_that_is_dropped_or_whose_host_restarts_is_aborted() {
    let server = TestServer::with(|host| host.lease(TIMEOUT * 2)).await;
    let space = server.space().await;
    space.write_all(&[tuple!["job"], tuple!["kept"]]).await.unwrap();
    space.begin().await.unwrap().take(&template!["job"]).await.unwrap().unwrap();
    assert!(gets_job(&space).await);

    let own = space.begin().await.unwrap();
    own.take(&template!["kept"]).await.unwrap().unwrap();
    let _server = server.restart().await;
    assert_eq!(kind(own.write(&tuple![1]).await), ErrorKind::Aborted);
    assert_eq!(kind(own.commit().await), ErrorKind::Aborted);
    assert_eq!(contents(&space).await, [tuple!["kept"]]);
}

#[tokio::test]
async fn a_take_that_nobody_saw_is_never_committed() {
    let server = TestServer::new().await;
    let space = server.space().await;
    space.write(&tuple!["job"]).await.unwrap();
    let (own, all) = (space.begin().await.unwrap(), template![]);
    let mut take = Box::pin(own.take(&all));
    assert!(take.as_mut().now_or_never().is_none());
    with_timeout(async { while own.count(&all).await.unwrap() > 0 {} }).await;
    drop(take);
    assert_eq!(kind(own.commit().await), ErrorKind::Aborted);
    assert!(gets_job(&space).await);
}

#[tokio::test]
async fn released_tuples_stay_as_they_were_and_are_free_before_the_commit() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    let written = [1, 2, 3, 4].map(|n| tuple![n].with_ttl(TIMEOUT * 10));
    let ids = space.write_all(&written).await.unwrap();
    let own = space.begin().await.unwrap();
    assert_eq!(own.take_up_to(&all, 9).await.unwrap().len(), 4);
    let waiter = start_and_suspend(&space, space.take_within(&all, TIMEOUT)).await;
    assert_eq!(kind(own.release(&[ids[0], 99.into()]).await), ErrorKind::NotFound);
    own.release(&[ids[3], ids[1], ids[2], ids[2]]).await.unwrap();
    assert_eq!(waiter.await.unwrap().unwrap().id(), ids[1]);
    own.commit().await.unwrap();

    let left = space.read_all(&all).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|it| it.id())), ids[2..]);
    assert!(left.iter().all(|it| it.ttl() > Some(TIMEOUT)));
    let last = space.activity(0).await.unwrap().into_iter().rev().nth(1).unwrap();
    assert_eq!((last.count(), last.tuple()), (1, Some(tuple![1])));
}

#[tokio::test]
async fn a_release_keeps_the_write_or_update_that_came_before_the_take() {
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let old = space.write(&tuple!["old"]).await.unwrap();
    let own = space.begin().await.unwrap();
    own.update(old, &tuple!["updated"]).await.unwrap();
    let new = own.write(&tuple!["new"]).await.unwrap();
    assert_eq!(own.take_all(&template![]).await.unwrap().len(), 2);
    own.release(&[old, new]).await.unwrap();
    assert_eq!(space.take(&template![]).await, Ok(None));
    own.commit().await.unwrap();
    assert_eq!(contents(&space).await, [tuple!["updated"], tuple!["new"]]);
}

#[tokio::test]
async fn paging_misses_no_tuple_whose_transaction_commits_after_a_page_has_passed_it() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    let late = space.begin().await.unwrap();
    let [first, second] = late.write_all(&[tuple![1], tuple![2]]).await.unwrap()[..] else {
        panic!("two")
    };
    let ids = space.write_all(&[tuple![3], tuple![4]]).await.unwrap();
    assert_eq!(tuples(space.page(&all, None, 1).await.unwrap()), [tuple![3]]);
    space.create_version(None, "").await.unwrap();
    late.commit().await.unwrap();
    space.write(&tuple![5]).await.unwrap();
    space.create_version(None, "").await.unwrap();
    let _server = server.restart().await;

    let (mut after, mut seen) = (ids[0], Vec::new());
    while let Some(entry) = space.page(&all, Some(after), 1).await.unwrap().pop() {
        after = entry.id();
        seen.push(entry);
    }
    assert_eq!((seen[1].id(), seen[2].id()), (first, second));
    assert_eq!(tuples(seen), [4, 1, 2, 5].map(|n| tuple![n]));
    assert_eq!(
        tuples(space.page(&all, None, 9).await.unwrap()),
        [3, 4, 1, 2, 5].map(|n| tuple![n])
    );
    assert_eq!(tuples(space.page(&template![2], None, 9).await.unwrap()), [tuple![2]]);
    space.delete(&Template::by_id(first)).await.unwrap();
    assert_eq!(tuples(space.page(&all, Some(first), 9).await.unwrap()), [tuple![2], tuple![5]]);
}

#[tokio::test]
async fn a_commit_does_not_bring_back_what_has_expired() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let own = space.begin().await.unwrap();
    let id = space.write(&tuple![1].with_ttl(Duration::from_millis(200))).await.unwrap();
    own.update(id, &tuple![2].with_ttl(TIMEOUT)).await.unwrap();
    with_timeout(async { while space.count(&template![]).await.unwrap() > 0 {} }).await;
    own.commit().await.unwrap();
    assert_eq!(contents(&space).await, []);
}

#[tokio::test]
async fn what_an_abort_could_not_undo_is_refused_and_the_transaction_goes_on() {
    let server = TestServer::new().await;
    let space = server.local().with_user("ada", "ada's").open(NAME).await.unwrap();
    let own = space.begin().await.unwrap();
    let refused = [
        kind(own.begin().await),
        kind(own.switch(space.version()).await),
        kind(own.create_version(None, "").await),
        kind(Space::clone(&own).describe("text").await),
        kind(own.grant("ada", Right::Read).await),
        kind(own.revoke("ada", Right::Create).await),
        kind(own.remove_user("bo").await),
        kind(own.set_password("ada", "new").await),
    ];
    assert_eq!(refused, [ErrorKind::Invalid; 8]);
    own.write(&tuple![1]).await.unwrap();
    own.commit().await.unwrap();
    assert_eq!(contents(&space).await, [tuple![1]]);
}
