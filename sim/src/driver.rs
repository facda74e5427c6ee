//! Virtual time: an agenda of what is to arrive, and the loop that hands it to the engines and
//! takes their output. It decides nothing about the protocol.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use bytes::Bytes;
use rootcast_engine::{Event, SubscriptionId, Time, Transmit};

use crate::{Cluster, Node, Seen, cluster::address};

#[derive(Debug)]
pub(crate) enum Input {
    Frame(Node, Bytes),
    /// A join address has answered.
    Seed(Node),
    Wake,
}

/// Inputs by their time, and those of one time in the order in which they were added.
#[derive(Debug, Default)]
pub(crate) struct Agenda {
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
    added: u64,
    slots: Vec<(Node, Input)>,
    free_slots: Vec<usize>,
}

impl Agenda {
    fn add(&mut self, at: Time, node: Node, input: Input) {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push((node, Input::Wake));
            self.slots.len() - 1
        });
        self.slots[slot] = (node, input);
        self.added += 1;
        self.order.push(Reverse((at, self.added, slot)));
    }

    fn pop_until(&mut self, end: Time) -> Option<(Time, Node, Input)> {
        self.order.peek().filter(|Reverse((at, ..))| *at <= end)?;
        let Reverse((at, _, slot)) = self.order.pop()?;
        self.free_slots.push(slot);
        let (node, input) = &mut self.slots[slot];
        Some((at, *node, std::mem::replace(input, Input::Wake)))
    }
}

impl Cluster {
    /// Lets time pass.
    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Lets time pass until `is_done`, which is asked after every input, or for `limit` at most.
    /// Returns whether it is done.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            let Some((at, node, input)) = self.agenda.pop_until(end) else {
                self.now = end;
                return false;
            };
            self.now = at;
            self.handle(node, input);
        }
        true
    }

    pub(crate) fn handle(&mut self, node: Node, input: Input) {
        let now = self.now;
        let sender = match input {
            Input::Frame(from, _) | Input::Seed(from) => from,
            Input::Wake => node,
        };
        let contact = self.hosts[sender.0].contact;
        let host = &mut self.hosts[node.0];
        if let Some(waiting) = &mut host.frozen {
            return waiting.push(input);
        }
        let Some(application) = &mut host.application else { return };
        match input {
            Input::Frame(from, frame) => {
                let handled =
                    application.engine.handle_frame(now, contact.id, address(from), frame);
                handled.expect("what an engine encodes, an engine decodes");
            }
            Input::Seed(_) => application.engine.handle_seed(now, contact),
            Input::Wake if host.wake_at.take_if(|at| *at <= now).is_some() => {
                application.engine.handle_timeout(now);
            }
            Input::Wake => return,
        }
        self.drain(node);
    }

    /// Takes all of a node's output, and sets its timer.
    pub(crate) fn drain(&mut self, node: Node) {
        let now = self.now;
        while let Some(application) = &mut self.hosts[node.0].application {
            // Frames first, so that a node which has stopped has sent its last.
            if let Some(transmit) = application.engine.poll_transmit(now) {
                self.transmit(node, transmit);
            } else if let Some(event) = application.engine.poll_event(now) {
                self.handle_event(node, event);
            } else {
                let deadline = application.engine.poll_deadline();
                return self.set_timer(node, deadline);
            }
        }
    }

    fn set_timer(&mut self, node: Node, deadline: Option<Time>) {
        let wake_at = &mut self.hosts[node.0].wake_at;
        // A clock that stood still would hide an engine that asks to be woken for ever.
        let soonest = self.now + Duration::from_micros(1);
        let deadline = deadline.map(|at| at.max(soonest));
        if let Some(at) = deadline.filter(|at| wake_at.is_none_or(|set| *at < set)) {
            *wake_at = Some(at);
            self.agenda.add(at, node, Input::Wake);
        }
    }

    fn transmit(&mut self, from: Node, transmit: Transmit) {
        let (to, frame) =
            (self.node(transmit.to.id), [&transmit.head[..], &transmit.body].concat());
        self.hosts[from.0].bytes_sent += frame.len() as u64;
        if !self.is_member(from) {
            self.hosts[from.0].dialled.insert(to);
        }
        if self.is_member(to) || self.hosts[to.0].dialled.contains(&from) {
            let frame = Bytes::from(frame);
            for delay in self.network.carry(from, to, &mut self.random).into_iter().flatten() {
                self.agenda.add(self.now + delay, to, Input::Frame(from, frame.clone()));
            }
        }
    }

    fn knock(&mut self, node: Node) {
        for seed in self.hosts[node.0].join_list.clone() {
            let host = self.hosts.get(seed.0);
            if host.is_some_and(|host| host.application.is_some() && host.frozen.is_none())
                && let [Some(delay), _] = self.network.carry(node, seed, &mut self.random)
            {
                self.agenda.add(self.now + delay * 2, node, Input::Seed(seed));
            }
        }
    }

    fn handle_event(&mut self, node: Node, event: Event) {
        let (now, by_id) = (self.now, &self.nodes_by_id);
        let Some(application) = &mut self.hosts[node.0].application else { return };
        let reader = |id| application.readers.get(&id).copied();
        let seen: Vec<Seen> = match event {
            Event::Joined => {
                let inbox = reader(SubscriptionId::INBOX).map(Seen::Subscribed);
                application.has_joined = true;
                [Seen::Joined(node)].into_iter().chain(inbox).collect()
            }
            Event::Knock => return self.knock(node),
            Event::Redial(_) | Event::Disconnect(_) => return,
            Event::Room => vec![Seen::Room(node)],
            Event::Peer(peer, change) => vec![Seen::Peer(node, by_id[&peer], change)],
            Event::Subscribed(id) => reader(id).map(Seen::Subscribed).into_iter().collect(),
            Event::Detached(id) => reader(id).map(Seen::Detached).into_iter().collect(),
            Event::Attached(id) => reader(id).map(Seen::Attached).into_iter().collect(),
            Event::Gap(id, gap) => {
                let publisher = gap.publisher.map(|id| by_id[&id]);
                reader(id)
                    .map(|reader| Seen::Gap(reader, publisher, gap.missed))
                    .into_iter()
                    .collect()
            }
            Event::Delivered(id, delivery) => {
                application.take(now, (id, by_id[&delivery.publisher()]), delivery).collect()
            }
            Event::Settled(settled) => application.settle(settled).collect(),
            Event::Stopped => {
                self.stop(node);
                vec![Seen::Stopped(node)]
            }
        };
        seen.into_iter().for_each(|seen| self.record(seen));
    }
}
