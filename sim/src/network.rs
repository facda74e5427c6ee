//! The model of the network: what becomes of one frame between two nodes.

use std::{sync::Arc, time::Duration};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Lane, Time};

use crate::{Matrix, Node};

/// How the network treats every frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Conditions {
    /// The least that a frame takes.
    pub latency: Latency,
    /// Each frame takes up to this much longer, so frames overtake each other.
    pub jitter: Duration,
    /// The share of frames that are dropped.
    pub loss: f64,
    /// The share of frames that arrive a second time, up to ten times as late.
    pub repeat: f64,
    /// The share of frames that take up to ten times as long.
    pub reorder: f64,
    /// The bytes a second that each node can send, if there is a limit.
    pub bandwidth: Option<u64>,
}

impl Conditions {
    /// One millisecond, and nothing goes wrong.
    pub const PERFECT: Self = Self {
        latency: Latency::Uniform(Duration::from_millis(1)),
        jitter: Duration::ZERO,
        loss: 0.0,
        repeat: 0.0,
        reorder: 0.0,
        bandwidth: None,
    };

    /// The same paths, with no frame lost, repeated or held back.
    pub(crate) fn without_faults(&self) -> Self {
        Self { loss: 0.0, repeat: 0.0, reorder: 0.0, ..self.clone() }
    }

    fn least_delay(&self, from: Node, to: Node) -> Duration {
        LEAST_LATENCY.max(match &self.latency {
            Latency::Uniform(latency) => *latency,
            Latency::Measured(matrix) => matrix.round_trip(from.0, to.0) / 2,
        })
    }

    /// The mean delay of a small frame that goes straight from one node to another.
    pub(crate) fn direct_delay(&self, from: Node, to: Node) -> Duration {
        if from == to { Duration::ZERO } else { self.least_delay(from, to) + self.jitter / 2 }
    }
}

/// The delay of each path.
#[derive(Clone, Debug, PartialEq)]
pub enum Latency {
    /// The same one way for all.
    Uniform(Duration),
    /// Half of the measured round trip.
    Measured(Arc<Matrix>),
}

/// Which frames a cut drops, as its side sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// All that cross it.
    Both,
    /// Those from its side to the rest.
    Outgoing,
    /// Those from the rest to its side.
    Incoming,
    /// Those among the nodes of its side, which all still reach the rest.
    Within,
}

/// A cut in the network, numbered across the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut(pub usize);

/// Even two processes on one host are this far apart, and time must pass for a run to end.
const LEAST_LATENCY: Duration = Duration::from_micros(10);

/// What a real node lets wait in one lane before it drops frames.
const LANE_LIMIT: f64 = (16 << 20) as f64;

#[derive(Debug)]
pub(crate) struct Network {
    pub conditions: Conditions,
    /// The cuts that are open, and whether each node is on their side.
    cuts: Vec<(Cut, Direction, Vec<bool>)>,
    cuts_made: usize,
}

/// Until when each lane of one node's link is busy.
#[derive(Debug, Default)]
pub(crate) struct Uplink {
    control: Time,
    bulk: Time,
}

impl Uplink {
    /// When a frame has left, unless its lane is full. Control frames go ahead of payload, and make
    /// the payload that comes after them wait.
    pub fn send(&mut self, now: Time, lane: Lane, bytes: u64, bandwidth: u64) -> Option<Time> {
        let (own, other) = match lane {
            Lane::Control => (&mut self.control, Some(&mut self.bulk)),
            Lane::Bulk => (&mut self.bulk, None),
        };
        if (*own - now).as_secs_f64() * bandwidth as f64 > LANE_LIMIT {
            return None;
        }
        let takes = Duration::from_micros((bytes * 1_000_000).div_ceil(bandwidth.max(1)));
        other.into_iter().for_each(|free| *free = now.max(*free) + takes);
        *own = now.max(*own) + takes;
        Some(*own)
    }
}

impl Network {
    pub fn new(conditions: Conditions) -> Self {
        Self { conditions, cuts: Vec::new(), cuts_made: 0 }
    }

    pub fn cut(&mut self, side: &[Node], direction: Direction) -> Cut {
        let mut is_inside = vec![false; side.iter().max().map_or(0, |last| last.0 + 1)];
        side.iter().for_each(|node| is_inside[node.0] = true);
        let cut = Cut(self.cuts_made);
        self.cuts_made += 1;
        self.cuts.push((cut, direction, is_inside));
        cut
    }

    pub fn mend(&mut self, cut: Cut) {
        self.cuts.retain(|(open, ..)| *open != cut);
    }

    fn is_cut(&self, from: Node, to: Node) -> bool {
        self.cuts.iter().any(|(_, direction, side)| {
            match [from, to].map(|node| side.get(node.0) == Some(&true)) {
                [true, false] => matches!(direction, Direction::Both | Direction::Outgoing),
                [false, true] => matches!(direction, Direction::Both | Direction::Incoming),
                [true, true] => *direction == Direction::Within && from != to,
                [false, false] => false,
            }
        })
    }

    /// The delay of each copy of a frame that arrives.
    pub fn carry(&self, from: Node, to: Node, random: &mut ChaCha8Rng) -> [Option<Duration>; 2] {
        let Conditions { jitter, loss, repeat, reorder, .. } = self.conditions;
        if self.is_cut(from, to) || random.random_bool(loss) {
            return [None; 2];
        }
        let jitter = Duration::from_nanos(random.random_range(0..=jitter.as_nanos() as u64));
        let delay = self.conditions.least_delay(from, to) + jitter;
        let mut late = |share| {
            random.random_bool(share).then(|| delay.mul_f64(random.random_range(1.0..10.0)))
        };
        [late(reorder).or(Some(delay)), late(repeat)]
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn a_cut_drops_what_crosses_it_in_its_direction_and_nothing_else() {
        let paths = [(0, 1), (1, 0), (0, 2), (1, 3)];
        for (direction, dropped) in [
            (Direction::Both, [true, true, false, false]),
            (Direction::Outgoing, [true, false, false, false]),
            (Direction::Incoming, [false, true, false, false]),
            (Direction::Within, [false, false, true, false]),
        ] {
            let mut network = Network::new(Conditions::PERFECT);
            let cut = network.cut(&[Node(0), Node(2)], direction);
            assert_eq!(paths.map(|(from, to)| network.is_cut(Node(from), Node(to))), dropped);
            network.mend(cut);
            assert!(paths.iter().all(|(from, to)| !network.is_cut(Node(*from), Node(*to))));
        }
    }

    #[test]
    fn frames_are_lost_repeated_and_held_back_in_their_shares() {
        let shares = Conditions { loss: 0.2, repeat: 0.1, reorder: 0.3, ..Conditions::PERFECT };
        let (network, mut random) = (Network::new(shares), ChaCha8Rng::seed_from_u64(1));
        let fates =
            Vec::from_iter((0..50_000).map(|_| network.carry(Node(0), Node(1), &mut random)));
        let percent = |is_meant: fn(&[Option<Duration>; 2]) -> bool| {
            (fates.iter().filter(|fate| is_meant(fate)).count() + 250) / 500
        };
        assert_eq!(percent(|fate| fate[0].is_none()), 20);
        assert_eq!(percent(|fate| fate[1].is_some()), 8);
        assert_eq!(percent(|fate| fate[0] > Some(ms(1))), 24);
    }

    #[test]
    fn payload_queues_behind_everything_and_control_only_behind_control() {
        let mut uplink = Uplink::default();
        let frames =
            [(Lane::Bulk, 500), (Lane::Control, 10), (Lane::Bulk, 500), (Lane::Control, 10)];
        let left = frames.map(|(lane, bytes)| uplink.send(Time::ZERO, lane, bytes, 1000).unwrap());
        assert_eq!(left.map(|at| at - Time::ZERO), [500, 10, 1010, 20].map(ms));
    }
}
