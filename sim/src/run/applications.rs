//! What the applications of a scenario do: subscribe, publish, send, and look keys up.

use std::collections::BTreeMap;

use rand::{RngExt, seq::index};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Key, Pattern, Scope, Selection, Topic};

use super::play::{Action, Play};
use crate::{Choice, Cluster, Draft, Node, Reader, Scenario, Spells, Variety};

const DIRECT_MESSAGE_BYTES: usize = 64;

pub(super) struct Applications {
    /// Whether the cluster has formed, and subscribers are to subscribe.
    pub have_begun: bool,
    pub topics: Vec<Scope>,
    publishers: Vec<Publisher>,
    pub subscribers: Vec<Subscriber>,
    subscribers_of: BTreeMap<Node, Vec<usize>>,
}

struct Publisher {
    node: Node,
    scope: Scope,
    rate: f64,
    size: usize,
    /// How far into each interval it publishes, so that not all do at once.
    phase: f64,
}

pub(super) struct Subscriber {
    pub node: Node,
    selection: Selection,
    choice: Choice,
    turnover: Option<Spells>,
    is_present: bool,
    /// Its subscription, and the run of its node that has it.
    pub reader: Option<(Reader, u32)>,
    is_reading: bool,
}

pub(super) fn topic(index: usize) -> Scope {
    Scope::Topic(Topic::new(&format!("t{index}")).expect("a letter and a number are a topic"))
}

impl Applications {
    pub fn new(scenario: &Scenario, random: &mut ChaCha8Rng) -> Self {
        let (topics, publishers, subscribers, subscribers_of) = Default::default();
        let mut all = Self { have_begun: false, topics, publishers, subscribers, subscribers_of };
        let some = |random: &mut _, count| index::sample(random, scenario.nodes, count).into_iter();
        for shape in scenario.topics.iter().flat_map(|it| std::iter::repeat_n(it, it.count)) {
            let scope = topic(all.topics.len());
            for node in some(random, shape.subscribers) {
                all.add_subscriber(Node(node), (&scope).into(), shape.turnover);
            }
            for node in some(random, shape.publishers).map(Node) {
                let (scope, rate, size) = (scope.clone(), shape.rate, shape.size);
                all.publishers.push(Publisher { node, scope, rate, size, phase: random.random() });
            }
            all.topics.push(scope);
        }
        for node in some(random, scenario.pattern_subscribers) {
            let (selection, turnover) =
                (all.patterns(random), scenario.topics.last().and_then(|it| it.turnover));
            all.add_subscriber(Node(node), selection, turnover.filter(|_| random.random()));
        }
        let Some(variety) = scenario.variety else { return all };
        all.subscribers.iter_mut().for_each(|it| it.choice = variety.reader(random));
        let turnover = scenario.topics.last().and_then(|it| it.turnover);
        for scope in all.topics.clone() {
            for place in 0..variety.workers + variety.responders {
                let draw =
                    if place < variety.workers { Variety::worker } else { Variety::responder };
                let selection =
                    if random.random_bool(0.1) { all.patterns(random) } else { (&scope).into() };
                let node = Node(random.random_range(0..scenario.nodes));
                all.add_subscriber(node, selection, turnover).choice = draw(&variety, random);
            }
        }
        all
    }

    /// A wildcard for all topics, or the names of about half of them and of one that is not in use.
    fn patterns(&self, random: &mut ChaCha8Rng) -> Selection {
        let texts = match random.random_range(0..4) {
            0 => vec!["**".into()],
            1 => vec!["*".into()],
            _ => {
                let some = self.topics.iter().filter(|_| random.random()).map(Scope::to_string);
                some.chain(["unused/*".into()]).collect()
            }
        };
        texts.iter().map(|text| Pattern::new(text).expect("it is a pattern")).collect()
    }

    fn add_subscriber(
        &mut self,
        node: Node,
        selection: Selection,
        turnover: Option<Spells>,
    ) -> &mut Subscriber {
        self.subscribers_of.entry(node).or_default().push(self.subscribers.len());
        let (choice, is_present, is_reading) = (Choice::default(), true, true);
        let subscriber =
            Subscriber { node, selection, choice, turnover, is_present, reader: None, is_reading };
        self.subscribers.push_mut(subscriber)
    }
}

impl Play<'_> {
    pub fn plan_traffic(&mut self) {
        (0..self.applications.publishers.len()).for_each(|index| self.plan_message(index, 0));
        (0..self.applications.subscribers.len()).for_each(|index| self.plan_turn(index));
        self.plan_lookup(0);
        self.plan_direct(0);
    }

    fn plan_message(&mut self, index: usize, number: u64) {
        let Publisher { phase, rate, .. } = self.applications.publishers[index];
        let seconds = (number as f64 + phase) / rate;
        self.plan(self.course.traffic.start, seconds, Action::Publish(index, number));
    }

    pub fn publish(&mut self, index: usize, number: u64) {
        self.publish_now(index);
        self.plan_message(index, number + 1);
    }

    /// A publisher that is down, or has to wait for room, leaves the message out.
    fn publish_now(&mut self, index: usize) {
        let Publisher { node, ref scope, size, .. } = self.applications.publishers[index];
        if self.cluster.is_ready(node) {
            let marking = self.scenario.variety.map(|it| it.marking(&mut self.random));
            let draft = Draft { marking: marking.unwrap_or_default(), ..Draft::new(scope, size) };
            _ = self.cluster.post(node, draft);
        }
    }

    pub fn publish_once_more(&mut self) {
        (0..self.applications.publishers.len()).for_each(|index| self.publish_now(index));
    }

    fn plan_lookup(&mut self, number: usize) {
        let Scenario { lookups, duration, .. } = *self.scenario;
        if number < lookups {
            let seconds = duration.as_secs_f64() * number as f64 / lookups as f64;
            self.plan(self.course.traffic.start, seconds, Action::LookUp(number));
        }
    }

    pub fn look_up(&mut self, number: usize) {
        if let Some(from) = self.pick(|cluster, it| cluster.is_member(it) && cluster.is_ready(it)) {
            self.cluster.look_up(from, Key::new(self.random.random()));
        }
        self.plan_lookup(number + 1);
    }

    fn plan_direct(&mut self, number: u64) {
        let seconds = (number as f64 + 0.5) / self.scenario.direct_rate;
        self.plan(self.course.traffic.start, seconds, Action::SendDirect(number));
    }

    /// The addressee may be down. A send to one that the sender has killed is refused.
    pub fn send_direct(&mut self, number: u64) {
        if let (Some(from), Some(to)) = (self.pick(Cluster::is_ready), self.pick(|_, _| true)) {
            let inbox = Scope::Inbox(self.cluster.id(to));
            _ = self.cluster.publish(from, &inbox, DIRECT_MESSAGE_BYTES);
        }
        self.plan_direct(number + 1);
    }

    fn plan_turn(&mut self, index: usize) {
        let Subscriber { turnover, is_present, .. } = self.applications.subscribers[index];
        if let Some(Spells { on, off }) = turnover {
            self.plan_by_chance(if is_present { on } else { off }, Action::Turn(index));
        }
    }

    pub fn turn(&mut self, index: usize) {
        self.applications.subscribers[index].is_present ^= true;
        self.resume(self.applications.subscribers[index].node);
        self.plan_turn(index);
    }

    /// Brings a node's subscriptions to what its application wants, if that can act.
    pub fn resume(&mut self, node: Node) {
        let Self { applications, cluster, .. } = self;
        if !applications.have_begun || !cluster.is_ready(node) {
            return;
        }
        let (run, is_reading) = (cluster.hosts[node.0].run, self.holds[node.0].stalled == 0);
        for index in applications.subscribers_of.get(&node).into_iter().flatten() {
            let subscriber = &mut applications.subscribers[*index];
            let reader = subscriber.reader.take().filter(|it| it.1 == run).map(|it| it.0);
            let was_reading = reader.is_none() || subscriber.is_reading;
            if !subscriber.is_present {
                reader.into_iter().for_each(|reader| cluster.unsubscribe(reader));
            } else if let Some(reader) = reader.or_else(|| {
                cluster
                    .subscribe_with(node, subscriber.selection.clone(), subscriber.choice.clone())
                    .ok()
            }) {
                (subscriber.reader, subscriber.is_reading) = (Some((reader, run)), is_reading);
                if was_reading != is_reading {
                    cluster.set_reading(reader, is_reading);
                }
            }
        }
    }
}
