//! A host in a folder of its own, and clients on other nodes. Every wait has a limit.

use std::{
    fmt::Debug,
    future::{pending, ready},
    path::Path,
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use rootcast::{Node, internal};
use rootcast_space::{
    Change, Client, Entry, Error, ErrorKind, Event, Host, HostBuilder, Right, Space, Store, Tuple,
    Watch, template,
};
use rootcast_store::LockedFolder;
use rootcast_store_client::{
    Call, CallHandler, Serving, StoreClient, describe_replicas,
    wire::{self, Request, Response},
};
use tempfile::TempDir;
use tokio::sync::mpsc;

pub const NAME: &str = "jobs";
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// The shortest that a host allows.
pub const LEASE: Duration = Duration::from_secs(2);
pub const MIB: usize = 1 << 20;
pub const SPACE_SERVICE: u8 = 2;

pub async fn with_timeout<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, future).await.expect("it took too long")
}

#[track_caller]
pub fn kind<T: Debug>(result: Result<T, Error>) -> ErrorKind {
    result.expect_err("it should have failed").kind()
}

pub fn tuples(entries: impl IntoIterator<Item = Entry>) -> Vec<Tuple> {
    entries.into_iter().map(|entry| entry.tuple().clone()).collect()
}

pub async fn grants(space: &Space) -> Vec<(String, Right)> {
    space.grants().await.unwrap().iter().map(|it| (it.user().into(), it.right())).collect()
}

pub async fn contents(space: &Space) -> Vec<Tuple> {
    tuples(space.read_all(&template![]).await.unwrap())
}

pub async fn next_change(watch: &mut Watch) -> Change {
    match with_timeout(watch.next()).await {
        Some(Ok(Event::Change(change))) => change,
        other => panic!("{other:?} is no change"),
    }
}

/// The tuple before and after the next change.
pub async fn change(watch: &mut Watch) -> (Option<Tuple>, Option<Tuple>) {
    let change = next_change(watch).await;
    (change.before().cloned(), change.after().cloned())
}

/// Polls a call until the host has received it, which later calls of its client show. The call is
/// then suspended until it is awaited.
pub async fn start_and_suspend<F: Future<Output: Debug>>(space: &Space, call: F) -> Pin<Box<F>> {
    let mut call = Box::pin(call);
    let later = async {
        for _ in 0..2 {
            space.versions().await.unwrap();
        }
    };
    tokio::select! {
        biased;
        outcome = &mut call => panic!("it did not wait: {outcome:?}"),
        () = later => call,
    }
}

/// Stands in for a stopped host. It gives `on_call` the body of each call, and is silent if that says so.
pub async fn stand_in(
    (node, folder): &(Node, TempDir),
    on_call: impl Fn(Bytes) -> bool + Send + Sync + 'static,
) -> Serving {
    let name = LockedFolder::lock(folder.path()).unwrap().open(None).unwrap().name().to_owned();
    let handler: CallHandler = Arc::new(move |_, request| match wire::decode(&request) {
        Some((Request::Call { .. }, body)) if !on_call(body.clone()) => pending().boxed(),
        _ => ready(vec![wire::encode(&Response::Description(Default::default()))]).boxed(),
    });
    internal::store_network(node).serve(&name, handler).await.unwrap()
}

/// Returns the first copy of a call to a stopped host, which is not answered.
pub async fn intercept(stopped: &(Node, TempDir), call: impl Future) -> Bytes {
    let (sender, mut copies) = mpsc::unbounded_channel();
    let _serving = stand_in(stopped, move |body| sender.send(body).is_ok()).await;
    tokio::select! {
        biased;
        copy = with_timeout(copies.recv()) => copy.unwrap(),
        _ = call => panic!("nobody answered"),
    }
}

/// Gives a call to the host on this node, and returns its answer.
pub async fn deliver(node: &Node, copy: &[u8]) -> Bytes {
    let network = internal::store_network(node);
    let (_, replica) = describe_replicas(&*network).next().await.unwrap().unwrap();
    let store = StoreClient::new(network, &replica.name, replica.store.unwrap());
    let call = Call { service: SPACE_SERVICE, id: None, body: vec![Bytes::copy_from_slice(copy)] };
    with_timeout(store.call(&call, &Default::default())).await.unwrap().body
}

pub async fn member(seed: Option<&Node>, store: &Store) -> Node {
    let node = Node::builder().listen("127.0.0.1:0").key_file(store.key_file());
    let seed = seed.and_then(Node::local_addr);
    seed.into_iter().fold(node, |node, seed| node.join(seed)).start().await.unwrap()
}

pub fn copy_folder(from: impl AsRef<Path>) -> TempDir {
    let to = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), to.path().join(file.file_name())).unwrap();
    }
    to
}

pub fn text_of_files(folder: &TempDir) -> String {
    let files = std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    String::from_utf8_lossy(&Vec::from_iter(files.flat_map(|it| std::fs::read(it).unwrap()))).into()
}

pub struct TestServer {
    pub node: Node,
    pub host: Host,
    pub folder: TempDir,
}

impl TestServer {
    pub async fn new() -> Self {
        Self::with(|host| host).await
    }

    pub async fn with(describe: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        Self::start(None, tempfile::tempdir().unwrap(), |host| describe(host.space(NAME))).await
    }

    /// Serves an existing store, in a cluster of its own.
    pub async fn on(folder: TempDir) -> Self {
        Self::start(None, folder, |host| host).await
    }

    /// On a new node, which joins `seed` if there is one.
    pub async fn start(
        seed: Option<&Node>,
        folder: TempDir,
        describe: impl FnOnce(HostBuilder) -> HostBuilder,
    ) -> Self {
        // A host that was dropped frees its folder a moment later.
        let opening = async {
            loop {
                match Store::open(&folder) {
                    Err(error) if error.kind() == ErrorKind::InUse => {
                        tokio::task::yield_now().await;
                    }
                    store => break store.unwrap(),
                }
            }
        };
        let store = with_timeout(opening).await;
        let node = member(seed, &store).await;
        let host = with_timeout(describe(Host::builder(store)).start(&node)).await.unwrap();
        Self { node, host, folder }
    }

    /// Stops the host, and leaves its node running.
    pub async fn stop(self) -> (Node, TempDir) {
        with_timeout(self.host.shutdown()).await;
        (self.node, self.folder)
    }

    pub async fn resume((node, folder): (Node, TempDir)) -> Self {
        let host = Host::builder(Store::open(&folder).unwrap()).lease(LEASE);
        Self { host: with_timeout(host.start(&node)).await.unwrap(), node, folder }
    }

    pub async fn restart(self) -> Self {
        Self::resume(self.stop().await).await
    }

    /// The node goes first, so that what the host has under way is done and never answered.
    pub async fn crash(self) -> TempDir {
        self.node.abort().await;
        self.folder
    }

    pub async fn guest(&self) -> Node {
        Node::builder().join(self.node.local_addr().unwrap()).start().await.unwrap()
    }

    /// A client on a node of its own.
    pub async fn client(&self) -> Client {
        Client::new(&self.guest().await).with_timeout(TIMEOUT)
    }

    pub async fn space(&self) -> Space {
        self.client().await.open(NAME).await.unwrap()
    }

    /// A client on the host's node, which is quicker.
    pub fn local(&self) -> Client {
        Client::new(&self.node).with_timeout(TIMEOUT)
    }

    pub async fn local_space(&self) -> Space {
        self.local().open(NAME).await.unwrap()
    }
}
