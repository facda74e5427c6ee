//! What streams ask of the layer that knows who wants which messages. They never look into a batch.

use std::{fmt::Debug, ops::Range};

use rootcast_base::{NodeId, RarePaths};

use super::{Batch, Cargo, Content};
use crate::{Revision, Seq, StreamId, SubscriptionId};

/// Opens the batches of one tree, for the node's subscriptions and for its neighbours.
pub trait Matcher: Debug {
    /// Whether a batch that was thinned for this revision of the node's wishes will do.
    fn accepts(&self, revision: Revision) -> bool;

    /// What a neighbour is to be sent in place of a batch, unless it is the same.
    fn thin(
        &mut self,
        to: NodeId,
        stream: StreamId,
        batch: &Batch,
        rare: &mut RarePaths,
    ) -> Option<Content>;

    /// The cargo of two thinned batches with no messages, as one.
    fn join(&self, one: &Cargo, next: &Cargo) -> Cargo;

    /// Gives subscriptions what they want of a batch.
    fn deliver(&mut self, reading: Reading<'_>, batch: &Batch);

    /// A subscription has no room for the next batch of a stream, and holds its publisher back.
    fn wait(&mut self, id: SubscriptionId, stream: StreamId);

    /// A subscription will never get some of a publisher's messages, of which there are `missed`.
    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>);
}

/// Whether a node delivers some messages for the first time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    /// It does, and counts in their receipts.
    New,
    /// It cannot tell, so their receipts have a lower bound.
    Unknown,
}

/// Who is reading a batch.
pub struct Reading<'a> {
    /// What the batch is from.
    pub stream: StreamId,
    /// The one subscription that is, or any that `admit` takes.
    pub only: Option<SubscriptionId>,
    /// Whether no subscription has come this far before.
    pub is_first: bool,
    /// Is asked for each that wants any of it, and charges that one's queue with a cost.
    pub admit: &'a mut dyn FnMut(SubscriptionId, usize) -> bool,
    /// Is told of the delivered positions that the node is not known to have had before.
    pub count: &'a mut dyn FnMut(Range<Seq>, Novelty),
    /// The rare paths that the node has taken.
    pub rare: &'a mut RarePaths,
}
