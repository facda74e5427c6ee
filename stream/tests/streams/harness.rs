//! A store with its members, and a guest that uses it.

use std::{ops::Range, time::Duration};

use rootcast::{Node, Receipt, Settings};
use rootcast_store::{DataFolder, Replica, Role};
use rootcast_stream::{
    Client, Job, ReadOptions, Reader, Stream, StreamConfig, StreamEvent, StreamInfo, Worker,
    WorkerEvent,
};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

/// Only a test that is stuck reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Member {
    pub node: Node,
    pub replica: Replica,
    pub folder: TempDir,
}

pub struct Cluster {
    pub members: Vec<Member>,
    pub guest: Node,
    pub client: Client,
}

impl Member {
    pub async fn start(
        folder: TempDir,
        store: &str,
        replicas: u8,
        seed: Option<&Node>,
        settings: Settings,
    ) -> Self {
        let data = DataFolder::open(&folder, store).unwrap();
        let builder = Node::builder()
            .name("replica")
            .listen("127.0.0.1:0")
            .key_file(data.key_file())
            .settings(settings);
        let builder =
            seed.into_iter().fold(builder, |it, seed| it.join(seed.local_addr().unwrap()));
        let node = builder.start().await.unwrap();
        let replica =
            Replica::builder(data).replicas(replicas).service(rootcast_stream::service(&node));
        Self { replica: replica.start(&node).unwrap(), node, folder }
    }

    pub async fn crash(self) -> TempDir {
        self.node.abort().await;
        self.replica.stopped().await.unwrap();
        self.folder
    }
}

impl Cluster {
    pub async fn start(replicas: u8) -> Self {
        Self::with_settings(replicas, Settings::lan()).await
    }

    pub async fn with_settings(replicas: u8, settings: Settings) -> Self {
        Self::on((0..replicas).map(|_| tempfile::tempdir().unwrap()).collect(), settings).await
    }

    pub async fn on(folders: Vec<TempDir>, settings: Settings) -> Self {
        let (replicas, mut members) = (folders.len() as u8, Vec::<Member>::new());
        for folder in folders {
            let seed = members.first().map(|first| first.node.clone());
            members.push(
                Member::start(folder, "main", replicas, seed.as_ref(), settings.clone()).await,
            );
        }
        for member in &members {
            within(member.replica.ready()).await.unwrap();
        }
        let guest = Node::builder().join(members[0].node.local_addr().unwrap()).settings(settings);
        let guest = guest.start().await.unwrap();
        Self { client: Client::new(&guest).with_timeout(PATIENCE), guest, members }
    }

    /// Stops every node at once, and returns the folders.
    pub async fn crash(self) -> Vec<TempDir> {
        self.guest.abort().await;
        futures_util::future::join_all(self.members.into_iter().map(Member::crash)).await
    }

    pub async fn take_leader(&mut self) -> Member {
        let stores = rootcast_store::Client::new(&self.guest);
        let leader = eventually(async || {
            let status = stores.status("main").await.unwrap();
            status
                .replicas
                .iter()
                .find(|replica| replica.role == Role::Leader)
                .map(|leader| leader.id)
        });
        let leader = leader.await;
        self.members
            .remove(self.members.iter().position(|member| member.node.id() == leader).unwrap())
    }

    /// The stream `orders`, on `orders/**`.
    pub async fn orders(&self, change: impl FnOnce(StreamConfig) -> StreamConfig) -> Stream {
        self.client.create("orders", change(StreamConfig::new(["orders/**"]))).await.unwrap()
    }

    pub async fn publish(&self, topic: &str, payload: &str) -> Receipt {
        within(self.guest.publish(topic, payload).await.unwrap()).await.unwrap()
    }

    /// Stores each number as a message.
    pub async fn store(&self, numbers: Range<u64>) {
        let mut receipts = Vec::new();
        for number in numbers {
            receipts.push(self.guest.publish("orders/new", number.to_string()).await.unwrap());
        }
        for receipt in receipts {
            let receipt = within(receipt).await.unwrap();
            assert!(receipt.is_stored(), "{receipt:?}");
        }
    }
}

pub async fn within<T>(future: impl IntoFuture<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("it took too long")
}

pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    within(async {
        loop {
            match attempt().await {
                Some(result) => return result,
                None => sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}

pub async fn await_info(stream: &Stream, condition: impl Fn(&StreamInfo) -> bool) -> StreamInfo {
    eventually(async || Some(stream.info().await.unwrap()).filter(&condition)).await
}

fn describe_gap(gap: &rootcast::Gap) -> String {
    gap.missed().map_or("gap".into(), |missed| format!("gap of {missed}"))
}

/// A message as `sequence:payload`.
pub fn describe(event: &StreamEvent) -> String {
    match event {
        StreamEvent::Message(it) => {
            format!("{}:{}", it.sequence(), String::from_utf8_lossy(it.payload()))
        }
        StreamEvent::Gap(gap) => describe_gap(gap),
        other => panic!("{other:?}"),
    }
}

pub async fn drain(reader: &mut Reader) -> Vec<String> {
    let mut events = Vec::new();
    while let Some(event) = within(reader.next()).await.unwrap() {
        events.push(describe(&event));
    }
    events
}

pub async fn read(stream: &Stream, options: ReadOptions) -> Vec<String> {
    drain(&mut stream.read(options).await.unwrap()).await
}

/// What [`Cluster::store`] has stored, if it began at 1.
pub fn numbered(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|number| format!("{number}:{number}")).collect()
}

pub async fn next_job(worker: &mut Worker) -> Job {
    match within(worker.next()).await.unwrap() {
        WorkerEvent::Job(job) => job,
        other => panic!("{other:?}"),
    }
}

pub async fn next_gap(worker: &mut Worker) -> String {
    match within(worker.next()).await.unwrap() {
        WorkerEvent::Gap(gap) => describe_gap(&gap),
        other => panic!("{other:?}"),
    }
}
