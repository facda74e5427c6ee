//! What every layer is handed: the time, this node's identity, its settings and its counters.

use std::{collections::VecDeque, fmt::Debug, time::Duration};

use rootcast_base::{Contact, Incarnation, RarePaths, Time};
use rootcast_reliability::Counters;

use crate::settings::Settings;

#[derive(Debug)]
pub(crate) struct Context {
    pub now: Time,
    pub me: Contact,
    pub incarnation: Incarnation,
    pub settings: Settings,
    pub counters: Counters,
    pub rare: RarePaths,
    /// After this node has been paused, it gives up on no peer before this time.
    no_give_up_until: Time,
    /// Until then a link may break because of a pause in which the peers have killed this node.
    killed_until: Time,
}

impl Context {
    pub fn new(now: Time, me: Contact, incarnation: Incarnation, settings: Settings) -> Self {
        let (counters, rare) = Default::default();
        Self {
            now,
            me,
            incarnation,
            settings,
            counters,
            rare,
            no_give_up_until: now,
            killed_until: now,
        }
    }

    /// This node did not run for `lost`, so its peers get more time to be heard.
    pub fn allow_for_pause(&mut self, lost: Duration) {
        self.no_give_up_until = self.now + lost.min(self.settings.grace);
        if lost >= self.settings.kill_time() {
            self.killed_until = self.no_give_up_until + self.settings.doom_time();
        }
    }

    /// Whether this node has just been paused for longer than its peers wait before they kill it.
    pub fn was_killed(&self) -> bool {
        self.now < self.killed_until
    }

    /// The deadline `at` for giving up on a peer, postponed if this node has just been paused.
    pub fn give_up_time(&self, at: Time) -> Time {
        at.max(self.no_give_up_until)
    }

    /// False just after this node has been paused.
    pub fn may_give_up(&self) -> bool {
        self.no_give_up_until <= self.now
    }

    /// Whether it is time to give up on what was due `at`.
    pub fn has_run_out(&self, at: Time) -> bool {
        self.give_up_time(at) <= self.now
    }
}

/// Where a layer puts its events of type `T`. All layers write to one queue, which keeps their
/// events in order.
pub(crate) trait EventSink<T>: Debug {
    fn push(&mut self, event: T);
}

impl<T, E: From<T> + Debug> EventSink<T> for VecDeque<E> {
    fn push(&mut self, event: T) {
        self.push_back(event.into());
    }
}
