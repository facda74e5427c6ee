//! Runs the `rootcast` binary as real processes, for the command tests, the fault tests and the soak.
//!
//! Every wait is on a condition, and every process is killed when its handle is dropped.

#![allow(dead_code, unused_imports, reason = "each test crate uses its own part")]

mod checked_subscriber;
mod delivery_log;
mod lan;
mod launcher;
mod line_publisher;
mod missed;
mod namespace;
mod process;
mod resource_usage;
mod ring;

pub use self::{
    checked_subscriber::{CheckedSubscriber, catch_up, finish_lossless},
    delivery_log::{DeliveryLog, Notice},
    lan::{Lan, Machine},
    launcher::Launcher,
    line_publisher::{LinePublisher, Pace, PublishTotals, numbered_lines},
    missed::{count_gaps, wait_for_message_or_gap},
    namespace::NetNamespace,
    process::{Process, TIMEOUT, Transcript},
    resource_usage::{LOG_TASKS, MIB},
    ring::{root_of, wait_for_one_ring},
};
