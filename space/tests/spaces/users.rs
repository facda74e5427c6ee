//! Listing and removing users, replacing passwords, and which calls register.

use rootcast_space::{ChangeKind, Client, ErrorKind, HostBuilder, Right, Space, template, tuple};

use crate::harness::*;

/// With the admin's handle, and that of `ada`, who manages the space.
async fn with_users(has_rights: bool) -> (TestServer, Space, Space) {
    let server = TestServer::with(|host| {
        host.rights(has_rights).admin("root", "pw").spectator("sam").lease(TIMEOUT * 2)
    })
    .await;
    let root = user(&server, "root", "pw").open(NAME).await.unwrap();
    let _registers = user(&server, "ada", "old").open(NAME).await;
    root.grant("ada", Right::Manage).await.unwrap();
    let ada = user(&server, "ada", "old").open(NAME).await.unwrap();
    (server, root, ada)
}

fn user(server: &TestServer, name: &str, password: &str) -> Client {
    server.local().with_user(name, password)
}

async fn names(space: &Space) -> Vec<String> {
    space.users().await.unwrap().iter().map(|user| user.name().into()).collect()
}

#[tokio::test]
async fn only_admins_list_and_remove_users_and_set_the_passwords_of_others() {
    for has_rights in [false, true] {
        let (server, root, ada) = with_users(has_rights).await;
        let _registers = user(&server, "sam", "pw").open(NAME).await;
        let refused = [
            kind(ada.users().await),
            kind(ada.remove_user("sam").await),
            kind(ada.set_password("sam", "x").await),
        ];
        assert_eq!(refused, [ErrorKind::Forbidden; 3]);
        assert_eq!(
            kind(server.local().set_password(NAME, "sam", "x").await),
            ErrorKind::Unauthorized
        );
        // With rights on, he cannot open the space.
        user(&server, "sam", "pw").set_password(NAME, "sam", "own").await.unwrap();

        root.grant("ada", Right::Admin).await.unwrap();
        let users = ada.users().await.unwrap();
        let flags = users
            .iter()
            .map(|it| (it.name(), it.is_admin(), it.is_configured(), it.is_spectator()));
        let expected =
            [("ada", true, false, false), ("root", true, true, false), ("sam", false, false, true)];
        assert_eq!(Vec::from_iter(flags), expected);
        let refused = [
            kind(ada.remove_user("root").await),
            kind(ada.remove_user("ada").await),
            kind(root.set_password("root", "x").await),
            kind(root.set_password("sam", "").await),
        ];
        assert_eq!(refused, [ErrorKind::Invalid; 4]);
        let unknown =
            [kind(root.remove_user("bo").await), kind(root.set_password("bo", "x").await)];
        assert_eq!(unknown, [ErrorKind::NotFound; 2]);
    }
}

#[tokio::test]
async fn a_removed_user_loses_all_that_it_holds_and_its_name_inherits_nothing() {
    for has_rights in [false, true] {
        let (server, root, ada) = with_users(has_rights).await;
        let (all, late) = (template![], template!["late"]);
        ada.create_version(None, "hers").await.unwrap();
        ada.write(&tuple!["job"]).await.unwrap();
        let open = ada.begin().await.unwrap();
        open.take(&all).await.unwrap().unwrap();
        let mut watch = ada.watch(&all, ChangeKind::ALL).await.unwrap();
        let waiter = start_and_suspend(&ada, ada.take_within(&late, TIMEOUT)).await;

        root.remove_user("ada").await.unwrap();
        assert_eq!(tuples(root.take(&all).await.unwrap()), [tuple!["job"]]);
        assert_eq!(kind(with_timeout(watch.next()).await.unwrap()), ErrorKind::Unauthorized);
        assert_eq!(kind(waiter.await), ErrorKind::Unauthorized);
        assert_eq!(kind(open.commit().await), ErrorKind::Unauthorized);
        assert_eq!(names(&root).await, ["root"]);

        assert_eq!(user(&server, "ada", "another's").open(NAME).await.is_ok(), !has_rights);
        assert!(!grants(&root).await.contains(&("ada".into(), Right::Manage)));
        assert!(root.versions().await.unwrap().iter().all(|it| it.author().is_none()));
        assert!(root.activity(0).await.unwrap().iter().all(|it| it.user() != Some("ada")));
        assert_eq!(kind(ada.count(&all).await), ErrorKind::Unauthorized);
    }
}

#[tokio::test]
async fn an_old_password_stops_working_at_once_and_for_good() {
    let (server, root, ada) = with_users(true).await;
    ada.write(&tuple!["job"]).await.unwrap();
    let open = ada.begin().await.unwrap();
    open.take(&template![]).await.unwrap().unwrap();
    root.set_password("ada", "new").await.unwrap();
    assert_eq!(kind(ada.count(&template![]).await), ErrorKind::Unauthorized);
    let renewed = user(&server, "ada", "new").open(NAME).await.unwrap();
    assert_eq!(tuples(renewed.take(&template![]).await.unwrap()), [tuple!["job"]]);

    let _server = server.restart().await;
    assert_eq!(kind(ada.count(&template![]).await), ErrorKind::Unauthorized);
    assert_eq!(renewed.count(&template![]).await, Ok(0));
}

#[tokio::test]
async fn setting_ones_own_password_succeeds_though_its_first_answer_was_lost() {
    let server = TestServer::new().await;
    let ada = server.client().await.with_user("ada", "old").open(NAME).await.unwrap();
    let stopped = server.stop().await;
    let mut setting = Box::pin(ada.set_password("ada", "new"));
    let copy = intercept(&stopped, &mut setting).await;
    let server = TestServer::resume(stopped).await;
    deliver(&server.node, &copy).await;
    assert_eq!(setting.await, Ok(()));
    assert_eq!(kind(ada.set_password("ada", "new").await), ErrorKind::Unauthorized);
    user(&server, "ada", "new").open(NAME).await.unwrap();
}

#[tokio::test]
async fn a_client_that_does_not_register_is_told_of_every_host_that_refuses_it() {
    let (server, _, _) = with_users(true).await;
    let describe = |host: HostBuilder| host.space("other").admin("root", "pw");
    let other = TestServer::start(Some(&server.node), tempfile::tempdir().unwrap(), describe).await;
    for (name, why) in [("ada", ErrorKind::Unauthorized), ("aad", ErrorKind::NotFound)] {
        let client = user(&server, name, "mistyped").without_registering();
        let (listed, refusals) = client.list_with_refusals().await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|it| it.name())), ["other"]);
        let refusals = Vec::from_iter(refusals.iter().map(|it| (it.host(), it.error().kind())));
        assert_eq!(refusals, [(server.node.id(), why)]);
        assert_eq!(kind(client.open("other").await), ErrorKind::Unauthorized);
        assert_eq!(kind(client.create(other.node.id(), "more").await), ErrorKind::Unauthorized);
    }
    assert_eq!(names(&user(&server, "root", "pw").open("other").await.unwrap()).await, ["root"]);
}
