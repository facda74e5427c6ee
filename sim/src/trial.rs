//! One seeded run under loss, churn and a partition. The seed draws the network and the faults as
//! well as their timing. Safety must hold throughout; then the faults stop, and all must settle.

use std::time::Duration;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Refusal, Scope, Settings, Time, Topic};

use crate::{Cluster, Conditions, Node, Reader, Report, check};

const TOPICS: [&str; 4] = ["a/b", "a/c", "d", "e/f/g"];
const STEP: Duration = Duration::from_millis(50);
const STEPS: u32 = 600;
const SETTLING_TIME: Duration = Duration::from_secs(20);

/// Runs `size` nodes, a tenth of them guests, through half a minute of traffic and faults.
///
/// With three seeds in four nothing outlasts retention, so a missing message is a violation even
/// with a gap. The fourth has so little retention, window and cache that all of them run out.
pub fn trial(seed: u64, size: usize) -> (Cluster, Report) {
    let mut trial = Trial::new(seed, size);
    let is_cramped = seed % 4 == 3;
    if is_cramped {
        trial.cramp();
    }
    trial.form(size);
    trial.disturb();
    trial.settle();
    let mut report = check(trial.cluster.trace(), &trial.cluster.settings);
    let Report { expected, delivered, gaps_of_the_living, .. } = report;
    let is_ready = trial.cluster.nodes().all(|node| trial.cluster.is_ready(node));
    let faults = [
        (!is_ready, "a node has not joined".to_owned()),
        (!trial.cluster.is_one_ring(), "the members are not one ring".to_owned()),
        (
            !is_cramped && delivered < expected,
            format!("{delivered} of {expected} deliveries were made"),
        ),
        (!is_cramped && gaps_of_the_living > 0, format!("{gaps_of_the_living} gaps were needless")),
    ];
    report.violations.extend(faults.into_iter().filter(|fault| fault.0).map(|fault| fault.1));
    (trial.cluster, report)
}

struct Trial {
    cluster: Cluster,
    random: ChaCha8Rng,
    topics: Vec<Scope>,
    publishers: Vec<(Node, Scope)>,
    readers: Vec<Reader>,
    /// Those that are not read until the faults stop.
    unread: Vec<Reader>,
    /// The nodes that are down or frozen, and when they come back.
    absent: Vec<(Node, Time)>,
    /// How likely it is in each step that a node fails.
    churn: f64,
}

impl Trial {
    fn new(seed: u64, size: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(!seed);
        let conditions = Conditions {
            latency: crate::Latency::Uniform(Duration::from_micros(
                random.random_range(100..15_000),
            )),
            jitter: Duration::from_micros(random.random_range(0..10_000)),
            loss: random.random_range(0.01..0.2),
            repeat: random.random_range(0.0..0.05),
            ..Conditions::PERFECT
        };
        let topics = TOPICS.iter().filter_map(|name| Topic::new(name).ok()).map(Scope::Topic);
        // A node stays up for one to ten minutes on average.
        let churn = size as f64 * STEP.as_secs_f64() / random.random_range(60.0..600.0);
        let (publishers, readers, unread, absent) = Default::default();
        let cluster = Cluster::new(seed, conditions);
        Self {
            cluster,
            random,
            topics: topics.collect(),
            publishers,
            readers,
            unread,
            absent,
            churn,
        }
    }

    fn cramp(&mut self) {
        let mut bytes = || self.random.random_range(200..4000);
        self.cluster.settings = Settings {
            retention_bytes: 4 * bytes(),
            window_bytes: bytes(),
            queue_bytes: bytes(),
            cache_bytes: bytes(),
            retention_age: Duration::from_secs(self.random.random_range(6..15)),
            max_fan_out: self.random.random_range(2..8),
            ..Settings::lan()
        };
    }

    fn ready_node(&mut self) -> Option<Node> {
        let ready =
            Vec::from_iter(self.cluster.nodes().filter(|node| self.cluster.is_ready(*node)));
        ready.choose(&mut self.random).copied()
    }

    fn join_list(&mut self) -> Vec<Node> {
        self.cluster.members().sample(&mut self.random, 3).copied().collect()
    }

    fn form(&mut self, size: usize) {
        for index in 0..size {
            let join_list = self.join_list();
            match index % 10 {
                9 => self.cluster.add_guest(&join_list),
                _ => self.cluster.add_member(&join_list),
            };
            // Joins overlap.
            self.cluster.run_for(Duration::from_millis(self.random.random_range(0..20)));
        }
        self.cluster.run_for(Duration::from_secs(3));
        for topic in self.topics.clone().into_iter().flat_map(|topic| [topic.clone(), topic]) {
            let publisher = self.ready_node();
            self.publishers.extend(publisher.map(|node| (node, topic)));
        }
        (0..size / 2).for_each(|_| self.subscribe());
    }

    fn subscribe(&mut self) {
        let mut scope = self.topics[self.random.random_range(0..self.topics.len())].clone();
        if self.random.random_bool(0.05) {
            scope = Scope::Under("a/".into());
        }
        if let Some(node) = self.ready_node() {
            self.readers.extend(self.cluster.subscribe(node, &scope));
        }
    }

    fn disturb(&mut self) {
        let split_at = self.random.random_range(40..200);
        let heal_at = split_at + self.random.random_range(10..360);
        for step in 0..STEPS {
            if step == split_at {
                let share = self.random.random_range(0.02..0.5);
                let side =
                    Vec::from_iter(self.cluster.nodes().filter(|_| self.random.random_bool(share)));
                self.cluster.split(&side);
            } else if step == heal_at {
                self.cluster.heal();
            }
            self.use_cluster();
            if self.random.random_bool(self.churn.min(1.0)) {
                self.fail_a_node();
            }
            self.bring_back(self.cluster.now());
            self.cluster.run_for(STEP);
        }
    }

    fn publish(&mut self, share: f64) {
        for (node, topic) in &self.publishers {
            if self.cluster.is_ready(*node) && self.random.random_bool(share) {
                let answer = self.cluster.publish(*node, topic, 64);
                assert!(matches!(answer, Ok(_) | Err(Refusal::Full)), "{answer:?}");
            }
        }
    }

    fn ready_reader(&mut self) -> Option<Reader> {
        let reader = self.readers.choose(&mut self.random).copied();
        reader.filter(|reader| self.cluster.is_ready(self.cluster.node_of(*reader)))
    }

    fn use_cluster(&mut self) {
        self.publish(0.2);
        match (self.random.random_range(0..20), self.ready_node(), self.ready_node()) {
            (0..2, ..) => self.subscribe(),
            (2, ..) => self.ready_reader().into_iter().for_each(|it| self.cluster.unsubscribe(it)),
            (4, ..) if self.random.random_bool(0.1) => {
                if let Some(reader) = self.ready_reader().filter(|it| !self.unread.contains(it)) {
                    self.cluster.set_reading(reader, false);
                    self.unread.push(reader);
                }
            }
            (3, Some(from), Some(to)) => {
                // A send to a peer that the sender has killed is refused, as it should be.
                let inbox = Scope::Inbox(self.cluster.id(to));
                (0..3).for_each(|_| _ = self.cluster.publish(from, &inbox, 64));
            }
            _ => {}
        }
    }

    fn fail_a_node(&mut self) {
        let topic = &self.topics[self.random.random_range(0..self.topics.len())];
        let root = self.cluster.root_of(topic).filter(|_| self.random.random_bool(0.15));
        let Some(node) = root.or_else(|| self.ready_node()) else { return };
        match self.random.random_range(0..5) {
            0 => self.cluster.leave(node),
            1 => self.cluster.freeze(node),
            _ => self.cluster.crash(node),
        }
        let absence = Duration::from_secs(12).mul_f64(self.random.random::<f64>().powi(2));
        self.absent.push((node, self.cluster.now() + absence));
    }

    fn bring_back(&mut self, until: Time) {
        for (node, _) in Vec::from_iter(self.absent.extract_if(.., |(_, back)| *back <= until)) {
            self.cluster.thaw(node);
            if !self.cluster.is_ready(node) {
                let join_list = self.join_list();
                self.cluster.restart(node, &join_list);
            }
        }
    }

    fn settle(&mut self) {
        self.cluster.set_conditions(Conditions::PERFECT);
        self.bring_back(self.cluster.now() + SETTLING_TIME);
        self.unread.iter().for_each(|reader| self.cluster.set_reading(*reader, true));
        self.cluster.run_for(SETTLING_TIME);
        // With all calm again, these must have exact receipts.
        self.publish(1.0);
        self.cluster.run_for(Duration::from_secs(1));
    }
}
