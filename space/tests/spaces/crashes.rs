//! Calls that are cut off, repeated or garbled. Each takes effect once, or says that it may have.

use std::{cell::RefCell, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use rootcast::Node;
use rootcast_space::{Client, ErrorKind, Host, Match, Space, Store, Type, template, tuple};
use tokio::sync::Notify;

use crate::harness::*;

/// A host, and a member that outlives it.
async fn with_seed() -> (Node, TestServer) {
    let seed = Node::builder().listen("127.0.0.1:0").start().await.unwrap();
    let server =
        TestServer::start(Some(&seed), tempfile::tempdir().unwrap(), |it| it.space(NAME)).await;
    (seed, server)
}

#[tokio::test]
async fn each_tuple_is_taken_once_and_answered_once_though_the_host_crashes_under_load() {
    let (seed, server) = with_seed().await;
    let open = async || Client::new(&seed).with_timeout(TIMEOUT).open(NAME).await.unwrap();
    let (master, jobs) = (open().await, template!["job", Type::Int]);
    let written = master.write_all(&Vec::from_iter((0..60).map(|n| tuple!["job", n]))).await;
    let (taken, under_load) = (RefCell::new(Vec::new()), Notify::new());
    let work = async |space: Space| {
        while let Some(job) = space.take(&jobs).await.unwrap() {
            taken.borrow_mut().push(job.id());
            if taken.borrow().len() == 20 {
                under_load.notify_one();
            }
            space.write(&tuple!["done", job.get(1).unwrap()]).await.unwrap();
        }
    };
    let workers = join_all(join_all([(); 4].map(|()| open())).await.into_iter().map(work));
    let crash = async {
        under_load.notified().await;
        let folder = server.crash().await;
        assert!(taken.borrow().len() < 60);
        TestServer::start(Some(&seed), folder, |host| host).await
    };
    let _server = with_timeout(async { tokio::join!(workers, crash) }).await;

    taken.borrow_mut().sort();
    assert_eq!(taken.take(), written.unwrap());
    let results = contents(&master).await;
    assert!(results.len() == 60 && (0..60).all(|n| results.contains(&tuple!["done", n])));
}

#[tokio::test]
async fn a_call_whose_answer_was_lost_gets_that_answer_after_a_restart() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![].first());
    space.write_all(&[tuple![1], tuple![2], tuple![3]]).await.unwrap();
    let stopped = server.stop().await;
    let mut take = Box::pin(space.take(&all));
    let copy = intercept(&stopped, &mut take).await;
    let server = TestServer::resume(stopped).await;
    let answer = deliver(&server.node, &copy).await;
    let server = server.restart().await;
    assert_eq!(deliver(&server.node, &copy).await, answer);
    assert_eq!(tuples(take.await.unwrap()), [tuple![1]]);

    // Its answer is forgotten now, and a late copy still takes nothing.
    assert_eq!(tuples(space.take(&all).await.unwrap()), [tuple![2]]);
    assert_ne!(deliver(&server.node, &copy).await, answer);
    assert_eq!(contents(&space).await, [tuple![3]]);
}

#[tokio::test]
async fn a_repeat_gets_its_answer_though_the_password_has_changed_since() {
    let server = TestServer::new().await;
    let space = server.client().await.with_user("ada", "old").open(NAME).await.unwrap();
    space.write(&tuple![1]).await.unwrap();
    let (stopped, all) = (server.stop().await, template![]);
    let mut take = Box::pin(space.take(&all));
    let copy = intercept(&stopped, &mut take).await;
    let server = TestServer::resume(stopped).await;
    deliver(&server.node, &copy).await;

    let (node, folder) = server.stop().await;
    let host = Host::builder(Store::open(&folder).unwrap()).admin("ada", "new");
    let _host = host.start(&node).await.unwrap();
    assert_eq!(tuples(take.await.unwrap()), [tuple![1]]);
    assert_eq!(kind(space.take(&all).await), ErrorKind::Unauthorized);
}

#[tokio::test]
async fn a_take_that_is_cancelled_after_the_host_has_done_it_puts_its_tuples_back() {
    let server = TestServer::new().await;
    let (space, all) = (server.space().await, template![]);
    let ids = space.write_all(&[tuple![1].with_ttl(TIMEOUT * 10), tuple![2]]).await.unwrap();
    let takes: [BoxFuture<()>; 3] = [
        space.take(&all).map(drop).boxed(),
        space.take_within(&all, TIMEOUT).map(drop).boxed(),
        space.take_all(&all).map(drop).boxed(),
    ];
    for mut take in takes {
        assert!(take.as_mut().now_or_never().is_none());
        with_timeout(async { while space.count(&all).await.unwrap() == 2 {} }).await;
        drop(take);
        with_timeout(async { while space.count(&all).await.unwrap() < 2 {} }).await;
        let found = space.read_all(&all).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.id())), ids);
        assert!(found[0].ttl() > Some(TIMEOUT) && found[1].ttl().is_none());
    }
}

#[tokio::test]
async fn a_tuple_whose_take_is_undone_comes_in_a_later_page() {
    let server = TestServer::new().await;
    let client = server.client().await;
    let (space, all, first) = (client.open(NAME).await.unwrap(), template![], template![1]);
    space.write_all(&[tuple![1], tuple![2]]).await.unwrap();
    let mut take = space.take(&first).boxed();
    assert!(take.as_mut().now_or_never().is_none());
    with_timeout(async { while space.count(&all).await.unwrap() == 2 {} }).await;
    let page = space.page(&all, None, 1).await.unwrap();
    drop(take);
    with_timeout(client.wait_for_undos()).await;
    assert_eq!(tuples(space.page(&all, Some(page[0].id()), 9).await.unwrap()), [tuple![1]]);
}

#[tokio::test]
async fn a_take_with_an_unknown_outcome_is_undone_when_its_host_is_back() {
    let server = TestServer::new().await;
    let client = server.client().await.with_timeout(Duration::from_secs(1));
    let (space, all) = (client.open(NAME).await.unwrap(), template![]);
    space.write(&tuple![1]).await.unwrap();
    let stopped = server.stop().await;
    let mut take = Box::pin(space.take(&all));
    let copy = intercept(&stopped, &mut take).await;
    let (node, folder) = stopped;
    // The store does the take where the client cannot hear of it.
    let apart =
        TestServer::resume((Node::builder().listen("127.0.0.1:0").start().await.unwrap(), folder))
            .await;
    let answer = deliver(&apart.node, &copy).await;
    assert_eq!(contents(&apart.local_space().await).await, []);
    assert_eq!(kind(take.await), ErrorKind::OutcomeUnknown);

    let server = TestServer::resume((node, apart.stop().await.1)).await;
    let space = server.local_space().await;
    assert_eq!(tuples(space.read_within(&all, TIMEOUT).await.unwrap()), [tuple![1]]);
    assert_ne!(deliver(&server.node, &copy).await, answer);
    assert_eq!(contents(&space).await, [tuple![1]]);
}

#[tokio::test]
async fn a_take_with_no_answer_says_that_its_outcome_is_unknown_and_a_read_does_not() {
    let (seed, server) = with_seed().await;
    let client = Client::new(&seed);
    client.open(NAME).await.unwrap();
    let space = client.with_timeout(Duration::from_millis(100)).open(NAME).await.unwrap();
    let (_folder, all) = (server.crash().await, template![]);
    let (take, read) = tokio::join!(space.take(&all), space.read(&all));
    assert!(take.as_ref().is_err_and(|error| error.to_string().contains("unknown")), "{take:?}");
    assert_eq!(kind(take), ErrorKind::OutcomeUnknown);
    assert!(matches!(kind(read), ErrorKind::Timeout | ErrorKind::NoHost));
}

#[tokio::test]
async fn a_host_answers_every_garbled_call_and_goes_on() {
    let server = TestServer::new().await;
    let space = server.space().await;
    space.write_all(&[tuple!["a", 1, 1.5], tuple![Type::String, 2]]).await.unwrap();
    let stopped = server.stop().await;
    let wanted = template![Match::glob("a*"), Match::between(1, 2), Match::wildcard()];
    let tuple = tuple![true, "b"].with_ttl(TIMEOUT);
    let copies = [
        intercept(&stopped, space.read_within(&wanted, TIMEOUT)).await,
        intercept(&stopped, space.write(&tuple)).await,
        intercept(&stopped, space.page(&wanted, None, 1)).await,
    ];
    let server = TestServer::resume(stopped).await;
    for copy in copies {
        for at in 0..copy.len() {
            let with = |byte: &[u8]| [&copy[..at], byte, &copy[at + 1..]].concat();
            let huge = [255, 255, 255, 255, 255, 255, 255, 255, 255, 1];
            let garbled = [copy[..at].to_vec(), with(&[copy[at] ^ 1]), with(&[10]), with(&huge)];
            join_all(garbled.iter().map(|garbled| deliver(&server.node, garbled))).await;
        }
    }
    space.write(&tuple!["after"]).await.unwrap();
    assert_eq!(space.count(&template!["after"]).await, Ok(1));
}

#[tokio::test]
async fn an_error_tells_a_silent_host_from_the_clients_own_stop() {
    let server = TestServer::new().await;
    let client = server.local().with_timeout(std::time::Duration::from_secs(1));
    client.open(NAME).await.unwrap();
    let stopped = server.stop().await;
    let _silent = stand_in(&stopped, |_| false).await;
    let error = client.open(NAME).await.unwrap_err();
    assert_eq!(error.to_string(), r#"the host of "jobs" did not answer within 1s"#);
    stopped.0.abort().await;
    let error = client.open(NAME).await.unwrap_err();
    assert_eq!(error.to_string(), "this client's own node has shut down");
}
