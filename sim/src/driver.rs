//! Virtual time: the loop that hands the engines what has arrived, and takes their output. It
//! decides nothing about the protocol.

use std::time::Duration;

use bytes::Bytes;
use rootcast_engine::{Event, SubscriptionId, Time, Transmit};

use crate::{Cluster, Node, Seen, cluster::address};

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub from: Node,
    /// Which of the sender's runs sent it.
    pub run: u32,
    pub head: Vec<u8>,
    pub body: Bytes,
}

/// A frame that was sent, whatever became of it.
#[derive(Clone, Debug)]
pub struct Tapped {
    /// How many lines the trace had by then.
    pub line: usize,
    /// When.
    pub at: Time,
    /// By whom.
    pub from: Node,
    /// What, and to whom.
    pub transmit: Transmit,
}

/// What comes due for a node.
#[derive(Debug)]
pub(crate) enum Input {
    Frame(Frame),
    /// A frame for it has waited its turn on the sender's link.
    Departure(Frame),
    /// A join address has answered.
    Seed(Node),
    Wake,
    /// Its application is done with a task.
    Effort,
}

impl Cluster {
    /// Lets time pass.
    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Lets time pass until `is_done`, which is asked whenever a node has acted, or for `limit` at most.
    /// Returns whether it is done.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            let Some((at, (node, input))) = self.agenda.pop_until(end) else {
                self.now = end;
                return false;
            };
            self.now = at;
            self.handle(node, input);
            // As a real node does, it takes all that is waiting before it acts.
            while self.agenda.is_next(at, node.0)
                && let Some((_, (_, input))) = self.agenda.pop_until(at)
            {
                self.handle(node, input);
            }
            if self.hosts[node.0].has_input {
                self.drain(node);
            }
        }
        true
    }

    pub(crate) fn schedule(&mut self, at: Time, node: Node, input: Input) {
        self.agenda.add_ranked(at, node.0, (node, input));
    }

    pub(crate) fn handle(&mut self, node: Node, input: Input) {
        let now = self.now;
        let sender = match &input {
            Input::Frame(frame) | Input::Departure(frame) => frame.from,
            Input::Seed(seed) => *seed,
            Input::Wake | Input::Effort => node,
        };
        let contact = self.hosts[sender.0].contact;
        let host = &mut self.hosts[node.0];
        match (input, &mut host.frozen, &mut host.application) {
            (Input::Departure(frame), ..) => return self.depart(frame, node),
            (input, Some(waiting), _) => return waiting.push(input),
            (_, _, None) => return,
            (Input::Frame(frame), _, Some(application)) => {
                self.meter.note_received(&frame, node, host.run);
                let Frame { mut head, body, .. } = frame;
                head.extend_from_slice(&body);
                let handled =
                    application.engine.handle_frame(now, contact.id, address(sender), head.into());
                handled.expect("what an engine encodes, an engine decodes");
            }
            (Input::Seed(_), _, Some(application)) => application.engine.handle_seed(now, contact),
            (Input::Wake, _, Some(application)) => match host.wake_at.take_if(|at| *at <= now) {
                Some(_) => application.engine.handle_timeout(now),
                None => return,
            },
            (Input::Effort, ..) => self.finish_tasks(node),
        }
        self.hosts[node.0].has_input = true;
    }

    /// Takes all of a node's output, and sets its timer.
    pub(crate) fn drain(&mut self, node: Node) {
        let now = self.now;
        self.hosts[node.0].has_input = false;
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
            self.schedule(at, node, Input::Wake);
        }
    }

    fn transmit(&mut self, from: Node, transmit: Transmit) {
        let to = self.node_at(transmit.to);
        if let Some(tap) = &mut self.tap {
            tap.push(Tapped {
                line: self.trace.len(),
                at: self.now,
                from,
                transmit: transmit.clone(),
            });
        }
        let host = &mut self.hosts[from.0];
        let frame = Frame { from, run: host.run, head: transmit.head, body: transmit.body };
        self.meter.note_sent(self.now, &frame, to);
        if !host.contact.is_member() {
            host.dialled.insert(to);
        }
        let Some(bandwidth) = self.network.conditions.bandwidth else {
            return self.depart(frame, to);
        };
        if let Some(at) = host.uplink.send(self.now, transmit.lane, frame.wire_bytes(), bandwidth) {
            self.schedule(at, to, Input::Departure(frame));
        }
    }

    /// Puts a frame on the network. What still waited when its sender crashed goes nowhere.
    fn depart(&mut self, frame: Frame, to: Node) {
        let (sender, receiver) = (&self.hosts[frame.from.0], &self.hosts[to.0]);
        let has_way = receiver.contact.is_member() || receiver.dialled.contains(&frame.from);
        if sender.crashed_run >= frame.run || !has_way {
            return;
        }
        let [delay, repeat] = self.network.carry(frame.from, to, &mut self.random);
        if let Some(delay) = repeat {
            self.schedule(self.now + delay, to, Input::Frame(frame.clone()));
        }
        if let Some(delay) = delay {
            self.schedule(self.now + delay, to, Input::Frame(frame));
        }
    }

    fn knock(&mut self, node: Node) {
        for seed in self.hosts[node.0].join_list.clone() {
            if self.hosts.get(seed.0).is_some_and(|host| host.is_running())
                && let [Some(there), _] = self.network.carry(node, seed, &mut self.random)
                && let [Some(back), _] = self.network.carry(seed, node, &mut self.random)
            {
                self.schedule(self.now + there + back, node, Input::Seed(seed));
            }
        }
    }

    fn handle_event(&mut self, node: Node, event: Event) {
        let (now, by_id) = (self.now, &self.nodes_by_id);
        let Some(application) = &mut self.hosts[node.0].application else { return };
        let reader = |id| application.readers.get(&id).copied();
        let seen = match event {
            Event::Joined => {
                let inbox = reader(SubscriptionId::INBOX);
                application.has_joined = true;
                self.record(Seen::Joined(node, self.is_member(node)));
                inbox.map(Seen::Subscribed)
            }
            Event::TurnedAway(_) | Event::Asked(_) | Event::Found(..) => None,
            Event::Word => Some(Seen::Word(node)),
            Event::Crowded(id) => reader(id).map(Seen::Crowded),
            Event::Edited(id, revision) => reader(id).map(|reader| Seen::Edited(reader, revision)),
            Event::Task(id) => return self.take_tasks(node, id),
            Event::Answered(id, answer) => return self.note_answer(node, id, answer),
            Event::Finished(id) => {
                let request = application.requests.remove(&id);
                Some(Seen::Finished(request.expect("a request is finished once")))
            }
            Event::Census(_, census) => Some(Seen::Census(node, census.into())),
            Event::Knock => return self.knock(node),
            Event::Redial(peer) => return self.meter.note_closed(node, by_id[&peer.id]),
            Event::Disconnect(peer) => return self.meter.note_closed(node, by_id[&peer]),
            Event::Arrived { tag, hops } => return self.note_arrival(node, tag, hops),
            Event::Room => Some(Seen::Room(node)),
            Event::Peer(_, change) if !(self.is_traced)(change) => None,
            Event::Peer(peer, change) => Some(Seen::Peer(node, by_id[&peer], change)),
            Event::Subscribed(id) => reader(id).map(Seen::Subscribed),
            Event::Detached(id) => reader(id).map(Seen::Detached),
            Event::Attached(id) => reader(id).map(Seen::Attached),
            Event::Gap(id, gap) => {
                let publisher = gap.publisher.map(|id| by_id[&id]);
                reader(id).map(|reader| Seen::Gap(reader, publisher, gap.missed))
            }
            Event::Delivered(id, delivery) => {
                let seen = application.take(now, (id, by_id[&delivery.publisher()]), delivery);
                return seen.for_each(|seen| self.record(seen));
            }
            Event::Settled(settled) => {
                let seen = Vec::from_iter(application.settle(settled));
                return seen.into_iter().for_each(|seen| self.record(seen));
            }
            Event::Stopped => {
                self.stop(node);
                Some(Seen::Stopped(node))
            }
        };
        seen.into_iter().for_each(|seen| self.record(seen));
    }
}
