//! Users, and what each right allows on every path.

use std::time::Duration;

use futures_util::{
    StreamExt,
    future::{join_all, try_join_all},
    stream::FuturesUnordered,
};
use rootcast_space::{
    ChangeKind, Client, Error, ErrorKind, Right, Space, TupleId, Union, template, tuple,
};

use crate::harness::*;

async fn with_rights() -> (TestServer, Space) {
    let server =
        TestServer::with(|host| host.rights(true).admin("root", "pw").spectator("sam")).await;
    let space = user(&server, "root").open(NAME).await.unwrap();
    (server, space)
}

fn user(server: &TestServer, name: &str) -> Client {
    server.local().with_user(name, "pw")
}

/// Tries every call, and returns how it went and the right that it needs.
async fn try_all(space: &Space) -> Vec<(Result<(), Error>, Right)> {
    let (all, one, now) = (&template![], &tuple![1], Duration::ZERO);
    let (union, id) = (Union::from_iter([space.clone()]), "1".parse::<TupleId>().unwrap());
    let reads = [
        space.read(all).await.map(drop),
        space.read_within(all, now).await.map(drop),
        space.read_all(all).await.map(drop),
        space.count(all).await.map(drop),
        space.iter(all, 1).await.map(drop),
        space.page(all, None, 1).await.map(drop),
        space.watch(all, ChangeKind::ALL).await.map(drop),
        space.on_change(all, ChangeKind::ALL, drop).await.map(|id| assert!(space.cancel(id))),
        space.signatures().await.map(drop),
        space.activity(0).await.map(drop),
        async { space.begin().await?.read(all).await.map(drop) }.await,
        union.read(all).await.map(drop),
        union.read_within(all, now).await.map(drop),
        union.read_all(all).await.map(drop),
        union.count(all).await.map(drop),
    ];
    let writes = [
        space.write(one).await.map(drop),
        space.update(id, one).await.map(drop),
        space.take(all).await.map(drop),
        space.take_within(all, now).await.map(drop),
        space.take_all(all).await.map(drop),
        space.take_up_to(all, 1).await.map(drop),
        space.delete(all).await.map(drop),
        space.delete_all(all).await.map(drop),
        space.describe("").await,
        space.create_version(None, "").await.map(drop),
        async { space.begin().await?.write(one).await.map(drop) }.await,
        union.write(NAME, one).await.map(drop),
        union.take(all).await.map(drop),
        union.take_within(all, now).await.map(drop),
    ];
    let managing = [
        space.grant("root", Right::Manage).await,
        space.revoke("root", Right::Manage).await,
        space.grants().await.map(drop),
    ];
    let at_host =
        [space.grant("root", Right::Admin).await, space.revoke("root", Right::Create).await];
    let needing =
        |results: &[_], right| Vec::from_iter(results.iter().cloned().map(|it| (it, right)));
    [
        needing(&reads, Right::Read),
        needing(&writes, Right::Write),
        needing(&managing, Right::Manage),
        needing(&at_host, Right::Admin),
    ]
    .concat()
}

#[tokio::test]
async fn each_right_allows_its_calls_and_no_others() {
    use Right::{Admin, Create, Manage, Read, Write};
    let (server, root) = with_rights().await;
    let ada = user(&server, "ada");
    assert_eq!(kind(server.local().open(NAME).await), ErrorKind::Unauthorized);
    assert_eq!(kind(ada.open(NAME).await), ErrorKind::Forbidden);
    // What she manages elsewhere counts for nothing here.
    ada.create(server.node.id(), "own").await.unwrap();
    assert_eq!(kind(ada.open_union(["own", NAME]).await), ErrorKind::Forbidden);
    root.grant("ada", Read).await.unwrap();
    let space = ada.open(NAME).await.unwrap();
    root.revoke("ada", Read).await.unwrap();

    for (given, allowed) in [
        (Create, &[][..]),
        (Read, &[Read]),
        (Write, &[Write]),
        (Manage, &[Read, Write, Manage]),
        (Admin, &[Read, Write, Manage, Admin]),
    ] {
        root.grant("ada", given).await.unwrap();
        for (at, (result, needed)) in try_all(&space).await.into_iter().enumerate() {
            let expected = allowed.contains(&needed).then_some(()).ok_or(ErrorKind::Forbidden);
            assert_eq!(result.map_err(|error| error.kind()), expected, "call {at} with {given}");
        }
        assert_eq!(space.versions().await.is_ok(), !allowed.is_empty());
        assert_eq!(ada.list().await.unwrap().len(), 1 + usize::from(!allowed.is_empty()));
        root.revoke("ada", given).await.unwrap();
    }
    assert_eq!(server.local().list().await, Ok(vec![]));
}

#[tokio::test]
async fn a_revocation_ends_what_is_under_way() {
    let (server, root) = with_rights().await;
    let ada = user(&server, "ada");
    ada.open(NAME).await.unwrap_err();
    root.grant("ada", Right::Manage).await.unwrap();
    root.write_all(&[tuple![1], tuple![2]]).await.unwrap();
    let (space, all, late) = (ada.open(NAME).await.unwrap(), template![], template![3]);
    let mut watch = space.watch(&all, ChangeKind::ALL).await.unwrap();
    let mut entries = space.iter(&all, 1).await.unwrap();
    entries.next_entry().await.unwrap();
    let open = space.begin().await.unwrap();
    open.take(&all).await.unwrap();
    let reader = start_and_suspend(&space, space.read_within(&late, TIMEOUT)).await;

    root.revoke("ada", Right::Manage).await.unwrap();
    root.write(&tuple![3]).await.unwrap();
    assert_eq!(kind(with_timeout(watch.next()).await.unwrap()), ErrorKind::Forbidden);
    assert_eq!(watch.next().await, None);
    assert_eq!(kind(entries.next_entry().await), ErrorKind::Forbidden);
    assert_eq!(kind(open.commit().await), ErrorKind::Forbidden);
    assert_eq!(kind(reader.await), ErrorKind::Forbidden);
    assert_eq!(contents(&root).await.len(), 3);
}

#[tokio::test]
async fn a_creator_manages_and_passes_that_on_and_a_spectator_cannot_create() {
    let (server, root) = with_rights().await;
    let (ada, sam, host) = (user(&server, "ada"), user(&server, "sam"), server.node.id());
    let own = ada.create(host, "own").await.unwrap();
    assert_eq!(kind(own.grant("sam", Right::Read).await), ErrorKind::NotFound);
    assert_eq!(kind(sam.create(host, "more").await), ErrorKind::Forbidden);
    assert_eq!(kind(server.local().create(host, "more").await), ErrorKind::Unauthorized);

    own.grant("sam", Right::Manage).await.unwrap();
    let passed_on = sam.open("own").await.unwrap();
    passed_on.revoke("ada", Right::Manage).await.unwrap();
    assert_eq!(grants(&passed_on).await, [("sam".into(), Right::Manage)]);
    assert_eq!(kind(passed_on.create_version(None, "").await), ErrorKind::Forbidden);
    assert_eq!(kind(own.count(&template![]).await), ErrorKind::Forbidden);
    root.revoke("ada", Right::Create).await.unwrap();
    assert_eq!(kind(ada.create(host, "more").await), ErrorKind::Forbidden);
}

#[tokio::test]
async fn by_default_a_new_user_is_registered_a_known_one_is_checked_and_all_may_use_all() {
    let server = TestServer::new().await;
    let (right, wrong) = ("correct horse", server.local().with_user("root", "battery"));
    wrong.list().await.expect("a list registers nobody");
    let space = server.local().with_user("root", right).open(NAME).await.unwrap();
    let tried = try_all(&space).await;
    let mut uses = tried.iter().filter(|(_, right)| matches!(right, Right::Read | Right::Write));
    assert!(uses.all(|(result, _)| result.is_ok()));
    assert_eq!(kind(wrong.open(NAME).await), ErrorKind::Unauthorized);

    let stopped = server.stop().await;
    let text = text_of_files(&stopped.1);
    assert!(text.contains("$argon2id$") && !text.contains(right));
    let _server = TestServer::resume(stopped).await;
    assert_eq!(kind(wrong.open(NAME).await), ErrorKind::Unauthorized);
    space.write(&tuple![1]).await.unwrap();
}

#[tokio::test]
async fn nothing_that_is_done_while_rights_are_off_gives_an_unearned_right_once_they_are_on() {
    use Right::{Admin, Create, Manage, Read, Write};
    let server = TestServer::with(|host| host.admin("root", "pw").spectator("sam")).await;
    let (host, nobody) = (server.node.id(), server.local_space().await);
    let open = async |name| user(&server, name).open(NAME).await.unwrap();
    let (root, eve, _ada) = (open("root").await, open("eve").await, open("ada").await);
    root.revoke("eve", Create).await.unwrap();
    root.grant("ada", Read).await.unwrap();
    for right in [Admin, Create, Manage, Read, Write] {
        assert_eq!(kind(eve.grant("eve", right).await), ErrorKind::Forbidden);
        assert_eq!(kind(eve.revoke("ada", right).await), ErrorKind::Forbidden);
        assert_eq!(kind(nobody.grant("eve", right).await), ErrorKind::Unauthorized);
    }
    for name in ["eve", "sam", "ada"] {
        user(&server, name).create(host, name).await.unwrap();
    }

    let (node, folder) = server.stop().await;
    node.shutdown().await.unwrap();
    let server = TestServer::start(None, folder, |host| host.rights(true).spectator("sam")).await;
    for (name, expected) in [("eve", &[][..]), ("sam", &[]), ("ada", &["ada", NAME])] {
        let listed = user(&server, name).list().await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|it| it.name())), expected, "{name}");
    }
}

#[tokio::test]
async fn a_flood_of_wrong_passwords_does_not_delay_a_verified_user() {
    const FLOOD: usize = 300;
    let (server, _) = with_rights().await;
    // As at a gateway, they share the few calls that one node may have out with the host.
    let shared = server.client().await;
    let root = shared.clone().with_user("root", "pw").open(NAME).await.unwrap();
    let (wrong, all) = (shared.with_user("root", "wrong"), template![]);
    let mut flood = FuturesUnordered::from_iter((0..FLOOD).map(|_| wrong.open(NAME)));
    assert_eq!(kind(flood.next().await.unwrap()), ErrorKind::Unauthorized);
    let mut count = Box::pin(root.count(&all));
    loop {
        tokio::select! {
            count = &mut count => break assert_eq!(count, Ok(0)),
            refusal = flood.next() => assert_eq!(kind(refusal.unwrap()), ErrorKind::Unauthorized),
        }
    }
    // In one queue with them, the count would have come after all but the last 64.
    assert!(flood.len() > FLOOD / 2, "only {} were left", flood.len());
}

#[tokio::test]
async fn more_first_calls_at_once_than_may_wait_for_a_password_all_succeed() {
    let (server, _) = with_rights().await;
    let server = server.restart().await;
    let root = user(&server, "root");
    let lists = join_all((0..100).map(|_| root.list()));
    let opens = try_join_all((0..100).map(|_| root.open(NAME)));
    let (lists, opens) = tokio::join!(lists, opens);
    assert_eq!(opens.unwrap().len(), 100);
    assert!(lists.into_iter().all(|list| list.unwrap().len() == 1));
}

#[tokio::test]
async fn only_an_admin_that_was_granted_can_be_revoked() {
    let (server, root) = with_rights().await;
    assert_eq!(kind(root.revoke("root", Right::Admin).await), ErrorKind::Invalid);
    let ada = user(&server, "ada");
    assert_eq!(kind(ada.open(NAME).await), ErrorKind::Forbidden);
    root.grant("ada", Right::Admin).await.unwrap();
    ada.open(NAME).await.unwrap();
    root.revoke("ada", Right::Admin).await.unwrap();
    assert_eq!(kind(ada.open(NAME).await), ErrorKind::Forbidden);
}
