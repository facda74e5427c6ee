//! The messages whose streams are not known yet, and the later ones that have streams and must not
//! overtake them.
//!
//! Most turn out to have no stream, and a flood on new topics passes through here whole. So a
//! message gets an entry in the [`StreamReceipts`] only once it needs one.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use foldhash::HashMap;
use rootcast_base::{Time, invariant, invariant_eq};
use rootcast_overlay::Key;
use rootcast_reliability::{
    IncompleteCause, MessageNumber,
    publisher::{MessageRange, SettledReceipt},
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
    /// In the order of their numbers. Between two advances, the first is waiting.
    queue: VecDeque<UnroutedMessage>,
    /// Each topic's waiting messages, with the tree that they wait for, and the reverse.
    topics: HashMap<Topic, (Key, VecDeque<u64>)>,
    trees: BTreeMap<Key, BTreeSet<Topic>>,
    /// When to give up on the ranges whose other receipts have come.
    give_up_at: BTreeSet<(Time, u64, u64)>,
    cost: usize,
}

#[derive(Debug)]
struct UnroutedMessage {
    number: u64,
    record: Vec<u8>,
    state: RoutingState,
    /// Whether the receipts have an entry for it.
    is_tracked: bool,
}

#[derive(Debug)]
enum RoutingState {
    Waiting(Topic),
    Routed(Arc<[StoreStreams]>),
    /// It has no stream, and only keeps its place in the queue.
    Plain,
}

impl UnroutedMessage {
    fn is_waiting(&self) -> bool {
        matches!(self.state, RoutingState::Waiting(_))
    }

    fn is_plain(&self) -> bool {
        matches!(self.state, RoutingState::Plain)
    }

    fn track(&mut self, receipts: &mut StreamReceipts) {
        if !std::mem::replace(&mut self.is_tracked, true) {
            receipts.insert(MessageNumber(self.number), 1);
        }
    }
}

impl UnroutedMessages {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn cost(&self) -> usize {
        self.cost
    }

    /// The tree that a topic's messages wait for, if any do.
    #[inline]
    pub fn awaited_tree(&self, topic: &Topic) -> Option<Key> {
        self.topics.get(topic).map(|(key, _)| *key)
    }

    fn position(&self, number: u64) -> usize {
        self.queue.partition_point(|message| message.number < number)
    }

    fn positions(&self, range: &MessageRange) -> Range<usize> {
        self.position(range.first.0)..self.position(range.end())
    }

    pub fn push(&mut self, route: Route, record: Record<'_>) {
        let (number, topic) = (record.number.0, record.topic);
        let state = match route {
            Route::Plain => return,
            Route::Stores(stores) => RoutingState::Routed(stores),
            Route::Unknown(key) => {
                match self.topics.get_mut(topic) {
                    Some((_, numbers)) => numbers.push_back(number),
                    None => self.await_tree(key, topic.clone(), [number].into()),
                }
                RoutingState::Waiting(topic.clone())
            }
        };
        let mut written = Vec::with_capacity(record.size());
        record.write(&mut written);
        self.cost += OVERHEAD + written.len();
        self.queue.push_back(UnroutedMessage { number, record: written, state, is_tracked: false });
    }

    fn await_tree(&mut self, key: Key, topic: Topic, numbers: VecDeque<u64>) {
        self.trees.entry(key).or_default().insert(topic.clone());
        self.topics.insert(topic, (key, numbers));
    }

    #[inline]
    pub fn has_any(&self, receipt: &SettledReceipt) -> bool {
        let has_any = |range| self.queue.range(self.positions(range)).any(|it| !it.is_plain());
        !self.is_empty() && receipt.ranges.iter().any(has_any)
    }

    /// The rest of some messages' receipt has come. Their lists are waited for as long as a root
    /// is, unless that receipt has given up on the roots. One that lacks only some subscriber says
    /// nothing of the lists: it may come while the root of another tree is still in grace.
    pub fn note_receipt(
        &mut self,
        receipt: &SettledReceipt,
        receipts: &mut StreamReceipts,
        cx: &Context,
    ) {
        use IncompleteCause::*;
        let at = match receipt.cause {
            Some(NoRoot | CutOff | PublisherLeft) => cx.now,
            Some(RootChanged | Unreachable(_) | NotReading(_)) | None => {
                cx.now + cx.settings.kill_time()
            }
        };
        for range in &receipt.ranges {
            let (positions, mut is_waiting) = (self.positions(range), false);
            for message in self.queue.range_mut(positions).filter(|it| !it.is_plain()) {
                message.track(receipts);
                is_waiting |= message.is_waiting();
            }
            self.give_up_at.extend(is_waiting.then_some((at, range.first.0, range.end())));
        }
    }

    /// Routes the messages that waited for these trees, and gives up on those that are overdue.
    pub fn advance(
        &mut self,
        validated: &[Key],
        routes: &mut RouteCache,
        receipts: &mut StreamReceipts,
        cx: &ServiceContext<'_>,
    ) {
        let woken = Vec::from_iter(validated.iter().filter_map(|key| self.trees.remove(key)));
        for topic in woken.into_iter().flatten() {
            let Some((_, numbers)) = self.topics.remove(&topic) else { continue };
            let stores = match routes.look_up(&topic, cx.multicast, cx.now) {
                Route::Unknown(key) => {
                    self.await_tree(key, topic, numbers);
                    continue;
                }
                Route::Plain => Arc::default(),
                Route::Stores(stores) => stores,
            };
            for number in numbers {
                self.set_route(self.position(number), &stores, receipts, cx.now);
            }
        }
        while let Some(&(at, first, end)) = self.give_up_at.first()
            && cx.has_run_out(at)
        {
            self.give_up_at.pop_first();
            self.give_up(first..end, IncompleteCause::NoRoot, receipts, cx);
        }
    }

    /// Lets some messages go to the streams that are known. Their receipts are incomplete.
    pub fn give_up(
        &mut self,
        numbers: Range<u64>,
        cause: IncompleteCause,
        receipts: &mut StreamReceipts,
        cx: &ServiceContext<'_>,
    ) {
        let mut listed = BTreeMap::new();
        for position in self.position(numbers.start)..self.position(numbers.end) {
            let message = &mut self.queue[position];
            let RoutingState::Waiting(topic) = &message.state else { continue };
            let (number, topic) = (message.number, topic.clone());
            message.track(receipts);
            receipts.set_in_doubt(MessageNumber(number), cause, cx.now);
            self.stop_waiting(&topic, number);
            let stores =
                listed.entry(topic).or_insert_with_key(|it| listed_stores(it, cx.multicast));
            self.set_route(position, stores, receipts, cx.now);
        }
    }

    fn stop_waiting(&mut self, topic: &Topic, number: u64) {
        let Some((key, numbers)) = self.topics.get_mut(topic) else { return };
        numbers.remove(numbers.partition_point(|earlier| *earlier < number));
        if let Some(topics) = self.trees.get_mut(key).filter(|_| numbers.is_empty()) {
            topics.remove(topic);
            if topics.is_empty() {
                self.trees.remove(key);
            }
            self.topics.remove(topic);
        }
    }

    /// The receipt of a message with no stream is released at once, wherever it is in the queue.
    fn set_route(
        &mut self,
        position: usize,
        stores: &Arc<[StoreStreams]>,
        receipts: &mut StreamReceipts,
        now: Time,
    ) {
        let message = &mut self.queue[position];
        if !stores.is_empty() {
            return message.state = RoutingState::Routed(stores.clone());
        }
        message.state = RoutingState::Plain;
        self.cost -= std::mem::take(&mut message.record).len();
        if std::mem::take(&mut message.is_tracked) {
            receipts.set_stores(MessageNumber(message.number), 0, now);
        }
    }

    /// The next message that has streams, with its stores and its record, unless an earlier one waits.
    pub fn pop_routed(
        &mut self,
        receipts: &mut StreamReceipts,
        now: Time,
    ) -> Option<(MessageNumber, Arc<[StoreStreams]>, Vec<u8>)> {
        while let Some(message) = self.queue.pop_front_if(|first| !first.is_waiting()) {
            self.cost -= OVERHEAD + message.record.len();
            let RoutingState::Routed(stores) = message.state else { continue };
            let number = MessageNumber(message.number);
            match message.is_tracked {
                true => receipts.set_stores(number, stores.len(), now),
                false => receipts.insert(number, stores.len()),
            }
            return Some((number, stores, message.record));
        }
        if self.is_empty() {
            *self = Self::default();
        }
        None
    }

    pub fn deadline(&self, cx: &Context) -> Option<Time> {
        self.give_up_at.first().map(|(at, ..)| cx.give_up_time(*at))
    }

    /// Returns how many of its messages the receipts have an entry for.
    pub fn check_invariants(&self) -> Result<usize, String> {
        let cost: usize = self.queue.iter().map(|it| OVERHEAD + it.record.len()).sum();
        invariant_eq!(self.cost, cost);
        let by_tree = self.trees.iter().flat_map(|(key, all)| all.iter().map(|it| (*key, it)));
        let by_topic = self.topics.iter().map(|(topic, (key, _))| (*key, topic));
        invariant!(by_tree.eq(BTreeSet::from_iter(by_topic)));
        let listed = self.topics.values().flat_map(|(_, numbers)| numbers);
        let waiting = self.queue.iter().filter(|it| it.is_waiting()).map(|it| &it.number);
        invariant!(waiting.eq(BTreeSet::from_iter(listed)));
        invariant!(self.queue.front().is_none_or(UnroutedMessage::is_waiting));
        Ok(self.queue.iter().filter(|it| it.is_tracked).count())
    }
}
