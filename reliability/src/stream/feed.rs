//! The sending end of one stream on one edge.
//!
//! A feed never sends payload twice of its own accord. When an ack is overdue it sends a probe
//! behind the payload, and the receiver asks for what it then finds missing.
//!
//! Batches of which the receiver wants nothing wait a moment, unless their acks are awaited, and go as one.

use std::{collections::VecDeque, ops::Range, time::Duration};

use rootcast_base::{NodeId, Rare, Time, earliest};

use super::{
    Ack, Batch, Cargo, Content, Data, Marks, Offer, Output, Shelf, Shipment, Store, Turn,
    wire::{Haste, Need, Progress, Round},
};
use crate::{FeedId, Seq, StreamId};

/// The pause between probes doubles this many times at most.
const MAX_BACKOFF: u32 = 3;

/// How often in a window's worth of payload an ack is asked for at once.
const ACKS_PER_WINDOW: usize = 8;

/// How long a batch that is all skipped waits for others. With an ack that gathers, it must stay within
/// a feed's patience.
const SKIP_LINGER: Duration = Duration::from_millis(40);

/// Pushes a stream to one neighbour within a window, and replays what that neighbour asks for.
#[derive(Debug)]
pub struct Feed {
    id: FeedId,
    to: NodeId,
    /// The next position to push.
    next: Seq,
    /// The end and the cost of each pushed batch that the receiver has not passed on.
    in_flight: VecDeque<(Seq, usize)>,
    in_flight_cost: usize,
    /// What was pushed since the receiver was last hurried for the window's sake.
    unhurried_cost: usize,
    /// The skips before `next` that have not gone yet, and when they must.
    skipped: Option<Box<(Batch, Time)>>,
    acked: Progress,
    replay: Option<Replay>,
    served: Round,
    /// Spans what was replayed, until the receiver has seen the end of that and lacks none of it.
    replayed: Range<Seq>,
    /// How long an ack should take, and since when one is awaited.
    patience: Duration,
    waiting_since: Time,
    /// How often the patience has been doubled. A path that was only slow is likely to stay so.
    backoff: u32,
    has_probed: bool,
}

#[derive(Debug)]
struct Replay {
    round: Round,
    ranges: VecDeque<Range<Seq>>,
    cost: usize,
}

impl Feed {
    /// A feed to a neighbour whose acks should come within `patience`.
    pub fn new(id: FeedId, to: NodeId, patience: Duration) -> Self {
        Self {
            id,
            to,
            next: Seq(0),
            in_flight: VecDeque::new(),
            in_flight_cost: 0,
            unhurried_cost: 0,
            skipped: None,
            acked: Progress::default(),
            replay: None,
            served: Round::default(),
            replayed: Range::default(),
            patience,
            waiting_since: Time::ZERO,
            backoff: 0,
            has_probed: false,
        }
    }

    /// Pushes from `start`, and holds `floor` until the receiver has said what it
    /// needs. Returns the offer that tells the receiver so. `rest` is the end of the last rest.
    pub(crate) fn begin(
        &mut self,
        stream: StreamId,
        (start, floor): (Seq, Seq),
        rest: Option<Seq>,
        marks: &Marks,
        now: Time,
    ) -> Offer {
        self.next = start;
        self.acked = Progress { head: start, floor, is_tentative: true, ..Progress::default() };
        // If that is a later run of the publisher, its first ack says so.
        if self.to == stream.publisher {
            self.acked.need = Need::NoBytes;
        }
        let (is_at_rest, marks) = (rest == Some(start), marks.to_wire(start, now));
        Offer { feed: self.id, stream, start, floor, is_at_rest, marks }
    }

    /// Its name.
    pub fn id(&self) -> FeedId {
        self.id
    }

    /// Its receiver.
    pub fn to(&self) -> NodeId {
        self.to
    }

    pub(crate) fn next(&self) -> Seq {
        self.next
    }

    /// Everyone at and below its receiver has what is before this.
    pub fn floor(&self) -> Seq {
        self.acked.floor
    }

    pub(crate) fn need(&self) -> Need {
        self.acked.need
    }

    pub(super) fn is_tentative(&self) -> bool {
        self.acked.is_tentative
    }

    /// Whether an ack only tells of steady progress, when all before `end` has been pushed. It then
    /// gives this feed nothing to send, and no earlier deadline.
    pub(super) fn is_routine(&self, ack: &Ack, end: Seq) -> bool {
        let Progress { head, taken, floor, .. } = ack.progress;
        let is_calm = self.replay.is_none() && self.replayed.is_empty() && self.backoff == 0;
        is_calm
            && self.next == end
            && ack.want.is_none()
            && ack.progress == Progress { head, taken, floor, ..self.acked }
            && (self.acked.head..=end).contains(&head)
            && self.acked.floor <= floor
    }

    pub(crate) fn handle_ack(&mut self, now: Time, ack: Ack) {
        let progress = ack.progress;
        if (progress.head, progress.served) != (self.acked.head, self.acked.served) {
            let was_in_time = !std::mem::take(&mut self.has_probed);
            (self.waiting_since, self.backoff) =
                (now, self.backoff.saturating_sub(was_in_time.into()));
        }
        self.acked = progress;
        self.next = self.next.max(progress.head);
        while let Some((_, cost)) = self.in_flight.pop_front_if(|(end, _)| *end <= progress.taken) {
            self.in_flight_cost -= cost;
        }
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
    pub(crate) fn pump(&mut self, shelf: Shelf<'_>, urgent: Seq, turn: &mut Turn<'_>) {
        let Shelf { stream, store, end } = shelf;
        if !self.awaits_ack() {
            self.waiting_since = turn.now;
        }
        self.pump_replay(store, turn);
        while self.next < end
            && self.in_flight_cost < turn.settings.window
            && let Some(mut batch) = store.get(self.next)
        {
            self.spare_bytes(&mut batch);
            if let Some(part) = turn.matcher.thin(self.to, stream, &batch, turn.rare) {
                batch.content = part;
            }
            self.next = batch.range.end;
            self.in_flight.push_back((self.next, batch.cost()));
            self.in_flight_cost += batch.cost();
            self.unhurried_cost += batch.cost();
            let haste = if batch.range.start < urgent {
                Haste::Publisher
            } else if self.unhurried_cost >= turn.settings.window / ACKS_PER_WINDOW {
                self.unhurried_cost = 0;
                Haste::Sender
            } else {
                Haste::Nobody
            };
            self.push(batch, haste, turn);
        }
        if self.skipped.as_ref().is_some_and(|skipped| skipped.1 <= turn.now) {
            self.send_skipped(Haste::Nobody, turn);
        }
        if self.probe_at().is_some_and(|deadline| deadline <= turn.now) {
            (self.waiting_since, self.has_probed) = (turn.now, true);
            self.backoff = (self.backoff + 1).min(MAX_BACKOFF);
            turn.rare.note(Rare::TailProbed);
            self.probe(turn);
        }
    }

    fn push(&mut self, batch: Batch, haste: Haste, turn: &mut Turn<'_>) {
        if self.skipped.as_mut().is_some_and(|skipped| skipped.0.join(&batch, turn.matcher)) {
            turn.rare.note(Rare::SkipsJoined);
        } else {
            self.send_skipped(Haste::Nobody, turn);
            if batch.skip().is_none() {
                return self.send((batch, haste), false, turn);
            }
            self.skipped = Some((batch, turn.now + SKIP_LINGER).into());
        }
        if haste != Haste::Nobody {
            self.send_skipped(haste, turn);
        }
    }

    fn send_skipped(&mut self, haste: Haste, turn: &mut Turn<'_>) {
        if let Some(skipped) = self.skipped.take() {
            self.send((skipped.0, haste), false, turn);
        }
    }

    fn pump_replay(&mut self, store: &Store, turn: &mut Turn<'_>) {
        let Some(mut replay) = self.replay.take() else { return };
        while replay.cost < turn.settings.window
            && let Some(range) = replay.ranges.front_mut()
        {
            let Some(mut batch) = store.get(range.start) else {
                turn.rare.note(Rare::ReplayAskedUpward);
                self.replay = Some(replay);
                return;
            };
            range.start = batch.range.end;
            replay.ranges.pop_front_if(|range| range.is_empty());
            replay.cost += batch.cost();
            turn.counters.replays += 1;
            self.spare_bytes(&mut batch);
            self.send((batch, Haste::Publisher), true, turn);
        }
        self.served = replay.round;
        self.probe(turn);
    }

    fn spare_bytes(&self, batch: &mut Batch) {
        // A skip may stand for several batches, and so its publisher could not fill it in.
        if self.need() == Need::NoBytes && batch.cargo().is_some() && batch.skip().is_none() {
            batch.content = Content::Blank;
        }
    }

    fn send(&self, batch: (Batch, Haste), is_replay: bool, turn: &mut Turn<'_>) {
        let (data, cargo) = Data::carrying(self.id, self.served, batch, turn.now);
        turn.output.push(Output::Data(Shipment { to: self.to, data, cargo, is_replay }));
    }

    fn probe(&mut self, turn: &mut Turn<'_>) {
        self.send_skipped(Haste::Nobody, turn);
        let (data, cargo) = (Data::probe(self.id, self.served, self.next), Cargo::default());
        turn.output.push(Output::Data(Shipment { to: self.to, data, cargo, is_replay: false }));
    }

    /// What the receiver has asked for, and has not been sent yet.
    pub(super) fn asked(&self) -> impl Iterator<Item = &Range<Seq>> {
        self.replay.iter().flat_map(|replay| &replay.ranges)
    }

    /// What this feed would send now of the positions before `end`, if it were there.
    pub(super) fn needs(&self, end: Seq, window: usize) -> impl Iterator<Item = Range<Seq>> {
        let push = (self.in_flight_cost < window).then_some(self.next..end);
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
        earliest([self.probe_at(), self.skipped.as_ref().map(|skipped| skipped.1)])
    }

    fn probe_at(&self) -> Option<Time> {
        self.awaits_ack().then(|| self.waiting_since + self.patience * (1 << self.backoff))
    }
}
