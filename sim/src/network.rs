//! The model of the network: what becomes of one frame between two nodes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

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
}

#[derive(Debug)]
pub(crate) struct Network {
    pub conditions: Conditions,
    /// The nodes on the far side of a split.
    pub cut_off: BTreeSet<Node>,
}

impl Network {
    /// The delay of each copy of a frame that arrives.
    pub fn carry(&self, from: Node, to: Node, random: &mut ChaCha8Rng) -> [Option<Duration>; 2] {
        let Conditions { jitter, loss, repeat, .. } = self.conditions;
        let latency = match &self.conditions.latency {
            Latency::Uniform(latency) => *latency,
            Latency::Measured(matrix) => matrix.round_trip(from.0, to.0) / 2,
        };
        if self.cut_off.contains(&from) != self.cut_off.contains(&to) || random.random_bool(loss) {
            return [None; 2];
        }
        let delay = latency + jitter.mul_f64(random.random());
        let repeat =
            random.random_bool(repeat).then(|| delay.mul_f64(random.random_range(1.0..10.0)));
        [Some(delay), repeat]
    }
}
