//! A host's folder that grows to three replicas, each of which then leads in turn.

use rootcast::Node;
use rootcast_space::{ChangeKind, Client, ErrorKind, Right, service, template, tuple};
use rootcast_store::{DataFolder, Replica};
use tempfile::TempDir;

use crate::harness::*;

const STORE: &str = "main";

struct Machine {
    node: Node,
    replica: Replica,
    folder: TempDir,
}

impl Machine {
    async fn start(seed: &Node, folder: TempDir, replicas: Option<u8>) -> Self {
        let data = DataFolder::open(&folder, STORE).unwrap();
        let node = Node::builder().listen("127.0.0.1:0").key_file(data.key_file());
        let node = node.join(seed.local_addr().unwrap()).start().await.unwrap();
        let builder = Replica::builder(data).service(service(&node));
        let replica = replicas.into_iter().fold(builder, |it, count| it.replicas(count));
        Self { replica: replica.start(&node).unwrap(), node, folder }
    }
}

#[tokio::test]
async fn tuples_users_rights_versions_waits_and_watches_outlast_each_leader() {
    let (seed, folder) =
        TestServer::with(|host| host.rights(true).admin("root", "pw")).await.stop().await;
    seed.shutdown().await.unwrap();
    let seed = Node::builder().listen("127.0.0.1:0").start().await.unwrap();
    let mut machines = vec![Machine::start(&seed, folder, Some(3)).await];
    let user = |name| Client::new(&seed).with_timeout(TIMEOUT).with_user(name, "pw");
    let root = user("root").open(NAME).await.unwrap();
    assert_eq!(kind(user("ada").open(NAME).await), ErrorKind::Forbidden);
    root.grant("ada", Right::Read).await.unwrap();
    root.create_version(None, "second").await.unwrap();
    for _ in 0..2 {
        machines.push(Machine::start(&seed, tempfile::tempdir().unwrap(), None).await);
    }

    let (ada, all) = (user("ada").open(NAME).await.unwrap(), template![]);
    let (mut watch, mut last_id) = (ada.watch(&all, ChangeKind::ALL).await.unwrap(), None);
    for round in 0..3 {
        for machine in &machines {
            with_timeout(machine.replica.ready()).await.unwrap();
        }
        let open = root.begin().await.unwrap();
        last_id = last_id.max(open.write(&tuple!["aborted"]).await.ok());
        let wanted = template![round];
        let waiter = start_and_suspend(&root, root.take_within(&wanted, TIMEOUT)).await;

        let leader = user("root").list().await.unwrap()[0].host();
        let lost = machines.extract_if(.., |it| it.node.id() == leader).next().unwrap();
        lost.node.abort().await;
        lost.replica.stopped().await.ok();

        assert!(Some(root.write(&tuple![round]).await.unwrap()) > last_id);
        assert_eq!(tuples(waiter.await.unwrap()), [tuple![round]]);
        assert_eq!(kind(open.commit().await), ErrorKind::Aborted);
        assert_eq!(change(&mut watch).await, (None, Some(tuple![round])));
        assert_eq!(change(&mut watch).await, (Some(tuple![round]), None));
        assert_eq!(kind(ada.write(&tuple![1]).await), ErrorKind::Forbidden);
        assert_eq!((contents(&ada).await, ada.versions().await.unwrap().len()), (vec![], 2));
        drop(lost.replica);
        machines.push(Machine::start(&seed, lost.folder, None).await);
    }
}
