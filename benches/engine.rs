//! The engine's hot paths, with no sockets. A batch goes from a publisher through a root to 15
//! subscribers and its acks come back, and each benchmark times one node's part in that.

use std::{
    collections::VecDeque,
    hint::black_box,
    net::SocketAddr,
    time::{Duration, Instant},
};

use bytes::Bytes;
use criterion::{BenchmarkId, Criterion, Throughput};
use rootcast_engine::{
    Contact, Engine, Event, Incarnation, Key, NodeId, ReceiptOutcome, Scope, Settings, StartMode,
    Time, Topic, TrafficClass,
};
use rootcast_sim::{NetworkConditions, SimCluster, SimNode};

const ROOT: usize = 0;
const PUBLISHER: usize = 1;
const SUBSCRIBERS: usize = 15;
const PAYLOAD: [u8; 128] = [0x5a; _];

#[derive(Clone, Copy, PartialEq)]
enum HotPath {
    /// The publisher takes messages, and makes a frame of them.
    Publish,
    /// The root takes that frame, and makes one for each child.
    Relay,
    /// A subscriber takes its frame, and yields each message.
    Deliver,
    /// The root takes its children's acks, and makes its own.
    Ack,
}

/// A member, and guests that hang off it.
struct Star {
    engines: Vec<Engine>,
    frames: VecDeque<(usize, usize, TrafficClass, Bytes)>,
    topic: Topic,
    now: Time,
    complete: u64,
}

fn address() -> SocketAddr {
    ([127, 0, 0, 1], 1).into()
}

fn contact(node: usize) -> Contact {
    Contact { id: NodeId::new(node as u128), addr: (node == ROOT).then(address) }
}

impl Star {
    fn new() -> Self {
        let (now, topic) = (Time::ZERO, Topic::new("prices").expect("it is a topic"));
        let engines = (0..=PUBLISHER + SUBSCRIBERS).map(|node| {
            let start = if node == ROOT { StartMode::Alone } else { StartMode::Join };
            let mut engine =
                Engine::new(now, contact(node), Incarnation(0), Settings::lan(), start);
            if node != ROOT {
                engine.handle_seed(now, contact(ROOT));
            }
            if node > PUBLISHER {
                engine.subscribe(now, Scope::Topic(topic.clone()).into()).expect("it is running");
            }
            engine
        });
        let mut star =
            Self { engines: engines.collect(), frames: VecDeque::new(), topic, now, complete: 0 };
        // The guests join and their subscriptions come into force.
        for _ in 0..10 {
            star.wait();
            star.exchange(HotPath::Publish);
        }
        star.pass(1, HotPath::Publish);
        star
    }

    /// Sends one batch, lets it settle, and returns what was spent on `path`.
    fn pass(&mut self, messages: u64, path: HotPath) -> Duration {
        let (began, due) = (Instant::now(), self.complete + messages);
        for _ in 0..messages {
            let published = self.engines[PUBLISHER].publish(self.now, self.topic.clone(), &PAYLOAD);
            published.expect("all before it is settled");
        }
        let transmits = self.drain(PUBLISHER);
        let mut spent = if path == HotPath::Publish { began.elapsed() } else { Duration::ZERO };
        self.send(PUBLISHER, transmits);
        spent += self.exchange(path);
        for _ in 0..10 {
            if self.complete == due {
                return spent;
            }
            self.wait();
            spent += self.exchange(path);
        }
        panic!("the batch has no complete receipt");
    }

    /// Lets some time pass, and runs the timers.
    fn wait(&mut self) {
        self.now = self.now + Duration::from_millis(25);
        for node in 0..self.engines.len() {
            self.engines[node].handle_timeout(self.now);
            let transmits = self.drain(node);
            self.send(node, transmits);
        }
    }

    fn exchange(&mut self, path: HotPath) -> Duration {
        let mut spent = Duration::ZERO;
        while let Some((from, to, class, frame)) = self.frames.pop_front() {
            let began = Instant::now();
            let handled =
                self.engines[to].handle_frame(self.now, contact(from).id, address(), frame);
            handled.expect("an engine made the frame");
            let transmits = self.drain(to);
            let is_timed = match path {
                HotPath::Publish => false,
                HotPath::Relay => (to, class) == (ROOT, TrafficClass::Bulk),
                HotPath::Deliver => (to, class) == (PUBLISHER + 1, TrafficClass::Bulk),
                HotPath::Ack => (to, class) == (ROOT, TrafficClass::Control),
            };
            spent += if is_timed { began.elapsed() } else { Duration::ZERO };
            self.send(to, transmits);
        }
        spent
    }

    fn drain(&mut self, node: usize) -> Vec<rootcast_engine::Transmit> {
        let engine = &mut self.engines[node];
        while let Some(event) = engine.poll_event(self.now) {
            match event {
                Event::Delivered(id, delivery) => {
                    engine.consumed(self.now, id, delivery.cost());
                    delivery.for_each(|message| drop(black_box(message)));
                }
                Event::Settled(settled, _) if settled.outcome == ReceiptOutcome::Complete => {
                    self.complete += settled.count();
                }
                _ => {}
            }
        }
        Vec::from_iter(std::iter::from_fn(|| engine.poll_transmit(self.now)))
    }

    fn send(&mut self, from: usize, transmits: Vec<rootcast_engine::Transmit>) {
        self.frames.extend(transmits.into_iter().map(|it| {
            (from, it.to.id.bits() as usize, it.class, [&it.head[..], &it.body].concat().into())
        }));
    }
}

fn flows(criterion: &mut Criterion) {
    let paths = [
        ("publish", HotPath::Publish),
        ("relay", HotPath::Relay),
        ("deliver", HotPath::Deliver),
        ("ack", HotPath::Ack),
    ];
    for (name, path) in paths {
        let mut group = criterion.benchmark_group(name);
        for messages in [1, 400] {
            let mut star = Star::new();
            group.throughput(Throughput::Elements(messages));
            group.bench_function(BenchmarkId::new("batch of", messages), |bencher| {
                bencher.iter_custom(|passes| (0..passes).map(|_| star.pass(messages, path)).sum());
            });
        }
    }
}

/// One member of a thousand picks the next hop towards a key.
fn route(criterion: &mut Criterion) {
    let mut cluster = SimCluster::new(0, NetworkConditions::PERFECT);
    for index in 0..1000 {
        let node = cluster.add_member(&[SimNode(0)][..index.min(1)]);
        assert!(cluster.run_until(Duration::from_secs(1), |it| it.is_ready(node)));
    }
    let (engine, mut bits) = (cluster.engine(SimNode(500)).expect("it is running"), 0_u128);
    criterion.bench_function("route", |bencher| {
        bencher.iter(|| {
            // An odd step of about the golden ratio spreads the keys evenly.
            bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
            engine.route(Key::new(bits))
        });
    });
}

fn main() {
    let criterion = Criterion::default().warm_up_time(Duration::from_secs(1));
    let mut criterion = criterion.measurement_time(Duration::from_secs(3)).configure_from_args();
    flows(&mut criterion);
    route(&mut criterion);
    criterion.final_summary();
}
