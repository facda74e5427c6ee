//! What the applications of a scenario do: subscribe, publish, send, and look keys up.

use std::collections::BTreeMap;

use rand::{RngExt, seq::index};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Key, Pattern, Scope, Selection, Topic};

use super::runner::{Runner, ScriptAction};
use crate::{
    MessageSpec, MixedWorkload, OnOffTimes, Scenario, SimCluster, SimNode, SimSubscription,
    SubscriptionSpec,
};

const DIRECT_MESSAGE_BYTES: usize = 64;

pub(super) struct Applications {
    /// Whether the cluster has formed, and subscribers are to subscribe.
    pub have_begun: bool,
    pub topics: Vec<Scope>,
    publishers: Vec<SimPublisher>,
    pub subscribers: Vec<SimSubscriber>,
    subscribers_of: BTreeMap<SimNode, Vec<usize>>,
}

struct SimPublisher {
    node: SimNode,
    scope: Scope,
    rate: f64,
    size: usize,
    /// How far into each interval it publishes, so that not all do at once.
    phase: f64,
}

pub(super) struct SimSubscriber {
    pub node: SimNode,
    selection: Selection,
    spec: SubscriptionSpec,
    turnover: Option<OnOffTimes>,
    is_present: bool,
    /// Its subscription, and the incarnation of its node that has it.
    pub subscription: Option<(SimSubscription, u32)>,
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
        for spec in scenario.topics.iter().flat_map(|it| std::iter::repeat_n(it, it.count)) {
            let scope = topic(all.topics.len());
            for node in some(random, spec.subscribers) {
                all.add_subscriber(SimNode(node), (&scope).into(), spec.turnover);
            }
            for node in some(random, spec.publishers).map(SimNode) {
                let (scope, rate, size) = (scope.clone(), spec.rate, spec.size);
                all.publishers.push(SimPublisher {
                    node,
                    scope,
                    rate,
                    size,
                    phase: random.random(),
                });
            }
            all.topics.push(scope);
        }
        for node in some(random, scenario.pattern_subscribers) {
            let (selection, turnover) =
                (all.patterns(random), scenario.topics.last().and_then(|it| it.turnover));
            all.add_subscriber(SimNode(node), selection, turnover.filter(|_| random.random()));
        }
        let Some(workload) = scenario.workload else { return all };
        all.subscribers.iter_mut().for_each(|it| it.spec = workload.reader(random));
        let turnover = scenario.topics.last().and_then(|it| it.turnover);
        for scope in all.topics.clone() {
            for position in 0..workload.workers + workload.responders {
                let draw = if position < workload.workers {
                    MixedWorkload::worker
                } else {
                    MixedWorkload::responder
                };
                let selection =
                    if random.random_bool(0.1) { all.patterns(random) } else { (&scope).into() };
                let node = SimNode(random.random_range(0..scenario.nodes));
                all.add_subscriber(node, selection, turnover).spec = draw(&workload, random);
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
        node: SimNode,
        selection: Selection,
        turnover: Option<OnOffTimes>,
    ) -> &mut SimSubscriber {
        self.subscribers_of.entry(node).or_default().push(self.subscribers.len());
        let (spec, is_present, is_reading) = (SubscriptionSpec::default(), true, true);
        let subscriber = SimSubscriber {
            node,
            selection,
            spec,
            turnover,
            is_present,
            subscription: None,
            is_reading,
        };
        self.subscribers.push_mut(subscriber)
    }
}

impl Runner<'_> {
    pub fn plan_traffic(&mut self) {
        (0..self.applications.publishers.len()).for_each(|index| self.plan_message(index, 0));
        (0..self.applications.subscribers.len()).for_each(|index| self.plan_toggle(index));
        self.plan_lookup(0);
        self.plan_direct(0);
    }

    fn plan_message(&mut self, index: usize, number: u64) {
        let SimPublisher { phase, rate, .. } = self.applications.publishers[index];
        let seconds = (number as f64 + phase) / rate;
        self.plan(self.log.traffic.start, seconds, ScriptAction::Publish(index, number));
    }

    pub fn publish(&mut self, index: usize, number: u64) {
        self.publish_now(index);
        self.plan_message(index, number + 1);
    }

    /// A publisher that is down, or has to wait for room, leaves the message out.
    fn publish_now(&mut self, index: usize) {
        let SimPublisher { node, ref scope, size, .. } = self.applications.publishers[index];
        if self.cluster.is_ready(node) {
            let attributes = self.scenario.workload.map(|it| it.attributes(&mut self.random));
            let message_spec = MessageSpec {
                attributes: attributes.unwrap_or_default(),
                ..MessageSpec::new(scope, size)
            };
            _ = self.cluster.publish_with(node, message_spec);
        }
    }

    pub fn publish_once_more(&mut self) {
        (0..self.applications.publishers.len()).for_each(|index| self.publish_now(index));
    }

    fn plan_lookup(&mut self, number: usize) {
        let Scenario { lookups, duration, .. } = *self.scenario;
        if number < lookups {
            let seconds = duration.as_secs_f64() * number as f64 / lookups as f64;
            self.plan(self.log.traffic.start, seconds, ScriptAction::LookUp(number));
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
        self.plan(self.log.traffic.start, seconds, ScriptAction::SendDirect(number));
    }

    /// The addressee may be down. A send to one that the sender has killed is refused.
    pub fn send_direct(&mut self, number: u64) {
        if let (Some(from), Some(to)) = (self.pick(SimCluster::is_ready), self.pick(|_, _| true)) {
            let inbox = Scope::Inbox(self.cluster.id(to));
            _ = self.cluster.publish(from, &inbox, DIRECT_MESSAGE_BYTES);
        }
        self.plan_direct(number + 1);
    }

    fn plan_toggle(&mut self, index: usize) {
        let SimSubscriber { turnover, is_present, .. } = self.applications.subscribers[index];
        if let Some(OnOffTimes { on, off }) = turnover {
            self.plan_exponential(
                if is_present { on } else { off },
                ScriptAction::ToggleSubscriber(index),
            );
        }
    }

    pub fn toggle_subscriber(&mut self, index: usize) {
        self.applications.subscribers[index].is_present ^= true;
        self.sync_subscriptions(self.applications.subscribers[index].node);
        self.plan_toggle(index);
    }

    /// Brings a node's subscriptions to what its application wants, if that can act.
    pub fn sync_subscriptions(&mut self, node: SimNode) {
        let Self { applications, cluster, .. } = self;
        if !applications.have_begun || !cluster.is_ready(node) {
            return;
        }
        let (incarnation, is_reading) =
            (cluster.hosts[node.0].incarnation, self.active_faults[node.0].stalled == 0);
        for index in applications.subscribers_of.get(&node).into_iter().flatten() {
            let subscriber = &mut applications.subscribers[*index];
            let subscription =
                subscriber.subscription.take().filter(|it| it.1 == incarnation).map(|it| it.0);
            let was_reading = subscription.is_none() || subscriber.is_reading;
            if !subscriber.is_present {
                subscription.into_iter().for_each(|subscription| cluster.unsubscribe(subscription));
            } else if let Some(subscription) = subscription.or_else(|| {
                cluster
                    .subscribe_with(node, subscriber.selection.clone(), subscriber.spec.clone())
                    .ok()
            }) {
                (subscriber.subscription, subscriber.is_reading) =
                    (Some((subscription, incarnation)), is_reading);
                if was_reading != is_reading {
                    cluster.set_reading(subscription, is_reading);
                }
            }
        }
    }
}
