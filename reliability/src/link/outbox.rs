//! The sending half of a link: messages are numbered in segments, and kept until acknowledged.

use std::{collections::VecDeque, time::Duration};

use rootcast_base::{Time, invariant};

use super::{
    arrivals::ArrivalSample,
    packet::{MESSAGES_PER_SEGMENT, Segment, SegmentAck, WINDOW},
};

#[derive(Debug)]
pub(super) struct LinkOutbox<M> {
    waiting: VecDeque<M>,
    /// Until when they may wait for more messages to share their segment, unless one of them is urgent.
    held_until: Option<Time>,
    wants_heartbeat: bool,
    in_flight: VecDeque<SentSegment<M>>,
    /// The number of the first segment in flight.
    oldest: u64,
    /// How often that segment has been sent, and when last.
    tries: u32,
    tried_at: Time,
    /// The peer's packets during the wait for that segment's ack, and how often they have begun the
    /// count of tries anew.
    arrivals: ArrivalSample,
    restarts: u32,
}

#[derive(Debug)]
struct SentSegment<M> {
    messages: Vec<M>,
    first_at: Time,
    wants_resend: bool,
}

impl<M> Default for LinkOutbox<M> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            held_until: None,
            wants_heartbeat: false,
            in_flight: VecDeque::new(),
            oldest: 0,
            tries: 0,
            tried_at: Time::ZERO,
            arrivals: ArrivalSample::default(),
            restarts: 0,
        }
    }
}

impl<M: Clone> LinkOutbox<M> {
    pub fn push(&mut self, message: M, may_wait_until: Option<Time>) {
        // Most segments hold one message, and take this buffer with them.
        if self.waiting.is_empty() {
            self.waiting.reserve_exact(1);
            self.held_until = may_wait_until;
        }
        self.waiting.push_back(message);
        if may_wait_until.is_none() || self.waiting.len() == MESSAGES_PER_SEGMENT {
            self.release();
        }
    }

    pub fn held_until(&self) -> Option<Time> {
        self.held_until
    }

    /// Stops holding the waiting messages back.
    pub fn release(&mut self) {
        self.held_until = None;
    }

    /// Makes sure that the peer has something to acknowledge.
    pub fn heartbeat(&mut self) {
        self.wants_heartbeat = self.in_flight.is_empty();
    }

    pub fn backlog(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_empty() && !self.wants_heartbeat
    }

    /// How often the oldest segment has been sent and when last, if any is in flight.
    pub fn tries(&self) -> Option<(u32, Time)> {
        self.in_flight.front().map(|_| (self.tries, self.tried_at))
    }

    pub fn unanswered_since(&self) -> Option<Time> {
        self.in_flight.front().map(|sent| sent.first_at)
    }

    pub fn acks_new_segment(&self, ack: SegmentAck) -> bool {
        self.oldest < ack.next
    }

    /// When the second segment in flight was sent, if `ack` is a duplicate. A duplicate shows that
    /// a later segment has overtaken the first.
    pub fn overtaken_at(&self, ack: SegmentAck) -> Option<Time> {
        self.in_flight.get(1).filter(|_| ack.next == self.oldest).map(|sent| sent.first_at)
    }

    /// The next segment to send and, if it is a copy, when the original went.
    pub fn poll(&mut self, now: Time) -> Option<(Segment<M>, Option<Time>)> {
        let index = match self.in_flight.iter().position(|sent| sent.wants_resend) {
            Some(index) => index,
            None => self.cut_segment(now)?,
        };
        let sent = &mut self.in_flight[index];
        let is_copy = std::mem::take(&mut sent.wants_resend);
        let segment = Segment {
            number: self.oldest + index as u64,
            oldest: self.oldest,
            is_copy,
            messages: sent.messages.clone(),
        };
        Some((segment, is_copy.then_some(sent.first_at)))
    }

    fn cut_segment(&mut self, now: Time) -> Option<usize> {
        let has_ready_messages = !self.waiting.is_empty() && self.held_until.is_none();
        if !(std::mem::take(&mut self.wants_heartbeat) || has_ready_messages)
            || self.in_flight.len() == WINDOW
        {
            return None;
        }
        self.release();
        if self.in_flight.is_empty() {
            (self.tries, self.tried_at) = (1, now);
            self.in_flight.reserve_exact(1);
        }
        let messages = match self.waiting.len() {
            ..=MESSAGES_PER_SEGMENT => std::mem::take(&mut self.waiting).into(),
            _ => self.waiting.drain(..MESSAGES_PER_SEGMENT).collect(),
        };
        self.in_flight.push_back(SentSegment { messages, first_at: now, wants_resend: false });
        Some(self.in_flight.len() - 1)
    }

    pub fn resend(&mut self, now: Time) {
        (self.tries, self.tried_at) = (self.tries + 1, now);
        self.in_flight.iter_mut().for_each(|sent| sent.wants_resend = true);
    }

    /// Counts the tries anew if the peer's `packets` have grown since the last try, and returns
    /// whether they have. The segments are then most likely only queued, so copies go less and less
    /// often.
    pub fn restart_tries(&mut self, now: Time, packets: u64) -> bool {
        let has_grown = self.arrivals.has_grown_to(packets);
        if has_grown {
            self.restarts += 1;
            if self.restarts.is_power_of_two() {
                self.resend(now);
            }
            (self.tries, self.tried_at) = (1, now);
        }
        has_grown
    }

    /// Takes an ack, and returns the round trip that it shows.
    pub fn acknowledge(&mut self, now: Time, ack: SegmentAck) -> Option<Duration> {
        let count = usize::try_from(ack.next.checked_sub(self.oldest)?).ok()?;
        let first_at = self.in_flight.get(count.checked_sub(1)?)?.first_at;
        self.in_flight.drain(..count);
        (self.oldest, self.tries, self.tried_at) = (ack.next, 1, now);
        (self.arrivals, self.restarts) = Default::default();
        if self.is_empty() {
            // Most links are idle most of the time, and a node has many.
            (self.waiting, self.in_flight) = Default::default();
        }
        ack.held.map(|held| (now - first_at).saturating_sub(held.into()))
    }

    /// Drops and returns all unacknowledged messages. Segment numbers continue after theirs.
    pub fn cancel(&mut self) -> Vec<M> {
        let oldest = self.oldest + self.in_flight.len() as u64;
        let old = std::mem::replace(self, Self { oldest, ..Self::default() });
        old.in_flight.into_iter().flat_map(|sent| sent.messages).chain(old.waiting).collect()
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.in_flight.len() <= WINDOW, self.in_flight.len());
        invariant!(self.in_flight.iter().all(|it| it.messages.len() <= MESSAGES_PER_SEGMENT));
        invariant!(self.restarts == 0 || !self.in_flight.is_empty(), self.restarts);
        // Messages wait only while they are held back, or the window is full.
        match self.held_until {
            Some(_) => invariant!((1..MESSAGES_PER_SEGMENT).contains(&self.waiting.len())),
            None => invariant!(self.waiting.is_empty() || self.in_flight.len() == WINDOW),
        }
        Ok(())
    }
}
