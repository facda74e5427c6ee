//! One flow as it passes through one node of a tree.
//!
//! Batches come from one upstream and go, in order, to every consumer. The floor that a relay reports
//! is never above any consumer's, so the publisher still has whatever a consumer lacks.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use rootcast_base::{NodeId, Rare, Time, earliest, invariant, invariant_eq};

use super::{
    Absences, Ack, AckTime, Backlog, Batch, BatchContent, BatchPayload, BatchStore, CountRound,
    Cursors, DataHeader, DeliveryCounts, Feed, FeedOffer, FlowContext, FlowReader, FlowReaders,
    FlowView, HeldFloor, PayloadNeed, TimeMarks,
    pace::{Pace, PacedBy},
    receiver::FlowReceiver,
    wire::{AckProgress, MAX_RANGES},
};
use crate::{Counters, FeedId, FlowId, IncompleteCause, Seq, SubscriptionId};

/// How many windows a node may hold beyond its cache, of batches that are on their way to children.
const RESERVE_WINDOWS: usize = 16;

/// How often activity is reported at most.
const ACTIVITY_INTERVAL: Duration = Duration::from_millis(200);

/// A flow's upstream (the node that sends it here), store and consumers at one node.
#[derive(Debug)]
pub struct Relay {
    flow: FlowId,
    upstream: Option<FlowReceiver>,
    store: BatchStore,
    marks: TimeMarks,
    /// The end of what has arrived in order. What the store lacks before it comes only on request.
    head: Seq,
    /// The end of the flow at its publisher, as the upstream has last reported it.
    latest: Seq,
    /// The end of the last idle marker.
    idle_at: Option<Seq>,
    /// The end of its messages and when the last was published, once the publisher has said that it
    /// sends no more.
    end: Option<(Seq, Time)>,
    /// The position that frees the upstream's window. It follows the consumers' [`Pace`].
    taken: Seq,
    paced_by: PacedBy,
    /// When this node's own subscriptions will count as slow, unless they catch up.
    slow_at: Option<Time>,
    /// Counts the reports of activity.
    activity: u8,
    /// The time of the last activity that has been reported.
    active_at: Option<Time>,
    /// Every subscription in this subtree has all that is before this position.
    floor: Seq,
    /// A lower bound on the number of feeds whose floor equals `floor`. While it is not zero, no
    /// ack can raise the floor.
    at_floor: usize,
    /// Whether some node in the subtree has yet to acknowledge the offer, and so may lower the
    /// floor.
    is_tentative: bool,
    delivery_counts: DeliveryCounts,
    round: CountRound,
    /// The end of the last range for which this node has counted itself.
    counted: Seq,
    /// The end of what has been matched with the absent subscribers.
    matched_with_absent: Seq,
    feeds: BTreeMap<NodeId, Box<Feed>>,
    cursors: Cursors,
    /// Whether the store may have a batch that is a header only.
    has_header_only: bool,
}

impl Relay {
    /// A relay for the flow that is offered. [`accept`](Self::accept) the offer next.
    pub fn new(offer: &FeedOffer) -> Self {
        Self {
            flow: offer.flow,
            upstream: None,
            store: BatchStore::default(),
            marks: TimeMarks::default(),
            head: Seq(0),
            latest: Seq(0),
            idle_at: None,
            end: None,
            taken: Seq(0),
            paced_by: PacedBy::Path,
            slow_at: None,
            activity: 0,
            active_at: None,
            floor: offer.floor,
            at_floor: 0,
            is_tentative: true,
            delivery_counts: DeliveryCounts::default(),
            round: offer.round,
            counted: Seq(0),
            matched_with_absent: offer.floor,
            feeds: BTreeMap::new(),
            cursors: Cursors::default(),
            has_header_only: false,
        }
    }

    /// Which flow this is.
    pub fn flow(&self) -> FlowId {
        self.flow
    }

    /// The floor to hold for a departed child: that of its feed or, if it had none, the relay's
    /// own.
    pub fn held_floor(&self, feed: Option<&Feed>) -> HeldFloor {
        let own = HeldFloor { floor: self.floor, is_tentative: self.is_tentative };
        feed.map_or(own, |feed| HeldFloor {
            floor: feed.floor(),
            is_tentative: feed.is_tentative(),
        })
    }

    /// The newest time at which a message that has come is known to have been published.
    pub fn last_published(&self) -> Option<Time> {
        self.marks.latest()
    }

    /// The node that sends the flow here, and the feed's id.
    pub fn upstream(&self) -> Option<(NodeId, FeedId)> {
        self.upstream.as_ref().map(|upstream| (upstream.from, upstream.feed))
    }

    /// Takes the flow from a new upstream. If this node `is_origin`, it asks for no bytes.
    /// Returns whether a new round of counts has begun.
    pub fn accept(&mut self, from: NodeId, offer: &FeedOffer, is_origin: bool, now: Time) -> bool {
        if offer.start >= self.head {
            self.head = offer.start;
            self.marks = TimeMarks::from_wire(&offer.marks, now);
            self.idle_at = offer.is_idle.then_some(offer.start).or(self.idle_at);
        }
        self.upstream = Some(FlowReceiver::new(from, offer, is_origin));
        (self.taken, self.is_tentative) = (self.head, true);
        // The old floor covered only the old subtree. A node that has become the root must cover
        // the whole tree.
        self.floor = self.floor.min(offer.floor);
        let is_new_round = self.round < offer.round;
        if is_new_round {
            self.round = offer.round;
            self.delivery_counts.begin_round(offer.round.start);
        } else {
            self.delivery_counts.change_parent();
        }
        is_new_round
    }

    /// Loses the upstream, and returns the feeds that end with it. Cursors and the floor stay.
    pub fn withdraw(&mut self) -> impl Iterator<Item = Feed> + use<> {
        self.upstream = None;
        std::mem::take(&mut self.feeds).into_values().map(|feed| *feed)
    }

    /// Starts a feed to a child, which must be sent the offer.
    pub fn add_feed(&mut self, mut feed: Feed, now: Time) -> FeedOffer {
        let offer = feed.begin(
            (self.flow, self.round),
            (self.head, self.floor),
            self.idle_at,
            &self.marks,
            now,
        );
        self.feeds.insert(feed.to(), feed.into());
        offer
    }

    fn feeds(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.values().map(|feed| &**feed)
    }

    /// Ends the feed to a child.
    pub fn remove_feed(&mut self, child: NodeId) -> Option<Feed> {
        self.feeds.remove(&child).map(|feed| *feed)
    }

    /// Creates a cursor for each subscription that has none, before the first message that it is owed.
    pub fn add_readers(&mut self, readers: &FlowReaders, now: Time) {
        // The subscriptions of the publisher's own node read the flow at its `FlowSource`.
        if self.upstream.as_ref().is_some_and(|upstream| !upstream.is_origin) {
            self.cursors.add(readers, &self.marks, self.head, now);
        }
    }

    /// Whether any subscription has a cursor here.
    pub fn has_readers(&self) -> bool {
        !self.cursors.is_empty()
    }

    /// Whether this subscription has a cursor here.
    pub fn has_reader(&self, id: SubscriptionId) -> bool {
        self.cursors.has(id)
    }

    /// What a subscription has yet to be given. With no upstream, the rest may never come.
    pub fn backlog(&self, id: SubscriptionId) -> Backlog {
        let latest = if self.upstream.is_some() { self.latest.max(self.head) } else { self.head };
        let view = FlowView { flow: self.flow, store: &self.store, end: self.head, latest };
        self.cursors.backlog(id, view, &self.marks)
    }

    /// Forgets a subscription.
    pub fn remove_reader(&mut self, id: SubscriptionId) {
        self.cursors.remove(id);
    }

    /// Takes a frame from the upstream.
    pub fn handle_data(
        &mut self,
        header: DataHeader,
        payload: BatchPayload,
        cx: &mut FlowContext<'_>,
    ) {
        let Some(upstream) = &mut self.upstream else { return };
        upstream.note(&header);
        self.latest = self.latest.max(header.latest());
        let may_be_replay = !upstream.may_ask();
        let Some(batch) = header.into_batch(payload, cx.now) else { return };
        if self.store.holds(batch.range.start) || (batch.range.end <= self.head && !may_be_replay) {
            cx.rare.note(Rare::BatchRepeated);
            cx.counters.duplicates += 1;
            return;
        }
        match batch.content {
            BatchContent::IdleMarker => self.idle_at = self.idle_at.max(Some(batch.range.end)),
            BatchContent::HeaderOnly => self.has_header_only = true,
            BatchContent::Filtered(revision, _) if !cx.matcher.accepts(revision) => {
                return cx.rare.note(Rare::FilteredBatchRefused);
            }
            BatchContent::Messages(_) | BatchContent::Filtered(..) | BatchContent::Lost { .. } => {}
        }
        let before = self.store.cost();
        self.store.insert(batch);
        cx.counters.cached_bytes += (self.store.cost() - before) as u64;
    }

    /// Drops the filtered batches, because a new consumer may want what was skipped.
    pub fn discard_filtered(&mut self, counters: &mut Counters) {
        discard(&mut self.store, Seq(0)..Seq(u64::MAX), is_filtered, counters);
    }

    /// Replaces a stored batch by a copy of it, so that the original's memory can be freed.
    pub fn replace(&mut self, copy: Batch) {
        let is_same = |held: Batch| (held.cost(), held.range) == (copy.cost(), copy.range.clone());
        if self.store.get(copy.range.start).is_some_and(is_same)
            && self.store.remove(copy.range.start).is_some()
        {
            self.store.insert(copy);
        }
    }

    /// Takes an ack from a child, and returns whether to [`advance`](Self::advance) for it. Advancing
    /// looks at every child, so a routine ack calls for it only if it lets the floor rise.
    pub fn handle_ack(&mut self, from: NodeId, ack: Ack, time: AckTime) -> bool {
        let Some(feed) = self.feeds.get_mut(&from).filter(|feed| feed.id() == ack.feed) else {
            return false;
        };
        let is_routine = feed.is_routine(&ack, self.head)
            && ack.counts.iter().all(|(range, _)| self.floor <= range.start);
        let leaves_floor = feed.floor() <= self.floor && self.floor < ack.progress.floor;
        self.at_floor = self.at_floor.saturating_sub(leaves_floor.into());
        self.delivery_counts.merge(&ack, Seq(u64::MAX));
        let shows_activity = feed.shows_activity(&ack);
        feed.handle_ack(time, ack);
        if shows_activity {
            self.note_activity(time.now);
        }
        !is_routine || (leaves_floor && self.at_floor == 0)
    }

    /// The flow was moving below this node at that time, though perhaps by less than a batch. The
    /// publisher is told of it.
    pub fn note_activity(&mut self, time: Time) {
        if self.active_at.is_none_or(|reported| reported + ACTIVITY_INTERVAL <= time) {
            (self.activity, self.active_at) = (self.activity.wrapping_add(1), Some(time));
        }
    }

    /// A consumer has been given up on, so nothing that has come so far can be called complete.
    pub fn mark_incomplete(&mut self, cause: IncompleteCause) {
        self.delivery_counts.mark_incomplete(self.head, cause);
    }

    /// A consumer that wants only some messages has been given up on at this floor.
    pub fn mark_incomplete_if_wanted(&mut self, held: HeldFloor) {
        self.matched_with_absent = self.matched_with_absent.min(held.floor);
    }

    /// Makes the receipts incomplete, up to the last batch that an absent subscriber may want.
    fn mark_missed(&mut self, absences: Absences, cx: &FlowContext<'_>) {
        absences.of_all.into_iter().for_each(|cause| self.mark_incomplete(cause));
        let mut next = std::mem::replace(&mut self.matched_with_absent, self.head);
        while let Some(any) = absences.of_some.filter(|_| next < self.head) {
            let batch = self.store.get(next);
            next = batch.as_ref().map_or(self.head, |batch| batch.range.end);
            if let Some(node) =
                batch.map_or(Some(any), |it| cx.matcher.absent_reader(self.flow, &it))
            {
                self.delivery_counts.mark_incomplete(next, IncompleteCause::Unreachable(node));
            }
        }
    }

    /// Whether some node below has yet to say what it needs from the present upstream.
    pub fn is_tentative(&self) -> bool {
        self.upstream.is_some() && self.is_tentative
    }

    /// Whether this node's own deliveries have yet to be counted upward.
    pub fn owes_counts(&self) -> bool {
        self.upstream.is_some() && self.floor < self.counted
    }

    /// Whether the flow ends in an idle marker, and every reader has come that far.
    pub fn is_over(&self) -> bool {
        self.idle_at == Some(self.head) && self.cursors.are_all_at(self.head)
    }

    /// The publisher has ended the flow, and its messages end here. Returns whether that is news to
    /// readers that took the flow for over.
    pub fn set_end(&mut self, end: Seq, published: Time) -> bool {
        self.end.replace((end, published)).is_none() && self.is_over() && self.head < end
    }

    /// Whether the publisher has ended the flow, and the readers have had all that they can get.
    pub fn is_exhausted(&self) -> bool {
        self.end.is_some() && self.upstream.is_none() && !self.cursors.can_read(&self.store)
    }

    /// Delivers, forwards and acknowledges all that it can now. `held` stands for the children that
    /// have holds.
    pub fn advance(
        &mut self,
        readers: &mut FlowReaders,
        (held, absences): (Option<HeldFloor>, Absences),
        cx: &mut FlowContext<'_>,
    ) {
        let need = self.discard_insufficient(held.is_some() || absences.of_some.is_some(), cx);
        while let Some(batch) = self.store.get(self.head) {
            self.head = batch.range.end;
            self.marks.push(self.head, batch.published);
        }
        self.mark_missed(absences, cx);
        self.deliver(readers, cx);
        let urgent = self.upstream.as_ref().map_or(Seq(0), |upstream| upstream.urgent_floor);
        let (flow, end, latest) = (self.flow, self.head, self.latest.max(self.head));
        for feed in self.feeds.values_mut() {
            feed.catch_up_with(self.taken);
            feed.pump(FlowView { flow, store: &self.store, end, latest }, urgent, cx);
        }
        // With no upstream there are no feeds either, and the children's needs are unknown.
        let limit = if self.upstream.is_some() { self.head } else { self.floor };
        let old_floor = self.floor;
        self.follow_pace(readers, cx);
        self.follow_floors(readers, held.map_or(limit, |held| held.floor.min(limit)));
        self.is_tentative &=
            held.is_some_and(|held| held.is_tentative) || self.feeds().any(Feed::is_tentative);
        cx.rare.note_if(self.floor < old_floor, Rare::FloorFell);
        self.trim(cx);
        self.acknowledge(readers, need, cx);
    }

    /// Drops the header-only and filtered batches that a consumer needs in full, and returns whether
    /// any consumer needs the payload.
    fn discard_insufficient(&mut self, has_holds: bool, cx: &mut FlowContext<'_>) -> PayloadNeed {
        let only_forwards = self.feeds.len() == 1 && self.cursors.is_empty() && !has_holds;
        let need = match self.feeds().next() {
            _ if self.upstream.as_ref().is_some_and(|upstream| upstream.is_origin) => {
                PayloadNeed::NoBytes
            }
            Some(feed) if only_forwards => feed.need(),
            _ => PayloadNeed::Bytes,
        };
        if need != PayloadNeed::NoBytes && std::mem::take(&mut self.has_header_only) {
            discard(&mut self.store, Seq(0)..Seq(u64::MAX), is_header_only, cx.counters);
        }
        for range in self.feeds.values().flat_map(|feed| feed.asked()) {
            discard(&mut self.store, range.clone(), is_filtered, cx.counters);
        }
        need
    }

    fn deliver(&mut self, readers: &mut FlowReaders, cx: &mut FlowContext<'_>) {
        let view =
            FlowView { flow: self.flow, store: &self.store, end: self.head, latest: self.head };
        let count = &mut |range: Range<Seq>, kind| {
            self.counted = self.counted.max(range.end);
            self.delivery_counts.add_own(range, kind);
        };
        if self.cursors.read(view, readers, cx, count) {
            self.mark_incomplete(IncompleteCause::NotReading(cx.me));
        }
        self.delivery_counts.limit_own(|| self.marks.before(cx.now - cx.settings.count_memory));
    }

    fn follow_pace(&mut self, readers: &FlowReaders, cx: &FlowContext<'_>) {
        let fastest = self.cursors.fastest(readers);
        let slow_at = fastest.and_then(|(next, slow_at)| slow_at.filter(|_| next < self.head));
        let is_slow = slow_at.is_some_and(|at| at <= cx.now);
        let by = if is_slow { PacedBy::Reader } else { PacedBy::Path };
        let own = fastest.map(|(next, _)| Pace { next, by });
        self.slow_at = slow_at.filter(|_| !is_slow);
        let pace = Pace::of(self.feeds.values().map(|it| it.pace()).chain(own), self.head);
        (self.taken, self.paced_by) = (self.taken.max(pace.next), pace.by);
        if let Some(time) = readers.last_read()
            && self.cursors.awaited(readers).any(|next| next < self.head)
        {
            self.note_activity(time);
        }
    }

    fn follow_floors(&mut self, readers: &FlowReaders, limit: Seq) {
        let cursors = self.cursors.awaited(readers);
        self.floor = cursors.chain(self.feeds().map(Feed::floor)).fold(limit, Seq::min);
        self.at_floor = self.feeds().filter(|feed| feed.floor() == self.floor).count();
    }

    /// Drops what every consumer has and, if the node's cache is full, what can be fetched again.
    fn trim(&mut self, cx: &mut FlowContext<'_>) {
        let others = cx.counters.cached_bytes as usize - self.store.cost();
        let (floor, limit) = (self.floor, cx.settings.cache_bytes);
        let lagging_from = self.cursors.lagging().map(|(_, next)| next).fold(floor, Seq::min);
        self.store.trim(|batch| batch.range.end <= lagging_from);
        if lagging_from < floor {
            // Batches that only lagging readers lack may take half of the cache, which saves them a
            // replay.
            self.store.shed((limit / 2).saturating_sub(others), |start| start >= floor);
        }
        cx.rare.note_if(others + self.store.cost() > limit, Rare::CacheOverflowed);
        // Batches in flight to a child are kept. Otherwise every loss would have to be replayed
        // from the publisher, and a long path would make no progress.
        let is_in_flight = |start| self.feeds.values().any(|feed| feed.may_resend(start));
        self.store.shed(limit.saturating_sub(others), is_in_flight);
        let reserve = cx.settings.window.saturating_mul(RESERVE_WINDOWS);
        self.store.shed(limit.saturating_add(reserve).saturating_sub(others), |_| false);
        cx.counters.cached_bytes = (others + self.store.cost()) as u64;
    }

    fn acknowledge(&mut self, readers: &FlowReaders, need: PayloadNeed, cx: &mut FlowContext<'_>) {
        let Some(upstream) = &self.upstream else { return };
        let lacking = if upstream.may_ask() { self.lacking(upstream, readers, cx) } else { vec![] };
        let counts = self.delivery_counts.take(self.floor);
        let progress = AckProgress {
            head: self.head,
            taken: self.taken,
            paced_by: self.paced_by,
            activity: self.activity,
            floor: self.floor,
            is_tentative: self.is_tentative,
            need,
            incomplete_before: self.delivery_counts.incomplete_before,
            uncounted: self.delivery_counts.uncounted,
            served: upstream.served,
        };
        if let Some(upstream) = &mut self.upstream {
            upstream.acknowledge((progress, self.delivery_counts.cause), counts, lacking, cx);
        }
    }

    /// The ranges to ask the upstream for: those lost on the way here, and those that a consumer
    /// needs and the store lacks.
    fn lacking(
        &self,
        upstream: &FlowReceiver,
        readers: &FlowReaders,
        cx: &FlowContext<'_>,
    ) -> Vec<Range<Seq>> {
        let has_room = |reader: &FlowReader| reader.has_room(cx.settings.queue_bytes);
        let unread = self.cursors.positions(readers, has_room).map(|next| next..self.head);
        let feeds = self.feeds.values().flat_map(|feed| feed.needs(self.head, cx.settings.window));
        let needs = unread.chain(feeds).chain(std::iter::once(self.head..upstream.sent));
        let holes = |range| self.store.holes(range).take(MAX_RANGES);
        let mut lacking = Vec::from_iter(needs.filter(|range| !range.is_empty()).flat_map(holes));
        // A replay begins with the oldest range, so lagging readers ask only when nothing else is
        // lacking. Otherwise they would be served ahead of all others.
        if lacking.is_empty() {
            let ready_for_replay = self.cursors.ready_for_replay(readers, cx.settings.queue_bytes);
            lacking.extend(ready_for_replay.flat_map(|next| holes(next..self.head)));
        }
        lacking
    }

    /// When to [`advance`](Self::advance) though nothing has happened.
    pub fn deadline(&self) -> Option<Time> {
        earliest(self.feeds().map(Feed::deadline).chain([self.slow_at]))
    }

    /// Drops the batches of a flow that has no upstream, and reports a gap to each reader that has not
    /// come to the end or to an idle marker. The cursors stay, in case the flow comes back after all.
    pub fn abandon(&mut self, readers: &FlowReaders, cx: &mut FlowContext<'_>) {
        cx.counters.cached_bytes -= std::mem::take(&mut self.store).cost() as u64;
        let end =
            if self.idle_at == Some(self.head) { self.head.0.saturating_sub(1) } else { u64::MAX };
        let (reported, published) = self.end.unzip();
        self.cursors.report_unread(
            (self.flow, reported.unwrap_or(Seq(end))),
            published,
            readers,
            cx,
        );
    }

    /// Its part of [`Counters::cached_bytes`].
    pub fn cached_bytes(&self) -> u64 {
        self.store.cost() as u64
    }

    /// Checks the relay's bookkeeping. It must have been advanced since its last input.
    pub fn check_invariants(&self) -> Result<(), String> {
        let Self { head, floor, taken, .. } = *self;
        invariant!(floor <= head && taken <= head, floor, taken, head);
        invariant!(self.store.get(head).is_none(), head);
        let holds_header_only = self.store.batches().any(|it| is_header_only(&it.content));
        invariant!(self.has_header_only || !holds_header_only);
        for (child, feed) in &self.feeds {
            invariant!(*child == feed.to() && floor <= feed.floor(), child, floor, feed.floor());
            feed.check_invariants().map_err(|error| format!("feed to {child:?}: {error}"))?;
        }
        if let Some(upstream) = &self.upstream {
            let at_floor = self.feeds().filter(|feed| feed.floor() == floor).count();
            invariant!(self.at_floor <= at_floor, self.at_floor, at_floor);
            upstream.check_invariants(head, floor)?;
        } else {
            invariant_eq!(self.feeds.len(), 0);
        }
        self.store.check_invariants()?;
        self.marks.check_invariants(head)?;
        self.delivery_counts.check_invariants()
    }

    /// Checks the cursors against the tree's readers, and that the floor is above none that counts.
    pub fn check_cursors(&self, readers: &FlowReaders) -> Result<(), String> {
        if self.upstream.is_some() {
            invariant!(self.cursors.awaited(readers).all(|next| self.floor <= next), self.floor);
        }
        self.cursors.check_invariants(readers)
    }
}

fn is_header_only(content: &BatchContent) -> bool {
    matches!(content, BatchContent::HeaderOnly)
}

fn is_filtered(content: &BatchContent) -> bool {
    matches!(content, BatchContent::Filtered(..))
}

fn discard(
    store: &mut BatchStore,
    range: Range<Seq>,
    which: fn(&BatchContent) -> bool,
    counters: &mut Counters,
) {
    let before = store.cost();
    store.discard(range, which);
    counters.cached_bytes -= (before - store.cost()) as u64;
}
