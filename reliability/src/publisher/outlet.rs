//! The first node of one stream: its batches, its feed to the root, and what is settled. The node's own
//! subscriptions read it here, and so owe nothing to the network.

use std::{collections::VecDeque, ops::Range};

use rootcast_base::Time;

use super::{
    Ticket,
    receipt::{BatchVerdict, Verdict},
};
use crate::{
    Seq, StreamId, SubscriptionId,
    stream::{
        Ack, Batch, Cargo, Content, Cursors, Feed, Marks, Need, Offer, Readers, Shelf, Store,
        Tally, Turn,
    },
};

/// Whom a stream is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Whoever subscribes. Messages are retained after their receipt, for those out of reach.
    Subscribers,
    /// One node. Messages are dropped with their receipt.
    OneNode,
}

/// One stream at its publisher.
#[derive(Debug)]
pub struct Outlet {
    stream: StreamId,
    audience: Audience,
    store: Store,
    marks: Marks,
    /// The end of what is published, of what has ever been sent, and of what has its verdict.
    head: Seq,
    sent: Option<Seq>,
    settled: Seq,
    /// Spans what went to earlier roots and was not settled by them. Its acks may have ended there.
    orphaned: Range<Seq>,
    /// Nothing from here on may be evicted. Unlike `settled`, it can fall.
    floor: Seq,
    /// The end of what the publisher is waiting to have settled.
    urgent: Seq,
    /// The end of the last rest, and whether messages have ever followed one.
    rest: Option<Seq>,
    has_resumed: bool,
    unjudged: VecDeque<(Range<Seq>, Ticket)>,
    tally: Tally,
    feed: Option<Feed>,
    is_wanted: bool,
    cursors: Cursors,
    /// The subscriptions that are waited for have read what is before this.
    read: Seq,
}

impl Outlet {
    pub(super) fn new(stream: StreamId, audience: Audience) -> Self {
        Self {
            stream,
            audience,
            store: Store::default(),
            marks: Marks::default(),
            head: Seq(0),
            sent: None,
            settled: Seq(0),
            orphaned: Range::default(),
            floor: Seq(0),
            urgent: Seq(0),
            rest: None,
            has_resumed: false,
            unjudged: VecDeque::new(),
            tally: Tally::default(),
            feed: None,
            is_wanted: false,
            cursors: Cursors::default(),
            read: Seq(0),
        }
    }

    pub(super) fn audience(&self) -> Audience {
        self.audience
    }

    pub(super) fn floor(&self) -> Seq {
        self.floor.min(self.read)
    }

    pub(super) fn is_behind(&self) -> bool {
        !self.unjudged.is_empty()
    }

    /// If this batch has no verdict yet, gives it memory of its own, and says so.
    pub(super) fn detach_if_unjudged(&mut self, start: Seq) -> bool {
        let is_unjudged = self.unjudged.front().is_some_and(|(range, _)| range.start <= start);
        if is_unjudged && let Some(mut batch) = self.store.remove(start) {
            batch.detach();
            self.store.insert(batch);
        }
        is_unjudged
    }

    pub(super) fn batch(&self, start: Seq) -> Option<Batch> {
        self.store.get(start)
    }

    /// The end of what is published.
    pub fn head(&self) -> Seq {
        self.head
    }

    pub(super) fn append(&mut self, now: Time, ticket: Ticket, count: u32, cargo: Cargo) -> Seq {
        self.has_resumed |= self.rest.is_some();
        let range = self.push(now, count, Content::Messages(cargo));
        self.unjudged.push_back((range.clone(), ticket));
        range.start
    }

    /// Tells subscribers that the stream may end here, if any could have heard of it.
    pub fn rest(&mut self, now: Time) {
        let may_be_known = self.sent.is_some() && self.audience == Audience::Subscribers;
        if may_be_known && self.rest != Some(self.head) {
            self.rest = Some(self.push(now, 1, Content::Rest).end);
            self.hurry();
        }
    }

    /// Asks for the acks of all that is published without delay, if some of it has yet to be sent.
    pub(super) fn hurry(&mut self) {
        self.urgent = self.head;
    }

    fn push(&mut self, now: Time, count: u32, content: Content) -> Range<Seq> {
        let range = self.head..Seq(self.head.0 + u64::from(count));
        self.head = range.end;
        self.marks.push(self.head, now);
        self.store.insert(Batch { range: range.clone(), published: now, content });
        range
    }

    pub(super) fn evict(&mut self, start: Seq) {
        if let Some(batch) = self.store.remove(start) {
            let content = Content::Lost { is_counted: !self.has_resumed };
            self.store.insert(Batch { content, ..batch });
            self.store.trim(|old| matches!(old.content, Content::Rest) && old.range.end <= start);
        }
    }

    /// Starts a feed to a root, which must be sent the offer. With `replay`, it begins with what
    /// earlier roots did not acknowledge.
    pub fn add_feed(&mut self, feed: Feed, replay: bool, now: Time) -> Offer {
        let start = if replay { self.settled } else { self.settled.max(self.orphaned.end) };
        self.sent = self.sent.max(Some(start));
        self.feed.insert(feed).begin(self.stream, (start, self.floor), self.rest, &self.marks, now)
    }

    /// Ends the feed. The floor stays where it is.
    pub fn remove_feed(&mut self) -> Option<Feed> {
        let feed = self.feed.take()?;
        if self.unjudged.front().is_none_or(|(range, _)| self.orphaned.end <= range.start) {
            self.orphaned.start = self.settled;
        }
        self.orphaned.end = self.orphaned.end.max(feed.next());
        Some(feed)
    }

    /// Says whether the feed is to push what it has not pushed yet.
    pub fn set_wanted(&mut self, is_wanted: bool) {
        self.is_wanted = is_wanted;
    }

    /// Takes an ack from the root.
    pub fn handle_ack(&mut self, ack: Ack, now: Time) {
        if let Some(feed) = self.feed.as_mut().filter(|feed| feed.id() == ack.feed) {
            self.tally.merge(&ack, self.head);
            feed.handle_ack(now, ack);
            self.floor = feed.floor().min(self.head);
            self.settled = self.settled.max(self.floor);
        }
    }

    /// Whether the root has acknowledged all that the feed has pushed.
    pub fn is_drained(&self) -> bool {
        self.feed.as_ref().is_none_or(|feed| feed.next() <= self.settled)
    }

    /// Gives up on the acks for what is before `end`, whatever may still come.
    pub fn doubt(&mut self, end: Seq) {
        self.tally.doubt = self.tally.doubt.max(end);
    }

    /// Settles all that is published with what is known now.
    pub fn settle(&mut self) {
        (self.settled, self.floor) = (self.head, self.head);
    }

    /// Whether everything has its verdict.
    pub fn is_settled(&self) -> bool {
        self.settled == self.head && !self.is_behind()
    }

    /// Whether any message is still retained.
    pub fn retains(&self) -> bool {
        self.store.holds_messages()
    }

    /// Gives each subscription that has no cursor one.
    pub fn add_readers(&mut self, readers: &Readers, now: Time) {
        self.cursors.add(readers, &self.marks, self.head, now);
        // One that wants the past must find it there.
        self.read = self.cursors.awaited(readers).fold(self.read, Seq::min);
    }

    /// Forgets a subscription.
    pub fn remove_reader(&mut self, id: SubscriptionId) {
        self.cursors.remove(id);
    }

    /// The stream ends, which is a gap for those that have not read it all.
    pub(super) fn abandon(&self, readers: &Readers, turn: &mut Turn<'_>) {
        let end = Seq(self.head.0 - u64::from(self.rest == Some(self.head)));
        self.cursors.report_unread((self.stream, end), readers, turn);
    }

    pub(super) fn pump(&mut self, readers: &mut Readers, turn: &mut Turn<'_>) {
        let shelf = Shelf { stream: self.stream, store: &self.store, end: self.head };
        let count = &mut |range, novelty| self.tally.add_own(range, novelty);
        if self.cursors.read(shelf, readers, turn, count) {
            self.tally.doubt = self.head;
        }
        self.read = self.cursors.awaited(readers).fold(self.head, Seq::min);
        if let Some(feed) = &mut self.feed {
            // One that reads its own stream first learns whether it is the only one that does.
            let is_asking = feed.need() == Need::Unknown && !self.cursors.is_empty();
            let end = if self.is_wanted && !is_asking { self.head } else { Seq(0) };
            feed.pump(Shelf { end, ..shelf }, self.urgent, turn);
            self.sent = self.sent.max(Some(feed.next()));
        }
    }

    /// When to advance the stream though nothing has happened.
    pub fn deadline(&self) -> Option<Time> {
        self.feed.as_ref()?.deadline()
    }

    pub(super) fn poll_verdict(&mut self) -> Option<(Ticket, BatchVerdict)> {
        let end = self.settled.min(self.read.max(self.tally.doubt));
        let (range, ticket) = self.unjudged.pop_front_if(|(range, _)| range.end <= end)?;
        let verdict = BatchVerdict {
            common: Verdict {
                subscribers: 0,
                is_in_doubt: range.start < self.tally.doubt,
                has_uncounted: range.start < self.tally.uncounted,
                was_sent: Some(range.start) < self.sent,
            },
            is_orphaned: range.start < self.orphaned.end && self.orphaned.start < range.end,
            next: range.start,
            counts: self.tally.take(range.end).into(),
        };
        Some((ticket, verdict))
    }
}
