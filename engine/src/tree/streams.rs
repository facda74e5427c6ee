//! The streams that pass through one node of one tree.
//!
//! A stream is offered to children only while it has a source, so being offered one means that
//! there is a chain of feeds to a live publisher. One that has had no source for the retention age,
//! or whose publisher has begun another, is abandoned, and its subscriptions get a gap unless it had
//! rested. Its cursors are kept until all that they have passed is too old to be delivered again.

use std::collections::{BTreeMap, BTreeSet};

use rootcast_base::{Alarm, Alarms, Contact, NodeId, Time};
use rootcast_overlay::{Branch, BranchOutput, Edge, HoldId, Key};
use rootcast_reliability::{
    StreamId, SubscriptionId,
    stream::{Ack, Batch, Cargo, Data, Held, Offer, Readers, Relay},
};

use crate::{
    context::{Context, Sender},
    frame::Control,
    matching::Scene,
};

#[derive(Debug)]
pub(super) struct Streams {
    key: Key,
    /// The node's own subscriptions on the tree.
    pub readers: Readers,
    /// Most trees have one, and a map takes room for eleven.
    streams: BTreeMap<StreamId, Box<Stream>>,
    /// The streams with no source, by when they are abandoned or forgotten.
    lost: BTreeSet<(Time, StreamId)>,
    /// The held places that no stream waits for.
    unread_holds: BTreeSet<HoldId>,
    /// The streams that may have something to do.
    awake: Vec<StreamId>,
    alarms: Alarms<StreamId>,
    /// Counts wakings of all, so that each stream gets to be first at a subscription's queue.
    wakings: usize,
}

#[derive(Debug)]
struct Stream {
    relay: Relay,
    source: Source,
    /// The needs of each child whose place is held.
    holds: BTreeMap<HoldId, Held>,
    is_awake: bool,
    alarm: Alarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Parent,
    Publisher,
    Lost { until: Time },
    Abandoned { until: Time },
}

impl Streams {
    pub fn new(key: Key) -> Self {
        let (readers, streams, lost, unread_holds, awake, alarms) = Default::default();
        Self { key, readers, streams, lost, unread_holds, awake, alarms, wakings: 0 }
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
        self.streams.range(StreamId::all_of(peer)).any(|(_, it)| it.source == Source::Publisher)
    }

    pub fn handle_timeout(&mut self, now: Time) {
        while let Some((at, id)) = self.alarms.pop_due(now) {
            if self.streams.get_mut(&id).is_some_and(|stream| stream.alarm.rings(at)) {
                self.wake(id);
            }
        }
    }

    fn wake(&mut self, id: StreamId) -> Option<&mut Relay> {
        let stream = self.streams.get_mut(&id)?;
        if !std::mem::replace(&mut stream.is_awake, true) {
            self.awake.push(id);
        }
        Some(&mut stream.relay)
    }

    pub fn wake_all(&mut self) {
        self.awake.clear();
        for (id, stream) in &mut self.streams {
            stream.is_awake = !matches!(stream.source, Source::Abandoned { .. });
            self.awake.extend(stream.is_awake.then_some(*id));
        }
        self.wakings += 1;
        let first = self.wakings.checked_rem(self.awake.len()).unwrap_or(0);
        self.awake.rotate_left(first);
    }

    fn set_source(&mut self, id: StreamId, source: Source) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let old = std::mem::replace(&mut stream.source, source);
        if let Source::Lost { until } | Source::Abandoned { until } = old {
            self.lost.remove(&(until, id));
        }
        if let Source::Lost { until } | Source::Abandoned { until } = source {
            self.lost.insert((until, id));
        }
    }

    /// Whether an offer seems to be of an earlier run of its publisher than one that is known here.
    pub fn is_outdated(&self, offer: &Offer, now: Time) -> bool {
        let (id, last) = (offer.stream, offer.last_published(now));
        let known = self.streams.get(&id).map(|stream| stream.source);
        let all = self.streams.range(StreamId::all_of(id.publisher));
        all.filter(|(other, _)| other.incarnation != id.incarnation).any(|(_, other)| match known {
            Some(source) => matches!(source, Source::Abandoned { .. }),
            None => last.is_some() && last < other.relay.last_published(),
        })
    }

    /// Takes a stream from its publisher or from the parent, and offers it to the children.
    pub fn accept(
        &mut self,
        (from, is_publisher): (Contact, bool),
        offer: &Offer,
        branch: &Branch,
        cx: &mut Context,
    ) {
        let id = offer.stream;
        let known =
            Vec::from_iter(self.streams.range(StreamId::all_of(id.publisher)).map(|it| *it.0));
        if known.iter().any(|old| old.incarnation == id.incarnation && old.epoch > id.epoch) {
            return;
        }
        known.into_iter().filter(|old| *old != id).for_each(|old| self.abandon(old, cx));
        self.withdraw(id, cx);
        let source = if is_publisher { Source::Publisher } else { Source::Parent };
        self.set_source(id, source);
        let stream = self.streams.entry(id).or_insert_with(|| {
            let relay = Relay::new(offer);
            // The places that are held already bind a new stream too.
            let holds = branch.holds().filter(|hold| !self.unread_holds.contains(hold));
            let holds = holds.map(|hold| (hold, relay.held(None))).collect();
            Box::new(Stream { relay, source, holds, is_awake: false, alarm: Alarm::default() })
        });
        stream.relay.accept(from.id, offer, cx.publisher.is_origin_of(id), cx.now);
        stream.relay.add_readers(&self.readers, cx.now);
        cx.receivers.insert((from.id, offer.feed), (self.key, id));
        cx.watch(from);
        branch.children().for_each(|child| offer_to(child, self.key, &mut stream.relay, cx));
        self.wake(id);
    }

    /// Gives every subscription a cursor in every stream that has a source.
    pub fn add_readers(&mut self, now: Time) {
        let fed = self.streams.values_mut().filter(|stream| stream.relay.source().is_some());
        fed.for_each(|stream| stream.relay.add_readers(&self.readers, now));
        self.wake_all();
    }

    pub fn remove_reader(&mut self, id: SubscriptionId) {
        self.readers.remove(id);
        self.streams.values_mut().for_each(|stream| stream.relay.remove_reader(id));
        self.wake_all();
    }

    pub fn handle_data(
        &mut self,
        id: StreamId,
        (data, cargo): (Data, Cargo),
        scene: Scene<'_>,
        cx: &mut Context,
    ) {
        if let Some(relay) = self.wake(id) {
            let (data, cargo) = cx.publisher.restore(id, data, cargo);
            cx.streams(scene, |_, turn| relay.handle_data(data, cargo, turn));
        }
    }

    /// Somebody may now be owed what was skipped.
    pub fn discard_parts(&mut self, cx: &mut Context) {
        self.streams.values_mut().for_each(|stream| stream.relay.discard_parts(&mut cx.counters));
        self.wake_all();
    }

    pub fn replace(&mut self, id: StreamId, copy: Batch) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.relay.replace(copy);
        }
    }

    pub fn handle_ack(&mut self, id: StreamId, from: NodeId, ack: Ack, now: Time) {
        if self.streams.get_mut(&id).is_some_and(|it| it.relay.handle_ack(from, ack, now)) {
            self.wake(id);
        }
    }

    /// Keeps the feeds and the held floors in step with the tree's shape.
    pub fn follow(
        &mut self,
        change: &BranchOutput,
        is_unread: impl Fn(HoldId) -> bool,
        cx: &mut Context,
    ) {
        match *change {
            BranchOutput::ChildAdded(child, edge) => {
                let fed = self.streams.values_mut().filter(|it| it.relay.source().is_some());
                fed.for_each(|stream| offer_to((child, edge), self.key, &mut stream.relay, cx));
            }
            BranchOutput::ChildRemoved(child, mut hold) => {
                self.unread_holds.extend(hold.take_if(|hold| is_unread(*hold)));
                for stream in self.streams.values_mut() {
                    let feed = stream.relay.remove_feed(child);
                    stream.holds.extend(hold.map(|hold| (hold, stream.relay.held(feed.as_ref()))));
                    feed.inspect(|feed| _ = cx.senders.remove(&feed.id()));
                }
                self.wake_all();
            }
            BranchOutput::HoldEnded { hold, is_given_up } => {
                let is_given_up = !self.unread_holds.remove(&hold) && is_given_up;
                for stream in self.streams.values_mut() {
                    stream.holds.remove(&hold);
                    if is_given_up {
                        stream.relay.give_up();
                    }
                }
                self.wake_all();
            }
            BranchOutput::ParentRemoved(parent) => self.withdraw_from(parent, cx),
            BranchOutput::ParentAdded(_) | BranchOutput::Send(..) => {}
        }
    }

    /// The stream has lost its source, and so have the children. A publisher is told that this node
    /// has let go in good order, if it can still hear.
    pub fn withdraw(&mut self, id: StreamId, cx: &mut Context) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let Some((from, feed)) = stream.relay.source() else { return };
        if stream.source == Source::Publisher {
            cx.tell(from, Control::Decline(feed));
        }
        cx.receivers.remove(&(from, feed));
        cx.links.unwatch(from);
        for feed in stream.relay.withdraw() {
            cx.senders.remove(&feed.id());
            cx.tell(feed.to(), Control::Withdraw(feed.id()));
        }
        if stream.relay.is_over() {
            self.retire(id, cx);
        } else {
            self.set_source(id, Source::Lost { until: cx.now + cx.settings.retention_age });
        }
    }

    pub fn withdraw_from(&mut self, peer: NodeId, cx: &mut Context) {
        for id in self.those(|it| it.relay.source().is_some_and(|(from, _)| from == peer)) {
            self.withdraw(id, cx);
        }
    }

    /// This node is not the root any more, so publishers must feed another.
    pub fn decline_publishers(&mut self, cx: &mut Context) {
        for id in self.those(|stream| stream.source == Source::Publisher) {
            self.withdraw(id, cx);
        }
    }

    fn abandon(&mut self, id: StreamId, cx: &mut Context) {
        self.withdraw(id, cx);
        if self.streams.get(&id).is_some_and(|it| matches!(it.source, Source::Lost { .. })) {
            self.retire(id, cx);
        }
    }

    /// Keeps no more of a stream with no source than its cursors.
    fn retire(&mut self, id: StreamId, cx: &mut Context) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        Scene::blind(self.key, |scene| {
            cx.streams(scene, |_, turn| stream.relay.abandon(&self.readers, turn))
        });
        let memory = if stream.relay.has_readers() {
            cx.settings.cursor_memory()
        } else {
            Default::default()
        };
        self.set_source(id, Source::Abandoned { until: cx.now + memory });
    }

    /// Abandons and forgets what is due or, if nobody here `is_needed`, all that has no source.
    pub fn expire(&mut self, is_needed: bool, cx: &mut Context) {
        while let Some(&(until, id)) = self.lost.first()
            && (!is_needed || cx.has_run_out(until))
        {
            if self.streams.get(&id).is_some_and(|it| it.source == Source::Lost { until }) {
                self.retire(id, cx);
            } else {
                self.lost.pop_first();
                self.streams.remove(&id);
            }
        }
    }

    pub fn expiry(&self) -> Option<Time> {
        self.lost.first().map(|(until, _)| *until)
    }

    fn those(&self, is_meant: impl Fn(&Stream) -> bool) -> Vec<StreamId> {
        self.streams.iter().filter(|(_, stream)| is_meant(stream)).map(|(id, _)| *id).collect()
    }

    /// Advances the streams that are awake, and returns the first deadline of all. A root that
    /// `is_in_grace` raises no floor.
    pub fn advance(
        &mut self,
        scene: Scene<'_>,
        is_in_grace: bool,
        cx: &mut Context,
    ) -> Option<Time> {
        for id in self.awake.drain(..) {
            let Some(stream) = self.streams.get_mut(&id) else { continue };
            let Stream { relay, holds, is_awake, alarm, .. } = &mut **stream;
            *is_awake = false;
            let in_grace = is_in_grace.then(|| Held { is_tentative: false, ..relay.held(None) });
            let held = holds.values().copied().chain(in_grace).reduce(Held::and);
            cx.streams(scene, |_, turn| relay.advance(&mut self.readers, held, turn));
            self.alarms.reset(id, alarm, relay.deadline());
        }
        self.alarms.next()
    }
}

fn offer_to((child, edge): (Contact, Edge), key: Key, relay: &mut Relay, cx: &mut Context) {
    let feed = cx.open_feed(child.id, Sender::Relay(key, relay.stream()));
    let offer = relay.add_feed(feed, cx.now);
    cx.send(child, Control::Offer(key, Some(edge), offer));
}
