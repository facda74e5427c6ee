//! One stream as it passes through one node of a tree.
//!
//! Batches come from one source and go, in order, to every consumer. The floor that a relay reports
//! is never above any consumer's, so the publisher still has whatever a consumer lacks.

use std::{collections::BTreeMap, ops::Range};

use rootcast_base::{NodeId, Rare, Time, earliest};

use super::{
    Ack, Batch, Cargo, Content, Cursors, Data, Feed, Held, Marks, Need, Offer, Reader, Readers,
    Shelf, Store, Tally, Turn,
    intake::Intake,
    wire::{MAX_RANGES, Progress},
};
use crate::{Counters, FeedId, Seq, StreamId, SubscriptionId};

/// How many windows a node may hold beyond its cache, of batches that are on their way to children.
const RESERVE_WINDOWS: usize = 16;

/// A stream's source, store and consumers at one node.
#[derive(Debug)]
pub struct Relay {
    stream: StreamId,
    source: Option<Intake>,
    store: Store,
    marks: Marks,
    /// The end of what has arrived in order. What the store lacks before it comes only on request.
    head: Seq,
    /// The end of the last rest.
    rest: Option<Seq>,
    /// The consumers that keep up have all that is before this. Those further behind do not hold
    /// the others back: they ask for what they lack, and slow the publisher by the floor alone.
    taken: Seq,
    floor: Seq,
    /// How many feeds keep the floor where it is, or fewer.
    at_floor: usize,
    is_tentative: bool,
    tally: Tally,
    /// The end of the last range for which this node has counted itself.
    counted: Seq,
    feeds: BTreeMap<NodeId, Box<Feed>>,
    cursors: Cursors,
    /// Whether the store may have a blank batch.
    has_blanks: bool,
}

impl Relay {
    /// A relay for the stream that is offered. [`accept`](Self::accept) the offer next.
    pub fn new(offer: &Offer) -> Self {
        Self {
            stream: offer.stream,
            source: None,
            store: Store::default(),
            marks: Marks::default(),
            head: Seq(0),
            rest: None,
            taken: Seq(0),
            floor: offer.floor,
            at_floor: 0,
            is_tentative: true,
            tally: Tally::default(),
            counted: Seq(0),
            feeds: BTreeMap::new(),
            cursors: Cursors::default(),
            has_blanks: false,
        }
    }

    /// Which stream this is.
    pub fn stream(&self) -> StreamId {
        self.stream
    }

    /// What to hold for a child whose feed has ended, or that had none.
    pub fn held(&self, feed: Option<&Feed>) -> Held {
        let own = Held { floor: self.floor, is_tentative: self.is_tentative };
        feed.map_or(own, |feed| Held { floor: feed.floor(), is_tentative: feed.is_tentative() })
    }

    /// The newest time at which a message that has come is known to have been published.
    pub fn last_published(&self) -> Option<Time> {
        self.marks.latest()
    }

    /// Who sends it here, and by which feed.
    pub fn source(&self) -> Option<(NodeId, FeedId)> {
        self.source.as_ref().map(|source| (source.from, source.feed))
    }

    /// Takes the stream from a new source. If this node `is_origin`, it asks for no bytes.
    pub fn accept(&mut self, from: NodeId, offer: &Offer, is_origin: bool, now: Time) {
        if offer.start >= self.head {
            self.head = offer.start;
            self.marks = Marks::from_wire(&offer.marks, now);
            self.rest = offer.is_at_rest.then_some(offer.start).or(self.rest);
        }
        self.source = Some(Intake::new(from, offer, is_origin));
        (self.taken, self.is_tentative) = (self.head, true);
        // The old floor spoke for the old subtree. A node that has become the root speaks for more.
        self.floor = self.floor.min(offer.floor);
        self.tally.change_parent();
    }

    /// Loses the source, and returns the feeds that end with it. Cursors and the floor stay.
    pub fn withdraw(&mut self) -> impl Iterator<Item = Feed> + use<> {
        self.source = None;
        std::mem::take(&mut self.feeds).into_values().map(|feed| *feed)
    }

    /// Starts a feed to a child, which must be sent the offer.
    pub fn add_feed(&mut self, mut feed: Feed, now: Time) -> Offer {
        let offer = feed.begin(self.stream, (self.head, self.floor), self.rest, &self.marks, now);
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

    /// Gives each subscription that has no cursor one before the first message that it is owed.
    pub fn add_readers(&mut self, readers: &Readers, now: Time) {
        // Those of its publisher's own node read it where it begins.
        if self.source.as_ref().is_some_and(|source| !source.is_origin) {
            self.cursors.add(readers, &self.marks, self.head, now);
        }
    }

    /// Whether any subscription has a cursor here.
    pub fn has_readers(&self) -> bool {
        !self.cursors.is_empty()
    }

    /// Forgets a subscription.
    pub fn remove_reader(&mut self, id: SubscriptionId) {
        self.cursors.remove(id);
    }

    /// Takes a frame from the source.
    pub fn handle_data(&mut self, data: Data, cargo: Cargo, turn: &mut Turn<'_>) {
        let Some(source) = &mut self.source else { return };
        source.note(&data);
        let may_be_replay = !source.may_ask();
        let Some(batch) = data.into_batch(cargo, turn.now) else { return };
        if self.store.holds(batch.range.start) || (batch.range.end <= self.head && !may_be_replay) {
            turn.rare.note(Rare::BatchRepeated);
            turn.counters.duplicates += 1;
            return;
        }
        match batch.content {
            Content::Rest => self.rest = self.rest.max(Some(batch.range.end)),
            Content::Blank => self.has_blanks = true,
            Content::Part(revision, _) if !turn.matcher.accepts(revision) => {
                return turn.rare.note(Rare::ThinnedBatchRefused);
            }
            Content::Messages(_) | Content::Part(..) | Content::Lost { .. } => {}
        }
        let before = self.store.cost();
        self.store.insert(batch);
        turn.counters.cached_bytes += (self.store.cost() - before) as u64;
    }

    /// There is a new consumer, which may want what was skipped.
    pub fn discard_parts(&mut self, counters: &mut Counters) {
        discard(&mut self.store, Seq(0)..Seq(u64::MAX), is_part, counters);
    }

    /// Holds this copy of a batch in place of the one that it has, if it has one.
    pub fn replace(&mut self, copy: Batch) {
        let is_same = |held: Batch| (held.cost(), held.range) == (copy.cost(), copy.range.clone());
        if self.store.get(copy.range.start).is_some_and(is_same)
            && self.store.remove(copy.range.start).is_some()
        {
            self.store.insert(copy);
        }
    }

    /// Takes an ack from a child, and returns whether to [`advance`](Self::advance) for it. That looks
    /// at every child, so of their routine acks only the one that frees the floor calls for it.
    pub fn handle_ack(&mut self, from: NodeId, ack: Ack, now: Time) -> bool {
        let Some(feed) = self.feeds.get_mut(&from).filter(|feed| feed.id() == ack.feed) else {
            return false;
        };
        let is_routine = feed.is_routine(&ack, self.head)
            && ack.counts.iter().all(|(range, _)| self.floor <= range.start);
        let leaves_floor = feed.floor() <= self.floor && self.floor < ack.progress.floor;
        self.at_floor = self.at_floor.saturating_sub(leaves_floor.into());
        self.tally.merge(&ack, Seq(u64::MAX));
        feed.handle_ack(now, ack);
        !is_routine || (leaves_floor && self.at_floor == 0)
    }

    /// A child has been given up on, so nothing that has come so far can be called complete.
    pub fn give_up(&mut self) {
        self.tally.doubt = self.tally.doubt.max(self.head);
    }

    /// Whether some node below has yet to say what it needs from the present source.
    pub fn is_tentative(&self) -> bool {
        self.source.is_some() && self.is_tentative
    }

    /// Whether this node's own deliveries have yet to be counted upward.
    pub fn owes_counts(&self) -> bool {
        self.source.is_some() && self.floor < self.counted
    }

    /// Whether the stream is at rest, and every reader has come that far.
    pub fn is_over(&self) -> bool {
        self.rest == Some(self.head) && self.cursors.are_all_at(self.head)
    }

    /// Does all that can be done now. `held` speaks for those that are out of touch.
    pub fn advance(&mut self, readers: &mut Readers, held: Option<Held>, turn: &mut Turn<'_>) {
        let need = self.discard_useless(held.is_some(), turn);
        if !turn.settings.replay {
            self.give_up_lacking(readers, turn);
        }
        while let Some(batch) = self.store.get(self.head) {
            self.head = batch.range.end;
            self.marks.push(self.head, batch.published);
        }
        self.deliver(readers, turn);
        let urgent = self.source.as_ref().map_or(Seq(0), |source| source.urgent_floor);
        for feed in self.feeds.values_mut() {
            feed.pump(
                Shelf { stream: self.stream, store: &self.store, end: self.head },
                urgent,
                turn,
            );
        }
        // With no source there are no feeds either, and the children's needs are unknown.
        let limit = if self.source.is_some() { self.head } else { self.floor };
        let old_floor = self.floor;
        self.follow_consumers(readers, held.map_or(limit, |held| held.floor.min(limit)));
        self.is_tentative &=
            held.is_some_and(|held| held.is_tentative) || self.feeds().any(Feed::is_tentative);
        turn.rare.note_if(self.floor < old_floor, Rare::FloorFell);
        self.trim(turn);
        self.acknowledge(readers, need, turn);
    }

    /// Drops the batches that a consumer needs more of, and returns what all need together.
    fn discard_useless(&mut self, holds_places: bool, turn: &mut Turn<'_>) -> Need {
        let is_conduit = self.feeds.len() == 1 && self.cursors.is_empty() && !holds_places;
        let need = match self.feeds().next() {
            _ if self.source.as_ref().is_some_and(|source| source.is_origin) => Need::NoBytes,
            Some(feed) if is_conduit => feed.need(),
            _ => Need::Bytes,
        };
        if need != Need::NoBytes && std::mem::take(&mut self.has_blanks) {
            let is_blank = |content: &Content| matches!(content, Content::Blank);
            discard(&mut self.store, Seq(0)..Seq(u64::MAX), is_blank, turn.counters);
        }
        for range in self.feeds.values().flat_map(|feed| feed.asked()) {
            discard(&mut self.store, range.clone(), is_part, turn.counters);
        }
        need
    }

    /// What plain Scribe does about a loss, except that subscriptions are told of it.
    fn give_up_lacking(&mut self, readers: &Readers, turn: &Turn<'_>) {
        let Some(source) = &self.source else { return };
        if let Some(end) = self.lacking(source, readers, turn).iter().map(|it| it.end).max() {
            self.tally.doubt = self.tally.doubt.max(end);
            let content = Content::Lost { is_counted: false };
            self.store.insert(Batch { range: Seq(0)..end, published: turn.now, content });
        }
    }

    fn deliver(&mut self, readers: &mut Readers, turn: &mut Turn<'_>) {
        let shelf = Shelf { stream: self.stream, store: &self.store, end: self.head };
        let count = &mut |range: Range<Seq>, novelty| {
            self.counted = self.counted.max(range.end);
            self.tally.add_own(range, novelty);
        };
        if self.cursors.read(shelf, readers, turn, count) {
            self.give_up();
        }
    }

    fn follow_consumers(&mut self, readers: &Readers, limit: Seq) {
        let cursors = self.cursors.awaited(readers);
        let positions = cursors.clone().chain(self.feeds().map(Feed::next));
        self.taken = positions.filter(|next| *next >= self.taken).fold(self.head, Seq::min);
        self.floor = cursors.chain(self.feeds().map(Feed::floor)).fold(limit, Seq::min);
        self.at_floor = self.feeds().filter(|feed| feed.floor() == self.floor).count();
    }

    /// Drops what every consumer has and, if the node's cache is full, what can be fetched again.
    fn trim(&mut self, turn: &mut Turn<'_>) {
        let others = turn.counters.cached_bytes as usize - self.store.cost();
        let (floor, limit) = (self.floor, turn.settings.cache_bytes);
        let trail = self.cursors.trailing().map(|(_, next)| next).fold(floor, Seq::min);
        self.store.trim(|batch| batch.range.end <= trail);
        if trail < floor {
            // What only those that trail lack may take half of the cache, and saves them a replay.
            self.store.shed((limit / 2).saturating_sub(others), |start| start >= floor);
        }
        turn.rare.note_if(others + self.store.cost() > limit, Rare::CacheOverflowed);
        // If each loss had to be asked for all the way up, a long path would get nowhere.
        let is_on_its_way = |start| self.feeds.values().any(|feed| feed.may_resend(start));
        self.store.shed(limit.saturating_sub(others), is_on_its_way);
        let reserve = turn.settings.window.saturating_mul(RESERVE_WINDOWS);
        self.store.shed(limit.saturating_add(reserve).saturating_sub(others), |_| false);
        turn.counters.cached_bytes = (others + self.store.cost()) as u64;
    }

    fn acknowledge(&mut self, readers: &Readers, need: Need, turn: &mut Turn<'_>) {
        let Some(source) = &self.source else { return };
        let may_ask = source.may_ask() && turn.settings.replay;
        let lacking = if may_ask { self.lacking(source, readers, turn) } else { vec![] };
        let counts = self.tally.take(self.floor);
        let progress = Progress {
            head: self.head,
            taken: self.taken,
            floor: self.floor,
            is_tentative: self.is_tentative,
            need,
            doubt: self.tally.doubt,
            uncounted: self.tally.uncounted,
            served: source.served,
        };
        if let Some(source) = &mut self.source {
            source.acknowledge(progress, counts, lacking, turn);
        }
    }

    /// What was lost on the way here, and what consumers are waiting for that the store has not.
    fn lacking(&self, source: &Intake, readers: &Readers, turn: &Turn<'_>) -> Vec<Range<Seq>> {
        let has_room = |reader: &Reader| reader.has_room(turn.settings.queue_bytes);
        let unread = self.cursors.positions(readers, has_room).map(|next| next..self.head);
        let feeds =
            self.feeds.values().flat_map(|feed| feed.needs(self.head, turn.settings.window));
        let needs = unread.chain(feeds).chain(std::iter::once(self.head..source.sent));
        let holes = |range| self.store.holes(range).take(MAX_RANGES);
        let mut lacking = Vec::from_iter(needs.filter(|range| !range.is_empty()).flat_map(holes));
        // A replay begins with the oldest, so those that trail would be served ahead of all others.
        if lacking.is_empty() {
            let hungry = self.cursors.hungry(readers, turn.settings.queue_bytes);
            lacking.extend(hungry.flat_map(|next| holes(next..self.head)));
        }
        lacking
    }

    /// When to [`advance`](Self::advance) though nothing has happened.
    pub fn deadline(&self) -> Option<Time> {
        earliest(self.feeds().map(Feed::deadline))
    }

    /// Drops the batches of a stream that has no source, and tells each reader that has not come to
    /// a rest of a gap. The cursors stay, in case the stream comes back after all.
    pub fn abandon(&mut self, readers: &Readers, turn: &mut Turn<'_>) {
        turn.counters.cached_bytes -= std::mem::take(&mut self.store).cost() as u64;
        let end =
            if self.rest == Some(self.head) { self.head.0.saturating_sub(1) } else { u64::MAX };
        self.cursors.report_unread((self.stream, Seq(end)), readers, turn);
    }
}

fn is_part(content: &Content) -> bool {
    matches!(content, Content::Part(..))
}

fn discard(
    store: &mut Store,
    range: Range<Seq>,
    which: fn(&Content) -> bool,
    counters: &mut Counters,
) {
    let before = store.cost();
    store.discard(range, which);
    counters.cached_bytes -= (before - store.cost()) as u64;
}
