//! The nodes, the links between them, the faults and the clock, as a transition system.
//!
//! A link delivers packets in order, after any delay, until it breaks. Packets and dooms take no
//! time: the clock moves to the next deadline only when no packet can be delivered, and every silent
//! peer that is watched has been doomed. So a repair is always quicker than the grace.

use std::sync::{Mutex, MutexGuard};

use rootcast_base::Time;
use stateright::{Model, Property};

use crate::{
    node::{Stimulus, at},
    scenario::{Event, Scenario},
    steps::{Input, NodeState, Packet, Steps},
    wire::{DOOM_TO_KILL, Rank},
};

pub struct Cluster {
    pub scenario: Scenario,
    properties: fn(&Scenario) -> Vec<Property<Self>>,
    steps: Mutex<Steps>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct State {
    pub hosts: Vec<Host>,
    /// By sender and receiver, and then in the order sent.
    in_flight: Vec<(u8, u8, Packet)>,
    /// In milliseconds.
    now: u64,
    /// A bit for each of the scenario's events that has happened.
    happened: u8,
    pub published: u8,
    /// In a search with [bounded delays](Scenario::max_delays): what is being delayed, and how many
    /// delays there have been.
    delayed: Vec<Action>,
    delays: u8,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Host {
    pub node: NodeState,
    /// Why it is silent, and since when.
    outage: Option<(Outage, u64)>,
    /// Whether it has been silent for so long that it may have been killed.
    pub may_be_killed: bool,
    /// The first message that was published with its subscription in force.
    pub owed_from: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Outage {
    Crashed,
    Paused,
    Cut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Deliver(Rank, Rank),
    /// The first node dooms the second, which it cannot reach.
    Detect(Rank, Rank),
    Tick(u64),
    /// The scenario's event with this index.
    Event(usize),
    /// The node's pause or cut ends.
    Recover(Rank),
    /// The next delivery or doom in the fixed order is put off for any length of time.
    Delay,
}

impl Host {
    pub fn is_reachable(&self) -> bool {
        self.outage.is_none() && !self.node.is_stopped
    }

    fn is_running(&self) -> bool {
        matches!(self.outage, None | Some((Outage::Cut, _))) && !self.node.is_stopped
    }

    fn is_gone(&self) -> bool {
        matches!(self.outage, Some((Outage::Crashed, _))) || self.node.is_stopped
    }

    fn is_cut(&self) -> bool {
        matches!(self.outage, Some((Outage::Cut, _)))
    }
}

impl State {
    fn link(&self, from: Rank, to: Rank) -> Option<usize> {
        self.in_flight.iter().position(|it| (it.0, it.1) == (from as u8, to as u8))
    }

    /// What must happen sooner or later, unless another event comes first.
    fn inevitable(&self) -> Vec<Action> {
        let mut actions = Vec::new();
        for (me, host) in self.hosts.iter().enumerate().filter(|(_, it)| it.is_running()) {
            for (peer, other) in self.hosts.iter().enumerate().filter(|(peer, _)| *peer != me) {
                let has_incoming = self.link(peer, me).is_some();
                if has_incoming && !host.is_cut() && !other.is_cut() {
                    actions.push(Action::Deliver(peer, me));
                }
                // A node that has left has waited for its goodbyes to arrive.
                let has_left = other.node.is_stopped && !has_incoming;
                let is_silent = host.is_cut() || other.outage.is_some() || has_left;
                if is_silent
                    && !host.node.unusable.contains(&peer)
                    && (host.node.watched.contains(&peer) || self.link(me, peer).is_some())
                {
                    actions.push(Action::Detect(me, peer));
                }
            }
        }
        if actions.is_empty() {
            let running = self.hosts.iter().filter(|host| host.is_running());
            let deadline = running.filter_map(|host| host.node.deadline).min();
            actions.extend(deadline.map(|it| Action::Tick((it - Time::ZERO).as_millis() as u64)));
        }
        actions
    }

    /// The first delivery or doom that is not being delayed.
    fn next_in_order(&self) -> Option<Action> {
        let is_next = |it: &Action| !matches!(it, Action::Tick(_)) && !self.delayed.contains(it);
        self.inevitable().into_iter().find(is_next)
    }

    /// Whether nothing more happens without another event.
    pub fn is_at_rest(&self) -> bool {
        self.inevitable().is_empty()
    }

    fn is_possible(&self, event: Event) -> bool {
        match event {
            Event::Publish => true,
            Event::Subscribe(node) | Event::Join(node) | Event::Leave(node) => {
                self.hosts[node].is_running()
            }
            Event::Crash(node) | Event::Pause(node) | Event::Cut(node) => {
                self.hosts[node].is_reachable()
            }
            Event::Doom(node, peer) | Event::Suspect(node, peer) => {
                let host = &self.hosts[node];
                host.is_running()
                    && !host.node.unusable.contains(&peer)
                    && !self.hosts[peer].node.is_stopped
            }
        }
    }

    /// Drops the packets that would have no effect, so that they do not tell states apart. One is kept
    /// for a node that has crashed, since its sender waits for an ack.
    fn drop_ineffective_packets(&mut self) {
        let (mut link, mut is_answered) = (None, false);
        self.in_flight.retain_mut(|(from, to, packet)| {
            let is_first = link.replace((*from, *to)) != Some((*from, *to));
            is_answered = *packet == Packet::ANSWER || (is_answered && !is_first);
            let (sender, receiver) = (&self.hosts[*from as Rank], &self.hosts[*to as Rank]);
            if receiver.is_gone() {
                *packet = Packet::PROBE;
                let is_awaited =
                    !sender.is_gone() && !sender.node.unusable.contains(&(*to as Rank));
                return is_first && is_awaited && !receiver.node.is_stopped;
            }
            let is_doomed = receiver.node.unusable.contains(&(*from as Rank));
            !is_doomed || (!sender.is_gone() && (is_answered || packet.outlives_break()))
        });
    }
}

impl Cluster {
    pub fn new(scenario: Scenario, properties: fn(&Scenario) -> Vec<Property<Self>>) -> Self {
        Self { scenario, properties, steps: Steps::new(scenario).into() }
    }

    pub fn steps(&self) -> MutexGuard<'_, Steps> {
        self.steps.lock().expect("no step has panicked")
    }

    /// An action and what it delivers, as a line of a trace.
    pub fn describe(&self, state: &State, action: Action) -> String {
        match action {
            Action::Deliver(from, to) => {
                let packet = state.in_flight[state.link(from, to).expect("a packet")].2;
                let steps = self.steps();
                let messages =
                    Vec::from_iter(steps.messages(packet).iter().map(|it| it.to_string()));
                format!("{from} -> {to}: {}", messages.join(", "))
            }
            Action::Event(index) => format!("{:?}", self.scenario.events[index]),
            _ => format!("{action:?}"),
        }
    }

    fn input(&self, state: &mut State, node: Rank, input: Input) {
        let mut steps = self.steps();
        let step = steps.step(&state.hosts[node].node, input);
        state.hosts[node].node = step.next.clone();
        for &(to, packet) in &step.sent {
            let link = (node as u8, to as u8);
            let end = state.in_flight.partition_point(|it| (it.0, it.1) <= link);
            state.in_flight.insert(end, (link.0, link.1, packet));
        }
    }

    fn stimulate(&self, state: &mut State, node: Rank, stimulus: Stimulus) {
        self.input(state, node, Input::Stimulus(stimulus));
    }

    fn doom(&self, state: &mut State, node: Rank, peer: Rank) {
        let link = (node as u8, peer as u8);
        state.in_flight.retain(|it| (it.0, it.1) != link || it.2.outlives_break());
        self.stimulate(state, node, Stimulus::Doom(peer));
    }

    fn happen(&self, state: &mut State, event: Event) {
        match event {
            Event::Publish => {
                for host in state.hosts.iter_mut().filter(|host| host.node.is_in_force) {
                    host.owed_from.get_or_insert(state.published);
                }
                state.published += 1;
                self.stimulate(state, self.scenario.publisher, Stimulus::Publish);
            }
            Event::Subscribe(node) => self.stimulate(state, node, Stimulus::Subscribe),
            Event::Join(node) => self.stimulate(state, node, Stimulus::Join),
            Event::Leave(node) => self.stimulate(state, node, Stimulus::Leave),
            Event::Crash(node) => state.hosts[node].outage = Some((Outage::Crashed, state.now)),
            Event::Pause(node) => state.hosts[node].outage = Some((Outage::Paused, state.now)),
            Event::Cut(node) => state.hosts[node].outage = Some((Outage::Cut, state.now)),
            Event::Doom(node, peer) => self.doom(state, node, peer),
            Event::Suspect(node, peer) => self.stimulate(state, node, Stimulus::Suspect(peer)),
        }
    }

    fn act(&self, state: &mut State, action: Action) {
        match action {
            Action::Deliver(from, to) => {
                let (.., packet) = state.in_flight.remove(state.link(from, to).expect("a packet"));
                self.input(state, to, Input::Packet(from, packet));
            }
            Action::Detect(node, peer) => self.doom(state, node, peer),
            Action::Tick(now) => {
                assert!(state.now < now, "a deadline has passed unnoticed: {state:#?}");
                state.now = now;
                for node in 0..state.hosts.len() {
                    let host = &mut state.hosts[node];
                    host.may_be_killed |=
                        host.outage.is_some_and(|(_, since)| at(since) + DOOM_TO_KILL <= at(now));
                    if host.is_running() {
                        self.stimulate(state, node, Stimulus::Tick(now));
                    }
                }
            }
            Action::Event(index) => {
                state.happened |= 1 << index;
                self.happen(state, self.scenario.events[index]);
            }
            Action::Recover(node) => {
                if let Some((Outage::Paused, _)) = state.hosts[node].outage.take() {
                    self.stimulate(state, node, Stimulus::Resume(state.now));
                }
            }
            Action::Delay => {
                state.delayed.extend(state.next_in_order());
                state.delays += 1;
            }
        }
        state.drop_ineffective_packets();
        if !state.delayed.is_empty() {
            let possible = state.inevitable();
            state.delayed.retain(|it| *it != action && possible.contains(it));
        }
    }

    /// Delivers packets and dooms silent peers in one fixed order, until only time could pass.
    fn settle(&self, state: &mut State) {
        state.drop_ineffective_packets();
        while let Some(action) = state.next_in_order() {
            self.act(state, action);
        }
    }
}

impl Model for Cluster {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let ranks = 0..self.scenario.nodes.len();
        let host = |rank| {
            let node = self.steps().first(rank);
            Host { node, outage: None, may_be_killed: false, owed_from: None }
        };
        let hosts = ranks.clone().map(host).collect();
        let (in_flight, now, happened, published, delayed, delays) = Default::default();
        let mut state = State { hosts, in_flight, now, happened, published, delayed, delays };
        ranks.for_each(|node| self.stimulate(&mut state, node, Stimulus::Start));
        self.settle(&mut state);
        for event in self.scenario.setup {
            self.happen(&mut state, *event);
            self.settle(&mut state);
        }
        vec![state]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        match self.scenario.max_delays.and_then(|max| Some((max, state.next_in_order()?))) {
            Some((max, next)) => {
                actions.extend(state.delayed.iter().copied().chain([next]));
                actions.extend((state.delays < max).then_some(Action::Delay));
            }
            None => actions.extend(state.inevitable()),
        }
        let events = self.scenario.events;
        let is_due = |index: usize| state.happened & 1 << index == 0;
        for (index, event) in events.iter().enumerate() {
            // Equal events happen in the order listed.
            let is_next =
                (0..=index).find(|it| events[*it] == *event && is_due(*it)) == Some(index);
            actions.extend((is_next && state.is_possible(*event)).then_some(Action::Event(index)));
        }
        let may_recover = |(_, host): &(Rank, &Host)| host.outage.is_some() && !host.is_gone();
        actions.extend(
            state.hosts.iter().enumerate().filter(may_recover).map(|it| Action::Recover(it.0)),
        );
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = state.clone();
        self.act(&mut next, action);
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        (self.properties)(&self.scenario)
    }
}
