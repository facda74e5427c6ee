//! Each operation, from one client to another.

use std::time::Duration;

use rootcast_space::{
    ChangeKind, ErrorKind, Match, Operation, Template, Type, Version, template, tuple,
};

use crate::harness::*;

#[tokio::test]
async fn a_job_goes_from_a_master_to_a_worker_and_its_result_comes_back() {
    let server = TestServer::new().await;
    let (master, worker) = (server.space().await, server.space().await);
    let mut watch = master.watch(&template![], ChangeKind::ALL).await.unwrap();
    let working = async {
        let transaction = worker.begin().await.unwrap();
        let job = transaction.take_within(&template!["job", Type::Int], TIMEOUT).await;
        let number = job.unwrap().unwrap().get(1).unwrap().to_string();
        transaction.write(&tuple!["done", &number]).await.unwrap();
        assert_eq!(master.count(&template!["job", 7]).await, Ok(1));
        transaction.commit().await.unwrap();
    };
    let job = tuple!["job", 7];
    let (id, ()) = tokio::join!(master.write(&job), working);
    assert_eq!(master.read(&Template::by_id(id.unwrap())).await, Ok(None));

    for kind in [ChangeKind::Write, ChangeKind::Delete, ChangeKind::Write] {
        let change = next_change(&mut watch).await;
        assert_eq!(change.kind(), kind);
    }
    let mut all = master.iter(&template![], 1).await.unwrap();
    assert_eq!(*all.next_entry().await.unwrap().unwrap(), tuple!["done", "7"]);
    assert_eq!(all.next_entry().await, Ok(None));
    server.host.shutdown().await;
    rootcast_space::Store::open(&server.folder).unwrap();
}

#[tokio::test]
async fn updates_takes_and_deletes_touch_just_what_they_are_for() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let ids = space.write_all(&Vec::from_iter((0..8).map(|n| tuple!["n", n]))).await.unwrap();
    assert_eq!(space.update(ids[0], &tuple!["kept"]).await, Ok(true));
    let numbers = template!["n", Type::Int];
    assert_eq!(space.take(&numbers.clone().first()).await.unwrap().unwrap().id(), ids[1]);
    assert_eq!(space.update(ids[1], &tuple!["gone"]).await, Ok(false));
    assert_eq!(space.take_up_to(&numbers, 0).await, Ok(vec![]));
    assert_eq!(tuples(space.take_up_to(&numbers, 1).await.unwrap()), [tuple!["n", 2]]);
    assert_eq!(space.delete(&Template::by_id(ids[3])).await, Ok(true));
    assert_eq!(space.delete(&Template::by_id(ids[3])).await, Ok(false));
    assert_eq!(space.delete_all(&template!["n", Match::at_least(6)]).await, Ok(2));
    assert_eq!(tuples(space.take_all(&numbers).await.unwrap()), [tuple!["n", 4], tuple!["n", 5]]);
    assert_eq!(contents(&space).await, [tuple!["kept"]]);

    let _server = server.restart().await;
    assert!(space.write(&tuple![1]).await.unwrap() > ids[7], "an id was given twice");
}

#[tokio::test]
async fn delete_only_removes_the_one_match_and_none_of_several() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    space.write_all(&[tuple![1], tuple![2], tuple![3]]).await.unwrap();
    let error = space.delete_only(&all).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SeveralMatches);
    assert_eq!(error.to_string(), "3 tuples match, so none was removed");
    assert_eq!(space.delete_only(&template![2]).await, Ok(true));
    assert_eq!(space.delete_only(&template![2]).await, Ok(false));

    let worker = space.begin().await.unwrap();
    worker.take(&template![1]).await.unwrap().unwrap();
    assert_eq!(kind(space.delete_only(&all).await), ErrorKind::SeveralMatches);
    let held = template![1];
    let deleting = start_and_suspend(&space, space.delete_only(&held)).await;
    worker.abort().await.unwrap();
    assert_eq!(deleting.await, Ok(true));
    assert_eq!(contents(&space).await, [tuple![3]]);
}

#[tokio::test]
async fn an_iterator_shows_the_space_as_it_was_until_its_host_restarts() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let written = Vec::from_iter((0..50).map(|n| tuple![n]));
    let ids = space.write_all(&written).await.unwrap();
    let mut all = space.iter(&template![], 7).await.unwrap();
    let mut cut_off = space.iter(&template![], 1).await.unwrap();
    space.update(ids[20], &tuple!["changed"]).await.unwrap();
    assert_eq!(space.delete_all(&template![Type::Int]).await, Ok(49));
    space.write(&tuple!["late"]).await.unwrap();
    for tuple in written {
        assert_eq!(*all.next_entry().await.unwrap().unwrap(), tuple);
    }
    assert_eq!(all.next_entry().await, Ok(None));

    let _server = server.restart().await;
    assert_eq!(*cut_off.next_entry().await.unwrap().unwrap(), tuple![0]);
    assert_eq!(kind(cut_off.next_entry().await), ErrorKind::Aborted);
}

#[tokio::test]
async fn an_idle_iterator_outlives_the_lease_though_its_host_was_away_when_it_was_made() {
    let server = TestServer::new().await;
    let space = server.space().await;
    space.write_all(&[tuple![1], tuple![2]]).await.unwrap();
    let (stopped, everything) = (server.stop().await, template![]);
    let mut opening = Box::pin(space.iter(&everything, 1));
    // Past a first renewal, which then gets to the host before this call does.
    tokio::time::timeout(LEASE * 3 / 5, &mut opening).await.unwrap_err();
    let _server = TestServer::resume(stopped).await;
    tokio::time::sleep(LEASE / 8).await;
    let mut all = opening.await.unwrap();
    tokio::time::sleep(LEASE * 9 / 8).await;
    all.next_entry().await.unwrap();
    assert_eq!(*all.next_entry().await.unwrap().unwrap(), tuple![2]);
}

#[tokio::test]
async fn a_tuple_expires_across_a_restart_and_that_is_a_delete() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let mut deletes = space.watch(&template![], &[ChangeKind::Delete]).await.unwrap();
    let lasting = space.write(&tuple!["lasting"].with_ttl(TIMEOUT * 10)).await.unwrap();
    space.update(lasting, &tuple!["updated"]).await.unwrap();
    space.write(&tuple!["at once"].with_ttl(Duration::ZERO)).await.unwrap();
    assert_eq!(space.take(&template!["at once"]).await, Ok(None));
    space.write(&tuple!["brief"].with_ttl(Duration::from_millis(300))).await.unwrap();

    let _server = server.restart().await;
    assert_eq!(change(&mut deletes).await, (Some(tuple!["at once"]), None));
    assert_eq!(change(&mut deletes).await, (Some(tuple!["brief"]), None));
    let [left] = &contents(&space).await[..] else { panic!("one should be left") };
    assert!((TIMEOUT..TIMEOUT * 10).contains(&left.ttl().unwrap()));
}

#[tokio::test]
async fn a_version_starts_as_a_copy_and_then_goes_its_own_way() {
    let server = TestServer::new().await;
    let (anybody, ada) = (server.local(), server.local().with_user("ada", "pw"));
    let first = ada.open(NAME).await.unwrap().switch(Version::new(1, 0)).await.unwrap();
    let id = first.write(&tuple!["both"]).await.unwrap();
    let second = first.create_version(None, "draft").await.unwrap();
    assert_eq!((first.version(), second.version()), (Version::new(1, 0), Version::new(1, 1)));
    first.write(&tuple!["old"]).await.unwrap();
    assert_eq!(second.update(id, &tuple!["new"]).await, Ok(true));
    assert_eq!(contents(&first).await, [tuple!["both"], tuple!["old"]]);
    second.describe("final").await.unwrap();

    let latest = anybody.open(NAME).await.unwrap();
    assert_eq!(contents(&latest).await, [tuple!["new"]]);
    latest.create_version("1.10".parse().ok(), "").await.unwrap();
    latest.create_version("1.9".parse().ok(), "").await.unwrap();
    assert_eq!(anybody.open(NAME).await.unwrap().version(), Version::new(1, 10));
    assert_eq!(contents(&latest.switch(first.version()).await.unwrap()).await.len(), 2);
    let all = first.versions().await.unwrap().into_iter().map(|it| it.version().to_string());
    assert_eq!(Vec::from_iter(all), ["1.0", "1.1", "1.9", "1.10"]);
    let [own] = &first.own_versions().await.unwrap()[..] else { panic!("ada made one") };
    assert_eq!((own.author(), own.description()), (Some("ada"), "final"));

    assert_eq!(kind(first.create_version("1.1".parse().ok(), "").await), ErrorKind::Exists);
    assert_eq!(kind(first.create_version("0.1".parse().ok(), "").await), ErrorKind::Invalid);
    assert_eq!(kind(first.switch(Version::new(2, 0)).await), ErrorKind::NotFound);
    let last = first.create_version(Some(Version::new(u32::MAX, u32::MAX)), "").await.unwrap();
    assert_eq!(kind(last.create_version(None, "").await), ErrorKind::Exists);
}

#[tokio::test]
async fn signatures_and_activity_show_only_what_is_committed() {
    let server = TestServer::new().await;
    let space = server.space().await;
    space.write_all(&[tuple![true], tuple!["a", 1], tuple![Type::String, 2]]).await.unwrap();
    let open = space.begin().await.unwrap();
    open.take(&template![true]).await.unwrap();
    let signatures = space.signatures().await.unwrap();
    let shapes = Vec::from_iter(signatures.iter().map(|it| (it.types(), it.count())));
    assert_eq!(shapes, [(&[Type::String, Type::Int][..], 2), (&[Type::Bool][..], 1)]);

    let [write] = &space.activity(0).await.unwrap()[..] else { panic!("there was one") };
    assert_eq!((write.operation(), write.count()), (Operation::Write, 3));
    open.commit().await.unwrap();
    let [take] = &space.activity(write.number()).await.unwrap()[..] else { panic!("one more") };
    assert_eq!((take.operation(), take.tuple()), (Operation::Take, Some(tuple![true])));
}
