//! One flow at its publisher: its batches, its feed to the root, and what is settled. The node's own
//! subscriptions read it here, and so do not depend on the network.

use std::{collections::VecDeque, ops::Range};

use rootcast_base::{Time, invariant, invariant_eq};

use super::{
    BatchRef,
    receipt::{BatchResult, DeliveryResult, FlowAudience},
};
use crate::{
    FlowId, IncompleteCause, Seq, SubscriptionId,
    flow::{
        Ack, AckTime, Backlog, Batch, BatchContent, BatchPayload, BatchStore, CountRound, Cursors,
        DeliveryCounts, Feed, FeedOffer, FlowContext, FlowReaders, FlowView, PayloadNeed,
        TimeMarks,
    },
};

/// How often one message's deliveries are counted again. After that its count is a lower bound.
const MAX_RECOUNTS: u32 = 2;

/// One flow at its publisher.
#[derive(Debug)]
pub struct FlowSource {
    flow: FlowId,
    audience: FlowAudience,
    store: BatchStore,
    marks: TimeMarks,
    /// The end of what is published. Always `floor <= settled <= head`.
    head: Seq,
    /// The end of what any feed has pushed. `None` until the flow is first offered.
    sent: Option<Seq>,
    /// The end of what a root has acknowledged, or what needs no ack.
    settled: Seq,
    round: CountRound,
    /// How many more rounds may be begun to count the messages before `recounted_before` again.
    recounts_left: u32,
    recounted_before: Seq,
    /// The end of what was sent and not settled when a feed ended. A node that delivered such a
    /// message may have gone before it could be counted again.
    unacked_before: Seq,
    /// Whether the feed's counts are only lower bounds, so that it is to be replaced.
    wants_recount: bool,
    /// Nothing from here on may be evicted. Unlike `settled`, it can fall.
    floor: Seq,
    /// The end of what the publisher is waiting to have settled.
    urgent: Seq,
    /// The end of the last idle marker, and whether messages have ever followed one.
    idle_at: Option<Seq>,
    has_resumed: bool,
    /// The batches that have no delivery result yet, in order.
    pending: VecDeque<(Range<Seq>, BatchRef)>,
    delivery_counts: DeliveryCounts,
    feed: Option<Feed>,
    /// The bytes appended since the feed last had nothing left to push.
    backlog: usize,
    is_wanted: bool,
    cursors: Cursors,
    /// The subscriptions that are waited for have read what is before this.
    read: Seq,
}

impl FlowSource {
    pub(super) fn new(flow: FlowId, audience: FlowAudience) -> Self {
        Self {
            flow,
            audience,
            store: BatchStore::default(),
            marks: TimeMarks::default(),
            head: Seq(0),
            sent: None,
            settled: Seq(0),
            round: CountRound::default(),
            recounts_left: 0,
            recounted_before: Seq(0),
            unacked_before: Seq(0),
            wants_recount: false,
            floor: Seq(0),
            urgent: Seq(0),
            idle_at: None,
            has_resumed: false,
            pending: VecDeque::new(),
            delivery_counts: DeliveryCounts::default(),
            feed: None,
            backlog: 0,
            is_wanted: false,
            cursors: Cursors::default(),
            read: Seq(0),
        }
    }

    pub(super) fn audience(&self) -> FlowAudience {
        self.audience
    }

    pub(super) fn floor(&self) -> Seq {
        self.floor.min(self.read)
    }

    pub(super) fn is_behind(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether new batches go to a root.
    pub(super) fn is_sent(&self) -> bool {
        self.feed.is_some() && self.is_wanted
    }

    /// Whether another batch would only queue behind a busy path.
    pub(super) fn is_saturated(&self, window: usize) -> bool {
        let feed = self.feed.as_ref().filter(|_| self.is_wanted && self.backlog > 0);
        feed.is_some_and(|feed| feed.is_saturated(self.backlog, window))
    }

    /// If this batch has no delivery result yet, copies it out of its bundle and returns true.
    pub(super) fn copy_if_pending(&mut self, start: Seq) -> bool {
        let is_pending = self.pending.front().is_some_and(|(range, _)| range.start <= start);
        if is_pending && let Some(mut batch) = self.store.remove(start) {
            batch.copy_body();
            self.store.insert(batch);
        }
        is_pending
    }

    pub(super) fn batch(&self, start: Seq) -> Option<Batch> {
        self.store.get(start)
    }

    /// The end of what is published.
    pub fn head(&self) -> Seq {
        self.head
    }

    /// The end of its messages, which is before any final idle marker.
    pub fn end(&self) -> Seq {
        Seq(self.head.0 - u64::from(self.idle_at == Some(self.head)))
    }

    /// Which flow this is.
    pub fn flow(&self) -> FlowId {
        self.flow
    }

    pub(super) fn append(
        &mut self,
        now: Time,
        batch_ref: BatchRef,
        count: u32,
        payload: BatchPayload,
    ) -> Seq {
        self.has_resumed |= self.idle_at.is_some();
        self.backlog = self.backlog.saturating_add(batch_ref.cost);
        let range = self.push(now, count, BatchContent::Messages(payload));
        self.pending.push_back((range.clone(), batch_ref));
        range.start
    }

    /// Appends an idle marker, which tells subscribers that the flow may end here, if any could have
    /// heard of it.
    pub fn mark_idle(&mut self, now: Time) {
        let may_be_known = self.sent.is_some() && self.audience == FlowAudience::Subscribers;
        if may_be_known && self.idle_at != Some(self.head) {
            self.idle_at = Some(self.push(now, 1, BatchContent::IdleMarker).end);
            self.mark_urgent();
        }
    }

    /// Asks for the acks of all that is published without delay, if some of it has yet to be sent.
    pub(super) fn mark_urgent(&mut self) {
        self.urgent = self.head;
    }

    fn push(&mut self, now: Time, count: u32, content: BatchContent) -> Range<Seq> {
        let range = self.head..Seq(self.head.0 + u64::from(count));
        self.head = range.end;
        self.marks.push(self.head, now);
        self.store.insert(Batch { range: range.clone(), published: now, content });
        range
    }

    pub(super) fn evict(&mut self, start: Seq) {
        if let Some(batch) = self.store.remove(start) {
            let content = BatchContent::Lost { is_counted: !self.has_resumed };
            self.store.insert(Batch { content, ..batch });
            self.store.trim(|old| {
                matches!(old.content, BatchContent::IdleMarker) && old.range.end <= start
            });
        }
    }

    /// Starts a feed to a root, which must be sent the offer. It begins with what earlier roots did
    /// not acknowledge.
    pub fn add_feed(&mut self, feed: Feed, now: Time) -> FeedOffer {
        let start = self.settled;
        self.sent = self.sent.max(Some(start));
        self.round = CountRound { number: self.round.number + 1, start };
        self.delivery_counts.begin_round(start);
        let (name, feed) = ((self.flow, self.round), self.feed.insert(feed));
        feed.begin(name, (start, self.floor), self.idle_at, &self.marks, now)
    }

    /// Ends the feed. The floor stays where it is.
    pub fn remove_feed(&mut self) {
        if let Some(feed) = self.feed.as_ref().filter(|_| !self.is_drained()) {
            self.unacked_before = self.unacked_before.max(feed.next());
        }
        (self.feed, self.wants_recount) = (None, false);
    }

    /// Whether counts were lost in a repair. A new feed has them counted again.
    pub fn wants_recount(&self) -> bool {
        self.wants_recount
    }

    /// Says whether the feed is to push what it has not pushed yet.
    pub fn set_wanted(&mut self, is_wanted: bool) {
        self.is_wanted = is_wanted;
    }

    /// Takes an ack from the root, and returns whether it shows progress.
    pub fn handle_ack(&mut self, ack: Ack, time: AckTime) -> bool {
        let Some(feed) = self.feed.as_mut().filter(|feed| feed.id() == ack.feed) else {
            return false;
        };
        // The pings to a worker that is stuck are acknowledged too, and are no progress.
        let counts_acks = self.audience == FlowAudience::Subscribers;
        let has_moved = feed.shows_activity(&ack) || (counts_acks && feed.is_advanced_by(&ack));
        self.delivery_counts.merge(&ack, self.head);
        feed.handle_ack(time, ack);
        let floor = feed.floor().min(self.head);
        self.wants_recount = self.wants_recount || (self.settled < floor && self.take_recount());
        self.floor = if self.wants_recount { floor.min(self.settled) } else { floor };
        self.settled = self.settled.max(self.floor);
        has_moved
    }

    /// Whether the next messages would be complete with too low a count, and may be counted again.
    fn take_recount(&mut self) -> bool {
        let DeliveryCounts { incomplete_before, uncounted, .. } = self.delivery_counts;
        if self.audience == FlowAudience::OneNode
            || uncounted <= self.settled.max(incomplete_before)
        {
            return false;
        }
        if self.recounted_before <= self.settled {
            (self.recounted_before, self.recounts_left) = (self.head, MAX_RECOUNTS);
        }
        self.recounts_left.checked_sub(1).map(|left| self.recounts_left = left).is_some()
    }

    /// Whether the root has acknowledged all that the feed has pushed.
    pub fn is_drained(&self) -> bool {
        self.feed.as_ref().is_none_or(|feed| feed.next() <= self.settled)
    }

    /// Gives up on the acks for what is before `end`. Those receipts are incomplete, whatever may
    /// still come.
    pub fn mark_incomplete(&mut self, end: Seq, cause: IncompleteCause) {
        self.delivery_counts.mark_incomplete(end, cause);
    }

    /// Settles all that is published with what is known now. Returns whether anything was unsettled.
    pub fn settle(&mut self) -> bool {
        self.floor = self.head;
        std::mem::replace(&mut self.settled, self.head) < self.head
    }

    /// Whether everything has its delivery result.
    pub fn is_settled(&self) -> bool {
        self.settled == self.head && !self.is_behind()
    }

    /// Whether any message is still retained.
    pub fn retains(&self) -> bool {
        self.retained().next().is_some()
    }

    /// Creates a cursor for each subscription that has none.
    pub fn add_readers(&mut self, readers: &FlowReaders, now: Time) {
        self.cursors.add(readers, &self.marks, self.head, now);
        // A subscription that wants past messages must keep them from being evicted.
        self.read = self.cursors.awaited(readers).fold(self.read, Seq::min);
    }

    /// Forgets a subscription.
    pub fn remove_reader(&mut self, id: SubscriptionId) {
        self.cursors.remove(id);
    }

    /// What one of this node's subscriptions has yet to be given.
    pub(super) fn backlog_of(&self, id: SubscriptionId) -> Backlog {
        let view =
            FlowView { flow: self.flow, store: &self.store, end: self.head, latest: self.head };
        self.cursors.backlog(id, view, &self.marks)
    }

    /// The flow ends, which is a gap for those that have not read it all.
    pub(super) fn abandon(&self, readers: &FlowReaders, cx: &mut FlowContext<'_>) {
        self.cursors.report_unread((self.flow, self.end()), None, readers, cx);
    }

    pub(super) fn pump(&mut self, readers: &mut FlowReaders, cx: &mut FlowContext<'_>) {
        let view =
            FlowView { flow: self.flow, store: &self.store, end: self.head, latest: self.head };
        let count = &mut |range, kind| self.delivery_counts.add_own(range, kind);
        if self.cursors.read(view, readers, cx, count) {
            self.delivery_counts.mark_incomplete(self.head, IncompleteCause::NotReading(cx.me));
        }
        self.read = self.cursors.awaited(readers).fold(self.head, Seq::min);
        if let Some(feed) = &mut self.feed {
            // A publisher that reads its own flow waits for the root's first ack, which tells whether
            // anyone else does.
            let is_asking = feed.need() == PayloadNeed::Unknown && !self.cursors.is_empty();
            let end = if self.is_wanted && !is_asking { self.head } else { Seq(0) };
            feed.pump(FlowView { end, ..view }, self.urgent, cx);
            self.sent = self.sent.max(Some(feed.next()));
        }
        if self.feed.as_ref().map_or(self.settled, Feed::next) >= self.head {
            self.backlog = 0;
        }
    }

    /// When to advance the flow though nothing has happened.
    pub fn deadline(&self) -> Option<Time> {
        self.feed.as_ref()?.deadline()
    }

    /// The end of what the root has settled, and the node's own readers have read or been given up on.
    fn results_until(&self) -> Seq {
        self.settled.min(self.read.max(self.delivery_counts.incomplete_before))
    }

    pub(super) fn poll_result(&mut self) -> Option<(BatchRef, BatchResult)> {
        let end = self.results_until();
        let (range, batch_ref) = self.pending.pop_front_if(|(range, _)| range.end <= end)?;
        let result = BatchResult {
            common: DeliveryResult {
                subscribers: 0,
                incomplete: self.delivery_counts.cause_at(range.start),
                has_uncounted: range.start
                    < self.delivery_counts.uncounted.max(self.unacked_before),
                was_sent: Some(range.start) < self.sent,
            },
            next: range.start,
            counts: self.delivery_counts.take(range.end).into(),
        };
        self.delivery_counts.forget_own(range.end);
        Some((batch_ref, result))
    }

    /// Where each retained batch of messages starts.
    pub(super) fn retained(&self) -> impl Iterator<Item = Seq> {
        self.store
            .batches()
            .filter(|batch| batch.payload().is_some())
            .map(|batch| batch.range.start)
    }

    /// The batches that have no delivery result yet.
    pub(super) fn pending(&self) -> impl Iterator<Item = &BatchRef> {
        self.pending.iter().map(|(_, batch_ref)| batch_ref)
    }

    pub(super) fn check_invariants(&self) -> Result<(), String> {
        let Self { floor, settled, head, .. } = *self;
        invariant!(floor <= settled && settled <= head, floor, settled, head);
        invariant!(self.sent.max(self.idle_at) <= Some(head), self.sent, self.idle_at, head);
        let bounds = self.pending.iter().flat_map(|(range, _)| [range.start, range.end]);
        invariant!(bounds.chain([head]).is_sorted());
        for (range, _) in &self.pending {
            invariant!(self.store.holds(range.start), range);
            invariant!(self.results_until() < range.end, self.results_until(), range);
        }
        self.feed.iter().try_for_each(Feed::check_invariants)?;
        self.store.check_invariants()?;
        self.marks.check_invariants(head)?;
        self.delivery_counts.check_invariants()
    }

    pub(super) fn check_cursors(&self, readers: &FlowReaders) -> Result<(), String> {
        invariant_eq!(self.read, self.cursors.awaited(readers).fold(self.head, Seq::min));
        self.cursors.check_invariants(readers)
    }
}
