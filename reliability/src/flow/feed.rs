//! The sending end of one flow on one edge.
//!
//! A feed never sends payload twice of its own accord. When an ack is overdue it sends a probe
//! behind the payload, and the receiver asks for what it then finds missing.
//!
//! Batches of which the receiver wants nothing wait a moment, unless their acks are awaited, and are
//! merged.

use std::{collections::VecDeque, ops::Range, time::Duration};

use rootcast_base::{NodeId, Rare, Time, earliest, invariant};

use super::{
    Ack, AckTime, Batch, BatchContent, BatchPayload, BatchStore, DataHeader, FeedOffer,
    FlowContext, FlowOutput, FlowView, OutboundBatch, TimeMarks,
    matcher::merge_skips,
    pace::{Pace, PacedBy},
    window::FeedWindow,
    wire::{AckProgress, AckUrgency, CountRound, PayloadNeed, ReplayRound},
};
use crate::{FeedId, FlowId, Seq};

/// The pause between probes doubles this many times at most.
const MAX_BACKOFF: u32 = 3;

/// How often in a window's worth of payload an ack is asked for at once.
const ACKS_PER_WINDOW: usize = 4;

/// How long a batch that is all skipped waits for others. Together with the delay of an ack, it must
/// stay within a feed's ack timeout.
const SKIP_LINGER: Duration = Duration::from_millis(40);

/// How soon a receiver whose window is full is told, by a probe, how far the flow has moved on.
const BACKLOG_DELAY: Duration = Duration::from_millis(500);

/// Pushes a flow to one neighbour within a window, and replays what that neighbour asks for.
#[derive(Debug)]
pub struct Feed {
    id: FeedId,
    to: NodeId,
    /// The next position to push.
    next: Seq,
    /// The end of the flow at its publisher, as far as this node knows.
    latest: Seq,
    /// When to tell the receiver of `latest`, unless a batch does so sooner.
    report_latest_at: Option<Time>,
    window: FeedWindow,
    /// The bytes pushed since the last batch that asked for an immediate ack to free the window.
    cost_since_urgent: usize,
    /// The merged skip that is held back for later skips to join, and the time by which it must be
    /// sent.
    skipped: Option<Box<(Batch, Time)>>,
    acked: AckProgress,
    replay: Option<Replay>,
    /// The last replay request that has been sent in full.
    served: ReplayRound,
    /// Covers the ranges of the last replay, until the receiver confirms that it has them all.
    replayed: Range<Seq>,
    /// A probe is sent if no ack comes within `ack_timeout` of `waiting_since`.
    ack_timeout: Duration,
    waiting_since: Time,
    /// How often the ack timeout has been doubled. A path that was only slow is likely to stay so.
    backoff: u32,
    has_probed: bool,
}

#[derive(Debug)]
struct Replay {
    round: ReplayRound,
    ranges: VecDeque<Range<Seq>>,
    cost: usize,
}

impl Feed {
    /// A feed to a neighbour whose acks should come within `ack_timeout`.
    pub fn new(id: FeedId, to: NodeId, ack_timeout: Duration) -> Self {
        Self {
            id,
            to,
            next: Seq(0),
            latest: Seq(0),
            report_latest_at: None,
            window: FeedWindow::default(),
            cost_since_urgent: 0,
            skipped: None,
            acked: AckProgress::default(),
            replay: None,
            served: ReplayRound::default(),
            replayed: Range::default(),
            ack_timeout,
            waiting_since: Time::ZERO,
            backoff: 0,
            has_probed: false,
        }
    }

    /// Pushes from `start`, and holds `floor` until the receiver has said what it needs. Returns the
    /// offer that tells the receiver so. `idle_at` is the end of the last idle marker.
    pub(crate) fn begin(
        &mut self,
        (flow, round): (FlowId, CountRound),
        (start, floor): (Seq, Seq),
        idle_at: Option<Seq>,
        marks: &TimeMarks,
        now: Time,
    ) -> FeedOffer {
        self.next = start;
        self.acked =
            AckProgress { head: start, floor, is_tentative: true, ..AckProgress::default() };
        // If the receiver is a later incarnation of the publisher, its first ack corrects this.
        if self.to == flow.publisher {
            self.acked.need = PayloadNeed::NoBytes;
        }
        let (is_idle, marks) = (idle_at == Some(start), marks.to_wire(start, now));
        FeedOffer { feed: self.id, flow, start, floor, round, is_idle, marks }
    }

    /// The id that frames of this feed carry.
    pub fn id(&self) -> FeedId {
        self.id
    }

    /// The node that the feed goes to.
    pub fn to(&self) -> NodeId {
        self.to
    }

    pub(crate) fn next(&self) -> Seq {
        self.next
    }

    /// The receiver's floor: every subscription in its subtree has all that is before this
    /// position.
    pub fn floor(&self) -> Seq {
        self.acked.floor
    }

    pub(crate) fn need(&self) -> PayloadNeed {
        self.acked.need
    }

    pub(super) fn is_tentative(&self) -> bool {
        self.acked.is_tentative
    }

    /// Whether the feed has pushed everything before `end`, and the ack only reports progress. Such
    /// an ack gives the feed nothing to send, and no earlier deadline.
    pub(super) fn is_routine(&self, ack: &Ack, end: Seq) -> bool {
        let AckProgress { head, taken, floor, .. } = ack.progress;
        let is_steady = self.replay.is_none() && self.replayed.is_empty() && self.backoff == 0;
        is_steady
            && self.next == end
            && ack.want.is_none()
            && ack.progress == AckProgress { head, taken, floor, ..self.acked }
            && (self.acked.head..=end).contains(&head)
            && self.acked.floor <= floor
    }

    pub(super) fn pace(&self) -> Pace {
        Pace { next: self.next, by: self.acked.paced_by }
    }

    /// If the flow has moved on to `pace` without this feed, lets it use the largest window. That gives
    /// it the larger share of a busy machine, so that it catches up.
    pub(super) fn catch_up_with(&mut self, pace: Seq) {
        if self.next < pace && self.acked.paced_by != PacedBy::Reader {
            self.window.open();
        }
    }

    /// Whether the path, and not a slow reader, leaves no room for more than these `waiting` bytes.
    pub(crate) fn is_saturated(&self, waiting: usize, window: usize) -> bool {
        self.acked.paced_by != PacedBy::Reader && !self.window.has_room(waiting, window)
    }

    /// Whether an ack tells of batches that have arrived, or that all subscriptions have now.
    pub(crate) fn is_advanced_by(&self, ack: &Ack) -> bool {
        self.acked.head < ack.progress.head || self.acked.floor < ack.progress.floor
    }

    /// Whether an ack tells of activity below the receiver.
    pub(crate) fn shows_activity(&self, ack: &Ack) -> bool {
        ack.progress.activity != self.acked.activity
    }

    pub(crate) fn handle_ack(&mut self, AckTime { now, round_trip }: AckTime, ack: Ack) {
        let progress = ack.progress;
        if (progress.head, progress.served) != (self.acked.head, self.acked.served) {
            let was_in_time = !std::mem::take(&mut self.has_probed);
            (self.waiting_since, self.backoff) =
                (now, self.backoff.saturating_sub(was_in_time.into()));
        }
        self.acked = progress;
        self.next = self.next.max(progress.head);
        self.window.release(progress.taken, now, round_trip);
        if let Some((round, ranges)) = ack.want {
            self.backoff = 0;
            let ranges = ranges.into_iter().filter(|range| !range.is_empty());
            let ranges = VecDeque::from_iter(ranges);
            let (first, last) = (ranges.front(), ranges.back());
            self.replayed = first.zip(last).map_or(Range::default(), |(a, b)| a.start..b.end);
            self.replay = Some(Replay { round, ranges, cost: 0 });
        } else if self.replay.is_none() && progress.served == self.served {
            self.replayed = Range::default();
        }
    }

    /// Sends what the receiver asked for, and then what is new, as far as the store has it.
    /// The publisher is waiting for the acks of what is before `urgent`.
    pub(crate) fn pump(&mut self, view: FlowView<'_>, urgent: Seq, cx: &mut FlowContext<'_>) {
        let FlowView { flow, store, end, latest } = view;
        if std::mem::replace(&mut self.latest, latest) < latest {
            self.report_latest_at.get_or_insert(cx.now + BACKLOG_DELAY);
        }
        if !self.awaits_ack() {
            self.waiting_since = cx.now;
        }
        self.pump_replay(store, cx);
        while self.next < end
            && self.window.has_room(0, cx.settings.window)
            && let Some(mut batch) = store.get(self.next)
        {
            // A header stands for its payload in the window, since the receiver passes that on.
            let full_cost = batch.cost();
            self.strip_payload(&mut batch);
            if let Some(filtered) = cx.matcher.filter_for(self.to, flow, &batch, cx.rare) {
                batch.content = filtered;
            }
            self.next = batch.range.end;
            let is_header = matches!(batch.content, BatchContent::HeaderOnly);
            let cost = if is_header { full_cost } else { batch.cost() };
            self.window.push(self.next, cost, cx.now);
            self.cost_since_urgent += cost;
            let urgency = if batch.range.start < urgent {
                AckUrgency::Publisher
            } else if self.cost_since_urgent
                >= self.window.limit(cx.settings.window) / ACKS_PER_WINDOW
            {
                self.cost_since_urgent = 0;
                AckUrgency::Sender
            } else {
                AckUrgency::Nobody
            };
            self.push(batch, urgency, cx);
        }
        if self.skipped.as_ref().is_some_and(|skipped| skipped.1 <= cx.now) {
            self.send_skipped(AckUrgency::Nobody, cx);
        }
        if self.probe_at().is_some_and(|deadline| deadline <= cx.now) {
            (self.waiting_since, self.has_probed) = (cx.now, true);
            self.backoff = (self.backoff + 1).min(MAX_BACKOFF);
            cx.rare.note(Rare::TailProbed);
            self.probe(cx);
        }
        if self.next >= latest {
            self.report_latest_at = None;
        } else if self.report_latest_at.is_some_and(|at| at <= cx.now) {
            self.probe(cx);
        }
    }

    fn push(&mut self, batch: Batch, urgency: AckUrgency, cx: &mut FlowContext<'_>) {
        if self
            .skipped
            .as_mut()
            .is_some_and(|skipped| merge_skips(&mut skipped.0, &batch, cx.matcher))
        {
            cx.rare.note(Rare::SkipsMerged);
        } else {
            self.send_skipped(AckUrgency::Nobody, cx);
            if batch.skip().is_none() {
                return self.send((batch, urgency), false, cx);
            }
            self.skipped = Some((batch, cx.now + SKIP_LINGER).into());
        }
        if urgency != AckUrgency::Nobody {
            self.send_skipped(urgency, cx);
        }
    }

    fn send_skipped(&mut self, urgency: AckUrgency, cx: &mut FlowContext<'_>) {
        if let Some(skipped) = self.skipped.take() {
            self.send((skipped.0, urgency), false, cx);
        }
    }

    fn pump_replay(&mut self, store: &BatchStore, cx: &mut FlowContext<'_>) {
        let Some(mut replay) = self.replay.take() else { return };
        while replay.cost < cx.settings.window
            && let Some(range) = replay.ranges.front_mut()
        {
            let Some(mut batch) = store.get(range.start) else {
                cx.rare.note(Rare::ReplayAskedUpward);
                self.replay = Some(replay);
                return;
            };
            range.start = batch.range.end;
            replay.ranges.pop_front_if(|range| range.is_empty());
            replay.cost += batch.cost();
            cx.counters.replays += 1;
            self.strip_payload(&mut batch);
            self.send((batch, AckUrgency::Publisher), true, cx);
        }
        self.served = replay.round;
        self.probe(cx);
    }

    fn strip_payload(&self, batch: &mut Batch) {
        // A skip may stand for several batches, and so its publisher could not fill it in.
        if self.need() == PayloadNeed::NoBytes
            && batch.payload().is_some()
            && batch.skip().is_none()
        {
            batch.content = BatchContent::HeaderOnly;
        }
    }

    fn send(&mut self, batch: (Batch, AckUrgency), is_replay: bool, cx: &mut FlowContext<'_>) {
        self.report_latest_at = None;
        let (header, payload) =
            DataHeader::carrying(self.id, self.served, batch, self.latest, cx.now);
        cx.output.push(FlowOutput::Data(OutboundBatch { to: self.to, header, payload, is_replay }));
    }

    fn probe(&mut self, cx: &mut FlowContext<'_>) {
        self.send_skipped(AckUrgency::Nobody, cx);
        self.report_latest_at = None;
        let header = DataHeader::probe(self.id, self.served, self.next, self.latest);
        let payload = BatchPayload::default();
        cx.output.push(FlowOutput::Data(OutboundBatch {
            to: self.to,
            header,
            payload,
            is_replay: false,
        }));
    }

    /// What the receiver has asked for, and has not been sent yet.
    pub(super) fn asked(&self) -> impl Iterator<Item = &Range<Seq>> {
        self.replay.iter().flat_map(|replay| &replay.ranges)
    }

    /// The ranges before `end` that the feed would send at once if the store had them.
    pub(super) fn needs(&self, end: Seq, window: usize) -> impl Iterator<Item = Range<Seq>> {
        let push = self.window.has_room(0, window).then_some(self.next..end);
        self.asked().map(move |range| range.start..range.end.min(end)).chain(push)
    }

    /// Whether the batch that starts here is on its way, and may have to be sent again.
    pub(super) fn may_resend(&self, start: Seq) -> bool {
        (self.acked.head..self.next).contains(&start) || self.replayed.contains(&start)
    }

    fn awaits_ack(&self) -> bool {
        self.acked.head < self.next || self.acked.served < self.served
    }

    /// When to [`pump`](Self::pump) though nothing has happened.
    pub(crate) fn deadline(&self) -> Option<Time> {
        earliest([
            self.probe_at(),
            self.report_latest_at,
            self.skipped.as_ref().map(|skipped| skipped.1),
        ])
    }

    fn probe_at(&self) -> Option<Time> {
        self.awaits_ack().then(|| self.waiting_since + self.ack_timeout * (1 << self.backoff))
    }

    pub(crate) fn check_invariants(&self) -> Result<(), String> {
        self.window.check_invariants(self.next)?;
        let AckProgress { floor, head, served, .. } = self.acked;
        invariant!(floor <= head && head <= self.next, floor, head, self.next);
        invariant!(served <= self.served, served, self.served);
        invariant!(self.backoff <= MAX_BACKOFF, self.backoff);
        Ok(())
    }
}
