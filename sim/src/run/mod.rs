//! Running a scenario.

mod outcome;

pub use outcome::{Latencies, Load, Place, Plots, Receipts, Slice, Struck, Summary, Tree};
