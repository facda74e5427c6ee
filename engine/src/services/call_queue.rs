//! The calls that wait for one target, and how many attempts each of its subscriptions may have in
//! flight.

use std::collections::{BTreeMap, VecDeque};

use rootcast_base::Time;

use super::call::PendingCall;
use crate::interest::SubscriptionAddress;

#[derive(Debug)]
pub(super) struct CallQueue {
    /// In the order in which the calls were made.
    pub waiting: VecDeque<PendingCall>,
    /// When one of its calls was last completed, or the first was queued.
    pub progressed_at: Time,
    loads: BTreeMap<SubscriptionAddress, usize>,
    /// How many attempts a subscription may have in flight, if it has recently returned some as
    /// busy.
    windows: BTreeMap<SubscriptionAddress, usize>,
}

impl CallQueue {
    pub fn new(progressed_at: Time) -> Self {
        let (waiting, loads, windows) = Default::default();
        Self { waiting, progressed_at, loads, windows }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.loads.is_empty()
    }

    pub fn load(&self, address: SubscriptionAddress) -> usize {
        self.loads.get(&address).copied().unwrap_or(0)
    }

    pub fn total_load(&self) -> usize {
        self.loads.values().sum()
    }

    pub fn has_room(&self, address: SubscriptionAddress, max_in_flight: usize) -> bool {
        self.load(address) < self.windows.get(&address).copied().unwrap_or(max_in_flight)
    }

    /// Whether a subscription has no attempt of this queue, and has not just returned one as busy.
    pub fn may_be_idle(&self, address: SubscriptionAddress) -> bool {
        self.load(address) == 0 && self.has_room(address, 1)
    }

    pub fn begin_attempt(&mut self, address: SubscriptionAddress) {
        *self.loads.entry(address).or_default() += 1;
    }

    pub fn end_attempt(&mut self, address: SubscriptionAddress) {
        let load = self.loads.remove(&address).filter(|load| *load > 1);
        self.loads.extend(load.map(|load| (address, load - 1)));
    }

    /// Limits a busy subscription to the attempts that it has now.
    pub fn narrow(&mut self, address: SubscriptionAddress) {
        self.windows.insert(address, self.load(address));
    }

    /// Doubles each window that is full, and removes the other windows.
    pub fn widen(&mut self, max_in_flight: usize) {
        self.windows.retain(|address, window| {
            let is_full = self.loads.get(address).copied().unwrap_or(0) >= *window;
            *window = (*window * 2).max(1);
            is_full && *window < max_in_flight
        });
    }

    /// Requeues a call, ahead of those that were made later.
    pub fn put_back(&mut self, call: PendingCall) {
        let index = self.waiting.partition_point(|other| other.number() < call.number());
        self.waiting.insert(index, call);
    }
}
