//! Runs the `rootcast` binary as real processes, for both tiers of tests.
//!
//! Every wait is on a condition, and every process is killed when its handle is dropped.

#![allow(dead_code, reason = "each of the two test crates uses its own part")]

mod host;
mod process;
mod ring;

pub use self::{
    host::Host,
    process::{PATIENCE, Process, Transcript},
    ring::root_of,
};
