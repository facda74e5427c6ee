//! Measured round trips between hosts.

use std::time::Duration;

/// A square table of round trips. More nodes than rows share rows.
#[derive(Debug, PartialEq)]
pub struct Matrix {
    rows: usize,
    round_trips: Vec<Duration>,
}

impl Matrix {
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
