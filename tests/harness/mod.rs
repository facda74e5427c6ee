//! Runs the `rootcast` binary as real processes, for both tiers of tests and for the soak.
//!
//! Every wait is on a condition, and every process is killed when its handle is dropped.

#![allow(dead_code, unused_imports, reason = "each test crate uses its own part")]

mod book;
mod feed;
mod host;
mod lan;
mod ledger;
mod namespace;
mod process;
mod ring;
mod vitals;

pub use self::{
    book::{Book, Notice},
    feed::{Fed, Feed, Pace},
    host::Host,
    lan::{Lan, Machine},
    ledger::Ledger,
    namespace::Namespace,
    process::{PATIENCE, Process, Transcript},
    ring::{root_of, wait_for_one_ring},
    vitals::{LOG_TASKS, MIB},
};
