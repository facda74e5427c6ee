//! Each limit, at it and past it, and names and values that look like something else.

use std::{collections::BTreeSet, time::Duration};

use rootcast_space::{
    ChangeKind, ErrorKind, Field, Host, Match, Store, Template, Tuple, template, tuple,
};

use crate::harness::*;

/// It takes `size` bytes, of which four are its type and length.
fn of_size(size: usize) -> Tuple {
    tuple![&vec![7; size - 4][..]]
}

#[tokio::test]
async fn tuples_and_templates_may_reach_their_limits_and_not_pass_them() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let wide = |count| Tuple::new(vec![Field::Int(1); count]);
    let years = |count: u64| tuple![1].with_ttl(Duration::from_secs(count * 365 * 24 * 3600));
    for (at, past) in [
        (of_size(MIB), of_size(MIB + 1)),
        (wide(256), wide(257)),
        (years(100), tuple![1].with_ttl(Duration::MAX)),
    ] {
        let template = |tuple: &Tuple| Template::new(tuple.fields().map(Match::from));
        assert_eq!(kind(space.write_all([&at, &past]).await), ErrorKind::Limit);
        let id = space.write(&at).await.unwrap();
        assert_eq!(kind(space.update(id, &past).await), ErrorKind::Limit);
        if past.ttl().is_none() {
            assert_eq!(kind(space.take(&template(&past)).await), ErrorKind::Limit);
        }
        assert_eq!(*space.take(&template(&at)).await.unwrap().unwrap(), at);
    }
    assert_eq!(space.count(&template![]).await, Ok(0));
    assert_eq!(kind(space.write(&Tuple::new([])).await), ErrorKind::Invalid);
    assert_eq!(space.describe(&"d".repeat(1024)).await, Ok(()));
    assert_eq!(kind(space.describe(&"d".repeat(1025)).await), ErrorKind::Limit);
}

#[tokio::test]
async fn more_than_one_answer_holds_is_refused_whole_and_can_be_had_in_parts() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    let quarter = of_size(MIB - 32);
    assert_eq!(kind(space.write_all([&quarter; 5]).await), ErrorKind::Limit);
    space.write_all([&quarter; 4]).await.unwrap();
    assert_eq!(space.read_all(&all).await.unwrap().len(), 4);
    space.write(&tuple![1]).await.unwrap();
    assert_eq!(kind(space.read_all(&all).await), ErrorKind::Limit);
    assert_eq!(kind(space.take_all(&all).await), ErrorKind::Limit);

    let (mut entries, mut count) = (space.iter(&all, usize::MAX).await.unwrap(), 0);
    while entries.next_entry().await.unwrap().is_some() {
        count += 1;
    }
    assert_eq!(count, 5);
    assert_eq!(space.take_up_to(&all, usize::MAX).await.unwrap().len(), 4);
    assert_eq!(contents(&space).await, [tuple![1]]);
}

#[tokio::test]
async fn a_host_has_64_iterators_and_one_that_is_dropped_makes_room() {
    let server = TestServer::new().await;
    let (space, all) = (server.local_space().await, template![]);
    space.write_all(&[tuple![1], tuple![2]]).await.unwrap();
    let mut open = Vec::new();
    for _ in 0..64 {
        open.push(space.iter(&all, 1).await.unwrap());
    }
    assert_eq!(kind(space.iter(&all, 1).await), ErrorKind::Limit);
    open.pop();
    with_timeout(async { while space.iter(&all, 1).await.is_err() {} }).await;
}

#[tokio::test]
async fn the_answers_that_open_transactions_keep_count_towards_their_limit() {
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let (large, small) = (of_size(MIB - 32), tuple![1]);
    let (full, taker) = (space.begin().await.unwrap(), space.begin().await.unwrap());
    space.write_all([&large; 4]).await.unwrap();
    for _ in 0..63 {
        full.write_all([&large; 4]).await.unwrap();
    }
    assert_eq!(taker.take_all(&template![]).await.unwrap().len(), 4);
    assert_eq!(kind(full.write(&small).await), ErrorKind::Limit);
    taker.abort().await.unwrap();
    full.write(&small).await.unwrap();
}

#[tokio::test]
async fn a_watch_may_name_a_kind_any_number_of_times() {
    let server = TestServer::new().await;
    let space = server.space().await;
    let mut watch = space.watch(&template![], &vec![ChangeKind::Write; 9 * MIB]).await.unwrap();
    space.write(&tuple![1]).await.unwrap();
    assert_eq!(change(&mut watch).await, (None, Some(tuple![1])));
}

#[tokio::test]
async fn a_guest_cannot_host() {
    let (server, folder) = (TestServer::new().await, tempfile::tempdir().unwrap());
    let host = Host::builder(Store::open(&folder).unwrap());
    let error = host.start(&server.guest().await).await.unwrap_err();
    assert!(error.to_string().contains("guest"), "{error}");
}

#[tokio::test]
async fn names_and_values_that_look_like_sql_paths_or_topics_are_just_text() {
    let server = TestServer::new().await;
    let client = server.local().with_user("x' OR '1'='1", "'; --");
    let files = || {
        let files = std::fs::read_dir(&server.folder).unwrap();
        BTreeSet::from_iter(files.map(|file| file.unwrap().file_name()))
    };
    let files_before = files();
    let longest = "é".repeat(64);
    let names = ["'); DROP TABLE tuples; --", "../up", "a/*/**", "file:a?mode=ro", "%", &longest];
    for name in names {
        let space = client.create(server.node.id(), name).await.unwrap();
        space.write_all(&[tuple![name], tuple!["other"]]).await.unwrap();
        space.describe(name).await.unwrap();
        assert_eq!(space.count(&template![name]).await, Ok(1));
        assert_eq!(space.count(&template![Match::glob(name)]).await, Ok(1));
    }
    for name in ["", " a", "a\0", "a\nb", &format!("{longest}a")] {
        assert_eq!(kind(client.create(server.node.id(), name).await), ErrorKind::Invalid);
        assert_eq!(kind(server.local().with_user(name, "pw").open(NAME).await), ErrorKind::Invalid);
    }
    assert_eq!(client.list().await.unwrap().len(), names.len() + 1);
    assert_eq!(files(), files_before);
}
