//! The calls whose queue group has no worker that can take them. They wait apart from the call
//! queues, so that they hold up no call that has a worker.

use std::{collections::BTreeMap, sync::Arc};

use rootcast_base::Time;
use rootcast_reliability::MessageNumber;

use super::call::PendingCall;

#[derive(Debug, Default)]
pub(super) struct ParkedCalls {
    /// By their messages and their groups.
    calls: BTreeMap<(MessageNumber, Arc<str>), ParkedCall>,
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
        let group = parked.call.target.group().cloned().unwrap_or_default();
        self.calls.insert((parked.call.number(), group), parked);
    }

    /// A lingering group that this message waits for or, with none, that any does.
    pub fn awaited_group(&self, number: Option<MessageNumber>) -> Option<&Arc<str>> {
        let calls = self.calls.range((number.unwrap_or(MessageNumber(0)), Arc::default())..);
        let mut calls = calls.take_while(|((it, _), _)| number.is_none_or(|number| number == *it));
        calls.find(|(_, parked)| parked.is_lingering).map(|((_, group), _)| group)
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
