//! The engines, and the frames between them.

use std::{collections::VecDeque, net::SocketAddr, time::Duration};

use arbitrary::Arbitrary;
use rootcast_engine::{
    Contact, Engine, Event, Incarnation, NodeId, Settings, StartMode, TaskResponse, Time,
};

use crate::{
    call::{ApiCall, Unread},
    frame::{EncodedMessages, FuzzFrame, find_content},
};

const RECENT_FRAMES: usize = 256;
const LATENCY: Duration = Duration::from_millis(2);

/// Far more output than one input can call for, and far more timeouts than can be due at once.
const MAX_OUTPUT: usize = 100_000;
const MAX_TIMEOUTS: usize = 100;

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
pub enum FuzzNode {
    Founder,
    Second,
    Third,
    Fourth,
    Guest,
    OtherGuest,
}

impl FuzzNode {
    pub fn all() -> impl Iterator<Item = Self> {
        use FuzzNode::*;
        [Founder, Second, Third, Fourth, Guest, OtherGuest].into_iter()
    }

    pub fn id(self) -> NodeId {
        NodeId::new(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835_u128.wrapping_mul(self as u128 + 1))
    }

    fn address(self) -> SocketAddr {
        ([127, 0, 0, 1], self as u16 + 1).into()
    }

    fn contact(self) -> Contact {
        let is_member = !matches!(self, Self::Guest | Self::OtherGuest);
        Contact { id: self.id(), addr: is_member.then(|| self.address()) }
    }
}

struct FuzzHost {
    engine: Engine,
    deadline: Option<Time>,
    is_cut_off: bool,
    has_stopped: bool,
    unread: Unread,
}

pub struct World {
    now: Time,
    settings: Settings,
    hosts: Vec<FuzzHost>,
    incarnations: u64,
    in_flight: VecDeque<FuzzFrame>,
    recent: VecDeque<FuzzFrame>,
    injections: Vec<(FuzzNode, FuzzNode, EncodedMessages)>,
    sent: usize,
    /// Two nodes that reach all but each other.
    pub blocked_path: Option<[FuzzNode; 2]>,
}

impl World {
    pub fn new(is_tight: bool) -> Self {
        let mut settings = Settings::lan();
        // A quick kill lets the times be short that must outlast it.
        (settings.fatal_lost_messages, settings.retention_age) = (4, Duration::from_secs(4));
        (settings.idle_timeout, settings.max_fan_out) = (Duration::from_secs(3), 1);
        if is_tight {
            (settings.window_bytes, settings.cache_bytes, settings.queue_bytes) = (500, 500, 500);
            (settings.max_payload, settings.retention_bytes) = (200, 4000);
            (settings.max_guests, settings.max_topics, settings.free_backlog) = (1, 3, 1);
            (settings.max_interest_bytes, settings.max_named, settings.max_in_flight) = (100, 3, 1);
        }
        settings.check().expect("the settings are sound");
        let (hosts, in_flight, recent, injections) = Default::default();
        let now = Time::ZERO;
        let mut world = Self {
            now,
            settings,
            hosts,
            incarnations: 0,
            in_flight,
            recent,
            injections,
            sent: 0,
            blocked_path: None,
        };
        world.hosts = FuzzNode::all().map(|node| world.start(node)).collect();
        FuzzNode::all().for_each(|node| world.drain(node));
        world
    }

    fn start(&mut self, node: FuzzNode) -> FuzzHost {
        let start = if self.incarnations == 0 { StartMode::Alone } else { StartMode::Join };
        // Sessions and edges count from here, so they are near each other but not alike.
        self.incarnations += 20;
        let (incarnation, settings) = (Incarnation(self.incarnations), self.settings.clone());
        let engine = Engine::new(self.now, node.contact(), incarnation, settings, start);
        FuzzHost { engine, deadline: None, is_cut_off: false, has_stopped: false, unread: None }
    }

    pub fn warm_up(&mut self) {
        // A guest that is refused waits a round before it asks another member.
        self.run(LATENCY * 350);
        FuzzNode::all().for_each(|node| self.call(node, ApiCall::Subscribe(0)));
        self.call(FuzzNode::Third, ApiCall::Subscribe(2));
        for node in [FuzzNode::Second, FuzzNode::Guest, FuzzNode::Second] {
            self.run(LATENCY * 15);
            self.call(node, ApiCall::Publish { count: 2, size: 10, mixes: true });
        }
        let delivered = self.hosts.iter().map(|host| host.engine.counters().delivered);
        assert!(delivered.min() > Some(0), "the flow has not reached every node");
    }

    pub fn restart(&mut self, node: FuzzNode) {
        self.hosts[node as usize] = self.start(node);
        self.drain(node);
    }

    pub fn toggle_cut(&mut self, node: FuzzNode) {
        self.hosts[node as usize].is_cut_off ^= true;
    }

    pub fn call(&mut self, node: FuzzNode, call: ApiCall) {
        let (now, FuzzHost { engine, unread, .. }) = (self.now, &mut self.hosts[node as usize]);
        call.make(engine, unread, now);
        self.drain(node);
    }

    fn drain(&mut self, node: FuzzNode) {
        for _ in 0..MAX_OUTPUT {
            let (now, host) = (self.now, &mut self.hosts[node as usize]);
            if host.has_stopped {
                return host.deadline = None;
            } else if let Some(transmit) = host.engine.poll_transmit(now) {
                let Some(to) = FuzzNode::all().find(|to| to.id() == transmit.to.id) else {
                    continue;
                };
                let content = find_content(&transmit.head);
                let bytes = [&transmit.head[..], &transmit.body].concat();
                self.send(FuzzFrame { from: node, to, bytes, content });
            } else if let Some(event) = host.engine.poll_event(now) {
                host.handle(now, event);
            } else {
                return host.deadline = host.engine.poll_deadline();
            }
        }
        panic!("{node:?} has output without end");
    }

    fn send(&mut self, frame: FuzzFrame) {
        self.sent += 1;
        self.recent.truncate(RECENT_FRAMES - 1);
        self.recent.push_front(frame.clone());
        self.in_flight.push_back(frame);
    }

    pub fn take(&mut self, pick: u8) -> Option<FuzzFrame> {
        self.in_flight.remove(usize::from(pick).checked_rem(self.in_flight.len())?)
    }

    pub fn recent(&self, pick: u8) -> Option<FuzzFrame> {
        self.recent.get(usize::from(pick).checked_rem(self.recent.len())?).cloned()
    }

    pub fn recent_messages(&self, pick: u8) -> Option<EncodedMessages> {
        self.recent.iter().filter(|it| it.content.is_some()).cycle().nth(pick.into())?.messages()
    }

    pub fn inject(&mut self, from: FuzzNode, to: FuzzNode, messages: EncodedMessages) {
        self.injections.push((from, to, messages));
    }

    pub fn deliver(&mut self, mut frame: FuzzFrame) {
        let (from, to) = (frame.from, frame.to);
        let is_blocked = self.blocked_path.is_some_and(|it| it == [from, to] || it == [to, from]);
        if is_blocked || [from, to].iter().any(|node| self.hosts[*node as usize].is_cut_off) {
            return;
        }
        if frame.content.is_some() {
            let injections = self.injections.extract_if(.., |it| (it.0, it.1) == (from, to));
            injections.for_each(|(.., messages)| frame.append(messages));
        }
        let host = &mut self.hosts[to as usize];
        if !host.has_stopped {
            _ = host.engine.handle_frame(self.now, from.id(), from.address(), frame.bytes.into());
            self.drain(to);
        }
    }

    /// Delivers frames, but none that is sent meanwhile.
    pub fn deliver_in_order(&mut self, count: usize) {
        for _ in 0..count.min(self.in_flight.len()) {
            self.take(0).into_iter().for_each(|frame| self.deliver(frame));
        }
    }

    pub fn pause(&mut self, duration: Duration) {
        self.now = self.now + duration;
    }

    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            let arrival = (!self.in_flight.is_empty()).then_some(self.now + LATENCY);
            let deadlines = self.hosts.iter().filter_map(|host| host.deadline);
            self.now = arrival.or(deadlines.min()).unwrap_or(end).clamp(self.now, end);
            self.deliver_in_order(usize::MAX);
            FuzzNode::all().for_each(|node| self.wake(node));
        }
    }

    fn wake(&mut self, node: FuzzNode) {
        for _ in 0..MAX_TIMEOUTS {
            let host = &mut self.hosts[node as usize];
            if host.deadline.is_none_or(|at| self.now < at) {
                return;
            }
            host.engine.handle_timeout(self.now);
            self.drain(node);
        }
        panic!("{node:?} asks to be woken at once, again and again");
    }

    /// One exchange that never ends would send a frame for each `LATENCY`.
    pub fn assert_falls_quiet(&mut self) {
        self.injections.clear();
        self.blocked_path = None;
        self.hosts.iter_mut().for_each(|host| host.is_cut_off = false);
        let is_quiet = |_| {
            let before = self.sent;
            self.run(LATENCY * 500);
            self.sent - before < 400
        };
        assert!((0..20).any(is_quiet), "the nodes talk without end");
    }
}

impl FuzzHost {
    fn handle(&mut self, now: Time, event: Event) {
        match event {
            Event::DialSeeds if !self.is_cut_off => {
                self.engine.handle_seed(now, FuzzNode::Founder.contact());
                self.engine.handle_seed(now, FuzzNode::Second.contact());
            }
            Event::Delivered(id, delivery) => {
                match &mut self.unread {
                    Some(unread) => unread.push((id, delivery.cost())),
                    None => self.engine.consumed(now, id, delivery.cost()),
                }
                assert_eq!(delivery.len(), delivery.count());
            }
            Event::Task(id) if self.unread.is_none() => {
                while let Some(task) = self.engine.take_task(now, id) {
                    _ = self.engine.respond(
                        now,
                        task.token,
                        TaskResponse::Reply(task.payload[..].into()),
                    );
                }
            }
            Event::Stopped => self.has_stopped = true,
            _ => {}
        }
    }
}
