//! The calls whose queue group has no worker that can take them. They wait apart from the call
//! queues, so that they hold up no call that has a worker.

use std::collections::BTreeMap;

use rootcast_base::Time;
use rootcast_reliability::MessageNumber;

use super::call::{CallTarget, PendingCall};

#[derive(Debug, Default)]
pub(super) struct ParkedCalls {
    calls: BTreeMap<(MessageNumber, CallTarget), ParkedCall>,
    /// The version of the publisher's worker lists at the last check of all calls.
    checked_version: u64,
}

#[derive(Debug)]
pub(super) struct ParkedCall {
    pub call: PendingCall,
    pub since: Time,
    /// Whether it waits for a lingering group, which only a change of the worker lists ends. If
    /// not, it waits to learn whether the group lingers.
    pub is_lingering: bool,
}

impl ParkedCalls {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Oldest message first.
    pub fn iter(&self) -> impl Iterator<Item = &ParkedCall> {
        self.calls.values()
    }

    pub fn insert(&mut self, parked: ParkedCall) {
        self.calls.insert((parked.call.number(), parked.call.target.clone()), parked);
    }

    pub fn pop_oldest(&mut self) -> Option<PendingCall> {
        self.calls.pop_first().map(|(_, parked)| parked.call)
    }

    /// Takes out the selected calls, oldest message first.
    pub fn take(&mut self, is_selected: impl Fn(&ParkedCall) -> bool) -> Vec<ParkedCall> {
        self.calls.extract_if(.., |_, parked| is_selected(parked)).map(|it| it.1).collect()
    }

    /// Takes out all calls, if the worker lists have changed since the last time.
    pub fn take_outdated(&mut self, version: u64) -> Vec<ParkedCall> {
        match std::mem::replace(&mut self.checked_version, version) == version {
            true => Vec::new(),
            false => self.take(|_| true),
        }
    }
}
