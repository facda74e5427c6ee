//! The model of the network: what becomes of one frame between two nodes.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Time, TrafficClass};

use crate::{Cut, SimMessage, SimNode};

/// How the network treats every frame.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkConditions {
    /// The least that a frame takes.
    pub latency: LatencyModel,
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

impl NetworkConditions {
    /// One millisecond, and nothing goes wrong.
    pub const PERFECT: Self = Self {
        latency: LatencyModel::Uniform(Duration::from_millis(1)),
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

    fn least_delay(&self, from: SimNode, to: SimNode) -> Duration {
        LEAST_LATENCY.max(match &self.latency {
            LatencyModel::Uniform(latency) => *latency,
            LatencyModel::Measured(matrix) => matrix.round_trip(from.0, to.0) / 2,
        })
    }

    /// The mean delay of a small frame that goes straight from one node to another.
    pub(crate) fn direct_delay(&self, from: SimNode, to: SimNode) -> Duration {
        if from == to { Duration::ZERO } else { self.least_delay(from, to) + self.jitter / 2 }
    }
}

/// The delay of each path.
#[derive(Clone, Debug, PartialEq)]
pub enum LatencyModel {
    /// The same one way for all.
    Uniform(Duration),
    /// Half of the measured round trip.
    Measured(Arc<RttMatrix>),
}

/// A square table of round trips. More nodes than rows share rows.
#[derive(Debug, PartialEq)]
pub struct RttMatrix {
    rows: usize,
    round_trips: Vec<Duration>,
}

impl RttMatrix {
    /// A matrix of `rows` rows, at least one, with the round trip from each to each.
    pub fn from_fn(rows: usize, round_trip: impl Fn(usize, usize) -> Duration) -> Self {
        let cells = (0..rows * rows).map(|cell| round_trip(cell / rows, cell % rows));
        Self { rows, round_trips: cells.collect() }
    }

    /// The round trip between two nodes.
    pub fn round_trip(&self, from: usize, to: usize) -> Duration {
        self.round_trips[from % self.rows * self.rows + to % self.rows]
    }
}

/// A frame on its way.
#[derive(Clone, Debug)]
pub(crate) struct SimFrame {
    pub from: SimNode,
    /// Which of the sender's incarnations sent it.
    pub incarnation: u32,
    pub head: Vec<u8>,
    pub body: Bytes,
    /// Its messages that plain Scribe would have sent too, if the run counts those.
    pub originals: Vec<SimMessage>,
}

/// Which frames a cut drops, as its side sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutDirection {
    /// All that cross it.
    Both,
    /// Those from its side to the rest.
    Outgoing,
    /// Those from the rest to its side.
    Incoming,
    /// Those among the nodes of its side, which all still reach the rest.
    Within,
}

/// Even two processes on one host are this far apart, and time must pass for a run to end.
const LEAST_LATENCY: Duration = Duration::from_micros(10);

/// What a real node lets wait in one traffic class before it drops frames.
const QUEUE_LIMIT: f64 = (16 << 20) as f64;

#[derive(Debug)]
pub(crate) struct SimNetwork {
    pub conditions: NetworkConditions,
    /// The cuts that are open, and whether each node is on their side.
    cuts: Vec<(Cut, CutDirection, Vec<bool>)>,
    cuts_made: usize,
}

/// Until when each traffic class of one node's uplink is busy.
#[derive(Debug, Default)]
pub(crate) struct SimUplink {
    control: Time,
    bulk: Time,
}

impl SimUplink {
    /// When a frame has left, unless its class's queue is full. Control frames go ahead of payload, and make
    /// the payload that comes after them wait.
    pub fn send(
        &mut self,
        now: Time,
        class: TrafficClass,
        bytes: u64,
        bandwidth: u64,
    ) -> Option<Time> {
        let (own, other) = match class {
            TrafficClass::Control => (&mut self.control, Some(&mut self.bulk)),
            TrafficClass::Bulk => (&mut self.bulk, None),
        };
        if (*own - now).as_secs_f64() * bandwidth as f64 > QUEUE_LIMIT {
            return None;
        }
        let takes = Duration::from_micros((bytes * 1_000_000).div_ceil(bandwidth.max(1)));
        other.into_iter().for_each(|free| *free = now.max(*free) + takes);
        *own = now.max(*own) + takes;
        Some(*own)
    }
}

impl SimNetwork {
    pub fn new(conditions: NetworkConditions) -> Self {
        Self { conditions, cuts: Vec::new(), cuts_made: 0 }
    }

    pub fn cut(&mut self, side: &[SimNode], direction: CutDirection) -> Cut {
        let mut is_inside = vec![false; side.iter().max().map_or(0, |last| last.0 + 1)];
        side.iter().for_each(|node| is_inside[node.0] = true);
        let cut = Cut(self.cuts_made);
        self.cuts_made += 1;
        self.cuts.push((cut, direction, is_inside));
        cut
    }

    pub fn heal(&mut self, cut: Cut) {
        self.cuts.retain(|(open, ..)| *open != cut);
    }

    fn is_cut(&self, from: SimNode, to: SimNode) -> bool {
        self.cuts.iter().any(|(_, direction, side)| {
            match [from, to].map(|node| side.get(node.0) == Some(&true)) {
                [true, false] => matches!(direction, CutDirection::Both | CutDirection::Outgoing),
                [false, true] => matches!(direction, CutDirection::Both | CutDirection::Incoming),
                [true, true] => *direction == CutDirection::Within && from != to,
                [false, false] => false,
            }
        })
    }

    /// The delay of each copy of a frame that arrives.
    pub fn sample_delays(
        &self,
        from: SimNode,
        to: SimNode,
        random: &mut ChaCha8Rng,
    ) -> [Option<Duration>; 2] {
        let NetworkConditions { jitter, loss, repeat, reorder, .. } = self.conditions;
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
            (CutDirection::Both, [true, true, false, false]),
            (CutDirection::Outgoing, [true, false, false, false]),
            (CutDirection::Incoming, [false, true, false, false]),
            (CutDirection::Within, [false, false, true, false]),
        ] {
            let mut network = SimNetwork::new(NetworkConditions::PERFECT);
            let cut = network.cut(&[SimNode(0), SimNode(2)], direction);
            assert_eq!(paths.map(|(from, to)| network.is_cut(SimNode(from), SimNode(to))), dropped);
            network.heal(cut);
            assert!(paths.iter().all(|(from, to)| !network.is_cut(SimNode(*from), SimNode(*to))));
        }
    }

    #[test]
    fn frames_are_lost_repeated_and_held_back_in_their_shares() {
        let shares = NetworkConditions {
            loss: 0.2,
            repeat: 0.1,
            reorder: 0.3,
            ..NetworkConditions::PERFECT
        };
        let (network, mut random) = (SimNetwork::new(shares), ChaCha8Rng::seed_from_u64(1));
        let results = Vec::from_iter(
            (0..50_000).map(|_| network.sample_delays(SimNode(0), SimNode(1), &mut random)),
        );
        let percent = |is_meant: fn(&[Option<Duration>; 2]) -> bool| {
            (results.iter().filter(|copies| is_meant(copies)).count() + 250) / 500
        };
        assert_eq!(percent(|copies| copies[0].is_none()), 20);
        assert_eq!(percent(|copies| copies[1].is_some()), 8);
        assert_eq!(percent(|copies| copies[0] > Some(ms(1))), 24);
    }

    #[test]
    fn payload_queues_behind_everything_and_control_only_behind_control() {
        let mut uplink = SimUplink::default();
        let frames = [
            (TrafficClass::Bulk, 500),
            (TrafficClass::Control, 10),
            (TrafficClass::Bulk, 500),
            (TrafficClass::Control, 10),
        ];
        let left =
            frames.map(|(class, bytes)| uplink.send(Time::ZERO, class, bytes, 1000).unwrap());
        assert_eq!(left.map(|at| at - Time::ZERO), [500, 10, 1010, 20].map(ms));
    }
}
