//! The streams that pass through one node of one tree, one for each publisher.
//!
//! A stream is offered to children only while it has a source, so being offered one means that
//! there is a chain of feeds to a live publisher. One that has lost its source keeps its cursors for
//! the retention age. If it has not come back by then, or rested, its subscriptions get a gap.

use std::collections::BTreeMap;

use bytes::Bytes;
use rootcast_base::{Contact, NodeId, Time, earliest};
use rootcast_overlay::{BranchOutput, Edge, Key};
use rootcast_reliability::{
    SubscriptionId,
    stream::{Ack, Data, Offer, Relay, Subscriptions},
};

use crate::{
    context::{Context, Sender},
    frame::Control,
};

#[derive(Debug)]
pub(super) struct Streams {
    key: Key,
    streams: BTreeMap<NodeId, Stream>,
    /// The publishers whose streams may have something to do.
    awake: Vec<NodeId>,
    /// Counts wakings of all, so that each stream gets to be first at a subscription's queue.
    wakings: usize,
}

#[derive(Debug)]
struct Stream {
    relay: Relay,
    source: Source,
    is_awake: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Parent,
    Publisher,
    LostAt(Time),
}

impl Streams {
    pub fn new(key: Key) -> Self {
        Self { key, streams: BTreeMap::new(), awake: Vec::new(), wakings: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn is_tentative(&self) -> bool {
        self.streams.values().any(|stream| stream.relay.is_tentative())
    }

    pub fn owes_counts(&self) -> bool {
        self.streams.values().any(|stream| stream.relay.owes_counts())
    }

    pub fn is_fed_by(&self, peer: NodeId) -> bool {
        self.streams.get(&peer).is_some_and(|stream| stream.source == Source::Publisher)
    }

    fn wake(&mut self, publisher: NodeId) -> Option<&mut Relay> {
        let stream = self.streams.get_mut(&publisher)?;
        if !std::mem::replace(&mut stream.is_awake, true) {
            self.awake.push(publisher);
        }
        Some(&mut stream.relay)
    }

    pub fn wake_all(&mut self) {
        self.streams.values_mut().for_each(|stream| stream.is_awake = true);
        self.awake.clear();
        self.awake.extend(self.streams.keys());
        self.wakings += 1;
        let first = self.wakings.checked_rem(self.awake.len()).unwrap_or(0);
        self.awake.rotate_left(first);
    }

    /// Takes a stream from its publisher or from the parent, and offers it to the children.
    pub fn accept(
        &mut self,
        from: Contact,
        is_publisher: bool,
        offer: &Offer,
        children: impl Iterator<Item = (Contact, Edge)>,
        cx: &mut Context,
    ) {
        let (new, publisher) = (offer.stream, offer.stream.publisher);
        match self.streams.get(&publisher).map(|stream| stream.relay.stream()) {
            Some(old) if old.incarnation == new.incarnation && old.epoch > new.epoch => return,
            Some(old) if old != new => self.end(publisher, cx),
            _ => self.withdraw(publisher, cx),
        }
        let source = if is_publisher { Source::Publisher } else { Source::Parent };
        let fresh = || Stream { relay: Relay::new(offer), source, is_awake: false };
        let stream = self.streams.entry(publisher).or_insert_with(fresh);
        stream.source = source;
        stream.relay.accept(from.id, offer, cx.now);
        cx.receivers.insert((from.id, offer.feed), (self.key, publisher));
        cx.watch(from);
        for child in children {
            offer_to(child, self.key, &mut stream.relay, cx);
        }
        self.wake(publisher);
    }

    /// Gives every subscription a cursor in every stream that has a source.
    pub fn add_readers(&mut self, readers: &Subscriptions, cx: &mut Context) {
        for publisher in Vec::from_iter(self.streams.keys().copied()) {
            self.add_readers_to(publisher, readers, cx);
        }
    }

    pub fn add_readers_to(&mut self, publisher: NodeId, readers: &Subscriptions, cx: &mut Context) {
        if let Some(relay) = self.wake(publisher).filter(|relay| relay.source().is_some()) {
            for (id, reader) in readers {
                relay.add_reader(*id, reader, cx.ended_cursors.pop(&(*id, relay.stream())));
            }
        }
    }

    pub fn remove_reader(&mut self, id: SubscriptionId) {
        self.streams.values_mut().for_each(|stream| stream.relay.remove_reader(id));
    }

    pub fn handle_data(&mut self, publisher: NodeId, data: Data, body: Bytes, cx: &mut Context) {
        if let Some(relay) = self.wake(publisher) {
            cx.streams(|_, turn| relay.handle_data(data, body, turn));
        }
    }

    pub fn handle_ack(&mut self, publisher: NodeId, from: NodeId, ack: Ack, now: Time) {
        if let Some(relay) = self.wake(publisher) {
            relay.handle_ack(from, ack, now);
        }
    }

    /// Keeps the feeds in step with the tree's shape.
    pub fn follow(&mut self, change: &BranchOutput, cx: &mut Context) {
        let relays = self.streams.values_mut().map(|stream| &mut stream.relay);
        match *change {
            BranchOutput::ChildAdded(child, edge) => {
                let fed = relays.filter(|relay| relay.source().is_some());
                fed.for_each(|relay| offer_to((child, edge), self.key, relay, cx));
            }
            BranchOutput::ChildRemoved(child) => {
                for feed in relays.filter_map(|relay| relay.remove_feed(child)) {
                    cx.senders.remove(&feed.id());
                }
            }
            BranchOutput::GaveUp => relays.for_each(Relay::give_up),
            BranchOutput::ParentRemoved(parent) => {
                self.withdraw_where(|source| source == parent, cx)
            }
            BranchOutput::ParentAdded(_) | BranchOutput::Send(..) => {}
        }
    }

    /// The stream has lost its source, and so have the children.
    pub fn withdraw(&mut self, publisher: NodeId, cx: &mut Context) {
        let Some(stream) = self.streams.get_mut(&publisher) else { return };
        let Some((from, feed)) = stream.relay.source() else { return };
        cx.receivers.remove(&(from, feed));
        cx.links.unwatch(from);
        stream.source = Source::LostAt(cx.now);
        for feed in stream.relay.withdraw() {
            cx.senders.remove(&feed.id());
            cx.tell(feed.to(), Control::Withdraw(feed.id()));
        }
    }

    pub fn withdraw_where(&mut self, is_lost: impl Fn(NodeId) -> bool, cx: &mut Context) {
        for publisher in self.those(|it| it.relay.source().is_some_and(|(from, _)| is_lost(from))) {
            self.withdraw(publisher, cx);
        }
    }

    /// This node is not the root, so publishers must feed another.
    pub fn decline_publishers(&mut self, cx: &mut Context) {
        for publisher in self.those(|stream| stream.source == Source::Publisher) {
            if let Some((_, feed)) = self.streams.get(&publisher).and_then(|it| it.relay.source()) {
                cx.tell(publisher, Control::Decline(feed));
            }
            self.withdraw(publisher, cx);
        }
    }

    /// Ends the streams that are over, and those whose publishers have been away for too long.
    pub fn end_abandoned(&mut self, cx: &mut Context) {
        let abandoned = self.those(|stream| match stream.source {
            Source::LostAt(at) => {
                stream.relay.is_read_to_rest() || cx.has_run_out(at + cx.settings.retention_age)
            }
            Source::Parent | Source::Publisher => false,
        });
        abandoned.into_iter().for_each(|publisher| self.end(publisher, cx));
    }

    pub fn abandon_deadline(&self, cx: &Context) -> Option<Time> {
        earliest(self.streams.values().map(|stream| match stream.source {
            Source::LostAt(at) => Some(at + cx.settings.retention_age),
            Source::Parent | Source::Publisher => None,
        }))
    }

    pub fn end_sourceless(&mut self, cx: &mut Context) {
        for publisher in self.those(|stream| stream.relay.source().is_none()) {
            self.end(publisher, cx);
        }
    }

    fn end(&mut self, publisher: NodeId, cx: &mut Context) {
        self.withdraw(publisher, cx);
        if let Some(Stream { relay, .. }) = self.streams.remove(&publisher) {
            let stream = relay.stream();
            for (id, cursor) in cx.streams(|_, turn| relay.end(turn)) {
                cx.ended_cursors.put((id, stream), cursor);
            }
        }
    }

    fn those(&self, is_meant: impl Fn(&Stream) -> bool) -> Vec<NodeId> {
        self.streams.iter().filter(|(_, stream)| is_meant(stream)).map(|(id, _)| *id).collect()
    }

    /// Advances the streams that are awake, and returns the first of their deadlines.
    pub fn advance(
        &mut self,
        readers: &mut Subscriptions,
        is_held: bool,
        cx: &mut Context,
    ) -> Option<Time> {
        earliest(self.awake.drain(..).map(|publisher| {
            let stream = self.streams.get_mut(&publisher)?;
            stream.is_awake = false;
            cx.streams(|_, turn| stream.relay.advance(readers, is_held, turn));
            stream.relay.deadline()
        }))
    }
}

fn offer_to((child, edge): (Contact, Edge), key: Key, relay: &mut Relay, cx: &mut Context) {
    let feed = cx.open_feed(child.id, Sender::Relay(key, relay.stream().publisher));
    let offer = relay.add_feed(feed, cx.now);
    cx.send(child, Control::Offer(key, Some(edge), offer));
}
