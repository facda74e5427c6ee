//! Virtual time: the loop that hands the engines what has arrived, and takes their output. It
//! decides nothing about the protocol.

use std::time::Duration;

use rootcast_engine::{Event, SubscriptionId, Time, Transmit};

use super::{HostInput, SimCluster, address};
use crate::{SimNode, TraceEvent, network::SimFrame};

/// A frame that was sent, whatever became of it.
#[derive(Clone, Debug)]
pub struct TappedFrame {
    /// How many lines the trace had by then.
    pub line: usize,
    /// When.
    pub at: Time,
    /// By whom.
    pub from: SimNode,
    /// What, and to whom.
    pub transmit: Transmit,
}

impl SimCluster {
    /// Lets time pass.
    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Lets time pass until `is_done`, which is asked whenever a node has acted, or for `limit` at most.
    /// Returns whether it is done.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            let Some((at, (node, input))) = self.event_queue.pop_until(end) else {
                self.now = end;
                return false;
            };
            self.now = at;
            self.handle(node, input);
            // As a real node does, it takes all that is waiting before it acts.
            while self.event_queue.is_next(at, node.0)
                && let Some((_, (_, input))) = self.event_queue.pop_until(at)
            {
                self.handle(node, input);
            }
            if self.hosts[node.0].has_input {
                self.drain(node);
            }
        }
        true
    }

    pub(crate) fn schedule(&mut self, at: Time, node: SimNode, input: HostInput) {
        self.event_queue.add_ranked(at, node.0, (node, input));
    }

    pub(crate) fn handle(&mut self, node: SimNode, input: HostInput) {
        let now = self.now;
        let sender = match &input {
            HostInput::Frame(frame) | HostInput::Departure(frame) => frame.from,
            HostInput::Seed(seed) => *seed,
            HostInput::Wake | HostInput::TaskDone => node,
        };
        let contact = self.hosts[sender.0].contact;
        let host = &mut self.hosts[node.0];
        match (input, &mut host.frozen, &mut host.application) {
            (HostInput::Departure(frame), ..) => return self.depart(frame, node),
            (input, Some(waiting), _) => return waiting.push(input),
            (_, _, None) => return,
            // It has no connection until it is admitted.
            (HostInput::Frame(_), ..)
                if host.start.as_ref().is_some_and(|it| !it.status.is_admitted()) =>
            {
                return;
            }
            (HostInput::Frame(frame), _, Some(application)) => {
                self.meter.note_received(&frame, node, host.incarnation);
                self.scribe.iter_mut().for_each(|it| it.note_received(node, &frame.originals));
                // A member that sends to a restarted founder does so on a connection with its last
                // incarnation.
                if host.join_list.is_empty() && host.incarnation > 1 && contact.is_member() {
                    application.engine.handle_stray_packet(now);
                }
                let SimFrame { mut head, body, .. } = frame;
                head.extend_from_slice(&body);
                let handled =
                    application.engine.handle_frame(now, contact.id, address(sender), head.into());
                handled.expect("what an engine encodes, an engine decodes");
            }
            (HostInput::Seed(seed), ..) => {
                if self.end_dial(node, seed, true) {
                    self.application(node).1.engine.handle_seed(now, contact);
                }
            }
            (HostInput::Wake, _, Some(application)) => {
                match host.wake_at.take_if(|at| *at <= now) {
                    Some(_) => application.engine.handle_timeout(now),
                    None => return,
                }
            }
            (HostInput::TaskDone, ..) => self.finish_tasks(node),
        }
        self.hosts[node.0].has_input = true;
    }

    /// Takes all of a node's output, and sets its timer.
    pub(crate) fn drain(&mut self, node: SimNode) {
        let now = self.now;
        self.hosts[node.0].has_input = false;
        while let Some(application) = &mut self.hosts[node.0].application {
            // Frames first, so that a node which has stopped has sent its last.
            if let Some(transmit) = application.engine.poll_transmit(now) {
                self.transmit(node, transmit);
            } else if let Some(event) = application.engine.poll_event(now) {
                self.handle_event(node, event);
            } else {
                self.invariants.after_step(node, &application.engine, now);
                let deadline = application.engine.poll_deadline();
                let start_deadline = self.decide_start(node);
                return self.set_timer(node, deadline.into_iter().chain(start_deadline).min());
            }
        }
    }

    fn set_timer(&mut self, node: SimNode, deadline: Option<Time>) {
        let wake_at = &mut self.hosts[node.0].wake_at;
        // A clock that stood still would hide an engine that asks to be woken for ever.
        let soonest = self.now + Duration::from_micros(1);
        let deadline = deadline.map(|at| at.max(soonest));
        if let Some(at) = deadline.filter(|at| wake_at.is_none_or(|set| *at < set)) {
            *wake_at = Some(at);
            self.schedule(at, node, HostInput::Wake);
        }
    }

    fn transmit(&mut self, from: SimNode, transmit: Transmit) {
        let to = self.node_at(transmit.to);
        if let Some(tap) = &mut self.tap {
            tap.push(TappedFrame {
                line: self.trace.len(),
                at: self.now,
                from,
                transmit: transmit.clone(),
            });
        }
        let originals = self.scribe.as_mut().map(|it| it.originals(self.now, from, &transmit));
        let host = &mut self.hosts[from.0];
        let frame = SimFrame {
            from,
            incarnation: host.incarnation,
            head: transmit.head,
            body: transmit.body,
            originals: originals.unwrap_or_default(),
        };
        self.meter.note_sent(self.now, &frame, to);
        if !host.contact.is_member() {
            host.dialled.insert(to);
        }
        let Some(bandwidth) = self.network.conditions.bandwidth else {
            return self.depart(frame, to);
        };
        if let Some(at) = host.uplink.send(self.now, transmit.class, frame.wire_bytes(), bandwidth)
        {
            self.schedule(at, to, HostInput::Departure(frame));
        }
    }

    /// Puts a frame on the network. What still waited when its sender crashed goes nowhere.
    fn depart(&mut self, frame: SimFrame, to: SimNode) {
        let (sender, receiver) = (&self.hosts[frame.from.0], &self.hosts[to.0]);
        let is_reachable = receiver.contact.is_member() || receiver.dialled.contains(&frame.from);
        if sender.crashed_incarnation >= frame.incarnation || !is_reachable {
            return;
        }
        let [delay, repeat] = self.network.sample_delays(frame.from, to, &mut self.random);
        if let Some(delay) = repeat {
            self.schedule(self.now + delay, to, HostInput::Frame(frame.clone()));
        }
        if let Some(delay) = delay {
            self.schedule(self.now + delay, to, HostInput::Frame(frame));
        }
    }

    fn dial_seeds(&mut self, node: SimNode) {
        for seed in self.hosts[node.0].join_list.clone() {
            if self.hosts[node.0]
                .start
                .as_ref()
                .is_some_and(|it| !it.status.may_dial(address(seed)))
            {
                continue;
            }
            if self.hosts.get(seed.0).is_some_and(|host| host.is_running())
                && let [Some(there), _] = self.network.sample_delays(node, seed, &mut self.random)
                && let [Some(back), _] = self.network.sample_delays(seed, node, &mut self.random)
            {
                self.schedule(self.now + there + back, node, HostInput::Seed(seed));
            } else {
                self.end_dial(node, seed, false);
            }
        }
    }

    pub(super) fn finish_start(&mut self, node: SimNode) {
        let application = self.application(node).1;
        application.has_joined = true;
        let inbox = application.subscriptions[&SubscriptionId::INBOX];
        self.record(TraceEvent::Joined(node, self.is_member(node)));
        self.record(TraceEvent::Subscribed(inbox));
    }

    fn handle_event(&mut self, node: SimNode, event: Event) {
        let (now, by_id) = (self.now, &self.nodes_by_id);
        let Some(application) = &mut self.hosts[node.0].application else { return };
        let subscription = |id| application.subscriptions.get(&id).copied();
        match &event {
            Event::SettledByStreams(.., result) => self.last_stream_result = Some(result.clone()),
            Event::Settled(..) => self.last_stream_result = None,
            _ => {}
        }
        let traced = match event {
            Event::Joined => match &mut self.hosts[node.0].start {
                Some(start) => return start.has_engine_joined = true,
                None => return self.finish_start(node),
            },
            Event::GuestRefused(_) | Event::InquiryReceived(_) | Event::InquiryReplied(..) => None,
            Event::InterestChanged => Some(TraceEvent::InterestChanged(node)),
            Event::TooManyNamed(id) => subscription(id).map(TraceEvent::TooManyNamed),
            Event::Edited(id, revision) => {
                subscription(id).map(|subscription| TraceEvent::Edited(subscription, revision))
            }
            Event::Task(id) => return self.take_tasks(node, id),
            Event::Answered(id, answer) => return self.note_answer(node, id, answer),
            Event::Finished(id) => {
                let request = application.requests.remove(&id);
                Some(TraceEvent::Finished(request.expect("a request is finished once")))
            }
            Event::Census(_, census) => Some(TraceEvent::Census(node, census.into())),
            Event::DialSeeds => return self.dial_seeds(node),
            Event::Redial(peer) => return self.meter.note_closed(node, by_id[&peer.id]),
            Event::Disconnect(peer) => return self.meter.note_closed(node, by_id[&peer]),
            Event::Arrived { tag, hops } => return self.note_arrival(node, tag, hops),
            Event::Room => Some(TraceEvent::Room(node)),
            Event::Peer(_, change) if !(self.is_traced)(change) => None,
            Event::Peer(peer, change) => Some(TraceEvent::Peer(node, by_id[&peer], change)),
            Event::Subscribed(id) => subscription(id).map(TraceEvent::Subscribed),
            Event::Detached(id) => subscription(id).map(TraceEvent::Detached),
            Event::Attached(id) => subscription(id).map(TraceEvent::Attached),
            Event::Gap(id, gap) => {
                let publisher = gap.publisher.map(|id| by_id[&id]);
                subscription(id)
                    .map(|subscription| TraceEvent::Gap(subscription, publisher, gap.missed))
            }
            Event::Delivered(id, delivery) => {
                let traced = application.take(now, (id, by_id[&delivery.publisher()]), delivery);
                return traced.into_iter().for_each(|it| self.record(it));
            }
            // No store is simulated. A test that announces a stream answers for it.
            Event::Append(_) | Event::OutboxClosed(_) => None,
            Event::Settled(settled, _) | Event::SettledByStreams(settled, ..) => {
                self.last_cause = settled.cause.or(self.last_cause);
                let traced = Vec::from_iter(application.settle(settled));
                return traced.into_iter().for_each(|it| self.record(it));
            }
            Event::Stopped => {
                self.stop(node);
                Some(TraceEvent::Stopped(node))
            }
        };
        traced.into_iter().for_each(|it| self.record(it));
    }
}
