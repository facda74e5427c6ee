//! The model of the network: what becomes of one frame between two nodes.

use std::{collections::BTreeSet, time::Duration};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::Node;

/// How the network treats every frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    /// The least that a frame takes.
    pub latency: Duration,
    /// Each frame takes up to this much longer, so frames overtake each other.
    pub jitter: Duration,
    /// The share of frames that are dropped.
    pub loss: f64,
    /// The share of frames that arrive a second time, up to ten times as late.
    pub repeats: f64,
}

impl Conditions {
    /// One millisecond, and nothing goes wrong.
    pub const PERFECT: Self =
        Self { latency: Duration::from_millis(1), jitter: Duration::ZERO, loss: 0.0, repeats: 0.0 };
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
        let Conditions { latency, jitter, loss, repeats } = self.conditions;
        if self.cut_off.contains(&from) != self.cut_off.contains(&to) || random.random_bool(loss) {
            return [None; 2];
        }
        let delay = latency + jitter.mul_f64(random.random());
        let repeat =
            random.random_bool(repeats).then(|| delay.mul_f64(random.random_range(1.0..10.0)));
        [Some(delay), repeat]
    }
}
