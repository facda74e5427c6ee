//! Where flows begin. Messages come in bundles, with a section for each topic. A message is
//! appended to one flow for each tree that might want it, is retained with its bundle until the
//! budget or its age says otherwise, and gets one receipt for all its flows.
//!
//! Nothing is evicted above any flow's floor. When what is above the floors fills the budget,
//! there is no room, and the application waits.

mod receipt;
mod retention;
mod saturation;
mod source;
mod unsettled;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    time::Duration,
};

use rootcast_base::{Incarnation, NodeId, Time, invariant, invariant_eq};

pub use receipt::{FlowAudience, MessageRange, ReceiptOutcome, SettledReceipt};
use retention::Retention;
use saturation::Saturation;
pub use source::FlowSource;
use unsettled::{BatchRef, UnsettledBundle};

use crate::{
    Epoch, FlowId, IncompleteCause, SubscriptionId,
    flow::{Backlog, Batch, BatchPayload, DataHeader, FlowContext, FlowReaders},
};

const MAX_BACKLOG_PER_FLOW: usize = 16;

/// How much a publisher keeps for replay.
#[derive(Clone, Copy, Debug, Default)]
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
    /// The flows that they go to.
    pub shares: Vec<(Epoch, FlowShare)>,
    /// The messages of each section.
    pub sections: Vec<Vec<MessageRange>>,
    /// What they take in memory.
    pub cost: usize,
    /// Whether their receipts are wanted at once.
    pub is_urgent: bool,
}

/// What one flow gets of a bundle.
#[derive(Debug)]
pub struct FlowShare {
    /// Which of the bundle's sections.
    pub sections: Range<usize>,
    /// How many messages they hold.
    pub count: u32,
    /// Their bytes.
    pub payload: BatchPayload,
}

/// Receipts that have become final together.
#[derive(Debug)]
pub struct ReceiptGroup {
    /// A batch that has all their messages, and perhaps others.
    pub batch: Option<Batch>,
    /// The receipts.
    pub receipts: Vec<SettledReceipt>,
}

/// All the flows that one node publishes.
#[derive(Debug)]
pub struct Publisher {
    next_flow: FlowId,
    sources: BTreeMap<Epoch, FlowSource>,
    /// How many of them have a batch with no delivery result yet.
    behind: usize,
    retention: Retention,
    saturation: Saturation,
    progress: u64,
}

impl Publisher {
    /// The publisher of one incarnation of a node.
    pub fn new(publisher: NodeId, incarnation: Incarnation, settings: RetentionSettings) -> Self {
        Self {
            next_flow: FlowId { publisher, incarnation, epoch: Epoch(0) },
            sources: BTreeMap::new(),
            behind: 0,
            retention: Retention::new(settings),
            saturation: Saturation::default(),
            progress: 0,
        }
    }

    /// Opens a flow, which the node's own subscriptions on its tree read.
    pub fn open(&mut self, audience: FlowAudience, readers: &FlowReaders, now: Time) -> Epoch {
        let flow = self.next_flow;
        self.next_flow.epoch.0 += 1;
        self.sources
            .entry(flow.epoch)
            .or_insert(FlowSource::new(flow, audience))
            .add_readers(readers, now);
        flow.epoch
    }

    /// Forgets a flow that is settled.
    pub fn close(&mut self, epoch: Epoch, readers: &FlowReaders, cx: &mut FlowContext<'_>) {
        self.sources.remove(&epoch).inspect(|source| source.abandon(readers, cx));
        self.retention.unpin(epoch, &self.sources);
        self.saturation.set(epoch, false);
    }

    /// A flow that is open.
    pub fn source(&mut self, epoch: Epoch) -> Option<&mut FlowSource> {
        self.sources.get_mut(&epoch)
    }

    /// Whether this incarnation of this node published the flow.
    pub fn is_origin_of(&self, flow: FlowId) -> bool {
        flow == FlowId { epoch: flow.epoch, ..self.next_flow }
    }

    /// Puts the payload back into a frame of this node's own flow, which has come down the tree as a
    /// header only.
    pub fn restore(
        &self,
        flow: FlowId,
        header: DataHeader,
        payload: BatchPayload,
    ) -> (DataHeader, BatchPayload) {
        if !self.is_origin_of(flow) {
            return (header, payload);
        }
        header.restore(payload, |start| self.sources.get(&flow.epoch)?.batch(start))
    }

    /// A batch that was copied out of its bundle. Whatever else holds it must take this copy, or the
    /// bundle's memory would stay allocated after the budget has stopped counting it.
    pub fn poll_copied(&mut self) -> Option<(FlowId, Batch)> {
        let mut copied = std::iter::from_fn(|| self.retention.pop_copied());
        copied.find_map(|(epoch, start)| {
            Some((FlowId { epoch, ..self.next_flow }, self.sources.get(&epoch)?.batch(start)?))
        })
    }

    /// Evicts until `bytes` more fit the budget, and says whether they do. A bundle that is larger
    /// than the whole budget fits when it is alone.
    pub fn make_room(&mut self, bytes: usize) -> bool {
        self.retention.make_room(bytes, &mut self.sources)
    }

    /// Appends each share of a bundle to its flow, as one batch. `window` is the most that a feed
    /// may have in flight.
    pub fn append(&mut self, now: Time, bundle: Bundle, window: usize) {
        let (number, is_urgent) = (self.retention.next_bundle(), bundle.is_urgent);
        let starts = bundle.shares.into_iter().filter_map(|(epoch, share)| {
            let source = self.sources.get_mut(&epoch)?;
            let cost = share.payload.size() + Batch::OVERHEAD;
            let batch_ref = BatchRef { bundle: number, sections: share.sections, cost };
            self.behind += usize::from(!source.is_behind());
            let start = source.append(now, batch_ref.clone(), share.count, share.payload);
            if is_urgent {
                source.mark_urgent();
            }
            self.saturation.set(epoch, source.is_saturated(window));
            Some(((epoch, start), batch_ref))
        });
        let (starts, batch_refs): (_, Vec<_>) = starts.collect();
        let unsettled = UnsettledBundle::new(bundle.opened, bundle.sections, &batch_refs);
        self.retention.insert(now, starts, unsettled, bundle.cost);
        // Room was made for its messages, but not for the overhead of its batches.
        self.make_room(0);
    }

    /// Whether the path of any flow is busy with what it has.
    pub fn has_saturated_flow(&self) -> bool {
        !self.saturation.flows().is_empty()
    }

    /// Whether a message would only queue behind a busy path, in each of these flows that is being
    /// sent. If so, [`take_opening`](Self::take_opening) tells when that has changed.
    pub fn watch_if_saturated(&mut self, flows: impl Iterator<Item = Epoch>) -> bool {
        let is_sent = |epoch: &Epoch| self.sources.get(epoch).is_some_and(FlowSource::is_sent);
        self.saturation.watch_if_all_saturated(flows.filter(is_sent).collect())
    }

    /// Whether a flow that was watched has room again.
    pub fn take_opening(&mut self) -> bool {
        self.saturation.take_opening()
    }

    /// Some of the messages have moved towards their subscribers.
    pub fn note_progress(&mut self) {
        self.progress += 1;
    }

    /// How often that was so.
    pub fn progress(&self) -> u64 {
        self.progress
    }

    /// Whether so much of the budget is unsettled that slow acks would soon make the application wait.
    pub fn is_under_pressure(&self) -> bool {
        self.retention.is_under_pressure()
    }

    /// Sends and delivers what there is room for, and adds the receipts that are now final to
    /// `settled_groups`. If the node `is_isolated`, they are all incomplete.
    pub fn advance(
        &mut self,
        (epoch, readers): (Epoch, &mut FlowReaders),
        is_isolated: bool,
        cx: &mut FlowContext<'_>,
        settled_groups: &mut VecDeque<ReceiptGroup>,
    ) {
        let Some(source) = self.sources.get_mut(&epoch) else { return };
        source.pump(readers, cx);
        self.saturation.set(epoch, source.is_saturated(cx.settings.window));
        let was_behind = source.is_behind();
        while let Some((batch_ref, mut result)) = source.poll_result() {
            result.common.mark_incomplete(is_isolated.then_some(IncompleteCause::CutOff));
            let (start, mut receipts) = (result.next, Vec::new());
            self.retention.apply_result(
                cx.now,
                (batch_ref, result),
                source.audience(),
                &mut receipts,
            );
            if !receipts.is_empty() {
                settled_groups.push_back(ReceiptGroup { batch: source.batch(start), receipts });
            }
        }
        self.behind -= usize::from(was_behind && !source.is_behind());
        self.retention.copy_out_stragglers(&mut self.sources);
        self.retention.unpin(epoch, &self.sources);
    }

    /// Evicts what is past its age.
    pub fn expire(&mut self, now: Time) {
        self.retention.expire(now, &mut self.sources);
    }

    /// Frees the excess capacity that a burst has left behind.
    pub fn shrink(&mut self) {
        self.retention.shrink();
        // A map that has been emptied keeps room for eleven flows until it is cleared.
        if self.sources.is_empty() {
            self.sources.clear();
        }
    }

    /// When to [`expire`](Self::expire).
    pub fn deadline(&self) -> Option<Time> {
        self.retention.deadline()
    }

    /// How many sections have no receipt yet. Each flow counts for `MAX_BACKLOG_PER_FLOW` at most, so
    /// that it takes many flows to make a large backlog.
    pub fn backlog(&self) -> usize {
        self.retention.backlog().min(self.behind * MAX_BACKLOG_PER_FLOW)
    }

    /// Whether a flow has a batch with no delivery result.
    pub fn is_behind(&self, epoch: Epoch) -> bool {
        self.sources.get(&epoch).is_some_and(FlowSource::is_behind)
    }

    /// What one of this node's subscriptions has yet to be given of a flow.
    pub fn backlog_of(&self, id: SubscriptionId, epoch: Epoch) -> Backlog {
        self.sources.get(&epoch).map(|source| source.backlog_of(id)).unwrap_or_default()
    }

    /// What is retained, in bytes.
    pub fn retained(&self) -> usize {
        self.retention.bytes()
    }

    /// Checks the bookkeeping of every flow and of retention. Each flow must have been advanced since
    /// its last input, and [`expire`](Self::expire) called after that.
    pub fn check_invariants(&self) -> Result<(), String> {
        invariant_eq!(self.behind, self.sources.values().filter(|it| it.is_behind()).count());
        for (epoch, source) in &self.sources {
            source.check_invariants().map_err(|error| format!("own flow {epoch:?}: {error}"))?;
        }
        invariant!(self.saturation.flows().iter().all(|epoch| self.sources.contains_key(epoch)));
        self.retention.check_invariants(&self.sources)
    }

    /// Checks that a flow is open, and its cursors against its tree's readers.
    pub fn check_cursors(&self, epoch: Epoch, readers: &FlowReaders) -> Result<(), String> {
        self.sources.get(&epoch).ok_or(format!("{epoch:?} is not open"))?.check_cursors(readers)
    }
}
