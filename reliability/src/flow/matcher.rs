//! What flows ask of the layer that knows who wants which messages. Flows never look into a batch.

use std::{fmt::Debug, ops::Range};

use rootcast_base::{NodeId, RarePaths};

use super::{Batch, BatchContent, BatchPayload};
use crate::{FlowId, Revision, Seq, SubscriptionId};

/// Decodes and filters the batches of one tree, for the node's subscriptions and for its
/// neighbours.
pub trait Matcher: Debug {
    /// Whether a batch that was filtered for this revision of the node's interest is acceptable.
    fn accepts(&self, revision: Revision) -> bool;

    /// The part of a batch that a neighbour wants, or `None` if the batch is to be sent unchanged.
    fn filter_for(
        &mut self,
        to: NodeId,
        flow: FlowId,
        batch: &Batch,
        rare: &mut RarePaths,
    ) -> Option<BatchContent>;

    /// An absent node whose subscriptions want only some messages, and may want one of these.
    fn absent_reader(&self, flow: FlowId, batch: &Batch) -> Option<NodeId>;

    /// Merges the payloads of two filtered batches that have no messages.
    fn merge_skips(&self, one: &BatchPayload, next: &BatchPayload) -> BatchPayload;

    /// Gives subscriptions what they want of a batch.
    fn deliver(&mut self, read: BatchRead<'_>, batch: &Batch);

    /// A subscription has no room for the next batch of a flow, and holds its publisher back.
    fn wait(&mut self, id: SubscriptionId, flow: FlowId);

    /// A subscription will never get some of a publisher's messages, of which there are `missed`.
    fn gap(&mut self, id: SubscriptionId, publisher: NodeId, missed: Option<u64>);
}

/// Extends `batch` by `next` if both are skips of one revision, and returns whether it did.
pub(super) fn merge_skips(batch: &mut Batch, next: &Batch, matcher: &dyn Matcher) -> bool {
    let Some(((revision, own), (other, more))) = batch.skip().zip(next.skip()) else {
        return false;
    };
    let fits = revision == other && batch.range.end == next.range.start;
    if fits {
        batch.content = BatchContent::Filtered(revision, matcher.merge_skips(own, more));
        (batch.range.end, batch.published) = (next.range.end, next.published);
    }
    fits
}

/// Whether a node delivers some messages for the first time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryKind {
    /// The node has not delivered them before, and counts itself in their receipts.
    First,
    /// The node may have delivered them before, so the count in their receipts is a lower bound.
    MaybeRepeat,
}

/// One read of a batch: who reads it, and where deliveries are accounted for.
pub struct BatchRead<'a> {
    /// The flow that the batch belongs to.
    pub flow: FlowId,
    /// The one subscription that reads. With `None`, any that `admit` accepts.
    pub only: Option<SubscriptionId>,
    /// Whether no subscription has come this far before.
    pub is_first: bool,
    /// Called for each subscription that wants any of the batch. If it accepts, it charges the cost
    /// to that queue.
    pub admit: &'a mut dyn FnMut(SubscriptionId, usize) -> bool,
    /// Called with the delivered positions that the node is not known to have had before.
    pub count: &'a mut dyn FnMut(Range<Seq>, DeliveryKind),
    /// The rare paths that the node has taken.
    pub rare: &'a mut RarePaths,
}
