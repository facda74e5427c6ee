//! Deliveries a second to WebSocket clients, and the memory of each. Linux only.
//!
//! A guest publishes to a `rootcast node --http` process, and its clients count what they get. The
//! floor is a process that writes one ready frame of the same size to each client, over and over.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Instant,
};

use futures_util::{SinkExt, StreamExt};
use rootcast::Node;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_tungstenite::{
    WebSocketStream, accept_async_with_config, client_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};

const DELIVERIES: usize = 3_000_000;
const PAYLOAD: usize = 128;
/// How far the publisher may be ahead of the clients, since nothing else would hold it back.
const WINDOW: usize = 4000;
/// Clients report in steps of this.
const STEP: usize = 100;
const RUNS: usize = 3;

type WsStream = WebSocketStream<TcpStream>;

/// A process that has printed a `ready` line.
struct ServerProcess(Child, String);

impl ServerProcess {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut ready = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut ready).unwrap();
        Self(child, ready)
    }

    fn field(&self, key: &str) -> &str {
        self.1.split_whitespace().find_map(|field| field.strip_prefix(key)).expect(&self.1)
    }

    fn kib(&self, key: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        value.trim_end_matches("kB").trim().parse().unwrap()
    }

    async fn connect(&self) -> WsStream {
        let address = self.field("http=");
        let (url, stream) = (format!("ws://{address}/v1/ws"), TcpStream::connect(address).await);
        let config = WebSocketConfig::default().read_buffer_size(16 << 10);
        client_async_with_config(url, stream.unwrap(), Some(config)).await.unwrap().0
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[derive(Clone, Copy)]
struct Measurement {
    rate: f64,
    /// For each client, in KiB.
    idle: f64,
    peak: f64,
    frame: usize,
}

/// Reads `count` messages at every client, while `publish` runs.
async fn measure(
    server: &ServerProcess,
    before: f64,
    clients: Vec<WsStream>,
    publish: impl AsyncFnOnce(usize, watch::Receiver<usize>),
) -> Measurement {
    let (number, count) = (clients.len(), DELIVERIES / clients.len());
    let idle = (server.kib("VmRSS:") - before) / number as f64;
    let (progress, began) = (watch::Sender::new(0), Instant::now());
    let readers = JoinSet::from_iter(clients.into_iter().map(|mut client| {
        let progress = progress.clone();
        async move {
            // The floor waits for this, and the gateway ignores it.
            client.send(Message::Pong(Default::default())).await.unwrap();
            let (mut received, mut size) = (0, 0);
            while received < count {
                let Message::Text(text) = client.next().await.unwrap().unwrap() else { continue };
                assert!(text.starts_with(r#"{"type":"message""#), "{text}");
                (received, size) = (received + 1, text.len());
                if received % STEP == 0 {
                    progress.send_modify(|total| *total += STEP);
                }
            }
            (client, size)
        }
    }));
    publish(count, progress.subscribe()).await;
    let finished = readers.join_all().await;
    let rate = DELIVERIES as f64 / began.elapsed().as_secs_f64();
    Measurement {
        rate,
        idle,
        peak: (server.kib("VmHWM:") - before) / number as f64,
        frame: finished[0].1,
    }
}

async fn gateway(number: usize) -> Measurement {
    let line = "node --listen 127.0.0.1:0 --http 127.0.0.1:0";
    let server =
        ServerProcess::start(Command::new(env!("CARGO_BIN_EXE_rootcast")).args(line.split(' ')));
    let publisher = Node::builder().join(server.field("addr=")).start().await.unwrap();
    let (before, mut clients) = (server.kib("VmRSS:"), Vec::new());
    for _ in 0..number {
        let mut client = server.connect().await;
        client.send(r#"{"op":"subscribe","patterns":["t"]}"#.into()).await.unwrap();
        let answer = client.by_ref().skip(1).next().await.unwrap().unwrap();
        assert_eq!(answer, r#"{"type":"ok"}"#.into());
        clients.push(client);
    }
    let run = measure(&server, before, clients, async |count, mut progress| {
        for sent in 0..count {
            if sent % STEP == 0 {
                progress.wait_for(|total| sent < total / number + WINDOW).await.unwrap();
            }
            publisher.publish("t", [b'x'; PAYLOAD]).await.unwrap();
        }
    });
    let run = run.await;
    publisher.abort().await;
    run
}

async fn floor(number: usize, frame: usize) -> Measurement {
    let mut command = Command::new(env::current_exe().unwrap());
    let server =
        ServerProcess::start(command.env("FLOOR", format!("{} {frame}", DELIVERIES / number)));
    let (before, mut clients) = (server.kib("VmRSS:"), Vec::new());
    for _ in 0..number {
        clients.push(server.connect().await);
    }
    measure(&server, before, clients, async |_, _| {}).await
}

async fn serve_floor(count: usize, size: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    eprintln!("ready http={}", listener.local_addr().unwrap());
    let frame = Message::text(format!("{:size$}", r#"{"type":"message"}"#));
    let config = WebSocketConfig::default().read_buffer_size(4 << 10).write_buffer_size(16 << 10);
    while let Ok((stream, _)) = listener.accept().await {
        let frame = frame.clone();
        tokio::spawn(async move {
            stream.set_nodelay(true).unwrap();
            let mut socket = accept_async_with_config(stream, Some(config)).await.unwrap();
            socket.next().await;
            let mut frames = futures_util::stream::repeat(frame).take(count).map(Ok);
            socket.send_all(&mut frames).await.unwrap();
            socket.next().await;
        });
    }
}

fn median(runs: &[Measurement], figure: impl Fn(&Measurement) -> f64) -> f64 {
    let mut figures = Vec::from_iter(runs.iter().map(figure));
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

#[tokio::main]
async fn main() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    if let Ok(spec) = env::var("FLOOR") {
        let (count, size) = spec.split_once(' ').unwrap();
        return serve_floor(count.parse().unwrap(), size.parse().unwrap()).await;
    }
    println!("clients  deliveries/s      floor  ratio   KiB idle  floor   KiB peak  floor");
    for number in [1, 100, 1000] {
        let (mut ours, mut floors) = (Vec::new(), Vec::new());
        for run in 0..RUNS {
            ours.push(gateway(number).await);
            floors.push(floor(number, ours[run].frame).await);
        }
        let both =
            |figure: fn(&Measurement) -> f64| (median(&ours, figure), median(&floors, figure));
        let (rate, idle, peak) = (both(|it| it.rate), both(|it| it.idle), both(|it| it.peak));
        print!("{number:7} {:13.0} {:10.0} {:6.2}", rate.0, rate.1, rate.0 / rate.1);
        println!(" {:10.1} {:6.1} {:10.1} {:6.1}", idle.0, idle.1, peak.0, peak.1);
    }
}
