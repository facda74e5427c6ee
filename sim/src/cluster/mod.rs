//! A simulated cluster, and what a test can do to it.
//!
//! This file has the cluster's state, its nodes' lives and its faults. `driver` runs it in virtual
//! time, and the other modules act as the nodes' applications.

mod driver;
mod lookups;
mod messaging;
mod starting;
mod tasks;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{
    Contact, Engine, Incarnation, IncompleteCause, NodeId, PeerChange, RarePaths, Scope, Settings,
    StartMode, StreamResult, SubscriptionId, Time,
};

use crate::{
    Cut, CutDirection, NetworkConditions, SimNode, SubscriptionSpec, TraceEvent, TraceRecord,
    application::Application,
    custom_code::CustomCode,
    event_queue::EventQueue,
    invariants::InvariantChecks,
    meter::Meter,
    network::{SimFrame, SimNetwork, SimUplink},
    scribe::PlainScribe,
};
pub use driver::TappedFrame;
pub use lookups::{LookupArrival, SimLookup};
pub use messaging::MessageSpec;
use messaging::SubscriptionEntry;
use starting::PendingStart;

/// Engines on one network and one clock.
#[derive(Debug)]
pub struct SimCluster {
    /// The settings of the nodes that start from now on.
    pub settings: Settings,
    /// Whether those nodes register the code of custom filters and triggers.
    pub has_custom_code: bool,
    pub(crate) now: Time,
    pub(crate) random: ChaCha8Rng,
    pub(crate) network: SimNetwork,
    event_queue: EventQueue<(SimNode, HostInput)>,
    pub(crate) hosts: Vec<SimHost>,
    pub(crate) nodes_by_id: BTreeMap<NodeId, SimNode>,
    pub(crate) trace: Vec<TraceRecord>,
    /// Which changes of a peer's state go into the trace.
    pub(crate) is_traced: fn(PeerChange) -> bool,
    /// Each frame as it is sent, once [`tap`](Self::tap) has been called.
    tap: Option<Vec<TappedFrame>>,
    pub(crate) meter: Meter,
    /// Set if the run counts what plain Scribe would have lost.
    pub(crate) scribe: Option<PlainScribe>,
    pub(crate) invariants: InvariantChecks,
    lookups: Vec<SimLookup>,
    last_cause: Option<IncompleteCause>,
    last_stream_result: Option<StreamResult>,
    /// The rare paths of the incarnations that have ended.
    rare: RarePaths,
    subscriptions: Vec<SubscriptionEntry>,
    messages: usize,
    requests: usize,
}

#[derive(Debug)]
pub(crate) struct SimHost {
    pub contact: Contact,
    pub join_list: Vec<SimNode>,
    pub application: Option<Box<Application>>,
    /// Only for a start that seeds may refuse.
    pub start: Option<Box<PendingStart>>,
    /// What has arrived while it is frozen.
    pub frozen: Option<Vec<HostInput>>,
    /// The members that this incarnation of a guest has dialled. No other can reach it.
    pub dialled: BTreeSet<SimNode>,
    pub wake_at: Option<Time>,
    /// Whether its engine has been given something, and not been polled since.
    pub has_input: bool,
    pub uplink: SimUplink,
    /// The number of its current incarnation, from 1, and that of the last one that crashed.
    pub incarnation: u32,
    pub crashed_incarnation: u32,
}

impl SimHost {
    pub fn is_running(&self) -> bool {
        self.application.is_some() && self.frozen.is_none()
    }
}

/// An input that is scheduled for a node.
#[derive(Debug)]
pub(crate) enum HostInput {
    Frame(SimFrame),
    /// A frame for it has reached the front of the sender's uplink queue.
    Departure(SimFrame),
    /// A join address has answered.
    Seed(SimNode),
    Wake,
    /// Its application is done with a task.
    TaskDone,
}

const FIRST_ADDRESS: u32 = 0x0a00_0001;

fn address(node: SimNode) -> SocketAddr {
    (Ipv4Addr::from_bits(FIRST_ADDRESS + node.0 as u32), 7420).into()
}

impl SimCluster {
    /// A cluster with no nodes yet, and the `lan` settings.
    pub fn new(seed: u64, conditions: NetworkConditions) -> Self {
        Self {
            settings: Settings::lan(),
            has_custom_code: false,
            now: Time::ZERO,
            random: ChaCha8Rng::seed_from_u64(seed),
            network: SimNetwork::new(conditions),
            event_queue: EventQueue::default(),
            hosts: Vec::new(),
            nodes_by_id: BTreeMap::new(),
            trace: Vec::new(),
            is_traced: |_| true,
            tap: None,
            meter: Meter::default(),
            scribe: None,
            invariants: InvariantChecks::default(),
            lookups: Vec::new(),
            last_cause: None,
            last_stream_result: None,
            rare: RarePaths::default(),
            subscriptions: Vec::new(),
            messages: 0,
            requests: 0,
        }
    }

    /// Starts a member. Its join list may name itself, and nodes that are yet to be added.
    pub fn add_member(&mut self, join_list: &[SimNode]) -> SimNode {
        self.add(Some(address(SimNode(self.hosts.len()))), join_list)
    }

    /// Starts a guest.
    pub fn add_guest(&mut self, join_list: &[SimNode]) -> SimNode {
        self.add(None, join_list)
    }

    fn add(&mut self, addr: Option<SocketAddr>, join_list: &[SimNode]) -> SimNode {
        let (node, id) = (SimNode(self.hosts.len()), NodeId::new(self.random.random()));
        self.nodes_by_id.insert(id, node);
        self.hosts.push(SimHost {
            contact: Contact { id, addr },
            join_list: Vec::new(),
            application: None,
            start: None,
            frozen: None,
            dialled: BTreeSet::new(),
            wake_at: None,
            has_input: false,
            uplink: SimUplink::default(),
            incarnation: 0,
            crashed_incarnation: 0,
        });
        self.meter.totals.sent.push(Default::default());
        self.restart(node, join_list);
        node
    }

    /// Starts a new incarnation of a node, and crashes the old one if it is still up.
    pub fn restart(&mut self, node: SimNode, join_list: &[SimNode]) {
        self.start(node, join_list, None);
    }

    fn start(&mut self, node: SimNode, join_list: &[SimNode], pending: Option<Box<PendingStart>>) {
        self.crash(node);
        self.hosts[node.0].start = pending;
        self.record(TraceEvent::Started(node));
        let (me, incarnation) = (self.hosts[node.0].contact, Incarnation(self.random.random()));
        let start = match (join_list, self.hosts[node.0].incarnation) {
            ([], 0) => StartMode::Alone,
            ([], _) => StartMode::AloneAtKnownAddress,
            _ => StartMode::Join,
        };
        let mut engine = Engine::new(self.now, me, incarnation, self.settings.clone(), start);
        let custom_code =
            self.has_custom_code.then(|| CustomCode::new(&mut engine, (me.id, incarnation)));
        let entry = SubscriptionEntry {
            node,
            id: SubscriptionId::INBOX,
            spec: SubscriptionSpec::default(),
        };
        let inbox = self.new_subscription(entry, Scope::Inbox(me.id).into());
        let host = &mut self.hosts[node.0];
        let application = Application { custom_code, ..Application::new(engine, inbox) };
        (host.application, host.join_list) = (Some(application.into()), join_list.into());
        (host.incarnation, host.uplink) = (host.incarnation + 1, SimUplink::default());
        self.drain(node);
    }

    /// Stops a node without telling its peers.
    pub fn crash(&mut self, node: SimNode) {
        self.take_engine(node);
    }

    /// Crashes a node, and hands over its engine if it was up.
    pub fn take_engine(&mut self, node: SimNode) -> Option<Engine> {
        self.check_invariants_of(node);
        let engine = self.stop(node)?;
        self.hosts[node.0].crashed_incarnation = self.hosts[node.0].incarnation;
        self.record(TraceEvent::Crashed(node));
        Some(engine)
    }

    pub(crate) fn stop(&mut self, node: SimNode) -> Option<Engine> {
        let host = &mut self.hosts[node.0];
        (host.start, host.frozen, host.wake_at) = (None, None, None);
        host.dialled.clear();
        let application = host.application.take()?;
        self.rare = self.rare.union(application.engine.rare_paths());
        Some(application.engine)
    }

    /// Panics if an invariant of any engine is broken.
    pub fn check_invariants(&mut self) {
        self.nodes().for_each(|node| self.check_invariants_of(node));
    }

    fn check_invariants_of(&mut self, node: SimNode) {
        if let SimHost { application: Some(it), has_input: false, .. } = &self.hosts[node.0] {
            self.invariants.check(node, &it.engine, self.now);
        }
    }

    /// Begins an orderly leave.
    pub fn leave(&mut self, node: SimNode) {
        self.record(TraceEvent::Leaving(node));
        let timeout = self.settings.kill_time();
        let (now, application) = self.application(node);
        application.is_leaving = true;
        application.engine.leave(now, timeout);
        self.drain(node);
    }

    /// Suspends a node. What is sent to it waits.
    pub fn freeze(&mut self, node: SimNode) {
        self.record(TraceEvent::Frozen(node));
        self.hosts[node.0].frozen.get_or_insert_default();
    }

    /// Drops the frames that wait for a frozen node, as a machine that sleeps does.
    pub fn drop_waiting_frames(&mut self, node: SimNode) {
        let waiting = self.hosts[node.0].frozen.iter_mut();
        waiting.for_each(|inputs| inputs.retain(|input| !matches!(input, HostInput::Frame(_))));
    }

    /// Lets a frozen node run again. Its timers fire before it reads the frames that have waited,
    /// which is the order more likely to doom its peers.
    pub fn thaw(&mut self, node: SimNode) {
        let Some(waiting) = self.hosts[node.0].frozen.take() else { return };
        self.record(TraceEvent::Thawed(node));
        self.hosts[node.0].wake_at = Some(self.now);
        for input in [HostInput::Wake].into_iter().chain(waiting) {
            self.handle(node, input);
            self.drain(node);
        }
    }

    /// Drops the frames between these nodes and the rest.
    pub fn cut(&mut self, side: &[SimNode], direction: CutDirection) -> Cut {
        let cut = self.network.cut(side, direction);
        self.record(TraceEvent::Split(cut, side.into()));
        cut
    }

    /// Ends a cut.
    pub fn heal(&mut self, cut: Cut) {
        self.network.heal(cut);
        self.record(TraceEvent::Healed(cut));
    }

    /// Changes how the network treats frames.
    pub fn set_conditions(&mut self, conditions: NetworkConditions) {
        self.network.conditions = conditions;
    }

    pub(crate) fn application(&mut self, node: SimNode) -> (Time, &mut Application) {
        let host = &mut self.hosts[node.0];
        let running = host.application.as_mut().filter(|_| host.frozen.is_none());
        (self.now, running.expect("only a node that is running can act"))
    }

    pub(crate) fn record(&mut self, event: TraceEvent) {
        self.meter.add_to_digest(self.now, &[]);
        self.trace.push(TraceRecord { at: self.now, event });
    }

    /// The virtual time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// Why acks were given up on for the latest receipt that had such a cause.
    pub fn last_cause(&self) -> Option<IncompleteCause> {
        self.last_cause
    }

    /// What streams have made of the messages of the latest receipt, if it says.
    pub fn last_stream_result(&self) -> Option<&StreamResult> {
        self.last_stream_result.as_ref()
    }

    /// The events of the run so far.
    pub fn trace(&self) -> &[TraceRecord] {
        &self.trace
    }

    /// The frames that were sent since the last call. None are kept before the first.
    pub fn tap(&mut self) -> Vec<TappedFrame> {
        self.tap.replace(Vec::new()).unwrap_or_default()
    }

    /// Every node that was ever added.
    pub fn nodes(&self) -> impl Iterator<Item = SimNode> + Clone + use<> {
        (0..self.hosts.len()).map(SimNode)
    }

    /// A node's id.
    pub fn id(&self, node: SimNode) -> NodeId {
        self.hosts[node.0].contact.id
    }

    /// The node with an id.
    pub fn node(&self, id: NodeId) -> SimNode {
        self.nodes_by_id[&id]
    }

    /// As [`node`](Self::node), but a member's address gives its index without a search.
    pub(crate) fn node_at(&self, contact: Contact) -> SimNode {
        match contact.addr {
            Some(SocketAddr::V4(addr)) => SimNode((addr.ip().to_bits() - FIRST_ADDRESS) as usize),
            _ => self.node(contact.id),
        }
    }

    /// Whether a node is a member, and not a guest.
    pub fn is_member(&self, node: SimNode) -> bool {
        self.hosts[node.0].contact.is_member()
    }

    /// The engine of a node that is up.
    pub fn engine(&self, node: SimNode) -> Option<&Engine> {
        self.hosts[node.0].application.as_ref().map(|application| &application.engine)
    }

    /// Whether a node has joined, and is neither frozen nor leaving.
    pub fn is_ready(&self, node: SimNode) -> bool {
        self.has_joined(node) && self.hosts[node.0].frozen.is_none()
    }

    /// Whether a node is up, and has neither joined nor begun to leave.
    pub(crate) fn is_joining(&self, node: SimNode) -> bool {
        self.hosts[node.0].application.as_ref().is_some_and(|it| !it.has_joined && !it.is_leaving)
    }

    /// Whether a node has joined, and is not leaving.
    pub(crate) fn has_joined(&self, node: SimNode) -> bool {
        let host = &self.hosts[node.0];
        let is_joined =
            |application: &Application| application.has_joined && !application.is_leaving;
        host.application.as_deref().is_some_and(is_joined)
    }

    /// The bytes of all frames that a node has sent, with their IP and UDP headers.
    pub fn bytes_sent(&self, node: SimNode) -> u64 {
        let sent = self.meter.totals.sent[node.0];
        sent.payload + sent.upkeep
    }

    /// The rare paths that any engine has taken.
    pub fn rare_paths(&self) -> RarePaths {
        let engines = self.nodes().filter_map(|node| self.engine(node));
        engines.map(Engine::rare_paths).fold(self.rare, RarePaths::union)
    }
}
