//! How far each of a node's subscriptions has read in one flow.
//!
//! Cursors are the only deduplication. A cursor only moves forward, and a batch is delivered only
//! when it starts exactly there. Subscriptions that keep up use one *shared* cursor, so that a batch
//! costs nothing for those that do not want it. A subscription that is new or behind has a *separate*
//! cursor. One that never slows others is *lagging* from when its queue is full until it has caught
//! up, and nobody waits for it.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{Rare, Time, invariant, invariant_eq};

use super::{
    Backlog, Batch, BatchContent, BatchRead, BatchStore, DeliveryKind, FlowContext, FlowReader,
    FlowReaders, TimeMarks,
};
use crate::{FlowId, Seq, SubscriptionId};

/// The cursors of one flow. Each reader with an id below `unknown` is in `separate`, or else uses
/// the shared cursor and is counted in `shared_count`.
#[derive(Debug, Default)]
pub(crate) struct Cursors {
    /// Subscriptions with this id or a higher one have no cursor yet.
    unknown: SubscriptionId,
    shared: Seq,
    shared_count: usize,
    separate: BTreeMap<SubscriptionId, FlowCursor>,
    /// The highest position that any cursor has read up to.
    furthest: Seq,
}

#[derive(Clone, Copy, Debug)]
struct FlowCursor {
    next: Seq,
    stage: CursorStage,
    is_lagging: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CursorStage {
    /// The cursor was created at `made`, and has delivered nothing yet.
    New { made: Time, has_reported_gap: bool },
    /// The cursor has delivered a message, or has reached those that its subscription is owed.
    Reading,
}

/// The batches of a flow that may be read or sent: those in `store` before `end`.
#[derive(Clone, Copy)]
pub(crate) struct FlowView<'a> {
    pub flow: FlowId,
    pub store: &'a BatchStore,
    pub end: Seq,
    /// The end of the flow at its publisher, as far as this node knows.
    pub latest: Seq,
}

impl Cursors {
    pub fn is_empty(&self) -> bool {
        self.shared_count == 0 && self.separate.is_empty()
    }

    /// Creates a cursor for each subscription that has none, before the first message that it is owed.
    pub fn add(&mut self, readers: &FlowReaders, marks: &TimeMarks, head: Seq, now: Time) {
        for (id, reader) in readers.all.range(self.unknown..) {
            let next = reader.owed_since().map_or(head, |since| marks.before(since).min(head));
            let stage = CursorStage::New { made: now, has_reported_gap: false };
            self.separate.insert(*id, FlowCursor { next, stage, is_lagging: false });
            self.unknown = SubscriptionId(id.0 + 1);
        }
    }

    pub fn has(&self, id: SubscriptionId) -> bool {
        id < self.unknown
    }

    /// What a subscription has yet to be given of the flow. `marks` date the batches that have come.
    pub fn backlog(&self, id: SubscriptionId, view: FlowView<'_>, marks: &TimeMarks) -> Backlog {
        let next = self.separate.get(&id).map_or(self.shared, |cursor| cursor.next);
        if !self.has(id) || view.latest <= next {
            return Backlog::default();
        }
        let published = view.store.get(next).map(|batch| batch.published);
        Backlog {
            messages: view.latest.0 - next.0,
            since: published.or_else(|| marks.time_of(next)),
        }
    }

    /// Whether any cursor has a batch to read in the store.
    pub fn can_read(&self, store: &BatchStore) -> bool {
        let shared = (self.shared_count > 0).then_some(self.shared);
        self.separate.values().map(|it| it.next).chain(shared).any(|at| store.get(at).is_some())
    }

    pub fn remove(&mut self, id: SubscriptionId) {
        if id < self.unknown && self.separate.remove(&id).is_none() {
            self.shared_count -= 1;
        }
    }

    /// The shared cursor's position, and those of the separate cursors whose reader `counts` and is
    /// not lagging.
    pub fn positions<'a>(
        &'a self,
        readers: &'a FlowReaders,
        counts: impl Fn(&FlowReader) -> bool + Clone + 'a,
    ) -> impl Iterator<Item = Seq> + Clone + 'a {
        let counts = move |id| readers.all.get(id).is_some_and(&counts);
        let separate = self.separate.iter().filter(move |(id, it)| !it.is_lagging && counts(id));
        separate.map(|(_, it)| it.next).chain((self.shared_count > 0).then_some(self.shared))
    }

    /// The positions that the publisher must wait for.
    pub fn awaited<'a>(
        &'a self,
        readers: &'a FlowReaders,
    ) -> impl Iterator<Item = Seq> + Clone + 'a {
        self.positions(readers, |reader| !reader.is_stalled())
    }

    /// The position of the fastest subscription that is waited for. If every subscription at that
    /// position has a full queue, also the time from which they all count as slow.
    pub(super) fn fastest(&self, readers: &FlowReaders) -> Option<(Seq, Option<Time>)> {
        let next = self.awaited(readers).max()?;
        let cursors = self.separate.iter().filter(|(_, it)| it.next == next && !it.is_lagging);
        let mut fastest =
            cursors.filter_map(|(id, _)| readers.get(*id)).filter(|it| !it.is_stalled());
        let is_shared = self.shared_count > 0 && self.shared == next;
        let slow_at = fastest.try_fold(Time::ZERO, |latest, it| Some(latest.max(it.slow_at()?)));
        Some((next, slow_at.filter(|_| !is_shared)))
    }

    /// The lagging subscriptions, and their positions.
    pub fn lagging(&self) -> impl Iterator<Item = (SubscriptionId, Seq)> {
        self.separate.iter().filter(|(_, it)| it.is_lagging).map(|(id, it)| (*id, it.next))
    }

    /// The positions of the lagging subscriptions that have room for most of a replay.
    pub fn ready_for_replay(
        &self,
        readers: &FlowReaders,
        queue_bytes: usize,
    ) -> impl Iterator<Item = Seq> {
        let is_ready_for_replay =
            move |id| readers.get(id).is_some_and(|it| it.is_ready_for_replay(queue_bytes));
        self.lagging().filter(move |(id, _)| is_ready_for_replay(*id)).map(|(_, next)| next)
    }

    pub fn are_all_at(&self, end: Seq) -> bool {
        (self.shared_count == 0 || self.shared == end)
            && self.separate.values().all(|it| it.next == end)
    }

    /// Reports a gap to each subscription that has not read as far as `end`. If it is known when the
    /// last message was `published`, those that came into force later are owed nothing.
    pub fn report_unread(
        &self,
        (flow, end): (FlowId, Seq),
        published: Option<Time>,
        readers: &FlowReaders,
        cx: &mut FlowContext<'_>,
    ) {
        for (&id, reader) in readers.all.range(..self.unknown) {
            let cursor = self.separate.get(&id);
            // Past messages are owed only while they are retained, unless some of them have come.
            let is_new = cursor.is_some_and(|cursor| cursor.stage != CursorStage::Reading);
            let since = if is_new { reader.in_force_since() } else { reader.owed_since() };
            let is_owed = published.is_none_or(|last| since.is_some_and(|since| since <= last));
            if is_owed && cursor.map_or(self.shared, |cursor| cursor.next) < end {
                cx.rare.note(Rare::GapAtEnd);
                cx.matcher.gap(id, flow.publisher, None);
            }
        }
    }

    /// Delivers as far as the store has batches and the queues have room. `count` is told of each
    /// range that the node is to be counted for. Returns whether receipts must be incomplete, because
    /// a subscription that is not waited for is behind, an unattended one was given a message, or a
    /// message was too old to begin with.
    pub fn read(
        &mut self,
        view: FlowView<'_>,
        readers: &mut FlowReaders,
        cx: &mut FlowContext<'_>,
        count: &mut dyn FnMut(Range<Seq>, DeliveryKind),
    ) -> bool {
        let mut is_unread = false;
        self.read_shared(view, readers, cx, count, &mut is_unread);
        let Self { shared, shared_count, separate, furthest, .. } = self;
        let mut is_anyone_left_behind = false;
        separate.retain(|id, cursor| {
            cursor.read((*id, readers), (view, furthest), cx, count, &mut is_unread);
            let is_behind = cursor.next < view.end;
            cursor.is_lagging &= is_behind;
            if let Some(reader) = readers.all.get_mut(id).filter(|_| is_behind) {
                is_anyone_left_behind |= cursor.is_lagging || reader.is_stalled();
                if cursor.is_lagging {
                    reader.note_lagging();
                }
            }
            let joins = !is_behind
                && cursor.stage == CursorStage::Reading
                && (*shared_count == 0 || *shared == cursor.next);
            if joins {
                (*shared, *shared_count) = (cursor.next, *shared_count + 1);
            }
            !joins
        });
        is_anyone_left_behind || is_unread
    }

    fn read_shared(
        &mut self,
        view: FlowView<'_>,
        readers: &mut FlowReaders,
        cx: &mut FlowContext<'_>,
        count: &mut dyn FnMut(Range<Seq>, DeliveryKind),
        is_unread: &mut bool,
    ) {
        while self.shared_count > 0
            && self.shared < view.end
            && let Some(batch) = view.store.get(self.shared)
        {
            let next = std::mem::replace(&mut self.shared, batch.range.end);
            let Self { unknown, shared_count, separate, furthest, .. } = self;
            if let BatchContent::Lost { .. } = batch.content {
                let sharing = readers.all.range(..*unknown).map(|(id, _)| *id);
                for id in sharing.filter(|id| !separate.contains_key(id)) {
                    report_loss(id, view.flow, &batch, cx);
                }
                continue;
            }
            let queue_bytes = cx.settings.queue_bytes;
            let admit = &mut |id, cost| {
                let is_sharing = id < *unknown && !separate.contains_key(&id);
                let Some(reader) = readers.all.get_mut(&id).filter(|_| is_sharing) else {
                    return false;
                };
                let has_room = reader.has_room(queue_bytes);
                if has_room {
                    reader.charge(cost);
                    *is_unread |= reader.is_unattended();
                } else {
                    separate.insert(
                        id,
                        FlowCursor { next, stage: CursorStage::Reading, is_lagging: false },
                    );
                    *shared_count -= 1;
                }
                has_room
            };
            let (flow, is_first) = (view.flow, advance(furthest, &batch));
            let read = BatchRead { flow, only: None, is_first, admit, count, rare: cx.rare };
            cx.matcher.deliver(read, &batch);
        }
    }

    /// Checks that each reader before `unknown` has one cursor, and that no other has any.
    pub fn check_invariants(&self, readers: &FlowReaders) -> Result<(), String> {
        let known = readers.all.range(..self.unknown).count();
        invariant_eq!(self.shared_count + self.separate.len(), known);
        for (id, cursor) in &self.separate {
            let reader = readers.get(*id).filter(|_| *id < self.unknown);
            invariant!(reader.is_some_and(|it| it.never_slows() || !cursor.is_lagging), id, cursor);
        }
        Ok(())
    }
}

/// Moves `furthest` past the batch, and returns whether no cursor had read the batch before.
fn advance(furthest: &mut Seq, batch: &Batch) -> bool {
    std::mem::replace(furthest, batch.range.end.max(*furthest)) < batch.range.end
}

fn report_loss(id: SubscriptionId, flow: FlowId, lost: &Batch, cx: &mut FlowContext<'_>) {
    let is_counted = matches!(lost.content, BatchContent::Lost { is_counted: true });
    cx.rare.note(Rare::GapInFlow);
    cx.matcher.gap(id, flow.publisher, is_counted.then(|| lost.count()));
}

impl FlowCursor {
    fn read(
        &mut self,
        (id, readers): (SubscriptionId, &mut FlowReaders),
        (FlowView { flow, store, end, .. }, furthest): (FlowView<'_>, &mut Seq),
        cx: &mut FlowContext<'_>,
        count: &mut dyn FnMut(Range<Seq>, DeliveryKind),
        is_unread: &mut bool,
    ) {
        while self.next < end
            && let Some(reader) = readers.all.get_mut(&id)
        {
            if !reader.has_room(cx.settings.queue_bytes) {
                if reader.never_slows() {
                    self.is_lagging = true;
                } else if readers.fall_behind(id, cx.now) {
                    cx.matcher.wait(id, flow);
                }
                return;
            }
            let Some(batch) = store.get(self.next) else { return };
            self.next = batch.range.end;
            if !self.begins_by((id, reader), flow, &batch, cx, is_unread) {
                continue;
            }
            if let BatchContent::Lost { .. } = batch.content {
                report_loss(id, flow, &batch, cx);
                continue;
            }
            let admit = &mut |_, cost| {
                self.stage = CursorStage::Reading;
                reader.charge(cost);
                *is_unread |= reader.is_unattended();
                true
            };
            let (only, is_first) = (Some(id), advance(furthest, &batch));
            let read = BatchRead { flow, only, is_first, admit, count, rare: cx.rare };
            cx.matcher.deliver(read, &batch);
        }
    }

    /// Whether the subscription's part of the flow has begun before this batch, or may begin with it.
    fn begins_by(
        &mut self,
        (id, reader): (SubscriptionId, &FlowReader),
        flow: FlowId,
        batch: &Batch,
        cx: &mut FlowContext<'_>,
        is_unread: &mut bool,
    ) -> bool {
        let CursorStage::New { made, has_reported_gap } = &mut self.stage else { return true };
        // Time marks are coarse, so a cursor may start well before its subscription wants.
        if batch.published < reader.wants_from()
            || matches!(batch.content, BatchContent::IdleMarker)
        {
            return false;
        }
        // A subscription asks only for those past messages that are still retained, so their loss is
        // no gap until it has been given an earlier one.
        let is_owed = reader.in_force_since().is_some_and(|since| since <= batch.published);
        let is_too_old = batch.published + cx.settings.oldest_start < *made;
        if is_too_old || matches!(batch.content, BatchContent::Lost { .. }) {
            // What is lost has had its receipt, but what is only old may not have.
            *is_unread |= is_owed && batch.payload().is_some();
            if is_owed && !std::mem::replace(has_reported_gap, true) {
                cx.rare.note(Rare::GapAtStart);
                cx.matcher.gap(id, flow.publisher, None);
            }
            return false;
        }
        if is_owed {
            self.stage = CursorStage::Reading;
        }
        true
    }
}
