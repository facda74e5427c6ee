//! The last step of a stream: a subscription's bounded queue, and its cursor in each stream.
//!
//! The cursor is all the dedup there is. It only moves forward, and a batch is delivered only when
//! it starts exactly there.

use std::{collections::BTreeMap, fmt::Debug, ops::Range, time::Duration};

use rootcast_base::{NodeId, Rare, Time};

use super::{Batch, Content, Store, Turn};
use crate::{Seq, StreamId, SubscriptionId};

/// The subscriptions that a node has on one tree.
pub type Subscriptions = BTreeMap<SubscriptionId, Subscription>;

/// Opens batches for a node's subscriptions. Streams never look into them.
pub trait Recipient: Debug {
    /// Gives a subscription what it wants of a batch, and tells `count` of the positions that the node
    /// has not had before. Returns whether it wanted any, and so is charged the [`Batch::cost`].
    fn deliver(
        &mut self,
        now: Time,
        reading: (SubscriptionId, StreamId),
        batch: Batch,
        count: &mut dyn FnMut(Range<Seq>),
    ) -> bool;

    /// A subscription has no room for the next batch of a stream, and holds its publisher back.
    fn wait(&mut self, now: Time, reading: (SubscriptionId, StreamId));

    /// A subscription will never get some of a publisher's messages, of which there are `missed`.
    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>);
}

/// What a subscription is owed, and how much more it can take.
#[derive(Debug)]
pub struct Subscription {
    began: Time,
    in_force_since: Option<Time>,
    queued: usize,
    pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pace {
    KeepingUp,
    /// Its queue is full, it holds its publishers back, and it last read at this time.
    Behind(Time),
    /// It has stalled, and holds nobody back until it reads again.
    CutLoose,
}

impl Subscription {
    /// A subscription that was asked for at `now`, and is owed nothing yet.
    pub fn new(now: Time) -> Self {
        Self { began: now, in_force_since: None, queued: 0, pace: Pace::KeepingUp }
    }

    /// From now on it is owed every message. Returns whether that is news.
    pub fn put_in_force(&mut self, now: Time) -> bool {
        let is_news = self.in_force_since.is_none();
        self.in_force_since.get_or_insert(now);
        is_news
    }

    /// Since when it is owed every message.
    pub fn in_force_since(&self) -> Option<Time> {
        self.in_force_since
    }

    /// The application is reading, and has taken this much. Returns whether streams were waiting.
    pub fn consumed(&mut self, cost: usize) -> bool {
        self.queued = self.queued.saturating_sub(cost);
        std::mem::replace(&mut self.pace, Pace::KeepingUp) != Pace::KeepingUp
    }

    /// When it counts as stalled, unless it reads.
    pub fn stalls_at(&self, stall_timeout: Duration) -> Option<Time> {
        match self.pace {
            Pace::Behind(since) => Some(since + stall_timeout),
            Pace::KeepingUp | Pace::CutLoose => None,
        }
    }

    /// Lets its publishers go on without it.
    pub fn cut_loose(&mut self) {
        self.pace = Pace::CutLoose;
    }

    pub(super) fn is_cut_loose(&self) -> bool {
        self.pace == Pace::CutLoose
    }

    pub(super) fn has_room(&self, turn: &Turn<'_>) -> bool {
        self.queued < turn.settings.queue_bytes
    }
}

/// How far one subscription has read in one stream.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor {
    pub next: Seq,
    stage: Stage,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// It was made then, and has delivered nothing yet.
    New { made: Time, has_told_gap: bool },
    /// All that follows is from the subscription's own time.
    Reading,
}

impl Cursor {
    pub fn new(next: Seq, now: Time) -> Self {
        Self { next, stage: Stage::New { made: now, has_told_gap: false } }
    }

    /// Delivers what is before `end`, as far as `store` has it and the queue has room. `count` is
    /// told of each range that the node is to be counted for.
    pub fn read(
        &mut self,
        (id, subscription): (SubscriptionId, &mut Subscription),
        (stream, store): (StreamId, &Store),
        end: Seq,
        turn: &mut Turn<'_>,
        mut count: impl FnMut(Range<Seq>),
    ) {
        while self.next < end {
            if !subscription.has_room(turn) {
                if subscription.pace == Pace::KeepingUp {
                    subscription.pace = Pace::Behind(turn.now);
                }
                if !subscription.is_cut_loose() {
                    turn.recipient.wait(turn.now, (id, stream));
                }
                return;
            }
            let Some(batch) = store.get(self.next) else { return };
            self.next = batch.range.end;
            if let Stage::New { made, has_told_gap } = &mut self.stage {
                // Marks are coarse, so a cursor may start well before its subscription did.
                if batch.published < subscription.began || matches!(batch.content, Content::Rest) {
                    continue;
                }
                let is_too_old = batch.published + turn.settings.oldest_start < *made;
                if is_too_old || matches!(batch.content, Content::Lost { .. }) {
                    if !std::mem::replace(has_told_gap, true) {
                        turn.rare.note(Rare::GapAtStart);
                        turn.recipient.gap(id, stream.publisher, None);
                    }
                    continue;
                }
                self.stage = Stage::Reading;
            }
            match batch.content {
                Content::Rest => {}
                Content::Lost { is_counted } => {
                    turn.rare.note(Rare::GapInStream);
                    turn.recipient.gap(id, stream.publisher, is_counted.then(|| batch.count()));
                }
                Content::Messages(_) => {
                    let cost = batch.cost();
                    if turn.recipient.deliver(turn.now, (id, stream), batch, &mut count) {
                        subscription.queued += cost;
                    }
                }
            }
        }
    }
}
