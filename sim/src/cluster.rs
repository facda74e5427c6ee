//! A simulated cluster, and what a test can do to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{
    Contact, Engine, Incarnation, NodeId, PeerChange, RarePaths, Scope, Settings, Start,
    SubscriptionId, Time,
};

use crate::{
    Choice, Conditions, Cut, Direction, Node, Record, Seen,
    agenda::Agenda,
    application::Application,
    driver::{Input, Tapped},
    lookups::Lookup,
    messaging::Held,
    meter::Meter,
    network::{Network, Uplink},
};

/// Engines on one network and one clock.
#[derive(Debug)]
pub struct Cluster {
    /// The settings of the nodes that start from now on.
    pub settings: Settings,
    pub(crate) now: Time,
    pub(crate) random: ChaCha8Rng,
    pub(crate) network: Network,
    pub(crate) agenda: Agenda<(Node, Input)>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) nodes_by_id: BTreeMap<NodeId, Node>,
    pub(crate) trace: Vec<Record>,
    /// Which news of peers goes into the trace.
    pub(crate) is_traced: fn(PeerChange) -> bool,
    /// Each frame as it is sent, while somebody is listening.
    pub(crate) tap: Option<Vec<Tapped>>,
    pub(crate) meter: Meter,
    pub(crate) lookups: Vec<Lookup>,
    /// The rare paths of the runs that have ended.
    rare: RarePaths,
    pub(crate) readers: Vec<Held>,
    pub(crate) messages: usize,
    pub(crate) requests: usize,
}

#[derive(Debug)]
pub(crate) struct Host {
    pub contact: Contact,
    pub join_list: Vec<Node>,
    pub application: Option<Box<Application>>,
    /// What has arrived while it is frozen.
    pub frozen: Option<Vec<Input>>,
    /// The members that this run of a guest has dialled. No other can reach it.
    pub dialled: BTreeSet<Node>,
    pub wake_at: Option<Time>,
    /// Whether its engine has been given something, and not been polled since.
    pub has_input: bool,
    pub uplink: Uplink,
    /// Counts its starts, and names the last run that crashed.
    pub run: u32,
    pub crashed_run: u32,
}

impl Host {
    pub fn is_running(&self) -> bool {
        self.application.is_some() && self.frozen.is_none()
    }
}

const FIRST_ADDRESS: u32 = 0x0a00_0001;

pub(crate) fn address(node: Node) -> SocketAddr {
    (Ipv4Addr::from_bits(FIRST_ADDRESS + node.0 as u32), 7420).into()
}

impl Cluster {
    /// A cluster with no nodes yet, and the `lan` settings.
    pub fn new(seed: u64, conditions: Conditions) -> Self {
        Self {
            settings: Settings::lan(),
            now: Time::ZERO,
            random: ChaCha8Rng::seed_from_u64(seed),
            network: Network::new(conditions),
            agenda: Agenda::default(),
            hosts: Vec::new(),
            nodes_by_id: BTreeMap::new(),
            trace: Vec::new(),
            is_traced: |_| true,
            tap: None,
            meter: Meter::default(),
            lookups: Vec::new(),
            rare: RarePaths::default(),
            readers: Vec::new(),
            messages: 0,
            requests: 0,
        }
    }

    /// Starts a member. Its join list may name itself, and nodes that are yet to be added.
    pub fn add_member(&mut self, join_list: &[Node]) -> Node {
        self.add(Some(address(Node(self.hosts.len()))), join_list)
    }

    /// Starts a guest.
    pub fn add_guest(&mut self, join_list: &[Node]) -> Node {
        self.add(None, join_list)
    }

    fn add(&mut self, addr: Option<SocketAddr>, join_list: &[Node]) -> Node {
        let (node, id) = (Node(self.hosts.len()), NodeId::new(self.random.random()));
        self.nodes_by_id.insert(id, node);
        self.hosts.push(Host {
            contact: Contact { id, addr },
            join_list: Vec::new(),
            application: None,
            frozen: None,
            dialled: BTreeSet::new(),
            wake_at: None,
            has_input: false,
            uplink: Uplink::default(),
            run: 0,
            crashed_run: 0,
        });
        self.meter.totals.sent.push(Default::default());
        self.restart(node, join_list);
        node
    }

    /// Begins a new run of a node, and crashes the old one if it is still up.
    pub fn restart(&mut self, node: Node, join_list: &[Node]) {
        self.crash(node);
        self.record(Seen::Started(node));
        let (me, run) = (self.hosts[node.0].contact, Incarnation(self.random.random()));
        let start = if join_list.is_empty() { Start::Alone } else { Start::Join };
        let engine = Engine::new(self.now, me, run, self.settings.clone(), start);
        let held = Held { node, id: SubscriptionId::INBOX, choice: Choice::default() };
        let inbox = self.new_reader(held, Scope::Inbox(me.id).into());
        let host = &mut self.hosts[node.0];
        (host.application, host.join_list) =
            (Some(Application::new(engine, inbox).into()), join_list.into());
        (host.run, host.uplink) = (host.run + 1, Uplink::default());
        self.drain(node);
    }

    /// Stops a node without a word.
    pub fn crash(&mut self, node: Node) {
        self.take_engine(node);
    }

    /// Crashes a node, and hands over its engine if it was up.
    pub fn take_engine(&mut self, node: Node) -> Option<Engine> {
        let engine = self.stop(node)?;
        self.hosts[node.0].crashed_run = self.hosts[node.0].run;
        self.record(Seen::Crashed(node));
        Some(engine)
    }

    pub(crate) fn stop(&mut self, node: Node) -> Option<Engine> {
        let host = &mut self.hosts[node.0];
        (host.frozen, host.wake_at) = (None, None);
        host.dialled.clear();
        let application = host.application.take()?;
        self.rare = self.rare.union(application.engine.rare_paths());
        Some(application.engine)
    }

    /// Begins an orderly leave.
    pub fn leave(&mut self, node: Node) {
        self.record(Seen::Leaving(node));
        let patience = self.settings.kill_time();
        let (now, application) = self.application(node);
        application.is_leaving = true;
        application.engine.leave(now, patience);
        self.drain(node);
    }

    /// Suspends a node. What is sent to it waits.
    pub fn freeze(&mut self, node: Node) {
        self.record(Seen::Frozen(node));
        self.hosts[node.0].frozen.get_or_insert_default();
    }

    /// Lets a frozen node run again. Its timers go first, which is the worse order for its peers.
    pub fn thaw(&mut self, node: Node) {
        let Some(waiting) = self.hosts[node.0].frozen.take() else { return };
        self.record(Seen::Thawed(node));
        self.hosts[node.0].wake_at = Some(self.now);
        for input in [Input::Wake].into_iter().chain(waiting) {
            self.handle(node, input);
            self.drain(node);
        }
    }

    /// Drops the frames between these nodes and the rest.
    pub fn cut(&mut self, side: &[Node], direction: Direction) -> Cut {
        let cut = self.network.cut(side, direction);
        self.record(Seen::Split(cut, side.into()));
        cut
    }

    /// Ends a cut.
    pub fn mend(&mut self, cut: Cut) {
        self.network.mend(cut);
        self.record(Seen::Healed(cut));
    }

    /// Changes how the network treats frames.
    pub fn set_conditions(&mut self, conditions: Conditions) {
        self.network.conditions = conditions;
    }

    pub(crate) fn application(&mut self, node: Node) -> (Time, &mut Application) {
        let host = &mut self.hosts[node.0];
        let running = host.application.as_mut().filter(|_| host.frozen.is_none());
        (self.now, running.expect("only a node that is running can act"))
    }

    pub(crate) fn record(&mut self, seen: Seen) {
        self.meter.note_moment(self.now, &[]);
        self.trace.push(Record { at: self.now, seen });
    }

    /// The time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// All that has happened.
    pub fn trace(&self) -> &[Record] {
        &self.trace
    }

    /// The frames that were sent since the last call. None are kept before the first.
    pub fn tap(&mut self) -> Vec<Tapped> {
        self.tap.replace(Vec::new()).unwrap_or_default()
    }

    /// Every node that was ever added.
    pub fn nodes(&self) -> impl Iterator<Item = Node> + Clone + use<> {
        (0..self.hosts.len()).map(Node)
    }

    /// A node's id.
    pub fn id(&self, node: Node) -> NodeId {
        self.hosts[node.0].contact.id
    }

    /// The node with an id.
    pub fn node(&self, id: NodeId) -> Node {
        self.nodes_by_id[&id]
    }

    /// As [`node`](Self::node), but an address saves the search.
    pub(crate) fn node_at(&self, contact: Contact) -> Node {
        match contact.addr {
            Some(SocketAddr::V4(addr)) => Node((addr.ip().to_bits() - FIRST_ADDRESS) as usize),
            _ => self.node(contact.id),
        }
    }

    /// Whether a node is a member, and not a guest.
    pub fn is_member(&self, node: Node) -> bool {
        self.hosts[node.0].contact.is_member()
    }

    /// The engine of a node that is up.
    pub fn engine(&self, node: Node) -> Option<&Engine> {
        self.hosts[node.0].application.as_ref().map(|application| &application.engine)
    }

    /// Whether a node has joined, and is neither frozen nor leaving.
    pub fn is_ready(&self, node: Node) -> bool {
        self.has_joined(node) && self.hosts[node.0].frozen.is_none()
    }

    /// Whether a node is up, and has neither joined nor begun to leave.
    pub(crate) fn is_joining(&self, node: Node) -> bool {
        self.hosts[node.0].application.as_ref().is_some_and(|it| !it.has_joined && !it.is_leaving)
    }

    /// Whether a node has joined, and is not leaving.
    pub(crate) fn has_joined(&self, node: Node) -> bool {
        let host = &self.hosts[node.0];
        let is_joined =
            |application: &Application| application.has_joined && !application.is_leaving;
        host.application.as_deref().is_some_and(is_joined)
    }

    /// The bytes of all frames that a node has sent, with their IP and UDP headers.
    pub fn bytes_sent(&self, node: Node) -> u64 {
        let sent = self.meter.totals.sent[node.0];
        sent.payload + sent.upkeep
    }

    /// The rare paths that any engine has taken.
    pub fn rare_paths(&self) -> RarePaths {
        let engines = self.nodes().filter_map(|node| self.engine(node));
        engines.map(Engine::rare_paths).fold(self.rare, RarePaths::union)
    }
}
