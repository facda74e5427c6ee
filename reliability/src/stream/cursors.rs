//! How far each of a node's subscriptions has read in one stream.
//!
//! A cursor is all the dedup there is. It only moves forward, and a batch is delivered only when it
//! starts exactly there. Those that keep up share one, the *flock's*, so that a batch costs nothing for
//! the subscriptions that do not want it. A *stray* is new or behind, and has its own. A stray that
//! never slows others *trails* from when its queue is full until it has caught up, and nobody waits for it.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{Rare, Time};

use super::{Batch, Content, Marks, Novelty, Reader, Readers, Reading, Store, Turn};
use crate::{Seq, StreamId, SubscriptionId};

#[derive(Debug, Default)]
pub(crate) struct Cursors {
    /// Subscriptions from this one on have no cursor yet.
    unknown: SubscriptionId,
    flock: Seq,
    flock_size: usize,
    strays: BTreeMap<SubscriptionId, Cursor>,
    /// The end of what any of them has read.
    furthest: Seq,
}

#[derive(Clone, Copy, Debug)]
struct Cursor {
    next: Seq,
    stage: Stage,
    trails: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// It was made then, and has delivered nothing yet.
    New { made: Time, has_told_gap: bool },
    /// All that follows is from the subscription's own time.
    Reading,
}

/// What there is to read.
#[derive(Clone, Copy)]
pub(crate) struct Shelf<'a> {
    pub stream: StreamId,
    pub store: &'a Store,
    pub end: Seq,
}

impl Cursors {
    pub fn is_empty(&self) -> bool {
        self.flock_size == 0 && self.strays.is_empty()
    }

    /// Gives each subscription that has no cursor one before the first message that it is owed.
    pub fn add(&mut self, readers: &Readers, marks: &Marks, head: Seq, now: Time) {
        for (id, reader) in readers.all.range(self.unknown..) {
            let next = reader.owed_since().map_or(head, |since| marks.before(since).min(head));
            let stage = Stage::New { made: now, has_told_gap: false };
            self.strays.insert(*id, Cursor { next, stage, trails: false });
            self.unknown = SubscriptionId(id.0 + 1);
        }
    }

    pub fn remove(&mut self, id: SubscriptionId) {
        if id < self.unknown && self.strays.remove(&id).is_none() {
            self.flock_size -= 1;
        }
    }

    /// The flock's position, and those of the strays that count and do not trail.
    pub fn positions<'a>(
        &'a self,
        readers: &'a Readers,
        counts: impl Fn(&Reader) -> bool + Clone + 'a,
    ) -> impl Iterator<Item = Seq> + Clone + 'a {
        let counts = move |id| readers.all.get(id).is_some_and(&counts);
        let strays = self.strays.iter().filter(move |(id, it)| !it.trails && counts(id));
        strays.map(|(_, it)| it.next).chain((self.flock_size > 0).then_some(self.flock))
    }

    /// The positions that the publisher must wait for.
    pub fn awaited<'a>(&'a self, readers: &'a Readers) -> impl Iterator<Item = Seq> + Clone + 'a {
        self.positions(readers, |reader| !reader.is_cut_loose())
    }

    /// Those that trail, and their positions.
    pub fn trailing(&self) -> impl Iterator<Item = (SubscriptionId, Seq)> {
        self.strays.iter().filter(|(_, it)| it.trails).map(|(id, it)| (*id, it.next))
    }

    /// The positions of those that trail, and have room for most of a replay.
    pub fn hungry(&self, readers: &Readers, queue_bytes: usize) -> impl Iterator<Item = Seq> {
        let is_hungry = move |id| readers.get(id).is_some_and(|it| it.is_hungry(queue_bytes));
        self.trailing().filter(move |(id, _)| is_hungry(*id)).map(|(_, next)| next)
    }

    pub fn are_all_at(&self, end: Seq) -> bool {
        (self.flock_size == 0 || self.flock == end) && self.strays.values().all(|it| it.next == end)
    }

    /// Tells of a gap each subscription that has not come as far as `end`.
    pub fn report_unread(
        &self,
        (stream, end): (StreamId, Seq),
        readers: &Readers,
        turn: &mut Turn<'_>,
    ) {
        for id in readers.all.range(..self.unknown).map(|(id, _)| *id) {
            if self.strays.get(&id).map_or(self.flock, |stray| stray.next) < end {
                turn.rare.note(Rare::GapAtEnd);
                turn.matcher.gap(id, stream.publisher, None);
            }
        }
    }

    /// Delivers as far as the store has batches and the queues have room. `count` is told of each
    /// range that the node is to be counted for. Returns whether receipts must be incomplete: one that is
    /// not waited for is behind, or one that is unattended was given a message.
    pub fn read(
        &mut self,
        shelf: Shelf<'_>,
        readers: &mut Readers,
        turn: &mut Turn<'_>,
        count: &mut dyn FnMut(Range<Seq>, Novelty),
    ) -> bool {
        let mut is_unread = false;
        self.read_as_flock(shelf, readers, turn, count, &mut is_unread);
        let Self { flock, flock_size, strays, furthest, .. } = self;
        let mut has_straggler = false;
        strays.retain(|id, cursor| {
            cursor.read((*id, readers), (shelf, furthest), turn, count, &mut is_unread);
            let is_behind = cursor.next < shelf.end;
            cursor.trails &= is_behind;
            if let Some(reader) = readers.all.get_mut(id).filter(|_| is_behind) {
                has_straggler |= cursor.trails || reader.is_cut_loose();
                if cursor.trails {
                    reader.note_trailing();
                }
            }
            let joins = !is_behind
                && cursor.stage == Stage::Reading
                && (*flock_size == 0 || *flock == cursor.next);
            if joins {
                (*flock, *flock_size) = (cursor.next, *flock_size + 1);
            }
            !joins
        });
        has_straggler || is_unread
    }

    fn read_as_flock(
        &mut self,
        shelf: Shelf<'_>,
        readers: &mut Readers,
        turn: &mut Turn<'_>,
        count: &mut dyn FnMut(Range<Seq>, Novelty),
        is_unread: &mut bool,
    ) {
        while self.flock_size > 0
            && self.flock < shelf.end
            && let Some(batch) = shelf.store.get(self.flock)
        {
            let next = std::mem::replace(&mut self.flock, batch.range.end);
            let Self { unknown, flock_size, strays, furthest, .. } = self;
            if let Content::Lost { .. } = batch.content {
                let members = readers.all.range(..*unknown).map(|(id, _)| *id);
                for id in members.filter(|id| !strays.contains_key(id)) {
                    report_loss(id, shelf.stream, &batch, turn);
                }
                continue;
            }
            let queue_bytes = turn.settings.queue_bytes;
            let admit = &mut |id, cost| {
                let is_member = id < *unknown && !strays.contains_key(&id);
                let Some(reader) = readers.all.get_mut(&id).filter(|_| is_member) else {
                    return false;
                };
                let has_room = reader.has_room(queue_bytes);
                if has_room {
                    reader.charge(cost);
                    *is_unread |= reader.is_unattended();
                } else {
                    strays.insert(id, Cursor { next, stage: Stage::Reading, trails: false });
                    *flock_size -= 1;
                }
                has_room
            };
            let (stream, is_first) = (shelf.stream, advance(furthest, &batch));
            let reading = Reading { stream, only: None, is_first, admit, count, rare: turn.rare };
            turn.matcher.deliver(reading, &batch);
        }
    }
}

/// Returns whether nobody had read the batch.
fn advance(furthest: &mut Seq, batch: &Batch) -> bool {
    std::mem::replace(furthest, batch.range.end.max(*furthest)) < batch.range.end
}

fn report_loss(id: SubscriptionId, stream: StreamId, lost: &Batch, turn: &mut Turn<'_>) {
    let is_counted = matches!(lost.content, Content::Lost { is_counted: true });
    turn.rare.note(Rare::GapInStream);
    turn.matcher.gap(id, stream.publisher, is_counted.then(|| lost.count()));
}

impl Cursor {
    fn read(
        &mut self,
        (id, readers): (SubscriptionId, &mut Readers),
        (Shelf { stream, store, end }, furthest): (Shelf<'_>, &mut Seq),
        turn: &mut Turn<'_>,
        count: &mut dyn FnMut(Range<Seq>, Novelty),
        is_unread: &mut bool,
    ) {
        while self.next < end
            && let Some(reader) = readers.all.get_mut(&id)
        {
            if !reader.has_room(turn.settings.queue_bytes) {
                if reader.never_slows() {
                    self.trails = true;
                } else if readers.fall_behind(id, turn.now) {
                    turn.matcher.wait(id, stream);
                }
                return;
            }
            let Some(batch) = store.get(self.next) else { return };
            self.next = batch.range.end;
            if !self.begins_by((id, reader), stream, &batch, turn) {
                continue;
            }
            if let Content::Lost { .. } = batch.content {
                report_loss(id, stream, &batch, turn);
                continue;
            }
            let admit = &mut |_, cost| {
                reader.charge(cost);
                *is_unread |= reader.is_unattended();
                true
            };
            let (only, is_first) = (Some(id), advance(furthest, &batch));
            let reading = Reading { stream, only, is_first, admit, count, rare: turn.rare };
            turn.matcher.deliver(reading, &batch);
        }
    }

    /// Whether the subscription's part of the stream has begun with this batch, or before it.
    fn begins_by(
        &mut self,
        (id, reader): (SubscriptionId, &Reader),
        stream: StreamId,
        batch: &Batch,
        turn: &mut Turn<'_>,
    ) -> bool {
        let Stage::New { made, has_told_gap } = &mut self.stage else { return true };
        // Marks are coarse, so a cursor may start well before its subscription wants.
        if batch.published < reader.wants_from() || matches!(batch.content, Content::Rest) {
            return false;
        }
        let is_too_old = batch.published + turn.settings.oldest_start < *made;
        if is_too_old || matches!(batch.content, Content::Lost { .. }) {
            // Of the past it has asked only for what is still retained.
            if reader.began() <= batch.published && !std::mem::replace(has_told_gap, true) {
                turn.rare.note(Rare::GapAtStart);
                turn.matcher.gap(id, stream.publisher, None);
            }
            return false;
        }
        self.stage = Stage::Reading;
        true
    }
}
