//! What a tree is handed: the layers below, and the parts of this layer that all trees share.

use std::ops::{Deref, DerefMut};

use rootcast_base::{Contact, NodeId};
use rootcast_overlay::{EdgeNames, Key};
use rootcast_reliability::{
    flow::{AckTime, Feed, FlowContext, FlowOutput, OverflowBuffer},
    publisher::Publisher,
};

use super::{
    deliver::Deliverer,
    departures::Departures,
    history::DeliveryHistory,
    index::{FeedOwner, TreeIndex},
    output::{MulticastEvent, MulticastOutput},
};
use crate::{
    context::{Context, EventSink},
    interest::{BatchMatcher, Interest, TreeInterest},
    transport::Transport,
    wire::Control,
};

/// It dereferences to the engine's [`Context`].
pub(super) struct TreeContext<'a> {
    pub context: &'a mut Context,
    pub transport: &'a mut Transport,
    pub interest: &'a mut Interest,
    /// This node's own flows, and their retention.
    pub publisher: &'a mut Publisher,
    pub index: &'a mut TreeIndex,
    pub history: &'a mut DeliveryHistory,
    pub overflow: &'a OverflowBuffer,
    pub edge_names: &'a mut EdgeNames,
    pub departures: &'a mut Departures,
    pub events: &'a mut dyn EventSink<MulticastEvent>,
    pub output: &'a mut MulticastOutput,
    /// An empty buffer, which saves each operation on a flow an allocation.
    pub flow_output: &'a mut Vec<FlowOutput>,
}

/// What the batches of a flow are matched against.
#[derive(Clone, Copy, Debug)]
pub(super) struct MatchScope<'a> {
    pub key: Key,
    pub interest: &'a TreeInterest,
    /// Whether the flow goes from this node, its publisher, to the root, and not down the tree.
    pub is_upward: bool,
}

impl Deref for TreeContext<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}

impl DerefMut for TreeContext<'_> {
    fn deref_mut(&mut self) -> &mut Context {
        self.context
    }
}

impl TreeContext<'_> {
    pub fn send(&mut self, to: Contact, message: Control) {
        self.transport.send(to, message, self.context);
    }

    pub fn tell(&mut self, to: NodeId, message: Control) {
        self.transport.tell(to, message, self.context);
    }

    pub fn watch(&mut self, peer: Contact) {
        self.transport.watch(peer, self.context);
    }

    pub fn open_feed(&mut self, to: NodeId, owner: FeedOwner) -> Feed {
        let ack_timeout =
            self.transport.links().timeout(to) + self.settings.link().coalesce_delay();
        Feed::new(self.index.add_outgoing(owner), to, ack_timeout)
    }

    /// The time of an ack that has just come from this peer.
    pub fn ack_time(&self, from: NodeId) -> AckTime {
        let round_trip = self.transport.links().round_trip(from).unwrap_or_default();
        AckTime { now: self.now, round_trip }
    }

    /// Runs `act` for some flows, delivers what they read, and sends their batches and acks.
    pub fn with_flows<T>(
        &mut self,
        MatchScope { key, interest, is_upward }: MatchScope<'_>,
        act: impl FnOnce(&mut Publisher, &mut FlowContext<'_>) -> T,
    ) -> T {
        let Context { now, me, incarnation, settings, counters, rare, .. } = self.context;
        let Interest { local, remote } = self.interest;
        let matcher = &mut Deliverer {
            now: *now,
            is_upward,
            matcher: BatchMatcher::new((me.id, *incarnation), (key, interest), local, remote),
            history: self.history,
            events: self.events,
            service_messages: &mut self.output.service_messages,
        };
        let (now, settings, output) = (*now, settings.flow(), &mut *self.flow_output);
        let result = act(
            self.publisher,
            &mut FlowContext { now, me: me.id, settings, counters, rare, matcher, output },
        );
        for output in self.flow_output.drain(..) {
            match output {
                FlowOutput::Data(batch) => self.transport.send_batch(batch, self.context),
                FlowOutput::Ack { to, ack, is_urgent } => {
                    self.transport.send_ack(to, ack, is_urgent, self.context);
                }
            }
        }
        result
    }
}
