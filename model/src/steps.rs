//! Gives each state of a node and each packet a number, and remembers every step of a node.
//!
//! The real state machines can be neither cloned nor hashed. So two states are the same if they
//! print the same, and a state is rebuilt by replaying the inputs that first led to it. A node has
//! far fewer states than the cluster, so most steps are only looked up.

use std::{
    collections::HashMap,
    fmt::{self, Debug},
    hash::{DefaultHasher, Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use crate::{
    node::{Node, NodeView, Stimulus},
    scenario::Scenario,
    wire::{Message, Rank},
};

/// What one node sends another in one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packet(u32);

impl Packet {
    pub const PROBE: Self = Self(0);
    pub const ANSWER: Self = Self(1);

    /// Whether it is sent again until it arrives, even on a link that has broken.
    pub fn outlives_break(self) -> bool {
        self == Self::PROBE || self == Self::ANSWER
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Packet(Rank, Packet),
    Stimulus(Stimulus),
}

/// One state of one node.
#[derive(Clone)]
pub struct NodeState(Arc<Record>);

struct Record {
    number: usize,
    rank: Rank,
    reached_by: Option<(NodeState, Input)>,
    view: NodeView,
}

impl Deref for NodeState {
    type Target = NodeView;

    fn deref(&self) -> &NodeView {
        &self.0.view
    }
}

impl PartialEq for NodeState {
    fn eq(&self, other: &Self) -> bool {
        self.0.number == other.0.number
    }
}

impl Hash for NodeState {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.number.hash(state);
    }
}

impl Debug for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.view.fmt(f)
    }
}

pub struct Step {
    pub next: NodeState,
    pub sent: Vec<(Rank, Packet)>,
}

pub struct Steps {
    scenario: Scenario,
    /// By a hash of their text.
    states: HashMap<u64, NodeState>,
    packet_numbers: HashMap<String, Packet>,
    packets: Vec<Vec<Message>>,
    steps: HashMap<(usize, Input), Step>,
}

impl Steps {
    pub fn new(scenario: Scenario) -> Self {
        let (states, packet_numbers, packets, steps) = Default::default();
        let mut this = Self { scenario, states, packet_numbers, packets, steps };
        assert_eq!(this.number_packet(vec![Message::Probe]), Packet::PROBE);
        assert_eq!(this.number_packet(vec![Message::Answer]), Packet::ANSWER);
        this
    }

    pub fn node_state_count(&self) -> usize {
        self.states.len()
    }

    pub fn messages(&self, packet: Packet) -> &[Message] {
        &self.packets[packet.0 as usize]
    }

    pub fn first(&mut self, rank: Rank) -> NodeState {
        self.number_state(&Node::new(rank, &self.scenario), rank, None)
    }

    pub fn step(&mut self, from: &NodeState, input: Input) -> &Step {
        let key = (from.0.number, input);
        if !self.steps.contains_key(&key) {
            let mut node = self.rebuild(from);
            let mut outbox = self.apply(&mut node, input);
            outbox.sort_by_key(|(to, _)| *to);
            let is_alone = |it: &Message| matches!(it, Message::Probe | Message::Answer);
            let packets = outbox.chunk_by(|a, b| a.0 == b.0 && !is_alone(&a.1) && !is_alone(&b.1));
            let messages =
                |packet: &[(Rank, Message)]| packet.iter().map(|it| it.1.clone()).collect();
            let sent = packets.map(|it| (it[0].0, self.number_packet(messages(it)))).collect();
            let next = self.number_state(&node, from.0.rank, Some((from.clone(), input)));
            self.steps.insert(key, Step { next, sent });
        }
        &self.steps[&key]
    }

    fn rebuild(&self, state: &NodeState) -> Node {
        let Some((before, input)) = &state.0.reached_by else {
            return Node::new(state.0.rank, &self.scenario);
        };
        let mut node = self.rebuild(before);
        self.apply(&mut node, *input);
        node
    }

    fn apply(&self, node: &mut Node, input: Input) -> Vec<(Rank, Message)> {
        match input {
            Input::Packet(from, packet) => {
                node.receive(from, self.messages(packet), &self.scenario)
            }
            Input::Stimulus(stimulus) => node.stimulate(stimulus, &self.scenario),
        }
    }

    fn number_state(
        &mut self,
        node: &Node,
        rank: Rank,
        reached_by: Option<(NodeState, Input)>,
    ) -> NodeState {
        let (mut hasher, number) = (DefaultHasher::new(), self.states.len());
        format!("{node:?}").hash(&mut hasher);
        let new = || NodeState(Record { number, rank, reached_by, view: node.view() }.into());
        self.states.entry(hasher.finish()).or_insert_with(new).clone()
    }

    fn number_packet(&mut self, messages: Vec<Message>) -> Packet {
        *self.packet_numbers.entry(format!("{messages:?}")).or_insert_with(|| {
            self.packets.push(messages);
            Packet(self.packets.len() as u32 - 1)
        })
    }
}
