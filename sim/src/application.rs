//! The application on one incarnation of a node. It turns the engine's events into the trace.

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_engine::{
    Delivery, Engine, MessageNumber, RequestId, SettledReceipt, SubscriptionId, TaskToken, Time,
};

use crate::{SimMessage, SimNode, SimRequest, SimSubscription, TraceEvent, WorkItem};

#[derive(Debug)]
pub(crate) struct Application {
    pub engine: Engine,
    pub subscriptions: BTreeMap<SubscriptionId, SimSubscription>,
    /// The cost of what waits in the queue of each subscription that is not being read.
    pub unread: BTreeMap<SubscriptionId, usize>,
    pub unsettled: BTreeMap<MessageNumber, SimMessage>,
    pub requests: BTreeMap<RequestId, SimRequest>,
    /// By when they are done, and the line at which they were taken.
    pub running_tasks: BTreeMap<(Time, usize), RunningTask>,
    pub has_joined: bool,
    pub is_leaving: bool,
}

/// A task that has been taken.
#[derive(Debug)]
pub(crate) struct RunningTask {
    pub token: TaskToken,
    pub subscription: SimSubscription,
    pub work: WorkItem,
}

/// A payload of `size` bytes, or eight if that is more, made of the message's number and that size.
pub(crate) fn payload(message: SimMessage, size: usize) -> Vec<u8> {
    let size = size.max(8);
    let word = (size as u64) << 32 | message.0 as u64;
    let mut payload = word.to_le_bytes().repeat(size.div_ceil(8));
    payload.truncate(size);
    payload
}

pub(crate) fn message_in(bytes: &Bytes) -> SimMessage {
    let number = bytes.first_chunk().map(|number| u32::from_le_bytes(*number));
    let message = SimMessage(number.expect("every payload starts with its number") as usize);
    assert!(*bytes == payload(message, bytes.len()), "a payload was changed on its way");
    message
}

impl Application {
    pub fn new(engine: Engine, inbox: SimSubscription) -> Self {
        let (unread, unsettled, requests, running_tasks) = Default::default();
        let subscriptions = BTreeMap::from([(SubscriptionId::INBOX, inbox)]);
        Self {
            engine,
            subscriptions,
            unread,
            unsettled,
            requests,
            running_tasks,
            has_joined: false,
            is_leaving: false,
        }
    }

    /// Another incarnation of the node may have given the id to another subscription.
    pub fn has(&self, id: SubscriptionId, subscription: SimSubscription) -> bool {
        self.subscriptions.get(&id) == Some(&subscription)
    }

    pub fn take(
        &mut self,
        now: Time,
        (id, publisher): (SubscriptionId, SimNode),
        delivery: Delivery,
    ) -> impl Iterator<Item = TraceEvent> + use<> {
        match self.unread.get_mut(&id) {
            Some(unread) => *unread += delivery.cost(),
            None => self.engine.consumed(now, id, delivery.cost()),
        }
        let subscription = self.subscriptions.get(&id).copied();
        delivery.filter_map(move |record| {
            Some(TraceEvent::Delivered(subscription?, message_in(&record.payload), publisher))
        })
    }

    pub fn settle(&mut self, settled: SettledReceipt) -> impl Iterator<Item = TraceEvent> {
        settled.ranges.into_iter().flat_map(|range| range.first.0..range.end()).map(move |number| {
            let message = self.unsettled.remove(&MessageNumber(number));
            let message = message.expect("a receipt is for a message that has had none");
            TraceEvent::Receipt(message, settled.outcome, settled.subscribers)
        })
    }
}
