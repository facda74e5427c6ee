//! The public API, on real nodes and in real time.

use std::{path::Path, sync::Arc, time::Duration};

use rootcast::Node;
use rootcast_store_client::wire::CallId;
use tokio::time::timeout;

use super::registers::{Action, NUMBER, Outcome, Registers};
use crate::{Client, DataFolder, Replica, Role};

const PATIENCE: Duration = Duration::from_secs(60);

async fn member(seed: Option<&Node>) -> Node {
    let builder = Node::builder().listen("127.0.0.1:0");
    let seed = seed.and_then(Node::local_addr);
    seed.into_iter().fold(builder, |builder, seed| builder.join(seed)).start().await.unwrap()
}

fn replica(node: &Node, path: &Path, replicas: u8) -> Replica {
    let builder = Replica::builder(DataFolder::open(path, "main").unwrap());
    builder.replicas(replicas).service(Arc::new(Registers)).start(node).unwrap()
}

/// Appends a number, and returns the list before it.
async fn append(client: &Client, number: u32) -> Outcome {
    let call = Action::Append(number).call(0, Some(CallId { caller: 1, number: number.into() }));
    let store = client.find(Some("main"), NUMBER).await.unwrap();
    Outcome::of(&client.call(&store, &call).await.unwrap().body)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_replicas_found_a_store_and_serve_on_without_their_leader() {
    let (folder, first) = (tempfile::tempdir().unwrap(), member(None).await);
    let mut members = Vec::new();
    for index in 0..3 {
        let node = member(Some(&first)).await;
        members.push((replica(&node, &folder.path().join(index.to_string()), 3), node));
    }
    for (replica, _) in &members {
        timeout(PATIENCE, replica.ready()).await.unwrap().unwrap();
    }
    let client = Client::new(&first).with_timeout(PATIENCE);
    assert_eq!(append(&client, 1).await, Outcome::Found(vec![]));

    let status = client.status("main").await.unwrap();
    assert_eq!((status.replicas.len(), status.replicas[0].role), (3, Role::Leader));
    let (leader, node) = members.iter().find(|it| it.1.id() == status.replicas[0].id).unwrap();
    // With its node gone first, it cannot hand over.
    node.shutdown().await.unwrap();
    leader.shutdown().await.unwrap();

    assert_eq!(append(&client, 1).await, Outcome::Found(vec![]), "a repeat gets the first answer");
    assert_eq!(append(&client, 2).await, Outcome::Found(vec![1]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stopped_replica_frees_its_folder_for_another_node() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..3 {
        let node = member(None).await;
        let replica = replica(&node, folder.path(), 1);
        timeout(PATIENCE, replica.ready()).await.unwrap().unwrap();
        let client = Client::new(&node).with_timeout(PATIENCE);
        assert_eq!(append(&client, number).await, Outcome::Found((0..number).collect()));
        replica.shutdown().await.unwrap();
    }
}
