//! The messages whose streams are not known yet, and the later ones that have streams and must not
//! overtake them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use rootcast_base::{Time, invariant, invariant_eq};
use rootcast_overlay::Key;
use rootcast_reliability::{
    IncompleteCause, MessageNumber,
    publisher::{ReceiptOutcome, SettledReceipt},
};

use super::{
    receipts::StreamReceipts,
    record::Record,
    routes::{Route, RouteCache, StoreStreams, listed_stores},
};
use crate::{context::Context, services::context::ServiceContext, topic::Topic};

/// The approximate size of a message in memory, besides its record.
const OVERHEAD: usize = 96;

#[derive(Debug, Default)]
pub(super) struct UnroutedMessages {
    messages: BTreeMap<u64, UnroutedMessage>,
    /// The messages with no route, by the tree that they wait for and their topic.
    waiting: BTreeMap<Key, BTreeMap<Topic, BTreeSet<u64>>>,
    /// When to give up on the ranges whose other receipts have come.
    give_up_at: BTreeSet<(Time, u64, u64)>,
    cost: usize,
}

#[derive(Debug)]
struct UnroutedMessage {
    topic: Topic,
    record: Vec<u8>,
    /// `None` while it waits for a tree.
    stores: Option<Arc<[StoreStreams]>>,
}

impl UnroutedMessages {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn len(&self) -> usize {
        self.messages.len()
    }

    pub fn cost(&self) -> usize {
        self.cost
    }

    pub fn push(&mut self, route: Route, record: Record<'_>) {
        let (number, topic) = (record.number.0, record.topic.clone());
        let stores = match route {
            Route::Plain => return,
            Route::Stores(stores) => Some(stores),
            Route::Unknown(key) => {
                self.waiting
                    .entry(key)
                    .or_default()
                    .entry(topic.clone())
                    .or_default()
                    .insert(number);
                None
            }
        };
        let mut written = Vec::with_capacity(record.size());
        record.write(&mut written);
        self.cost += OVERHEAD + written.len();
        self.messages.insert(number, UnroutedMessage { topic, record: written, stores });
    }

    /// The rest of some messages' receipt has come. If that is incomplete, their trees were given up
    /// on. If not, their lists are waited for as long as a root is.
    pub fn note_receipt(&mut self, receipt: &SettledReceipt, cx: &Context) {
        let at = match receipt.outcome {
            ReceiptOutcome::Incomplete => cx.now,
            _ => cx.now + cx.settings.kill_time(),
        };
        let ranges = receipt.ranges.iter().map(|range| (at, range.first.0, range.end()));
        let own = ranges.filter(|(_, first, end)| self.messages.range(first..end).next().is_some());
        self.give_up_at.extend(own);
    }

    /// Routes the messages that waited for these trees, and gives up on those that are overdue.
    pub fn advance(
        &mut self,
        validated: &[Key],
        routes: &mut RouteCache,
        receipts: &mut StreamReceipts,
        cx: &ServiceContext<'_>,
    ) {
        let woken = Vec::from_iter(validated.iter().filter_map(|key| self.waiting.remove(key)));
        for (topic, numbers) in woken.into_iter().flatten() {
            let stores = match routes.route(&topic, (cx.multicast, &cx.interest.remote), cx.now) {
                Route::Unknown(key) => {
                    self.waiting.entry(key).or_default().entry(topic).or_default().extend(numbers);
                    continue;
                }
                Route::Plain => Arc::default(),
                Route::Stores(stores) => stores,
            };
            numbers
                .into_iter()
                .for_each(|number| self.set_route(number, &stores, receipts, cx.now));
        }
        while let Some(&(at, first, end)) = self.give_up_at.first()
            && cx.has_run_out(at)
        {
            self.give_up_at.pop_first();
            self.give_up(first..end, IncompleteCause::NoRoot, receipts, cx);
        }
        self.forget_if_empty();
    }

    /// Lets some messages go to the streams that are known. Their receipts are incomplete.
    pub fn give_up(
        &mut self,
        numbers: Range<u64>,
        cause: IncompleteCause,
        receipts: &mut StreamReceipts,
        cx: &ServiceContext<'_>,
    ) {
        let waiting = self.messages.range(numbers).filter(|(_, it)| it.stores.is_none());
        let mut by_topic = BTreeMap::<_, Vec<_>>::new();
        waiting
            .for_each(|(number, it)| by_topic.entry(it.topic.clone()).or_default().push(*number));
        for (topic, numbers) in by_topic {
            topic.keys().for_each(|key| self.stop_waiting(key, &topic, &numbers));
            let stores = listed_stores(&topic, cx.multicast);
            for number in numbers {
                receipts.set_in_doubt(MessageNumber(number), cause, cx.now);
                self.set_route(number, &stores, receipts, cx.now);
            }
        }
        self.forget_if_empty();
    }

    fn stop_waiting(&mut self, key: Key, topic: &Topic, numbers: &[u64]) {
        let Some(topics) = self.waiting.get_mut(&key) else { return };
        let Some(waiting) = topics.get_mut(topic) else { return };
        numbers.iter().for_each(|number| _ = waiting.remove(number));
        if waiting.is_empty() {
            topics.remove(topic);
        }
        if topics.is_empty() {
            self.waiting.remove(&key);
        }
    }

    /// A message with no stream leaves at once, wherever it is in the queue.
    fn set_route(
        &mut self,
        number: u64,
        stores: &Arc<[StoreStreams]>,
        receipts: &mut StreamReceipts,
        now: Time,
    ) {
        if !stores.is_empty() {
            self.messages.entry(number).and_modify(|it| it.stores = Some(stores.clone()));
        } else if let Some(message) = self.messages.remove(&number) {
            self.cost -= OVERHEAD + message.record.len();
            receipts.set_stores(MessageNumber(number), 0, now);
        }
    }

    /// The first message, with its stores and its record, if it has its route.
    pub fn pop_routed(&mut self) -> Option<(MessageNumber, Arc<[StoreStreams]>, Vec<u8>)> {
        let first = self.messages.first_entry().filter(|first| first.get().stores.is_some())?;
        let (number, UnroutedMessage { record, stores, .. }) = first.remove_entry();
        self.cost -= OVERHEAD + record.len();
        self.forget_if_empty();
        Some((MessageNumber(number), stores?, record))
    }

    fn forget_if_empty(&mut self) {
        if self.is_empty() {
            self.give_up_at.clear();
        }
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        self.give_up_at.first().map(|(at, ..)| cx.give_up_time(*at))
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        let costs = self.messages.values().map(|it| OVERHEAD + it.record.len());
        invariant_eq!(self.cost, costs.clone().sum::<usize>());
        let waiting = self.waiting.values().flat_map(BTreeMap::values).flatten();
        let unrouted = self.messages.iter().filter(|(_, it)| it.stores.is_none()).map(|it| it.0);
        invariant!(unrouted.eq(BTreeSet::from_iter(waiting)));
        invariant!(self.messages.values().next().is_none_or(|first| first.stores.is_none()));
        Ok(())
    }
}
