//! Where streams begin. A message is appended to one stream for each tree that might want it, is
//! retained until the budget or its age says otherwise, and gets one receipt for all its streams.
//!
//! Nothing is evicted above any stream's floor. When what is above the floors fills the budget,
//! there is no room, and the application waits.

mod outlet;
mod receipt;
mod retention;

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use rootcast_base::{Incarnation, NodeId, Time};

pub use outlet::{Audience, Outlet};
pub use receipt::{Outcome, Settled};
use retention::Retention;

use crate::{Epoch, MessageNumber, StreamId, stream::Turn};

/// How much a publisher keeps for replay.
#[derive(Clone, Copy, Debug)]
pub struct RetentionSettings {
    /// The budget for all of a node's messages.
    pub bytes: usize,
    /// How long a message is kept, at least, while the budget lasts.
    pub age: Duration,
}

/// All the streams that one node publishes.
#[derive(Debug)]
pub struct Publisher {
    next_stream: StreamId,
    outlets: BTreeMap<Epoch, Outlet>,
    retention: Retention,
}

impl Publisher {
    /// The publisher of one run of a node.
    pub fn new(publisher: NodeId, incarnation: Incarnation, settings: RetentionSettings) -> Self {
        Self {
            next_stream: StreamId { publisher, incarnation, epoch: Epoch(0) },
            outlets: BTreeMap::new(),
            retention: Retention::new(settings),
        }
    }

    /// Opens a stream.
    pub fn open(&mut self, audience: Audience) -> Epoch {
        let stream = self.next_stream;
        self.next_stream.epoch.0 += 1;
        self.outlets.insert(stream.epoch, Outlet::new(stream, audience));
        stream.epoch
    }

    /// Forgets a stream that is settled.
    pub fn close(&mut self, epoch: Epoch) {
        self.outlets.remove(&epoch);
        self.retention.unpin(epoch, &self.outlets);
    }

    /// A stream that is open.
    pub fn outlet(&mut self, epoch: Epoch) -> Option<&mut Outlet> {
        self.outlets.get_mut(&epoch)
    }

    /// Evicts until `bytes` more fit the budget, and says whether they do. A batch that is larger
    /// than the whole budget fits when it is alone.
    pub fn make_room(&mut self, bytes: usize) -> bool {
        self.retention.make_room(bytes, &mut self.outlets)
    }

    /// Appends one batch of `count` messages, numbered from `first`, to each of `streams`.
    pub fn append(
        &mut self,
        now: Time,
        streams: &[Epoch],
        (first, count): (MessageNumber, u32),
        body: Bytes,
    ) {
        let places = streams.iter().filter_map(|epoch| {
            let outlet = self.outlets.get_mut(epoch)?;
            Some((*epoch, outlet.append(now, first, count, body.clone())))
        });
        self.retention.insert(now, (first, count), body.len(), places.collect());
    }

    /// Sends what a stream's feed has room for, and adds the receipts that are now final to
    /// `receipts`. A node that `is_isolated` can vouch for nothing.
    pub fn advance(
        &mut self,
        epoch: Epoch,
        is_isolated: bool,
        turn: &mut Turn<'_>,
        receipts: &mut Vec<Settled>,
    ) {
        let Some(outlet) = self.outlets.get_mut(&epoch) else { return };
        outlet.pump(turn);
        while let Some((first, mut verdict)) = outlet.poll_verdict() {
            verdict.is_in_doubt |= is_isolated;
            let receipt = self.retention.judge(turn.now, first, verdict, outlet.audience());
            receipts.extend(receipt.inspect(|receipt| receipt.count_in(turn.counters)));
        }
        self.retention.unpin(epoch, &self.outlets);
    }

    /// Evicts what is past its age.
    pub fn expire(&mut self, now: Time) {
        self.retention.expire(now, &mut self.outlets);
    }

    /// When to [`expire`](Self::expire).
    pub fn deadline(&self) -> Option<Time> {
        self.retention.deadline()
    }

    /// What is retained, in bytes.
    pub fn retained(&self) -> usize {
        self.retention.bytes()
    }
}
