//! Where streams begin. Messages come in bundles, with a section for each topic. A message is
//! appended to one stream for each tree that might want it, is retained with its bundle until the
//! budget or its age says otherwise, and gets one receipt for all its streams.
//!
//! Nothing is evicted above any stream's floor. When what is above the floors fills the budget,
//! there is no room, and the application waits.

mod outlet;
mod receipt;
mod retention;
mod unsettled;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    time::Duration,
};

use rootcast_base::{Incarnation, NodeId, Time};

pub use outlet::{Audience, Outlet};
pub use receipt::{Outcome, Run, Settled};
use retention::Retention;
use unsettled::{Ticket, Unsettled};

use crate::{
    Epoch, StreamId,
    stream::{Batch, Cargo, Data, Readers, Turn},
};

const BACKLOG_OF_A_STREAM: usize = 16;

/// How much a publisher keeps for replay.
#[derive(Clone, Copy, Debug)]
pub struct RetentionSettings {
    /// The budget for all of a node's messages.
    pub bytes: usize,
    /// How long a message is kept, at least, while the budget lasts.
    pub age: Duration,
}

/// Messages that are sent and retained together.
#[derive(Debug)]
pub struct Bundle {
    /// When the first of them was published.
    pub opened: Time,
    /// The streams that they go to.
    pub shares: Vec<(Epoch, Share)>,
    /// The messages of each section.
    pub sections: Vec<Vec<Run>>,
    /// What they take in memory.
    pub cost: usize,
    /// Whether their receipts are wanted at once.
    pub is_urgent: bool,
}

/// What one stream gets of a bundle.
#[derive(Debug)]
pub struct Share {
    /// Which of the bundle's sections.
    pub sections: Range<usize>,
    /// How many messages they hold.
    pub count: u32,
    /// Their bytes.
    pub cargo: Cargo,
}

/// Receipts that have become final together.
#[derive(Debug)]
pub struct Judged {
    /// A batch that has all their messages, and perhaps others.
    pub batch: Option<Batch>,
    /// The receipts.
    pub receipts: Vec<Settled>,
}

/// All the streams that one node publishes.
#[derive(Debug)]
pub struct Publisher {
    next_stream: StreamId,
    outlets: BTreeMap<Epoch, Outlet>,
    /// How many of them are behind with their verdicts.
    behind: usize,
    retention: Retention,
}

impl Publisher {
    /// The publisher of one run of a node.
    pub fn new(publisher: NodeId, incarnation: Incarnation, settings: RetentionSettings) -> Self {
        Self {
            next_stream: StreamId { publisher, incarnation, epoch: Epoch(0) },
            outlets: BTreeMap::new(),
            behind: 0,
            retention: Retention::new(settings),
        }
    }

    /// Opens a stream, which the node's own subscriptions on its tree read.
    pub fn open(&mut self, audience: Audience, readers: &Readers, now: Time) -> Epoch {
        let stream = self.next_stream;
        self.next_stream.epoch.0 += 1;
        self.outlets
            .entry(stream.epoch)
            .or_insert(Outlet::new(stream, audience))
            .add_readers(readers, now);
        stream.epoch
    }

    /// Forgets a stream that is settled.
    pub fn close(&mut self, epoch: Epoch, readers: &Readers, turn: &mut Turn<'_>) {
        self.outlets.remove(&epoch).inspect(|outlet| outlet.abandon(readers, turn));
        self.retention.unpin(epoch, &self.outlets);
    }

    /// A stream that is open.
    pub fn outlet(&mut self, epoch: Epoch) -> Option<&mut Outlet> {
        self.outlets.get_mut(&epoch)
    }

    /// Whether this run of this node published the stream.
    pub fn is_origin_of(&self, stream: StreamId) -> bool {
        stream == StreamId { epoch: stream.epoch, ..self.next_stream }
    }

    /// Puts the bytes back into a frame of this node's own stream, which has come down the tree without.
    pub fn restore(&self, stream: StreamId, data: Data, cargo: Cargo) -> (Data, Cargo) {
        if !self.is_origin_of(stream) {
            return (data, cargo);
        }
        data.restore(cargo, |start| self.outlets.get(&stream.epoch)?.batch(start))
    }

    /// A batch that was copied out of its bundle. Whatever else holds it must take this copy, or the
    /// bundle's memory would outlive its place in the budget.
    pub fn poll_detached(&mut self) -> Option<(StreamId, Batch)> {
        let mut detached = std::iter::from_fn(|| self.retention.pop_detached());
        detached.find_map(|(epoch, start)| {
            Some((StreamId { epoch, ..self.next_stream }, self.outlets.get(&epoch)?.batch(start)?))
        })
    }

    /// Evicts until `bytes` more fit the budget, and says whether they do. A bundle that is larger
    /// than the whole budget fits when it is alone.
    pub fn make_room(&mut self, bytes: usize) -> bool {
        self.retention.make_room(bytes, &mut self.outlets)
    }

    /// Appends each share of a bundle to its stream, as one batch.
    pub fn append(&mut self, now: Time, bundle: Bundle) {
        let (number, is_urgent) = (self.retention.next_bundle(), bundle.is_urgent);
        let places = bundle.shares.into_iter().filter_map(|(epoch, share)| {
            let outlet = self.outlets.get_mut(&epoch)?;
            let cost = share.cargo.size() + Batch::OVERHEAD;
            let ticket = Ticket { bundle: number, sections: share.sections, cost };
            self.behind += usize::from(!outlet.is_behind());
            let start = outlet.append(now, ticket.clone(), share.count, share.cargo);
            if is_urgent {
                outlet.hurry();
            }
            Some(((epoch, start), ticket))
        });
        let (places, tickets): (_, Vec<_>) = places.collect();
        let unsettled = Unsettled::new(bundle.opened, bundle.sections, &tickets);
        self.retention.insert(now, places, unsettled, bundle.cost);
        // Room was made for its messages, but not for what keeping them takes.
        self.make_room(0);
    }

    /// Whether so much of the budget is unsettled that slow acks would soon make the application wait.
    pub fn is_pressed(&self) -> bool {
        self.retention.is_pressed()
    }

    /// Sends and delivers what there is room for, and adds the receipts that are now final to
    /// `judged`. A node that `is_isolated` can vouch for nothing.
    pub fn advance(
        &mut self,
        (epoch, readers): (Epoch, &mut Readers),
        is_isolated: bool,
        turn: &mut Turn<'_>,
        judged: &mut VecDeque<Judged>,
    ) {
        let Some(outlet) = self.outlets.get_mut(&epoch) else { return };
        outlet.pump(readers, turn);
        let was_behind = outlet.is_behind();
        while let Some((ticket, mut verdict)) = outlet.poll_verdict() {
            verdict.common.is_in_doubt |= is_isolated;
            let (start, mut receipts) = (verdict.next, Vec::new());
            self.retention.judge(turn.now, (ticket, verdict), outlet.audience(), &mut receipts);
            if !receipts.is_empty() {
                judged.push_back(Judged { batch: outlet.batch(start), receipts });
            }
        }
        self.behind -= usize::from(was_behind && !outlet.is_behind());
        self.retention.set_stragglers_apart(&mut self.outlets);
        self.retention.unpin(epoch, &self.outlets);
    }

    /// Evicts what is past its age.
    pub fn expire(&mut self, now: Time) {
        self.retention.expire(now, &mut self.outlets);
    }

    /// Frees the room that a burst has left behind.
    pub fn tidy(&mut self) {
        self.retention.tidy();
    }

    /// When to [`expire`](Self::expire).
    pub fn deadline(&self) -> Option<Time> {
        self.retention.deadline()
    }

    /// How many sections have no receipt yet. A stream counts for only so many, so that it takes many
    /// streams to make a large backlog.
    pub fn backlog(&self) -> usize {
        self.retention.backlog().min(self.behind * BACKLOG_OF_A_STREAM)
    }

    /// Whether a stream has a batch with no verdict.
    pub fn is_behind(&self, epoch: Epoch) -> bool {
        self.outlets.get(&epoch).is_some_and(Outlet::is_behind)
    }

    /// What is retained, in bytes.
    pub fn retained(&self) -> usize {
        self.retention.bytes()
    }
}
