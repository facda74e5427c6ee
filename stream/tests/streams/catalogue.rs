//! Creating, finding and deleting streams.

use std::time::Duration;

use rootcast::ReceiptStatus;
use rootcast_stream::{Client, ConsumerOptions, ErrorKind, ReadOptions, StreamConfig};

use crate::harness::{Cluster, Member, eventually, read, within};

#[tokio::test]
async fn creating_again_succeeds_only_for_the_same_stream() {
    let cluster = Cluster::start(1).await;
    let create = async |config| cluster.client.create("orders", config).await.map(drop);
    create(StreamConfig::new(["a", "b/*"])).await.unwrap();
    create(StreamConfig::new(["b/*", "a", "a"])).await.unwrap();
    let error = create(StreamConfig::new(["a"])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert_eq!(
        error.to_string(),
        r#"the stream "orders": it exists already, with the patterns ["a", "b/*"]"#
    );
    assert_eq!(
        create(StreamConfig::new(["a", "b/*"]).latest()).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
}

#[tokio::test]
async fn bad_names_patterns_limits_and_filters_are_refused() {
    let cluster = Cluster::start(1).await;
    let all = || StreamConfig::new(["**"]);
    let many = StreamConfig::new((0..65).map(|number| number.to_string()));
    let patterns = [&[][..], &["a/**/b"], &["$stores"], &[""]].map(StreamConfig::new);
    let configs = patterns.into_iter().chain([
        many,
        all().with_max_bytes(0),
        all().with_max_age(Duration::ZERO),
    ]);
    let names =
        ["", "a/b", "..", "a b", "a\n", &"x".repeat(129)].map(|name| (name.to_owned(), all()));
    for (name, config) in configs.map(|config| ("ok".to_owned(), config)).chain(names) {
        let error = cluster.client.create(&name, config.clone()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{name:?} {config:?}: {error}");
    }
    assert_eq!(cluster.client.list().await.unwrap(), []);

    let orders = cluster.orders(|it| it).await;
    assert_eq!(
        orders.read(ReadOptions::new().filter("a ==")).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(
        orders.consume("a/b", ConsumerOptions::new()).await.unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(orders.parked("nobody", 0).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(cluster.client.open("nothing").await.unwrap_err().kind(), ErrorKind::NoStore);
}

#[tokio::test]
async fn deleting_a_stream_ends_its_readers_and_workers_and_frees_its_name() {
    let cluster = Cluster::start(1).await;
    let orders = cluster.orders(|it| it).await;
    let mut reader = orders.read(ReadOptions::new().follow()).await.unwrap();
    let mut worker =
        orders.consume("billing", ConsumerOptions::new().filter("false")).await.unwrap();
    cluster.store(1..2).await;
    within(reader.next()).await.unwrap();

    let (reading, working, deleted) =
        within(async { tokio::join!(reader.next(), worker.next(), orders.delete()) }).await;
    deleted.unwrap();
    assert_eq!([reading.unwrap_err().kind(), working.unwrap_err().kind()], [ErrorKind::NoStore; 2]);
    assert_eq!(cluster.publish("orders/new", "lost").await.status(), ReceiptStatus::NoSubscribers);

    let again = cluster.orders(|it| it).await;
    cluster.publish("orders/new", "new").await;
    assert_eq!(read(&again, ReadOptions::new()).await, ["1:new"]);
    assert_eq!(again.info().await.unwrap().consumers, []);
    assert_eq!(orders.info().await.unwrap_err().kind(), ErrorKind::NoStore);
    let resumed = ReadOptions::new().start(rootcast_stream::Start::Position(reader.position()));
    assert_eq!(read(&again, resumed).await, ["gap", "1:new"]);
}

#[tokio::test]
async fn a_stream_is_found_in_whichever_store_has_it() {
    let cluster = Cluster::start(1).await;
    let folder = tempfile::tempdir().unwrap();
    let other =
        Member::start(folder, "other", 1, Some(&cluster.members[0].node), Default::default()).await;
    within(other.replica.ready()).await.unwrap();
    let (client, config) = (Client::new(&cluster.guest), || StreamConfig::new(["t"]));

    let unnamed = client.create("a", config()).await.unwrap_err();
    assert_eq!(
        unnamed.to_string(),
        "the cluster has several stores, so name one of them: main, other"
    );
    client.create_in("other", "a", config()).await.unwrap();
    client.create_in("main", "b", config()).await.unwrap();
    assert_eq!(
        client.create_in("main", "a", config()).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!(client.create("a", config()).await.unwrap().store(), "other");

    assert!(cluster.publish("t", "both").await.is_stored());
    let list = client.list().await.unwrap();
    let list = Vec::from_iter(list.iter().map(|it| (&*it.name, &*it.store, it.messages)));
    assert_eq!(list, [("a", "other", 1), ("b", "main", 1)]);
}

#[tokio::test]
async fn a_name_that_two_stores_have_is_refused_until_one_deletes_it() {
    let cluster = Cluster::start(1).await;
    let (client, config) = (&cluster.client, || StreamConfig::new(["t"]));
    let apart =
        Member::start(tempfile::tempdir().unwrap(), "other", 1, None, Default::default()).await;
    Client::new(&apart.node).create("a", config()).await.unwrap();
    client.create("a", config()).await.unwrap();
    let seed = Some(&cluster.members[0].node);
    let other = Member::start(apart.crash().await, "other", 1, seed, Default::default()).await;
    within(other.replica.ready()).await.unwrap();

    let error = eventually(async || client.open("a").await.err()).await;
    assert_eq!(error.kind(), ErrorKind::Conflict);
    assert!(
        error.to_string().contains(r#"the stores "main" and "other" each have one"#),
        "{error}"
    );
    client.open_in("main", "a").await.unwrap().delete().await.unwrap();
    assert_eq!(client.open("a").await.unwrap().store(), "other");
}
