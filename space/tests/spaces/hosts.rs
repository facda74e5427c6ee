//! Several hosts: finding, creating and listing spaces, one host for a name, and unions.

use std::{collections::BTreeSet, time::Duration};

use rootcast_space::{ErrorKind, Host, Store, template, tuple};

use crate::harness::*;

async fn another_host(server: &TestServer, name: &str) -> TestServer {
    TestServer::start(Some(&server.node), tempfile::tempdir().unwrap(), |host| host.space(name))
        .await
}

#[tokio::test]
async fn a_space_is_created_on_the_host_that_is_named_and_only_once_in_a_cluster() {
    let first = TestServer::new().await;
    let (second, client) = (another_host(&first, "a").await, first.client().await);
    let (one, two) = (first.node.id(), second.node.id());
    client.create(two, "b").await.unwrap().write(&tuple![1]).await.unwrap();
    assert_eq!(kind(client.create(two, "b").await), ErrorKind::Exists);
    assert_eq!(kind(client.create(one, "b").await), ErrorKind::SeveralHosts);

    let _second = second.restart().await;
    let listed = client.list().await.unwrap();
    let listed = Vec::from_iter(listed.iter().map(|it| (it.name(), it.host())));
    assert_eq!(listed, [("a", two), ("b", two), (NAME, one)]);
    assert_eq!(contents(&client.open("b").await.unwrap()).await, [tuple![1]]);

    let (short_timeout, nobody) =
        (client.with_timeout(Duration::from_millis(50)), first.guest().await);
    assert_eq!(kind(short_timeout.open("c").await), ErrorKind::NoHost);
    assert_eq!(kind(short_timeout.create(nobody.id(), "c").await), ErrorKind::NoHost);
}

#[tokio::test]
async fn a_second_host_for_a_name_is_refused_even_with_a_copy_of_the_store() {
    let stopped = TestServer::new().await.stop().await;
    let copy = copy_folder(&stopped.1);
    std::fs::remove_file(copy.path().join("key")).unwrap();
    let server = TestServer::resume(stopped).await;
    let space = server.space().await;
    for folder in [tempfile::tempdir().unwrap(), copy] {
        let store = Store::open(&folder).unwrap();
        let node = member(Some(&server.node), &store).await;
        let error = Host::builder(store).space(NAME).start(&node).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::SeveralHosts);
        assert!(error.to_string().contains(&server.node.id().to_string()), "{error}");
        Store::open(&folder).expect("its folder is free again");
        space.write(&tuple![1]).await.unwrap();
        node.shutdown().await.unwrap();
    }
    assert_eq!(space.count(&template![]).await, Ok(2));
}

#[tokio::test]
async fn a_union_asks_all_its_spaces_and_takes_from_one() {
    let first = TestServer::new().await;
    let _second = another_host(&first, "more").await;
    let union = first.client().await.open_union(["more", NAME, "more"]).await.unwrap();
    let (all, [more, jobs]) = (template![], union.spaces()) else { panic!("there are two") };
    assert_eq!(kind(union.write("other", &tuple![0]).await), ErrorKind::NotFound);
    union.write(NAME, &tuple![1]).await.unwrap();
    union.write("more", &tuple![2]).await.unwrap();
    assert_eq!(union.count(&all).await, Ok(2));
    assert_eq!(tuples(union.read_all(&all).await.unwrap()), [tuple![2], tuple![1]]);
    let mut seen = BTreeSet::new();
    for _ in 0..40 {
        seen.insert(union.read(&all).await.unwrap().unwrap().space().to_owned());
    }
    assert_eq!(seen.len(), 2);
    assert_eq!(union.take(&all.clone().first()).await.unwrap().unwrap().space(), "more");
    assert_eq!(union.take(&all).await.unwrap().unwrap().space(), NAME);

    let waiter = start_and_suspend(jobs, union.take_within(&all, TIMEOUT)).await;
    more.write(&tuple![3]).await.unwrap();
    jobs.write(&tuple![3]).await.unwrap();
    assert_eq!(tuples(waiter.await.unwrap()), [tuple![3]]);
    assert_eq!(tuples(union.take_within(&all, Duration::ZERO).await.unwrap()), [tuple![3]]);
    assert_eq!(union.count(&all).await, Ok(0));
}
