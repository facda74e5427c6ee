//! The state that all of a node's trees share: its links, its ring membership, its publisher and
//! its output. The overlay and the reliability layer do not know each other, and are connected
//! here.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use foldhash::fast::FixedState;
use rootcast_base::{Contact, Incarnation, NodeId, RarePaths, Time, shrink_excess_capacity};
use rootcast_overlay::{
    Edge, Key, Membership, OverlayContext, OverlaySettings, Peers, RingOutput, StartMode,
};
use rootcast_reliability::{
    Counters, Epoch, FeedId, FlowId, Revision, SubscriptionId,
    flow::{self, BatchPayload, DataHeader, Feed, OutboundBatch},
    link::Links,
    publisher::{Publisher, ReceiptGroup},
};

use crate::{
    Event, Settings, SubscriptionAddress, Transmit,
    aliases::TopicAliases,
    frame::Control,
    interest::RemoteInterest,
    local::LocalSubscriptions,
    matching::{MatchContext, Matching},
    message::has_session,
    services::OutgoingServiceMessage,
};

#[derive(Debug)]
pub(crate) struct Context {
    pub now: Time,
    pub me: Contact,
    pub incarnation: Incarnation,
    pub settings: Settings,
    pub overlay: OverlaySettings,
    /// After this node has been paused, it gives up on no peer before this time.
    pub no_give_up_until: Time,
    pub links: Links<Control>,
    pub membership: Membership,
    pub publisher: Publisher,
    pub local: LocalSubscriptions,
    pub overflow: flow::OverflowBuffer,
    pub remote: RemoteInterest,
    pub aliases: TopicAliases,
    pub counters: Counters,
    pub rare: RarePaths,
    pub last_edge: Edge,
    last_revision: Revision,
    /// The owners of the feeds that this node sends, and of those that it receives. These maps are
    /// read for every frame. Their iteration order must not affect any output.
    pub senders: HashMap<FeedId, FeedOwner, FixedState>,
    pub receivers: HashMap<(NodeId, FeedId), (Key, FlowId), FixedState>,
    last_feed: FeedId,
    /// How many topics and inboxes this node publishes on.
    pub destinations: usize,
    /// How many topics this node advertises, and whether the interest in any of them has changed.
    pub leased_topics: usize,
    pub has_interest_changed: bool,
    /// The tree of each of this node's own flows.
    pub own_trees: BTreeMap<Epoch, Key>,
    pub ring_output: Vec<RingOutput>,
    pub events: VecDeque<Event>,
    /// The receipts that flows have produced for this node's messages, and the service messages to
    /// send.
    pub receipt_groups: VecDeque<ReceiptGroup>,
    pub service_outbox: Vec<OutgoingServiceMessage>,
    pub outbound_batches: VecDeque<OutboundBatch>,
    /// Frames that are sent outside any link of this node's.
    pub unlinked: VecDeque<Transmit>,
    /// Messages from this node to itself, when it is both publisher and root of a tree.
    pub loopback: VecDeque<LoopbackMessage>,
    flow_output: Vec<flow::FlowOutput>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FeedOwner {
    /// This node's own flow on this tree.
    Publication(Key),
    /// A flow that passes through on this tree.
    Relay(Key, FlowId),
}

#[derive(Debug)]
pub(crate) enum LoopbackMessage {
    Control(Control),
    Payload(DataHeader, BatchPayload),
}

struct LinkedPeers<'a>(&'a Links<Control>);

impl Peers for LinkedPeers<'_> {
    fn is_usable(&self, id: NodeId) -> bool {
        self.0.is_usable(id)
    }

    fn round_trip(&self, id: NodeId) -> Option<Duration> {
        self.0.round_trip(id)
    }

    fn usable_contacts(&self) -> Vec<Contact> {
        self.0.contacts()
    }
}

impl Context {
    pub fn new(
        now: Time,
        me: Contact,
        incarnation: Incarnation,
        settings: Settings,
        start: StartMode,
    ) -> Self {
        Self {
            now,
            me,
            incarnation,
            overlay: settings.overlay(),
            no_give_up_until: now,
            links: Links::new(me, incarnation, settings.link()),
            membership: Membership::new(now, me, start),
            publisher: Publisher::new(me.id, incarnation, settings.retention()),
            local: LocalSubscriptions::default(),
            overflow: flow::OverflowBuffer::new(settings.retention_bytes, settings.queue_bytes),
            remote: RemoteInterest::default(),
            aliases: TopicAliases::default(),
            counters: Counters::default(),
            rare: RarePaths::default(),
            last_edge: Edge::first(incarnation),
            // A publisher may filter by another root's revision, which must not equal any of this
            // node's.
            last_revision: Revision(incarnation.0 >> 22),
            senders: HashMap::default(),
            receivers: HashMap::with_hasher(FixedState::with_seed(incarnation.0)),
            last_feed: FeedId(0),
            destinations: 0,
            leased_topics: 0,
            has_interest_changed: false,
            own_trees: BTreeMap::new(),
            ring_output: Vec::new(),
            events: VecDeque::new(),
            receipt_groups: VecDeque::new(),
            service_outbox: Vec::new(),
            outbound_batches: VecDeque::new(),
            unlinked: VecDeque::new(),
            loopback: VecDeque::new(),
            flow_output: Vec::new(),
            settings,
        }
    }

    /// Frees the excess capacity that a burst has left behind.
    pub fn tidy(&mut self) {
        shrink_excess_capacity!(self.senders, self.receivers, self.events, self.outbound_batches);
        shrink_excess_capacity!(
            self.loopback,
            self.flow_output,
            self.receipt_groups,
            self.service_outbox
        );
        self.local.history.tidy(self.now, self.settings.cursor_memory());

        self.aliases.tidy(self.now);
        self.links.shrink();
        self.publisher.shrink();
    }

    /// Whether the deadline `at` has passed, allowing for a pause of this node's own.
    pub fn has_run_out(&self, at: Time) -> bool {
        at.max(self.no_give_up_until) <= self.now
    }

    pub fn send(&mut self, to: Contact, message: Control) {
        if to.id == self.me.id {
            self.loopback.push_back(LoopbackMessage::Control(message));
        } else {
            self.links.send(self.now, to, message);
        }
    }

    /// Sends to a peer that this node is watching, and so has a link to.
    pub fn tell(&mut self, id: NodeId, message: Control) {
        self.send(Contact { id, addr: None }, message);
    }

    pub fn watch(&mut self, peer: Contact) {
        if peer.id != self.me.id {
            self.links.watch(self.now, peer);
        }
    }

    pub fn next_revision(&mut self) -> Revision {
        self.last_revision.0 += 1;
        self.last_revision
    }

    /// The interest in a tree has changed. That is reported only if the tree `is_leased`.
    pub fn note_interest_change(&mut self, is_leased: bool) {
        if is_leased && !std::mem::replace(&mut self.has_interest_changed, true) {
            self.events.push_back(Event::InterestChanged);
        }
    }

    pub fn open_feed(&mut self, to: NodeId, sender: FeedOwner) -> Feed {
        self.last_feed.0 += 1;
        self.senders.insert(self.last_feed, sender);
        Feed::new(
            self.last_feed,
            to,
            self.links.timeout(to) + self.settings.link().coalesce_delay(),
        )
    }

    /// Runs `act` on the ring membership.
    pub fn ring<T>(
        &mut self,
        act: impl FnOnce(&mut Membership, &mut OverlayContext<'_, RingOutput>) -> T,
    ) -> T {
        let (peers, output) = (&LinkedPeers(&self.links), &mut self.ring_output);
        let (settings, rare) = (&self.overlay, &mut self.rare);
        let mut inner_cx =
            OverlayContext { now: self.now, me: self.me, settings, peers, rare, output };
        act(&mut self.membership, &mut inner_cx)
    }

    /// Runs `act` for a tree node, and returns its outputs.
    pub fn tree_node<O>(
        &mut self,
        act: impl FnOnce(&mut Edge, &mut OverlayContext<'_, O>),
    ) -> Vec<O> {
        let mut outputs = Vec::new();
        let (peers, output) = (&LinkedPeers(&self.links), &mut outputs);
        let (settings, rare) = (&self.overlay, &mut self.rare);
        let mut inner_cx =
            OverlayContext { now: self.now, me: self.me, settings, peers, rare, output };
        act(&mut self.last_edge, &mut inner_cx);
        outputs
    }

    /// Runs `act` for some flows, and then sends and delivers their output.
    pub fn flows<T>(
        &mut self,
        match_context: MatchContext<'_>,
        act: impl FnOnce(&mut Publisher, &mut flow::FlowContext<'_>) -> T,
    ) -> T {
        let mut outputs = std::mem::take(&mut self.flow_output);
        let (settings, counters) = (self.settings.flow(), &mut self.counters);
        let matcher = &mut Matching {
            now: self.now,
            me: (self.me.id, self.incarnation),
            match_context,
            local: &mut self.local,
            remote: &self.remote,
            events: &mut self.events,
            matched: BTreeMap::new(),
        };
        let (rare, output) = (&mut self.rare, &mut outputs);
        let mut inner_cx =
            flow::FlowContext { now: self.now, settings, counters, rare, matcher, output };
        let result = act(&mut self.publisher, &mut inner_cx);
        for output in outputs.drain(..) {
            match output {
                flow::FlowOutput::Data(OutboundBatch { to, header, payload, .. })
                    if to == self.me.id =>
                {
                    self.loopback.push_back(LoopbackMessage::Payload(header, payload));
                }
                flow::FlowOutput::Data(batch) => self.outbound_batches.push_back(batch),
                flow::FlowOutput::Ack { to, ack, is_urgent } if is_urgent || to == self.me.id => {
                    self.tell(to, Control::Ack(ack));
                }
                flow::FlowOutput::Ack { to, ack, .. } => {
                    self.links.send_soon(
                        self.now,
                        Contact { id: to, addr: None },
                        Control::Ack(ack),
                    );
                }
            }
        }
        self.flow_output = outputs;
        result
    }

    /// The cluster-wide address of one of this node's subscriptions.
    pub fn subscription_address(&self, subscription: SubscriptionId) -> SubscriptionAddress {
        SubscriptionAddress { node: self.me.id, incarnation: self.incarnation, subscription }
    }

    /// Whether `address` is a local subscription, and this node's message was published through its
    /// session.
    pub fn is_echo(&self, address: SubscriptionAddress, envelope: &[u8]) -> bool {
        let own = self.local.subscriptions.get(&address.subscription);
        own.filter(|_| self.subscription_address(address.subscription) == address)
            .is_some_and(|own| own.session != 0 && has_session(envelope, own.session))
    }
}
