//! The application on one incarnation of a node. It turns the engine's events into the trace.

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_engine::{
    Delivery, Engine, MessageNumber, RequestId, SettledReceipt, SubscriptionId, TaskToken, Time,
};

use crate::{
    SimMessage, SimNode, SimRequest, SimSubscription, TraceEvent, WorkItem,
    custom_code::{CustomCode, OpaqueFilter},
};

#[derive(Debug)]
pub(crate) struct Application {
    pub engine: Engine,
    pub custom_code: Option<CustomCode>,
    pub subscriptions: BTreeMap<SubscriptionId, SimSubscription>,
    /// The cost of what waits in the queue of each subscription that is not being read.
    pub unread: BTreeMap<SubscriptionId, usize>,
    pub unsettled: BTreeMap<MessageNumber, SimMessage>,
    pub requests: BTreeMap<RequestId, SimRequest>,
    /// The key is the time at which a task is done, and then the trace line at which it was taken.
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

pub(crate) fn opaque_filter(
    code: &mut Option<CustomCode>,
    id: SubscriptionId,
) -> Option<&mut OpaqueFilter> {
    code.as_mut()?.definitions.get_mut(&id)
}

impl Application {
    pub fn new(engine: Engine, inbox: SimSubscription) -> Self {
        let (unread, unsettled, requests, running_tasks) = Default::default();
        let subscriptions = BTreeMap::from([(SubscriptionId::INBOX, inbox)]);
        Self {
            engine,
            custom_code: None,
            subscriptions,
            unread,
            unsettled,
            requests,
            running_tasks,
            has_joined: false,
            is_leaving: false,
        }
    }

    /// Whether `id` is still that subscription. A later incarnation may have reused the id.
    pub fn has(&self, id: SubscriptionId, subscription: SimSubscription) -> bool {
        self.subscriptions.get(&id) == Some(&subscription)
    }

    /// Reads a delivery. A stalled subscription is traced too, but returns no credit.
    pub fn take(
        &mut self,
        now: Time,
        (id, publisher): (SubscriptionId, SimNode),
        delivery: Delivery,
    ) -> Vec<TraceEvent> {
        match self.unread.get_mut(&id) {
            Some(unread) => *unread += delivery.cost(),
            None => self.engine.consumed(now, id, delivery.cost()),
        }
        let Some(&subscription) = self.subscriptions.get(&id) else { return Vec::new() };
        let (mut traced, mut filter) = (Vec::new(), opaque_filter(&mut self.custom_code, id));
        for record in delivery {
            let message = message_in(&record.payload);
            let read = filter.as_mut().map(|it| it.read((&mut self.engine, now), id, &record));
            let (is_passed, revision) = read.unwrap_or((true, None));
            traced.push(match is_passed {
                true => TraceEvent::Delivered(subscription, message, publisher),
                false => TraceEvent::Rejected(subscription, message),
            });
            if let (Some(revision), Some(filter)) = (revision, &filter) {
                traced.push(TraceEvent::Editing(subscription, revision, filter.subjects()));
            }
        }
        traced
    }

    pub fn settle(&mut self, settled: SettledReceipt) -> impl Iterator<Item = TraceEvent> {
        settled.ranges.into_iter().flat_map(|range| range.first.0..range.end()).map(move |number| {
            let message = self.unsettled.remove(&MessageNumber(number));
            let message = message.expect("a receipt is for a message that has had none");
            TraceEvent::Receipt(message, settled.outcome, settled.subscribers)
        })
    }
}
