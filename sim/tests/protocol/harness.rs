//! The test harness: a cluster with helpers that keep each test short.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use rootcast_engine::{
    Counters, Pattern, PeerChange, Predicate, ReceiptOutcome, Scope, Selection, Settings, Time,
    Topic,
};
use rootcast_sim::{
    CheckFindings, Cut, CutDirection, LatencyModel, MessageAttributes, MessageSpec,
    NetworkConditions, Scenario, ScenarioFile, SimCluster, SimMessage, SimNode, SimSubscription,
    SubjectFilter, SubscriptionSpec, TraceEvent, WorkItem, check,
};

pub const KIB: usize = 1024;

/// About what IP, UDP and QUIC add to a packet.
const PACKET_OVERHEAD: usize = 60;

pub fn topic(name: &str) -> Scope {
    Scope::Topic(Topic::new(name).unwrap())
}

pub fn patterns(texts: &str) -> Selection {
    texts.split(' ').map(|text| Pattern::new(text).unwrap()).collect()
}

pub fn only(subjects: impl IntoIterator<Item = u32>) -> SubjectFilter {
    subjects.into_iter().collect()
}

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn with_latency(latency: Duration) -> NetworkConditions {
    NetworkConditions { latency: LatencyModel::Uniform(latency), ..NetworkConditions::PERFECT }
}

pub fn lossy(loss: f64) -> NetworkConditions {
    NetworkConditions { loss, ..NetworkConditions::PERFECT }
}

/// A message of `size` bytes that has a subject.
pub fn about(subject: u32, scope: &Scope, size: usize) -> MessageSpec<'_> {
    MessageSpec { attributes: MessageAttributes::about(subject), ..MessageSpec::new(scope, size) }
}

/// Budgets that a flood soon fills.
pub fn small() -> Settings {
    let (window_bytes, queue_bytes) = (1 << 16, 1 << 16);
    Settings { retention_bytes: 1 << 19, window_bytes, queue_bytes, ..Settings::lan() }
}

pub fn scenario(text: &str) -> Scenario {
    ScenarioFile::parse("test", text).unwrap().scenario(&[]).unwrap()
}

/// Runs a scenario with several seeds, and says which one fails.
pub fn for_seeds(count: u64, scenario: impl Fn(u64)) {
    for seed in 0..count {
        println!("seed {seed}");
        scenario(seed);
    }
}

pub struct Harness(pub SimCluster);

impl Deref for Harness {
    type Target = SimCluster;

    fn deref(&self) -> &SimCluster {
        &self.0
    }
}

impl DerefMut for Harness {
    fn deref_mut(&mut self) -> &mut SimCluster {
        &mut self.0
    }
}

impl Harness {
    pub fn new(seed: u64, members: usize) -> Self {
        Self::with(seed, members, Settings::lan())
    }

    /// Members that have joined through the first, one after another.
    pub fn with(seed: u64, members: usize, settings: Settings) -> Self {
        let mut harness = Self(SimCluster::new(seed, NetworkConditions::PERFECT));
        harness.settings = settings;
        for index in 0..members {
            let node = harness.add_member(&[SimNode(0)][..index.min(1)]);
            harness.wait(secs(1), |it| it.is_ready(node));
        }
        harness
    }

    #[track_caller]
    pub fn wait(&mut self, limit: Duration, is_done: impl FnMut(&SimCluster) -> bool) {
        assert!(self.run_until(limit, is_done), "it has not happened after {limit:?}");
    }

    /// Waits for a line of the trace that `pick` takes, which may be there already.
    #[track_caller]
    pub fn wait_for<T>(
        &mut self,
        limit: Duration,
        pick: impl Fn(&TraceEvent) -> Option<T>,
    ) -> (Time, T) {
        let (mut read, mut found) = (0, None);
        self.wait(limit, |it| {
            let notices = &it.trace()[std::mem::replace(&mut read, it.trace().len())..];
            found = notices.iter().find_map(|record| Some((record.at, pick(&record.event)?)));
            found.is_some()
        });
        found.unwrap()
    }

    /// Waits for this event, which may be in the trace already, and returns its time.
    #[track_caller]
    pub fn await_event(&mut self, limit: Duration, awaited: TraceEvent) -> Time {
        self.wait_for(limit, |event| (*event == awaited).then_some(())).0
    }

    /// When `node` sees this change in `peer`.
    #[track_caller]
    pub fn sees(&mut self, node: SimNode, peer: SimNode, change: PeerChange) -> Time {
        self.await_event(secs(60), TraceEvent::Peer(node, peer, change))
    }

    /// How many events of the trace so far are selected.
    pub fn count(&self, is_selected: impl Fn(&TraceEvent) -> bool) -> usize {
        self.trace().iter().filter(|record| is_selected(&record.event)).count()
    }

    pub fn counters(&self, node: SimNode) -> Counters {
        self.engine(node).unwrap().counters()
    }

    pub fn split(&mut self, side: &[SimNode]) {
        self.cut(side, CutDirection::Both);
    }

    /// Heals the last cut.
    pub fn heal_last_cut(&mut self) {
        let cuts = self.count(|event| matches!(event, TraceEvent::Split(..)));
        self.heal(Cut(cuts - 1));
    }

    pub fn guest(&mut self, host: SimNode) -> SimNode {
        let guest = self.add_guest(&[host]);
        self.wait(secs(1), |it| it.is_ready(guest));
        guest
    }

    /// Subscribes, and waits until the subscription is in force.
    #[track_caller]
    pub fn subscription(
        &mut self,
        node: SimNode,
        selection: impl Into<Selection>,
    ) -> SimSubscription {
        self.subscription_with(node, selection, SubscriptionSpec::default())
    }

    #[track_caller]
    pub fn subscription_with(
        &mut self,
        node: SimNode,
        selection: impl Into<Selection>,
        spec: impl Into<SubscriptionSpec>,
    ) -> SimSubscription {
        let subscription = self.subscribe_with(node, selection.into(), spec.into()).unwrap();
        self.await_event(secs(10), TraceEvent::Subscribed(subscription));
        subscription
    }

    /// Subscribes every node, one after another.
    pub fn subscribe_all(&mut self, scope: &Scope) -> Vec<SimSubscription> {
        self.nodes().map(|node| self.subscription(node, scope)).collect()
    }

    /// Replaces a filter, and waits until the edit is in force.
    #[track_caller]
    pub fn edit_filter(&mut self, subscription: SimSubscription, filter: SubjectFilter) {
        let revision = self.edit(subscription, filter).unwrap();
        self.await_event(secs(10), TraceEvent::Edited(subscription, revision));
    }

    /// As `edit_filter`, with a predicate that the checkers know nothing of.
    #[track_caller]
    pub fn add_predicate(&mut self, subscription: SimSubscription, predicate: Predicate) {
        let (node, id) = (self.node_of(subscription), self.id_of(subscription));
        let revision = self.call(node, |engine, now| engine.edit(now, id, vec![predicate], vec![]));
        self.await_event(secs(10), TraceEvent::Edited(subscription, revision.unwrap()));
    }

    /// Publishes 1 KiB about a subject.
    pub fn publish_about(&mut self, node: SimNode, scope: &Scope, subject: u32) -> SimMessage {
        self.publish_with(node, about(subject, scope, KIB)).unwrap()
    }

    /// Who has been sent a payload of 1 KiB since the last tap, in order.
    pub fn payload_receivers(&mut self) -> Vec<SimNode> {
        let frames = self.tap().into_iter().filter(|frame| frame.transmit.body.len() >= KIB);
        frames.map(|frame| self.node(frame.transmit.to.id)).collect()
    }

    /// What all nodes have sent since the last tap, if each frame is a packet.
    pub fn wire_bytes(&mut self) -> usize {
        let frames = self.tap().into_iter().map(|frame| frame.transmit);
        frames.map(|frame| frame.head.len() + frame.body.len() + PACKET_OVERHEAD).sum()
    }

    #[track_caller]
    pub fn receipt(&mut self, message: SimMessage) -> (ReceiptOutcome, u32) {
        let pick = |event: &TraceEvent| match *event {
            TraceEvent::Receipt(settled, outcome, count) if settled == message => {
                Some((outcome, count))
            }
            _ => None,
        };
        self.wait_for(secs(30), pick).1
    }

    /// Publishes one message, and waits for its receipt.
    #[track_caller]
    pub fn round_trip(&mut self, node: SimNode, scope: &Scope) -> (ReceiptOutcome, u32) {
        let message = self.publish(node, scope, 8).unwrap();
        self.receipt(message)
    }

    /// Publishes 50 messages a second.
    pub fn publish_steadily(&mut self, node: SimNode, scope: &Scope, duration: Duration) {
        for _ in 0..duration.as_millis() / 20 {
            self.publish(node, scope, 100).unwrap();
            self.run_for(ms(20));
        }
    }

    /// Offers 8 KiB every millisecond. Returns the longest time for which there was no room.
    pub fn flood(&mut self, node: SimNode, scope: &Scope, duration: Duration) -> Duration {
        let (mut accepted_at, mut longest) = (self.now(), Duration::ZERO);
        for _ in 0..duration.as_millis() {
            if self.publish(node, scope, 8192).is_ok() {
                accepted_at = self.now();
            }
            longest = longest.max(self.now() - accepted_at);
            self.run_for(ms(1));
        }
        longest
    }

    /// What all nodes send in the next two minutes.
    pub fn idle_bytes(&mut self) -> u64 {
        let sent = |it: &SimCluster| it.nodes().map(|node| it.bytes_sent(node)).sum::<u64>();
        let before = sent(self);
        self.run_for(secs(120));
        sent(self) - before
    }

    /// The members that are not the scope's root.
    pub fn others(&self, scope: &Scope) -> Vec<SimNode> {
        self.members().into_iter().filter(|node| Some(*node) != self.root_of(scope)).collect()
    }

    /// The members in the order in which they would become the scope's root.
    pub fn closest_first(&self, scope: &Scope) -> Vec<SimNode> {
        let mut members = self.members();
        members.sort_by_key(|node| scope.key().rank(self.id(*node)));
        members
    }

    /// A member and its parent, which is not the root.
    pub fn relayed(&self, scope: &Scope) -> (SimNode, SimNode) {
        let pairs =
            self.members().into_iter().filter_map(|node| Some((node, self.parent(node, scope)?)));
        pairs.into_iter().find(|(_, parent)| Some(*parent) != self.root_of(scope)).unwrap()
    }

    /// What a subscription has been told, other than messages.
    pub fn notices(&self, subscription: SimSubscription) -> Vec<TraceEvent> {
        let is_notice = |event: &&TraceEvent| matches!(event, TraceEvent::Gap(it, ..) | TraceEvent::Detached(it) | TraceEvent::Attached(it) if *it == subscription);
        self.trace().iter().map(|record| &record.event).filter(is_notice).cloned().collect()
    }

    /// Asserts that a subscription has been told of this gap, and of nothing else.
    #[track_caller]
    pub fn had_only_gap(&self, id: SimSubscription, publisher: SimNode, missed: Option<u64>) {
        assert_eq!(self.notices(id), [TraceEvent::Gap(id, Some(publisher), missed)]);
    }

    /// The messages that a subscription has got, and when.
    pub fn got(&self, subscription: SimSubscription) -> Vec<(Time, SimMessage)> {
        let deliveries = self.trace().iter().filter_map(|record| match record.event {
            TraceEvent::Delivered(it, message, _) if it == subscription => {
                Some((record.at, message))
            }
            _ => None,
        });
        deliveries.collect()
    }

    pub fn numbers(&self, subscription: SimSubscription) -> Vec<usize> {
        self.got(subscription).into_iter().map(|(_, message)| message.0).collect()
    }

    /// The tasks that a worker or a responder has taken, and whether each was redelivered.
    pub fn taken(&self, subscription: SimSubscription) -> Vec<(WorkItem, bool)> {
        let takes = self.trace().iter().filter_map(|record| match record.event {
            TraceEvent::Took(it, work, is_redelivered) if it == subscription => {
                Some((work, is_redelivered))
            }
            _ => None,
        });
        takes.collect()
    }

    pub fn longest_silence(&self, subscription: SimSubscription) -> Duration {
        self.got(subscription).windows(2).map(|pair| pair[1].0 - pair[0].0).max().unwrap()
    }

    /// Runs until the cluster has settled, and asserts that no promise is broken.
    #[track_caller]
    pub fn kept_promises(&mut self) -> CheckFindings {
        self.run_for(secs(15));
        self.check_invariants();
        let findings = check(self.trace(), &self.settings);
        let broken =
            Vec::from_iter(findings.violations.iter().chain(&findings.outstanding).take(5));
        assert!(broken.is_empty(), "{broken:#?}");
        findings
    }

    /// As `kept_promises`, and nothing is missing.
    #[track_caller]
    pub fn lost_nothing(&mut self) {
        let findings = self.kept_promises();
        assert!(findings.owed().expected > 0);
        assert_eq!((findings.owed().delivered, findings.gaps), (findings.owed().expected, 0));
    }
}
