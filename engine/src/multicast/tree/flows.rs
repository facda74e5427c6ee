//! The flows that pass through one node of one tree.
//!
//! A flow is offered to children only while it has an upstream, so an offer means that there is a
//! chain of feeds to a live publisher. A flow is abandoned when it has had no upstream for the
//! retention age, or when its publisher has begun another. Its subscriptions then get a gap, unless
//! it ended at an idle marker. Its cursors are kept until all that they have passed is too old to
//! be delivered again.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_base::{Alarm, Alarms, Contact, NodeId, Time, invariant, invariant_eq};
use rootcast_overlay::{Edge, HoldId, Key, TreeNode, TreeNodeOutput};
use rootcast_reliability::{
    FlowId, IncompleteCause, Seq, SubscriptionId,
    flow::{
        Absences, Ack, AckTime, Backlog, Batch, BatchPayload, DataHeader, FeedOffer, FlowReaders,
        HeldFloor, Relay,
    },
};

use crate::{
    interest::TreeInterest,
    multicast::{
        context::{MatchScope, TreeContext},
        index::{FeedOwner, IndexSizes, TreeIndex},
    },
    wire::{Control, FlowRecord},
};

#[derive(Debug)]
pub(super) struct Flows {
    key: Key,
    /// The node's own subscriptions on the tree.
    pub readers: FlowReaders,
    /// Boxed, since most trees have one flow and a map allocates room for eleven.
    flows: BTreeMap<FlowId, Box<RelayedFlow>>,
    /// The flows with no upstream, by when they are abandoned or forgotten.
    lost: BTreeSet<(Time, FlowId)>,
    /// The holds that no flow waits for, whether or not they have been given up.
    unread_holds: BTreeSet<HoldId>,
    absences: Absences,
    /// The flows that may have something to do.
    awake: Vec<FlowId>,
    alarms: Alarms<FlowId>,
    /// Counts the calls of `wake_all`, so that the flows take turns at being first to fill a
    /// subscription's queue.
    wakings: usize,
}

#[derive(Debug)]
struct RelayedFlow {
    relay: Relay,
    upstream: Upstream,
    /// The floor of each removed child that still has a hold.
    holds: BTreeMap<HoldId, HeldFloor>,
    /// Whether it is this node's. Its subscriptions read such a flow at the source, and one of an
    /// earlier incarnation would come out of order with that.
    is_own: bool,
    is_awake: bool,
    alarm: Alarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Upstream {
    Parent,
    Publisher,
    Lost { until: Time },
    Abandoned { until: Time },
}

impl RelayedFlow {
    fn add_readers(&mut self, readers: &FlowReaders, now: Time) {
        if !self.is_own {
            self.relay.add_readers(readers, now);
        }
    }

    /// What the root would record of this flow, if its publisher feeds it to this node.
    fn record_if_fed(&self, flow: FlowId) -> Option<FlowRecord<Time>> {
        let published = self.relay.last_published()?;
        let record = FlowRecord { flow, published, end: None, is_unfed: false };
        (self.upstream == Upstream::Publisher).then_some(record)
    }
}

impl Flows {
    pub fn new(key: Key) -> Self {
        let (readers, flows, lost, unread_holds, awake, alarms) = Default::default();
        Self {
            key,
            readers,
            flows,
            lost,
            unread_holds,
            awake,
            alarms,
            absences: Absences::default(),
            wakings: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.flows.is_empty()
    }

    pub fn is_tentative(&self) -> bool {
        self.flows.values().any(|flow| flow.relay.is_tentative())
    }

    pub fn owes_counts(&self) -> bool {
        self.flows.values().any(|flow| flow.relay.owes_counts())
    }

    pub fn is_fed_by(&self, peer: NodeId) -> bool {
        self.flows.range(FlowId::all_of(peer)).any(|(_, it)| it.upstream == Upstream::Publisher)
    }

    /// Whether a message has come that was published after this time.
    pub fn has_any_since(&self, time: Time) -> bool {
        self.flows.values().any(|flow| flow.relay.last_published() > Some(time))
    }

    /// The flows that a publisher feeds to this node, and has not ended.
    pub fn unfinished_from(&self, peer: NodeId) -> impl Iterator<Item = FlowRecord<Time>> {
        self.flows.range(FlowId::all_of(peer)).filter_map(|(id, flow)| flow.record_if_fed(*id))
    }

    /// The same, of all publishers.
    pub fn unfinished(&self) -> impl Iterator<Item = FlowRecord<Time>> {
        self.flows.iter().filter_map(|(id, flow)| flow.record_if_fed(*id))
    }

    /// What a subscription has yet to be given of the flows that are not abandoned.
    pub fn backlog(&self, id: SubscriptionId) -> Backlog {
        let live =
            self.flows.values().filter(|it| !matches!(it.upstream, Upstream::Abandoned { .. }));
        live.map(|flow| flow.relay.backlog(id)).fold(Backlog::default(), Backlog::and)
    }

    /// The subscriptions that are owed a message of a flow, and have never been offered that flow.
    pub fn readers_without_cursor(&self, id: FlowId, published: Time) -> Vec<SubscriptionId> {
        let mut owed = self.readers.in_force_before(published);
        owed.retain(|reader| !self.flows.get(&id).is_some_and(|it| it.relay.has_reader(*reader)));
        owed
    }

    /// A flow's publisher has ended it. Its readers get their gaps as soon as they have read what
    /// is here.
    pub fn end(&mut self, id: FlowId, (end, published): (Seq, Time), cx: &mut TreeContext<'_>) {
        let Some(flow) = self.flows.get_mut(&id) else { return };
        let has_resumed = flow.relay.set_end(end, published);
        match flow.upstream {
            Upstream::Abandoned { .. } if has_resumed => self.retire(id, cx),
            Upstream::Lost { .. } if flow.relay.is_exhausted() => self.retire(id, cx),
            _ => {}
        }
    }

    /// Takes the absent nodes of the tree's `edges`, and this node's own doubt as the root.
    pub fn follow_doubts(
        &mut self,
        edges: &TreeNode,
        interest: &TreeInterest,
        doubt: Option<IncompleteCause>,
    ) {
        if !self.unread_holds.is_empty() {
            let holds = BTreeSet::from_iter(edges.holds().chain(edges.absent().map(|it| it.0)));
            self.unread_holds.retain(|hold| holds.contains(hold));
        }
        let first_absent = |has_list| {
            let mut readers = edges.absent().filter(|(hold, _)| !self.unread_holds.contains(hold));
            readers.find(|(hold, _)| interest.has_absent_list(*hold) == has_list).map(|it| it.1)
        };
        let of_all = doubt.max(first_absent(false).map(IncompleteCause::Unreachable));
        let absences = Absences { of_all, of_some: first_absent(true) };
        if std::mem::replace(&mut self.absences, absences) != absences {
            self.wake_all();
        }
    }

    pub fn handle_timeout(&mut self, now: Time) {
        while let Some((at, id)) = self.alarms.pop_due(now) {
            if self.flows.get_mut(&id).is_some_and(|flow| flow.alarm.fires(at)) {
                self.wake(id);
            }
        }
    }

    fn wake(&mut self, id: FlowId) -> Option<&mut Relay> {
        let flow = self.flows.get_mut(&id)?;
        if !std::mem::replace(&mut flow.is_awake, true) {
            self.awake.push(id);
        }
        Some(&mut flow.relay)
    }

    pub fn wake_all(&mut self) {
        self.awake.clear();
        for (id, flow) in &mut self.flows {
            flow.is_awake = !matches!(flow.upstream, Upstream::Abandoned { .. });
            self.awake.extend(flow.is_awake.then_some(*id));
        }
        self.wakings += 1;
        let first = self.wakings.checked_rem(self.awake.len()).unwrap_or(0);
        self.awake.rotate_left(first);
    }

    fn set_upstream(&mut self, id: FlowId, upstream: Upstream) {
        let Some(flow) = self.flows.get_mut(&id) else { return };
        let old = std::mem::replace(&mut flow.upstream, upstream);
        if let Upstream::Lost { until } | Upstream::Abandoned { until } = old {
            self.lost.remove(&(until, id));
        }
        if let Upstream::Lost { until } | Upstream::Abandoned { until } = upstream {
            self.lost.insert((until, id));
        }
    }

    /// Whether an offer seems to be from an earlier incarnation of its publisher than one that is
    /// known here.
    pub fn is_outdated(&self, offer: &FeedOffer, now: Time) -> bool {
        let (id, last) = (offer.flow, offer.last_published(now));
        let known = self.flows.get(&id).map(|flow| flow.upstream);
        let all = self.flows.range(FlowId::all_of(id.publisher));
        all.filter(|(other, _)| other.incarnation != id.incarnation).any(|(_, other)| match known {
            Some(upstream) => matches!(upstream, Upstream::Abandoned { .. }),
            None => last.is_some() && last < other.relay.last_published(),
        })
    }

    /// Takes a flow from its publisher or from the parent, and offers it to the children.
    pub fn accept(
        &mut self,
        (from, is_publisher): (Contact, bool),
        offer: &FeedOffer,
        edges: &TreeNode,
        cx: &mut TreeContext<'_>,
    ) {
        let id = offer.flow;
        let known = Vec::from_iter(self.flows.range(FlowId::all_of(id.publisher)).map(|it| *it.0));
        if known.iter().any(|old| old.incarnation == id.incarnation && old.epoch > id.epoch) {
            return;
        }
        known.into_iter().filter(|old| *old != id).for_each(|old| self.abandon(old, cx));
        self.withdraw(id, cx);
        let upstream = if is_publisher { Upstream::Publisher } else { Upstream::Parent };
        self.set_upstream(id, upstream);
        let flow = self.flows.entry(id).or_insert_with(|| {
            let relay = Relay::new(offer);
            // The existing holds apply to a new flow too.
            let holds = edges.holds().filter(|hold| !self.unread_holds.contains(hold));
            let holds = holds.map(|hold| (hold, relay.held_floor(None))).collect();
            Box::new(RelayedFlow {
                relay,
                upstream,
                holds,
                is_own: id.publisher == cx.me.id,
                is_awake: false,
                alarm: Alarm::default(),
            })
        });
        if flow.relay.accept(from.id, offer, cx.publisher.is_origin_of(id), cx.now) {
            // The subtrees behind the holds have yet to be counted in the new round.
            let floor = HeldFloor { is_tentative: false, ..flow.relay.held_floor(None) };
            flow.holds.values_mut().for_each(|held| *held = held.and(floor));
        }
        flow.add_readers(&self.readers, cx.now);
        cx.index.add_incoming(from.id, offer.feed, self.key, id);
        cx.watch(from);
        edges.children().for_each(|child| offer_to(child, self.key, &mut flow.relay, cx));
        self.wake(id);
    }

    /// Gives every subscription a cursor in every flow that has an upstream.
    pub fn add_readers(&mut self, now: Time) {
        let fed = self.flows.values_mut().filter(|flow| flow.relay.upstream().is_some());
        fed.for_each(|flow| flow.add_readers(&self.readers, now));
        self.wake_all();
    }

    pub fn remove_reader(&mut self, id: SubscriptionId) {
        self.readers.remove(id);
        self.flows.values_mut().for_each(|flow| flow.relay.remove_reader(id));
        self.wake_all();
    }

    pub fn handle_batch(
        &mut self,
        id: FlowId,
        (header, payload): (DataHeader, BatchPayload),
        scope: MatchScope<'_>,
        cx: &mut TreeContext<'_>,
    ) {
        if let Some(relay) = self.wake(id) {
            let (header, payload) = cx.publisher.restore(id, header, payload);
            cx.with_flows(scope, |_, cx| relay.handle_data(header, payload, cx));
        }
    }

    /// Drops the filtered batches, since a subscription may now be owed the messages that they
    /// skip.
    pub fn discard_filtered(&mut self, cx: &mut TreeContext<'_>) {
        self.flows.values_mut().for_each(|flow| flow.relay.discard_filtered(&mut cx.counters));
        self.wake_all();
    }

    pub fn replace(&mut self, id: FlowId, copy: Batch) {
        if let Some(flow) = self.flows.get_mut(&id) {
            flow.relay.replace(copy);
        }
    }

    pub fn handle_ack(&mut self, id: FlowId, from: NodeId, ack: Ack, time: AckTime) {
        if self.flows.get_mut(&id).is_some_and(|it| it.relay.handle_ack(from, ack, time)) {
            self.wake(id);
        }
    }

    pub fn note_activity(&mut self, id: FlowId, now: Time) {
        self.wake(id).into_iter().for_each(|relay| relay.note_activity(now));
    }

    /// Keeps the feeds and the held floors in step with the tree's shape.
    pub fn follow(
        &mut self,
        change: &TreeNodeOutput,
        (edges, interest): (&TreeNode, &TreeInterest),
        cx: &mut TreeContext<'_>,
    ) {
        match *change {
            TreeNodeOutput::ChildAdded(child, edge) => {
                let fed = self.flows.values_mut().filter(|it| it.relay.upstream().is_some());
                fed.for_each(|flow| offer_to((child, edge), self.key, &mut flow.relay, cx));
            }
            TreeNodeOutput::ChildRemoved(child, mut hold) => {
                self.unread_holds.extend(hold.take_if(|hold| interest.is_unread(*hold)));
                for flow in self.flows.values_mut() {
                    let feed = flow.relay.remove_feed(child);
                    flow.holds
                        .extend(hold.map(|hold| (hold, flow.relay.held_floor(feed.as_ref()))));
                    feed.inspect(|feed| cx.index.remove_outgoing(feed.id()));
                }
                self.wake_all();
            }
            TreeNodeOutput::HoldInherited(hold) => {
                for flow in self.flows.values_mut() {
                    flow.holds.insert(hold, flow.relay.held_floor(None));
                }
            }
            TreeNodeOutput::HoldUnread(hold) => {
                self.unread_holds.insert(hold);
                self.flows.values_mut().for_each(|flow| _ = flow.holds.remove(&hold));
                self.wake_all();
            }
            TreeNodeOutput::HoldEnded { hold, missing } => {
                let has_list =
                    interest.has_absent_list(hold) && edges.absent().any(|it| it.0 == hold);
                for flow in self.flows.values_mut() {
                    match flow.holds.remove(&hold).zip(missing) {
                        Some((held, _)) if has_list => flow.relay.mark_incomplete_if_wanted(held),
                        Some((_, node)) => {
                            flow.relay.mark_incomplete(IncompleteCause::Unreachable(node))
                        }
                        None => {}
                    }
                }
                self.wake_all();
            }
            TreeNodeOutput::ParentRemoved(parent) => self.withdraw_from(parent, cx),
            TreeNodeOutput::ParentAdded(_)
            | TreeNodeOutput::Send(..)
            | TreeNodeOutput::SendToHeir(..) => {}
        }
    }

    /// The flow has lost its upstream, and so have the children.
    pub fn withdraw(&mut self, id: FlowId, cx: &mut TreeContext<'_>) {
        let Some(flow) = self.flows.get_mut(&id) else { return };
        let Some((from, feed)) = flow.relay.upstream() else { return };
        cx.index.remove_incoming(from, feed);
        cx.transport.unwatch(from);
        for feed in flow.relay.withdraw() {
            cx.index.remove_outgoing(feed.id());
            cx.tell(feed.to(), Control::Withdraw(feed.id()));
        }
        if flow.relay.is_over() || flow.relay.is_exhausted() {
            self.retire(id, cx);
        } else {
            self.set_upstream(id, Upstream::Lost { until: cx.now + cx.settings.retention_age });
        }
    }

    pub fn withdraw_from(&mut self, peer: NodeId, cx: &mut TreeContext<'_>) {
        for id in self.ids_where(|it| it.relay.upstream().is_some_and(|(from, _)| from == peer)) {
            self.withdraw(id, cx);
        }
    }

    /// This node is not the root any more, so publishers must feed another.
    pub fn decline_publishers(&mut self, cx: &mut TreeContext<'_>) {
        for id in self.ids_where(|flow| flow.upstream == Upstream::Publisher) {
            if let Some((from, feed)) = self.flows.get(&id).and_then(|it| it.relay.upstream()) {
                cx.tell(from, Control::Decline(feed));
            }
            self.withdraw(id, cx);
        }
    }

    fn abandon(&mut self, id: FlowId, cx: &mut TreeContext<'_>) {
        self.withdraw(id, cx);
        if self.flows.get(&id).is_some_and(|it| matches!(it.upstream, Upstream::Lost { .. })) {
            self.retire(id, cx);
        }
    }

    /// Drops all of a flow but its cursors, once it has no upstream.
    fn retire(&mut self, id: FlowId, cx: &mut TreeContext<'_>) {
        let Some(flow) = self.flows.get_mut(&id) else { return };
        // This matches no batch, and so needs no interest.
        let scope =
            MatchScope { key: self.key, interest: &TreeInterest::default(), is_upward: false };
        cx.with_flows(scope, |_, cx| flow.relay.abandon(&self.readers, cx));
        let memory =
            if flow.relay.has_readers() { cx.settings.cursor_memory() } else { Default::default() };
        self.set_upstream(id, Upstream::Abandoned { until: cx.now + memory });
    }

    /// Abandons and forgets the flows that are due. Unless the tree `is_needed` here, that is all
    /// flows with no upstream.
    pub fn expire(&mut self, is_needed: bool, cx: &mut TreeContext<'_>) {
        while let Some(&(until, id)) = self.lost.first()
            && (!is_needed || cx.has_run_out(until))
        {
            if self.flows.get(&id).is_some_and(|it| it.upstream == Upstream::Lost { until }) {
                self.retire(id, cx);
            } else {
                self.lost.pop_first();
                self.flows.remove(&id);
            }
        }
    }

    pub fn expiry(&self) -> Option<Time> {
        self.lost.first().map(|(until, _)| *until)
    }

    fn ids_where(&self, is_selected: impl Fn(&RelayedFlow) -> bool) -> Vec<FlowId> {
        self.flows.iter().filter(|(_, flow)| is_selected(flow)).map(|(id, _)| *id).collect()
    }

    /// Advances the flows that are awake, and returns the first deadline of all. A root that
    /// `is_waiting` for subscribers that it does not know raises no floor.
    pub fn advance(
        &mut self,
        scope: MatchScope<'_>,
        is_waiting: bool,
        cx: &mut TreeContext<'_>,
    ) -> Option<Time> {
        let mut exhausted = Vec::new();
        for id in self.awake.drain(..) {
            let Some(flow) = self.flows.get_mut(&id) else { continue };
            let RelayedFlow { relay, holds, is_awake, alarm, upstream, .. } = &mut **flow;
            *is_awake = false;
            let in_grace =
                is_waiting.then(|| HeldFloor { is_tentative: false, ..relay.held_floor(None) });
            let held_floor = holds.values().copied().chain(in_grace).reduce(HeldFloor::and);
            cx.with_flows(scope, |_, cx| {
                relay.advance(&mut self.readers, (held_floor, self.absences), cx)
            });
            let is_lost = matches!(upstream, Upstream::Lost { .. });
            exhausted.extend((is_lost && relay.is_exhausted()).then_some(id));
            self.alarms.reset(id, alarm, relay.deadline());
        }
        exhausted.into_iter().for_each(|id| self.retire(id, cx));
        self.alarms.next()
    }

    /// The upstream node of each flow that has one.
    pub fn upstreams(&self) -> impl Iterator<Item = NodeId> {
        self.flows.values().filter_map(|flow| Some(flow.relay.upstream()?.0))
    }

    pub fn cached_bytes(&self) -> u64 {
        self.flows.values().map(|flow| flow.relay.cached_bytes()).sum()
    }

    /// Checks the flows, and adds the entries that they should have in the `index` to `sizes`.
    pub fn check_invariants(
        &self,
        index: &TreeIndex,
        edges: &TreeNode,
        sizes: &mut IndexSizes,
    ) -> Result<(), String> {
        let holds = BTreeSet::from_iter(edges.holds());
        let is_held = |hold| holds.contains(hold) || edges.absent().any(|it| it.0 == *hold);
        invariant!(self.awake.is_empty() && self.unread_holds.iter().all(is_held));
        let mut lost = BTreeSet::new();
        for (id, flow) in &self.flows {
            if let Upstream::Lost { until } | Upstream::Abandoned { until } = flow.upstream {
                invariant!(flow.relay.upstream().is_none(), id);
                lost.insert((until, *id));
            } else {
                let feed =
                    flow.relay.upstream().and_then(|(from, feed)| index.incoming(from, feed));
                invariant_eq!(feed, Some((self.key, *id)));
                sizes.incoming += 1;
                sizes.outgoing += edges.child_count();
            }
            invariant!(flow.holds.keys().eq(holds.difference(&self.unread_holds)), id);
            flow.relay.check_invariants()?;
            flow.relay.check_cursors(&self.readers)?;
        }
        invariant_eq!(self.lost, lost);
        let deadlines = self.flows.iter().map(|(id, it)| (*id, &it.alarm, it.relay.deadline()));
        self.alarms.check_invariants(deadlines)?;
        self.readers.check_invariants()
    }
}

fn offer_to((child, edge): (Contact, Edge), key: Key, relay: &mut Relay, cx: &mut TreeContext<'_>) {
    let feed = cx.open_feed(child.id, FeedOwner::Relay(key, relay.flow()));
    let offer = relay.add_feed(feed, cx.now);
    cx.send(child, Control::Offer(key, Some(edge), offer));
}
