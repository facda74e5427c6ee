//! A store on loopback whose replicas are `rootcast store serve` processes.

use std::{
    io::{BufRead, BufReader},
    net::UdpSocket,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rootcast::{BoxError, Node};
use rootcast_store::Role;

pub type Result<T> = std::result::Result<T, BoxError>;

pub struct Replica {
    process: Child,
    pub address: String,
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

impl Replica {
    pub fn proc_field(&self, file: &str, name: &str) -> Result<f64> {
        let text = std::fs::read_to_string(format!("/proc/{}/{file}", self.process.id()))?;
        let field = text.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(field.ok_or("no such field")?.parse()?)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        let mut nanos = 0;
        for task in std::fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            let text = std::fs::read_to_string(task?.path().join("schedstat"))?;
            nanos += text.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanos))
    }
}

pub struct Store {
    pub replicas: Vec<Replica>,
    addresses: Vec<String>,
    pub folder: tempfile::TempDir,
}

impl Store {
    pub async fn start(replicas: usize) -> Result<Self> {
        let sockets = (0..replicas)
            .map(|_| UdpSocket::bind("127.0.0.1:0"))
            .collect::<std::io::Result<Vec<_>>>()?;
        let addresses = sockets
            .into_iter()
            .map(|it| Ok(it.local_addr()?.to_string()))
            .collect::<Result<_>>()?;
        let mut store = Self { replicas: Vec::new(), addresses, folder: tempfile::tempdir()? };
        store.start_missing().await?;
        Ok(store)
    }

    /// Returns once each is ready.
    pub async fn start_missing(&mut self) -> Result<()> {
        let mut logs = Vec::new();
        for address in &self.addresses {
            if self.replicas.iter().any(|replica| replica.address == *address) {
                continue;
            }
            let mut command = Command::new(env!("CARGO_BIN_EXE_rootcast"));
            command.args([
                "store",
                "serve",
                "main",
                "--replicas",
                &self.addresses.len().to_string(),
                "--listen",
                address,
                "--data",
            ]);
            command.arg(self.folder.path().join(address.replace(':', "-")));
            command.args(self.addresses.iter().flat_map(|seed| ["--join", seed]));
            let mut process = command.stderr(Stdio::piped()).spawn()?;
            logs.push(BufReader::new(process.stderr.take().ok_or("no standard error")?));
            self.replicas.push(Replica { process, address: address.clone() });
        }
        for log in logs {
            let mut lines = log.lines().map_while(|line| line.ok());
            let ready = move || lines.any(|line| line.starts_with("ready")).then_some(lines);
            let lines = tokio::task::spawn_blocking(ready).await?.ok_or("a replica has ended")?;
            std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        }
        Ok(())
    }

    pub async fn guest(&self) -> Result<Node> {
        Ok(self
            .addresses
            .iter()
            .fold(Node::builder(), |it, seed| it.join(seed.as_str()))
            .start()
            .await?)
    }

    /// The address of the leader.
    pub async fn leader(node: &Node) -> Result<String> {
        let status = rootcast_store::Client::new(node).status("main").await?;
        let leader =
            status.replicas.iter().find(|it| it.role == Role::Leader).ok_or("no leader")?.id;
        let address =
            node.peers().iter().find(|peer| peer.id() == leader).and_then(|peer| peer.addr());
        Ok(address.ok_or("the leader is no peer")?.to_string())
    }

    pub fn peak_memory_mib(&self) -> Result<f64> {
        let peaks = self.replicas.iter().map(|replica| replica.proc_field("status", "VmHWM:"));
        Ok(peaks.collect::<Result<Vec<_>>>()?.into_iter().fold(0.0, f64::max) / 1024.0)
    }
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

pub fn rate(count: u64, since: Instant) -> f64 {
    count as f64 / since.elapsed().as_secs_f64()
}
