//! A host in a folder of its own, and clients on other nodes. Every wait has a limit.

use std::time::Duration;

use rootcast::Node;
use rootcast_space::{Client, Host, HostBuilder, Space, Store};
use tempfile::TempDir;

pub const NAME: &str = "jobs";
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it took too long")
}

pub struct Site {
    pub node: Node,
    pub host: Host,
    pub folder: TempDir,
}

impl Site {
    pub async fn new() -> Self {
        Self::with(|host| host).await
    }

    pub async fn with(describe: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder).unwrap();
        let node = Node::builder().listen("127.0.0.1:0").key_file(store.key_file());
        let node = node.start().await.unwrap();
        let host = soon(describe(Host::builder(store).space(NAME)).start(&node)).await.unwrap();
        Self { node, host, folder }
    }

    pub async fn guest(&self) -> Node {
        Node::builder().join(self.node.local_addr().unwrap()).start().await.unwrap()
    }

    /// On a node of its own.
    pub async fn client(&self) -> Client {
        Client::new(&self.guest().await).with_timeout(PATIENCE)
    }

    pub async fn space(&self) -> Space {
        self.client().await.open(NAME).await.unwrap()
    }
}
