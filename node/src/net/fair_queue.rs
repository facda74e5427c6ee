//! The frames that wait for one stream. Each feed's stay in order, and the feeds take turns.
//!
//! A frame that is longer than its feed's turn goes in pieces. So a flood or a large message delays
//! another feed by one write at most.

use std::collections::{BTreeMap, BTreeSet, VecDeque, btree_map::Entry};

use bytes::{Buf, Bytes};
use rootcast_engine::{FeedId, Transmit};

use super::framing::{Framer, MAX_BYTES_IN_SLOTS, PieceOf};

/// A queue that holds this many bytes takes no more of the feeds that fill it. The engine's own
/// windows keep a healthy peer far below it, and large bodies are shared with the engine.
const SOFT_LIMIT: usize = 16 << 20;
/// A feed with fewer bytes than this waiting is refused only at the hard limit.
const LIGHT_FEED: usize = 64 << 10;
const HARD_LIMIT: usize = 4 * SOFT_LIMIT;
/// The shortest turn, in bytes.
const MIN_TURN: usize = 1 << 10;

#[derive(Default)]
pub(super) struct FairQueue {
    /// The feeds that have frames waiting. Frames of no feed count as one more.
    feeds: BTreeMap<Option<FeedId>, FeedQueue>,
    turns: VecDeque<Option<FeedId>>,
    bytes: usize,
    slots: Slots,
}

#[derive(Default)]
struct FeedQueue {
    frames: VecDeque<WaitingFrame>,
    bytes: usize,
}

/// What is left of a frame.
struct WaitingFrame {
    head: Vec<u8>,
    body: Bytes,
    /// Set once a piece has gone.
    begun: Option<PieceOf>,
}

/// The length of the frame in each slot that is taken.
#[derive(Default)]
struct Slots(BTreeMap<u8, usize>);

impl Slots {
    fn take(&mut self, frame_length: usize) -> Option<PieceOf> {
        let has_room = self.0.values().sum::<usize>() <= MAX_BYTES_IN_SLOTS;
        let slot = (0..=u8::MAX).find(|slot| has_room && !self.0.contains_key(slot))?;
        self.0.insert(slot, frame_length);
        Some(PieceOf { slot, frame_length })
    }
}

impl FairQueue {
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Queues a frame, or drops it and returns `false` if there is no room.
    pub fn push(&mut self, Transmit { feed, head, body, .. }: Transmit) -> bool {
        let is_light = || self.feeds.get(&feed).is_none_or(|it| it.bytes < LIGHT_FEED);
        if self.bytes >= HARD_LIMIT || (self.bytes >= SOFT_LIMIT && !is_light()) {
            return false;
        }
        let queue = self.feeds.entry(feed).or_insert_with(|| {
            self.turns.push_back(feed);
            FeedQueue::default()
        });
        let frame = WaitingFrame { head, body, begun: None };
        self.bytes += frame.len();
        queue.bytes += frame.len();
        queue.frames.push_back(frame);
        true
    }

    /// Takes about `budget` bytes, and adds the feeds that have had a turn and want another to
    /// `moving`.
    pub fn take(&mut self, budget: usize, moving: &mut BTreeSet<FeedId>) -> Framer {
        let mut framer = Framer::default();
        let turn = (budget / self.turns.len().max(1)).max(MIN_TURN);
        // The loop ends, because a feed is left without a slot only while another has one.
        while framer.bytes < budget
            && let Some(feed) = self.turns.pop_front()
        {
            let Entry::Occupied(mut queue) = self.feeds.entry(feed) else { continue };
            self.bytes -= queue.get_mut().take_turn(turn, &mut self.slots, &mut framer);
            if queue.get().frames.is_empty() {
                queue.remove();
            } else {
                self.turns.push_back(feed);
                moving.extend(feed);
            }
        }
        framer
    }
}

impl FeedQueue {
    /// Returns how many bytes have gone.
    fn take_turn(&mut self, turn: usize, slots: &mut Slots, framer: &mut Framer) -> usize {
        let mut left = turn;
        while let Some(frame) = self.frames.pop_front_if(|frame| frame.len() <= left) {
            left -= frame.len();
            frame.finish(slots, framer);
        }
        if left >= MIN_TURN
            && let Some(frame) = self.frames.front_mut()
            && let Some(of) = frame.begun.or_else(|| slots.take(frame.len()))
        {
            frame.cut(of, std::mem::take(&mut left), framer);
        }
        self.bytes -= turn - left;
        turn - left
    }
}

impl WaitingFrame {
    fn len(&self) -> usize {
        self.head.len() + self.body.len()
    }

    fn cut(&mut self, of: PieceOf, length: usize, framer: &mut Framer) {
        let of_head = length.min(self.head.len());
        framer.push_piece(of, false, &self.head[..of_head], self.body.slice(..length - of_head));
        self.head.drain(..of_head);
        self.body.advance(length - of_head);
        self.begun = Some(of);
    }

    fn finish(self, slots: &mut Slots, framer: &mut Framer) {
        let Some(of) = self.begun else { return framer.push(&self.head, self.body) };
        slots.0.remove(&of.slot);
        framer.push_piece(of, true, &self.head, self.body);
    }
}

#[cfg(test)]
mod tests {
    use rootcast_engine::{Contact, NodeId, TrafficClass};

    use super::*;
    use crate::net::framing::Deframer;

    /// A frame that begins with its feed and its number.
    fn frame(feed: u16, number: u16, size: usize) -> Transmit {
        let head = [feed.to_be_bytes(), number.to_be_bytes()].concat();
        let body = Bytes::from(vec![number as u8; size - head.len()]);
        let to = Contact { id: NodeId::new(1), addr: None };
        let feed = Some(FeedId(feed.into()));
        Transmit { feed, ..Transmit::new(to, TrafficClass::Bulk, head, body) }
    }

    /// The frames that each write completes.
    fn drain(queue: &mut FairQueue, budget: usize) -> Vec<Vec<Bytes>> {
        let (mut deframer, mut writes) = (Deframer::new(usize::MAX), Vec::new());
        while !queue.is_empty() {
            let (framer, mut frames) = (queue.take(budget, &mut BTreeSet::new()), Vec::new());
            assert!((1..=2 * budget + 100).contains(&framer.bytes));
            framer.into_chunks().iter().for_each(|it| deframer.feed(it, &mut frames).unwrap());
            writes.push(frames);
        }
        assert_eq!((queue.bytes, queue.slots.0.len()), (0, 0));
        writes
    }

    #[test]
    fn a_small_frame_waits_for_one_write_of_a_large_one() {
        let mut queue = FairQueue::default();
        assert!(queue.push(frame(1, 0, 1 << 20)) && queue.push(frame(2, 0, 100)));
        let writes = drain(&mut queue, 8 << 10);
        assert_eq!(Vec::from_iter(writes[0].iter().map(Bytes::len)), [100]);
        assert_eq!(writes.last().unwrap()[0].len(), 1 << 20);
    }

    #[test]
    fn each_feeds_frames_arrive_whole_and_in_order_with_more_feeds_than_slots() {
        let size = |feed: u16, number: u16| 4 + usize::from(feed * 7 + number * 997) % 5000;
        let frames = || (0..4).flat_map(|n| (0..300).map(move |it| frame(it, n, size(it, n))));
        let mut queue = FairQueue::default();
        frames().for_each(|frame| assert!(queue.push(frame)));
        let mut received = drain(&mut queue, 4 << 10).concat();
        received.sort_by_key(|frame| frame.slice(..2));
        let mut sent = Vec::from_iter(frames().map(|it| [&it.head[..], &it.body].concat()));
        sent.sort();
        assert!(received == sent);
    }

    #[test]
    fn large_frames_wait_for_a_slot_while_others_fill_the_receivers_limit() {
        let mut queue = FairQueue::default();
        (0..5).for_each(|feed| assert!(queue.push(frame(feed, 0, 12 << 20))));
        assert_eq!(drain(&mut queue, 1 << 20).concat().len(), 5);
    }

    #[test]
    fn a_full_queue_refuses_only_the_feeds_that_fill_it() {
        let mut queue = FairQueue::default();
        let taken = (0..20).filter(|number| queue.push(frame(1, *number, 1 << 20))).count();
        assert_eq!(taken, 16);
        assert!(queue.push(frame(2, 0, 100)) && queue.push(frame(2, 1, 100)));
    }
}
