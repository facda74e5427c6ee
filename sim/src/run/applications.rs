//! The publishers and subscribers of a scenario, and the nodes that the seed puts them on.

use std::collections::BTreeMap;

use rand::{RngExt, seq::index};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Pattern, Scope, Selection, Topic};

use crate::{MixedWorkload, OnOffTimes, Scenario, SimNode, SimSubscription, SubscriptionSpec};

pub(super) struct Applications {
    /// Whether the cluster has formed, and subscribers are to subscribe.
    pub have_begun: bool,
    pub topics: Vec<Scope>,
    pub publishers: Vec<SimPublisher>,
    pub subscribers: Vec<SimSubscriber>,
    pub subscribers_of: BTreeMap<SimNode, Vec<usize>>,
}

pub(super) struct SimPublisher {
    pub node: SimNode,
    pub scope: Scope,
    pub rate: f64,
    pub size: usize,
    /// How far into each interval it publishes, so that not all do at once.
    pub phase: f64,
}

pub(super) struct SimSubscriber {
    pub node: SimNode,
    pub selection: Selection,
    pub spec: SubscriptionSpec,
    pub turnover: Option<OnOffTimes>,
    pub is_present: bool,
    /// Whether its whole queue group has left.
    pub is_away: bool,
    /// Its subscription, and the incarnation of its node that has it.
    pub subscription: Option<(SimSubscription, u32)>,
    pub is_reading: bool,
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
            is_away: false,
            subscription: None,
            is_reading,
        };
        self.subscribers.push_mut(subscriber)
    }
}
