//! What all of a node's trees share: its links, its place on the ring, its publisher and its
//! output. This is where the overlay and the reliability layer are introduced to each other.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use foldhash::fast::FixedState;
use rootcast_base::{Contact, Incarnation, NodeId, RarePaths, Time, free_spare_room};
use rootcast_overlay::{Edge, Key, Membership, OverlaySettings, Peers, RingOutput, Start, Turn};
use rootcast_reliability::{
    Counters, Epoch, FeedId, Revision, StreamId, SubscriptionId,
    link::Links,
    publisher::{Judged, Publisher},
    stream::{self, Cargo, Data, Feed, Shipment},
};

use crate::{
    Event, Seat, Settings, Transmit,
    calls::Outgoing,
    frame::Control,
    labels::Labels,
    matching::{Matching, Scene},
    message::has_session,
    recipients::Recipients,
    wish::Heard,
};

#[derive(Debug)]
pub(crate) struct Context {
    pub now: Time,
    pub me: Contact,
    pub incarnation: Incarnation,
    pub settings: Settings,
    pub overlay: OverlaySettings,
    /// After a pause of this node's own, nobody is given up on before this.
    pub calm_until: Time,
    pub links: Links<Control>,
    pub membership: Membership,
    pub publisher: Publisher,
    pub recipients: Recipients,
    pub spare: stream::Spare,
    pub heard: Heard,
    pub labels: Labels,
    pub counters: Counters,
    pub rare: RarePaths,
    pub last_edge: Edge,
    last_revision: Revision,
    /// Whose are the feeds that this node sends, and those that it receives. They are looked into
    /// for every frame, and their order must reach no output.
    pub senders: HashMap<FeedId, Sender, FixedState>,
    pub receivers: HashMap<(NodeId, FeedId), (Key, StreamId), FixedState>,
    last_feed: FeedId,
    /// How many topics and inboxes this node publishes on.
    pub destinations: usize,
    /// How many topics it advertises, and whether it has news of who listens on those.
    pub leased_topics: usize,
    pub has_word: bool,
    /// The tree of each of this node's own streams.
    pub own_trees: BTreeMap<Epoch, Key>,
    pub ring_output: Vec<RingOutput>,
    pub events: VecDeque<Event>,
    /// What the streams have said of this node's messages, and what it has to say to other engines.
    pub judged: VecDeque<Judged>,
    pub calls: Vec<Outgoing>,
    pub payload: VecDeque<Shipment>,
    /// Frames that belong to no link of this node's.
    pub unlinked: VecDeque<Transmit>,
    /// What this node says to itself, as publisher and root of one tree.
    pub loopback: VecDeque<Local>,
    stream_output: Vec<stream::Output>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Sender {
    /// This node's own stream on this tree.
    Publication(Key),
    /// A stream that passes through on this tree.
    Relay(Key, StreamId),
}

#[derive(Debug)]
pub(crate) enum Local {
    Control(Control),
    Payload(Data, Cargo),
}

struct Linked<'a>(&'a Links<Control>);

impl Peers for Linked<'_> {
    fn is_usable(&self, id: NodeId) -> bool {
        self.0.is_usable(id)
    }

    fn round_trip(&self, id: NodeId) -> Option<Duration> {
        self.0.round_trip(id)
    }

    fn acquaintances(&self) -> Vec<Contact> {
        self.0.contacts()
    }
}

impl Context {
    pub fn new(
        now: Time,
        me: Contact,
        incarnation: Incarnation,
        settings: Settings,
        start: Start,
    ) -> Self {
        Self {
            now,
            me,
            incarnation,
            overlay: settings.overlay(),
            calm_until: now,
            links: Links::new(me, incarnation, settings.link()),
            membership: Membership::new(now, me, start),
            publisher: Publisher::new(me.id, incarnation, settings.retention()),
            recipients: Recipients::default(),
            spare: stream::Spare::new(settings.retention_bytes, settings.queue_bytes),
            heard: Heard::default(),
            labels: Labels::default(),
            counters: Counters::default(),
            rare: RarePaths::default(),
            last_edge: Edge::first(incarnation),
            // A publisher may thin for another root's revision, which must be none of this one's.
            last_revision: Revision(incarnation.0 >> 22),
            senders: HashMap::default(),
            receivers: HashMap::with_hasher(FixedState::with_seed(incarnation.0)),
            last_feed: FeedId(0),
            destinations: 0,
            leased_topics: 0,
            has_word: false,
            own_trees: BTreeMap::new(),
            ring_output: Vec::new(),
            events: VecDeque::new(),
            judged: VecDeque::new(),
            calls: Vec::new(),
            payload: VecDeque::new(),
            unlinked: VecDeque::new(),
            loopback: VecDeque::new(),
            stream_output: Vec::new(),
            settings,
        }
    }

    /// Frees the room that a burst has left behind.
    pub fn tidy(&mut self) {
        free_spare_room!(self.senders, self.receivers, self.events, self.payload);
        free_spare_room!(self.loopback, self.stream_output, self.judged, self.calls);
        self.recipients.counted.tidy(self.now, self.settings.cursor_memory());

        self.labels.tidy(self.now);
        self.links.tidy();
        self.publisher.tidy();
    }

    /// Whether it is time to give up on somebody whose deadline is `at`.
    pub fn has_run_out(&self, at: Time) -> bool {
        at.max(self.calm_until) <= self.now
    }

    pub fn send(&mut self, to: Contact, message: Control) {
        if to.id == self.me.id {
            self.loopback.push_back(Local::Control(message));
        } else {
            self.links.send(self.now, to, message);
        }
    }

    /// Sends to a peer that this node is watching, and so has a link to.
    pub fn tell(&mut self, id: NodeId, message: Control) {
        self.send(Contact { id, addr: None }, message);
    }

    pub fn watch(&mut self, peer: Contact) {
        if peer.id != self.me.id {
            self.links.watch(self.now, peer);
        }
    }

    pub fn next_revision(&mut self) -> Revision {
        self.last_revision.0 += 1;
        self.last_revision
    }

    /// A tree has news of its subscriptions, which matters if it `is_leased`.
    pub fn note_word(&mut self, is_leased: bool) {
        if is_leased && !std::mem::replace(&mut self.has_word, true) {
            self.events.push_back(Event::Word);
        }
    }

    pub fn open_feed(&mut self, to: NodeId, sender: Sender) -> Feed {
        self.last_feed.0 += 1;
        self.senders.insert(self.last_feed, sender);
        Feed::new(self.last_feed, to, self.links.timeout(to) + self.settings.link().pause())
    }

    /// Gives the ring its turn.
    pub fn ring<T>(
        &mut self,
        act: impl FnOnce(&mut Membership, &mut Turn<'_, RingOutput>) -> T,
    ) -> T {
        let (peers, output) = (&Linked(&self.links), &mut self.ring_output);
        let (settings, rare) = (&self.overlay, &mut self.rare);
        let mut turn = Turn { now: self.now, me: self.me, settings, peers, rare, output };
        act(&mut self.membership, &mut turn)
    }

    /// Gives a branch its turn, and returns what came of it.
    pub fn branch<O>(&mut self, act: impl FnOnce(&mut Edge, &mut Turn<'_, O>)) -> Vec<O> {
        let mut outputs = Vec::new();
        let (peers, output) = (&Linked(&self.links), &mut outputs);
        let (settings, rare) = (&self.overlay, &mut self.rare);
        let mut turn = Turn { now: self.now, me: self.me, settings, peers, rare, output };
        act(&mut self.last_edge, &mut turn);
        outputs
    }

    /// Gives streams their turn, and sends and delivers what came of it.
    pub fn streams<T>(
        &mut self,
        scene: Scene<'_>,
        act: impl FnOnce(&mut Publisher, &mut stream::Turn<'_>) -> T,
    ) -> T {
        let mut outputs = std::mem::take(&mut self.stream_output);
        let (settings, counters) = (self.settings.stream(), &mut self.counters);
        let matcher = &mut Matching {
            now: self.now,
            me: (self.me.id, self.incarnation),
            scene,
            recipients: &mut self.recipients,
            heard: &self.heard,
            events: &mut self.events,
            matched: BTreeMap::new(),
        };
        let (rare, output) = (&mut self.rare, &mut outputs);
        let mut turn = stream::Turn { now: self.now, settings, counters, rare, matcher, output };
        let result = act(&mut self.publisher, &mut turn);
        for output in outputs.drain(..) {
            match output {
                stream::Output::Data(Shipment { to, data, cargo, .. }) if to == self.me.id => {
                    self.loopback.push_back(Local::Payload(data, cargo));
                }
                stream::Output::Data(shipment) => self.payload.push_back(shipment),
                stream::Output::Ack { to, ack, is_urgent } if is_urgent || to == self.me.id => {
                    self.tell(to, Control::Ack(ack));
                }
                stream::Output::Ack { to, ack, .. } => {
                    self.links.send_soon(
                        self.now,
                        Contact { id: to, addr: None },
                        Control::Ack(ack),
                    );
                }
            }
        }
        self.stream_output = outputs;
        result
    }

    /// The name of one of this node's subscriptions in the whole cluster.
    pub fn seat(&self, subscription: SubscriptionId) -> Seat {
        Seat { node: self.me.id, incarnation: self.incarnation, subscription }
    }

    /// Whether a message of this node's was published through the session that a seat is in.
    pub fn is_echo(&self, seat: Seat, envelope: &[u8]) -> bool {
        let own = self.recipients.subscriptions.get(&seat.subscription);
        own.filter(|_| self.seat(seat.subscription) == seat)
            .is_some_and(|own| own.session != 0 && has_session(envelope, own.session))
    }
}
