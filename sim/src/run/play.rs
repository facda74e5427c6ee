//! The script of a run: what is done to the cluster and by its applications, and when.

use std::time::Duration;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{PeerChange, Time};

use super::{Course, Progress, applications::Applications, faults::Hold};
use crate::{Cluster, Cut, Node, Record, Scenario, Seen, agenda::Agenda};

/// How often in a stage its progress is told, at least.
const PROGRESS_STEPS: u32 = 200;

pub(super) struct Play<'a> {
    pub scenario: &'a Scenario,
    pub cluster: Cluster,
    /// Apart from the network's, so that a change of protocol or network keeps the script.
    pub random: ChaCha8Rng,
    pub script: Agenda<Action>,
    pub course: Course,
    pub applications: Applications,
    pub holds: Vec<Hold>,
    /// The member that last started a cluster.
    pub founder: Node,
    /// How many runs of nodes have joined, and how many lines of the trace were read to know that.
    pub joins: usize,
    read: usize,
    progress: &'a mut dyn FnMut(Progress),
}

pub(super) enum Action {
    /// A publisher, by its index, has its message with this number due.
    Publish(usize, u64),
    LookUp(usize),
    SendDirect(u64),
    /// A subscriber, by its index, comes or goes.
    Turn(usize),
    /// A filter is edited, or a request made.
    Edit,
    Ask,
    /// A node's uptime or downtime is over.
    Churn(Node),
    /// The scenario's fault with this index.
    Strike(usize),
    /// The fault with this index in the course is over for these nodes.
    Undo(usize, Vec<Node>, Option<Cut>),
    /// Sees to it that every node has a join address that is up.
    Attend,
}

impl<'a> Play<'a> {
    pub fn new(scenario: &'a Scenario, seed: u64, progress: &'a mut dyn FnMut(Progress)) -> Self {
        let mut cluster = Cluster::new(seed, scenario.network.without_faults());
        cluster.settings = scenario.settings.clone();
        cluster.is_traced = |change| change == PeerChange::Doomed;
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(1);
        Self {
            scenario,
            cluster,
            applications: Applications::new(scenario, &mut random),
            random,
            script: Agenda::default(),
            course: Course::default(),
            holds: vec![Hold::default(); scenario.nodes],
            founder: Node(0),
            joins: 0,
            read: 0,
            progress,
        }
    }

    pub fn tell(&mut self, stage: &'static str, done: f64) {
        (self.progress)(Progress { stage, done });
    }

    pub fn carry_traffic(&mut self) {
        let (start, duration) = (self.cluster.now(), self.scenario.duration);
        self.course.traffic = start..start + duration;
        self.course.totals[0] = self.cluster.meter.totals.clone();
        self.cluster.set_conditions(self.scenario.network.clone());
        self.plan_traffic();
        self.plan_variety();
        self.plan_faults();
        for step in 1..=PROGRESS_STEPS {
            self.play_until(start + duration * step / PROGRESS_STEPS);
            self.tell("traffic", f64::from(step) / f64::from(PROGRESS_STEPS));
        }
        self.course.totals[1] = self.cluster.meter.totals.clone();
    }

    /// Plans something that only happens during the traffic.
    pub fn plan(&mut self, from: Time, seconds: f64, action: Action) {
        let at = Duration::try_from_secs_f64(seconds).map(|delay| from + delay);
        if let Some(at) = at.ok().filter(|at| *at < self.course.traffic.end) {
            self.script.add(at, action);
        }
    }

    /// Plans it after an exponential time with this median.
    pub fn plan_by_chance(&mut self, median: Duration, action: Action) {
        let halvings = -(1.0 - self.random.random::<f64>()).log2();
        self.plan(self.cluster.now(), (median.as_secs_f64() * halvings).max(1e-3), action);
    }

    pub fn play_for(&mut self, duration: Duration) {
        self.play_until(self.cluster.now() + duration);
    }

    pub fn play_until(&mut self, end: Time) {
        loop {
            while self.await_join(self.script.next().map_or(end, |next| next.min(end))) {}
            let Some((_, action)) = self.script.pop_until(end) else { return };
            match action {
                Action::Publish(publisher, number) => self.publish(publisher, number),
                Action::LookUp(number) => self.look_up(number),
                Action::SendDirect(number) => self.send_direct(number),
                Action::Turn(subscriber) => self.turn(subscriber),
                Action::Edit => self.edit(),
                Action::Ask => self.ask(),
                Action::Churn(node) => self.churn(node),
                Action::Strike(fault) => self.strike(fault),
                Action::Undo(struck, nodes, cut) => self.undo(struck, &nodes, cut),
                Action::Attend => self.attend(),
            }
        }
    }

    /// Lets time pass until a node has joined, whose application then starts, or until `end`.
    /// Returns whether one has.
    pub fn await_join(&mut self, end: Time) -> bool {
        let (read, mut joined) = (&mut self.read, None);
        self.cluster.run_until(end - self.cluster.now(), |cluster| {
            while let (None, Some(Record { seen, .. })) = (joined, cluster.trace().get(*read)) {
                *read += 1;
                if let Seen::Joined(node, _) = seen {
                    joined = Some(*node);
                }
            }
            joined.is_some()
        });
        self.joins += usize::from(joined.is_some());
        joined.inspect(|node| self.resume(*node)).is_some()
    }

    /// A random node of those that are fit.
    pub fn pick(&mut self, is_fit: impl Fn(&Cluster, Node) -> bool) -> Option<Node> {
        let (cluster, random) = (&self.cluster, &mut self.random);
        let guesses = std::iter::repeat_with(|| Node(random.random_range(0..cluster.hosts.len())));
        let guessed = guesses.take(32).find(|node| is_fit(cluster, *node));
        guessed.or_else(|| {
            let fit = Vec::from_iter(cluster.nodes().filter(|node| is_fit(cluster, *node)));
            fit.choose(random).copied()
        })
    }
}
