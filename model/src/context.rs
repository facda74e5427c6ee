//! What the parts of a node are handed for one step.

use std::time::Duration;

use rootcast_base::{Contact, RarePaths, Time};
use rootcast_reliability::{
    Counters, FeedId,
    flow::{AckTime, Feed, FlowContext, FlowOutput, FlowSettings, Matcher},
};

use crate::{
    ring::Ring,
    scenario::{PlantedFault, Scenario},
    wire::{Message, NEVER, Rank, id, rank},
};

/// The size of every window, cache and queue. None is ever full.
pub const ROOM: usize = 1 << 20;

/// The part of a node that its other parts share.
#[derive(Debug)]
pub struct Context {
    pub now: Time,
    pub me: Contact,
    pub ring: Ring,
    pub planted: Option<PlantedFault>,
    pub max_fan_out: usize,
    pub outbox: Vec<(Rank, Message)>,
    /// After a pause, the node gives up on no peer before this time.
    pub no_give_up_until: Time,
    last_feed: u64,
}

impl Context {
    pub fn new(me: Contact, scenario: &Scenario) -> Self {
        let (ring, planted) = (Ring::new(rank(me.id), scenario), scenario.planted);
        let max_fan_out = if scenario.is_chain { 1 } else { 16 };
        let (now, outbox) = (Time::ZERO, Vec::new());
        Self { now, me, ring, planted, max_fan_out, outbox, no_give_up_until: now, last_feed: 0 }
    }

    pub fn has(&self, fault: PlantedFault) -> bool {
        self.planted == Some(fault)
    }

    /// A link takes nothing for a peer that is doomed.
    pub fn send(&mut self, to: Rank, message: Message) {
        if !self.ring.unusable.contains(&to) {
            self.outbox.push((to, message));
        }
    }

    pub fn ack_time(&self) -> AckTime {
        AckTime { now: self.now, round_trip: Duration::ZERO }
    }

    pub fn open_feed(&mut self, to: Rank) -> Feed {
        self.last_feed += 1;
        Feed::new(FeedId((rank(self.me.id) as u64) << 32 | self.last_feed), id(to), NEVER)
    }

    /// Runs `act` on a flow that has this much in its cache, and sends its batches and acks.
    pub fn with_flow(
        &mut self,
        cached_bytes: u64,
        matcher: &mut dyn Matcher,
        act: impl FnOnce(&mut FlowContext<'_>),
    ) {
        let (room, mut output) = (ROOM, Vec::new());
        act(&mut FlowContext {
            now: self.now,
            me: self.me.id,
            settings: FlowSettings {
                window: room,
                cache_bytes: room,
                queue_bytes: room,
                oldest_start: NEVER,
                count_memory: NEVER,
            },
            counters: &mut Counters { cached_bytes, ..Counters::default() },
            rare: &mut RarePaths::default(),
            matcher,
            output: &mut output,
        });
        for output in output {
            match output {
                FlowOutput::Data(it) => {
                    self.send(rank(it.to), Message::Data(it.header, it.payload))
                }
                FlowOutput::Ack { to, ack, .. } => self.send(rank(to), Message::Ack(ack)),
            }
        }
    }
}
