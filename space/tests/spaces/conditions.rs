//! Writes and updates that depend on what the space holds.

use futures_util::future::try_join_all;
use rootcast_space::{ErrorKind, Match, Type, template, tuple};

use crate::harness::*;

#[tokio::test]
async fn of_many_writes_with_one_condition_one_takes_effect() {
    let server = TestServer::new().await;
    let space = server.space().await;
    // Enough that a condition with no index needs a scan.
    space.write_all(&Vec::from_iter((0..5000).map(|n| tuple!["other", n]))).await.unwrap();
    let conditions = [("a", template!["a", Type::Int]), ("b", template![Match::glob("b*"), 1])];
    for (key, condition) in conditions {
        let tuple = tuple![key, 1];
        let ids = try_join_all((0..8).map(|_| space.write_unless(&tuple, &condition))).await;
        assert_eq!(ids.unwrap().into_iter().flatten().count(), 1);
        assert_eq!(space.count(&condition).await, Ok(1));
    }
}

#[tokio::test]
async fn a_tuple_that_a_transaction_has_taken_still_counts() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    space.write(&tuple![1]).await.unwrap();
    let open = space.begin().await.unwrap();
    open.take(&all).await.unwrap().unwrap();
    assert_eq!(space.write_unless(&tuple![2], &all).await, Ok(None));
    assert_eq!(kind(open.write_unless(&tuple![2], &all).await), ErrorKind::Invalid);
    open.commit().await.unwrap();
    assert!(space.write_unless(&tuple![2], &all).await.unwrap().is_some());
}

#[tokio::test]
async fn no_update_that_compares_first_is_lost() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    let id = space.write(&tuple![0]).await.unwrap();
    let add_one = async || loop {
        let old = space.read(&all).await?.unwrap().get(0).unwrap().as_i64().unwrap();
        if space.update_if(id, &tuple![old + 1], &template![old]).await? {
            return Ok::<_, rootcast_space::Error>(());
        }
    };
    with_timeout(try_join_all((0..8).map(|_| add_one()))).await.unwrap();
    assert_eq!(space.update_if(id, &tuple![0], &template![7]).await, Ok(false));
    assert_eq!(contents(&space).await, [tuple![8]]);
}
