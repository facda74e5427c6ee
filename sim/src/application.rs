//! The application on one run of one node. It turns the engine's events into lines of the trace.

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_engine::{CallId, Delivery, Engine, MessageNumber, Settled, SubscriptionId, Time};

use crate::{Message, Node, Reader, Request, Seen, tasks::InHand};

#[derive(Debug)]
pub(crate) struct Application {
    pub engine: Engine,
    pub readers: BTreeMap<SubscriptionId, Reader>,
    /// The cost of what waits in the queue of each subscription that is not being read.
    pub unread: BTreeMap<SubscriptionId, usize>,
    pub unsettled: BTreeMap<MessageNumber, Message>,
    pub requests: BTreeMap<CallId, Request>,
    /// By when they are done, and the line at which they were taken.
    pub in_hand: BTreeMap<(Time, usize), InHand>,
    pub has_joined: bool,
    pub is_leaving: bool,
}

/// A payload of `size` bytes, or eight if that is more, made of the message's number and that size.
pub(crate) fn payload(message: Message, size: usize) -> Vec<u8> {
    let size = size.max(8);
    let word = (size as u64) << 32 | message.0 as u64;
    let mut payload = word.to_le_bytes().repeat(size.div_ceil(8));
    payload.truncate(size);
    payload
}

pub(crate) fn message_in(bytes: &Bytes) -> Message {
    let number = bytes.first_chunk().map(|number| u32::from_le_bytes(*number));
    let message = Message(number.expect("every payload starts with its number") as usize);
    assert!(*bytes == payload(message, bytes.len()), "a payload was changed on its way");
    message
}

impl Application {
    pub fn new(engine: Engine, inbox: Reader) -> Self {
        let (unread, unsettled, requests, in_hand) = Default::default();
        let readers = BTreeMap::from([(SubscriptionId::INBOX, inbox)]);
        Self {
            engine,
            readers,
            unread,
            unsettled,
            requests,
            in_hand,
            has_joined: false,
            is_leaving: false,
        }
    }

    /// Another run of the node may have given the id to another reader.
    pub fn has(&self, id: SubscriptionId, reader: Reader) -> bool {
        self.readers.get(&id) == Some(&reader)
    }

    pub fn take(
        &mut self,
        now: Time,
        (id, publisher): (SubscriptionId, Node),
        delivery: Delivery,
    ) -> impl Iterator<Item = Seen> + use<> {
        match self.unread.get_mut(&id) {
            Some(unread) => *unread += delivery.cost(),
            None => self.engine.consumed(now, id, delivery.cost()),
        }
        let reader = self.readers.get(&id).copied();
        delivery.filter_map(move |record| {
            Some(Seen::Delivered(reader?, message_in(&record.payload), publisher))
        })
    }

    pub fn settle(&mut self, settled: Settled) -> impl Iterator<Item = Seen> {
        settled.runs.into_iter().flat_map(|run| run.first.0..run.end()).map(move |number| {
            let message = self.unsettled.remove(&MessageNumber(number));
            let message = message.expect("a receipt is for a message that has had none");
            Seen::Receipt(message, settled.outcome, settled.subscribers)
        })
    }
}
