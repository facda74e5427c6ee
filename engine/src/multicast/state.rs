//! The multicast layer's state, and what the layers above may ask of it.

use std::collections::BTreeSet;

use rootcast_base::{NodeId, Time, earliest, invariant, invariant_eq, shrink_excess_capacity};
use rootcast_overlay::{EdgeNames, Handover, Key};
use rootcast_reliability::{
    SubscriptionId,
    flow::Backlog,
    flow::{FlowOutput, OverflowBuffer},
    publisher::{Publisher, ReceiptGroup},
};

use super::{
    Multicast,
    context::TreeContext,
    departures::Departures,
    early::EarlyPayloads,
    history::DeliveryHistory,
    index::TreeIndex,
    output::{MulticastEvent, MulticastOutput},
    publishing::Bundler,
    receipts,
    standby::Standby,
    tree::{Tree, TreePosition, TreeTotals},
    trees::Trees,
};
use crate::{
    context::{Context, EventSink},
    interest::{Interest, RemoteInterest, TopicInterest, TreeInterest},
    topic::Topic,
    transport::Transport,
};

#[derive(Debug)]
pub(crate) struct MulticastState {
    trees: Trees,
    bundler: Bundler,
    early: EarlyPayloads,
    publisher: Publisher,
    index: TreeIndex,
    history: DeliveryHistory,
    overflow: OverflowBuffer,
    edge_names: EdgeNames,
    standby: Standby,
    /// The peers whose links are from before a pause in which they have killed this node.
    stale_links: BTreeSet<NodeId>,
    departures: Departures,
    output: MulticastOutput,
    flow_output: Vec<FlowOutput>,
}

impl MulticastState {
    pub fn new(cx: &Context) -> Self {
        Self {
            trees: Trees::default(),
            bundler: Bundler::new(cx.now),
            early: EarlyPayloads::default(),
            publisher: Publisher::new(cx.me.id, cx.incarnation, cx.settings.retention()),
            index: TreeIndex::new(cx.incarnation),
            history: DeliveryHistory::default(),
            overflow: OverflowBuffer::new(cx.settings.retention_bytes, cx.settings.queue_bytes),
            edge_names: EdgeNames::new(cx.incarnation),
            standby: Standby::default(),
            stale_links: BTreeSet::new(),
            departures: Departures::new(cx.incarnation),
            output: MulticastOutput::default(),
            flow_output: Vec::new(),
        }
    }

    /// Puts the layer on top of those below, to give it input.
    pub fn on<'a>(
        &'a mut self,
        interest: &'a mut Interest,
        transport: &'a mut Transport,
        context: &'a mut Context,
        events: &'a mut dyn EventSink<MulticastEvent>,
    ) -> Multicast<'a> {
        let cx = TreeContext {
            context,
            transport,
            interest,
            publisher: &mut self.publisher,
            index: &mut self.index,
            history: &mut self.history,
            overflow: &self.overflow,
            edge_names: &mut self.edge_names,
            departures: &mut self.departures,
            events,
            output: &mut self.output,
            flow_output: &mut self.flow_output,
        };
        let (trees, bundler) = (&mut self.trees, &mut self.bundler);
        let (early, standby, stale_links) =
            (&mut self.early, &mut self.standby, &mut self.stale_links);
        Multicast { trees, bundler, early, standby, stale_links, cx }
    }

    pub fn take_output(&mut self, remote: &RemoteInterest, now: Time) -> MulticastOutput {
        let mut output = std::mem::take(&mut self.output);
        output.receipts.iter_mut().for_each(|group| self.complete_filtered(group, remote, now));
        output
    }

    /// Makes a receipt with no subscribers complete, if a filter may have rejected its messages.
    /// The receipts became final at `settled`.
    pub fn complete_filtered(
        &self,
        group: &mut ReceiptGroup,
        remote: &RemoteInterest,
        settled: Time,
    ) {
        receipts::complete_filtered(group, settled, remote, |it| self.interest_in(it).has_filter());
    }

    /// Advertises in a topic's trees for the retention age, so that their interest arrives and stays
    /// up to date.
    pub fn follow_interest(&mut self, topic: &Topic, cx: &Context) {
        self.lease(topic, 0, cx);
    }

    /// Advertises in a topic's trees until a call of [`stop_advertising`](Self::stop_advertising).
    pub fn advertise(&mut self, topic: &Topic, cx: &Context) {
        self.lease(topic, 1, cx);
    }

    fn lease(&mut self, topic: &Topic, holders: usize, cx: &Context) {
        for (depth, key) in topic.keys().enumerate() {
            let index = &mut self.index;
            self.trees.update(key, cx.now, |tree| tree.lease(holders, depth == 0, index, cx));
        }
    }

    pub fn stop_advertising(&mut self, topic: &Topic, cx: &Context) {
        topic.keys().for_each(|key| self.trees.update(key, cx.now, Tree::release_lease));
    }

    /// Whether a lease of this topic keeps the node within `max_topics`.
    pub fn may_lease(&self, topic: &Topic, cx: &Context) -> bool {
        self.index.leased_topics() < cx.settings.max_topics
            || self.trees_of(topic).next().flatten().is_some_and(Tree::has_lease)
    }

    fn trees_of(&self, topic: &Topic) -> impl Iterator<Item = Option<&Tree>> {
        topic.keys().map(|key| self.trees.get(key))
    }

    /// What is known of a topic's subscriptions. It is kept up to date while this node publishes
    /// on the topic, or has a lease.
    pub fn interest_in<'a>(&'a self, topic: &'a Topic) -> TopicInterest<'a> {
        TopicInterest::new(topic, self.trees_of(topic).map(|tree| tree.map(Tree::interest)))
    }

    pub fn tree_interest(&self, key: Key) -> Option<&TreeInterest> {
        self.trees.get(key).map(Tree::interest)
    }

    /// The next nodes of a walk that reaches every publisher and subscriber of a topic.
    pub fn neighbours(&self, topic: &Topic) -> impl Iterator<Item = NodeId> {
        let trees = self.trees_of(topic).enumerate();
        trees.filter_map(|(depth, tree)| Some(tree?.neighbours(depth == 0))).flatten()
    }

    /// `is_root` is left false, since the ring decides that.
    pub fn position(&self, key: Key) -> TreePosition {
        self.trees.get(key).map_or(TreePosition::default(), Tree::position)
    }

    /// What a subscription in this key's tree has yet to be given.
    pub fn backlog(&self, id: SubscriptionId, key: Key) -> Backlog {
        self.trees.get(key).map(|tree| tree.backlog(id, &self.publisher)).unwrap_or_default()
    }

    /// Whether this node has a path to the key's root as a subscriber.
    pub fn is_connected(&self, key: Key) -> bool {
        self.trees.get(key).is_some_and(Tree::is_connected)
    }

    pub fn tree_count(&self) -> usize {
        self.trees.iter().len()
    }

    /// How far a node that is leaving has got with its trees.
    pub fn handover(&self) -> Handover {
        if self.tree_count() == 0 {
            Handover::Finished
        } else if self.trees.iter().all(|(_, tree)| tree.has_only_absent_nodes()) {
            Handover::AbsentRemain
        } else {
            Handover::Unfinished
        }
    }

    /// Whether this node has a flow of its own on any tree.
    pub fn is_publishing(&self) -> bool {
        self.index.has_own_flows()
    }

    /// Whether it has one that is not to an inbox.
    pub fn is_publishing_on_topics(&self) -> bool {
        self.trees.iter().any(|(_, tree)| tree.is_publishing_on_topics())
    }

    /// Whether some deliveries at this node are not yet counted in their publishers' receipts.
    pub fn owes_counts(&self) -> bool {
        self.trees.iter().any(|(_, tree)| tree.owes_counts())
    }

    /// Whether the record of a departed flow waits for a route to its root.
    pub fn has_departure_reports(&self) -> bool {
        self.trees.iter().any(|(_, tree)| tree.has_reports())
    }

    pub fn progress(&self) -> u64 {
        self.publisher.progress()
    }

    /// Whether a path that was too busy for a message may have room now.
    pub fn take_opening(&mut self) -> bool {
        self.publisher.take_opening()
    }

    pub fn retained_bytes(&self) -> usize {
        self.publisher.retained()
    }

    /// Whether no tree is waiting to be advanced.
    pub fn is_idle(&self) -> bool {
        self.trees.is_idle()
    }

    /// The application is waiting for a receipt, so acks should not be delayed.
    pub fn expedite_receipts(&mut self, now: Time) {
        self.bundler.expedite(now);
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        let seal_at = self.bundler.seal_at(&self.publisher, &cx.settings);
        let others = [self.early.deadline(), self.standby.deadline(), seal_at];
        earliest([self.publisher.deadline(), self.trees.deadline()].into_iter().chain(others))
    }

    /// Forgets old deliveries, and frees the excess capacity that a burst has left behind.
    pub fn tidy(&mut self, cx: &Context) {
        self.history.tidy(cx.now, cx.settings.cursor_memory());
        self.stale_links.retain(|_| cx.was_killed());
        shrink_excess_capacity!(self.flow_output);
        self.index.shrink();
        self.publisher.shrink();
        self.trees.shrink();
    }

    /// The peers that the trees watch, each as often as they do.
    pub fn watched(&self) -> Vec<NodeId> {
        self.trees.iter().flat_map(|(_, tree)| tree.watched()).collect()
    }

    /// The interest in every tree.
    pub fn tree_interests(&self) -> Vec<(Key, &TreeInterest)> {
        self.trees.iter().map(|(key, tree)| (key, tree.interest())).collect()
    }

    pub fn check_invariants(&self, interest: &Interest, cx: &Context) -> Result<(), String> {
        invariant!(self.output.receipts.is_empty());
        self.trees.check_invariants()?;
        let mut totals = TreeTotals::default();
        for (key, tree) in self.trees.iter() {
            let checked = tree.check_invariants(&self.index, &self.publisher, &mut totals);
            checked.map_err(|error| format!("in the tree {key:?}: {error}"))?;
        }
        let subscriptions = interest.local.iter().map(|(id, it)| (id, it.key)).collect();
        invariant_eq!(totals.readers, subscriptions);
        invariant_eq!(self.index.sizes(), totals.index);
        invariant_eq!(cx.counters.cached_bytes, totals.cached_bytes);
        invariant_eq!(self.overflow.used(), totals.overflow_bytes);
        self.overflow.check_invariants()?;
        self.departures.check_invariants(|key| self.trees.get(key).is_some())?;
        self.publisher.check_invariants()
    }
}
